"""Each user's best list under any prices on the items."""

from functools import cached_property

import numpy as np

from recbias_cli.numerics import Array, blocks, kernel
from recbias_cli.ranking.base import Pool, State
from recbias_cli.ranking.ranker import EMPTY, discounts, exposure_of
from recbias_cli.threads import in_threads

DIVERSE = 1


class Market:
    """Users' candidates in the order of their value.

    A user's values are divided by the root of what their best list is worth. That puts less of the cost on those whom
    the model serves worst.
    """

    def __init__(self, pool: Pool, worths: Array, state: State, n: int) -> None:
        self.pool, self.n, history = pool, min(n, worths.shape[1]), pool.history
        popularity = history.user_average(state.per_item["ratings"][history.items])
        self.groups = np.where(
            history.profile_sizes > 0, np.digitize(popularity, state.numbers["taste_limits"]), DIVERSE
        )
        self.values = worths
        self.order: Array = np.empty(worths.shape, dtype=np.int16)

        def sort(block: slice) -> None:
            values = worths[block] * state.per_item["hit_weight"][pool.lists.items[block]]
            self.order[block] = order = np.argsort(-values, axis=1, kind="stable")
            best = values[np.arange(len(values))[:, None], order[:, : self.n]].mean(axis=1, keepdims=True)
            self.values[block] = values / np.sqrt(np.maximum(best, 1e-30))

        in_threads(sort, self._blocks)

    @cached_property
    def average_place(self) -> float:
        listed = np.take_along_axis(self.values, self.order[:, : self.n], axis=1)[self.pool.sizes > 0]
        return float(np.sum(listed * discounts(self.n)) / max(1, listed.size))

    @cached_property
    def offers(self) -> Array:
        """For each item, how many users have it among their candidates."""
        return exposure_of(self.pool.lists.items, self.pool.history.n_items)

    def places(self, prices: Array, strengths: Array) -> Array:
        """`strengths` weigh the prices for each group of users. Under NaN, a list stays as the model made it."""
        places, own_strengths = np.full((len(self.order), self.n), EMPTY, dtype=np.int32), strengths[self.groups]

        def choose(block: slice) -> None:
            candidates = self.values[block], self.pool.lists.items[block], self.order[block], self.pool.sizes[block]
            _best_lists(*candidates, prices, own_strengths[block], discounts(self.n), places[block])

        in_threads(choose, self._blocks)
        return places

    def scores(self, strengths: Array) -> Array:
        """For each candidate, a number that falls with its place in any list."""
        if not np.isnan(strengths).any():
            return self.values
        return np.where(np.isnan(strengths[self.groups, None]), self.pool.lists.scores, self.values)

    @property
    def _blocks(self) -> list[slice]:
        return list(blocks(len(self.order), 10 * self.order.shape[1]))


@kernel
def _best_lists(
    values: Array,
    items: Array,
    order: Array,
    sizes: Array,
    prices: Array,
    strengths: Array,
    discount: Array,
    out: Array,
) -> None:
    """Whatever is chosen is best shown by falling value, so a dynamic programme over that order is exact."""
    n, lowest = len(discount), prices.min()
    totals = np.empty(n + 1)  # of the best list of each length so far
    tried, taken = np.empty(values.shape[1], np.int64), np.empty((values.shape[1], n), np.bool_)
    for user in range(len(values)):
        length = min(n, sizes[user])
        if np.isnan(strengths[user]):
            out[user, :length] = np.arange(length)
            continue
        totals[0], totals[1:], bar, count = 0.0, -np.inf, np.inf, 0
        for at in order[user, : sizes[user]]:
            price = strengths[user] * prices[items[user, at]]
            if price >= bar:  # at such a price, no later candidate can improve a total
                continue
            for place in range(n - 1, -1, -1):
                total = totals[place] + (values[user, at] * discount[place] - price)
                taken[count, place] = total > totals[place + 1]
                totals[place + 1] = max(total, totals[place + 1])
            tried[count], count = at, count + 1
            if count >= n:
                bar = -np.inf
                for place in range(n):
                    bar = max(bar, values[user, at] * discount[place] - (totals[place + 1] - totals[place]))
                if bar <= strengths[user] * lowest:
                    break
        for step in range(count - 1, -1, -1):
            if length and taken[step, length - 1]:
                length -= 1
                out[user, length] = tried[step]
