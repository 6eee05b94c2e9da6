"""The most and the least biased lists, in time that grows with the ratings and not with users x items."""

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.baselines import Trending
from recbias_cli.numerics import Array, Rng, kernel
from recbias_cli.ranking.ranker import EMPTY


def most_popular(train: Ratings, n: int, keep_seen: bool = False) -> Array:
    """The lists of `pop-rank`."""
    return in_order(train, train.by_popularity, n, keep_seen)


def most_recent(train: Ratings, n: int, keep_seen: bool = False) -> Array:
    """The lists of `trending`. For data that is `untimed`, they are those of `pop-rank`."""
    rated = np.flatnonzero(train.popularity)
    return in_order(train, rated[np.argsort(-Trending().trend(train)[rated], kind="stable")], n, keep_seen)


def in_order(train: Ratings, order: Array, n: int, keep_seen: bool = False) -> Array:
    """Each user's first unseen items of one order for all."""
    return _lists(train, order, np.zeros(train.n_users, dtype=int), n, keep_seen)


def at_random(train: Ratings, n: int, rng: Rng, keep_seen: bool = False) -> Array:
    """Each user's next unseen items from a random place in the shuffled catalogue."""
    order = rng.permutation(train.by_popularity)
    return _lists(train, order, rng.integers(len(order), size=train.n_users), n, keep_seen)


def _lists(train: Ratings, order: Array, starts: Array, n: int, keep_seen: bool) -> Array:
    indptr = np.zeros_like(train.indptr) if keep_seen else train.indptr
    return _walk(order, starts, indptr, train.items, train.n_items, n)


@kernel
def _walk(order: Array, starts: Array, indptr: Array, items: Array, n_items: int, n: int) -> Array:
    lists = np.full((len(starts), n), EMPTY, np.int32)
    seen_by = np.full(n_items, -1)
    for user in range(len(starts)):
        for at in range(indptr[user], indptr[user + 1]):
            seen_by[items[at]] = user
        count = step = 0
        while count < n and step < len(order):
            item = order[(starts[user] + step) % len(order)]
            step = step + 1
            if seen_by[item] != user:
                lists[user, count] = item
                count = count + 1
    return lists
