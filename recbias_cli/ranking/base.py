"""What every re-ranker is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array, ratio
from recbias_cli.parameters import param
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.settings import MAX_LIST_LENGTH


@dataclass(frozen=True, eq=False)
class Pool:
    """Every user's candidates, best first and without gaps."""

    lists: Lists
    train: Ratings
    rated: bool = False  # whether the scores are predicted ratings

    @cached_property
    def filled(self) -> Array:
        return np.asarray(self.lists.items != EMPTY)

    @cached_property
    def scaled_scores(self) -> Array:
        return self.scaled(self.lists.scores)

    def scaled(self, values: Array) -> Array:
        """A value per candidate, brought to 0-1 for each user; NaN in empty places."""
        values = np.where(self.filled, values.astype(float), np.nan)
        low, high = (np.fmin.reduce(values, axis=1, keepdims=True), np.fmax.reduce(values, axis=1, keepdims=True))
        return np.where(self.filled, ratio(values - low, high - low, otherwise=0), np.nan)


@dataclass(frozen=True, eq=False)
class Reranked:
    lists: Lists
    offsets: Array | None = None  # per candidate, from a re-ranker that changes the predictions themselves


@dataclass
class Reranker(ABC):
    """A dataclass whose fields are its parameters, and whose docstring's first line describes it."""

    dial: ClassVar[Dial]

    candidates: int = param(100, "How many of each user's best items it chooses from.", 2, 10 * MAX_LIST_LENGTH)

    def apply(self, pool: Pool, n: int) -> Reranked:
        if pool.lists.items.shape[1] > self.candidates:
            pool = Pool(pool.lists.top(self.candidates), pool.train, pool.rated)
        return self.rerank(pool, min(n, pool.lists.items.shape[1]))

    @abstractmethod
    def rerank(self, pool: Pool, n: int) -> Reranked: ...


@dataclass
class Chooser(Reranker):
    """Chooses n candidates, which are then shown in the model's own order."""

    dial = Dial("strength", (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1))

    strength: float = param(0.5, "From 0 (no change) to 1.", 0, 1)

    @abstractmethod
    def choose(self, pool: Pool, n: int) -> Array:
        """For each user, n different places in the pool; empty ones only after all filled ones."""

    def rerank(self, pool: Pool, n: int) -> Reranked:
        return Reranked(pool.lists.pick(np.sort(self.choose(pool, n))))


def best_places(values: Array, n: int) -> Array:
    """The places of each row's n highest values; NaN last, ties to the earlier place."""
    return np.argsort(-values, axis=1, kind="stable")[:, :n]
