"""The models that the `implicit` library fits."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import ModelError
from recbias_cli.models.base import DIVERGED, Dial, FactorModel, NeighbourModel
from recbias_cli.numerics import Array, Rng, Sparse
from recbias_cli.parameters import param


def implicit_factors(model: Any, train: Ratings, rng: Rng) -> tuple[Array, Array]:
    """Fit a new `implicit` model."""
    from implicit.recommender_base import ModelFitError

    model.random_state = int(rng.integers(2**31))
    model.num_threads = 1  # only one thread repeats exactly
    try:
        model.fit(_confidences(train), show_progress=False)
    except ModelFitError:
        raise ModelError(DIVERGED) from None
    return model.user_factors, model.item_factors


def _confidences(train: Ratings) -> Sparse:
    """Counts as they are; a rating, high or low, counts once."""
    return sparse.csr_matrix(train.matrix if train.implicit else train.pattern, dtype=np.float32)


def _library() -> Any:
    try:
        import implicit.cpu.als
        import implicit.cpu.bpr
        import implicit.nearest_neighbours
    except ImportError as error:
        raise ModelError(f"cannot load implicit, which needs the system's libgomp (libgomp1): {error}") from None
    return implicit


@dataclass
class ImplicitBpr(FactorModel):
    """implicit's BPR, which draws the other item in proportion to its popularity."""

    library = "implicit"
    effort = 15

    factors: int = param(100, "Latent factors.", 1, 10_000, search="8..256:log")
    epochs: int = param(100, "Epochs, each of as many draws as there are ratings.", 1, 100_000)
    rate: float = param(0.01, "The learning rate.", low=0, search="0.002..0.1:log")
    penalty: float = param(0.01, "The L2 penalty.", low=0, search="0.0005..0.05:log")

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        model = _library().cpu.bpr.BayesianPersonalizedRanking(
            factors=self.factors, iterations=self.epochs, learning_rate=self.rate, regularization=self.penalty
        )
        return implicit_factors(model, train, rng)


@dataclass
class ImplicitAls(FactorModel):
    """implicit's weighted matrix factorisation (Hu, Koren and Volinsky 2008)."""

    library = "implicit"
    effort = 2

    factors: int = param(100, "Latent factors.", 1, 10_000, search="8..256:log")
    sweeps: int = param(15, "Sweeps over users and items.", 1, 100_000)
    penalty: float = param(0.01, "The L2 penalty.", low=0, search="0.01..300:log")
    alpha: float = param(1.0, "The weight of an interaction.", low=0, search="0.01..100:log")

    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        model = _library().cpu.als.AlternatingLeastSquares(
            factors=self.factors, iterations=self.sweeps, regularization=self.penalty, alpha=self.alpha
        )
        return implicit_factors(model, train, rng)


@dataclass
class ImplicitKnn(NeighbourModel):
    """implicit's item-kNN (Deshpande and Karypis 2004): the sum of an item's similarities to the user's items."""

    library = "implicit"
    dials = (Dial("gamma", (0.1, 0.2, 0.4, 0.8)),)

    neighbours: int = param(100, "Similarities kept for each item, its own too.", low=1, search="10..1000:log")
    weighting: Literal["cosine", "tfidf", "bm25"] = param("cosine", "Of the counts.", search="cosine,tfidf,bm25")
    counts: bool = param(False, "Use the counts of implicit feedback; false counts each pair once.")
    gamma: float = param(0.0, "A score is divided by the item's popularity to this power.", -2, 2)

    def learn(self, train: Ratings, rng: Rng) -> tuple[Sparse, Sparse]:
        knn = _library().nearest_neighbours
        kind = {"cosine": knn.CosineRecommender, "tfidf": knn.TFIDFRecommender, "bm25": knn.BM25Recommender}
        model = kind[self.weighting](K=min(self.neighbours, train.n_items), num_threads=1)
        profiles = sparse.csr_matrix(_confidences(train) if self.counts else train.pattern, dtype=float)
        with warnings.catch_warnings(action="ignore"):  # about a format that implicit itself has made
            model.fit(profiles, show_progress=False)
        weights = sparse.csr_array(model.similarity)
        weights.data = np.maximum(0, weights.data) * (train.popularity.astype(float) ** -self.gamma)[weights.indices]
        return sparse.csr_array(profiles), weights

    def memory(self, data: Ratings) -> float:
        return 50 * min(self.neighbours, data.n_items) * data.n_items + 80 * len(data)

    def seconds(self, data: Ratings) -> float:
        return super().seconds(data) + 1e-8 * float(np.sum(data.profile_sizes.astype(float) ** 2))
