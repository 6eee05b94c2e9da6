"""The k-nearest-neighbour average for many targets at once.

A target is an item (item-kNN) or a user (user-kNN). For each target, every possible neighbour gets
its rank by similarity. Among those in one list (a user's items, an item's raters), the k nearest
are the ones under some rank, and a binary search finds that rank for a tile of targets in step.
That needs no sort and no branch per prediction, and it breaks ties as Surprise does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recbias_cli.numerics import Array, Sparse, aligned_zeros, kernel

TILE = 128


@dataclass(frozen=True)
class Tile:
    """Neighbours x TILE targets: each positive similarity, and its rank for that target. The last row is nobody."""

    weights: Array
    ranks: Array
    targets: int


def tile_of(similarities: Array) -> Tile:
    """The tile for up to TILE rows of a similarity matrix."""
    targets, size = similarities.shape
    if targets > TILE:
        raise ValueError(f"a tile holds {TILE} targets")
    weights = aligned_zeros((size + 1, TILE), np.float32)
    ranks = aligned_zeros((size + 1, TILE), np.uint16 if size < 2**15 else np.uint32)
    ranks[:] = size
    # Sorting plain integers is much the fastest, so the index replaces a similarity's last bits.
    last_bits = (1 << size.bit_length()) - 1
    positive = np.where(similarities > 0, similarities, 0)
    order = np.sort(~(positive.view(np.int64) | last_bits) | np.arange(size)) & last_bits
    _fill(positive, order, weights, ranks)
    return Tile(weights, ranks, targets)


@kernel
def _fill(similarities: Array, orders: Array, weights: Array, ranks: Array) -> None:
    for target in range(len(orders)):
        row = similarities[target]
        order = orders[target]
        count = 0
        while count < len(order) and row[order[count]] > 0:  # settle what the lost bits decide
            neighbour = order[count]
            at = count
            while at and row[order[at - 1]] < row[neighbour]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = neighbour
            count += 1
        for rank in range(count):
            weights[order[rank], target] = row[order[rank]]
            ranks[order[rank], target] = rank


def neighbour_means(tile: Tile, lists: Sparse, k: int) -> Array:
    """Lists x targets: the weighted mean of a list's values over a target's k nearest; NaN if none."""
    if lists.shape[1] != len(tile.ranks) - 1:
        raise ValueError("the lists and the tile have different neighbours")
    values = lists.data.astype(np.float32, copy=False)
    whole = tile.ranks.dtype.type
    steps = (1 << np.arange(lists.shape[1].bit_length()))[::-1].astype(whole)
    most = whole(min(k, lists.shape[1]))
    return _means(lists.indptr, lists.indices, values, tile.weights, tile.ranks, steps, most)[:, : tile.targets]


@kernel
def _means(indptr: Array, indices: Array, values: Array, weights: Array, ranks: Array, steps: Array, k: Any) -> Array:
    nobody = len(ranks) - 1
    means = np.empty((len(indptr) - 1, TILE), np.float32)
    longest = np.diff(indptr).max()
    members = np.empty(longest + 4, np.uint32)
    gathered = np.zeros(longest + 4, np.float32)
    limit = np.empty(TILE, ranks.dtype)
    trial = np.empty(TILE, ranks.dtype)
    below = np.empty(TILE, ranks.dtype)
    total = np.empty(TILE, np.float32)
    weight = np.empty(TILE, np.float32)
    for row in range(len(means)):
        size = indptr[row + 1] - indptr[row]
        for at in range(size):
            members[at] = indices[indptr[row] + at]
            gathered[at] = values[indptr[row] + at]
        members[size : size + 4] = nobody  # they are taken four at a time, which spares loads and stores
        limit[:] = nobody if size <= k else 0
        for step in steps[: 0 if size <= k else len(steps)]:
            for lane in range(TILE):
                trial[lane] = limit[lane] + step
                below[lane] = 0
            for at in range(0, size, 4):
                a, b, c, d = members[at], members[at + 1], members[at + 2], members[at + 3]
                for lane in range(TILE):
                    bar = trial[lane]
                    below[lane] += (
                        (ranks[a, lane] < bar)
                        + (ranks[b, lane] < bar)
                        + (ranks[c, lane] < bar)
                        + (ranks[d, lane] < bar)
                    )
            for lane in range(TILE):
                limit[lane] = trial[lane] if below[lane] <= k else limit[lane]
        total[:] = weight[:] = 0
        for at in range(0, size, 2):
            a, b, of_a, of_b = members[at], members[at + 1], gathered[at], gathered[at + 1]
            for lane in range(TILE):
                near_a = weights[a, lane] * np.float32(ranks[a, lane] < limit[lane])
                near_b = weights[b, lane] * np.float32(ranks[b, lane] < limit[lane])
                total[lane] += near_a * of_a + near_b * of_b
                weight[lane] += near_a + near_b
        for lane in range(TILE):
            means[row, lane] = total[lane] / weight[lane]
    return means
