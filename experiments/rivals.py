"""Re-rankers that are not part of recbias, for fixes.py. They get the same limits for each taste as `worth`."""

import importlib
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import remembered
from recbias_cli.ranking.base import State, with_unknown
from recbias_cli.ranking.chances import chances, forecast
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.ranker import EMPTY, top_n
from recbias_cli.ranking.worth import Worth
from recbias_cli.serving import Choice, discounts, of_the_model, tastes

ROUNDS = 20


@dataclass
class FrankWolfe(Worth):
    """After Do et al. 2021: the users' utility plus a concave sum of the items' exposure, both weighted by place.

    Each step sorts by utility plus strength x the slope of the item's term. The paper serves a random mixture of all
    steps' lists; a stateless fix has to use the last slopes. The utility is the model's score, scaled to 0-1.
    """

    dial: ClassVar[Dial] = Dial("strength", (0, 0.03, 0.1, 0.2, 0.4, 0.7, 1, 1.5, 2.5, 5, 10), neutral=0)
    applies = ""  # it has no function in `serving`
    learns = False

    def forms(self, objective, guarded):
        return [{}]

    def learn(self, training):
        return self.with_slopes(training, self.start(training))

    def trials(self, training):
        pool, start = training.pool.top(self.candidates), self.start(training)

        def trial(other):
            state = other.with_slopes(replace(training, pool=pool), start)
            return lambda n: other.choose(state, pool, n)

        return trial

    def start(self, training):
        facts = facts_of(training.pool.history, True)
        return State(dict(facts.per_item), facts.numbers)

    def utilities(self, state, pool):
        return pool.requests.scaled_scores

    def with_slopes(self, training, state):
        pool, n_items = training.pool, training.pool.history.n_items
        exposure, state.per_item["slope"] = np.zeros(n_items), np.zeros(n_items + 1)
        for step in range(ROUNDS if np.nansum(self.strengths) else 0):
            lists = pool.lists.items_at(self.choose(state, pool, training.top_n).places)
            shown = lists != EMPTY
            weights = np.broadcast_to(discounts(lists.shape[1]), lists.shape)
            exposure += (np.bincount(lists[shown], weights[shown], n_items) - exposure) * 2 / (step + 2)
            state.per_item["slope"] = with_unknown((1 + exposure / exposure.mean()) ** -0.5, 1)
        return state

    def choose(self, state, pool, n):
        strengths = self.strengths[tastes(pool.requests, self.learnt(state)), None].astype(np.float32)
        values = state.per_item["slope"].astype(np.float32)[pool.lists.items] * strengths
        values += self.utilities(state, pool)
        return Choice(np.where(np.isnan(strengths), of_the_model(pool.requests, n).places, top_n(values, n).items))


@dataclass
class LearntFrankWolfe(FrankWolfe):
    """The same, with the chances that `worth` learns for utilities, in units of those of the model's first places."""

    learns = True

    def start(self, training):
        return forecast(training.pool.history, self.log_odds(training))

    def utilities(self, state, pool):
        return relative_chances(pool, state)


@remembered
def relative_chances(pool, state):
    found = chances(pool, state)
    return found / np.nanmean(found[:, 0])


@remembered
def old_pool(pool):
    return importlib.import_module("recbias_020.ranking.base").Pool(pool.lists, pool.history, pool.rated)


@dataclass
class WorthOf020(Worth):
    """`worth` as release 0.2.0 has it, with its prices for the Gini index. Unpack that release first."""

    dial: ClassVar[Dial] = Dial("strength", (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2), neutral=0)
    applies = ""  # it has no function in `serving`

    def forms(self, objective, guarded):
        return [{}, {"order": "kept"}, {"tail_weight": 2}]

    def learn(self, training):
        base, evidence = importlib.import_module("recbias_020.ranking.base"), training.evidence
        old_evidence = base.Evidence(old_pool(evidence.pool), evidence.relevant)
        return self.old.learn(replace(training, pool=old_pool(training.pool), evidence=old_evidence))

    def choose(self, state, pool, n):
        choice = self.old.choose(state, old_pool(pool), n)
        return Choice(choice.places, choice.scores)

    def trials(self, training):
        state = replace(self, strength=0).fit(training).state
        market = self.old._market(state, old_pool(training.pool.top(self.candidates)), training.top_n)
        tariff = self.old._tariff(market, None)
        return lambda other: lambda n: Choice(market.places(tariff.prices(other.strengths), other.strengths))

    @property
    def old(self):
        shared = ("candidates", "strength", "order", "tail_weight", "niche", "diverse", "blockbuster")
        return importlib.import_module("recbias_020.ranking.worth").Worth(**{key: vars(self)[key] for key in shared})


RIVALS = {"worth-0.2.0": WorthOf020, "frank-wolfe": FrankWolfe, "frank-wolfe-learnt": LearntFrankWolfe}
