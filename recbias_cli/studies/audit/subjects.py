"""The lists that an audit measures, from files and from algorithms, and what is odd about them."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.metrics.run import Fold
from recbias_cli.numerics import Array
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
class Subject:
    """One model's lists. Its fold also has any items that only they hold."""

    fold: Fold
    placed: Placed

    @property
    def expected(self) -> Array:
        """The users who should have a list."""
        fold = self.fold
        return fold.with_history(fold.tested_users if len(fold.test) else np.arange(fold.train.n_users))

    @property
    def expected_users(self) -> int:
        return len(self.expected)

    @property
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
