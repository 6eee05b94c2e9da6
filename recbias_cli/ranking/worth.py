"""The re-ranker that spreads hits: it learns each candidate's chance of one, and gives each item a weight."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from recbias_cli.messages import ModelError
from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array
from recbias_cli.parameters import param
from recbias_cli.ranking import weights
from recbias_cli.ranking.base import Choice, Chooses, Pool, Reranker, State, Training, with_unknown
from recbias_cli.ranking.chances import Order, Quadratic, chances, cross_fitted_chances, forecast, regression
from recbias_cli.ranking.features import facts_of, tastes
from recbias_cli.ranking.offers import Offers
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.ranking.restraint import restraint
from recbias_cli.settings import MAX_LIST_LENGTH

ROUNDS, USERS_IN_A_ROUND = 6, 50_000
RESTRAINING_USERS = 2000  # at most, by whose lists popular items are held back

GroupLimit = float | Literal["any", "off"]


@dataclass
class Worth(Reranker):
    """Sorts the candidates by their chance of a hit times their item's weight, which is high if it has few hits.

    An item that nobody wants thus gains nothing from being rare.
    """

    dial: ClassVar[Dial] = Dial("strength", (0, 0.3, 1, 2, 4, 10, 100), neutral=0)
    learns = True
    uses_everyone = True
    nests = True

    candidates: int = param(200, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)
    strength: float = param(1.0, "How far the weights differ; at 0 it only ranks by the chance of a hit.", 0, 100)
    goal: weights.Goal = param("items_hit", "The metric that the weights are for.")
    over: Literal["items", "groups"] = param(
        "items", "What is weighted; groups for an objective of mitigate by a column."
    )
    order: Order = param("learnt", "Whether the chances may overrule the model's order: fully, halfway or not.")
    tail_weight: float = param(1.0, "How many times a hit in the tail counts.", 1, 100)
    restrained: bool = param(True, "Whether popular items are held back if lists would lean further than the model's.")
    niche: GroupLimit = param("any", "The highest strength for niche users; 'off' leaves their lists alone.", 0, 100)
    diverse: GroupLimit = param("any", "The same for diverse users, and for new ones.", 0, 100)
    blockbuster: GroupLimit = param("any", "The same for blockbuster users.", 0, 100)

    @property
    def strengths(self) -> Array:
        """For each taste; NaN for one whose lists stay."""
        limits = [
            {"any": np.inf, "off": np.nan}.get(str(one), one) for one in (self.niche, self.diverse, self.blockbuster)
        ]
        return np.asarray(np.minimum(self.strength, np.array(limits, dtype=float)))

    def forms(self, objective: str, guarded: bool) -> list[dict[str, object]]:
        goal = weights.goal_for(objective) | ({} if guarded else {"restrained": False})
        return [goal, goal | {"order": "blended"}, goal | {"order": "kept"}]

    def learn(self, training: Training) -> State:
        state = self._forecast(training)
        state.per_item["weight"] = self._weights(training, self._offers(training.pool, state)).T
        return state

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        best = self._offers(pool, state).best(state.per_item["weight"].T, self.strengths, n)
        scores, (users, ranks) = pool.lists.scores.astype(np.float32), np.nonzero(best.items != EMPTY)
        scores[users, best.items[users, ranks]] = best.scores[users, ranks]
        return Choice(best.items, scores)

    def trials(self, training: Training) -> Callable[[Self], Chooses]:
        """The chances are learnt only once."""
        pool, evidence = training.pool.top(self.candidates), training.evidence
        if evidence and evidence.pool is training.pool:
            found = cross_fitted_chances(evidence, self.candidates, self.order)
            offers = Offers(pool.lists.items, found, tastes(pool.history, facts_of(pool.history, True)))
        else:
            offers = self._offers(pool, self._forecast(training))

        def trial(other: Self) -> Chooses:
            table = other._weights(training, offers)
            return lambda n: Choice(offers.best(table, other.strengths, n).items)

        return trial

    def _forecast(self, training: Training) -> State:
        evidence = training.evidence
        log_odds = regression(evidence, self.candidates, self.order, None) if evidence else Quadratic.by_rank()
        return forecast(training.pool.history, log_odds)

    def _offers(self, pool: Pool, state: State) -> Offers:
        return Offers(pool.lists.items, chances(pool, state), tastes(pool.history, state))

    def _weights(self, training: Training, offers: Offers) -> Array:
        """Tastes x the items, and last an unknown one."""
        train, n = training.pool.history, training.top_n
        for_the_tail = with_unknown(np.where(train.head, 1, self.tail_weight), self.tail_weight)
        table = np.tile(for_the_tail, (len(self.strengths), 1))
        if not np.nansum(self.strengths):
            return table.astype(np.float32)
        table = self._settled(table, training, offers)
        if self.restrained:
            some = offers.sample(RESTRAINING_USERS)
            table *= restraint(train, some.items[:, :n], lambda factors: some.lists(table * factors, self.strengths, n))
        return table.astype(np.float32)

    def _settled(self, plain: Array, training: Training, offers: Offers) -> Array:
        """Weights and lists are computed in turn.

        The hits and showings that the weights follow are a running mean over the rounds, with the steps of the
        Frank-Wolfe method, so that users do not herd to and fro.
        """
        train, groups = training.pool.history, training.groups if self.over == "groups" else None
        if self.over == "groups" and groups is None:
            raise ModelError("has no groups to weigh; it gets them from mitigate, with an objective by a column")
        activity = training.evidence.activity if training.evidence else 1
        table, totals = plain, np.zeros((2, train.n_items))
        for number in range(ROUNDS):
            some = offers.sample(USERS_IN_A_ROUND, number)
            found = some.hits_and_showings(some.best(table, self.strengths, training.top_n).items, train.n_items)
            totals += (found * len(offers.items) / len(some.items) - totals) * 2 / (number + 2)
            hits, showings = activity * totals[0], totals[1]
            need = with_unknown(weights.needs(self.goal, train, hits, showings, groups), float(groups is None))
            table = plain * weights.weights(need, with_unknown(hits, 0), np.nan_to_num(self.strengths)[:, None])
        return table
