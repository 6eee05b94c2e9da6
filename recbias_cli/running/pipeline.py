"""From algorithms to their lists: fit each model once, then cut or re-rank its candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from recbias_cli.messages import ModelError
from recbias_cli.metrics.shown import Fold, Predictions, ShownLists
from recbias_cli.numerics import Array, Rng, stream
from recbias_cli.ranking.base import Evidence, Pool, Training
from recbias_cli.ranking.ranker import Lists, exposure_of
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.candidates import Candidates
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import FitTask, Task, Workload

SPARE_DEPTH = 100  # so that another cut-off or a re-ranker needs no new fit
RATINGS_HELD = 20_000_000  # in the folds that stay in memory


@dataclass(frozen=True, eq=False)
class AlgorithmLists:
    """An algorithm's lists on one fold."""

    algorithm: Algorithm
    fold: Fold
    lists: Lists
    predictions: Predictions
    is_random: bool
    fold_number: int = 0
    repeat: int = 0
    offered: Array | None = None  # for each item, whether it is anyone's candidate

    def shown(self) -> ShownLists:
        return self.fold.shown(self.lists.items, predictions=self.predictions)


def rank(
    runner: Runner, workload: Workload, algorithms: Sequence[Algorithm], repeats: Sequence[int] = (0,), depth: int = 0
) -> Iterator[AlgorithmLists]:
    """Every algorithm on every fold, in the order in which the fits finish. `runner` records those that fail.

    With `depth`, each also says which items are among so many of anyone's best, or among its re-ranker's candidates.
    """
    runner.record(algorithms)
    fold_of = lru_cache(max(2, RATINGS_HELD // len(workload.split.data)))(workload.fold)
    plans = _plan(workload, algorithms, repeats, depth)
    plan_of: dict[Task, _Plan] = {fit: plan for plan in plans for fit in (plan.fit, plan.validation_fit) if fit}
    finished: dict[object, list[Candidates]] = {}
    for task, entries in runner.run(workload, list(plan_of)):
        finished[task] = list(map(Candidates.from_entry, entries))
        plan = plan_of[task]
        if plan.fit not in finished or (plan.validation_fit and plan.validation_fit not in finished):
            continue
        found, validated = finished.pop(plan.fit), finished.pop(plan.validation_fit, None)
        for algorithm in plan.algorithms:
            variant, number, evidence = plan.fit.supports.index(algorithm.min_support), plan.fit.fold, None
            if validated:
                evidence = evidence_of(algorithm, validated[variant], fold_of(number, True))
            rng = stream(workload.seed, "re-ranker", number, plan.fit.repeat)
            try:
                ranked = finish(algorithm, found[variant], fold_of(number, False), rng, evidence)
            except ModelError as error:
                runner.failures[algorithm.label] = str(error)
            else:
                if depth:
                    best = found[variant].lists.top(max(depth, algorithm.depth(workload.protocol.top_n)))
                    ranked = replace(ranked, offered=exposure_of(best.items, ranked.fold.train.n_items) > 0)
                yield replace(ranked, fold_number=number, repeat=plan.fit.repeat)


def rank_at(
    cutoffs: Sequence[int], runner: Runner, workload: Workload, algorithms: Sequence[Algorithm], repeats: Sequence[int]
) -> Iterator[AlgorithmLists]:
    """The same for each length of list. A model's own lists are cut from the longest; a re-ranker chooses for each."""
    for length in cutoffs:
        due = [algorithm for algorithm in algorithms if algorithm.reranker or length == max(cutoffs)]
        for ranked in rank(runner, workload.at(length), due, repeats):
            for n in [length] if ranked.algorithm.reranker else cutoffs:
                yield replace(ranked, fold=ranked.fold.at(n))


def rank_once(
    runner: Runner, workload: Workload, algorithms: Sequence[Algorithm], depth: int = 0
) -> list[AlgorithmLists]:
    """On a workload with one fold, in the order given."""
    ranked = {one.algorithm: one for one in rank(runner, workload, algorithms, depth=depth)}
    return [ranked[algorithm] for algorithm in runner.survivors(algorithms)]


def candidates_of(runner: Runner, workload: Workload, algorithm: Algorithm, depth: int) -> Candidates | None:
    """A model's own, on a workload with one fold. None if it fails."""
    return candidates_on_each(runner, [workload], algorithm, depth)[0]


def candidates_on_each(
    runner: Runner, workloads: Sequence[Workload], algorithm: Algorithm, depth: int
) -> list[Candidates | None]:
    """The same on several parts of the data at once. The last is the largest."""
    runner.record([algorithm])
    *smaller, largest = workloads
    fits = [FitTask(algorithm.model, [algorithm.label], depth, smaller_workload=part) for part in [*smaller, None]]
    found = {fit: Candidates.from_entry(entries[0]) for fit, entries in runner.run(largest, fits[::-1])}
    return [found.get(fit) for fit in fits]


def pool_of(algorithm: Algorithm, candidates: Candidates, fold: Fold) -> Pool:
    return Pool(candidates.lists, fold.train, algorithm.model.instance.predicts_ratings)


def evidence_of(algorithm: Algorithm, candidates: Candidates, validation: Fold) -> Evidence:
    return Evidence(pool_of(algorithm, candidates, validation), validation.relevant)


def finish(
    algorithm: Algorithm, candidates: Candidates, fold: Fold, rng: Rng, evidence: Evidence | None
) -> AlgorithmLists:
    """A model's candidates as the algorithm's lists."""
    pool, test, n = pool_of(algorithm, candidates, fold), fold.test, fold.protocol.top_n
    eligible = fold.train.popularity[test.items] >= algorithm.min_support
    predictions = Predictions(candidates.test_scores, pool.rated, eligible, candidates.auc)
    if algorithm.reranker is None:
        return AlgorithmLists(algorithm, fold, pool.lists.top(n).copy(), predictions, bool(candidates.is_random))
    reranker = algorithm.reranker.instance
    choice, offsets = reranker.fit(Training(pool, n, rng, evidence)).adjust(pool, n)
    adjusted = candidates.test_scores.copy()
    if offsets is not None:
        users, places = np.nonzero(offsets)
        found = test.find(users, pool.lists.items[users, places])
        adjusted[found[found >= 0]] += offsets[users, places][found >= 0]
    predictions = replace(predictions, scores=adjusted, auc=None)
    return AlgorithmLists(
        algorithm, fold, pool.lists_of(choice), predictions, bool(candidates.is_random) or reranker.is_plugin
    )


@dataclass(frozen=True, eq=False)
class _Plan:
    """The algorithms of one model, and the fits that they need on one fold."""

    algorithms: list[Algorithm]
    fit: FitTask
    validation_fit: FitTask | None


def _plan(workload: Workload, algorithms: Sequence[Algorithm], repeats: Sequence[int], least_depth: int) -> list[_Plan]:
    families: dict[str, list[Algorithm]] = {}
    for algorithm in algorithms:
        families.setdefault(repr(algorithm.model.identity), []).append(algorithm)
    spare_depth, plans = SPARE_DEPTH if (workload.split.tested_in >= 0).any() else 0, []
    for family in families.values():
        depth = max(least_depth, *(algorithm.depth(workload.protocol.top_n) for algorithm in family))
        labels, supports = [one.label for one in family], sorted({one.min_support for one in family})
        learns = any(one.reranker and one.reranker.instance.learns for one in family)
        for fold in range(workload.split.folds):
            for repeat in repeats:
                fit = FitTask(family[0].model, labels, depth, fold, repeat, False, supports, spare_depth)
                plans.append(_Plan(family, fit, replace(fit, validating=True) if learns else None))
    return plans
