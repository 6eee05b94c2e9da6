"""Sweep each countermeasure on validation data, and look closer where it meets the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from recbias_cli.metrics.registry import list_metrics, summarise
from recbias_cli.parameters import values_of
from recbias_cli.ranking.ranker import Lists
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.running.algorithms import Algorithm, parse_reranker, with_values
from recbias_cli.studies.stages import Stage
from recbias_cli.studies.workbench import Workbench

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
    dial = RERANKERS[name].dial

    def spec(strength: float) -> str:
        return with_values(name, {dial.parameter: strength, "candidates": candidates})

    def lists(stage: Stage, strengths: Sequence[float]) -> dict[float, Lists]:
        return {one: parse_reranker(spec(one)).apply(stage.pool, stage.fold.protocol.top_n).lists for one in strengths}

    return Method(name, dial.values, 0 if dial.parameter == "strength" else None, 5, spec, lists)


def own_dial(bench: Workbench, algorithm: Algorithm) -> Method | None:
    """The algorithm's own parameter, from its present value on. Each value costs a fit."""
    if (dial := algorithm.model.dial) is None:
        return None
    present, direction = values_of(algorithm.model)[dial.parameter], dial.values[-1] - dial.values[0]

    def varied(value: float) -> Algorithm:
        return algorithm.varied({dial.parameter: type(present)(value)})

    def lists(stage: Stage, values: Sequence[float]) -> dict[float, Lists]:
        algorithms = {varied(value): value for value in values}
        return {algorithms[fitted]: made for fitted, made in bench.lists(stage.fold.train, list(algorithms)).items()}

    further = [value for value in dial.values if (value - present) * direction > 0]
    return Method(dial.parameter, further, present, 2, lambda value: varied(value).label, lists, refits=True)


def sweep(method: Method, stage: Stage, floor: float) -> dict[float, Values]:
    """The metrics at each strength, weak to strong; `floor` is the lowest ndcg_all in the budget."""

    def measured(strengths: Sequence[float]) -> dict[float, Values]:
        return {
            one: summarise(stage.run(lists), list_metrics(tested=True))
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
