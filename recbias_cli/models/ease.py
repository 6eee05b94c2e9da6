"""EASE (Steck 2019), with the normalisations of Park et al. 2025."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.models.algebra import Parts, parts_of, sparse_dot
from recbias_cli.models.base import DIVERGED, Dial, Model
from recbias_cli.numerics import Array, Rng, Sparse, blocks, kernel
from recbias_cli.parameters import param
from recbias_cli.threads import in_threads

TILE = 512
FEW_TILES = 10
LARGEST_DOUBLE = 12_000  # rows of a matrix that is inverted in double precision


@dataclass
class Ease(Model):
    """EASE (Steck 2019): a linear autoencoder with a zero diagonal, in closed form.

    With n the items' and d the users' counts, P = (X' diag(d^-beta) X + diag(lambda + n p / (1 - p)))^-1, p being
    the dropout. The weight from item i to another item j is n_i^alpha (-P_ij / P_jj) n_j^-gamma.

    With fewer users than items, it inverts a matrix of users x users in P's place (the Woodbury identity).
    """

    is_random = False
    dials = (Dial("lambda", (200, 50, 15, 5)), Dial("gamma", (0.05, 0.1, 0.2, 0.4)))
    effort = 2
    threaded = True

    lambda_: float = param(500.0, "The L2 penalty.", low=0.001, search="5..5000:log")
    alpha: float = param(0.0, "A profile's item counts by its popularity to this power.", -2, 2, search="-0.5..0.5")
    beta: float = param(0.0, "A user counts by their profile's size to minus this power.", 0, 2, search="0.0..0.6")
    gamma: float = param(0.0, "A score is divided by the item's popularity to this power.", -2, 2, search="-0.1..0.7")
    dropout: float = param(0.0, "Adds a penalty that grows with the item's popularity.", 0, 0.99, search="0.0..0.6")

    def fit(self, train: Ratings, rng: Rng) -> None:
        counts = train.popularity.astype(float)
        self.penalties = self.lambda_ + counts * self.dropout / (1 - self.dropout)
        self.user_weights = train.profile_sizes ** (-self.beta / 2)
        self.profiles = train.filled((counts**self.alpha)[train.items])
        self.by_users = train.n_users < train.n_items
        if self.by_users:
            # With Z = diag(user_weights) X diag(penalties)^-1/2, and K = ZZ' + I, P = Λ^-1/2 (I - Z' K^-1 Z) Λ^-1/2.
            scaled = train.filled(self.user_weights[train.users] / np.sqrt(self.penalties)[train.items])
            self.inverse = _inverse_gram(scaled, np.ones(train.n_users))
            self.raters = scaled.T.tocsr()
            explained = _quadratic_forms(*parts_of(self.raters), self.inverse)
            self.item_scale = np.sqrt(self.penalties) / (1 - explained) * counts**-self.gamma
            self.seen_scale = counts**-self.gamma
        else:
            weights = _inverse_gram(train.filled(self.user_weights[train.users]).T.tocsr(), self.penalties)
            diagonal = weights.diagonal().astype(np.float32)
            self.weights = weights.astype(np.float32, copy=False)
            self.weights /= -diagonal * (counts**self.gamma).astype(np.float32)
            np.fill_diagonal(self.weights, 0)

    def score(self, users: Array) -> Array:
        profiles = self.profiles[users]
        if not self.by_users:
            return sparse_dot(profiles, self.weights)
        # x B = x - x P / diag(P)
        if self.alpha:
            whitened = profiles.multiply(self.penalties**-0.5).tocsr()
            mixed = (whitened @ self.raters).toarray().astype(self.inverse.dtype) @ self.inverse
            residuals = whitened.toarray() - sparse_dot(self.raters, mixed.T).T
        else:  # the profile is then a row of Z, and Z (I - Z' K^-1 Z) = K^-1 Z
            residuals = sparse_dot(self.raters, self.inverse[users].T).T / self.user_weights[users, None]
        scores = np.multiply(residuals, -self.item_scale, dtype=np.float32, order="C")
        seen = profiles.tocoo()
        scores[seen.row, seen.col] += seen.data * self.seen_scale[seen.col]
        return np.asarray(scores)

    def memory(self, data: Ratings) -> float:
        size = min(data.n_users, data.n_items)
        return (12 if size <= LARGEST_DOUBLE else 4) * size**2 + 64 * TILE * size + 60 * len(data)

    def seconds(self, data: Ratings) -> float:
        size = min(data.n_users, data.n_items)
        return super().seconds(data) + size**3 * (2e-11 if size <= LARGEST_DOUBLE else 1e-11)


def _inverse_gram(rows: Sparse, diagonal: Array) -> Array:
    """(rows rows' + diag(diagonal))^-1"""
    size = rows.shape[0]
    columns = rows.T.tocsr()
    matrix = np.zeros((size, size), dtype=np.float64 if size <= LARGEST_DOUBLE else np.float32)

    def fill(block: slice) -> None:
        _lower_gram(block.start, parts_of(rows), parts_of(columns), matrix[block])

    in_threads(fill, blocks(size, size))
    np.fill_diagonal(matrix, matrix.diagonal() + diagonal)
    try:
        invert_in_place(matrix)
    except np.linalg.LinAlgError:
        raise ModelError(DIVERGED) from None
    return matrix


def invert_in_place(matrix: Array) -> None:
    """Of a positive definite matrix, from its lower triangle.

    LAPACK's result depends on the number of its threads, so it gets one. A large matrix is worth all cores, and is
    inverted by the sweep operator on tiles.
    """
    tiles = [slice(start, min(start + TILE, len(matrix))) for start in range(0, len(matrix), TILE)]
    if len(tiles) <= FEW_TILES:
        _invert_by_lapack(matrix)
    else:
        for pivot in tiles:
            _sweep(matrix, pivot, tiles)
        matrix *= -1
    for tile in tiles:
        matrix[tile, tile] = np.tril(matrix[tile, tile]) + np.tril(matrix[tile, tile], -1).T
        matrix[: tile.start, tile] = matrix[tile, : tile.start].T


def _invert_by_lapack(matrix: Array) -> None:
    from scipy.linalg import cholesky, get_lapack_funcs

    with threadpool_limits(1):  # the transpose is in Fortran's order, so both steps work in place
        factor = cholesky(matrix.T, overwrite_a=True, check_finite=False)
        matrix.T[:] = get_lapack_funcs("potri", [factor])(factor, overwrite_c=True)[0]


def _sweep(matrix: Array, pivot: slice, tiles: list[slice]) -> None:
    column = np.concatenate([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
    root = np.linalg.inv(np.linalg.cholesky(column[pivot].astype(float))).astype(matrix.dtype)
    whitened = np.concatenate(in_threads(lambda tile: column[tile] @ root.T, tiles))

    def update(tile: slice) -> None:
        for start in range(0, tile.stop, 4 * TILE):  # pieces that stay in the processor's cache
            part = slice(start, min(start + 4 * TILE, tile.stop))
            matrix[tile, part] -= whitened[tile] @ whitened[part].T
        column[tile] = whitened[tile] @ root

    in_threads(update, [tile for tile in reversed(tiles) if tile != pivot])
    matrix[pivot, : pivot.start] = column[: pivot.start].T
    matrix[pivot.stop :, pivot] = column[pivot.stop :]
    matrix[pivot, pivot] = -root.T @ root


@kernel
def _lower_gram(first: int, rows: Parts, columns: Parts, out: Array) -> None:
    """The rows of the product from `first` on, as far as the diagonal. `columns` has its indices in order."""
    starts, rated, values = rows
    column_starts, others, other_values = columns
    for row in range(first, first + len(out)):
        sums = np.zeros(row + 1)
        for at in range(starts[row], starts[row + 1]):
            for place in range(np.uint64(column_starts[rated[at]]), np.uint64(column_starts[rated[at] + 1])):
                if others[place] > row:
                    break
                sums[np.uint32(others[place])] += values[at] * other_values[place]
        out[row - first, : row + 1] = sums


@kernel
def _quadratic_forms(indptr: Array, indices: Array, values: Array, matrix: Array) -> Array:
    """z' matrix z for each sparse row z."""
    forms = np.zeros(len(indptr) - 1)
    for row in range(len(forms)):
        for first in range(indptr[row], indptr[row + 1]):
            line = matrix[indices[first]]
            total = 0.0
            for second in range(indptr[row], indptr[row + 1]):
                total += line[indices[second]] * values[second]
            forms[row] += values[first] * total
    return forms
