"""Predictions of the form w_u * f(u) + w_i * f(i), with the weights learnt by gradient descent."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import FactorModel, with_biases
from recbias_cli.numerics import Array, Rng, kernel
from recbias_cli.parameters import param


@dataclass
class WeightedAverage(FactorModel):
    """A weighted sum of the user's and the item's mean rating."""

    needs = "ratings"
    effort = 0.2
    start: ClassVar[tuple[float, float]] = (0.5, 0.5)  # of the users' and the items' weights

    epochs: int = param(20, "Passes over the ratings.", 1, 100_000)
    rate: float = param(0.002, "The learning rate.", low=0)
    penalty: float = param(0.08, "The L2 penalty on the weights.", low=0)

    def typical_rating(self, train: Ratings, means: Array, counts: Array) -> Array:
        return means

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        of_user = self.typical_rating(train, train.user_means, train.profile_sizes)
        of_item = self.typical_rating(train, train.item_means, train.popularity)
        user_weight = np.full(train.n_users, self.start[0])
        item_weight = np.full(train.n_items, self.start[1])
        order = rng.permutation(len(train))
        ratings = train.users[order], train.items[order], train.values[order]
        for _ in range(self.epochs):
            _epoch(*ratings, of_user, of_item, user_weight, item_weight, self.rate, self.penalty)
        no_factors = np.empty((train.n_users, 0)), np.empty((train.n_items, 0))
        return with_biases(*no_factors, user_weight * of_user, item_weight * of_item)


@dataclass
class RfRec(WeightedAverage):
    """Rf-Rec: like weighted-avg, but with typical ratings that are estimated from rating frequencies."""

    start = (0.6, 0.4)

    epochs: int = param(5, "Passes over the ratings.", 1, 100_000)
    rate: float = param(0.001, "The learning rate.", low=0)
    penalty: float = param(0.02, "The L2 penalty on the weights.", low=0)

    def typical_rating(self, train: Ratings, means: Array, counts: Array) -> Array:
        """The mean of the scale's values, each weighted by its count + 1, and 1 more within 0.5 of the mean."""
        assert train.levels is not None
        sums = np.concatenate([[0], np.cumsum(train.levels)])
        low = train.levels.searchsorted(means - 0.5)
        high = train.levels.searchsorted(means + 0.5, side="right")
        return np.asarray(
            (means * counts + sums[-1] + sums[high] - sums[low]) / (counts + len(train.levels) + high - low)
        )


@kernel
def _epoch(
    users: Array,
    items: Array,
    values: Array,
    of_user: Array,
    of_item: Array,
    user_weight: Array,
    item_weight: Array,
    rate: float,
    penalty: float,
) -> None:
    for at in range(len(values)):
        user = users[at]
        item = items[at]
        error = values[at] - user_weight[user] * of_user[user] - item_weight[item] * of_item[item]
        user_weight[user] += rate * (error - penalty * user_weight[user])
        item_weight[item] += rate * (error - penalty * item_weight[item])
