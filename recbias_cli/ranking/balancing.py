"""Greedy re-rankers that bring a list's mix of popular and unpopular items closer to the user's own."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, jensen_shannon
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Chooser, Pool, State, Training, with_unknown
from recbias_cli.ranking.ranker import EMPTY


@dataclass
class Balancer(Chooser):
    """Adds, n times, the candidate with the best (1 - strength) * score + strength * its class's bonus."""

    class_count: ClassVar[int]

    @abstractmethod
    def classes(self, train: Ratings) -> Array:
        """Each item's class, from 0 for the most popular."""

    @abstractmethod
    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        """Users x classes, from the profile's shares and the counts in the list so far."""

    def learn(self, training: Training) -> State:
        return State({"class": with_unknown(self.classes(training.pool.history), self.class_count - 1)})

    def places(self, state: State, pool: Pool, n: int) -> Array:
        classes = state.per_item["class"]
        wanted = np.nan_to_num(pool.history.profile_shares(classes, self.class_count))
        users, kinds = np.arange(len(wanted))[:, None], np.arange(wanted.shape[1])
        # Only a class's best remaining candidate can be next, so each class is a queue of places.
        width = pool.filled.shape[1]
        members = [pool.filled & (classes[pool.lists.items] == kind) for kind in kinds]
        queues = np.stack([np.sort(np.where(member, np.arange(width), width))[:, :n] for member in members], axis=1)
        scores = np.pad(pool.scaled_scores, ((0, 0), (0, 1)))
        held, chosen = np.zeros(wanted.shape, dtype=int), np.empty((len(wanted), n), dtype=int)
        for size in range(n):
            places = queues[users, kinds, held]
            values = (1 - self.strength) * scores[users, places] + self.strength * self.bonus(wanted, held, size)
            values[places == width] = -np.inf
            best = np.where(values == values.max(axis=1, keepdims=True), places, width).min(axis=1)
            held += (places == best[:, None]) & (places < width)
            chosen[:, size] = np.where(best < width, best, EMPTY)
        return chosen


@dataclass
class XQuad(Balancer):
    """Smooth xQuAD over head and tail (Abdollahpouri et al. 2019).

    Their equation 4: the bonus is the class's share of the profile times the product, over the items in the list so
    far, of 1 - the class's share of that list.
    """

    class_count = 2

    form: Literal["product", "single"] = param("product", "Equation 4, or just one factor, as much public code has it.")

    def classes(self, train: Ratings) -> Array:
        return (~train.head).astype(int)

    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        return np.asarray(wanted * (1 - held / max(1, size)) ** (size if self.form == "product" else 1))


@dataclass
class Calibrated(Balancer):
    """Calibrated popularity (Abdollahpouri et al. 2021), over popular, middling and rare items.

    The bonus is minus the Jensen-Shannon divergence between the profile and the list with the candidate.
    """

    class_count = 3

    def classes(self, train: Ratings) -> Array:
        return train.popularity_class

    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        return -jensen_shannon(wanted[:, None], (held[:, None] + np.eye(wanted.shape[1])) / (size + 1))
