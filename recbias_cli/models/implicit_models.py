"""The factor models that the `implicit` library fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.models.base import Diverged, FactorModel
from recbias_cli.numerics import Array, Rng
from recbias_cli.parameters import param


def implicit_factors(model: Any, train: Ratings, rng: Rng) -> tuple[Array, Array]:
    """Fit a new `implicit` model. Counts are its confidences; a rating, high or low, counts once."""
    from implicit.recommender_base import ModelFitError

    model.random_state, model.num_threads = int(rng.integers(2**31)), 1  # only one thread repeats exactly
    try:
        model.fit(
            sparse.csr_matrix(train.matrix if train.implicit else train.pattern, dtype=np.float32), show_progress=False
        )
    except ModelFitError:
        raise Diverged from None
    return model.user_factors, model.item_factors


def _cpu_models() -> Any:
    try:
        import implicit.cpu.als
        import implicit.cpu.bpr
    except ImportError as error:
        raise ModelError(f"cannot load implicit, which needs the system's libgomp (libgomp1): {error}") from None
    return implicit.cpu


@dataclass
class ImplicitBpr(FactorModel):
    """implicit's BPR, which draws the other item in proportion to its popularity."""

    library = "implicit"
    effort = 15

    factors: int = param(100, "Latent factors.", 1, 10_000)
    epochs: int = param(100, "Epochs, each of as many draws as there are ratings.", 1, 100_000)
    rate: float = param(0.01, "The learning rate.", low=0)
    penalty: float = param(0.01, "The L2 penalty.", low=0)

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        model = _cpu_models().bpr.BayesianPersonalizedRanking(
            factors=self.factors, iterations=self.epochs, learning_rate=self.rate, regularization=self.penalty
        )
        return implicit_factors(model, train, rng)


@dataclass
class ImplicitAls(FactorModel):
    """implicit's weighted matrix factorisation (Hu, Koren and Volinsky 2008)."""

    library = "implicit"
    effort = 2

    factors: int = param(100, "Latent factors.", 1, 10_000)
    sweeps: int = param(15, "Sweeps over users and items.", 1, 100_000)
    penalty: float = param(0.01, "The L2 penalty.", low=0)
    alpha: float = param(1.0, "The weight of an interaction.", low=0)

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        model = _cpu_models().als.AlternatingLeastSquares(
            factors=self.factors, iterations=self.sweeps, regularization=self.penalty, alpha=self.alpha
        )
        return implicit_factors(model, train, rng)
