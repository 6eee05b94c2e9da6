"""One list for pages of every length: a longer page starts with the shorter one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.base import Choice, Chooses, Pool
from recbias_cli.ranking.floors import Floors, promoted
from recbias_cli.ranking.ranker import EMPTY


@dataclass(frozen=True, eq=False)
class Pages:
    """What a fix adds to its re-ranker."""

    lengths: Sequence[int] = ()  # ascending. Without any, as in settings of version 2, each length has its own list
    keep_top: int = 0  # places that stay as the model had them
    floors: Floors | None = None

    def choose(self, chooses: Chooses, pool: Pool, n: int, nests: bool = False) -> Choice:
        """Each page adds the re-ranker's best for its own length. If that `nests`, it is asked only once."""
        if not self.lengths:
            return self._with_floors(chooses(n), pool)
        longest = self.lengths[-1]
        lengths = [*self.lengths, *range(2 * longest, min(n, pool.filled.shape[1]) + longest, longest)]
        fullest = chooses(lengths[-1])
        if nests and not (self.keep_top or self.floors):
            return Choice(fullest.places[:, :n], fullest.scores)
        places = Choice.of_the_model(pool, self.keep_top).places
        for length in lengths:
            choice = fullest if nests or length == lengths[-1] else chooses(length)
            places = _continued(
                places.astype(np.int32),
                choice.places.astype(np.int32),
                max(length, self.keep_top),
                pool.filled.shape[1],
            )
            if length == longest:
                places = self._with_floors(Choice(places), pool).places
        return Choice(places[:, :n], None if self.floors else fullest.scores)

    def _with_floors(self, choice: Choice, pool: Pool) -> Choice:
        return promoted(choice, self.floors.promotions(pool)) if self.floors else choice


@kernel
def _continued(start: Array, more: Array, length: int, depth: int) -> Array:
    """Each row of `start`, and then those of `more` that it lacks."""
    places, taken_by = np.full((len(start), min(length, depth)), EMPTY, np.int32), np.full(depth, -1)
    for user in range(len(start)):
        count = 0
        for place in np.concatenate((start[user], more[user])):
            if place != EMPTY and taken_by[place] != user and count < places.shape[1]:
                places[user, count] = place
                taken_by[place] = user
                count += 1
    return places
