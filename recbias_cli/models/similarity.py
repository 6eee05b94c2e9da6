"""Surprise's similarity measures, a few rows at a time, so that no square matrix is ever held."""

import numpy as np

from recbias_cli.models.algebra import sparse_dot
from recbias_cli.numerics import Array, Sparse, kernel

MEASURES = ("cosine", "pearson", "msd")
SIMD_GAIN = 15  # roughly how many pairs of ratings a product handles in the time that a visit takes for one
MOST_COLUMNS = 8000  # of a dense block that stays in the processor's cache


class Similarities:
    """The similarities between the rows of `ratings`, each over the columns that both have rated.

    They follow from six sums. These come from visiting the co-ratings or, where that is faster, from matrix products.
    """

    def __init__(self, ratings: Sparse, measure: str, min_support: int) -> None:
        self.size = ratings.shape[0]
        self.measure = MEASURES.index(measure)
        self.min_support = max(1, min_support)
        self.by_products = _suits_products(ratings)
        if self.by_products:
            self.powers = [ratings.astype(np.float32) for _ in range(3)]
            for exponent, power in enumerate(self.powers):
                power.data **= exponent
        else:
            sides = ratings, ratings.T.tocsr()
            self.parts = [(side.indptr, side.indices.view(np.uint32), side.data) for side in sides]

    def __len__(self) -> int:
        return int(self.size)

    def __getitem__(self, rows: Array) -> Array:
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.size:
            raise IndexError(rows)
        if self.by_products:
            similarities = self._from_products(rows)
        else:
            similarities = _rows(rows.astype(np.int64), *self.parts[0], *self.parts[1], self.measure, self.min_support)
        similarities[np.arange(len(rows)), rows] = 1
        return similarities

    def _from_products(self, rows: Array) -> Array:
        dense = [power[rows].T.toarray(order="C") for power in self.powers]
        exponents = (0, 0), (1, 1), (2, 0), (0, 2), (1, 0), (0, 1)  # of x and y in each sum
        sums = tuple(sparse_dot(self.powers[of_y], dense[of_x]).ravel() for of_x, of_y in exponents)
        flat = _from_sums(sums, self.measure, self.min_support)
        return np.ascontiguousarray(flat.reshape(self.size, len(rows)).T)


def _suits_products(ratings: Sparse) -> bool:
    """Whether many columns are shared, and single precision holds every sum exactly, as it does for half stars."""
    size, columns = ratings.shape
    co_ratings = np.sum(np.bincount(ratings.indices).astype(float) ** 2)
    if columns > MOST_COLUMNS or SIMD_GAIN * co_ratings <= ratings.nnz * size:
        return False
    halves = 2.0 * ratings.data
    return bool((halves == np.round(halves)).all() and np.max(halves**2) * columns < 2**24)


@kernel
def _similarity(n: float, xy: float, xx: float, yy: float, x: float, y: float, measure: int, min_support: int) -> float:
    """From the sums over two rows' co-ratings, x being the ratings of the one and y those of the other."""
    if measure == 2:
        return 1 / ((xx + yy - 2 * xy) / n + 1) if n >= min_support else 0.0
    least_xx, least_yy = 1e-12 * xx, 1e-12 * yy
    if measure == 1:
        xy, xx, yy = n * xy - x * y, n * xx - x * x, n * yy - y * y
    cosine: float = xy / np.sqrt(xx * yy)
    return cosine if (n >= min_support) & (xx > least_xx) & (yy > least_yy) else 0.0


@kernel
def _from_sums(sums: tuple[Array, ...], measure: int, min_support: int) -> Array:
    n, xy, xx, yy, x, y = sums
    similarities, wide = np.empty(len(n)), np.float64
    for at in range(len(n)):
        similarities[at] = _similarity(
            wide(n[at]), wide(xy[at]), wide(xx[at]), wide(yy[at]), wide(x[at]), wide(y[at]), measure, min_support
        )
    return similarities


@kernel
def _rows(
    rows: Array,
    indptr: Array,
    columns: Array,
    values: Array,
    column_indptr: Array,
    column_rows: Array,
    column_values: Array,
    measure: int,
    min_support: int,
) -> Array:
    size = len(indptr) - 1
    similarities, sums = np.zeros((len(rows), size)), np.empty((size, 6))
    for index, row in enumerate(rows):
        sums[:] = 0
        for at in range(indptr[row], indptr[row + 1]):
            x, start, end = values[at], column_indptr[columns[at]], column_indptr[columns[at] + 1]
            others, ratings = column_rows[start:end], column_values[start:end]
            for other_at in range(len(others)):
                other, y = others[other_at], ratings[other_at]
                sums[other, 0] += 1
                sums[other, 1] += x * y
                sums[other, 2] += x * x
                sums[other, 3] += y * y
                if measure == 1:
                    sums[other, 4] += x
                    sums[other, 5] += y
        for other in range(size):
            n, xy, xx, yy = sums[other, 0], sums[other, 1], sums[other, 2], sums[other, 3]
            if n >= min_support:
                x, y = sums[other, 4], sums[other, 5]
                similarities[index, other] = _similarity(n, xy, xx, yy, x, y, measure, min_support)
    return similarities
