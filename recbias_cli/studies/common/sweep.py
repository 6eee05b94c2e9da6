"""One table for many settings of some algorithms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import METRICS, Metric
from recbias_cli.numerics import Array
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.studies.common.comparison import Comparison

ON_TEST_DATA = "every setting on test data, as in the paper"


@dataclass(frozen=True, eq=False)
class Variant:
    algorithm: Algorithm
    columns: Mapping[str, object]  # what describes it in the table


def sweep_frame(compared: Comparison, variants: Sequence[Variant]) -> pd.DataFrame:
    """A row per variant that ran: its columns, then every metric."""
    ran = [variant for variant in variants if variant.algorithm in compared.folds]
    metrics = compared.means.iloc[[compared.algorithms.index(variant.algorithm) for variant in ran], 1:]
    keys = list(dict.fromkeys(key for variant in variants for key in variant.columns))
    described = pd.DataFrame([dict(variant.columns) for variant in ran], columns=keys)
    return pd.concat([described, metrics.reset_index(drop=True)], axis=1)


def pareto_best(frame: pd.DataFrame, names: Sequence[str], metrics: Mapping[str, Metric] = METRICS) -> Array:
    """The rows that no other row beats in one metric without losing in another."""
    merits = np.column_stack([metrics[name].merit(frame[name].to_numpy(dtype=float)) for name in names])
    beaten = ((merits[:, None] >= merits).all(axis=2) & (merits[:, None] > merits).any(axis=2)).any(axis=0)
    return np.asarray(~beaten & ~np.isnan(merits).any(axis=1))


def narrow(
    low: float,
    high: float,
    halvings: int,
    between: Callable[[float, float], float | None],
    holds: Callable[[float], bool | None],
) -> None:
    """Try values ever nearer to where `holds` turns false. Either function ends the search with None."""
    for _ in range(halvings):
        middle = between(low, high)
        if middle is None or (is_low := holds(middle)) is None:
            return
        low, high = (middle, high) if is_low else (low, middle)


def changes(new: "pd.Series[float]", old: "pd.Series[float]", metrics: Sequence[str]) -> str:
    """Relative changes in words."""

    def change(name: str) -> str:
        return f"{new[name] / old[name] - 1:+.1%}" if old[name] else f"{new[name] - old[name]:+.3g}"

    return ", ".join(f"{name} {change(name)}" for name in metrics)
