"""Personalized Bias Adjustment: equations 4 to 8 of the 2015 paper."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array, blocks, kernel
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Choice, Pool, Reranker, State, Training, best_places, with_unknown
from recbias_cli.threads import in_threads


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

    def forms(self, objective: str, guarded: bool) -> list[dict[str, object]]:
        """A request brings its user's items, but not their ratings."""
        return [{"ratings": "mean"}]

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

        def descend(block: slice) -> Array:
            users = scores[block], pop[pool.lists.items[block]], sizes[block], user_bias[block]
            return _descend(*users, n, self.lambda_, self.rate, self.steps)

        offsets = np.concatenate(in_threads(descend, blocks(len(scores), 10 * self.steps)))
        adjusted = scores + offsets
        return Choice(best_places(adjusted, n), adjusted.astype(np.float32), offsets if pool.rated else None)


@kernel
def _descend(
    scores: Array, pop: Array, sizes: Array, user_bias: Array, n: int, penalty: float, rate: float, steps: int
) -> Array:
    """A user's candidates are kept with the list first. The paper's step size absorbs the gradient's factor 2."""
    offsets, decay = np.zeros(scores.shape), 1 - rate * penalty
    for user in range(len(scores)):
        size, length = sizes[user], min(n, sizes[user])
        own, weights, x, order = scores[user].copy(), pop[user] / length, np.zeros(size), np.arange(size)
        reach = min(length + 1, size)  # no candidate from here on has been in the list, or next to it
        for _ in range(steps if size else 0):
            error = -user_bias[user]
            for at in range(length):
                error += (own[at] + x[at]) * weights[at]
            for at in range(reach):
                x[at] *= decay
            for at in range(length):
                x[at] -= rate * error * weights[at]
            while True:  # swap the list's worst for the best outside it, while that is better
                worst, lowest = 0, np.inf
                for at in range(length):
                    if own[at] + x[at] < lowest:
                        worst, lowest = at, own[at] + x[at]
                best, highest = worst, lowest
                for at in range(length, reach):
                    if own[at] + x[at] > highest:
                        best, highest = at, own[at] + x[at]
                if best == worst:
                    break
                own[worst], own[best] = own[best], own[worst]
                weights[worst], weights[best] = weights[best], weights[worst]
                x[worst], x[best] = x[best], x[worst]
                order[worst], order[best] = order[best], order[worst]
                reach = min(size, max(reach, order[worst] + 2))
        for at in range(size):
            offsets[user, order[at]] = x[at]
    return offsets
