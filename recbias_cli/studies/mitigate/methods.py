"""The countermeasures that `mitigate` tries. Each has one number to turn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.messages import InputError, ModelError, RecbiasError, unknown
from recbias_cli.metrics.run import GROUPS, NEW
from recbias_cli.models.base import Dial
from recbias_cli.ranking.base import Choice, Evidence, FittedReranker, Pool, Reranker
from recbias_cli.ranking.pba import Pba
from recbias_cli.ranking.ranker import Lists
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.ranking.tariff import Goal
from recbias_cli.ranking.worth import Worth
from recbias_cli.running.algorithms import Algorithm, Part, parse_reranker
from recbias_cli.running.pipeline import candidates_of
from recbias_cli.running.runner import Runner
from recbias_cli.studies.mitigate.budget import Budget
from recbias_cli.studies.mitigate.stages import Stage, model_stage

NEAREST_GOAL: dict[str, Goal] = {
    **dict.fromkeys(("gini", "gini_binned", "entropy", "diversity"), "gini"),
    **dict.fromkeys(("items_recommended", "catalogue_share", "tail_items"), "items_recommended"),
    **dict.fromkeys(("avg_popularity", "novelty", "popularity_lift"), "avg_popularity"),
}
BY_COLUMN: dict[str, Goal] = {"gini_by_": "gini", "coverage_by_": "items_recommended"}
LIMIT_RANGE, LIMIT_HALVINGS = (0.03, 8.0), 6  # of a group's strength, searched on a log scale

Tick = Callable[[], object]  # moves the progress bar on by one trial


@dataclass(frozen=True, eq=False)
class Applied:
    """A method at one strength, fitted on one stage."""

    pool: Pool
    algorithm: Algorithm | None = None  # if the model's own parameter changed
    reranker: Part[Reranker] | None = None
    fitted: FittedReranker | None = None

    def choice(self, n: int) -> Choice:
        return self.fitted.choose(self.pool, n) if self.fitted else Choice.of_the_model(self.pool, n)


class Method(ABC):
    name: str
    dial: Dial
    halvings = 5  # of the step in which it crosses the budget
    overshoot = 0.1  # the sweep ends once so much more than the budget is lost
    hurried = False

    @property
    def label(self) -> str:
        """Tells the forms of one method apart."""
        return self.name

    @property
    def steps(self) -> int:
        """How many trials it takes at most, with those that prepare it."""
        return len(self.dial.values) + self.halvings

    def hurry(self) -> None:
        """For so many users that each trial costs seconds: search less finely."""
        self.hurried, self.halvings = True, min(self.halvings, 3)

    @abstractmethod
    def prepare(self, budget: Budget, tick: Tick) -> None:
        """Get ready for trials on the budget's stage."""

    @abstractmethod
    def trial(self, strength: float) -> Lists | None:
        """None if it fails."""

    @abstractmethod
    def spec(self, strength: float) -> str: ...

    @abstractmethod
    def applied(self, strength: float, stage: Stage, evidence: Evidence) -> Applied: ...


class Reranking(Method):
    def __init__(self, part: Part[Reranker]) -> None:
        if part.instance.dial is None:
            raise InputError(f"{part.name} needs a parameter `strength` from 0 to 1 for mitigate to turn")
        self.name, self.part, self.dial = part.name, part, part.instance.dial

    def prepare(self, budget: Budget, tick: Tick) -> None:
        self.stage, self.evidence = budget.stage, budget.stage.evidence

    def trial(self, strength: float) -> Lists | None:
        return self.stage.lists(
            self.applied(strength, self.stage, self.evidence).choice(self.stage.fold.protocol.top_n)
        )

    def spec(self, strength: float) -> str:
        return self._at(strength).spec

    def applied(self, strength: float, stage: Stage, evidence: Evidence) -> Applied:
        part = self._at(strength)
        try:
            return Applied(stage.pool, None, part, part.instance.fit(stage.training(evidence)))
        except ModelError as error:
            raise RecbiasError(f"{part.spec} {error}") from None

    def _at(self, strength: float) -> Part[Reranker]:
        return self.part.varied({self.dial.parameter: strength})


class ByWorth(Reranking):
    """One form of `worth`. Before the sweep, each group of users gets the highest strength that its budget allows."""

    def __init__(self, part: Part[Reranker]) -> None:
        super().__init__(part)
        self.form = part

    @property
    def label(self) -> str:
        pairs = [f"{key}={self.form.given[key]}" for key in ("order", "tail_weight") if key in self.form.given]
        return ":".join([self.name, *pairs])

    @property
    def steps(self) -> int:
        return LIMIT_HALVINGS + 2 + len(Worth.dial.values) + self.halvings

    def prepare(self, budget: Budget, tick: Tick) -> None:
        stage, worth = budget.stage, self.form.instance
        assert isinstance(worth, Worth)
        self.stage, self.choice_of = stage, worth.trials(stage.training(stage.evidence))
        limits = self._limits(worth, budget, tick)
        self.part, values = self.form.varied(limits), list(Worth.dial.values)
        if len(limits) == len(GROUPS[:NEW]):  # past the highest limit nothing changes
            highest = max((limit for limit in limits.values() if isinstance(limit, float)), default=0)
            values = [*(value for value in values if value < highest), highest]
        self.dial = replace(Worth.dial, values=tuple(values))

    def trial(self, strength: float) -> Lists | None:
        return self.stage.lists(self.choice_of(self._at(strength).instance, False))

    def _limits(self, worth: Worth, budget: Budget, tick: Tick) -> dict[str, object]:
        """The groups hardly affect each other, so all are searched at once."""
        groups = [group for group in GROUPS[:NEW] if group in budget.groups]

        def passing(limits: Sequence[float]) -> list[bool]:
            limited = replace(worth, strength=LIMIT_RANGE[1], **dict(zip(groups, limits, strict=True)))  # type: ignore[arg-type]
            bounds = budget.judge(self.stage.lists(self.choice_of(limited, self.hurried))).group_bounds
            tick()
            return [bounds[group] <= budget.group_limit for group in groups]

        low, high = (np.full(len(groups), end) for end in LIMIT_RANGE)
        usable = np.array(passing(low.tolist()), dtype=bool)
        for _ in range(LIMIT_HALVINGS * bool(groups)):
            middle = np.array([float(f"{value:.3g}") for value in np.sqrt(low * high)])
            passed = np.array(passing(middle.tolist()))
            low, high, usable = np.where(passed, middle, low), np.where(passed, high, middle), usable | passed
        if groups:  # they were found beside other strengths, so check them together
            low = np.where(passing(low.tolist()), low * 0.95, low * 0.8).round(3)
        limits = {group: float(limit) if ok else "off" for group, limit, ok in zip(groups, low, usable, strict=True)}
        return {group: limits[group] for group, top in zip(groups, high, strict=True) if top < LIMIT_RANGE[1]}


class OwnDial(Method):
    """The algorithm's own parameter, from its present value on. Each value costs a fit."""

    halvings, overshoot = 1, 0.0

    def __init__(self, runner: Runner, algorithm: Algorithm, dial: Dial) -> None:
        present, direction = algorithm.model.parameters[dial.parameter], dial.values[-1] - dial.values[0]
        further = tuple(value for value in dial.values if (value - present) * direction > 0)
        self.name, self.dial = dial.parameter, Dial(dial.parameter, further, neutral=present)
        self.runner, self.algorithm = runner, algorithm

    def prepare(self, budget: Budget, tick: Tick) -> None:
        self.stage = budget.stage

    def trial(self, strength: float) -> Lists | None:
        workload = self.stage.workload
        found = candidates_of(self.runner, workload, self._at(strength), workload.protocol.top_n)
        return found.lists if found else None

    def spec(self, strength: float) -> str:
        return self._at(strength).label

    def applied(self, strength: float, stage: Stage, evidence: Evidence) -> Applied:
        algorithm = self._at(strength)
        return Applied(
            model_stage(self.runner, stage.workload, algorithm, stage.pool.lists.items.shape[1]).pool, algorithm
        )

    def _at(self, strength: float) -> Algorithm:
        is_whole = isinstance(self.dial.neutral, int)
        return self.algorithm.varied({self.name: round(strength) if is_whole else strength})


def choose_methods(
    names: Sequence[str], objective: str, depth: int, top_n: int, runner: Runner, algorithm: Algorithm | None
) -> list[Method]:
    """Those that are named, or all: the re-rankers, and the algorithm's own dials."""
    methods: list[Method] = []
    for name in RERANKERS:
        part = parse_reranker(name)
        if isinstance(part.instance, Worth):
            of_groups = next((goal for prefix, goal in BY_COLUMN.items() if objective.startswith(prefix)), None)
            goal = of_groups or NEAREST_GOAL.get(objective, "tail_share")
            part = part.varied({"goal": goal, "candidates": depth} | ({"over": "groups"} if of_groups else {}))
            forms: list[dict[str, object]] = [{}, {"order": "kept"}]
            if goal != "tail_share":  # those prices favour items that nobody is shown, not those that are wanted
                forms.append({"tail_weight": 2})
            methods += [ByWorth(part.varied(form)) for form in forms]
        else:  # these scale the scores over all candidates, so more of them would not help
            part = part.varied({"candidates": min(depth, max(part.instance.candidates, 2 * top_n))})
            methods.append(Reranking(part.varied({"ratings": "mean"}) if isinstance(part.instance, Pba) else part))
    if algorithm and algorithm.model.build:
        methods += [OwnDial(runner, algorithm, dial) for dial in algorithm.model.instance.dials]
    plugins = [Reranking(parse_reranker(name)) for name in names if ":" in name]
    for name in names:
        if ":" not in name and name not in [method.name for method in methods]:
            raise unknown("method", name, dict.fromkeys(method.name for method in methods))
    return [method for method in methods if method.name in names or not names] + list(plugins)
