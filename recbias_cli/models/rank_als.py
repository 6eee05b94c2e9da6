"""RankALS (Takacs and Tikk 2012) with the long-tail penalties of Abdollahpouri et al. 2017.

With e_ui = p_u . q_i - r_ui (r is 0 where unrated) and m items, the objective is

    sum_u sum_{i rated by u} sum_j (e_ui - e_uj)^2  +  penalty
    lapdq:  lambda * tr(Q' L Q), L the Laplacian of 'i and j are both head, or both tail'
    score:  lambda / m * sum_u z_u sum_{i in head, j in tail} (p_u . (q_i - q_j))^2, z_u the profile's size

The user step is exact. In the item step every item moves to its own minimum given the others.
Each sum over pairs reduces to sums over the two groups, so no items x items matrix is needed.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import packed_outer, solve_packed, sparse_dot
from recbias_cli.models.base import Dial, FactorModel
from recbias_cli.numerics import Array, Rng
from recbias_cli.parameters import param

RIDGE = 1e-9  # relative to the matrices; keeps them invertible when there are more factors than data


@dataclass
class RankAls(FactorModel):
    """RankALS, with a penalty that brings tail items into the lists."""

    dials = (Dial("lambda", (1, 3, 10, 30)),)

    factors: int = param(10, "Latent factors.", 1, 500, search="4..64:log")
    sweeps: int = param(15, "Sweeps over users and items.", 1, 100_000)
    lambda_: float = param(0.0, "The weight of the long-tail penalty.", low=0)
    penalty: Literal["score", "lapdq"] = param("score", "On score gaps between head and tail, or as published.")

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        steps = Steps(train, **{self.penalty: self.lambda_})
        q = rng.normal(0, 0.1, (train.n_items, self.factors))
        for _ in range(self.sweeps):
            p = steps.users(q)
            q = steps.items(p, q)
        return p, q

    def memory(self, data: Ratings) -> float:
        return (data.n_users + data.n_items) * 32 * (self.factors + 1) ** 2 + 60 * len(data)


class Steps:
    def __init__(self, train: Ratings, score: float = 0, lapdq: float = 0) -> None:
        self.m = train.n_items
        self.score = score / train.n_items
        self.lapdq = lapdq
        self.rated = train.pattern
        self.ratings = train.pattern if train.implicit else train.matrix
        self.rated_by = self.rated.T.tocsr()
        self.ratings_by = self.ratings.T.tocsr()
        self.sizes = train.profile_sizes[:, None].astype(float)
        self.totals = np.asarray(self.ratings.sum(axis=1), dtype=float)[:, None]
        self.groups = train.head, ~train.head

    def users(self, q: Array) -> Array:
        """The P that minimises the objective for this Q."""
        total = q.sum(axis=0)
        of_rated = sparse_dot(self.rated, q)
        weighted = sparse_dot(self.ratings, q)
        head, tail = (q[group] for group in self.groups)
        across = np.outer(head.sum(axis=0), tail.sum(axis=0))
        gaps = len(tail) * head.T @ head + len(head) * tail.T @ tail - across - across.T
        rows, columns = np.tril_indices(q.shape[1])
        matrices = self.m * sparse_dot(self.rated, packed_outer(q))
        matrices += self.sizes * (q.T @ q + self.score * gaps)[rows, columns]
        matrices -= of_rated[:, rows] * total[columns] + of_rated[:, columns] * total[rows]
        return _solve(matrices, (self.m + self.sizes) * weighted - self.totals * (of_rated + total))

    def items(self, p: Array, q: Array) -> Array:
        """For each item, the vector that minimises the objective given P and the rest of Q."""
        rows, columns = np.tril_indices(q.shape[1])
        rater_grams = sparse_dot(self.rated_by, packed_outer(p))
        gram = p.T @ (self.sizes * p)
        rated_errors = np.sum(p * sparse_dot(self.rated, q), axis=1, keepdims=True) - self.totals
        all_errors = (p @ q.sum(axis=0))[:, None] - self.totals
        square = np.empty((self.m, q.shape[1], q.shape[1]))
        square[:, rows, columns] = square[:, columns, rows] = rater_grams
        half_gradient = self.m * np.einsum("ifg,ig->if", square, q) + q @ gram - (rated_errors * p).sum(axis=0)
        half_gradient -= sparse_dot(self.ratings_by, (self.m + self.sizes) * p) + sparse_dot(
            self.rated_by, all_errors * p
        )
        curvature = (self.m - 2) * rater_grams + gram[rows, columns]
        for group, other in (self.groups, self.groups[::-1]):
            half_gradient[group] += self.score * (other.sum() * q[group] - q[other].sum(axis=0)) @ gram
            half_gradient[group] += self.lapdq * (group.sum() * q[group] - q[group].sum(axis=0))
            curvature[group] += self.score * other.sum() * gram[rows, columns]
            curvature[group] += self.lapdq * (group.sum() - 1) * (rows == columns)
        return q - _solve(curvature, half_gradient)


def _solve(matrices: Array, right: Array) -> Array:
    ridge = RIDGE * np.abs(matrices).mean() + np.finfo(np.float32).tiny
    return solve_packed(matrices, np.full(right.shape[1], ridge), right)
