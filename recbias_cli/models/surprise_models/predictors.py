"""Each Surprise predictor, with its parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.base import Dial
from recbias_cli.models.neighbours import TILE
from recbias_cli.models.surprise_models.base import SurpriseModel
from recbias_cli.numerics import Array
from recbias_cli.parameters import param

SimilarityMeasure = Literal["cosine", "pearson", "msd"]
LOOKED_UP = 130  # bytes per rating of a profile that Surprise looks up, and so keeps as tuples


@dataclass
class Svd(SurpriseModel):
    """Matrix factorisation with biases."""

    effort = 3

    factors: int = param(100, "Latent factors.", 1, 10_000, search="8..256:log")
    epochs: int = param(20, "Passes over the ratings.", 1, 100_000)
    rate: float = param(0.005, "The learning rate.", low=0, search="0.001..0.02:log")
    penalty: float = param(0.02, "The L2 penalty.", low=0, search="0.005..0.2:log")

    @property
    def descent(self) -> dict[str, float]:
        return {"n_factors": self.factors, "n_epochs": self.epochs, "lr_all": self.rate, "reg_all": self.penalty}

    def build(self, surprise: Any, train: Ratings) -> Any:
        return surprise.SVD(**self.descent)


@dataclass
class FunkSvd(Svd):
    """Funk's matrix factorisation, without biases.

    All factors start near sqrt((mean - scale minimum) / factors), as in the authors' framework.
    """

    effort = 6
    dials = (Dial("epochs", (75, 100, 150, 200)),)

    epochs: int = param(50, "Passes over the ratings.", 1, 100_000, search="10..150:log")
    spread: float = param(0.0015, "The standard deviation of the first factors.", low=0)

    def build(self, surprise: Any, train: Ratings) -> Any:
        start = math.sqrt(max(0, train.mean - train.scale[0]) / self.factors)
        return surprise.SVD(**self.descent, biased=False, init_mean=start, init_std_dev=self.spread)


@dataclass
class SvdPlusPlus(Svd):
    """SVD++: matrix factorisation that also uses which items a user rated."""

    effort = 200

    factors: int = param(20, "Latent factors.", 1, 10_000, search="8..64:log")
    rate: float = param(0.007, "The learning rate.", low=0, search="0.001..0.02:log")

    def build(self, surprise: Any, train: Ratings) -> Any:
        return surprise.SVDpp(**self.descent, cache_ratings=True)

    def memory(self, data: Ratings) -> float:
        return super().memory(data) + LOOKED_UP * len(data)


@dataclass
class LooksUpProfiles(SurpriseModel):
    def memory(self, data: Ratings) -> float:
        return super().memory(data) + 2 * LOOKED_UP * len(data)


@dataclass
class Nmf(LooksUpProfiles):
    """Non-negative matrix factorisation."""

    effort = 4

    factors: int = param(15, "Latent factors.", 1, 10_000, search="4..64:log")
    epochs: int = param(50, "Passes over the ratings.", 1, 100_000)
    penalty: float = param(0.06, "The L2 penalty.", low=0, search="0.01..0.3:log")

    def build(self, surprise: Any, train: Ratings) -> Any:
        return surprise.NMF(n_factors=self.factors, n_epochs=self.epochs, reg_pu=self.penalty, reg_qi=self.penalty)


@dataclass
class Baseline(LooksUpProfiles):
    """The mean plus a user's and an item's bias."""

    is_random = False

    epochs: int = param(10, "Alternating passes.", 1, 100_000)
    user_penalty: float = param(15.0, "The shrinkage of a user's bias.", low=0, search="1..100:log")
    item_penalty: float = param(10.0, "The shrinkage of an item's bias.", low=0, search="1..1000:log")

    def build(self, surprise: Any, train: Ratings) -> Any:
        options = {"n_epochs": self.epochs, "reg_u": self.user_penalty, "reg_i": self.item_penalty}
        return surprise.BaselineOnly(bsl_options=options, verbose=False)


@dataclass
class CoClustering(LooksUpProfiles):
    """The mean rating of a user's and an item's cluster, plus their own offsets."""

    effort = 10

    user_clusters: int = param(3, "Clusters of users.", 1, 1000, search="2..16")
    item_clusters: int = param(3, "Clusters of items.", 1, 1000, search="2..16")
    epochs: int = param(20, "Reassignments.", 1, 100_000)

    def build(self, surprise: Any, train: Ratings) -> Any:
        return surprise.CoClustering(self.user_clusters, self.item_clusters, self.epochs)


@dataclass
class SlopeOne(LooksUpProfiles):
    """Slope One: mean rating differences between items."""

    effort = 9
    is_random = False

    weighted: bool = param(True, "Weight by co-rating counts; false is Surprise's own prediction.")

    def build(self, surprise: Any, train: Ratings) -> Any:
        return surprise.SlopeOne()

    def block_scorer(self, algo: Any, train: Ratings) -> Callable[[Array], Array]:
        from recbias_cli.models.surprise_models.scorers import weighted_slope_one

        return weighted_slope_one(algo, train) if self.weighted else super().block_scorer(algo, train)

    def memory(self, data: Ratings) -> float:
        return 28 * data.n_items**2 + (50 + LOOKED_UP) * len(data)


@dataclass
class UserKnn(SurpriseModel):
    """The mean-centred ratings of the most similar users who rated the item."""

    effort = 4
    is_random = False
    user_based: ClassVar[bool] = True
    kind: ClassVar[str] = "KNNWithMeans"

    neighbours: int = param(100, "The most neighbours in a prediction.", low=1, search="10..500:log")
    similarity: SimilarityMeasure = param("pearson", "The similarity measure, over co-ratings.")
    min_support: int = param(3, "The fewest co-ratings of two neighbours.", low=1, search="1..50:log")
    fallback: bool = param(False, "Without any neighbour predict the mean, as Surprise does; false gives no score.")

    def build(self, surprise: Any, train: Ratings) -> Any:
        from recbias_cli.models.surprise_models.bridge import rowwise

        options = {"name": self.similarity, "min_support": self.min_support, "user_based": self.user_based}
        algo = rowwise(getattr(surprise, self.kind))(k=self.neighbours, sim_options=options, verbose=False)
        algo.abstains = not self.fallback
        return algo

    def memory(self, data: Ratings) -> float:
        size = data.n_users if self.user_based else data.n_items
        tiles = 0 if self.user_based else (6 if size < 2**15 else 8) * size**2
        return super().memory(data) + tiles + 60 * TILE * size


@dataclass
class ItemKnn(UserKnn):
    """The user's mean-centred ratings of the most similar items."""

    effort = 3
    user_based = False

    similarity: SimilarityMeasure = param("cosine", "The similarity measure, over co-ratings.")


@dataclass
class KnnBaseline(UserKnn, LooksUpProfiles):
    """User-kNN on what the baseline leaves unexplained."""

    kind = "KNNBaseline"

    neighbours: int = param(40, "The most neighbours in a prediction.", low=1, search="10..500:log")
    similarity: SimilarityMeasure = param("msd", "The similarity measure, over co-ratings.")
    min_support: int = param(1, "The fewest co-ratings of two neighbours.", low=1, search="1..50:log")
    fallback: bool = param(True, "Without any neighbour predict the baseline; false gives no score.")
