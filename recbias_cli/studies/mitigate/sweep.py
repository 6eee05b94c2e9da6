"""Turn a method up on validation data until it breaks the budget, and look closer there."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from recbias_cli.metrics.shown import GROUPS, NEW
from recbias_cli.ranking.ranker import Lists
from recbias_cli.studies.common.sweep import narrow
from recbias_cli.studies.mitigate.budget import ALL, Budget
from recbias_cli.studies.mitigate.methods import DialValues, Method

RETRIES = 3  # at one strength, with lower limits for the tastes
SLACK = 0.015  # of a taste's budget, that may stay unspent
OFF = "off"


@dataclass(frozen=True, eq=False)
class Point:
    """A method at one strength; without a method, the model as it is."""

    method: Method | None
    values: DialValues
    means: Mapping[str, float]
    bound: float  # on the worst loss of all users
    group_bounds: Mapping[str, float]
    within_budget: bool
    broken_guards: list[str]

    @property
    def name(self) -> str:
        return self.method.name if self.method else "none"

    @property
    def strength(self) -> float:
        return float(str(self.values[self.method.dial.parameter])) if self.method else np.nan


def measure(budget: Budget, method: Method | None, values: DialValues, lists: Lists) -> Point:
    options = budget.options
    judged = budget.stage.judged(lists)
    group_bounds = budget.bounds(judged)
    bound = group_bounds.pop(ALL)
    within = bound <= options.max_loss and max(group_bounds.values(), default=0) <= options.group_limit
    means = budget.stage.means(lists, budget.metrics, judged)
    return Point(method, values, means, bound, group_bounds, within, budget.broken_guards(judged, means))


def sweep(method: Method, budget: Budget, tick: Callable[[], object]) -> list[Point]:
    """From weak to strong. A taste that reaches its strengths budget first stays there, while the others go on."""
    trial = method.trials(budget.stage)
    points: list[Point] = []
    tastes = [taste for taste in GROUPS[:NEW] if taste in budget.groups and taste in method.parameters]
    limits = {taste: TasteLimit(budget.options.group_limit) for taste in tastes}

    def point_at(strength: float) -> Point | None:
        for _ in range(1 + RETRIES):
            strengths = {taste: limit.below(strength) for taste, limit in limits.items()}
            values = {taste: value for taste, value in strengths.items() if value != strength}
            values[method.dial.parameter] = strength
            if (lists := trial(values)) is None:
                return None
            point = measure(budget, method, values, lists)
            tick()
            kept = [limits[taste].record(strengths[taste], point.group_bounds[taste]) for taste in tastes]
            if all(kept):
                break
        points.append(point)
        return point

    def keeps_budget(strength: float) -> bool | None:
        point = point_at(strength)
        return point.within_budget if point else None

    def between(weak: float, strong: float) -> float | None:
        """None if the method cannot tell it from the two."""
        middle = _between(weak, strong, 0.5)
        specs = {method.spec({method.dial.parameter: strength}) for strength in (weak, middle, strong)}
        return middle if len(specs) == 3 else None

    weak = method.dial.neutral
    strong = None
    for strength in method.dial.values:
        if (point := point_at(strength)) is None:
            continue
        if not point.within_budget:
            strong = strength
            break
        weak = strength
        if all(taste in point.values for taste in GROUPS[:NEW]) and all(one.is_found for one in limits.values()):
            break
    if weak is not None and strong is not None:
        narrow(weak, strong, method.halvings, between, keeps_budget)
    rises = not method.dial.values or method.dial.values[0] <= method.dial.values[-1]
    return sorted(points, key=lambda point: point.strength, reverse=not rises)


@dataclass
class TasteLimit:
    """The search for the highest strength that one taste's budget allows."""

    budget: float
    kept: dict[float, float] = field(default_factory=dict)  # the bound at each strength that kept the budget
    past: tuple[float, float] | None = None  # the latest strength that did not, and its bound

    @property
    def is_found(self) -> bool:
        return self.past is not None and (not self.kept or self.budget - self.kept[max(self.kept)] < SLACK)

    def below(self, strength: float) -> float | str:
        """The taste's strength for the next trial: just short of where its bound should reach the budget."""
        if self.past is None:
            return strength
        strong, high = self.past
        if not self.kept:  # it may yet gain at a higher strength
            return OFF if strength <= strong else strength
        weak, low = max(self.kept.items())
        share = 0 if self.is_found else 0.85 * (self.budget - low) / (high - low)
        return min(strength, _between(weak, strong, share))

    def record(self, strength: float | str, bound: float) -> bool:
        """Whether the trial kept the budget. The tastes sway each other a little, so the latest trial counts."""
        if isinstance(strength, str):
            return True
        if bound > self.budget:
            self.past = strength, bound
            self.kept = {weaker: kept for weaker, kept in self.kept.items() if weaker < strength}
            return False
        self.kept[strength] = bound
        if self.past and self.past[0] <= strength:
            self.past = None
        return True


def _between(weak: float, strong: float, share: float) -> float:
    """On a scale of square roots, since a dial's first small steps tell most."""
    start, end = (math.copysign(math.sqrt(abs(value)), value) for value in (weak, strong))
    root = start + share * (end - start)
    return round(root * abs(root), 3)
