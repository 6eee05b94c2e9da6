"""The lists that an audit measures, from files and from algorithms, and what is odd about them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recbias_cli.data.ratings import positions
from recbias_cli.messages import InputError
from recbias_cli.metrics.shown import Fold, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.reading.recs import FileLists
from recbias_cli.studies.common.lists import Placed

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
    placed: Placed
    users: Array  # those who are measured, and the new ones who are only counted
    offered: Array | None = None  # for each item, whether it is anyone's candidate; None if the lists do not tell

    @cached_property
    def shown(self) -> ShownLists:
        return self.shown_to(self.users)

    def shown_to(self, users: Array) -> ShownLists:
        return self.fold.shown(self.placed.lists.items, self.fold.with_history(users))

    @property
    def new_users(self) -> Array:
        return np.setdiff1d(self.users, self.shown.users, assume_unique=True)

    @property
    def listed(self) -> Array:
        """The measured users who have a list."""
        return np.asarray(self.shown.users[self.placed.lengths[self.shown.users] > 0])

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
        lengths, n = self.placed.lengths[self.expected], self.fold.protocol.top_n
        untested = (self.placed.lengths > 0) & (self.fold.test.profile_sizes == 0) & bool(len(self.fold.test))
        counts = {
            "short_lists": int(((lengths > 0) & (lengths < n)).sum()),
            "long_lists": int((lengths > n).sum()),
            "missing_users": int((lengths == 0).sum()),
            "untested_users": int(untested.sum()),
        }
        return dict.fromkeys(ODDITIES, 0) | self.placed.oddities | counts

    @property
    def places(self) -> int:
        """That the lists of the known users could fill."""
        return int(self._room[self.placed.lengths > 0].sum())

    @property
    def unfilled_places(self) -> int:
        listed = self.placed.lengths > 0
        return int(np.maximum(0, self._room - self.placed.lengths)[listed].sum())

    @property
    def _room(self) -> Array:
        train, protocol = self.fold.train, self.fold.protocol
        unseen: Array = len(train.by_popularity) - train.profile_sizes * (not protocol.keep_seen)
        return unseen.clip(1, protocol.top_n)


def subject_of(label: str, fold: Fold, placed: Placed, listed_only: bool, offered: Array | None) -> AuditedLists:
    """To be measured on the test users; or on those with a list, if `listed_only` or if there is no test part."""
    listed = np.flatnonzero(placed.lengths)
    if not len(fold.test):
        return AuditedLists(label, fold, placed, listed, offered)
    both = np.intersect1d(fold.tested_users, listed)
    if not len(both):
        raise InputError(f"none of the test users has a list in {label}")
    return AuditedLists(label, fold, placed, both if listed_only else fold.tested_users, offered)


def offered_in(recs: FileLists, fold: Fold) -> Array | None:
    """For each item, whether the file has it at any depth. Lists no longer than those shown hold no candidates."""
    if np.bincount(recs.users).max() <= fold.protocol.top_n:
        return None
    in_file = recs.item_ids[np.bincount(recs.items, minlength=len(recs.item_ids)) > 0]
    return np.asarray(positions(fold.train.item_ids, in_file) >= 0)
