"""Applies `worth` as settings of version 2 hold it. Their lists must never change."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.base import Choice, Pool, State
from recbias_cli.ranking.chances import Quadratic
from recbias_cli.ranking.features import order_features, tastes
from recbias_cli.ranking.ranker import EMPTY, discounts
from recbias_cli.ranking.worth import Worth
from recbias_cli.threads import in_threads


@dataclass
class WorthV2(Worth):
    """A list has the highest sum of each item's value x its place's discount, less strength x each item's price."""

    nests = False

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        def of_part(part: Pool) -> tuple[Array, Array]:
            values = _worths(state, part) * state.per_item["hit_weight"][part.lists.items]
            order = np.argsort(-values, axis=1, kind="stable")
            best = np.take_along_axis(values, order[:, :n], axis=1).mean(axis=1, keepdims=True)
            values = (values / np.sqrt(np.maximum(best, 1e-30))).astype(np.float32)
            strengths = self.strengths[tastes(part.history, state)]
            candidates = values, part.lists.items, order, part.sizes
            places = _best_lists(*candidates, state.per_item["price"], strengths, discounts(n))
            return places, np.where(np.isnan(strengths[:, None]), part.lists.scores, values)

        places, scores = zip(*in_threads(of_part, pool.parts), strict=True)
        return Choice(np.concatenate(places), np.concatenate(scores))


def _worths(state: State, pool: Pool) -> Array:
    log_worth = Quadratic(state.numbers["ranges"], state.numbers["weights"])
    of_items = [state.per_item[name][pool.lists.items] for name in ("popularity", "loved", "favour")]
    worths = np.exp(np.clip(log_worth([*order_features(pool, state), *of_items]), -30, 10))
    if log_worth.keeps_order:
        worths = np.minimum.accumulate(worths, axis=1)
    return np.where(pool.filled, worths, 0).astype(np.float32)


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
