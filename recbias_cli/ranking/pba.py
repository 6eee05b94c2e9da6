"""Personalized Bias Adjustment: equations 4 to 8 of the 2015 paper."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recbias_cli.models.base import Dial
from recbias_cli.numerics import Array
from recbias_cli.parameters import param
from recbias_cli.ranking.base import Pool, Reranker, State, Training, with_unknown
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.serving import Choice, adjusted_choice, pba_offsets
from recbias_cli.threads import in_threads


@dataclass
class Pba(Reranker):
    """Personalized Bias Adjustment: offsets that move a list's popularity towards the user's own.

    Gradient descent on (list bias - user bias)^2 + lambda * sum x^2, where a bias is the mean of
    rating * pop(i). The list is the top n by adjusted score, found again at every step. Scores that
    are not predicted ratings are first scaled, for each user, to the rating scale.
    """

    applies = "pba"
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

    def adjust(self, state: State, pool: Pool, n: int) -> tuple[Choice, Array | None]:
        learnt = self.learnt(state)
        parts = in_threads(lambda part: pba_offsets(part.requests, learnt, n, COMPILED), pool.parts)
        scores, offsets = (np.concatenate(column) for column in zip(*parts, strict=True))
        return adjusted_choice(scores + offsets, n, COMPILED), offsets if pool.rated else None
