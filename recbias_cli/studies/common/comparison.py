"""Several algorithms on the same folds: their means, and which differences are significant."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import METRICS, Metric
from recbias_cli.metrics.significance import ALPHA, bonferroni, paired_t_test
from recbias_cli.models.baselines import Random
from recbias_cli.numerics import Array, mean_of, remembered
from recbias_cli.output.table import Chart, Table
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.pipeline import rank_at
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.studies.common.measurement import Measurement, measured


@dataclass(frozen=True)
class Leader:
    """The algorithm at one end of a metric, and those that it cannot be told apart from."""

    row: "pd.Series[float]"
    rivals: list[str]

    @property
    def name(self) -> str:
        return str(self.row["algorithm"])

    @property
    def tie(self) -> str:
        *others, last = [self.name, *self.rivals]
        return f"{', '.join(others)} and {last}" if others else last


class Comparison:
    def __init__(
        self,
        workload: Workload,
        metrics: Mapping[str, Metric],
        folds: Mapping[Algorithm, list[Measurement]],
        refits: Mapping[Algorithm, list[Measurement]],
    ) -> None:
        self.workload = workload
        self.metrics = metrics
        self.folds = folds
        self.refits = refits
        self.algorithms = list(folds)
        self._tests: dict[str, pd.DataFrame] = {}

    def of_only(self, algorithms: Sequence[Algorithm]) -> "Comparison":
        return Comparison(self.workload, self.metrics, {one: self.folds[one] for one in algorithms}, self.refits)

    @cached_property
    def fold_values(self) -> Array:
        """Algorithms x folds x metrics."""
        values = [[list(fold.evaluation.means.values()) for fold in folds] for folds in self.folds.values()]
        return np.array(values).reshape(len(values), self.workload.split.folds, len(self.metrics))

    @cached_property
    def means(self) -> pd.DataFrame:
        """A row per algorithm: each metric's mean over the folds."""
        frame = pd.DataFrame(mean_of(self.fold_values, axis=1), columns=list(self.metrics))
        frame.insert(0, "algorithm", [algorithm.label for algorithm in self.algorithms])
        return frame

    def per_fold(self) -> pd.DataFrame:
        folds = range(1, self.workload.split.folds + 1)
        rows = pd.MultiIndex.from_product([self.means["algorithm"].tolist(), folds], names=["algorithm", "fold"])
        return pd.DataFrame(self.fold_values.reshape(len(rows), -1), rows, list(self.metrics)).reset_index()

    def exposures(self, algorithm: Algorithm) -> list[Array]:
        """For each fold, how often each item is recommended to the test users."""
        return [fold.exposure for fold in self.folds[algorithm]]

    def p_value(self, first: Algorithm, second: Algorithm, metric: str) -> float:
        """Of a paired test that allows for the choice of users and, where a model is random, for its fit."""
        by_fit = self.by_fit(first, metric) - self.by_fit(second, metric)
        if not self.folds[first][0].evaluation.values[metric].ndim:
            nothing_varies = self.workload.split.folds == 1 and not np.ptp(by_fit)
            return np.nan if nothing_varies else paired_t_test(by_fit, np.zeros(len(by_fit)))
        is_random = first in self._random or second in self._random
        return paired_t_test(self._by_user(first, metric), self._by_user(second, metric), by_fit if is_random else None)

    def tests(self, metric: str) -> pd.DataFrame:
        """Every pair of algorithms that have this metric.

        The correction is for the pairs within a metric or the metrics within a pair, whichever are more.
        """
        if metric not in self._tests:
            values = self.means[metric].to_numpy()
            labels = self.means["algorithm"].to_numpy()
            pairs = np.array(list(combinations(np.flatnonzero(~np.isnan(values)), 2)), dtype=int).reshape(-1, 2)
            raw = np.array([self.p_value(self.algorithms[a], self.algorithms[b], metric) for a, b in pairs])
            first, second = pairs.T
            adjusted = bonferroni(raw, at_least=len(METRICS))
            names = {"metric": metric, "algorithm": labels[first], "other": labels[second]}
            numbers = {"difference": values[first] - values[second], "p_value": raw, "p_adjusted": adjusted}
            self._tests[metric] = pd.DataFrame(names | numbers | {"significant": adjusted < ALPHA})
        return self._tests[metric]

    def best_row(self, metric: str) -> int | None:
        """The row with the best value, if it differs significantly from all others."""
        merit = self.metrics[metric].merit(self.means[metric].to_numpy())
        if self.metrics[metric].better == "neither" or np.count_nonzero(~np.isnan(merit)) < 2:
            return None
        row = int(np.nanargmax(merit))
        return row if self._tests_of(self.algorithms[row], metric)["significant"].all() else None

    def leaders(self, metric: str) -> tuple[Leader, Leader] | None:
        """The lowest and the highest, leaving `random` aside; None if there is no difference."""
        contenders = [not isinstance(algorithm.model.instance, Random) for algorithm in self.algorithms]
        rows = self.means[contenders].dropna(subset=metric).sort_values(metric, kind="stable")
        if rows[metric].nunique() < 2:
            return None
        return self._leader(rows.index[0], rows, metric), self._leader(rows.index[-1], rows, metric)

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

    def _leader(self, row: int, rows: pd.DataFrame, metric: str) -> Leader:
        algorithm = self.algorithms[row]
        rivals = []
        tests = self._tests_of(algorithm, metric)
        for other in (self.algorithms[index] for index in rows.index if index != row):
            test = tests[(tests["algorithm"] == other.label) | (tests["other"] == other.label)].iloc[0]
            is_exact = np.isnan(test["p_value"]) and self._random.isdisjoint([algorithm, other])
            if not (test["significant"] or (is_exact and test["difference"] != 0)):
                rivals.append(other.label)
        return Leader(self.means.iloc[row], rivals)

    def _tests_of(self, algorithm: Algorithm, metric: str) -> pd.DataFrame:
        tests = self.tests(metric)
        return tests[(tests["algorithm"] == algorithm.label) | (tests["other"] == algorithm.label)]

    @cached_property
    def _random(self) -> set[Algorithm]:
        """A plug-in counts as random, until its fits on the same data turn out alike."""
        return {one for one in self.algorithms if one.is_random and not self._has_alike_refits(one)}

    def _has_alike_refits(self, algorithm: Algorithm) -> bool:
        fits = [self.folds[algorithm][0], *self.refits.get(algorithm, [])]
        first, *others = (list(fit.evaluation.means.values()) for fit in fits)
        return bool(others) and all(np.array_equal(means, first, equal_nan=True) for means in others)

    @remembered
    def by_fit(self, algorithm: Algorithm, metric: str) -> Array:
        """Its mean under each fit."""
        return np.array([fit.evaluation.means[metric] for fit in self._fits(algorithm)])

    def _fits(self, algorithm: Algorithm) -> list[Measurement]:
        return self.folds[algorithm] + self.refits.get(algorithm, [])

    @remembered
    def _by_user(self, algorithm: Algorithm, metric: str) -> Array:
        """Each user's mean over the fits."""
        fits = self._fits(algorithm)
        values = np.full((len(fits), self.workload.split.data.n_users), np.nan)
        for row, fit in zip(values, fits, strict=True):
            row[fit.evaluation.users] = fit.evaluation.values[metric]
        return mean_of(values, axis=0)


def compare_algorithms(
    runner: Runner,
    workload: Workload,
    algorithms: Sequence[Algorithm],
    metrics: Mapping[str, Metric] = METRICS,
    fits: int = 1,
    group_metrics: Mapping[str, Metric] | None = None,
) -> Comparison:
    """Measure each algorithm on each fold. On a single fold, a random one is fitted `fits` times for the tests."""
    top_n = workload.protocol.top_n
    fits = fits if workload.split.folds == 1 and len(algorithms) > 1 else 1
    return compare_at([top_n], runner, workload, algorithms, metrics, fits, group_metrics)[top_n]


def compare_at(
    cutoffs: Sequence[int],
    runner: Runner,
    workload: Workload,
    algorithms: Sequence[Algorithm],
    metrics: Mapping[str, Metric] = METRICS,
    fits: int = 1,
    group_metrics: Mapping[str, Metric] | None = None,
) -> dict[int, Comparison]:
    """A comparison for each length of list. An algorithm that draws random numbers is fitted `fits` times."""
    found: dict[tuple[int, Algorithm], dict[tuple[int, int], Measurement]] = defaultdict(dict)

    def measure(these: Sequence[Algorithm], repeats: Sequence[int]) -> None:
        for ranked in rank_at(cutoffs, runner, workload, these, repeats):
            by_group = None if ranked.repeat else group_metrics
            one = measured(ranked, metrics, by_group, runner.cache, workload)
            found[ranked.fold.protocol.top_n, ranked.algorithm][ranked.repeat, ranked.fold_number] = one

    def comparison(n: int) -> Comparison:
        in_order = {one: [fit for _, fit in sorted(found[n, one].items())] for one in runner.survivors(algorithms)}
        folds = {one: in_turn[: workload.split.folds] for one, in_turn in in_order.items()}
        refits = {one: in_turn[workload.split.folds :] for one, in_turn in in_order.items()}
        return Comparison(workload.at(n), metrics, folds, refits)

    measure(algorithms, [0])
    measure([one for one in runner.survivors(algorithms) if one.is_random], range(1, fits))
    return {n: comparison(n) for n in cutoffs}
