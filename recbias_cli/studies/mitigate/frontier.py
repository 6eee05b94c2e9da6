"""Sweep each countermeasure on validation data, and look closer where it meets the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import list_metrics
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Training
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import Algorithm, parse_reranker
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.studies.mitigate.stages import Stage

Values = dict[str, float]


@dataclass(frozen=True)
class Method:
    """A countermeasure with one number to turn."""

    name: str
    strengths: Sequence[float]  # from weak to strong
    neutral: float | None  # the strength that changes nothing
    halvings: int
    spec: Callable[[float], str]  # of the re-ranker or, if it `refits`, of the model
    lists: Callable[[Stage, Sequence[float]], dict[float, Lists]]
    refits: bool = False


def reranking(name: str, candidates: int) -> Method:
    part = parse_reranker(name)
    dial = part.instance.dial
    assert dial

    def spec(strength: float) -> str:
        return part.varied({dial.parameter: strength, "candidates": candidates}).spec

    def lists(stage: Stage, strengths: Sequence[float]) -> dict[float, Lists]:
        training = Training(stage.pool, stage.fold.protocol.top_n, stream(0))
        rerankers = {one: part.varied({dial.parameter: one, "candidates": candidates}).instance for one in strengths}
        return {one: reranker.fit(training).rerank(stage.pool, training.top_n) for one, reranker in rerankers.items()}

    return Method(name, dial.values, dial.neutral, 5, spec, lists)


def own_dial(runner: Runner, algorithm: Algorithm) -> Method | None:
    """The algorithm's own parameter, from its present value on. Each value costs a fit."""
    if (dial := algorithm.model.instance.dial) is None:
        return None
    present, direction = algorithm.model.parameters[dial.parameter], dial.values[-1] - dial.values[0]

    def varied(value: float) -> Algorithm:
        return algorithm.varied({dial.parameter: type(present)(value)})

    def lists(stage: Stage, values: Sequence[float]) -> dict[float, Lists]:
        algorithms = {varied(value): value for value in values}
        return {algorithms[one.algorithm]: one.lists for one in rank_once(runner, stage.workload, list(algorithms))}

    further = [value for value in dial.values if (value - present) * direction > 0]
    return Method(dial.parameter, further, present, 2, lambda value: varied(value).label, lists, refits=True)


def sweep(method: Method, stage: Stage, floor: float) -> dict[float, Values]:
    """The metrics at each strength, weak to strong; `floor` is the lowest ndcg_all in the budget."""

    def measured(strengths: Sequence[float]) -> dict[float, Values]:
        return {
            one: evaluate(stage.run(lists), list_metrics(tested=True)).means
            for one, lists in method.lists(stage, strengths).items()
        }

    def affordable(strength: float) -> bool:
        return strength not in points or points[strength]["ndcg_all"] >= floor

    points = measured(method.strengths)
    order = [*([] if method.neutral is None else [method.neutral]), *points]
    for _ in range(method.halvings):
        edges = [at for at, (weak, strong) in enumerate(pairwise(order)) if affordable(weak) and not affordable(strong)]
        if not edges:
            break
        middle = (order[edges[-1]] + order[edges[-1] + 1]) / 2
        middle = round(middle) if isinstance(method.neutral, int) and method.refits else float(f"{middle:.4g}")
        if middle in order or not (closer := measured([middle])):
            break
        points |= closer
        order.insert(edges[-1] + 1, middle)
    return {strength: points[strength] for strength in order if strength in points}
