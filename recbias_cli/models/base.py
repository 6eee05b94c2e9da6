"""What every model is."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.numerics import Array, Rng, Sparse
from recbias_cli.parameters import parameters

SECONDS_PER_SCORE = 5e-9
MOST_CELLS = 200_000_000  # of users x items, that are all scored if there is another way
DIVERGED = "diverged; try a lower rate or a higher penalty"
WORK = ("epochs", "sweeps", "factors")  # the time of a fit grows with these


@dataclass(frozen=True)
class Dial:
    """A parameter that lessens popularity bias, and values for it from weak to strong."""

    parameter: str
    values: tuple[float, ...]
    neutral: float | None = None  # the value that changes nothing, if the parameter's default is another


@dataclass
class Model(ABC):
    """A dataclass whose fields are its parameters, and whose docstring's first line describes it.

    In the training data every user and item has a rating. `FittedModel` answers for all others.
    """

    library: ClassVar[str] = "recbias"
    needs: ClassVar[Literal["ratings", "text", "times"] | None] = None  # those that need ratings predict ratings
    personal: ClassVar[bool] = True  # if not, it also scores users past the last known one
    is_plugin: ClassVar[bool] = False  # the user's code, which recbias can neither cache, seed nor call from threads
    is_random: ClassVar[bool] = True  # whether another seed gives another fit; if not, one fit serves the tests
    dials: ClassVar[tuple[Dial, ...]] = ()  # the first is the one that is turned by default
    effort: ClassVar[float] = 1  # rough seconds per million ratings, with the default parameters
    threaded: ClassVar[bool] = False  # whether a lone fit spreads over the cores

    @abstractmethod
    def fit(self, train: Ratings, rng: Rng) -> None: ...

    @abstractmethod
    def score(self, users: Array) -> Array:
        """A new float32 array of len(users) x items, NaN where the model has no opinion."""

    def memory(self, data: Ratings) -> float:
        """The peak bytes that it needs beside the data."""
        return 0

    def seconds(self, data: Ratings) -> float:
        """A rough guess at a fit and everyone's lists on one core."""
        asked = [getattr(self, name) / one.default for name, one in parameters(self).items() if name in WORK]
        scoring = SECONDS_PER_SCORE * data.n_users * data.n_items
        return self.effort * math.prod(asked) * len(data) / 1e6 + scoring

    @property
    def predicts_ratings(self) -> bool:
        return self.needs == "ratings"

    @property
    def needs_times(self) -> bool:
        return self.needs == "times"


@dataclass
class FactorModel(Model):
    """A model whose score is the dot product of a user's and an item's vector."""

    @abstractmethod
    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        """The users' and the items' vectors."""

    @property
    def is_product(self) -> bool:
        """Whether `score` is no more than that, so that lists can be found from the vectors."""
        return True

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.of_users, self.of_items = finite(*self.learn(train, rng))

    def score(self, users: Array) -> Array:
        return np.asarray(self.of_users[users] @ self.of_items.T)

    def seconds(self, data: Ratings) -> float:
        """On large data, most items are never scored."""
        return super().seconds(data) - 0.9 * SECONDS_PER_SCORE * max(0, data.n_users * data.n_items - MOST_CELLS)

    def memory(self, data: Ratings) -> float:
        return 32 * getattr(self, "factors", 2) * (data.n_users + data.n_items) + 40 * len(data)


@dataclass
class NeighbourModel(Model):
    """A model whose score is a weighted sum over the user's items, each of which has a few neighbours."""

    is_random = False

    @abstractmethod
    def learn(self, train: Ratings, rng: Rng) -> tuple[Sparse, Sparse]:
        """Users x items, and the items x items weights. Neither has a negative entry."""

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.profiles, self.weights = (part.astype(float, copy=False) for part in self.learn(train, rng))

    def score(self, users: Array) -> Array:
        scores: Array = (self.profiles[users] @ self.weights).astype(np.float32).toarray()
        scores[scores == 0] = np.nan  # no neighbour of theirs
        return scores

    def seconds(self, data: Ratings) -> float:
        return self.effort * len(data) / 1e6 + 1e-8 * len(data) * getattr(self, "neighbours", 100)


def finite(*arrays: Array) -> list[Array]:
    """The arrays as float32, unless training blew them up."""
    if not all((np.abs(array) < 1e15).all() for array in arrays):
        raise ModelError(DIVERGED)
    return [np.ascontiguousarray(array, dtype=np.float32) for array in arrays]


def with_biases(of_users: Array, of_items: Array, user_bias: Array, item_bias: Array) -> tuple[Array, Array]:
    """Vectors whose dot product also adds the two biases."""
    return (
        np.column_stack([of_users, user_bias, np.ones_like(user_bias)]),
        np.column_stack([of_items, np.ones_like(item_bias), item_bias]),
    )
