"""From a model to each user's best items."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.metrics.accuracy import block_auc
from recbias_cli.metrics.shown import Fold
from recbias_cli.models.base import MOST_CELLS, Model
from recbias_cli.models.fitted import FittedModel
from recbias_cli.models.neighbours import TILE
from recbias_cli.numerics import Array, Rng, blocks
from recbias_cli.ranking.ranker import EMPTY, Lists, hide_seen, top_n
from recbias_cli.running.shortcuts import best_lists, has_shortcut, pair_scores
from recbias_cli.threads import in_threads

BLOCK_USERS = TILE  # fewer would leave the lanes of user-kNN, and of a matrix product, idle
FEWEST_FOR_AUC = 1000  # users

CacheEntry = dict[str, Array]  # a result as it is cached


@dataclass(frozen=True, eq=False)
class Candidates:
    """What is kept of a fit."""

    items: Array  # users x depth, best first
    scores: Array
    test_scores: Array  # per test rating
    auc: Array  # per user

    @classmethod
    def from_entry(cls, entry: CacheEntry) -> Self:
        return cls(**{field.name: entry[field.name] for field in fields(cls)})

    @property
    def lists(self) -> Lists:
        return Lists(self.items, self.scores)


def find_candidates(model: Model, fold: Fold, rng: Rng, depth: int, supports: Sequence[int] = (0,)) -> list[Candidates]:
    return candidates_from(FittedModel(model, fold.train, rng), fold, depth, supports)


def candidates_from(fitted: FittedModel, fold: Fold, depth: int, supports: Sequence[int] = (0,)) -> list[Candidates]:
    """Rank, for each of the ascending `supports`, the items that have so many training ratings."""
    train = fold.train
    test = fold.test
    sample = _auc_users(fold)
    if is_large(train) and has_shortcut(fitted.model) and not any(supports):
        pools = [best_lists(fitted, train, depth, fold.protocol.keep_seen)]
        test_scores = pair_scores(fitted, test)
        aucs = _score_all(fitted, fold, sample, 1, supports, sample)[2]
    else:
        pools, test_scores, aucs = _score_all(fitted, fold, np.arange(train.n_users), depth, supports, sample)
    # A kNN without neighbours rightly has no opinion. From a plug-in, nothing but NaN means a fault.
    silent = not supports[0] and (pools[0].items == EMPTY).all() and np.isnan(test_scores).all()
    if silent and fitted.model.is_plugin:
        raise ModelError("found no unseen item that it can score")
    return [Candidates(pool.items, pool.scores, test_scores, auc) for pool, auc in zip(pools, aucs, strict=True)]


def is_large(data: Ratings) -> bool:
    return data.n_users * data.n_items > MOST_CELLS


def _auc_users(fold: Fold) -> Array:
    """AUC takes a score for every item, so on large data it is measured for evenly spaced users."""
    users = np.flatnonzero(fold.relevant.profile_sizes)
    return users[:: max(1, len(users) // max(FEWEST_FOR_AUC, MOST_CELLS // fold.train.n_items))]


def _score_all(
    fitted: FittedModel, fold: Fold, users: Array, depth: int, supports: Sequence[int], auc_users: Array
) -> tuple[list[Lists], Array, Array]:
    """These users' lists for each support, the scores of their test pairs, and AUC as supports x all users."""
    history = fold.train.of_users(users)
    test = fold.test.of_users(users)
    relevant = fold.relevant.select(np.isin(fold.relevant.users, auc_users, kind="table")).of_users(users)
    pools = [Lists.empty(len(users), depth) for _ in supports]
    aucs = np.full((len(supports), fold.train.n_users), np.nan)
    test_scores = np.empty(len(test), dtype=np.float32)

    def fill(block: slice) -> None:
        scores = fitted.score(users[block])
        tested = slice(test.indptr[block.start], test.indptr[block.stop])
        test_scores[tested] = scores[test.users[tested] - block.start, test.items[tested]]
        if not fold.protocol.keep_seen:
            hide_seen(scores, history, block)
        for support, pool, auc in zip(supports, pools, aucs, strict=True):
            if support:
                scores[:, fold.train.popularity < support] = np.nan
            best = top_n(scores, depth)
            pool.items[block] = best.items
            pool.scores[block] = best.scores
            if len(relevant):
                auc[users[block]] = block_auc(scores, relevant, block)

    pieces = blocks(len(users), fold.train.n_items, BLOCK_USERS)
    if fitted.model.is_plugin:  # it need not bear threads
        for block in pieces:
            fill(block)
    else:
        in_threads(fill, pieces)
    return pools, test_scores, aucs
