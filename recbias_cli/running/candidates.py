"""From a model to each user's best items. This is the one stage that is cached."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from recbias_cli.messages import ModelError
from recbias_cli.metrics.accuracy import block_auc
from recbias_cli.metrics.run import Fold
from recbias_cli.models.base import Model
from recbias_cli.models.fitted import Fitted
from recbias_cli.models.neighbours import TILE
from recbias_cli.numerics import Array, Rng, blocks
from recbias_cli.ranking.ranker import EMPTY, Lists, hide_seen, top_n

BLOCK_USERS = TILE  # fewer would leave the lanes of user-kNN, and of a matrix product, idle

Entry = dict[str, Array]  # a result as it is cached


@dataclass(frozen=True, eq=False)
class Candidates:
    """What is kept of a fit."""

    items: Array  # users x depth, best first
    scores: Array
    test_scores: Array  # per test rating
    auc: Array  # per user
    is_random: Array  # whether another seed would have given another fit

    @classmethod
    def from_entry(cls, entry: Entry) -> Self:
        return cls(**{field.name: entry[field.name] for field in fields(cls)})

    @property
    def lists(self) -> Lists:
        return Lists(self.items, self.scores)


def find_candidates(model: Model, fold: Fold, rng: Rng, depth: int, supports: Sequence[int] = (0,)) -> list[Candidates]:
    """Fit once, and rank for each of the ascending `supports` the items that have so many training ratings."""
    train, test = fold.train, fold.test
    fitted = Fitted(model, train, rng)
    pools = [Lists.empty(train.n_users, depth) for _ in supports]
    aucs = np.full((len(supports), train.n_users), np.nan)
    test_scores = np.empty(len(test), dtype=np.float32)
    for block in blocks(train.n_users, train.n_items, BLOCK_USERS):
        scores = fitted.score(np.arange(block.start, block.stop))
        tested = slice(test.indptr[block.start], test.indptr[block.stop])
        test_scores[tested] = scores[test.users[tested] - block.start, test.items[tested]]
        if not fold.protocol.keep_seen:
            hide_seen(scores, train, block)
        for support, pool, auc in zip(supports, pools, aucs, strict=True):
            if support:
                scores[:, train.popularity < support] = np.nan
            best = top_n(scores, depth)
            pool.items[block], pool.scores[block] = best.items, best.scores
            if len(test):
                auc[block] = block_auc(scores, fold.relevant, block)
    # A kNN without neighbours rightly has no opinion. From a plug-in, nothing but NaN means a fault.
    silent = not supports[0] and (pools[0].items == EMPTY).all() and np.isnan(test_scores).all()
    if silent and not model.cacheable:
        raise ModelError("found no unseen item that it can score")
    is_random = np.array(fitted.is_random)
    return [
        Candidates(pool.items, pool.scores, test_scores, auc, is_random) for pool, auc in zip(pools, aucs, strict=True)
    ]


def top_items(fitted: Fitted, fold: Fold, users: Array, depth: int) -> Lists:
    """These users' best items, and nothing else."""
    history, lists = fold.train.of_users(users), Lists.empty(len(users), depth)
    for block in blocks(len(users), fold.train.n_items, BLOCK_USERS):
        scores = fitted.score(users[block])
        if not fold.protocol.keep_seen:
            hide_seen(scores, history, block)
        best = top_n(scores, depth)
        lists.items[block], lists.scores[block] = best.items, best.scores
    return lists
