"""The chance that a candidate is a hit: a logistic regression on its features and their pairwise products."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import expit

from recbias_cli import serving
from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, blocks, remembered, stream
from recbias_cli.ranking.base import Evidence, Pool, State
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.ranking.features import facts_of
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.serving import CONSTANTS, OF_THE_ORDER
from recbias_cli.threads import in_threads

ChanceOrder = Literal["learnt", "blended", "kept"]

MOST_USERS = 30_000  # in the regression's sample, as are the next two
MOST_HITS = 80_000
MOST_MISSES = 150_000
RIDGE = 10.0
PRODUCTS_RIDGE = 1500.0
STEPS = 12
RANK_POWER = 0.75  # of the fall in the odds, where there is no evidence
PARTS = 3  # of the users, for cross-fitting


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A function of the standardised features and their pairwise products."""

    ranges: Array  # for each feature that it uses: the mean, the deviation, and the limits that it was fitted within
    coefficients: Array  # upper triangular, over the features with a constant before them

    @classmethod
    def by_rank(cls) -> Self:
        """Without evidence: a tenth of the first places are hits, and fewer as the rank grows."""
        return cls(np.array([[0.0], [1.0], [0.0], [100.0]]), np.array([[-0.5, -RANK_POWER], [0.0, 0.0]]))

    @property
    def keeps_order(self) -> bool:
        return bool(self.ranges.shape[1] <= OF_THE_ORDER)


def forecast(train: Ratings, log_odds: Quadratic) -> State:
    """All that chances depend on, but for the candidates and their users' histories."""
    facts = facts_of(train, log_odds.keeps_order)
    return State(dict(facts.per_item), facts.numbers | vars(log_odds))


def chances(pool: Pool, facts: State) -> Array:
    """Users x candidates, from a `forecast`; NaN in empty places."""
    learnt = CONSTANTS | facts.numbers | facts.per_item
    return np.concatenate(in_threads(lambda part: serving.chances(part.requests, learnt, COMPILED), pool.parts))


@remembered
def regression(evidence: Evidence, depth: int, order: ChanceOrder, left_out: int | None) -> Quadratic:
    """The log odds of a hit, from all users but those of one part."""
    if order == "blended":
        learnt, kept = (regression(evidence, depth, one, left_out) for one in ("learnt", "kept"))
        more = len(learnt.coefficients) - len(kept.coefficients)
        return Quadratic(learnt.ranges, (learnt.coefficients + np.pad(kept.coefficients, (0, more))) / 2)
    users, hits, counts, *features = _sample(evidence, depth, order == "kept")
    rows = users % PARTS != left_out
    return logistic([feature[rows] for feature in features], hits[rows], counts[rows])


@remembered
def separable_regression(evidence: Evidence, depth: int, order: ChanceOrder, left_out: int | None) -> Quadratic:
    """A term for the rank plus, unless the order is kept, one for the item's popularity, ratings and trend."""
    users, hits, counts, rank, *others = _sample(evidence, depth, False)
    rows = users % PARTS != left_out
    features = [rank] if order == "kept" else [rank, *others[OF_THE_ORDER - 1 : OF_THE_ORDER + 2]]
    return logistic([feature[rows] for feature in features], hits[rows], counts[rows], separable=True)


def logistic(features: Sequence[Array], hits: Array, counts: Array, separable: bool = False) -> Quadratic:
    """By Newton's method. With little evidence it stays near `Quadratic.by_rank`.

    If it is to be `separable`, the first feature is multiplied by no other.
    """
    if hits.all() or not hits.any():
        return Quadratic.by_rank()
    table = np.array(features)
    deviation = np.where(table.std(axis=1) > 1e-6, table.std(axis=1), 1)
    ranges = np.array([table.mean(axis=1), deviation, *np.quantile(table, [0.0005, 0.9995], axis=1)])
    pairs = np.array(np.triu_indices(len(features) + 1))
    first, second = pairs[:, (pairs[0] != 1) | (pairs[1] == 1) | (not separable)]

    def design_of(block: slice) -> tuple[Array, Array, Array]:
        terms = serving.standardised(list(table[:, block]), ranges).astype(np.float32)
        return terms[first] * terms[second], hits[block], counts[block].astype(np.float32)

    def derivatives(piece: tuple[Array, Array, Array]) -> Array:
        """The gradient, and below it the Hessian."""
        design, is_hit, count = piece
        expected = expit(found.astype(np.float32) @ design)
        weighted = design * np.sqrt(count * expected * (1 - expected))
        return np.vstack([design @ (count * (is_hit - expected)), weighted @ weighted.T], dtype=float)

    pieces = in_threads(design_of, blocks(len(hits), 1000))
    prior = np.zeros(len(first))
    prior[:2] = np.log(counts[hits].sum() / counts[~hits].sum()), -RANK_POWER * deviation[0]
    ridge = np.select([second == 0, first == 0], [1e-3, RIDGE], PRODUCTS_RIDGE)
    found = prior.copy()
    for _ in range(STEPS):
        sums = np.sum(in_threads(derivatives, pieces), axis=0)
        step = np.linalg.solve(sums[1:] + np.diag(ridge), sums[0] - ridge * (found - prior))
        found += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 0.02:  # the next would be about its square
            break
    coefficients = np.zeros((len(features) + 1, len(features) + 1))
    coefficients[first, second] = found
    return Quadratic(ranges, coefficients)


@remembered
def _sample(evidence: Evidence, depth: int, order_only: bool) -> list[Array]:
    """Some candidates' users, whether each is a hit, how much it counts, and then their features.

    A candidate counts by 1 / sqrt(its rank), since lists come from the top. Misses are drawn in that proportion too.
    """
    pool = evidence.pool.top(depth)
    relevant = evidence.relevant
    facts = facts_of(pool.history, order_only)
    learnt = CONSTANTS | facts.numbers | facts.per_item
    users = np.flatnonzero(relevant.profile_sizes * pool.sizes * pool.history.profile_sizes)
    users = np.sort(stream(0, "evidence").permutation(users)[:MOST_USERS])
    hits = relevant.holds(users, pool.lists.items[users])
    focus = np.sqrt(10 / np.arange(1, hits.shape[1] + 1))
    of_misses = np.minimum(1, focus * MOST_MISSES / focus.sum() / max(1, len(users)))
    of_hits = min(1, MOST_HITS / max(1, int(hits.sum())))

    def draw(block: slice) -> list[Array]:
        part = pool.of_users(users[block]).requests
        rates = np.where(hits[block], of_hits, of_misses)
        drawn = (stream(0, "evidence", block.start).random(rates.shape) < rates) & part.filled
        features = serving.order_features(part, learnt)
        if not order_only:
            features += serving.item_features(replace(part, items=np.where(drawn, part.items, EMPTY)), learnt, COMPILED)
        cells = np.nonzero(drawn)
        tables = users[block, None], hits[block], focus / rates, *features
        return [np.broadcast_to(table, drawn.shape)[cells] for table in tables]

    parts = in_threads(draw, blocks(max(1, len(users)), 40 * hits.shape[1]))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]
