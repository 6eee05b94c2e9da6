"""How a Surprise algorithm becomes a model. Surprise is imported only when one is fitted."""

import os
import tempfile
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Model
from recbias_cli.numerics import Array, Rng

STEPS = (1, 2, 4, 10, 12, 100, 1000)  # per rating point; the last is taken if none gives whole numbers

if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111  (Path.home() raises where there is none)
    os.environ.setdefault("SURPRISE_DATA_FOLDER", tempfile.gettempdir())  # importing Surprise creates this folder


@dataclass
class SurpriseModel(Model):
    library = "Surprise"
    needs = "ratings"

    @abstractmethod
    def build(self, surprise: Any, train: Ratings) -> Any:
        """A new algorithm from the module `surprise`."""

    def block_scorer(self, algo: Any, train: Ratings) -> Callable[[Array], Array]:
        from recbias_cli.models.surprise_models.scorers import scorer_for

        return scorer_for(algo, train)

    def fit(self, train: Ratings, rng: Rng) -> None:
        import surprise

        from recbias_cli.models.surprise_models.bridge import Trainset

        self.algo = self.build(surprise, train)
        seed = int(rng.integers(2**31))
        if getattr(self.algo, "random_state", 0) is None:
            self.algo.random_state = seed
        truncates = isinstance(self.algo, surprise.SlopeOne | surprise.CoClustering)  # 4.5 would become 4
        self.steps = _whole_steps(train.values) if truncates else None
        self.algo.fit(Trainset(train, rng, self.steps))
        self.scorer = self.block_scorer(self.algo, train)

    def score(self, users: Array) -> Array:
        scores = self.scorer(users)
        return scores / np.float32(self.steps) if self.steps else scores

    def memory(self, data: Ratings) -> float:
        return 32 * getattr(self, "factors", 2) * (data.n_users + data.n_items) + 90 * len(data)


def _whole_steps(values: Array) -> int:
    levels = np.unique(values)
    return next((steps for steps in STEPS if np.allclose(levels * steps, np.round(levels * steps), 0, 1e-6)), STEPS[-1])
