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
from recbias_cli.running.candidates import Candidates, find_candidates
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
    served = _fits_for(workload, algorithms, repeats, depth)
    validations = {fit: replace(fit, validating=True) for fit in served if any(one.learns for one in served[fit])}
    main_fit: dict[Task, FitTask] = {task: fit for fit in served for task in (fit, validations.get(fit)) if task}
    finished: dict[object, list[Candidates]] = {}
    for task, entries in runner.run(workload, list(main_fit)):
        finished[task] = list(map(Candidates.from_entry, entries))
        fit = main_fit[task]
        if fit not in finished or validations.get(fit, fit) not in finished:
            continue
        found = finished.pop(fit)
        validated = finished.pop(validations.get(fit), None)
        for algorithm in served[fit]:
            variant = fit.supports.index(algorithm.min_support)
            evidence = _evidence(algorithm, validated[variant], fold_of(fit.fold, True)) if validated else None
            rng = reranker_stream(workload.seed, fit.fold, fit.repeat)
            try:
                ranked = _finish(algorithm, found[variant], fold_of(fit.fold, False), rng, evidence)
            except ModelError as error:
                runner.failures[algorithm.label] = str(error)
            else:
                if depth:
                    best = found[variant].lists.top(max(depth, algorithm.depth(workload.protocol.top_n)))
                    ranked = replace(ranked, offered=exposure_of(best.items, ranked.fold.train.n_items) > 0)
                yield replace(ranked, fold_number=fit.fold, repeat=fit.repeat)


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


def reranker_stream(seed: int, fold: int = 0, repeat: int = 0) -> Rng:
    return stream(seed, "re-ranker", fold, repeat)


def lists_here(
    algorithm: Algorithm, candidates: Candidates, workload: Workload, fold: Fold, model_rng: Rng, reranker_rng: Rng
) -> Lists:
    """Without a runner. For a re-ranker that learns, the model is fitted once more, without the validation part."""
    evidence = None
    if algorithm.learns:
        validation = workload.fold(validating=True)
        depth = algorithm.depth(fold.protocol.top_n)
        [validated] = find_candidates(algorithm.model.instance, validation, model_rng, depth)
        evidence = _evidence(algorithm, validated, validation)
    return _finish(algorithm, candidates, fold, reranker_rng, evidence).lists


def _evidence(algorithm: Algorithm, candidates: Candidates, validation: Fold) -> Evidence:
    return Evidence(pool_of(algorithm, candidates, validation), validation.relevant)


def _finish(
    algorithm: Algorithm, candidates: Candidates, fold: Fold, rng: Rng, evidence: Evidence | None
) -> AlgorithmLists:
    """A model's candidates as the algorithm's lists."""
    pool = pool_of(algorithm, candidates, fold)
    test = fold.test
    n = fold.protocol.top_n
    eligible = fold.train.popularity[test.items] >= algorithm.min_support
    predictions = Predictions(candidates.test_scores, pool.rated, eligible, candidates.auc)
    if algorithm.reranker is None:
        return AlgorithmLists(algorithm, fold, pool.lists.top(n).copy(), predictions)
    reranker = algorithm.reranker.instance
    choice, offsets = reranker.fit(Training(pool, n, rng, evidence)).adjust(pool, n)
    adjusted = candidates.test_scores.copy()
    if offsets is not None:
        users, places = np.nonzero(offsets)
        found = test.find(users, pool.lists.items[users, places])
        adjusted[found[found >= 0]] += offsets[users, places][found >= 0]
    predictions = replace(predictions, scores=adjusted, auc=None)
    return AlgorithmLists(algorithm, fold, pool.lists_of(choice), predictions)


def _fits_for(
    workload: Workload, algorithms: Sequence[Algorithm], repeats: Sequence[int], least_depth: int
) -> dict[FitTask, list[Algorithm]]:
    """A fit for each model, fold and repeat, with the algorithms that share it."""
    families: dict[str, list[Algorithm]] = {}
    for algorithm in algorithms:
        families.setdefault(repr(algorithm.model.identity), []).append(algorithm)
    spare_depth = SPARE_DEPTH if (workload.split.tested_in >= 0).any() else 0
    fits = {}
    for family in families.values():
        depth = max(least_depth, *(algorithm.depth(workload.protocol.top_n) for algorithm in family))
        labels = [one.label for one in family]
        supports = sorted({one.min_support for one in family})
        for fold in range(workload.split.folds):
            for repeat in repeats:
                fits[FitTask(family[0].model, labels, depth, fold, repeat, False, supports, spare_depth)] = family
    return fits
