"""Every metric by name. A new one is a function with the `metric` decorator."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from recbias_cli.messages import InputError, unknown
from recbias_cli.metrics.run import Run
from recbias_cli.numerics import Array, mean_of

Better = Literal["higher", "lower", "nearer 0", "neither"]
Value = Array | float | None  # per user (NaN: left out), of the whole run, or not applicable
Measure = TypeVar("Measure", bound=Callable[[Run], Value])


@dataclass(frozen=True)
class Metric:
    compute: Callable[[Run], Value]
    better: Better
    unit: str
    needs: Literal["lists", "test", "model"]  # lists alone; a test part too; a model's scores too

    @property
    def about(self) -> str:
        return " ".join((self.compute.__doc__ or "").split("\n\n")[0].split())

    def merit(self, values: Array | float) -> Array:
        """The values, turned so that higher is better."""
        return np.asarray({"lower": np.negative(values), "nearer 0": -np.abs(values)}.get(self.better, values))


METRICS: dict[str, Metric] = {}


def metric(
    better: Better, unit: str, needs: Literal["lists", "test", "model"] = "lists"
) -> Callable[[Measure], Measure]:
    def register(compute: Measure) -> Measure:
        METRICS[compute.__name__] = Metric(compute, better, unit, needs)
        return compute

    return register


def find_goal(name: str) -> Metric:
    """A metric that has a better direction."""
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    if METRICS[name].better == "neither":
        raise InputError(f"{name} is neither better high nor low, so it cannot be a goal")
    return METRICS[name]


def list_metrics(tested: bool) -> list[str]:
    """Those that can be measured on lists alone, with or without a test part."""
    return [name for name, entry in METRICS.items() if entry.needs == "lists" or (tested and entry.needs == "test")]


def measure(run: Run, names: Iterable[str] = METRICS) -> dict[str, Array]:
    """Each metric's per-user values, or its one value (NaN if it does not apply)."""
    values = {name: METRICS[name].compute(run) for name in names}
    return {name: np.asarray(np.nan if value is None else value, dtype=float) for name, value in values.items()}


def summarise(run: Run, names: Iterable[str]) -> dict[str, float]:
    return {name: float(mean_of(values)) for name, values in measure(run, names).items()}
