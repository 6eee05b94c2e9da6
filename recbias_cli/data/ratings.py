"""The one data structure: who rated what, with ids mapped to row and column numbers once."""

import hashlib
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbias_cli.numerics import Array, Sparse, kernel, ratio, stable_order

INTEGER = re.compile(r"-?[0-9]{1,100}")


def id_order(ids: Array) -> Array:
    """The positions that sort ids: by number if all are integers, else as text."""
    names = ids.tolist()
    keys = [(int(name), name) for name in names] if all(map(INTEGER.fullmatch, names)) else names
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.int64)


def positions(ids: Array, among: Array) -> Array:
    """Where each id stands in `among`, or -1."""
    if ids is among:
        return np.arange(len(ids), dtype=np.int32)
    index = {name: position for position, name in enumerate(among.tolist())}
    return np.array([index.get(name, -1) for name in ids.tolist()], dtype=np.int32)


def _union(first: Array, second: Array) -> Array:
    ids = np.array(list(dict.fromkeys([*first.tolist(), *second.tolist()])), dtype=object)  # sorted runs sort fast
    if len(ids) == len(first):
        return first
    return np.asarray(ids[id_order(ids)])


def inverse_permutation(order: Array) -> Array:
    inverse = np.empty(len(order), dtype=np.int32)
    inverse[order] = np.arange(len(order))
    return inverse


@dataclass(frozen=True)
class Head:
    """Which items count as popular: a share of the rated items, or the fewest that hold a share of the ratings."""

    share: float = 0.2
    of_interactions: bool = False

    def __str__(self) -> str:
        if self.of_interactions:
            return f"the most popular items that hold {self.share * 100:g}% of the interactions"
        return f"the most popular {'fifth' if self.share == 0.2 else f'{self.share * 100:g}%'} of the rated items"

    @property
    def spec(self) -> str:
        """As `--head` takes it."""
        return "interactions:" * self.of_interactions + str(self.share)

    def size(self, counts: Array) -> int:
        """`counts` are those of the rated items, descending."""
        if self.of_interactions:
            return int(np.count_nonzero(np.cumsum(counts) - counts < self.share * counts.sum()))
        return int(len(counts) * self.share + 1e-9)


@dataclass(frozen=True, eq=False)
class Ratings:
    """Values of users for items, sorted by user, then item. A log may repeat a pair until it is `merged`.

    `users` and `items` hold positions in `user_ids` and `item_ids`, which are in id order. So the
    lower position is the lower id, and nothing depends on the order of a file's rows.
    """

    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    values: Array
    levels: Array | None = None  # the rating scale's values; None for implicit feedback
    times: Array | None = None
    titles: Array | None = None
    texts: Array | None = None
    no_times: str = "the data has no time column"  # why `times` is None
    catalogued: bool = False  # whether a catalogue says that its items without ratings are on offer too
    head_rule: Head = Head()

    def __len__(self) -> int:
        return len(self.values)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def implicit(self) -> bool:
        return self.levels is None

    @cached_property
    def untimed(self) -> str | None:
        """Why the ratings have no order in time; None if they have one."""
        if self.times is None:
            return self.no_times
        return None if (self.times != self.times[:1]).any() else "all times are the same"

    @property
    def scale(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.levels is None else (float(self.levels[0]), float(self.levels[-1]))

    @property
    def top_fifth(self) -> float:
        """The lowest rating in the top fifth of the scale. Any implicit feedback is at least this."""
        low, high = self.scale
        return 0 if self.levels is None else float(min(self.levels[self.levels >= low + 0.8 * (high - low) - 1e-9]))

    @property
    def pairs(self) -> Array:
        """One ascending number per rating that identifies its user and item."""
        return self.users.astype(np.int64) * self.n_items + self.items

    @cached_property
    def mean(self) -> float:
        return float(self.values.mean())

    @cached_property
    def profile_sizes(self) -> Array:
        return np.bincount(self.users, minlength=self.n_users)

    @cached_property
    def popularity(self) -> Array:
        return np.bincount(self.items, minlength=self.n_items)

    @cached_property
    def by_popularity(self) -> Array:
        """The rated items, most rated first, ties to the lower id."""
        return np.argsort(-self.popularity, kind="stable")[: np.count_nonzero(self.popularity)]

    @cached_property
    def head(self) -> Array:
        """For each item, whether it is in the head. All others are the tail."""
        head = np.zeros(self.n_items, dtype=bool)
        head[self.by_popularity[: self.head_rule.size(self.popularity[self.by_popularity])]] = True
        return head

    @cached_property
    def blockbusters(self) -> Array:
        """For each item, whether it is among the most popular 1% of the rated ones. There is at least one."""
        blockbusters = np.zeros(self.n_items, dtype=bool)
        blockbusters[self.by_popularity[: max(1, len(self.by_popularity) // 100)]] = True
        return blockbusters

    @cached_property
    def popularity_class(self) -> Array:
        """0 for the items that hold the top 20% of the ratings, 2 for the bottom 20%, 1 for the rest."""
        counts = self.popularity[self.by_popularity]
        before = np.cumsum(counts) - counts
        classes = np.full(self.n_items, 2)
        classes[self.by_popularity] = np.digitize(5 * before, [len(self), 4 * len(self)])
        return classes

    @cached_property
    def profile_popularity(self) -> Array:
        return self.user_average(self.popularity[self.items])

    @cached_property
    def taste_limits(self) -> Array:
        """The profile popularities that part the lowest and the highest fifth of the users from the rest.

        Users of equal popularity stay together, on the side of the middle one of them.
        """
        levels, counts = np.unique(self.profile_popularity[self.profile_sizes > 0], return_counts=True)
        middle = np.cumsum(counts) - counts / 2
        total = counts.sum()
        between = np.concatenate([[-1], (levels[1:] + levels[:-1]) / 2, [np.finfo(float).max]])
        return np.asarray(between[[np.sum(middle < total // 5), np.sum(middle <= total - total // 5)]])

    @cached_property
    def user_means(self) -> Array:
        return self.user_average(self.values)

    @cached_property
    def item_means(self) -> Array:
        return self.item_average(self.values)

    @cached_property
    def item_variances(self) -> Array:
        return self.item_average((self.values - self.item_means[self.items]) ** 2)

    @cached_property
    def indptr(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.profile_sizes)]).astype(np.int32)

    @cached_property
    def matrix(self) -> Sparse:
        """The values as a users x items CSR array."""
        return self.filled(self.values)

    @cached_property
    def pattern(self) -> Sparse:
        """The same with 1 for every rating."""
        return self.filled(np.ones(len(self), dtype=np.float32))

    @cached_property
    def text_vectors(self) -> Sparse | None:
        """Each item's TF-IDF vector, of length 1 (0 without text); None if no item has a word."""
        if self.texts is None:
            return None
        from sklearn.feature_extraction.text import TfidfVectorizer

        try:
            return sparse.csr_array(TfidfVectorizer(stop_words="english").fit_transform(self.texts))
        except ValueError:  # an empty vocabulary
            return None

    @cached_property
    def digest(self) -> str:
        """A checksum of all that can change a result."""
        checksum = hashlib.sha256(repr(self.head_rule).encode())
        for words in (self.user_ids, self.item_ids, self.texts):
            checksum.update(repr(words if words is None else words.tolist()).encode())
        for numbers in (self.users, self.items, self.values, self.levels, self.times):
            checksum.update(b"-" if numbers is None else np.ascontiguousarray(numbers).data)
        return checksum.hexdigest()

    def filled(self, values: Array) -> Sparse:
        """A users x items CSR array with one given value per rating."""
        return sparse.csr_array((values, self.items, self.indptr), shape=(self.n_users, self.n_items))

    def user_average(self, values: Array) -> Array:
        return ratio(np.bincount(self.users, values, self.n_users), self.profile_sizes)

    def profile_shares(self, classes: Array, count: int) -> Array:
        """Each user's share of ratings in each class of items."""
        return np.column_stack([self.user_average((classes == kind)[self.items]) for kind in range(count)])

    def item_average(self, values: Array) -> Array:
        return ratio(np.bincount(self.items, values, self.n_items), self.popularity)

    def recency(self, half_life: float) -> Array:
        """A weight for each rating, which halves with each `half_life` of its age; 1 if there are no times.

        A rating's age is the share of all ratings that came later, so the unit and the span of the times do not matter.
        """
        if self.times is None:
            return np.ones(len(self))
        ages = 1 - np.searchsorted(np.sort(self.times), self.times, side="right") / len(self)
        return np.asarray(0.5 ** (ages / half_life))

    def find(self, users: Array, items: Array) -> Array:
        """The position of each pair among the ratings; -1 if it is not there or its user or item is -1."""
        users, items = np.broadcast_arrays(users, items)
        flat_users, flat_items = (np.asarray(part, dtype=np.int32).flatten() for part in (users, items))
        return _find(self.indptr, self.items, flat_users, flat_items).reshape(users.shape)

    def holds(self, users: Array, lists: Array) -> Array:
        """For a row of items for each of these users, whether the user has rated each. Item -1 is never rated."""
        return _holds(self.indptr, self.items, self.n_items, users, lists)

    def items_of(self, user: int) -> Array:
        return self.items[self.indptr[user] : self.indptr[user + 1]]

    def select(self, rows: Array) -> Self:
        """Some of the ratings, under the same ids."""
        times = None if self.times is None else self.times[rows]
        return replace(self, users=self.users[rows], items=self.items[rows], values=self.values[rows], times=times)

    def of_users(self, users: Array) -> Self:
        """The ratings of these users, who are numbered in this order."""
        sizes = self.profile_sizes[users]
        rows = np.arange(sizes.sum()) + np.repeat(self.indptr[users] - (np.cumsum(sizes) - sizes), sizes)
        numbers = np.repeat(np.arange(len(users), dtype=np.int32), sizes)
        return replace(self.select(rows), user_ids=self.user_ids[users], users=numbers)

    def in_order(self) -> Self:
        """Sorted, so that nothing depends on the order in which the rows came."""
        pairs = self.pairs
        if (pairs[1:] > pairs[:-1]).all():
            return self
        order = stable_order(pairs)
        pairs = pairs[order]
        again = pairs[1:] == pairs[:-1]
        repeats = np.flatnonzero(np.append(again, False) | np.append(False, again))
        rows = order[repeats]
        order[repeats] = rows[
            np.lexsort((self.values[rows], *([] if self.times is None else [self.times[rows]]), pairs[repeats]))
        ]
        return self.select(order)

    def merged(self, first_only: bool = False) -> Self:
        """One value per pair: counts add up, and the latest rating (or the mean of those) stays.

        With `first_only`, a count leaves out the repeats of later times.
        """
        is_first = np.diff(self.pairs, prepend=-1) > 0
        if is_first.all():
            return self
        starts = np.flatnonzero(is_first)
        pair = np.cumsum(is_first) - 1
        times = None
        counts = np.ones(len(self), dtype=bool)
        if self.times is not None:  # an interaction dates from its first time, a rating from its last
            times = (np.minimum if self.implicit else np.maximum).reduceat(self.times, starts)
            if first_only or not self.implicit:
                counts = self.times == times[pair]
        values = np.bincount(pair, self.values * counts) / (1 if self.implicit else np.bincount(pair, counts))
        return replace(self.select(starts), values=np.round(values, 10), times=times)

    def extended(self, users: Array, items: Array, values: Array, times: Array | None = None) -> Self:
        """With more ratings. It has times only if they have too."""
        both = replace(
            self,
            users=np.concatenate([self.users, users], dtype=np.int32),
            items=np.concatenate([self.items, items], dtype=np.int32),
            values=np.concatenate([self.values, values]),
            times=None if times is None or self.times is None else np.concatenate([self.times, times]),
        )
        return both.select(stable_order(both.pairs)).merged()

    def compact(self) -> Self:
        """Without the users and items that have no rating."""
        users = self.profile_sizes > 0
        items = self.popularity > 0
        if users.all() and items.all():
            return self
        return replace(
            self,
            user_ids=self.user_ids[users],
            item_ids=self.item_ids[items],
            users=(np.cumsum(users, dtype=np.int32) - 1)[self.users],
            items=(np.cumsum(items, dtype=np.int32) - 1)[self.items],
            titles=None if self.titles is None else self.titles[items],
            texts=None if self.texts is None else self.texts[items],
        )

    def described(self, rows: Array, titles: Array | None, texts: Array | None) -> Self:
        """With each item's title and text from its row of these; row -1 gives empty ones."""
        titles, texts = (None if words is None else np.append(words, "")[rows] for words in (titles, texts))
        return replace(self, titles=titles, texts=texts)

    def with_ids(self, user_ids: Array, item_ids: Array) -> Self:
        """The same ratings, with these ids added to its own."""
        return self.reindexed(_union(self.user_ids, user_ids), _union(self.item_ids, item_ids))

    def reindexed(self, user_ids: Array, item_ids: Array) -> Self:
        """The same ratings under other ids, which must include all that have a rating."""
        if user_ids is self.user_ids and item_ids is self.item_ids:
            return self
        users = positions(self.user_ids, user_ids)
        items = positions(self.item_ids, item_ids)
        moved = replace(self, user_ids=user_ids, item_ids=item_ids, users=users[self.users], items=items[self.items])
        moved = moved.described(positions(item_ids, self.item_ids), self.titles, self.texts)
        still_in_order = (np.diff(users) > 0).all() and (np.diff(items) > 0).all()
        return moved if still_in_order else moved.select(stable_order(moved.pairs))


@kernel
def _holds(indptr: Array, rated: Array, n_items: int, users: Array, lists: Array) -> Array:
    held = np.empty(lists.shape, np.bool_)
    rated_by = np.full(n_items, -1, np.int32)
    for row, user in enumerate(users):
        for item in rated[indptr[user] : indptr[user + 1]]:
            rated_by[item] = user
        for place, item in enumerate(lists[row]):
            held[row, place] = 0 <= item < n_items and rated_by[item] == user
    return held


@kernel
def _find(indptr: Array, rated: Array, users: Array, items: Array) -> Array:
    found = np.full(len(users), -1)
    for at in range(len(users)):
        if users[at] >= 0:
            start = indptr[users[at]]
            end = indptr[users[at] + 1]
            place = start + np.searchsorted(rated[start:end], items[at])
            if place < end and rated[place] == items[at]:
                found[at] = place
    return found
