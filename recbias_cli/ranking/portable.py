"""The form of `worth` that two small tables hold, so that any stack can apply it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Evidence, Pool, State, Training
from recbias_cli.ranking.chances import Quadratic, separable_regression
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.weighing import EVERYONE, Weighing
from recbias_cli.serving import CONSTANTS, EMPTY, quadratic

LARGEST_FACTOR = 10**7  # factors are whole numbers, and their products are exact in any language


@dataclass
class Portable(Weighing):
    """Sorts the candidates by a factor for their rank times one for their item: worth without the user's history."""

    applies = "portable"
    orders = ("kept",)

    order: Literal["learnt", "kept"] = param("learnt", "Whether an item's popularity, ratings and trend count too.")

    def regress(self, evidence: Evidence, left_out: int | None) -> Quadratic:
        return separable_regression(evidence, self.candidates, self.order, left_out)

    def chances(self, pool: Pool, log_odds: Quadratic, users: slice = EVERYONE) -> Array:
        of_ranks, of_items = self._odds(pool.history, log_odds)
        items = pool.lists.items[users]
        odds = of_ranks[: items.shape[1]].astype(np.float32) * of_items.astype(np.float32)[items]
        return np.where(items == EMPTY, np.float32("nan"), odds)

    def state(self, training: Training, log_odds: Quadratic, table: Array) -> State:
        of_ranks, of_items = self._odds(training.pool.history, log_odds)
        return State({"item_factor": _whole(of_items * table[0])}, {"rank_factor": _whole(of_ranks)})

    def _odds(self, train: Ratings, log_odds: Quadratic) -> tuple[Array, Array]:
        """For each rank and for each item, so that their product is the odds of a hit. Small odds are chances."""
        facts = facts_of(train, log_odds.ranges.shape[1] == 1).per_item
        unknown = np.array([np.nan])  # and so average
        ranks = np.log(np.arange(self.candidates) + CONSTANTS["rank_shift"])
        items = [facts.get(name, facts["popularity"]) for name in ("popularity", "loved", "trend")]
        of_ranks = quadratic([ranks, unknown, unknown, unknown], **vars(log_odds))
        of_items = quadratic([unknown, *items], **vars(log_odds)) - log_odds.coefficients[0, 0]
        return np.exp(np.sort(of_ranks)[::-1].clip(-30, 5)), np.exp(of_items.clip(-30, 5))


def _whole(factors: Array) -> Array:
    return np.asarray(np.maximum(1, np.rint(factors / factors.max() * LARGEST_FACTOR)), dtype=np.int64)
