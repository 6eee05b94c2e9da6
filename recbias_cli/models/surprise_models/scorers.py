"""For each Surprise class, its `estimate` for a block of users and all items."""

from collections.abc import Callable
from typing import Any

import numpy as np
import surprise

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import sparse_dot
from recbias_cli.models.base import finite, with_biases
from recbias_cli.models.neighbours import TILE, neighbour_means, tile_of
from recbias_cli.numerics import Array, ratio

Scorer = Callable[[Array], Array]


def scorer_for(algo: Any, train: Ratings) -> Scorer:
    """A block scorer where `algo` predicts as one of Surprise's own classes; else one that asks it pair by pair."""
    stock = next((kind for kind in SCORERS if type(algo).estimate is kind.estimate), None)
    return (_pair_by_pair if stock is None or getattr(algo, "min_k", 1) != 1 else SCORERS[stock])(algo, train)


def _products(of_users: Array, of_items: Array) -> Scorer:
    of_users, of_items = finite(of_users, of_items)
    return lambda users: of_users[users] @ of_items.T


def _baselines(algo: Any, of_users: Array, of_items: Array) -> Scorer:
    return _products(*with_biases(of_users, of_items, algo.trainset.global_mean + algo.bu, algo.bi))


def _baseline_only(algo: Any, train: Ratings) -> Scorer:
    return _baselines(algo, np.empty((train.n_users, 0)), np.empty((train.n_items, 0)))


def _factors(algo: Any, train: Ratings) -> Scorer:
    return _baselines(algo, algo.pu, algo.qi) if algo.biased else _products(algo.pu, algo.qi)


def _svdpp(algo: Any, train: Ratings) -> Scorer:
    implied = sparse_dot(train.pattern, algo.yj) / np.sqrt(train.profile_sizes)[:, None]
    return _baselines(algo, algo.pu + implied, algo.qi)


def _co_clustering(algo: Any, train: Ratings) -> Scorer:
    user_bias = algo.user_mean - algo.avg_cltr_u[algo.cltr_u]
    item_bias = algo.item_mean - algo.avg_cltr_i[algo.cltr_i]
    return _products(
        *with_biases(algo.avg_cocltr[algo.cltr_u], np.eye(algo.n_cltr_i)[algo.cltr_i], user_bias, item_bias)
    )


def _slope_one(algo: Any, train: Ratings) -> Scorer:
    shared = (algo.freq > 0).astype(np.float32)
    deviations = np.nan_to_num(-algo.dev.astype(np.float32))

    def score(users: Array) -> Array:
        rated = train.pattern[users]
        shifts = ratio(sparse_dot(rated, deviations), sparse_dot(rated, shared), otherwise=0)
        return np.asarray(np.array(algo.user_mean)[users, None] + shifts, dtype=np.float32)

    return score


def weighted_slope_one(algo: Any, train: Ratings) -> Scorer:
    """Lemire and Maclachlan's weighted form: the mean of r_uj + dev_ij, weighted by co-rating counts.

    Surprise's tables are reused in place. All sums are whole numbers, so equal scores tie exactly.
    """
    differences = np.nan_to_num(algo.dev, copy=False)
    counts = algo.freq.astype(np.float64)
    del algo.freq
    np.round(np.multiply(differences, counts, out=differences), out=differences)
    ratings = algo.trainset.ur.rows

    def score(users: Array) -> Array:
        rated = train.pattern[users]
        totals = sparse_dot(ratings[users], counts) - sparse_dot(rated, differences)
        return ratio(totals, sparse_dot(rated, counts)).astype(np.float32)

    return score


def _neighbourhood(algo: Any, train: Ratings, of_users: Array, of_items: Array, spreads: Array | None = None) -> Scorer:
    """base + spread * the neighbours' weighted mean of (rating - base) / spread, base being the two terms' sum."""
    by_user = algo.sim_options["user_based"]
    abstains = getattr(algo, "abstains", isinstance(algo, surprise.KNNBasic))
    residuals = train.values - of_users[train.users] - of_items[train.items]
    if spreads is not None:
        residuals /= spreads[train.users if by_user else train.items]
    lists = train.filled(residuals.astype(np.float32))

    def tiles(targets: Array) -> Any:
        return (tile_of(algo.sim[targets[start : start + TILE]]) for start in range(0, len(targets), TILE))

    raters, item_tiles = (lists.T.tocsr(), []) if by_user else (None, list(tiles(np.arange(train.n_items))))

    def score(users: Array) -> Array:
        if by_user:
            scores = np.vstack([neighbour_means(tile, raters, algo.k).T for tile in tiles(users)])
        else:
            profiles = lists[users]
            scores = np.hstack([neighbour_means(tile, profiles, algo.k) for tile in item_tiles])
        if not abstains:  # without a neighbour, the base stands
            scores[np.isnan(scores)] = 0
        if spreads is not None:
            scores *= spreads[users, None] if by_user else spreads
        scores += of_items.astype(np.float32)
        scores += of_users[users, None].astype(np.float32)
        return np.ascontiguousarray(scores)

    return score


def _knn_basic(algo: Any, train: Ratings) -> Scorer:
    return _neighbourhood(algo, train, np.zeros(train.n_users), np.zeros(train.n_items))


def _knn_with_means(algo: Any, train: Ratings) -> Scorer:
    of_users, of_items = algo.switch(algo.means, np.zeros(algo.n_y))
    return _neighbourhood(algo, train, of_users, of_items, getattr(algo, "sigmas", None))


def _knn_baseline(algo: Any, train: Ratings) -> Scorer:
    return _neighbourhood(algo, train, algo.trainset.global_mean + algo.bu, algo.bi)


def _pair_by_pair(algo: Any, train: Ratings) -> Scorer:
    def estimate(user: int, item: int) -> float:
        try:
            answer = algo.estimate(user, item)
        except surprise.PredictionImpossible:
            return np.nan
        return float(answer[0] if isinstance(answer, tuple) else answer)

    items = range(train.n_items)
    return lambda users: np.array([[estimate(user, item) for item in items] for user in users.tolist()], np.float32)


SCORERS: dict[Any, Callable[[Any, Ratings], Scorer]] = {
    surprise.BaselineOnly: _baseline_only,
    surprise.SVD: _factors,
    surprise.NMF: _factors,
    surprise.SVDpp: _svdpp,
    surprise.CoClustering: _co_clustering,
    surprise.SlopeOne: _slope_one,
    surprise.KNNBasic: _knn_basic,
    surprise.KNNWithMeans: _knn_with_means,
    surprise.KNNWithZScore: _knn_with_means,
    surprise.KNNBaseline: _knn_baseline,
}
