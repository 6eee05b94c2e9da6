"""What a metric of exposure sees. Lists give it, and so does a log of what was shown, so it is written once."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.shown import Protocol, ShownLists
from recbias_cli.numerics import Array, ratio


@dataclass(frozen=True, eq=False)
class Tally:
    """Counts for each item, from a part of a log. A click is a hit."""

    train: Ratings  # the catalogue, and what says how popular an item is
    protocol: Protocol
    n_lists: float
    exposure: Array
    hits_by_item: Array
    top_exposure: Array  # in the first places
    weighted_exposure: Array

    def list_mean(self, of_items: Array) -> Array:
        return _mean(of_items, self.exposure)

    def weighted_mean(self, of_items: Array) -> Array:
        return _mean(of_items, self.weighted_exposure)

    def top_mean(self, of_items: Array) -> Array:
        return _mean(of_items, self.top_exposure)


Shown = ShownLists | Tally  # a mean is one for each list of the first, and one over all showings of the second


def _mean(of_items: Array, counts: Array) -> Array:
    return ratio(np.dot(of_items.astype(float), counts), counts.sum())
