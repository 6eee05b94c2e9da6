"""What `worth` and `portable` share: each candidate's chance of a hit, times a weight on its item."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from recbias_cli.messages import ModelError
from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array
from recbias_cli.parameters import param
from recbias_cli.ranking import weights
from recbias_cli.ranking.base import Chooses, Evidence, Pool, Reranker, State, Training, with_unknown
from recbias_cli.ranking.chances import PARTS, Quadratic
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.offers import STAYS, Offers
from recbias_cli.ranking.restraint import restraint
from recbias_cli.serving import Choice, tastes
from recbias_cli.settings import MAX_LIST_LENGTH

ROUNDS = 6
USERS_IN_A_ROUND = 50_000
EVERYONE = slice(None)
RESTRAINING_USERS = 2000  # at most, by whose lists popular items are held back


@dataclass
class Weighing(Reranker):
    dial: ClassVar[Dial] = Dial("strength", (0, 0.3, 1, 2, 4, 10, 100), neutral=0)
    orders: ClassVar[tuple[str, ...]]  # its other forms
    spares_new_users: ClassVar[bool] = False  # whether a user without a history keeps the model's list
    learns = True
    uses_everyone = True

    candidates: int = param(200, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)
    strength: float = param(1.0, "How far the weights differ; at 0 it only ranks by the chance of a hit.", 0, 100)
    goal: weights.Goal = param("items_hit", "The metric that the weights are for.")
    over: Literal["items", "groups"] = param(
        "items", "What is weighted; groups for an objective of mitigate by a column."
    )
    tail_weight: float = param(1.0, "How many times a hit in the tail counts.", 1, 100)
    restrained: bool = param(True, "Whether popular items are held back if lists would lean further than the model's.")

    @property
    def strengths(self) -> Array:
        """For each taste; NaN for one whose lists stay."""
        return np.full(3, float(self.strength))

    @abstractmethod
    def regress(self, evidence: Evidence, left_out: int | None) -> Quadratic:
        """The log odds of a hit, from all users but those of one part."""

    @abstractmethod
    def chances(self, pool: Pool, log_odds: Quadratic, users: slice = EVERYONE) -> Array:
        """Users x candidates, for these users of the pool that it is fitted on; NaN in empty places."""

    @abstractmethod
    def state(self, training: Training, log_odds: Quadratic, table: Array) -> State:
        """`table` has the weights, as tastes x items."""

    def forms(self, objective: str, guarded: bool) -> list[dict[str, object]]:
        goal = weights.goal_for(objective) | ({} if guarded else {"restrained": False})
        return [goal, *(goal | {"order": order} for order in self.orders)]

    def learn(self, training: Training) -> State:
        log_odds = self.log_odds(training)
        table = self._plain_weights(training.pool)
        if np.nansum(self.strengths):  # else no chances are needed yet
            table = self._weights(training, self._offers(training.pool, self.chances(training.pool, log_odds)))
        state = self.state(training, log_odds, table.astype(np.float32))
        return State(state.per_item, state.numbers | vars(log_odds) | {"active_users": np.array(_active(training))})

    def trials(self, training: Training) -> Callable[[Self], Chooses]:
        """The chances are learnt only once.

        Those of the evidence's own users each come from a regression on other users, so that they are not flattered.
        """
        pool = training.pool.top(self.candidates)
        evidence = training.evidence
        if evidence and evidence.pool is training.pool:
            found = np.empty(pool.lists.items.shape, dtype=np.float32)
            for part in range(PARTS):
                found[part::PARTS] = self.chances(pool, self.regress(evidence, part), slice(part, None, PARTS))
        else:
            found = self.chances(pool, self.log_odds(training))
        offers = self._offers(pool, found)

        def trial(other: Self) -> Chooses:
            table = other._weights(training, offers)
            return lambda n: Choice(offers.best(table, other.strengths, n).items)

        return trial

    def log_odds(self, training: Training) -> Quadratic:
        if training.earlier:
            return Quadratic(training.earlier["ranges"], training.earlier["coefficients"])
        return self.regress(training.evidence, None) if training.evidence else Quadratic.by_rank()

    def _offers(self, pool: Pool, chances: Array) -> Offers:
        facts = facts_of(pool.history, True)
        of_users = tastes(pool.requests, facts.numbers | facts.per_item)
        if self.spares_new_users:
            of_users = np.where(pool.history.profile_sizes > 0, of_users, STAYS)
        return Offers(pool.lists.items, chances, of_users)

    def _plain_weights(self, pool: Pool) -> Array:
        """At strength 0: tastes x the items, and last an unknown one."""
        for_the_tail = with_unknown(np.where(pool.history.head, 1, self.tail_weight), self.tail_weight)
        return np.tile(for_the_tail, (len(self.strengths), 1))

    def _weights(self, training: Training, offers: Offers) -> Array:
        train = training.pool.history
        n = training.top_n
        table = self._plain_weights(training.pool)
        if not np.nansum(self.strengths):
            return table
        table = self._settled(table, training, offers)
        if self.restrained:
            some = offers.sample(RESTRAINING_USERS)
            table *= restraint(train, some.items[:, :n], lambda factors: some.lists(table * factors, self.strengths, n))
        return table

    def _settled(self, plain: Array, training: Training, offers: Offers) -> Array:
        """Weights and lists are computed in turn.

        The hits and showings that the weights follow are a running mean over the rounds, with the steps of the
        Frank-Wolfe method, so that users do not herd to and fro.
        """
        train = training.pool.history
        groups = training.groups if self.over == "groups" else None
        if self.over == "groups" and groups is None:
            raise ModelError("has no groups to weigh; it gets them from mitigate, with an objective by a column")
        activity = _active(training) / max(1, int(np.count_nonzero(training.pool.sizes)))
        table = plain
        totals = np.zeros((2, train.n_items))
        for number in range(ROUNDS):
            some = offers.sample(USERS_IN_A_ROUND, number)
            found = some.hits_and_showings(some.best(table, self.strengths, training.top_n).items, train.n_items)
            totals += (found * len(offers.items) / len(some.items) - totals) * 2 / (number + 2)
            hits = activity * totals[0]
            showings = totals[1]
            need = with_unknown(weights.needs(self.goal, train, hits, showings, groups), float(groups is None))
            table = plain * weights.weights(need, with_unknown(hits, 0), np.nan_to_num(self.strengths)[:, None])
        return table


def _active(training: Training) -> float:
    """How many users' hits are expected. A refreshed fix keeps the number that its strength was chosen for."""
    if training.earlier:
        return float(training.earlier["active_users"])
    return (training.evidence.activity if training.evidence else 1) * int(np.count_nonzero(training.pool.sizes))
