"""Better ranking often favours popular items. They are held back until lists lean no further than the model's did."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array
from recbias_cli.ranking.base import with_unknown
from recbias_cli.ranking.ranker import EMPTY

FIRST_PLACES = 3
POWERS = np.geomspace(0.01, 16, 32)
MARGIN = 2  # standard errors, for the sake of other users than those that it is set by


def restraint(train: Ratings, unfixed: Array, lists_under: Callable[[Array], Array]) -> Array:
    """A factor for each item, and last an unknown one. It is 1 unless lists lean further than the model's `own`.

    First the mean popularity is brought down, and then the blockbusters' share of the first places.
    """
    popularity = with_unknown(train.popularity, 0)
    blockbusters = with_unknown(train.blockbusters, False)
    relative = popularity * len(train.by_popularity) / len(train)

    def restrained(factors: Array, statistic: Array, places: int, base: Array) -> Array:
        def excess(factors: Array) -> Array:
            """For each user, over the model's own list."""
            new, old = (
                np.where(one == EMPTY, 0, statistic[one])[:, :places] for one in (lists_under(factors), unfixed)
            )
            return np.asarray(new.sum(axis=1) - old.sum(axis=1))

        def is_enough(power: float) -> bool:
            found = excess(factors * base**-power)
            return bool(found.mean() + MARGIN * found.std() / np.sqrt(len(found)) <= 0)

        if is_enough(0):
            return factors
        return np.asarray(factors * base ** -POWERS[bisect_left(POWERS[:-1], True, key=is_enough)])

    factors = restrained(np.ones(len(popularity)), popularity, unfixed.shape[1], 1 + relative / 4)
    return restrained(factors, blockbusters, FIRST_PLACES, 1 + 2 * blockbusters)
