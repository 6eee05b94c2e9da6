"""The countermeasures that `mitigate` tries. Each has one number to turn."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from recbias_cli.messages import InputError, ModelError, RecbiasError, unknown
from recbias_cli.models.base import Dial
from recbias_cli.ranking.base import Reranker
from recbias_cli.ranking.ranker import Lists
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.running.algorithms import Algorithm, Part, parse_reranker
from recbias_cli.running.fixes import Fix, Setting, apply_to_many, setting_of
from recbias_cli.running.pipeline import candidates_of
from recbias_cli.running.runner import Runner
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.stages import Stage, fitted_stages

DEFAULT = "worth"
EVERY = "all"

DialValues = Mapping[str, object]  # of a method's dial, and of any limits for the tastes
ListsAt = Callable[[DialValues], Lists | None]  # None if it fails


class ByReranker:
    """A re-ranker in one of its forms."""

    halvings = 4  # of the step in which it crosses the budget

    def __init__(self, part: Part[Reranker], form: DialValues) -> None:
        if not (dials := _numeric_dials(part)):
            raise InputError(f"{part.name} needs a `dial`, or a parameter `strength` from 0 to 1, for mitigate to turn")
        self.name = part.name
        self.dial = dials[0]
        self.learns = part.instance.learns
        self.form = replace(part, given=form).spec
        self.part = part.varied(form)
        self.parameters = list(self.part.parameters)

    def trials(self, stage: Stage) -> ListsAt:
        chooser = self.part.instance.trials(stage.training)

        def trial(values: DialValues) -> Lists:
            try:
                return stage.lists(chooser(self.part.varied(values).instance), self.part.instance.nests)
            except ModelError as error:
                raise RecbiasError(f"{self.spec(values)} {error}") from None

        return trial

    def spec(self, values: DialValues) -> str:
        return self.part.varied(values).spec

    def fit(self, values: DialValues, stage: Stage) -> tuple[Setting, Lists]:
        """The fix on a stage, and its lists by the code that will serve it."""
        part = self.part.varied(values)
        training = stage.training
        fitted = part.instance.fit(training)
        setting = setting_of(replace(stage.recipe, rerank=part.spec), stage.pool.history, fitted, stage.floors)
        if "learnt" not in setting:  # as for a plug-in
            return setting, stage.lists(partial(fitted.choose, training.pool), part.instance.nests)
        return _served(setting, stage)


class ByDial:
    """The algorithm's own parameter, from its present value on. Each value costs a fit."""

    halvings = 1
    learns = False
    parameters = ()

    def __init__(self, runner: Runner, algorithm: Algorithm, dial: Dial) -> None:
        self.name = self.form = dial.parameter
        self.dial = dial
        if isinstance(present := algorithm.model.value_of(dial.parameter), int | float):
            direction = dial.values[-1] - dial.values[0] or dial.values[0] - present
            further = tuple(value for value in dial.values if (value - present) * direction > 0)
            self.dial = Dial(dial.parameter, further, neutral=present)
        self.runner = runner
        self.algorithm = algorithm

    def trials(self, stage: Stage) -> ListsAt:
        def trial(values: DialValues) -> Lists | None:
            found = candidates_of(self.runner, stage.workload, self._at(values), stage.top_n)
            return found.lists if found else None

        return trial

    def spec(self, values: DialValues) -> str:
        return self._at(values).label

    def fit(self, values: DialValues, stage: Stage) -> tuple[Setting, Lists]:
        varied = self._at(values)
        setting = setting_of(replace(stage.recipe, algorithm=varied.model.spec, refits=True), stage.pool.history)
        return setting, fitted_stages(self.runner, [stage.workload], varied, stage.top_n)[0].pool.lists

    def _at(self, values: DialValues) -> Algorithm:
        value = values[self.name]
        is_whole = all(isinstance(one, int | None) for one in (self.dial.neutral, *self.dial.values))
        return self.algorithm.varied({self.name: round(value) if is_whole and isinstance(value, float) else value})


Method = ByReranker | ByDial


def _numeric_dials(part: Part[Any]) -> list[Dial]:
    """A plug-in's dial may hold words, between which there is nothing to try."""
    return [dial for dial in part.instance.dials if all(isinstance(value, Real) for value in dial.values)]


def unfixed(stage: Stage) -> tuple[Setting, Lists]:
    """The model as it is, but for any floors."""
    return _served(setting_of(stage.recipe, stage.pool.history, None, stage.floors), stage)


def _served(setting: Setting, stage: Stage) -> tuple[Setting, Lists]:
    return setting, apply_to_many(Fix.load(setting), stage.pool, stage.top_n)


def choose_methods(
    options: MitigateOptions, depth: int, top_n: int, runner: Runner, algorithm: Algorithm | None
) -> list[Method]:
    """Among the re-rankers, the algorithm's own dials and plug-ins."""
    names = options.method
    methods = list[Method]()
    for name in RERANKERS:
        part = parse_reranker(name)
        # One that does not learn scales the scores over all candidates, so more of them would not help.
        candidates = depth if part.instance.learns else min(depth, max(part.instance.candidates, 2 * top_n))
        part = part.varied({"candidates": candidates})
        methods += [ByReranker(part, form) for form in part.instance.forms(options.objective, not options.no_guards)]
    if algorithm and algorithm.model.build:
        methods += [ByDial(runner, algorithm, dial) for dial in _numeric_dials(algorithm.model)]
    known = dict.fromkeys([*(method.name for method in methods), EVERY])
    for name in names:
        if ":" not in name and name not in known:
            raise unknown("method", name, known)
    chosen = [
        method
        for method in methods
        if method.name in (names or ["portable" if options.portable else DEFAULT]) or EVERY in names
    ]
    return chosen + [ByReranker(part, part.given) for part in (parse_reranker(name) for name in names if ":" in name)]
