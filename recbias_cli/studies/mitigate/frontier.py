"""Sweep each countermeasure on validation data, look closer where it meets the budget, and pick the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import Metric
from recbias_cli.progress import progress_bar
from recbias_cli.ranking.base import Choice
from recbias_cli.studies.common.sweep import pareto_best
from recbias_cli.studies.mitigate.budget import Budget, Verdict
from recbias_cli.studies.mitigate.methods import Method, Tick


@dataclass(frozen=True, eq=False)
class Point:
    """A method at one strength; without a method, the model as it is."""

    method: Method | None
    strength: float
    verdict: Verdict
    means: Mapping[str, float]

    def row_head(self) -> dict[str, object]:
        return {"method": self.method.name if self.method else "none", "strength": self.strength}

    def row(self) -> dict[str, object]:
        return {
            **self.row_head(),
            "loss": self.verdict.loss,
            **self.means,
            "loss_bound": self.verdict.bound,
            "group_loss_bound": max(self.verdict.group_bounds.values(), default=np.nan),
            "within_budget": self.verdict.within_budget,
            "keeps_tail": self.verdict.keeps_tail,
            "form": self.method.label if self.method else "none",
            "setting": self.method.spec(self.strength) if self.method else "",
        }


@dataclass(frozen=True, eq=False)
class Frontier:
    points: list[Point]  # the first is the model as it is, but for any floors
    metrics: Mapping[str, Metric]
    accuracy: str
    objective: str

    @property
    def best_first(self) -> list[Point]:
        """Those that may be chosen. The model as it is comes before all that do not improve on it."""
        merit = self.metrics[self.objective].merit
        allowed = [point for point in self.points if point.verdict.allowed and np.isfinite(point.means[self.objective])]
        return sorted(
            allowed, key=lambda one: (-merit(one.means[self.objective]), one.method is not None, one.verdict.loss)
        )

    @property
    def chosen(self) -> Point:
        return self.best_first[0]

    def table(self) -> pd.DataFrame:
        frame, chosen = pd.DataFrame([point.row() for point in self.points]), self.chosen
        frame["pareto"] = pareto_best(frame, [self.accuracy, self.objective], self.metrics)
        frame["chosen"] = [point is chosen for point in self.points]
        return frame

    def best_of_each(self) -> pd.DataFrame:
        rows = [self.points.index(point) for point in self.best_first]
        return self.table().iloc[rows].drop_duplicates("method", ignore_index=True)


def explore(
    methods: Sequence[Method], budget: Budget, metrics: Mapping[str, Metric], objective: str, quiet: bool
) -> Frontier:
    stage = budget.stage
    own = stage.lists(Choice.of_the_model(stage.pool, stage.fold.protocol.top_n))
    points = [Point(None, np.nan, budget.judge(own), stage.means(own, metrics))]
    with progress_bar(sum(method.steps for method in methods), "trial", quiet) as progress:
        for method in methods:
            planned = progress.n + method.steps
            method.prepare(budget, progress.update)
            points += _sweep(method, budget, metrics, progress.update)
            progress.update(max(0, planned - progress.n))
    return Frontier(points, metrics, budget.metric, objective)


def most_promising(screened: Frontier, limit: float) -> Method | None:
    """On a sample the bounds are too wide to go by, so this is the best of those whose loss itself is within limit."""
    merit = screened.metrics[screened.objective].merit
    points = [point for point in screened.points[1:] if point.verdict.loss <= limit]
    points = [point for point in points if point.verdict.keeps_tail] or points
    best = max(points, key=lambda point: float(merit(point.means[screened.objective])), default=None)
    return best.method if best else None


def _sweep(method: Method, budget: Budget, metrics: Mapping[str, Metric], tick: Tick) -> list[Point]:
    """From weak to strong."""

    points: dict[float, Point] = {}

    def measure(strength: float) -> bool:
        if lists := method.trial(strength):
            means = budget.stage.means(lists, metrics)
            points[strength] = Point(method, strength, budget.judge(lists), means)
        tick()
        return strength in points

    def affordable(strength: float) -> bool:
        return strength not in points or points[strength].verdict.within_budget

    for strength in method.dial.values:
        if measure(strength) and points[strength].verdict.loss > budget.limit + method.overshoot:
            break
    neutral = method.dial.neutral
    order = list(dict.fromkeys([*([] if neutral is None else [neutral]), *points]))
    for _ in range(method.halvings):
        edges = [at for at, (weak, strong) in enumerate(pairwise(order)) if affordable(weak) and not affordable(strong)]
        if not edges:
            break
        weak, strong = order[edges[-1] : edges[-1] + 2]
        middle = float(f"{(weak + strong) / 2:.4g}")
        if method.spec(middle) in (method.spec(weak), method.spec(strong)) or not measure(middle):
            break
        order.insert(edges[-1] + 1, middle)
    return [points[strength] for strength in order if strength in points]
