"""What users go on to choose from their lists. A hit is a listed item that is relevant in the test part."""

import numpy as np

from recbias_cli.metrics.concentration import gini_index
from recbias_cli.metrics.registry import metric
from recbias_cli.metrics.tally import Shown


@metric("Hits", "higher", "hits", "test", "accuracy")
def hits(shown: Shown) -> float:
    """How many places of all lists hold an item that their user went on to choose."""
    return int(shown.hits_by_item.sum())


@metric("Items hit", "higher", "items", "test")
def items_hit(shown: Shown) -> float:
    """How many different items get a hit. It grows with the test part, so compare it only on the same one."""
    return int(np.count_nonzero(shown.hits_by_item))


@metric("Tail hits", "higher", "hits", "test")
def tail_hits(shown: Shown) -> float:
    """How many hits are on items outside the head."""
    return int(shown.hits_by_item[~shown.train.head].sum())


@metric("Gini of hits", "lower", "0-1", "test")
def hit_gini(shown: Shown) -> float:
    """How unequally the hits are spread over the items: near 1 if a few get all of them."""
    return gini_index(shown.hits_by_item)
