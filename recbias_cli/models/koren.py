"""Koren's factorised item-item model (Koren 2010, 'Factor in the neighbors')."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import sparse_dot
from recbias_cli.models.base import FactorModel, with_biases
from recbias_cli.numerics import Array, Rng, kernel
from recbias_cli.parameters import param

ITEM_SHRINKAGE = 25  # of the fixed baselines, as in Koren's paper
USER_SHRINKAGE = 10


@dataclass
class KorenMF(FactorModel):
    """Koren's factorised item-item model (asymmetric SVD).

    r_ui = mean + b_u + b_i + q_i . p_u, where p_u = sum_j ((r_uj - b_uj) x_j + y_j) / sqrt(profile size)
    and b_uj is a fixed baseline. For each user in turn, q and the biases step after every rating,
    and x and y step once with the summed gradient, so an epoch is linear in the ratings.
    """

    needs = "ratings"

    factors: int = param(100, "Latent factors.", 1, 10_000, search="8..256:log")
    epochs: int = param(20, "Passes over the ratings.", 1, 100_000)
    rate: float = param(0.002, "The learning rate.", low=0, search="0.0005..0.01:log")
    penalty: float = param(0.04, "The L2 penalty.", low=0, search="0.005..0.2:log")
    spread: float = param(0.01, "The standard deviation of the first factors.", low=0)

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        centred = train.values - train.mean
        item_bias = np.bincount(train.items, centred) / (train.popularity + ITEM_SHRINKAGE)
        user_bias = np.bincount(train.users, centred - item_bias[train.items]) / (train.profile_sizes + USER_SHRINKAGE)
        residuals = (centred - user_bias[train.users] - item_bias[train.items]).astype(np.float32)
        qxy = rng.normal(0, self.spread, (3, train.n_items, self.factors)).astype(np.float32)
        ratings = train.indptr, train.items, centred, residuals
        for _ in range(self.epochs):
            order = rng.permutation(train.n_users)
            _epoch(order, *ratings, user_bias, item_bias, qxy, np.float32(self.rate), np.float32(self.penalty))
        q, x, y = qxy
        sums = sparse_dot(train.filled(residuals), x) + sparse_dot(train.pattern, y)
        return with_biases(sums / np.sqrt(train.profile_sizes)[:, None], q, train.mean + user_bias, item_bias)


@kernel
def _epoch(
    order: Array,
    indptr: Array,
    items: Array,
    centred: Array,
    residuals: Array,
    user_bias: Array,
    item_bias: Array,
    qxy: Array,
    rate: np.float32,
    penalty: np.float32,
) -> None:
    q, x, y = qxy[0], qxy[1], qxy[2]
    factors = q.shape[1]
    p = np.empty(factors, np.float32)
    gradient = np.empty(factors, np.float32)
    for user in order:
        profile = range(indptr[user], indptr[user + 1])
        norm = np.float32(1 / np.sqrt(len(profile)))
        p[:] = gradient[:] = 0
        for at in profile:
            item = items[at]
            residual = residuals[at]
            for f in range(factors):
                p[f] += norm * (residual * x[item, f] + y[item, f])
        for at in profile:
            item = items[at]
            dot = np.float32(0)
            for f in range(factors):
                dot += q[item, f] * p[f]
            error = np.float32(centred[at] - user_bias[user] - item_bias[item] - dot)
            for f in range(factors):
                gradient[f] += norm * error * q[item, f]
                q[item, f] += rate * (error * p[f] - penalty * q[item, f])
            user_bias[user] += rate * (error - penalty * user_bias[user])
            item_bias[item] += rate * (error - penalty * item_bias[item])
        for at in profile:
            item = items[at]
            residual = residuals[at]
            for f in range(factors):
                x[item, f] += rate * (residual * gradient[f] - penalty * x[item, f])
            for f in range(factors):
                y[item, f] += rate * (gradient[f] - penalty * y[item, f])
