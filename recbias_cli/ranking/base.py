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
from recbias_cli.parameters import param
from recbias_cli.ranking.ranker import EMPTY, Lists, top_n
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
    def filled(self) -> Array:
        return np.asarray(self.lists.items != EMPTY)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self.filled.sum(axis=1))

    @cached_property
    def scaled_scores(self) -> Array:
        return self.scaled(self.lists.scores)

    def scaled(self, values: Array) -> Array:
        """A value per candidate, brought to 0-1 for each user; NaN in empty places."""
        values = np.where(self.filled, values.astype(float), np.nan)
        low, high = np.fmin.reduce(values, axis=1, keepdims=True), np.fmax.reduce(values, axis=1, keepdims=True)
        return np.where(self.filled, ratio(values - low, high - low, otherwise=0), np.nan)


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


@dataclass(frozen=True, eq=False)
class State:
    """All that a fitted re-ranker knows. None of it is about a user."""

    per_item: dict[str, Array] = field(default_factory=dict)  # each ends with the value for an unknown item
    numbers: dict[str, Array] = field(default_factory=dict)
    plugin: object = None  # the user's own fitted object, which cannot be stored


@dataclass(frozen=True, eq=False)
class Choice:
    places: Array  # for each user, those of the pool to show, in order; then EMPTY
    scores: Array | None = None  # per candidate, if not the model's
    offsets: Array | None = None  # per candidate, from a re-ranker that changes the predictions themselves

    @classmethod
    def of_the_model(cls, pool: Pool, n: int) -> "Choice":
        return cls(np.where(pool.filled[:, :n], np.arange(min(n, pool.filled.shape[1])), EMPTY))

    def lists(self, pool: Pool) -> Lists:
        return (pool.lists if self.scores is None else Lists(pool.lists.items, self.scores)).pick(self.places)


Chooses = Callable[[int], Choice]  # some users' lists, of any length


@dataclass
class Reranker(ABC):
    """A dataclass whose fields are its parameters, and whose docstring's first line describes it."""

    dial: ClassVar[Dial | None] = None
    learns: ClassVar[bool] = False  # whether it needs `Evidence`
    uses_everyone: ClassVar[bool] = False  # whether what it learns depends on who is in the training pool
    nests: ClassVar[bool] = False  # whether a longer list starts with the shorter one
    cacheable: ClassVar[bool] = True

    candidates: int = param(100, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)

    @property
    def dials(self) -> list[Dial]:
        return [self.dial] if self.dial else []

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

    @abstractmethod
    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        """A user's row may depend only on the state and on their own candidates and history."""


@dataclass(frozen=True, eq=False)
class FittedReranker:
    reranker: Reranker
    state: State

    def choose(self, pool: Pool, n: int) -> Choice:
        pool = pool.top(self.reranker.candidates)
        return self.reranker.choose(self.state, pool, min(n, pool.lists.items.shape[1]))

    def rerank(self, pool: Pool, n: int) -> Lists:
        return self.choose(pool, n).lists(pool)


@dataclass
class Chooser(Reranker):
    """Chooses n candidates, which are then shown in the model's own order."""

    dial = Dial("strength", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1), neutral=0)

    strength: float = param(0.5, "From 0 (no change) to 1.", 0, 1)

    @abstractmethod
    def places(self, state: State, pool: Pool, n: int) -> Array:
        """For each user, up to n different places in the pool, in any order; EMPTY for none."""

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        places = np.concatenate(in_threads(lambda part: self.places(state, part, n), pool.parts), dtype=np.int32)
        return Choice(np.sort(places.view(np.uint32)).view(np.int32))  # unsigned, EMPTY sorts last


def best_places(values: Array, n: int) -> Array:
    """The places of each row's n highest values, without NaN; ties go to the earlier place."""
    return top_n(values, n).items


def with_unknown(values: Array, unknown: float) -> Array:
    """For `State.per_item`."""
    return np.append(values, np.array(unknown, dtype=values.dtype))
