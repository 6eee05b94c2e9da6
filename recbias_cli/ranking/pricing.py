"""Re-rankers that put a price or a bonus on each item."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.base import Chooser, Pool, best_places

PASSES = 5
PRIOR_RATINGS = 10  # average ones, added to each item's own


@dataclass
class Discount(Chooser):
    """The score minus strength times log popularity, both scaled to 0-1 for each user."""

    def choose(self, pool: Pool, n: int) -> Array:
        popularity = pool.scaled(np.log1p(pool.train.popularity)[pool.lists.items])
        return best_places(pool.scaled_scores - self.strength * popularity, n)


@dataclass
class Gems(Chooser):
    """A bonus for tail items, the larger the better they are liked by those who know them.

    The bonus is the share of an item's training ratings that are in the top fifth of the scale; with
    implicit feedback it is 1. It chooses by (1 - strength) * score + strength * bonus.
    """

    def choose(self, pool: Pool, n: int) -> Array:
        train = pool.train
        loved = train.values >= train.top_fifth
        shares = (np.bincount(train.items, loved, train.n_items) + PRIOR_RATINGS * loved.mean()) / (
            train.popularity + PRIOR_RATINGS
        )
        bonus = np.where(train.head, 0, shares)[pool.lists.items]
        return best_places((1 - self.strength) * pool.scaled_scores + self.strength * bonus, n)


@dataclass
class Exposure(Chooser):
    """Spreads recommendations over the catalogue, across users.

    An item in c other users' lists has the price c / (c + 1): steepest for the first few showings,
    which are those that move coverage and the Gini index. Users take turns to choose the best by
    (1 - strength) * score - strength * price, for five passes. Each turn raises one total (all
    scores less all prices paid), so the lists settle.
    """

    def choose(self, pool: Pool, n: int) -> Array:
        showings = np.arange(len(pool.filled) + 1)
        prices = self.strength * showings / (showings + 1)
        values = (1 - self.strength) * pool.scaled_scores
        return _take_turns(pool.lists.items, values, pool.filled.sum(axis=1), prices, pool.train.n_items, n)


@kernel
def _take_turns(items: Array, values: Array, sizes: Array, prices: Array, n_items: int, n: int) -> Array:
    chosen, shown, best = np.empty((len(items), n), np.int64), np.zeros(n_items, np.int64), np.empty(n)
    for user in range(len(items)):
        chosen[user] = np.arange(n)
        for place in range(min(n, sizes[user])):
            shown[items[user, place]] += 1
    for _ in range(PASSES):
        for user in range(len(items)):
            if sizes[user] <= n:
                continue
            for place in chosen[user]:
                shown[items[user, place]] -= 1
            for place in range(sizes[user]):
                value = values[user, place] - prices[shown[items[user, place]]]
                if place < n or value > best[n - 1]:
                    at = min(place, n - 1)
                    while at and best[at - 1] < value:
                        best[at], chosen[user, at] = best[at - 1], chosen[user, at - 1]
                        at -= 1
                    best[at], chosen[user, at] = value, place
            for place in chosen[user]:
                shown[items[user, place]] += 1
    return chosen
