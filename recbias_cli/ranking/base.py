"""What every re-ranker is: fitted once, and from then on a function of one user's candidates and history."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Dial
from recbias_cli.numerics import BLOCK_CELLS, Array, Rng, Sparse, blocks, ratio
from recbias_cli.parameters import param, values_of
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.serving import CONSTANTS, NESTING, RERANKERS, Choice, Learnt, Requests
from recbias_cli.settings import MAX_LIST_LENGTH
from recbias_cli.threads import in_threads

PART = 50_000  # candidates


@dataclass(frozen=True, eq=False)
class Pool:
    """Some users' candidates, best first and without gaps, and what those users already have."""

    lists: Lists
    history: Ratings  # when fitting, this is the training data
    rated: bool = False  # whether the scores are predicted ratings

    def top(self, depth: int) -> "Pool":
        if self.lists.items.shape[1] <= depth:
            return self
        return self._tops.setdefault(depth, Pool(self.lists.top(depth), self.history, self.rated))

    @cached_property
    def _tops(self) -> dict[int, "Pool"]:
        """Kept for the sake of what they have worked out."""
        return {}

    def of_users(self, users: Array) -> "Pool":
        return Pool(self.lists.of_users(users), self.history.of_users(users), self.rated)

    @property
    def parts(self) -> list["Pool"]:
        """Consecutive users at a time, so few that working on them takes little memory."""
        return [self] if self.lists.items.size <= PART else self._parts

    @cached_property
    def _parts(self) -> list["Pool"]:
        pieces = blocks(len(self.sizes), BLOCK_CELLS // PART * self.lists.items.shape[1])
        return [Pool(self.lists.of_users(rows), self.history.of_users(np.r_[rows]), self.rated) for rows in pieces]

    @cached_property
    def requests(self) -> Requests:
        history = self.history
        ratings = None if history.implicit else history.values
        return Requests(self.lists.items, self.lists.scores, history.indptr, history.items, self.rated, ratings)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray((self.lists.items != EMPTY).sum(axis=1))

    @cached_property
    def unknown(self) -> Array:
        """For each candidate, whether it is an item that nobody has rated."""
        return np.asarray(with_unknown(self.history.popularity == 0, False)[self.lists.items])

    @property
    def known(self) -> tuple["Pool", Array | None]:
        """Without those items; and if there were any, the places that the others had."""
        return self._known or (self, None)

    @cached_property
    def _known(self) -> tuple["Pool", Array] | None:
        if not self.unknown.any():
            return None
        lists = self.lists.copy()
        places = np.empty(self.unknown.shape, np.min_scalar_type(-self.unknown.shape[1]))
        places[:] = np.arange(places.shape[1])
        touched = np.flatnonzero(self.unknown.any(axis=1))
        for block in blocks(len(touched), BLOCK_CELLS // PART * places.shape[1]):
            users = touched[block]
            some = self.of_users(users).requests
            kept, places[users] = some.only(some.filled & ~self.unknown[users])
            lists.items[users] = kept.items
            lists.scores[users] = kept.scores
        return Pool(lists, self.history, self.rated), places

    def lists_of(self, choice: Choice) -> Lists:
        return (self.lists if choice.scores is None else Lists(self.lists.items, choice.scores)).pick(choice.places)

    def chosen(self, choose: Callable[[Requests], Choice]) -> Lists:
        """The lists, a part at a time."""
        parts = in_threads(lambda part: part.lists_of(choose(part.requests)), self.parts)
        return Lists(np.concatenate([part.items for part in parts]), np.concatenate([part.scores for part in parts]))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Candidates, and the held-out items that their users found relevant."""

    pool: Pool
    relevant: Ratings
    covered: float = 1.0  # the share of the users whose held-out items it has

    @property
    def activity(self) -> float:
        """The share of the users with candidates who find any item relevant."""
        listed = self.pool.sizes > 0
        return float(ratio(np.count_nonzero(self.relevant.profile_sizes[listed]), self.covered * listed.sum(), 1))


@dataclass(frozen=True, eq=False)
class Training:
    """What a re-ranker is fitted on."""

    pool: Pool
    top_n: int
    rng: Rng
    evidence: Evidence | None = None  # from validation data, for one that `learns`
    groups: Sparse | None = None  # items x groups, for one that spreads exposure over groups of items
    earlier: Learnt | None = None  # in place of evidence: what a setting that is being refreshed has learnt


@dataclass(frozen=True, eq=False)
class State:
    """All that a fitted re-ranker knows. None of it is about a user."""

    per_item: dict[str, Array] = field(default_factory=dict)  # each ends with the value for an unknown item
    numbers: dict[str, Array] = field(default_factory=dict)
    plugin: object = None  # the user's own fitted object, which cannot be stored


Chooses = Callable[[int], Choice]  # some users' lists, of any length


@dataclass
class Reranker(ABC):
    """A dataclass whose fields are its parameters, and whose docstring's first line describes it."""

    applies: ClassVar[str] = ""  # the function in `serving` that makes its lists; a plug-in has none
    dial: ClassVar[Dial | None] = None
    learns: ClassVar[bool] = False  # whether it needs `Evidence`
    uses_everyone: ClassVar[bool] = False  # whether what it learns depends on who is in the training pool
    is_plugin: ClassVar[bool] = False

    candidates: int = param(100, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)

    @property
    def dials(self) -> tuple[Dial, ...]:
        return (self.dial,) if self.dial else ()

    @property
    def nests(self) -> bool:
        """Whether a longer list starts with the shorter one."""
        return RERANKERS.get(self.applies) in NESTING

    def forms(self, objective: str, guarded: bool) -> list[dict[str, object]]:
        """The parameters of each variant that `mitigate` tries for this metric, with or without its guards."""
        return [{}]

    def trials(self, training: Training) -> Callable[[Self], Chooses]:
        """The training users' lists at any other strength."""
        return lambda other: partial(other.fit(training).choose, training.pool)

    def fit(self, training: Training) -> "FittedReranker":
        return FittedReranker(self, self.learn(replace(training, pool=training.pool.top(self.candidates))))

    @abstractmethod
    def learn(self, training: Training) -> State: ...

    def learnt(self, state: State) -> Learnt:
        return CONSTANTS | values_of(self) | state.numbers | state.per_item

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        """A user's row may depend only on the state and on their own candidates and history."""
        apply = RERANKERS[self.applies]
        learnt = self.learnt(state)
        places, scores = zip(
            *in_threads(lambda part: apply(part.requests, learnt, n, COMPILED), pool.parts), strict=True
        )
        return Choice(np.concatenate(places), None if scores[0] is None else np.concatenate(scores))

    def adjust(self, state: State, pool: Pool, n: int) -> tuple[Choice, Array | None]:
        """With an offset for each candidate, if it changes the predicted ratings themselves."""
        return self.choose(state, pool, n), None


@dataclass(frozen=True, eq=False)
class FittedReranker:
    reranker: Reranker
    state: State

    def adjust(self, pool: Pool, n: int) -> tuple[Choice, Array | None]:
        pool = pool.top(self.reranker.candidates)
        return self.reranker.adjust(self.state, pool, min(n, pool.lists.items.shape[1]))

    def choose(self, pool: Pool, n: int) -> Choice:
        return self.adjust(pool, n)[0]

    def rerank(self, pool: Pool, n: int) -> Lists:
        return pool.lists_of(self.choose(pool, n))


@dataclass
class Chooser(Reranker):
    """Chooses n candidates, which are then shown in the model's own order."""

    dial = Dial("strength", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1), neutral=0)

    strength: float = param(0.5, "From 0 (no change) to 1.", 0, 1)


def with_unknown(values: Array, unknown: float) -> Array:
    """For `State.per_item`."""
    return np.append(values, np.array(unknown, dtype=values.dtype))
