"""What a metric sees: one fold, and one algorithm's lists on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, mean_of
from recbias_cli.ranking.ranker import EMPTY

GROUPS = ("niche", "diverse", "blockbuster")


@dataclass(frozen=True)
class Protocol:
    top_n: int = 10
    relevant: float | None = None  # the lowest relevant rating; None for every test rating
    gini_bin: int = 20
    gini_normalise: bool = False
    keep_seen: bool = False  # whether a list may hold items that its user already has


@dataclass(frozen=True, eq=False)
class Fold:
    """A training and a test part under the same ids. All item statistics come from the training part."""

    train: Ratings
    test: Ratings
    protocol: Protocol

    @cached_property
    def rated(self) -> bool:
        """Whether the test part has ratings, not just pairs."""
        return not (self.train.implicit or np.isnan(self.test.values).any())

    @cached_property
    def relevant(self) -> Ratings:
        lowest = self.protocol.relevant
        return self.test if lowest is None else self.test.select(self.test.values >= lowest)

    @cached_property
    def tested_users(self) -> Array:
        return np.flatnonzero(self.test.profile_sizes)

    @cached_property
    def profile_popularity(self) -> Array:
        return self.train.user_average(self.train.popularity[self.train.items])

    @cached_property
    def class_shares(self) -> Array:
        return self.train.profile_shares(self.train.popularity_class, 3)

    @cached_property
    def head_share(self) -> Array:
        return self.train.user_average(self.train.head[self.train.items])

    @cached_property
    def groups(self) -> Array:
        """Each user's place in GROUPS, by the head's share of the profile; -1 without a profile."""
        order = np.argsort(self.head_share, kind="stable")[: np.count_nonzero(self.train.profile_sizes)]
        groups, fifth = np.full(self.train.n_users, -1), len(order) // 5
        groups[order] = np.repeat([0, 1, 2], [fifth, len(order) - 2 * fifth, fifth])
        return groups


@dataclass(frozen=True, eq=False)
class Predictions:
    """What only a model can give, not a file of lists."""

    scores: Array  # per test rating, unclipped; NaN where it has no opinion
    are_ratings: bool
    eligible: Array  # per test rating, whether its item may be listed
    auc: Array | None = None  # per user


@dataclass(frozen=True, eq=False)
class Run:
    fold: Fold
    users: Array  # those who are measured
    lists: Array  # a row of top_n items for each of them
    predictions: Predictions | None = None

    def of(self, chosen: Array) -> Self:
        """The lists of some of the users."""
        return replace(self, users=self.users[chosen], lists=self.lists[chosen], predictions=None)

    @property
    def train(self) -> Ratings:
        return self.fold.train

    @cached_property
    def filled(self) -> Array:
        return np.asarray(self.lists != EMPTY)

    @cached_property
    def lengths(self) -> Array:
        return np.asarray(self.filled.sum(axis=1))

    @cached_property
    def exposure(self) -> Array:
        """How often each item is recommended."""
        return np.bincount(self.lists[self.filled], minlength=self.train.n_items)

    @cached_property
    def wanted(self) -> Array:
        """Each user's number of relevant test items, NaN for none: they are left out of accuracy."""
        counts = self.fold.relevant.profile_sizes[self.users]
        return np.where(counts > 0, counts, np.nan)

    @cached_property
    def hits(self) -> Array:
        return self.fold.relevant.find(self.users[:, None], self.lists) >= 0

    @cached_property
    def test_lists(self) -> Array | None:
        """The TS lists, as ratings: each user's test items in the model's order, unscorable ones last."""
        if self.predictions is None or not self.fold.rated:
            return None
        return self.ordered_test_ratings(self.predictions.scores, self.predictions.eligible)

    def ordered_test_ratings(self, scores: Array, eligible: Array | None = None) -> Array:
        """Users x top_n, NaN past a user's last one."""
        test = self.fold.test
        if eligible is not None and not eligible.all():
            test, scores = test.select(eligible), scores[eligible]
        order, places = np.lexsort((-scores, test.users)), np.arange(len(test)) - test.indptr[test.users]
        ratings = np.full((test.n_users, self.fold.protocol.top_n), np.nan)
        shown = places < self.fold.protocol.top_n
        ratings[test.users[shown], places[shown]] = test.values[order][shown]
        return np.asarray(ratings[self.users])

    def list_mean(self, of_items: Array) -> Array:
        """The mean of an item statistic over each list's items that have it; NaN if none has."""
        return mean_of(np.where(self.filled, of_items[self.lists], np.nan), axis=1)
