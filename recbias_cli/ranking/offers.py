"""Each user's best list under any weights on the items."""

import math
from dataclasses import dataclass

import numpy as np

from recbias_cli.numerics import Array, blocks, kernel
from recbias_cli.ranking.ranker import EMPTY, Lists, top_n
from recbias_cli.threads import in_threads

STAYS = -1


@dataclass(frozen=True, eq=False)
class Offers:
    """Users' candidates, each with its chance of a hit."""

    items: Array
    chances: Array  # NaN in empty places
    tastes: Array  # of the users; STAYS for one who keeps the model's order

    def sample(self, most: int, turn: int = 0) -> "Offers":
        """Evenly spaced users; other ones in each turn, until all have had theirs."""
        step = math.ceil(len(self.items) / most)
        users = slice(turn % step, None, step)
        return Offers(self.items[users], self.chances[users], self.tastes[users])

    def best(self, weights: Array, strengths: Array, n: int) -> Lists:
        """The places with the highest chance x weight, and those products. Ties go to the earlier place.

        `weights` is tastes x items. A taste whose strength is NaN keeps the model's order.
        """
        best = Lists.empty(len(self.items), min(n, self.items.shape[1]))
        table = np.ascontiguousarray(weights, dtype=np.float32)

        def fill(block: slice) -> None:
            items, chances, tastes = (
                np.ascontiguousarray(one[block]) for one in (self.items, self.chances, self.tastes)
            )
            found = top_n(_worths(items, chances, tastes, table, np.isnan(strengths)), best.items.shape[1])
            best.items[block] = found.items
            best.scores[block] = found.scores

        in_threads(fill, blocks(len(self.items), 16 * self.items.shape[1]))
        return best

    def lists(self, weights: Array, strengths: Array, n: int) -> Array:
        return Lists(self.items, self.chances).items_at(self.best(weights, strengths, n).items)

    def hits_and_showings(self, places: Array, n_items: int) -> Array:
        """Each item's expected hits in these lists, and below them its showings."""
        return _totals(self.items, self.chances, places, n_items)


@kernel
def _worths(items: Array, chances: Array, tastes: Array, weights: Array, is_off: Array) -> Array:
    worths = np.empty_like(chances)
    for user, taste in enumerate(tastes):
        if taste == STAYS or is_off[taste]:
            for place in range(items.shape[1]):
                worths[user, place] = np.nan if items[user, place] == EMPTY else 1 / (place + 1)
        else:
            for place in range(items.shape[1]):
                worths[user, place] = chances[user, place] * weights[taste, np.uint32(max(0, items[user, place]))]
    return worths


@kernel
def _totals(items: Array, chances: Array, places: Array, n_items: int) -> Array:
    totals = np.zeros((2, n_items))
    for user in range(len(places)):
        for place in places[user]:
            if place != EMPTY:
                totals[0, items[user, place]] += chances[user, place]
                totals[1, items[user, place]] += 1
    return totals
