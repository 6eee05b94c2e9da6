"""The re-ranker that knows what a swap costs: it learns each candidate's worth, and puts prices on the items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array, Sparse
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Choice, Pool, Reranker, State, Training, with_unknown
from recbias_cli.ranking.market import Market
from recbias_cli.ranking.tariff import Goal, Tariff
from recbias_cli.ranking.valuation import (
    FEATURES,
    OF_THE_ORDER,
    Features,
    Sample,
    Valuation,
    item_facts,
    mean_profile_size,
)
from recbias_cli.settings import MAX_LIST_LENGTH

PARTS = 3  # of the users, for cross-fitting

Limit = float | Literal["any", "off"]


@dataclass
class Worth(Reranker):
    """Learns how likely each candidate is to be a hit, and swaps the least likely for items that lessen the bias.

    A list maximises the sum of worth x its place's discount, less strength x each item's price.
    """

    dial: ClassVar[Dial] = Dial("strength", (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2), neutral=0)
    learns = True
    uses_everyone = True

    candidates: int = param(200, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)
    strength: float = param(0.2, "The weight of the prices; at 0 it only ranks by worth.", 0, 100)
    goal: Goal = param("gini", "The metric that the prices are for.")
    over: Literal["items", "groups"] = param(
        "items", "What is priced; groups for an objective of mitigate by a column."
    )
    order: Literal["learnt", "kept"] = param("learnt", "Whether worth may overrule the model's order.")
    tail_weight: float = param(1.0, "How many times a hit in the tail counts.", 1, 100)
    niche: Limit = param("any", "The highest strength for niche users; 'off' leaves their lists alone.", 0, 100)
    diverse: Limit = param("any", "The same for diverse users, and for new ones.", 0, 100)
    blockbuster: Limit = param("any", "The same for blockbuster users.", 0, 100)

    def learn(self, training: Training) -> State:
        pool = training.pool
        valuation = self._sample(training).regress(self._width) if training.evidence else Valuation.by_rank()
        state = self._facts(pool)
        state.numbers.update(ranges=valuation.ranges, weights=valuation.weights)
        tariff = self._tariff(self._market(state, pool, training.top_n), training.groups)
        state.per_item["price"] = tariff.prices(self._strengths)
        return state

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        market = self._market(state, pool, n)
        return Choice(market.places(state.per_item["price"], self._strengths), market.scores(self._strengths))

    def trials(self, training: Training) -> Callable[[Reranker, bool], Choice]:
        """The training users' lists under any other strength and limits, without learning again.

        Each user's worths come from a regression on the other users, so that a trial is not flattered. A rough trial
        adjusts the prices of the one before.
        """
        pool, sample = training.pool.top(self.candidates), self._sample(training)
        state, part_of = self._facts(pool), training.rng.integers(PARTS, size=len(pool.sizes))
        features, worths = _features(state, pool), np.empty(pool.lists.items.shape, dtype=np.float32)
        for part in range(PARTS):
            valuation = sample.regress(self._width, part_of[sample.users] != part)
            worths[part_of == part] = valuation.worths(features, np.flatnonzero(part_of == part))
        market = Market(pool, worths, state, training.top_n)
        tariff = self._tariff(market, training.groups)

        def lists(other: Reranker, rough: bool) -> Choice:
            assert isinstance(other, Worth)
            return Choice(market.places(tariff.prices(other._strengths, rough), other._strengths))

        return lists

    @property
    def _width(self) -> int:
        return len(FEATURES) if self.order == "learnt" else OF_THE_ORDER

    @property
    def _strengths(self) -> Array:
        """For each group of users; NaN for those whose lists stay."""
        limits = [
            {"any": np.inf, "off": np.nan}.get(str(one), one) for one in (self.niche, self.diverse, self.blockbuster)
        ]
        return np.asarray(np.minimum(self.strength, np.array(limits, dtype=float)))

    def _sample(self, training: Training) -> Sample:
        assert training.evidence
        return Sample.draw(training.evidence.top(self.candidates), training.top_n, training.rng)

    def _facts(self, pool: Pool) -> State:
        train = pool.history
        weights = with_unknown(np.where(train.head, 1, self.tail_weight), self.tail_weight)
        per_item = item_facts(pool) | {"ratings": with_unknown(train.popularity, 0), "hit_weight": weights}
        return State(per_item, {"usual_size": np.array(mean_profile_size(train)), "taste_limits": train.taste_limits})

    def _market(self, state: State, pool: Pool, n: int) -> Market:
        valuation = Valuation(state.numbers["ranges"], state.numbers["weights"])
        return Market(pool, valuation.worths(_features(state, pool), np.arange(len(pool.sizes))), state, n)

    def _tariff(self, market: Market, groups: Sparse | None) -> Tariff:
        return Tariff(market, self.goal, self.over == "groups", groups)


def _features(state: State, pool: Pool) -> Features:
    return Features(pool, state.per_item, float(state.numbers["usual_size"]))
