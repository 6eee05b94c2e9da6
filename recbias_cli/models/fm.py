"""Rendle's factorisation machine on user and item ids: r_ui = w_0 + w_u + w_i + v_u . v_i.

Given the items, each user's (w, v) is an independent ridge regression, and the reverse. So a sweep
is two batches of small solves; for MCMC, of draws from the same Gaussians.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import packed_outer, solve_packed, sparse_dot
from recbias_cli.models.base import Dial, FactorModel, with_biases
from recbias_cli.numerics import Array, Rng, Sparse
from recbias_cli.parameters import param


class FmParameters:
    """The parameters: `intercept`, and a row (w, v) for each user in `sides[0]` and item in `sides[1]`."""

    def __init__(self, train: Ratings, factors: int, spread: float, rng: Rng) -> None:
        centred = train.filled((train.values - train.mean).astype(np.float32))
        self.ratings = centred, centred.T.tocsr()
        self.patterns: tuple[Sparse, Sparse] = train.pattern, train.pattern.T.tocsr()
        self.mean = train.mean
        self.count = len(train)
        self.squares = float(np.sum((train.values - train.mean) ** 2))
        self.intercept = 0.0  # beyond the mean
        self.sides = [rng.normal(0, spread, (count, factors + 1)) for count in centred.shape]
        for side in self.sides:
            side[:, 0] = 0
        self.error_sum = 0.0
        self.squared_error = self.squares

    def sweep(self, penalty: Array, centre: Array, precision: float = 1, rng: Rng | None = None) -> None:
        """Solve for, or with `rng` draw, the users, the items and the intercept under a Gaussian prior."""
        for side in (0, 1):
            gram, right, offsets = self._normal_equations(side)
            noise = None if rng is None else rng.standard_normal(right.shape) / np.sqrt(precision)
            self.sides[side] = solve_packed(gram, penalty / precision, right + penalty / precision * centre, noise)
        self._measure(gram, right, offsets)
        shift = self.error_sum / self.count + (0 if rng is None else rng.normal() / np.sqrt(precision * self.count))
        self.intercept += shift
        self.squared_error += shift * (shift * self.count - 2 * self.error_sum)

    def vectors(self) -> tuple[Array, Array]:
        users, items = self.sides
        return with_biases(users[:, 1:], items[:, 1:], self.mean + self.intercept + users[:, 0], items[:, 0])

    def _normal_equations(self, side: int) -> tuple[Array, Array, Array]:
        features = self.sides[1 - side].astype(np.float32)
        offsets = features[:, 0] + np.float32(self.intercept)
        features[:, 0] = 1
        width = features.shape[1]
        sums = sparse_dot(self.patterns[side], np.hstack([packed_outer(features), offsets[:, None] * features]))
        return sums[:, :-width], sparse_dot(self.ratings[side], features) - sums[:, -width:], offsets

    def _measure(self, gram: Array, right: Array, offsets: Array) -> None:
        """The errors' sum and squared sum, from the items' normal equations: no pass over the ratings."""
        items = self.sides[1]
        rows, columns = np.tril_indices(self.sides[1].shape[1])
        sizes = np.diff(self.ratings[0].indptr)
        user_sums = np.add.reduceat(self.ratings[0].data, self.ratings[0].indptr[:-1])
        targets = self.squares + np.sum(offsets * (sizes * offsets - 2 * user_sums), dtype=float)
        fitted = (packed_outer(items) * gram).sum(axis=0) @ np.where(rows == columns, 1, 2)
        self.squared_error = float(targets - 2 * np.sum(items * right) + fitted)
        self.error_sum = float(right[:, 0].sum(dtype=float) - np.sum(gram[:, columns == 0] * items))


@dataclass
class FactorisationMachine(FactorModel):
    needs = "ratings"
    threaded = True

    factors: int = param(8, "Latent factors.", 1, 500, search="2..32:log")
    sweeps: int = param(50, "Sweeps over users and items.", 1, 100_000)
    spread: float = param(0.3, "The standard deviation of the first factors.", low=0)

    def memory(self, data: Ratings) -> float:
        return (data.n_users + data.n_items) * 14 * (self.factors + 3) ** 2 + 50 * len(data)


@dataclass
class FmAls(FactorisationMachine):
    """A factorisation machine fitted by alternating least squares."""

    dials = (Dial("lambda", (10, 5, 2, 1, 0.5)),)

    lambda_: float = param(15.0, "The L2 penalty.", low=0.001, search="0.5..100:log")

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        state = FmParameters(train, self.factors, self.spread, rng)
        for _ in range(self.sweeps):
            state.sweep(np.full(self.factors + 1, self.lambda_), np.zeros(self.factors + 1))
        return state.vectors()


@dataclass
class FmMcmc(FactorisationMachine):
    """A factorisation machine fitted by Gibbs sampling.

    Rendle 2012's hyperpriors, all at 1 (means at 0), with users and items in one group.
    """

    burn_in: int = param(5, "Sweeps left out of the average.", low=0)
    average: bool = param(True, "The posterior mean; false keeps the last draw, as the 2015 paper did.")

    @property
    def draws_kept(self) -> int:
        return max(1, self.sweeps - self.burn_in) if self.average else 1

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        users, items = zip(*deque(self._draws(train, rng), maxlen=self.draws_kept), strict=True)
        return np.hstack(users) / len(users), np.hstack(items)

    def _draws(self, train: Ratings, rng: Rng) -> Iterator[tuple[Array, Array]]:
        state = FmParameters(train, self.factors, self.spread, rng)
        centre = np.zeros(self.factors + 1)
        for _ in range(self.sweeps):
            weights = np.vstack(state.sides)
            precision = rng.gamma((1 + state.count) / 2, 2 / (1 + max(0, state.squared_error)))
            penalty = rng.gamma(len(weights) / 2 + 1, 2 / (1 + centre**2 + ((weights - centre) ** 2).sum(axis=0)))
            centre = rng.normal(weights.sum(axis=0) / (len(weights) + 1), (penalty * (len(weights) + 1)) ** -0.5)
            state.sweep(penalty, centre, precision, rng)
            yield state.vectors()

    def memory(self, data: Ratings) -> float:
        return super().memory(data) + 28 * self.draws_kept * (self.factors + 2) * (data.n_users + data.n_items)
