"""Surprise's similarity measures, a few rows at a time, so that no square matrix is ever held."""

import numpy as np

from recbias_cli.numerics import Array, Sparse, aligned_zeros, kernel, padded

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
        self.ratings = ratings.astype(np.float32) if self.by_products else ratings
        sides = [self.ratings] if self.by_products else [ratings, ratings.T.tocsr()]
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
        dense = aligned_zeros((self.ratings.shape[1], padded(len(rows))), np.float32)
        dense[:, : len(rows)] = self.ratings[rows].T.toarray()
        found = _products(dense, *self.parts[0], self.measure, self.min_support)
        return np.ascontiguousarray(found[:, : len(rows)].T)


def _suits_products(ratings: Sparse) -> bool:
    """Whether many columns are shared, and single precision holds every sum exactly, as for half stars without 0."""
    size, columns = ratings.shape
    co_ratings = np.sum(np.bincount(ratings.indices).astype(float) ** 2)
    if columns > MOST_COLUMNS or SIMD_GAIN * co_ratings <= ratings.nnz * size:
        return False
    halves = 2.0 * ratings.data
    return bool(halves.all() and (halves == np.round(halves)).all() and np.max(halves**2) * columns < 2**24)


@kernel
def _similarity(n: float, xy: float, xx: float, yy: float, x: float, y: float, measure: int, min_support: int) -> float:
    """From the sums over two rows' co-ratings, x being the ratings of the one and y those of the other."""
    if measure == 2:
        return 1 / ((xx + yy - 2 * xy) / n + 1) if n >= min_support else 0.0
    least_xx = 1e-12 * xx
    least_yy = 1e-12 * yy
    if measure == 1:
        xy, xx, yy = n * xy - x * y, n * xx - x * x, n * yy - y * y
    cosine: float = xy / np.sqrt(xx * yy)
    return cosine if (n >= min_support) & (xx > least_xx) & (yy > least_yy) else 0.0


@kernel
def _products(dense: Array, indptr: Array, columns: Array, values: Array, measure: int, min_support: int) -> Array:
    """Every row's similarity to each column of `dense`, where 0 is no rating."""
    width = dense.shape[1]
    zero = np.float32(0)
    wide = np.float64
    similarities = np.empty((len(indptr) - 1, width))
    n, xy, xx = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    yy, x, y = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(similarities)):
        n[:] = xy[:] = xx[:] = yy[:] = x[:] = y[:] = 0
        last = indptr[row + 1] - 1
        for at in range(indptr[row], last + 1, 2):  # two ratings a pass spare loads and stores of the sums
            a = columns[at]
            b = columns[min(at + 1, last)]
            y_a = values[at]
            y_b = values[min(at + 1, last)]
            has_b = np.float32(at < last)
            for lane in range(width):
                x_a = dense[a, lane]
                x_b = dense[b, lane] * has_b
                shared_a = y_a if x_a != zero else zero
                shared_b = y_b if x_b != zero else zero
                n[lane] += np.float32(x_a != zero) + np.float32(x_b != zero)
                xy[lane] += x_a * y_a + x_b * y_b
                xx[lane] += x_a * x_a + x_b * x_b
                yy[lane] += shared_a * y_a + shared_b * y_b
                x[lane] += x_a + x_b
                y[lane] += shared_a + shared_b
        for lane in range(width):
            sums = wide(n[lane]), wide(xy[lane]), wide(xx[lane]), wide(yy[lane]), wide(x[lane]), wide(y[lane])
            similarities[row, lane] = _similarity(*sums, measure, min_support)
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
    similarities = np.zeros((len(rows), size))
    sums = np.empty((size, 6))
    for index, row in enumerate(rows):
        sums[:] = 0
        for at in range(indptr[row], indptr[row + 1]):
            x = values[at]
            start = column_indptr[columns[at]]
            end = column_indptr[columns[at] + 1]
            others = column_rows[start:end]
            ratings = column_values[start:end]
            for other_at in range(len(others)):
                other = others[other_at]
                y = ratings[other_at]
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
                x = sums[other, 4]
                y = sums[other, 5]
                similarities[index, other] = _similarity(n, xy, xx, yy, x, y, measure, min_support)
    return similarities
