"""Greedy re-rankers that bring a list's mix of popular and unpopular items closer to the user's own."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, jensen_shannon
from recbias_cli.ranking.base import Chooser, Pool


@dataclass
class Balancer(Chooser):
    """Adds, n times, the candidate with the best (1 - strength) * score + strength * its class's bonus."""

    @abstractmethod
    def classes(self, train: Ratings) -> Array:
        """Each item's class, counted from 0."""

    @abstractmethod
    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        """Users x classes, from the profile's shares and the counts in the list so far."""

    def choose(self, pool: Pool, n: int) -> Array:
        classes = self.classes(pool.train)
        wanted = np.nan_to_num(pool.train.profile_shares(classes, classes.max() + 1))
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
            chosen[:, size] = np.where(best < width, best, size)
        return chosen


@dataclass
class XQuad(Balancer):
    """Smooth xQuAD over head and tail (Abdollahpouri et al. 2019).

    The bonus is the class's share of the profile times 1 - its share of the list so far.
    """

    def classes(self, train: Ratings) -> Array:
        return (~train.head).astype(int)

    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        return np.asarray(wanted * (1 - held / max(1, size)))


@dataclass
class Calibrated(Balancer):
    """Calibrated popularity (Abdollahpouri et al. 2021), on the three classes of `upd`.

    The bonus is minus the Jensen-Shannon divergence between the profile and the list with the candidate.
    """

    def classes(self, train: Ratings) -> Array:
        return train.popularity_class

    def bonus(self, wanted: Array, held: Array, size: int) -> Array:
        return -jensen_shannon(wanted[:, None], (held[:, None] + np.eye(wanted.shape[1])) / (size + 1))
