"""The sparse products and small solves that several models share."""

import numpy as np

from recbias_cli.numerics import Array, Sparse, blocks, kernel
from recbias_cli.threads import in_threads

Parts = tuple[Array, Array, Array]  # of a CSR array, for a kernel: indptr, indices and data


def parts_of(matrix: Sparse) -> Parts:
    return matrix.indptr, matrix.indices, matrix.data


def sparse_dot(rows: Sparse, dense: Array) -> Array:
    """`rows @ dense` in the precision of `dense`; with SIMD, several times faster than SciPy's."""
    if rows.shape[1] != len(dense):
        raise ValueError(f"cannot multiply {rows.shape} by {dense.shape}")
    weights = rows.data.astype(dense.dtype, copy=False)
    indices = rows.indices.view(f"u{rows.indices.itemsize}")
    dense = np.ascontiguousarray(dense)
    product = np.zeros((rows.shape[0], dense.shape[1]), dense.dtype)

    def fill(block: slice) -> None:
        _sparse_dot(rows.indptr[block.start : block.stop + 1], indices, weights, dense, product[block])

    in_threads(fill, blocks(len(product), rows.nnz * dense.shape[1] // max(1, len(product))))
    return product


@kernel
def _sparse_dot(indptr: Array, indices: Array, weights: Array, dense: Array, product: Array) -> None:
    for row in range(len(product)):
        at = indptr[row]
        end = indptr[row + 1]
        while at + 8 <= end:  # eight rows a pass spare loads and stores of the total
            a, b, c, d, e, f, g, h = indices[at : at + 8]
            wa, wb, wc, wd, we, wf, wg, wh = weights[at : at + 8]
            for k in range(dense.shape[1]):
                first = wa * dense[a, k] + wb * dense[b, k] + wc * dense[c, k] + wd * dense[d, k]
                product[row, k] += first + we * dense[e, k] + wf * dense[f, k] + wg * dense[g, k] + wh * dense[h, k]
            at += 8
        for rest in range(at, end):
            a = indices[rest]
            wa = weights[rest]
            for k in range(dense.shape[1]):
                product[row, k] += wa * dense[a, k]


def packed_outer(vectors: Array) -> Array:
    """The lower triangle of each row's outer product, row by row."""
    rows, columns = np.tril_indices(vectors.shape[1])
    return np.ascontiguousarray(vectors[:, rows] * vectors[:, columns])


def solve_packed(matrices: Array, diagonal: Array, right: Array, noise: Array | None = None) -> Array:
    """For each row, x with (A + diag(diagonal)) x = right, A being packed and positive definite.

    With standard normal `noise`, a draw from the Gaussian with that mean and precision instead.
    """
    count, size = right.shape
    noise = np.zeros(right.shape) if noise is None else noise
    if matrices.shape != (count, size * (size + 1) // 2) or diagonal.shape != (size,) or noise.shape != right.shape:
        raise ValueError("the matrices do not match the right-hand sides")
    # With the systems along the last axis, SIMD solves many at once.
    packed, solution, shocks = (np.array(array.T, dtype=np.float64, order="C") for array in (matrices, right, noise))
    _cholesky_solve(packed, diagonal, solution, shocks)
    return np.ascontiguousarray(solution.T)


@kernel
def _subtract_product(target: Array, first: Array, second: Array) -> None:
    for at in range(len(target)):
        target[at] -= first[at] * second[at]


@kernel
def _cholesky_solve(packed: Array, diagonal: Array, x: Array, noise: Array) -> None:
    size = len(x)
    for i in range(size):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            above = j * (j + 1) // 2
            cell = packed[row + j]
            pivot = packed[above + j]
            for k in range(j):
                _subtract_product(cell, packed[row + k], packed[above + k])
            for at in range(len(cell)):  # the factor's diagonal is kept inverted
                cell[at] = 1 / np.sqrt(cell[at] + diagonal[i]) if i == j else cell[at] * pivot[at]
        for k in range(i):
            _subtract_product(x[i], packed[row + k], x[k])
        x[i] *= packed[row + i]
    x += noise
    for i in range(size - 1, -1, -1):
        row = i * (i + 1) // 2
        x[i] *= packed[row + i]
        for k in range(i):
            _subtract_product(x[k], packed[row + k], x[i])
