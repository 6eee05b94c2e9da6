"""A task is one fit. It gets the data from the workload, which each worker receives once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.splits import Split
from recbias_cli.messages import ModelError
from recbias_cli.metrics.accuracy import block_auc
from recbias_cli.metrics.registry import measure
from recbias_cli.metrics.run import Fold, Predictions, Protocol, Run
from recbias_cli.models.fitted import Fitted
from recbias_cli.models.neighbours import TILE
from recbias_cli.models.plugins import Wrapper
from recbias_cli.numerics import Array, Rng, blocks, stream
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import EMPTY, Lists, hide_seen, top_n
from recbias_cli.running.algorithms import Algorithm

Entry = dict[str, Array]  # one algorithm's result, as it is cached
BLOCK_USERS = TILE  # fewer would leave the lanes of user-kNN, and of a matrix product, idle


@dataclass(frozen=True, eq=False)
class Workload:
    split: Split
    protocol: Protocol
    seed: int

    def fold(self, number: int = 0) -> Fold:
        return Fold(self.split.train(number), self.split.test(number), self.protocol)


@dataclass(frozen=True, eq=False)
class Task(ABC):
    algorithms: Sequence[Algorithm]  # one model, with any re-rankers or filters

    @property
    @abstractmethod
    def identity(self) -> object:
        """What decides its result, beside the workload and the algorithm."""

    @property
    def remaining(self) -> int:
        """How many tasks this one and its successors are."""
        return 1

    @abstractmethod
    def run(self, workload: Workload) -> list[Entry]:
        """An entry per algorithm."""

    def successor(self, entries: list[Entry]) -> "Task | None":
        return None


@dataclass(frozen=True, eq=False)
class Evaluation(Task):
    """Lists for every user and, where the fold has a test part, every metric."""

    fold: int

    @property
    def identity(self) -> object:
        return "evaluation", self.fold

    def run(self, workload: Workload) -> list[Entry]:
        fold, entries = workload.fold(self.fold), []
        rng = stream(workload.seed, self.algorithms[0].name, self.fold)
        for lists, predictions in recommend(self.algorithms, fold, rng):
            run = Run(fold, fold.tested_users, lists.items[fold.tested_users], predictions)
            entries.append({**vars(lists), "users": fold.tested_users, **(measure(run) if len(fold.test) else {})})
        return entries


def depth(algorithms: Sequence[Algorithm], n: int) -> int:
    """How many of each user's best items these algorithms need."""
    return max([n, *(algorithm.reranker.candidates for algorithm in algorithms if algorithm.reranker)])


def recommend(algorithms: Sequence[Algorithm], fold: Fold, rng: Rng) -> list[tuple[Lists, Predictions]]:
    """Fit once, score block by block, rank, and re-rank for each algorithm."""
    train, test, n = fold.train, fold.test, fold.protocol.top_n
    fitted, rated = Fitted(algorithms[0].model, train, rng), algorithms[0].model.predicts_ratings
    supports = sorted({algorithm.min_support for algorithm in algorithms})
    pools = {support: Lists.empty(train.n_users, depth(algorithms, n)) for support in supports}
    aucs = {support: np.empty(train.n_users) for support in supports}
    test_scores = np.empty(len(test), dtype=np.float32)
    for block in blocks(train.n_users, train.n_items, BLOCK_USERS):
        scores = fitted.score(np.arange(block.start, block.stop))
        tested = slice(test.indptr[block.start], test.indptr[block.stop])
        test_scores[tested] = scores[test.users[tested] - block.start, test.items[tested]]
        if not fold.protocol.keep_seen:
            hide_seen(scores, train, block)
        for support, pool in pools.items():
            if support:
                scores[:, train.popularity < support] = np.nan
            best = top_n(scores, pool.items.shape[1])
            pool.items[block], pool.scores[block] = best.items, best.scores
            aucs[support][block] = block_auc(scores, fold.relevant, block) if len(test) else np.nan
    # A kNN without neighbours rightly has no opinion. From a plug-in, nothing but NaN means a fault.
    silent = not supports[0] and (pools[0].items == EMPTY).all() and np.isnan(test_scores).all()
    if silent and isinstance(algorithms[0].model, Wrapper):
        raise ModelError("found no unseen item that it can score")

    results = []
    for algorithm in algorithms:
        pool, eligible = pools[algorithm.min_support], train.popularity[test.items] >= algorithm.min_support
        if algorithm.reranker is None:
            results.append((pool.top(n), Predictions(test_scores, rated, eligible, aucs[algorithm.min_support])))
            continue
        reranked, adjusted = algorithm.reranker.apply(Pool(pool, train, rated), n), test_scores.copy()
        if reranked.offsets is not None:
            users, places = np.nonzero(reranked.offsets)
            found = test.find(users, pool.items[users, places])
            adjusted[found[found >= 0]] += reranked.offsets[users, places][found >= 0]
        results.append((reranked.lists, Predictions(adjusted, rated, eligible)))
    return results
