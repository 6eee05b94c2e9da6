"""What a metric sees: one fold, and one algorithm's lists on it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recbias_cli.data.groupings import Kind
from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array, kernel, remembered
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.ranking.ranker import EMPTY, exposure_of
from recbias_cli.ranking.restraint import FIRST_PLACES
from recbias_cli.serving import discounts, jensen_shannon

GROUPS = ("niche", "diverse", "blockbuster", "new")
NEW = GROUPS.index("new")


@dataclass(frozen=True)
class Protocol:
    top_n: int = 10
    relevant: float | None = None  # the lowest relevant rating; None for every test rating
    gini_bin: int = 20
    gini_normalise: bool = False
    keep_seen: bool = False  # whether a list may hold items that its user already has
    attention: str | tuple[float, ...] = "ndcg"  # "flat", or a number for each place

    def __post_init__(self) -> None:
        if isinstance(self.attention, tuple) and len(self.attention) < self.top_n:
            raise InputError(f"--attention needs a number for each of {self.top_n} places, not {len(self.attention)}")

    @property
    def place_weights(self) -> Array:
        """The attention that each place gets."""
        if isinstance(self.attention, tuple):
            return np.array(self.attention[: self.top_n])
        return np.ones(self.top_n) if self.attention == "flat" else discounts(self.top_n)

    @property
    def relevance(self) -> str:
        return "every test pair" if self.relevant is None else f"test ratings of {self.relevant:g} or more"

    def describe(self, tested: bool) -> str:
        """For a caption."""
        return f"top {self.top_n}; relevant: {self.relevance}" if tested else f"top {self.top_n}"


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

    @property
    def relevant(self) -> Ratings:
        """A pair without a rating is relevant."""
        lowest = self.protocol.relevant
        return self.test if lowest is None else _from_rating(self.test, lowest)

    @cached_property
    def tested_users(self) -> Array:
        return np.flatnonzero(self.test.profile_sizes)

    def at(self, top_n: int) -> "Fold":
        """With another cut-off. What has been worked out about the data stays."""
        return self if top_n == self.protocol.top_n else replace(self, protocol=replace(self.protocol, top_n=top_n))

    def with_history(self, users: Array) -> Array:
        return np.asarray(users[self.train.profile_sizes[users] > 0])

    def shown(self, lists: Array, users: Array | None = None, predictions: "Predictions | None" = None) -> "ShownLists":
        """Everyone's lists, to be measured for `users`: by default the test users who have a history."""
        users = self.with_history(self.tested_users) if users is None else users
        return ShownLists(self, users, lists[users, : self.protocol.top_n], predictions)

    @property
    def class_shares(self) -> Array:
        return _class_shares(self.train)

    @property
    def head_share(self) -> Array:
        return _head_share(self.train)

    @cached_property
    def groups(self) -> Array:
        """Each user's place in GROUPS, by the mean popularity of their profile."""
        tastes = np.digitize(self.train.profile_popularity, self.train.taste_limits)
        return np.where(self.train.profile_sizes > 0, tastes, NEW)


@remembered
def _from_rating(test: Ratings, lowest: float) -> Ratings:
    return test.select(~(test.values < lowest))


@remembered
def _class_shares(train: Ratings) -> Array:
    return train.profile_shares(train.popularity_class, 3)


@remembered
def _head_share(train: Ratings) -> Array:
    return train.user_average(train.head[train.items])


@dataclass(frozen=True, eq=False)
class Predictions:
    """What only a model can give, not a file of lists."""

    scores: Array  # per test rating, unclipped; NaN where it has no opinion
    are_ratings: bool
    eligible: Array  # per test rating, whether its item may be listed
    auc: Array | None = None  # per user


@dataclass(frozen=True, eq=False)
class ShownLists:
    fold: Fold
    keys: Array  # whose lists are measured: users, or the items that lists of similar items belong to
    lists: Array  # a row of top_n items for each of them
    predictions: Predictions | None = None
    part_of: "tuple[ShownLists, Array] | None" = None  # with the rows that these are, so that nothing is found twice
    keyed_by: Kind = "user"

    def only(self, chosen: Array) -> "ShownLists":
        return replace(self, keys=self.keys[chosen], lists=self.lists[chosen], predictions=None, part_of=(self, chosen))

    def top(self, n: int) -> "ShownLists":
        """The first places."""
        if n == self.protocol.top_n:
            return self
        return replace(self, fold=self.fold.at(n), lists=self.lists[:, :n], part_of=None)

    @property
    def users(self) -> Array:
        """For the metrics that look at a history or at test items, which only a user has."""
        assert self.keyed_by == "user"
        return self.keys

    @property
    def train(self) -> Ratings:
        return self.fold.train

    @property
    def protocol(self) -> Protocol:
        return self.fold.protocol

    @property
    def n_lists(self) -> float:
        return int(np.count_nonzero(self.lengths))

    @cached_property
    def filled(self) -> Array:
        return np.asarray(self.lists != EMPTY)

    @cached_property
    def lengths(self) -> Array:
        if self.part_of:
            whole, rows = self.part_of
            return np.asarray(whole.lengths[rows])
        return np.asarray(self.filled.sum(axis=1))

    @cached_property
    def exposure(self) -> Array:
        """How often each item is recommended."""
        return exposure_of(self.lists, self.train.n_items)

    @cached_property
    def weighted_exposure(self) -> Array:
        """The same, with each showing weighted by the attention that its place gets."""
        return _weighted_counts(self.lists, self.fold.protocol.place_weights, self.train.n_items)

    @cached_property
    def relevant_by_item(self) -> Array:
        """For how many of the users each item is a relevant test item."""
        relevant = self.fold.relevant
        return np.bincount(
            relevant.items[np.isin(relevant.users, self.users, kind="table")], minlength=relevant.n_items
        )

    @cached_property
    def hits_by_item(self) -> Array:
        return np.bincount(self.lists[self.hits], minlength=self.train.n_items)

    @cached_property
    def relevant_counts(self) -> Array:
        """Each user's number of relevant test items, NaN for none: they are left out of accuracy."""
        counts = self.fold.relevant.profile_sizes[self.users]
        return np.where(counts > 0, counts, np.nan)

    @cached_property
    def measured_tests(self) -> Array:
        """For each test rating, whether its user is measured."""
        return np.isin(self.fold.test.users, self.users, kind="table")

    @cached_property
    def hits(self) -> Array:
        if self.part_of:
            whole, rows = self.part_of
            return np.asarray(whole.hits[rows])
        return self.fold.relevant.holds(self.users, self.lists)

    @cached_property
    def deviations(self) -> Array:
        """How far each list's mix of the popularity classes is from that of its user's profile."""
        if self.part_of:
            whole, rows = self.part_of
            return np.asarray(whole.deviations[rows])
        listed = np.column_stack([self.list_mean(self.train.popularity_class == kind) for kind in range(3)])
        return jensen_shannon(self.fold.class_shares[self.users], listed, COMPILED)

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
            test = test.select(eligible)
            scores = scores[eligible]
        return _ordered(test.indptr, test.values, scores.astype(float), self.users, self.fold.protocol.top_n)

    def list_mean(self, of_items: Array) -> Array:
        """The mean of an item statistic over each list's items that have it, or NaN."""
        return _list_means(self.lists, of_items.astype(float), np.ones(self.lists.shape[1]))

    def weighted_mean(self, of_items: Array) -> Array:
        """The same, with each place weighted by its attention."""
        return _list_means(self.lists, of_items.astype(float), self.protocol.place_weights.astype(float))

    def top_mean(self, of_items: Array) -> Array:
        """The same over the first places."""
        return _list_means(self.lists, of_items.astype(float), 1.0 * (np.arange(self.lists.shape[1]) < FIRST_PLACES))


@kernel
def _weighted_counts(lists: Array, of_places: Array, n_items: int) -> Array:
    counts = np.zeros(n_items)
    for row in range(len(lists)):
        for place, item in enumerate(lists[row]):
            if item != EMPTY:
                counts[item] += of_places[place]
    return counts


@kernel
def _list_means(lists: Array, of_items: Array, of_places: Array) -> Array:
    means = np.empty(len(lists))
    for row in range(len(lists)):
        total = 0.0
        count = 0.0
        for place, item in enumerate(lists[row]):
            if item != EMPTY and not np.isnan(of_items[item]):
                total += of_places[place] * of_items[item]
                count += of_places[place]
        means[row] = total / count
    return means


@kernel
def _ordered(indptr: Array, values: Array, scores: Array, users: Array, n: int) -> Array:
    ratings = np.full((len(users), n), np.nan)
    best = np.empty(n)
    for row, user in enumerate(users):
        for count, at in enumerate(range(indptr[user], indptr[user + 1])):
            score = -np.inf if np.isnan(scores[at]) else scores[at]
            if count < n or score > best[n - 1]:
                place = min(count, n - 1)
                while place and best[place - 1] < score:
                    best[place] = best[place - 1]
                    ratings[row, place] = ratings[row, place - 1]
                    place -= 1
                best[place] = score
                ratings[row, place] = values[at]
    return ratings
