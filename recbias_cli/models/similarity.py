"""Surprise's similarity measures, a few rows at a time, so that no square matrix is ever held."""

import numpy as np

from recbias_cli.numerics import Array, Sparse, kernel

MEASURES = ("cosine", "pearson", "msd")


class Similarities:
    """The similarities between the rows of `ratings`, each over the columns that both have rated."""

    def __init__(self, ratings: Sparse, measure: str, min_support: int) -> None:
        self.parts = [(side.indptr, side.indices.view(np.uint32), side.data) for side in (ratings, ratings.T.tocsr())]
        self.size, self.measure, self.min_support = (ratings.shape[0], MEASURES.index(measure), max(1, min_support))

    def __len__(self) -> int:
        return int(self.size)

    def __getitem__(self, rows: Array) -> Array:
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.size:
            raise IndexError(rows)
        return _rows(rows.astype(np.int64), *self.parts[0], *self.parts[1], self.measure, self.min_support)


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
            if n < min_support:
                continue
            if measure == 2:
                similarities[index, other] = 1 / ((xx + yy - 2 * xy) / n + 1)
                continue
            if measure == 1:
                x, y = sums[other, 4], sums[other, 5]
                xy, xx, yy = n * xy - x * y, n * xx - x * x, n * yy - y * y
            if xx > 1e-12 * sums[other, 2] and yy > 1e-12 * sums[other, 3]:
                similarities[index, other] = xy / np.sqrt(xx * yy)
        similarities[index, row] = 1
    return similarities
