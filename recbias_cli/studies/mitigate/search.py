"""The search for a fix on validation data: which methods are tried, under which budget, and with how many floors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.groupings import Grouping
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.evaluation import taste_groups
from recbias_cli.metrics.registry import Metric
from recbias_cli.numerics import Array
from recbias_cli.ranking.floors import NEVER
from recbias_cli.studies.mitigate.budget import Budget
from recbias_cli.studies.mitigate.frontier import Frontier, Point, explore, most_promising
from recbias_cli.studies.mitigate.methods import Method, Reranking
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.outcome import apply_point
from recbias_cli.studies.mitigate.stages import Stages

MOST_USERS, SCREENED_USERS = 50_000, 10_000


@dataclass(frozen=True, eq=False)
class Search:
    groupings: Sequence[Grouping]
    metrics: Mapping[str, Metric]
    options: MitigateOptions
    quiet: bool

    def run(self, stages: Stages, methods: Sequence[Method]) -> tuple[Stages, Frontier, float | None]:
        """If no fix affords all floors, the stages get as many as fit, and the budget for all is returned too."""
        budget, stage, objective = self._budget(stages), stages.validation, self.options.objective
        if np.isnan(stage.means(stage.pool.lists, self.metrics)[objective]):
            raise InputError(f"{objective} cannot be measured on this data; choose another --objective")
        if budget.too_small:
            log.warning(f"These groups are too small to have a budget of their own: {', '.join(budget.too_small[:10])}")
        if stage.pool.history.n_users > MOST_USERS:
            for method in methods:
                method.hurry()
            methods = methods if self.options.method else self._screened(stages, methods)
        frontier = self._explore(methods, budget)
        if frontier.best_first or stage.floors is None:
            return stages, frontier, None

        cheapest = min(frontier.points, key=lambda point: budget.needed_for(point.verdict))
        stages = _with_affordable_floors(stages, cheapest, budget)
        frontier = self._explore(methods, self._budget(stages))
        if not frontier.best_first:
            stages = stages.each(lambda stage: replace(stage, floors=None))
            frontier = self._explore(methods, self._budget(stages))
        return stages, frontier, math.ceil(1000 * min(1, budget.needed_for(cheapest.verdict))) / 1000

    def _screened(self, stages: Stages, methods: Sequence[Method]) -> Sequence[Method]:
        """The re-rankers compete on a sample of the users, and only the best is tried on all."""
        rerankers = [method for method in methods if isinstance(method, Reranking)]
        small = replace(stages, validation=stages.validation.sample(SCREENED_USERS))
        best = most_promising(self._explore(rerankers, self._budget(small)), self.options.max_loss)
        if best is None:
            return methods
        log.warning(f"{best.label} did best on {SCREENED_USERS:,} of the users; --method tries another on all of them")
        return [best]

    def _explore(self, methods: Sequence[Method], budget: Budget) -> Frontier:
        return explore(methods, budget, self.metrics, self.options.objective, self.quiet)

    def _budget(self, stages: Stages) -> Budget:
        stage, options, segments = stages.validation, self.options, dict[str, Array]()
        for grouping in (grouping for grouping in self.groupings if grouping.of == "user"):
            groups = grouping.within(stage.fold.train)
            names = (f"{grouping.name} {label}" for label in groups.labels)
            segments |= dict(zip(names, groups.member_lists(), strict=True))
        budgeted = segments or taste_groups(stage.fold, stage.users)
        budget = Budget(stage, options.accuracy, options.max_loss, options.group_limit, budgeted, stages.refitted)
        if not budget.accuracy > 0:
            advice = "try --relevant any" if stage.fold.protocol.relevant else "it needs more data, or a better model"
            raise InputError(f"the lists hit no relevant validation item, so there is no accuracy to budget; {advice}")
        return budget


def _with_affordable_floors(stages: Stages, point: Point, budget: Budget) -> Stages:
    """With as many of the easiest floors as this point leaves room for."""
    stage, floors = stages.validation, stages.validation.floors
    assert floors
    choice = apply_point(point, stage, stages).choice(stage.fold.protocol.top_n)
    low, high = 0, int(np.count_nonzero(floors.thresholds < NEVER))
    while high - low > 1:
        middle = (low + high) // 2
        verdict = budget.judge(replace(stage, floors=floors.easiest(middle)).lists(choice))
        low, high = (middle, high) if verdict.allowed else (low, middle)
    return stages.each(lambda stage: replace(stage, floors=stage.floors and stage.floors.easiest(low)))
