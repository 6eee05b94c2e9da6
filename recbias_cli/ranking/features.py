"""The facts about items from which `serving` makes a candidate's features."""

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, remembered
from recbias_cli.ranking import affinity
from recbias_cli.ranking.base import State, with_unknown
from recbias_cli.ranking.pricing import loved_shares

HALF_LIFE = 0.05  # of an interaction's part in the trend, as a share of all interactions


@remembered
def facts_of(train: Ratings, order_only: bool) -> State:
    """Counts are relative to the data's size, so that what is learnt on a part of it carries over to the whole."""
    numbers = {"usual_size": np.array(len(train) / np.count_nonzero(train.profile_sizes))}
    numbers["taste_limits"] = train.taste_limits
    per_item = {"ratings": with_unknown(train.popularity, 0), "popularity": _relative(train.popularity, train)}
    if not order_only:
        per_item["loved"] = np.log(loved_shares(train))
        per_item["trend"] = _trend(train) - per_item["popularity"]
        per_item["neighbours"], per_item["closeness"] = affinity.neighbours(train)
        per_item["vector"] = affinity.vectors(train)
    return State(per_item, numbers)


def _relative(counts: Array, train: Ratings) -> Array:
    """In logs, and against the mean of the rated items."""
    return np.asarray(np.log(with_unknown(counts * len(train.by_popularity) / counts.sum(), 0) + 0.05))


def _trend(train: Ratings) -> Array:
    """Popularity in which an interaction counts less, the more have come since."""
    return _relative(np.bincount(train.items, train.recency(HALF_LIFE), train.n_items), train)
