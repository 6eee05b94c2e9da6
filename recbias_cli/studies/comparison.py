"""Several algorithms on the same folds: their means, and which differences are significant."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import METRICS
from recbias_cli.metrics.significance import ALPHA, bonferroni, paired_t_test
from recbias_cli.numerics import Array, mean_of
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.tasks import Entry, Workload
from recbias_cli.studies.result import Chart, Table
from recbias_cli.studies.workbench import Workbench


class Comparison:
    def __init__(self, workload: Workload, entries: dict[Algorithm, list[Entry]]) -> None:
        self.workload, self.entries, self.algorithms = workload, entries, list(entries)
        self._samples: dict[tuple[Algorithm, str], Array] = {}
        self._tests: dict[str, pd.DataFrame] = {}

    @cached_property
    def fold_values(self) -> Array:
        """Algorithms x folds x metrics."""
        values = [[[mean_of(entry[name]) for name in METRICS] for entry in folds] for folds in self.entries.values()]
        return np.array(values).reshape(len(values), self.workload.split.folds, len(METRICS))

    @cached_property
    def means(self) -> pd.DataFrame:
        """A row per algorithm: each metric's mean over the folds."""
        frame = pd.DataFrame(mean_of(self.fold_values, axis=1), columns=list(METRICS))
        frame.insert(0, "algorithm", [algorithm.label for algorithm in self.algorithms])
        return frame

    def per_fold(self) -> pd.DataFrame:
        folds = range(1, self.workload.split.folds + 1)
        rows = pd.MultiIndex.from_product([self.means["algorithm"].tolist(), folds], names=["algorithm", "fold"])
        return pd.DataFrame(self.fold_values.reshape(len(rows), -1), rows, list(METRICS)).reset_index()

    def exposures(self, algorithm: Algorithm) -> list[Array]:
        """For each fold, how often each item is recommended to the test users."""
        lists = (measured_lists(entry) for entry in self.entries[algorithm])
        return [np.bincount(items[items != EMPTY], minlength=self.workload.split.data.n_items) for items in lists]

    def sample(self, algorithm: Algorithm, metric: str) -> Array:
        """The units of a paired test: each user's mean over the folds, or for a whole-run metric the folds."""
        if (algorithm, metric) not in self._samples:
            entries = self.entries[algorithm]
            if entries[0][metric].ndim == 0:
                sample = np.array([entry[metric] for entry in entries])
            else:
                values = np.full((len(entries), self.workload.split.data.n_users), np.nan)
                for row, entry in zip(values, entries, strict=True):
                    row[entry["users"]] = entry[metric]
                sample = mean_of(values, axis=0)
            self._samples[algorithm, metric] = sample
        return self._samples[algorithm, metric]

    def p_value(self, first: Algorithm, second: Algorithm, metric: str) -> float:
        return paired_t_test(self.sample(first, metric), self.sample(second, metric))

    def tests(self, metric: str) -> pd.DataFrame:
        """Every pair of algorithms that have this metric, Bonferroni-corrected over those pairs."""
        if metric not in self._tests:
            values, labels = self.means[metric].to_numpy(), self.means["algorithm"].to_numpy()
            first, second = (
                np.array(list(combinations(np.flatnonzero(~np.isnan(values)), 2)), dtype=int).reshape(-1, 2).T
            )
            raw = np.array(
                [
                    self.p_value(self.algorithms[a], self.algorithms[b], metric)
                    for a, b in zip(first, second, strict=True)
                ]
            )
            pairs = {"metric": metric, "algorithm": labels[first], "other": labels[second]}
            numbers = {"difference": values[first] - values[second], "p_value": raw, "p_adjusted": bonferroni(raw)}
            self._tests[metric] = pd.DataFrame(pairs | numbers | {"significant": bonferroni(raw) < ALPHA})
        return self._tests[metric]

    def best_row(self, metric: str) -> int | None:
        """The row with the best value, if it differs significantly from all others."""
        merit = METRICS[metric].merit(self.means[metric].to_numpy())
        if METRICS[metric].better == "neither" or np.count_nonzero(~np.isnan(merit)) < 2:
            return None
        row, tests = int(np.nanargmax(merit)), self.tests(metric)
        label = self.algorithms[row].label
        return row if tests["significant"][(tests["algorithm"] == label) | (tests["other"] == label)].all() else None

    def table(
        self,
        name: str,
        title: str,
        metrics: Sequence[str],
        shown: Sequence[str] | None = None,
        chart: Chart | None = None,
    ) -> Table:
        best = frozenset((row, metric) for metric in metrics if (row := self.best_row(metric)) is not None)
        return Table(name, title, self.means[["algorithm", *metrics]], shown, chart, best)


def compare_all(bench: Workbench, algorithms: Sequence[Algorithm], workload: Workload | None = None) -> Comparison:
    workload = workload or bench.workload(bench.split())
    return Comparison(workload, bench.evaluate(workload, algorithms))


def measured_lists(entry: Entry) -> Array:
    return np.asarray(entry["items"][entry["users"]])


def extremes(frame: pd.DataFrame, metric: str) -> "tuple[pd.Series[float], pd.Series[float]] | None":
    """The rows with the lowest and the highest value, leaving `random` aside; None if they do not differ."""
    rows = frame[frame["algorithm"] != "random"].dropna(subset=metric).sort_values(metric, kind="stable")
    return (rows.iloc[0], rows.iloc[-1]) if rows[metric].nunique() > 1 else None


def pareto_best(frame: pd.DataFrame, metrics: Sequence[str]) -> Array:
    """The rows that no other row beats in one metric without losing in another."""
    merits = np.column_stack([METRICS[name].merit(frame[name].to_numpy(dtype=float)) for name in metrics])
    beaten = ((merits[:, None] >= merits).all(axis=2) & (merits[:, None] > merits).any(axis=2)).any(axis=0)
    return np.asarray(~beaten & ~np.isnan(merits).any(axis=1))
