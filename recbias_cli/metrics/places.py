"""What stands where in the lists. The first places are seen most."""

import numpy as np
import pandas as pd

from recbias_cli.metrics.concentration import gini_index
from recbias_cli.metrics.registry import metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.tally import Shown
from recbias_cli.numerics import Array, ratio


@metric("Weighted Gini", "lower", "0-1")
def weighted_gini(shown: Shown) -> float:
    """gini, with each showing weighted by the attention that its place gets."""
    return gini_index(shown.weighted_exposure)


@metric("Weighted tail share", "higher", "share")
def weighted_tail_share(shown: Shown) -> Array:
    """tail_share, with each place weighted by its attention."""
    return shown.weighted_mean(~shown.train.head)


@metric("Weighted popularity", "lower", "ratings per item")
def weighted_popularity(shown: Shown) -> Array:
    """avg_popularity, with each place weighted by its attention."""
    return shown.weighted_mean(shown.train.popularity)


@metric("Blockbusters on top", "lower", "share")
def top_blockbusters(shown: Shown) -> Array:
    """The share of a list's first three places that hold one of the most popular 1% of the items."""
    return shown.top_mean(shown.train.blockbusters)


def by_place(shown: ShownLists) -> pd.DataFrame:
    """A row for each place. Its figures are over the lists that have an item there."""
    train = shown.train
    showings = shown.filled.sum(axis=0)

    def mean(of_items: Array) -> Array:
        return ratio(np.sum(of_items[shown.lists] * shown.filled, axis=0), showings)

    columns = {"place": np.arange(len(showings)) + 1, "showings": showings}
    if len(shown.fold.test):
        columns["hits"] = shown.hits.sum(axis=0)
        columns["hit_rate"] = ratio(columns["hits"], showings)
    columns["avg_popularity"] = mean(train.popularity)
    columns["blockbuster_share"] = mean(train.blockbusters)
    columns["tail_share"] = mean(~train.head)
    return pd.DataFrame(columns)
