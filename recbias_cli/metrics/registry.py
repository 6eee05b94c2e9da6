"""Every metric by name. A new one is a function with the `metric` decorator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from recbias_cli.data.groupings import Kind
from recbias_cli.messages import InputError, unknown
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import Array

Better = Literal["higher", "lower", "nearer 0", "neither"]
Needs = Literal["lists", "test", "model"]
Value = Array | float | None  # per user (NaN: left out), of all lists together, or not applicable
MetricFunction = TypeVar("MetricFunction", bound=Callable[[ShownLists], Value])
BOUNDS = {  # by unit; a metric in any other starts at 0
    "0-1": (0.0, 1.0),
    "share": (0.0, 1.0),
    "probability": (0.0, 1.0),
    "relative change": (-1.0, np.inf),
    "rating points": (-np.inf, np.inf),
}


@dataclass(frozen=True)
class Metric:
    compute: Callable[..., Value]  # of the shown lists
    label: str  # in words, for tables and figures
    better: Better
    unit: str
    needs: Needs  # lists alone; a test part too; a model's scores too
    kind: Literal["accuracy", "bias"]
    column_of: Kind | None = None  # if it still needs a column: `compute` also takes its groups, and `label` has {}

    @property
    def about(self) -> str:
        return " ".join((self.compute.__doc__ or "").split("\n\n")[0].split())

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value that it can take."""
        return BOUNDS.get(self.unit, (0, np.inf))

    def merit(self, values: Array | float) -> Array:
        """The values, turned so that higher is better."""
        return np.asarray({"lower": np.negative(values), "nearer 0": -np.abs(values)}.get(self.better, values))


METRICS: dict[str, Metric] = {}
# For the studies that do not measure every metric.
HITS_AND_PLACES = (
    "hits",
    "items_hit",
    "tail_hits",
    "hit_gini",
    "weighted_gini",
    "weighted_tail_share",
    "weighted_popularity",
)


def metric(
    label: str, better: Better, unit: str, needs: Needs = "lists", kind: Literal["accuracy", "bias"] = "bias"
) -> Callable[[MetricFunction], MetricFunction]:
    def register(compute: MetricFunction) -> MetricFunction:
        METRICS[compute.__name__] = Metric(compute, label, better, unit, needs, kind)
        return compute

    return register


def find_goal(name: str, among: Mapping[str, Metric] = METRICS) -> Metric:
    """A metric that has a better direction."""
    if name not in among:
        raise unknown("metric", name, among)
    if among[name].better == "neither":
        raise InputError(f"{name} is neither better high nor low, so it cannot be a goal")
    return among[name]


def list_metrics(tested: bool) -> dict[str, Metric]:
    """Those that can be measured on lists alone, with or without a test part."""
    return {name: one for name, one in METRICS.items() if one.needs == "lists" or (tested and one.needs == "test")}


def select(names: Sequence[str], among: Mapping[str, Metric] = METRICS) -> dict[str, Metric]:
    for name in names:
        if name in METRICS and name not in among:
            lacking = "a test part" if METRICS[name].needs == "test" else "a model's scores, which lists do not have"
            raise InputError(f"{name} needs {lacking}")
        if name not in among:
            raise unknown("metric", name, among)
    return {name: among[name] for name in names}
