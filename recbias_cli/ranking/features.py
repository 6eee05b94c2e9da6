"""What is known about a candidate. Each feature depends only on facts about items and on its own user's row."""

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, ratio, remembered
from recbias_cli.ranking import affinity
from recbias_cli.ranking.base import Pool, State, with_unknown
from recbias_cli.ranking.pricing import loved_shares

TOP = 20  # candidates, by whose scores all of a user's are scaled
RANK_SHIFT = 10  # hit rates fall with log(rank + this), not with log(rank), which is too steep at the top
OF_THE_ORDER = 4  # the first features, which cannot put a candidate before a better-scored one
HALF_LIFE = 0.05  # of an interaction's part in the trend, as a share of all interactions
DIVERSE = 1  # the taste of a user without a history


@remembered
def facts_of(train: Ratings, order_only: bool) -> State:
    """Counts are relative to the data's size, so that what is learnt on a part of it carries over to the whole."""
    numbers = {"usual_size": np.array(len(train) / np.count_nonzero(train.profile_sizes))}
    numbers["taste_limits"] = train.taste_limits
    per_item = {"ratings": with_unknown(train.popularity, 0), "popularity": _relative(train.popularity, train)}
    if not order_only:
        per_item["loved"] = np.log(loved_shares(train))
        per_item["trend"] = _trend(train) - per_item["popularity"]
        per_item["neighbours"], per_item["closeness"] = affinity.neighbours(train)
        per_item["vector"] = affinity.vectors(train)
    return State(per_item, numbers)


def order_features(pool: Pool, facts: State) -> list[Array]:
    """The rank, the score, and the size and popularity of the profile. Each broadcasts to users x candidates."""
    history = pool.history
    return [
        np.log(np.arange(pool.lists.items.shape[1]) + RANK_SHIFT)[None],
        np.arcsinh(relative_scores(pool.lists.scores.astype(float))),
        np.log(np.maximum(history.profile_sizes, 1) / facts.numbers["usual_size"])[:, None],
        history.user_average(facts.per_item["popularity"][history.items])[:, None],
    ]


def item_features(items: Array, history: Ratings, facts: State) -> list[Array]:
    """An item's popularity, ratings and trend, and how well it goes with the history."""
    tables = (facts.per_item[name] for name in ("neighbours", "closeness", "vector"))
    reached, near, alike = affinity.affinities(np.ascontiguousarray(items), history.indptr, history.items, *tables)
    unit = affinity.USUAL_CLOSENESS * facts.numbers["usual_size"]
    return [
        *(facts.per_item[name][items] for name in ("popularity", "loved", "trend")),
        np.log(reached / unit + 0.01),
        np.log(near / unit + 0.01),
        alike / affinity.VECTOR_LENGTH,
    ]


def tastes(history: Ratings, facts: State) -> Array:
    """For each user, 0 for niche, 1 for diverse or new, and 2 for blockbuster."""
    popularity = history.user_average(facts.per_item["ratings"][history.items])
    return np.where(history.profile_sizes > 0, np.digitize(popularity, facts.numbers["taste_limits"]), DIVERSE)


def relative_scores(scores: Array) -> Array:
    """Each user's scores in units of the spread of their top ones, so that no shift or scale of a model matters."""
    top = scores[:, :TOP] - scores[:, :1]
    count = np.maximum(1, (~np.isnan(top)).sum(axis=1, keepdims=True))
    mean = np.nansum(top, axis=1, keepdims=True) / count
    spread = np.sqrt(np.nansum((top - mean) ** 2, axis=1, keepdims=True) / count)
    return ratio(scores - scores[:, :1] - mean, spread, otherwise=0)


def _relative(counts: Array, train: Ratings) -> Array:
    """In logs, and against the mean of the rated items."""
    return np.asarray(np.log(with_unknown(counts * len(train.by_popularity) / counts.sum(), 0) + 0.05))


def _trend(train: Ratings) -> Array:
    """Popularity in which an interaction counts less, the more have come since."""
    return _relative(np.bincount(train.items, train.recency(HALF_LIFE), train.n_items), train)
