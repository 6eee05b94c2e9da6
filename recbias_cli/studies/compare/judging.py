"""The chosen settings on test data: each seed at each cut-off, the tests, and the trade-off curves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import METRICS
from recbias_cli.metrics.significance import ALPHA, bonferroni
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.pipeline import rank
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.studies.common.comparison import Comparison

Dials = Mapping[str, tuple[str, Sequence[object]] | None]  # by label


def means(compared: Comparison, seeds: int) -> Iterator[dict[str, object]]:
    """A model that draws no random numbers is fitted once, and deviates by 0."""
    for algorithm in compared.algorithms:
        row: dict[str, object] = {"algorithm": algorithm.label, "top_n": compared.workload.protocol.top_n}
        for name in METRICS:
            values = compared.by_fit(algorithm, name)
            spread = values.std(ddof=1) if len(values) > 1 else 0 * values[0] if seeds > 1 else np.nan
            row |= {name: values.mean(), f"{name}_sd": spread}
        yield row


def tests(compared: Comparison, first: str, metrics: Sequence[str]) -> pd.DataFrame:
    """Each other algorithm against the first, corrected for all of the tests at this cut-off."""
    reference = [algorithm for algorithm in compared.algorithms if algorithm.label == first]
    rows = [
        (
            compared.workload.protocol.top_n,
            name,
            first,
            other.label,
            compared.by_fit(one, name).mean() - compared.by_fit(other, name).mean(),
            compared.p_value(one, other, name),
        )
        for one in reference
        for name in metrics
        for other in compared.algorithms[1:]
    ]
    frame = pd.DataFrame(rows, columns=["top_n", "metric", "algorithm", "other", "difference", "p_value"])
    adjusted = bonferroni(frame["p_value"].to_numpy(dtype=float))
    return frame.assign(p_adjusted=adjusted, significant=adjusted < ALPHA)


def curves(
    runner: Runner, workload: Workload, algorithms: Sequence[Algorithm], dials: Dials
) -> Iterator[dict[str, object]]:
    """Each algorithm at its chosen setting, but for its dial. One without a dial is a single point."""
    points: dict[Algorithm, dict[str, object]] = {}
    for algorithm in algorithms:
        key, values = dials[algorithm.label] or ("", [np.nan])
        present = None if algorithm.model.instance.is_plugin else algorithm.model.parameters.get(key)
        if isinstance(present, float) and all(isinstance(value, int | float) for value in values):
            values = sorted({present, *values}, reverse=values[0] > values[-1])  # type: ignore[operator, type-var]
        for value in values:
            varied = replace(algorithm.varied({key: value} if key else {}), label=f"{algorithm.label}, {value}")
            points[varied] = {"algorithm": algorithm.label, "dial": key, "value": value}
    with runner.unrecorded():
        measured = {one.algorithm: evaluate(one.shown(), METRICS).means for one in rank(runner, workload, list(points))}
    return ({**row, **measured[point]} for point, row in points.items() if point in measured)
