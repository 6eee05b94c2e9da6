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
        """`strengths` weigh the prices, which are not negative, for each group of users. NaN leaves a list alone."""
        return np.concatenate(in_threads(lambda block: self._places(block, prices, strengths), self._blocks))

    def showings(self, prices: Array, strengths: Array) -> Array:
        """How often each item is in those lists."""

        def listed(block: slice) -> Array:
            return self.pool.lists.of_users(block).items_at(self._places(block, prices, strengths))

        return exposure_of(np.concatenate(in_threads(listed, self._blocks)), self.pool.history.n_items)

    def scores(self, strengths: Array) -> Array:
        """For each candidate, a number that falls with its place in any list."""
        if not np.isnan(strengths).any():
            return self.values
        return np.where(np.isnan(strengths[self.groups, None]), self.pool.lists.scores, self.values)

    def _places(self, block: slice, prices: Array, strengths: Array) -> Array:
        candidates = self.values[block], self.pool.lists.items[block], self.order[block], self.pool.sizes[block]
        return _best_lists(*candidates, prices, strengths[self.groups[block]], discounts(self.n))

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
) -> Array:
    """Whatever is chosen is best shown by falling value, so candidates are offered in that order.

    `gains[k]` is how much the best list of k + 1 items so far is worth more than the best of k, and `added[k]` is
    the candidate that it has more. A newcomer that improves the best list of one length improves all longer ones
    too, so it is placed as in an insertion sort. The result is exact.
    """
    n = len(discount)
    out, gains, added = np.full((len(values), n), EMPTY, np.int32), np.empty(n), np.empty(n, np.int64)
    for user in range(len(values)):
        length, strength = min(n, sizes[user]), strengths[user]
        if np.isnan(strength):
            out[user, :length] = np.arange(length)
            continue
        gains[:] = -np.inf
        for step in range(sizes[user]):
            at = np.uint16(order[user, step])
            value, price = values[user, at], strength * prices[np.uint32(items[user, at])]
            if value * discount[n - 1] - price > gains[n - 1]:
                place = min(step, n - 1)
                while place and value * discount[place - 1] - price > gains[place - 1]:
                    gains[place] = gains[place - 1] + value * (discount[place] - discount[place - 1])
                    added[place] = added[place - 1]
                    place -= 1
                gains[place], added[place] = value * discount[place] - price, step
            elif value * discount[n - 1] <= gains[n - 1]:
                break  # no later candidate can get in, even if it is free
        for one in range(length):
            place = 0
            for other in range(length):
                place += added[other] < added[one]
            out[user, place] = order[user, added[one]]
    return out
