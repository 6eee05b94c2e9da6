"""The re-ranker that spreads hits: it learns each candidate's chance of one, and gives each item a weight."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli import serving
from recbias_cli.numerics import Array
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Evidence, Pool, State, Training
from recbias_cli.ranking.chances import ChanceOrder, Quadratic, chances, forecast, regression
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.weighing import EVERYONE, Weighing

GroupLimit = float | Literal["any", "off"]


@dataclass
class Worth(Weighing):
    """Sorts the candidates by their chance of a hit times their item's weight, which is high if it has few hits.

    An item that nobody wants thus gains nothing from being rare.
    """

    applies = "worth"
    spares_new_users = True
    orders = ("blended", "kept")

    order: ChanceOrder = param("learnt", "Whether the chances may overrule the model's order: fully, halfway or not.")
    niche: GroupLimit = param("any", "The highest strength for niche users; 'off' leaves their lists alone.", 0, 100)
    diverse: GroupLimit = param("any", "The same for diverse users, and for new ones.", 0, 100)
    blockbuster: GroupLimit = param("any", "The same for blockbuster users.", 0, 100)

    @property
    def strengths(self) -> Array:
        return serving.strengths(vars(self))

    def regress(self, evidence: Evidence, left_out: int | None) -> Quadratic:
        return regression(evidence, self.candidates, self.order, left_out)

    def chances(self, pool: Pool, log_odds: Quadratic, users: slice = EVERYONE) -> Array:
        some = pool if users == EVERYONE else pool.of_users(np.arange(len(pool.sizes))[users])
        return chances(some, forecast(pool.history, log_odds))

    def state(self, training: Training, log_odds: Quadratic, table: Array) -> State:
        facts = facts_of(training.pool.history, log_odds.keeps_order)
        return State(facts.per_item | {"weight": np.ascontiguousarray(table.T)}, facts.numbers)
