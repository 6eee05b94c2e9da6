"""Models that know nothing of the user."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Model
from recbias_cli.numerics import Array, Rng, kernel
from recbias_cli.parameters import param


@dataclass
class PopRank(Model):
    """The most rated items first."""

    personal = False
    is_random = False
    effort = 0.1

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.scores = train.popularity.astype(np.float32)

    def score(self, users: Array) -> Array:
        return np.tile(self.scores, (len(users), 1))

    def seconds(self, data: Ratings) -> float:
        return self.effort * len(data) / 1e6


@dataclass
class ItemAverage(PopRank):
    """Each item's mean rating."""

    needs = "ratings"

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.scores = train.item_means.astype(np.float32)


@dataclass
class Trending(PopRank):
    """The items most rated of late: popularity in which each interaction decays with its age.

    An item's score is the sum of 0.5^(age / half_life) over its interactions. An age is the share of all
    interactions that came later.
    """

    needs = "times"

    half_life: float = param(
        0.02, "An interaction counts half once this share of all of them has come since.", 0.001, search="0.005..1:log"
    )

    def trend(self, train: Ratings) -> Array:
        return np.bincount(train.items, train.recency(self.half_life), train.n_items).astype(np.float32)

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.scores = self.trend(train)


@dataclass
class Random(Model):
    """Seeded noise: the yardstick of no bias and no accuracy."""

    personal = False
    effort = 0.1

    def fit(self, train: Ratings, rng: Rng) -> None:
        self.key = rng.integers(2**63, dtype=np.uint64)
        self.n_items = train.n_items

    def score(self, users: Array) -> Array:
        return _noise(users.astype(np.uint64), self.n_items, self.key)


@kernel
def _noise(users: Array, n_items: int, key: np.uint64) -> Array:
    """SplitMix64 of each pair's number, so that a score does not depend on its block."""
    scores = np.empty((len(users), n_items), np.float32)
    for row in range(len(users)):
        for item in range(n_items):
            bits = key + (users[row] * np.uint64(n_items) + np.uint64(item)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            scores[row, item] = np.int32(bits >> np.uint64(40)) * np.float32(2.0**-24)
    return scores
