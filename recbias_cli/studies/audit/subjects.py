"""The lists that an audit measures, from files and from algorithms, and what is odd about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recbias_cli.data.ratings import positions
from recbias_cli.messages import InputError
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import Fold, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.reading.recs import FileLists, places_in_lists
from recbias_cli.studies.common.lists import lengths_in, place

CANDIDATES = 100  # of an algorithm for each user, in a funnel
ODDITIES = {
    "unknown_users": "users who are not in the data (not measured)",
    "unknown_items": "places with an item that is not in the data (a tail item that nobody has rated)",
    "repeated_items": "places that repeat an item (left empty)",
    "seen_items": "places with an item that the user already has (kept)",
    "tied_scores": "places that tie with the one before (the file's order is kept)",
    "short_lists": "lists shorter than {n}",
    "long_lists": "lists longer than {n} (cut; see --top-n)",
    "missing_users": "users with a history but without a list",
    "untested_users": "users with a list but no test item (not measured)",
}


@dataclass(frozen=True, eq=False)
class AuditedLists:
    """One set of lists. Its fold also has any items that only they hold."""

    label: str
    fold: Fold
    lists: Array  # a row of items for each user
    lengths: Array  # of each user's list, before it was cut
    users: Array  # those who are measured, and the new ones who are only counted
    oddities: Mapping[str, int] = field(default_factory=dict)  # of a file
    offered: Array | None = None  # for each item, whether it is anyone's candidate; None if the lists do not tell

    @classmethod
    def made(cls, label: str, fold: Fold, lists: Array, offered: Array | None = None) -> Self:
        """Lists that recbias made, and that so have no oddity."""
        lengths = (lists != EMPTY).sum(axis=1)
        return cls(label, fold, lists, lengths, _measured(fold, lengths), offered=offered)

    @classmethod
    def read(cls, recs: FileLists, fold: Fold, known_items: Array) -> Self:
        """An item that the fold does not have is added to it, as a tail item that nobody has rated.

        `known_items` also has those that a filter took, which do not count as unknown.
        """
        n = fold.protocol.top_n
        train = fold.train
        unknown = 0
        if (strange := positions(recs.item_ids, train.item_ids) < 0).any():
            inside = (places_in_lists(recs.users) < n) & (positions(recs.user_ids, train.user_ids) >= 0)[recs.users]
            showings = np.bincount(recs.items[inside], minlength=len(recs.item_ids))
            if showings[strange].any():
                ids = train.user_ids, np.append(train.item_ids, recs.item_ids[strange & (showings > 0)])
                fold = Fold(train.reindexed(*ids), fold.test.reindexed(*ids), fold.protocol)
                unknown = int(showings[positions(recs.item_ids, known_items) < 0].sum())
        lists, oddities = place(recs, fold.train, n)
        lengths = lengths_in(recs, fold.train)
        return cls(
            recs.name, fold, lists.items, lengths, _measured(fold, lengths), oddities | {"unknown_items": unknown}
        )

    def for_audit(self, listed_only: bool) -> Self:
        """With `listed_only`, the test users who have no list are not measured."""
        listed = self.users[self.lengths[self.users] > 0]
        if len(self.fold.test) and not len(listed):
            raise InputError(f"none of the test users has a list in {self.label}")
        return replace(self, users=listed) if listed_only else self

    @cached_property
    def shown(self) -> ShownLists:
        return self.shown_to(self.users)

    def shown_to(self, users: Array) -> ShownLists:
        return self.fold.shown(self.lists, self.fold.with_history(users))

    def figures(self, metrics: Mapping[str, Metric]) -> dict[str, float]:
        return {"users": len(self.users), "new_users": len(self.new_users), **evaluate(self.shown, metrics).means}

    @property
    def new_users(self) -> Array:
        return np.setdiff1d(self.users, self.shown.users, assume_unique=True)

    @property
    def listed(self) -> Array:
        """The measured users who have a list."""
        return np.asarray(self.shown.users[self.lengths[self.shown.users] > 0])

    @property
    def expected(self) -> Array:
        """The users who should have a list."""
        fold = self.fold
        return fold.with_history(fold.tested_users if len(fold.test) else np.arange(fold.train.n_users))

    @property
    def expected_users(self) -> int:
        return len(self.expected)

    @cached_property
    def checks(self) -> dict[str, int]:
        lengths = self.lengths[self.expected]
        n = self.fold.protocol.top_n
        untested = (self.lengths > 0) & (self.fold.test.profile_sizes == 0) & bool(len(self.fold.test))
        counts = {
            "short_lists": int(((lengths > 0) & (lengths < n)).sum()),
            "long_lists": int((lengths > n).sum()),
            "missing_users": int((lengths == 0).sum()),
            "untested_users": int(untested.sum()),
        }
        return dict.fromkeys(ODDITIES, 0) | dict(self.oddities) | counts

    @property
    def places(self) -> int:
        """That the lists of the known users could fill."""
        return int(self._room[self.lengths > 0].sum())

    @property
    def unfilled_places(self) -> int:
        listed = self.lengths > 0
        return int(np.maximum(0, self._room - self.lengths)[listed].sum())

    @property
    def _room(self) -> Array:
        train = self.fold.train
        protocol = self.fold.protocol
        unseen: Array = len(train.by_popularity) - train.profile_sizes * (not protocol.keep_seen)
        return unseen.clip(1, protocol.top_n)


def _measured(fold: Fold, lengths: Array) -> Array:
    """The test users; without a test part, those who have a list."""
    return fold.tested_users if len(fold.test) else np.flatnonzero(lengths)


def offered_in(recs: FileLists, fold: Fold) -> Array | None:
    """For each item, whether the file has it at any depth. Lists no longer than those shown hold no candidates."""
    if np.bincount(recs.users).max() <= fold.protocol.top_n:
        return None
    in_file = recs.item_ids[np.bincount(recs.items, minlength=len(recs.item_ids)) > 0]
    return np.asarray(positions(fold.train.item_ids, in_file) >= 0)
