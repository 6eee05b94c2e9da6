"""What a candidate is worth: its expected share of its user's nDCG, learnt from held-out data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, Rng, blocks, kernel, ratio
from recbias_cli.ranking.base import Evidence, Pool, with_unknown
from recbias_cli.ranking.pricing import loved_shares
from recbias_cli.ranking.ranker import EMPTY, discounts, exposure_of
from recbias_cli.threads import in_threads

TOP = 20  # candidates, by whose scores all of a user's are scaled
FEATURES = ("rank", "score", "profile_size", "profile_popularity", "popularity", "loved", "favour")
OF_THE_ORDER = 4  # the first features, which cannot put a candidate before a better-scored one
MOST_USERS, MOST_MISSES = 30_000, 150_000  # in the regression's sample
RIDGE = 10.0  # in hits
STEPS = 12
RANK_POWER = 0.75  # of the fall in worth, where there is no evidence
RANK_SHIFT = 10  # hit rates fall with log(rank + this), not with log(rank), which is too steep at the top
FOCUS = 0.75  # a candidate counts in the regression by its rank to minus this power: lists come from the top


def item_facts(pool: Pool) -> dict[str, Array]:
    """Counts are relative to the data's size, so that what is learnt on a part of it carries over to the whole."""
    train = pool.history
    rated = len(train.by_popularity)
    popularity = with_unknown(train.popularity * rated / len(train), 0)
    shown = exposure_of(pool.lists.items[:, :TOP], train.n_items)
    shown = with_unknown(shown * rated / max(1, shown.sum()), 0)
    return {
        "popularity": np.log(popularity + 0.05),
        "loved": np.log(loved_shares(train)),
        "favour": np.log((shown + 0.05) / (popularity + 0.05)),  # how far the model overrates it
    }


def mean_profile_size(train: Ratings) -> float:
    return len(train) / np.count_nonzero(train.profile_sizes)


class Features:
    """Of a pool's candidates. Each depends only on the item facts and on its own user's row."""

    def __init__(self, pool: Pool, facts: dict[str, Array], usual_size: float) -> None:
        self.pool, self.facts, history = pool, facts, pool.history
        self.profile_size = np.log(np.maximum(history.profile_sizes, 1) / usual_size)
        self.profile_popularity = history.user_average(facts["popularity"][history.items])

    def of(self, users: Array | slice) -> Array:
        """Users x candidates x FEATURES. NaN where one is not known."""
        items, scores = self.pool.lists.items[users], self.pool.lists.scores[users].astype(float)
        values = np.empty((*items.shape, len(FEATURES)))
        values[..., 0] = np.log(np.arange(items.shape[1]) + RANK_SHIFT)
        values[..., 1] = np.arcsinh(relative_scores(scores))
        values[..., 2] = self.profile_size[users, None]
        values[..., 3] = self.profile_popularity[users, None]
        for place, name in enumerate(FEATURES[4:], 4):
            values[..., place] = self.facts[name][items]
        return values


def relative_scores(scores: Array) -> Array:
    """Each user's scores in units of the spread of their top ones, so that no shift or scale of a model matters."""
    top = scores[:, :TOP] - scores[:, :1]
    count = np.maximum(1, (~np.isnan(top)).sum(axis=1, keepdims=True))
    mean = np.nansum(top, axis=1, keepdims=True) / count
    spread = np.sqrt(np.nansum((top - mean) ** 2, axis=1, keepdims=True) / count)
    return ratio(scores - scores[:, :1] - mean, spread, otherwise=0)


@dataclass(frozen=True, eq=False)
class Valuation:
    """A Poisson regression on the standardised features and their pairwise products."""

    ranges: Array  # for each feature that it uses: the mean, the deviation, and the limits that it was fitted within
    weights: Array  # upper triangular, over the features with a constant before them

    def __post_init__(self) -> None:
        if self.ranges.ndim != 2 or len(self.ranges) != 4 or self.ranges.shape[1] > len(FEATURES):
            raise ValueError("these are not the ranges of the features")

    @classmethod
    def by_rank(cls) -> Self:
        """Without evidence: worth falls with the rank, about as hit rates do."""
        return cls(np.array([[0.0], [1.0], [0.0], [100.0]]), np.array([[0.0, -RANK_POWER], [0.0, 0.0]]))

    def worths(self, features: Features, users: Array) -> Array:
        """For these users' candidates; 0 in empty places."""
        worths = np.empty((len(users), features.pool.lists.items.shape[1]), dtype=np.float32)

        def fill(block: slice) -> None:
            own = features.of(users[block])
            terms = _standardised(own.reshape(-1, len(FEATURES)), self.ranges)
            logs = np.einsum("ij,ij->i", terms @ self.weights, terms).reshape(own.shape[:2])
            own = np.exp(np.clip(logs, -30, 10))
            if self.ranges.shape[1] <= OF_THE_ORDER:
                own = np.minimum.accumulate(own, axis=1)
            worths[block] = np.where(features.pool.filled[users[block]], own, 0)

        in_threads(fill, blocks(len(users), 100 * worths.shape[1]))
        return worths


@dataclass(frozen=True, eq=False)
class Sample:
    """Candidates to learn from: every hit, and as many misses as it takes."""

    users: Array
    features: Array
    gains: Array  # 1 / the user's ideal DCG for a hit, else 0
    counts: Array  # how many candidates each stands for

    @classmethod
    def draw(cls, evidence: Evidence, top_n: int, rng: Rng) -> Self:
        pool, relevant = evidence.pool, evidence.relevant
        features = Features(pool, item_facts(pool), mean_profile_size(pool.history))
        users = np.flatnonzero(relevant.profile_sizes * pool.sizes * pool.history.profile_sizes)
        users = np.sort(rng.permutation(users)[:MOST_USERS])
        ideal = np.cumsum(discounts(top_n))[np.minimum(relevant.profile_sizes, top_n) - 1]
        # The best candidates decide most, so more of their misses are kept.
        chances = 1 / np.sqrt(np.arange(pool.lists.items.shape[1]) + 1.0)
        chances = np.minimum(1, chances * MOST_MISSES / chances.sum() / max(1, len(users)))
        parts = [(users[:0], np.empty((0, len(FEATURES))), np.empty(0), np.empty(0))]
        for block in blocks(len(users), 100 * len(chances)):
            own, items = users[block], pool.lists.items[users[block]]
            hits = relevant.find(own[:, None], items) >= 0
            rows, places = np.nonzero((hits | (rng.random(hits.shape) < chances)) & (items != EMPTY))
            is_hit = hits[rows, places]
            counts = np.where(is_hit, 1, 1 / chances[places]) * ((places + 1) / top_n) ** -FOCUS
            parts.append((own[rows], features.of(own)[rows, places], is_hit / ideal[own[rows]], counts))
        return cls(*(np.concatenate(part) for part in zip(*parts, strict=True)))

    def regress(self, width: int, rows: Array | slice = slice(None)) -> Valuation:
        """On the first `width` features, by Newton's method."""
        features, gains, counts = self.features[rows, :width], self.gains[rows], self.counts[rows]
        if not gains.any():
            return Valuation.by_rank()
        deviation = np.where(features.std(axis=0) > 1e-6, features.std(axis=0), 1)
        ranges = np.array([features.mean(axis=0), deviation, *np.quantile(features, [0.0005, 0.9995], axis=0)])
        terms, (first, second) = _standardised(features, ranges), np.triu_indices(width + 1)
        design, gains = terms[:, first] * terms[:, second], gains / gains[gains > 0].mean()
        prior = np.zeros(len(first))  # with little evidence it stays near `by_rank`
        prior[0], prior[1] = np.log(np.average(gains, weights=counts)), -RANK_POWER * deviation[0]
        ridge, weights = np.where(second == 0, 1e-6, np.where(first == 0, RIDGE, 10 * RIDGE)), prior.copy()
        for _ in range(STEPS):
            expected = counts * np.exp(np.minimum(design @ weights, 5))
            gradient = design.T @ (counts * gains - expected) - ridge * (weights - prior)
            step = np.linalg.solve((design.T * expected) @ design + np.diag(ridge), gradient)
            weights += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        matrix = np.zeros((width + 1, width + 1))
        matrix[first, second] = weights
        return Valuation(ranges, matrix)


@kernel
def _standardised(features: Array, ranges: Array) -> Array:
    """With a 1 before them. A feature that is not known counts as average."""
    mean, deviation, low, high = ranges
    terms = np.ones((len(features), len(mean) + 1))
    for row in range(len(features)):
        for at in range(len(mean)):
            value = features[row, at]
            terms[row, at + 1] = (
                0 if np.isnan(value) else (min(max(value, low[at]), high[at]) - mean[at]) / deviation[at]
            )
    return terms
