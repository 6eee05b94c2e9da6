"""How well an item goes with a user's history: by its neighbours, and by the direction of its vector.

Both tables are about items only. Whatever fewer than three users share stays out, so that they show nobody's basket.
They hold small whole numbers, so that they take little room and their sums are exact.
"""

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import sparse_dot
from recbias_cli.models.heaps import keep_best
from recbias_cli.numerics import Array, kernel, ratio, stream
from recbias_cli.serving import CONSTANTS
from recbias_cli.threads import in_threads

FEWEST_USERS = 3
NEIGHBOURS = 20
MOST_RATERS = 200  # that are looked at for an item's neighbours; this and the next bound the time
LONGEST_PROFILE = 2000
DIMENSIONS = 64
ITERATIONS = 4
PIECES = 16  # of the items, for the threads


def neighbours(train: Ratings) -> tuple[Array, Array]:
    """Each item's neighbours and their closeness, and a last row for an unknown item. Spare cells have closeness 0.

    Closeness is the cosine of two items' users, each of whom counts by 1 / sqrt(the size of their profile).
    """
    sizes = train.profile_sizes
    raters = train.select(sizes[train.users] <= LONGEST_PROFILE).pattern.T.tocsr()
    of_users = np.maximum(sizes, 1) ** -0.5
    of_items = (train.popularity + 1.0) ** -0.5
    nearest = np.full((train.n_items + 1, NEIGHBOURS), train.n_items, dtype=np.int32)
    closeness = np.zeros(nearest.shape)

    def fill(items: Array) -> None:
        ratings = raters.indptr, raters.indices, train.indptr, train.items
        _nearest(items, *ratings, of_users, of_items, nearest, closeness)

    in_threads(fill, np.array_split(np.arange(train.n_items), PIECES))
    scale = ratio(CONSTANTS["usual_closeness"] * np.count_nonzero(closeness), closeness.sum(), otherwise=0)
    return nearest, np.minimum(np.round(closeness * scale), 255).astype(np.uint8)


def vectors(train: Ratings) -> Array:
    """Each item's direction in the leading singular vectors of the scaled ratings; 0 for a rare or unknown item."""
    from scipy import linalg

    known = np.flatnonzero(train.popularity >= FEWEST_USERS)
    width = min(DIMENSIONS, len(known) // 4)
    found = np.zeros((train.n_items + 1, width), dtype=np.int8)
    if not width:
        return found
    weights = (train.profile_sizes[train.users] * (train.popularity[train.items] + 1.0)) ** -0.5
    matrix = sparse.csr_array(train.filled(weights.astype(np.float32))[:, known])
    transposed = matrix.T.tocsr()
    basis = stream(0, "item vectors").standard_normal((len(known), width), dtype=np.float32)

    def step(basis: Array) -> Array:
        return sparse_dot(transposed, sparse_dot(matrix, basis))

    for _ in range(ITERATIONS):  # cosines need only the subspace, which these steps approach
        basis = linalg.qr(step(step(basis)), mode="economic", check_finite=False)[0]
    found[known] = np.round(
        ratio(CONSTANTS["vector_length"] * basis, np.linalg.norm(basis, axis=1, keepdims=True), otherwise=0)
    )
    return found


@kernel
def affinities(
    candidates: Array, indptr: Array, owned: Array, nearest: Array, closeness: Array, directions: Array, scale: float
) -> Array:
    """What the plain loop in `serving` gives, several times faster. Empty places get 0."""
    found = np.zeros((3, *candidates.shape))
    reached = np.zeros(len(nearest), np.int32)
    is_owned = np.zeros(len(nearest), np.uint8)
    taste = np.zeros(directions.shape[1], np.int32)
    for user in range(len(candidates)):
        history = owned[indptr[user] : indptr[user + 1]]
        taste[:] = 0
        for item in history:
            is_owned[item] = 1
            for at in range(nearest.shape[1]):
                reached[np.uint32(nearest[item, at])] += closeness[item, at]
            for at in range(len(taste)):
                taste[at] += directions[item, at]
        length = max(1.0, np.sqrt(np.sum(taste.astype(np.float64) ** 2)))
        direction = np.rint(taste * (scale / length)).astype(np.int16)
        for place, item in enumerate(candidates[user]):
            if item < 0:
                continue
            near = 0
            product = np.int32(0)
            for at in range(nearest.shape[1]):
                near += closeness[item, at] * is_owned[np.uint32(nearest[item, at])]
            for at in range(len(taste)):
                product = np.int32(product + np.int32(direction[at]) * directions[item, at])
            found[0, user, place] = reached[item]
            found[1, user, place] = near
            found[2, user, place] = product
        for item in history:
            is_owned[item] = 0
            for other in nearest[item]:
                reached[other] = 0
    return found


@kernel
def _nearest(
    items: Array,
    raters_indptr: Array,
    raters: Array,
    indptr: Array,
    owned: Array,
    of_users: Array,
    of_items: Array,
    nearest: Array,
    closeness: Array,
) -> None:
    """An item with very many raters is judged by an evenly spaced sample of them."""
    sums = np.zeros(len(of_items))
    shared = np.zeros(len(of_items), np.int32)
    reached = np.empty(len(of_items) + 1, np.int32)
    for item in items:
        users = raters[raters_indptr[item] : raters_indptr[item + 1]]
        if len(users) < FEWEST_USERS:
            continue
        sample = users[:: 1 + (len(users) - 1) // MOST_RATERS]
        size = count = 0
        for user in sample:
            weight = of_users[user]
            for other in owned[indptr[user] : indptr[user + 1]].view(np.uint32):
                reached[size] = other
                size += shared[other] == 0
                shared[other] += 1
                sums[other] += weight
        scale = of_items[item] * len(users) / len(sample)
        for other in reached[:size]:
            if other != item and shared[other] >= FEWEST_USERS:
                count = keep_best(nearest[item], closeness[item], count, other, sums[other] * of_items[other] * scale)
            sums[other] = shared[other] = 0
