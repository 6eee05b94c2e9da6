"""Personalized Bias Adjustment: equations 4 to 8 of the 2015 paper."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array, kernel
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Pool, Reranked, Reranker, best_places
from recbias_cli.ranking.ranker import Lists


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

    def rerank(self, pool: Pool, n: int) -> Reranked:
        train, (low, high) = pool.train, pool.train.scale
        pop = np.log1p(train.popularity) if self.popularity == "log" else train.popularity
        pop = pop / pop.max()
        user_bias = train.user_average(pop[train.items] * (1 if train.implicit else train.values))
        scores = (
            pool.lists.scores.astype(np.float32).astype(float)
            if pool.rated
            else low + (high - low) * pool.scaled_scores
        )
        sizes = np.where(np.isnan(user_bias), 0, pool.filled.sum(axis=1))
        offsets = _descend(scores, pop[pool.lists.items], sizes, user_bias, n, self.lambda_, self.rate, self.steps)
        adjusted = Lists(pool.lists.items, (scores + offsets).astype(np.float32))
        return Reranked(adjusted.pick(best_places(scores + offsets, n)), offsets if pool.rated else None)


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
