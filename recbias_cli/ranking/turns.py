"""`exposure` as a setting of version 1 means it: users take turns, so it applies only to all of them at once."""

import numpy as np

from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import Lists

PASSES = 5


def in_turns(pool: Pool, strength: float, n: int) -> Lists:
    """An item in c other lists has the price c / (c + 1). Each user chooses by score and price, again and again."""
    showings = np.arange(len(pool.sizes) + 1)
    prices = strength * showings / (showings + 1)
    values = (1 - strength) * pool.requests.scaled_scores
    n = min(n, pool.lists.items.shape[1])
    return pool.lists.pick(np.sort(_take_turns(pool.lists.items, values, pool.sizes, prices, pool.history.n_items, n)))


@kernel
def _take_turns(items: Array, values: Array, sizes: Array, prices: Array, n_items: int, n: int) -> Array:
    chosen = np.empty((len(items), n), np.int64)
    shown = np.zeros(n_items, np.int64)
    for user in range(len(items)):
        chosen[user] = np.arange(n)
        shown[items[user, : min(n, sizes[user])]] += 1
    for _ in range(PASSES):
        for user in range(len(items)):
            if sizes[user] <= n:
                continue
            offered = items[user, : sizes[user]]
            shown[offered[chosen[user]]] -= 1
            chosen[user] = np.argsort(prices[shown[offered]] - values[user, : sizes[user]], kind="mergesort")[:n]
            shown[offered[chosen[user]]] += 1
    return chosen
