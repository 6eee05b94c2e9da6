"""Personalized Bias Adjustment: equations 4 to 8 of the 2015 paper."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array, kernel
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Choice, Pool, Reranker, State, Training, best_places, with_unknown


@dataclass
class Pba(Reranker):
    """Personalized Bias Adjustment: offsets that move a list's popularity towards the user's own.

    Gradient descent on (list bias - user bias)^2 + lambda * sum x^2, where a bias is the mean of
    rating * pop(i). The list is the top n by adjusted score, found again at every step. Scores that
    are not predicted ratings are first scaled, for each user, to the rating scale.
    """

    dial = Dial("lambda", (2, 1, 0.5, 0.2, 0.1, 0.05, 0.01))

    lambda_: float = param(0.01, "The penalty on the offsets; lower is stronger.", 0, 10)
    popularity: Literal["share", "log"] = param("share", "pop(i): n / max n, or log(1 + n) / log(1 + max n).")
    rate: float = param(0.05, "The step size.", 0, 0.1)
    steps: int = param(1000, "Gradient steps.", 0, 100_000)
    ratings: Literal["own", "mean"] = param("own", "In the user's bias: their ratings, or the items' mean ratings.")

    def learn(self, training: Training) -> State:
        train = training.pool.history
        pop = np.log1p(train.popularity) if self.popularity == "log" else train.popularity
        means = np.ones(train.n_items) if train.implicit else np.nan_to_num(train.item_means)
        per_item = {"pop": with_unknown(pop / pop.max(), 0), "mean_rating": with_unknown(means, 0)}
        return State(per_item, {"scale": np.array(train.scale)})

    def choose(self, state: State, pool: Pool, n: int) -> Choice:
        history, pop, (low, high) = pool.history, state.per_item["pop"], state.numbers["scale"]
        own = self.ratings == "own" and not history.implicit
        ratings = history.values if own else state.per_item["mean_rating"][history.items]
        user_bias = history.user_average(pop[history.items] * ratings)
        # In single precision, so that ratings that were read from a file take the same path as the model's own.
        scores = pool.lists.scores.astype(np.float32) if pool.rated else low + (high - low) * pool.scaled_scores
        scores, sizes = scores.astype(float), np.where(np.isnan(user_bias), 0, pool.sizes)
        offsets = _descend(scores, pop[pool.lists.items], sizes, user_bias, n, self.lambda_, self.rate, self.steps)
        adjusted = scores + offsets
        return Choice(best_places(adjusted, n), adjusted.astype(np.float32), offsets if pool.rated else None)


@kernel
def half_gradient(scores: Array, pop: Array, x: Array, listed: Array, bias: float, penalty: float, out: Array) -> None:
    """Of equation 8 with respect to x, for a given list; the paper's step size absorbs the factor 2."""
    error = -bias
    for place in listed:
        error += (scores[place] + x[place]) * pop[place] / len(listed)
    for place in range(len(out)):
        out[place] = penalty * x[place]
    for place in listed:
        out[place] += error * pop[place] / len(listed)


@kernel
def _descend(
    scores: Array, pop: Array, sizes: Array, user_bias: Array, n: int, penalty: float, rate: float, steps: int
) -> Array:
    offsets, gradient, adjusted = np.zeros(scores.shape), np.empty(scores.shape[1]), np.empty(scores.shape[1])
    for user in range(len(scores)):
        own, own_pop, x, size = scores[user], pop[user], offsets[user], sizes[user]
        order, length = np.arange(size), min(n, size)
        listed, reach = order[:length], length  # no candidate past `reach` has been in the list
        adjusted[:] = own
        for _ in range(steps if size else 0):
            half_gradient(own, own_pop, x, listed, user_bias[user], penalty, gradient[:reach])
            for place in range(reach):
                x[place] -= rate * gradient[place]
                adjusted[place] = own[place] + x[place]
            while True:  # swap the list's worst for the best outside it, while that is better
                worst, best = 0, min(length, size - 1)
                for at in range(1, length):
                    worst = at if adjusted[order[at]] < adjusted[order[worst]] else worst
                for at in range(length + 1, min(reach + 1, size)):
                    best = at if adjusted[order[at]] > adjusted[order[best]] else best
                if length == size or adjusted[order[best]] <= adjusted[order[worst]]:
                    break
                order[worst], order[best] = order[best], order[worst]
                reach = max(reach, order[worst] + 1)
    return offsets
