"""Exact lists without a score for every user and item, for the models whose form allows it."""

from collections.abc import Callable

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.models.algebra import Parts, parts_of
from recbias_cli.models.base import FactorModel, Model, NeighbourModel
from recbias_cli.models.baselines import PopRank
from recbias_cli.models.fitted import FittedModel
from recbias_cli.models.heaps import keep_best, sort_best_first
from recbias_cli.numerics import Array, Sparse, blocks, kernel
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.ranking.yardsticks import in_order
from recbias_cli.threads import in_threads

USERS = ITEMS = 512  # in a tile of scores that stays in the processor's cache
SLACK = 1.0001  # on a bound, for rounding
CHUNK = 64


def has_shortcut(model: Model) -> bool:
    return isinstance(model, PopRank | NeighbourModel) or (isinstance(model, FactorModel) and model.is_product)


def best_lists(fitted: FittedModel, train: Ratings, n: int, keep_seen: bool) -> Lists:
    model = fitted.model
    rated = np.flatnonzero(train.popularity)
    if isinstance(model, PopRank):
        items = in_order(train, rated[np.argsort(-model.scores, kind="stable")], n, keep_seen)
        return Lists(items, np.where(items == EMPTY, np.nan, np.append(model.scores, 0)[fitted.columns][items]))
    known = train.compact()
    seen = np.zeros_like(known.indptr) if keep_seen else known.indptr, known.items
    if isinstance(model, NeighbourModel):
        found = top_of_neighbours(model.profiles, model.weights, seen, n)
    else:
        assert isinstance(model, FactorModel)
        found = top_of_factors(model.of_users, model.of_items, seen, n)
    lists = Lists.empty(train.n_users, n)
    lists.items[fitted.known_users] = np.append(rated, EMPTY).astype(np.int32)[found.items]
    lists.scores[fitted.known_users] = found.scores
    return lists


def pair_scores(fitted: FittedModel, pairs: Ratings) -> Array:
    """The model's score for each of these pairs."""
    model = fitted.model
    scores = np.full(len(pairs), np.nan, dtype=np.float32)
    known = (fitted.known_users[pairs.users] | (not model.personal)) & (fitted.columns[pairs.items] < fitted.n_items)
    users = fitted.rows[pairs.users[known]]
    items = fitted.columns[pairs.items[known]]
    if isinstance(model, PopRank):
        scores[known] = model.scores[items]
    elif isinstance(model, NeighbourModel):
        scores[known] = _neighbour_scores(users, items, parts_of(model.profiles), parts_of(model.weights))
    elif known.any():
        assert isinstance(model, FactorModel)
        parts = blocks(len(users), model.of_items.shape[1])
        scores[known] = np.concatenate(
            [np.einsum("ij,ij->i", model.of_users[users[part]], model.of_items[items[part]]) for part in parts]
        )
    return scores


def top_of_neighbours(profiles: Sparse, weights: Sparse, seen: tuple[Array, Array], n: int) -> Lists:
    """Only the neighbours of a user's items have a score."""

    def fill(users: Array, lists: Lists) -> None:
        _top_of_neighbours(users, parts_of(profiles), parts_of(weights), *seen, lists.items, lists.scores)

    return _in_blocks(fill, profiles.shape[0], n, 8 * USERS)


def top_of_factors(of_users: Array, of_items: Array, seen: tuple[Array, Array], n: int) -> Lists:
    """No score exceeds the product of the two vectors' lengths.

    So the items are scored longest first, and a user is done once their list's last score is above that bound.
    """
    lengths = np.linalg.norm(of_items, axis=1)
    order = np.argsort(-lengths, kind="stable").astype(np.int32)
    longest_first = of_items[order]
    reach = SLACK * np.linalg.norm(of_users, axis=1)

    def fill(users: Array, lists: Lists) -> None:
        counts = np.zeros(len(users), dtype=int)
        rows = np.arange(len(users))
        vectors = of_users[users]
        for start in range(0, len(order), ITEMS):
            going = (counts[rows] < n) | (lists.scores[rows, 0] <= reach[users[rows]] * lengths[order[start]])
            if not going.any():
                break
            if going.mean() < 0.95:
                rows = rows[going]
                vectors = vectors[going]
            tile = slice(start, start + ITEMS)
            scores = vectors @ longest_first[tile].T
            _offer(scores, order[tile], rows, users, *seen, lists.items, lists.scores, counts)
        _sort_rows(lists.items, lists.scores, counts)

    return _in_blocks(fill, len(of_users), n, USERS)


def _in_blocks(fill: Callable[[Array, Lists], None], users: int, n: int, step: int) -> Lists:
    lists = Lists.empty(users, n)

    def fill_from(start: int) -> None:
        block = slice(start, min(start + step, users))
        fill(np.arange(block.start, block.stop), lists.of_users(block))

    in_threads(fill_from, range(0, users, step))
    return lists


@kernel
def _offer(
    tile: Array,
    ids: Array,
    rows: Array,
    users: Array,
    seen_indptr: Array,
    seen: Array,
    items: Array,
    scores: Array,
    counts: Array,
) -> None:
    n = items.shape[1]
    for at, row in enumerate(rows):
        count = counts[row]
        lowest = scores[row, 0] if count == n else np.float32(-np.inf)
        for start in range(0, len(ids), CHUNK):
            chunk = tile[at, start : start + CHUNK]
            better = np.int32(0)
            for place in range(len(chunk)):  # SIMD finds that most chunks hold nothing of interest
                better = np.int32(better + (chunk[place] >= lowest))
            for place in range(len(chunk) if better else 0):
                if chunk[place] >= lowest:
                    history = seen[seen_indptr[users[row]] : seen_indptr[users[row] + 1]]
                    item = ids[start + place]
                    found = np.searchsorted(history, item)
                    if found == len(history) or history[found] != item:
                        count = keep_best(items[row], scores[row], count, item, chunk[place])
                        lowest = scores[row, 0] if count == n else lowest
        counts[row] = count


@kernel
def _sort_rows(items: Array, scores: Array, counts: Array) -> None:
    for row in range(len(items)):
        sort_best_first(items[row], scores[row], counts[row])


@kernel
def _spread(user: int, profiles: Parts, similar: Parts, sums: Array, reached: Array) -> int:
    """Add up a user's scores in `sums`. Returns how many items they have `reached`."""
    starts, owned, values = profiles
    indptr, neighbours, weights = similar
    size = 0
    for at in range(starts[user], starts[user + 1]):
        for place in range(indptr[owned[at]], indptr[owned[at] + 1]):
            item = neighbours[place]
            added = values[at] * weights[place]
            reached[size] = item
            size += (sums[item] == 0) & (added != 0)
            sums[item] += added
    return size


@kernel
def _top_of_neighbours(
    users: Array,
    profiles: Parts,
    similar: Parts,
    seen_indptr: Array,
    seen: Array,
    items: Array,
    scores: Array,
) -> None:
    sums = np.zeros(len(similar[0]) - 1)
    reached = np.empty(len(similar[0]), np.int32)
    for row, user in enumerate(users):
        size = _spread(user, profiles, similar, sums, reached)
        for item in seen[seen_indptr[user] : seen_indptr[user + 1]]:
            sums[item] = 0
        best = items[row]
        best_scores = scores[row]
        count = 0
        for item in reached[:size]:
            score = float(np.float32(sums[item]))
            sums[item] = 0
            if score and (count < len(best) or score >= best_scores[0]):
                count = keep_best(best, best_scores, count, item, score)
        sort_best_first(best, best_scores, count)


@kernel
def _neighbour_scores(
    users: Array,
    items: Array,
    profiles: Parts,
    similar: Parts,
) -> Array:
    """The pairs are sorted by user."""
    sums = np.zeros(len(similar[0]) - 1)
    reached = np.empty(len(similar[0]), np.int32)
    size = 0
    scores = np.empty(len(users), np.float32)
    for at, user in enumerate(users):
        if not at or user != users[at - 1]:
            for item in reached[:size]:
                sums[item] = 0
            size = _spread(user, profiles, similar, sums, reached)
        score = np.float32(sums[items[at]])
        scores[at] = score if score else np.nan
    return scores
