"""The choice on validation data: the best of the points that keep the budget and the guards."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.registry import Metric
from recbias_cli.progress import progress_bar
from recbias_cli.ranking.floors import NEVER
from recbias_cli.studies.common.sweep import pareto_best
from recbias_cli.studies.common.wording import listed
from recbias_cli.studies.mitigate.budget import Budget
from recbias_cli.studies.mitigate.methods import Method
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.stages import Stage, Stages
from recbias_cli.studies.mitigate.sweep import Point, measure, sweep


@dataclass(frozen=True, eq=False)
class Frontier:
    points: list[Point]  # the first is the model as it is, but for any floors
    baseline_means: Mapping[str, float]  # of the model without floors
    metrics: Mapping[str, Metric]
    options: MitigateOptions

    def allows(self, point: Point) -> bool:
        return point.within_budget and (self.options.no_guards or not point.broken_guards)

    @cached_property
    def best_first(self) -> list[Point]:
        """Those that may be chosen. The model as it is comes before all that do not improve on it."""
        objective = self.options.objective
        allowed = [point for point in self.points if self.allows(point) and np.isfinite(point.means[objective])]
        merit = self.metrics[objective].merit
        return sorted(allowed, key=lambda one: (-merit(one.means[objective]), one.method is not None, one.bound))

    @property
    def chosen(self) -> Point:
        return self.best_first[0]

    @property
    def best_ranking(self) -> Point | None:
        """The most accurate of those that learn and spend nothing."""
        points = [point for point in self.points if point.method and point.method.learns and not point.strength]
        return max(points, key=lambda point: point.means[self.options.accuracy], default=None)

    @cached_property
    def table(self) -> pd.DataFrame:
        frame = pd.DataFrame(map(self._row, self.points))
        frame["pareto"] = pareto_best(frame, [self.options.accuracy, self.options.objective], self.metrics)
        frame["chosen"] = [point is self.chosen for point in self.points]
        return frame

    def best_of_each(self) -> pd.DataFrame:
        rows = [self.points.index(point) for point in self.best_first]
        return self.table.iloc[rows].drop_duplicates("method", ignore_index=True)

    def _row(self, point: Point) -> dict[str, object]:
        return {
            "method": point.name,
            "strength": point.strength,
            "loss": 1 - point.means[self.options.accuracy] / self.baseline_means[self.options.accuracy],
            **point.means,
            "loss_bound": point.bound,
            "group_loss_bound": max(point.group_bounds.values(), default=np.nan),
            "within_budget": point.within_budget,
            "keeps_tail": "tail_hits" not in point.broken_guards,
            "broken_guards": " ".join(point.broken_guards),
            "form": point.method.form if point.method else "none",
            "setting": point.method.spec(point.values) if point.method else "",
        }


def choose(
    stages: Stages,
    methods: Sequence[Method],
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
    options: MitigateOptions,
    quiet: bool,
) -> tuple[Stages, Frontier, float | None]:
    """If no fix affords all floors, the stages get as many as fit, and the budget for all is returned too."""

    def budget_on(stage: Stage) -> Budget:
        return Budget(stage, groupings, metrics, options, len(methods))

    budget = budget_on(stages.validation)
    _check(budget)
    frontier = _explore(budget, methods, quiet)
    floors = stages.validation.floors
    if frontier.best_first or floors is None:
        return stages, frontier, None

    def needed_for(point: Point) -> float:
        """The --max-loss that would allow it, with twice that for a group."""
        if point.broken_guards and not options.no_guards:
            return 1
        return min(1, max(point.bound, max(point.group_bounds.values(), default=0) / 2))

    cheapest = min(frontier.points, key=needed_for)

    def overruns(count: int) -> bool:
        stage = _with_floors(stages.validation, count)
        lists = cheapest.method.fit(cheapest.values, stage)[1] if cheapest.method else stage.lists()
        return not frontier.allows(measure(budget, cheapest.method, cheapest.values, lists))

    affordable = bisect_left(range(1, np.count_nonzero(floors.thresholds < NEVER)), True, key=overruns)
    for count in dict.fromkeys([affordable, 0]):
        fewer = stages.each(partial(_with_floors, count=count))
        frontier = _explore(budget_on(fewer.validation), methods, quiet)
        if frontier.best_first:
            break
    return fewer, frontier, math.ceil(1000 * needed_for(cheapest)) / 1000


def _check(budget: Budget) -> None:
    options = budget.options
    if not (budget.baseline_means["hits"] and budget.baseline_means[options.accuracy] > 0):
        advice = (
            "try --relevant any" if budget.stage.fold.protocol.relevant else "it needs more data, or a better model"
        )
        raise InputError(f"the lists hit no relevant validation item, so there is no accuracy to budget; {advice}")
    if np.isnan(budget.baseline_means[options.objective]):
        raise InputError(f"{options.objective} cannot be measured on this data; choose another --objective")
    if budget.too_small:
        log.warning(f"These groups are too small to have a budget of their own: {listed(budget.too_small, 10)}")


def _explore(budget: Budget, methods: Sequence[Method], quiet: bool) -> Frontier:
    points = [measure(budget, None, {}, budget.stage.lists())]
    with progress_bar(None, "trial", quiet) as progress:
        for number, method in enumerate(methods, 1):
            progress.set_description(f"{method.form} ({number} of {len(methods)})", refresh=False)
            points += sweep(method, budget, progress.update)
    return Frontier(points, budget.baseline_means, budget.metrics, budget.options)


def _with_floors(stage: Stage, count: int) -> Stage:
    """With so many of the easiest."""
    return replace(stage, floors=stage.floors.easiest(count) if stage.floors and count else None)
