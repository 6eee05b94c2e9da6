"""A least number of showings for each group of items, met one request at a time.

Each group has a threshold on the relative score. A user whose best candidate of the group passes it gets that item in
one of the last places. The threshold is set so that just enough users do: those to whom the model likes it best.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbias_cli.numerics import Array, Sparse, blocks, kernel, remembered, stable_order
from recbias_cli.ranking.base import Choice, Pool
from recbias_cli.ranking.features import relative_scores
from recbias_cli.ranking.ranker import EMPTY

NEVER = 1e30  # the threshold of a group that is not promoted


@dataclass(frozen=True, eq=False)
class Floors:
    members: Sparse  # items, and last any unknown one, x groups; the groups are in the order in which they take places
    thresholds: Array
    most: int  # promoted items in one list
    depth: int  # of the candidates that it was fitted on

    @classmethod
    def fit(cls, pool: Pool, members: Sparse, wanted: Array, n: int) -> Self:
        """`members` is items x groups, `wanted` each group's showings, and `n` the places that may change."""
        depth, listed = pool.lists.items.shape[1], max(1, np.count_nonzero(pool.sizes))
        most = min(n, max(min(2, max(1, n // 2)), math.ceil(2 * wanted.sum() / listed)))
        nearness, items = _nearness(pool).ravel(), pool.lists.items.ravel()
        by_item = np.split(stable_order(items + 1), np.cumsum(np.bincount(items + 1, minlength=members.shape[0] + 1)))[
            1:
        ]
        by_group = members.tocsc()
        offers = [
            _best_offers(
                np.concatenate([by_item[item] for item in own] or [by_item[-1]]), nearness, depth, wanted=int(count)
            )
            for own, count in zip(np.split(by_group.indices, by_group.indptr[1:-1]), wanted, strict=True)
        ]
        order = np.argsort([nearness[own[0]] if len(own) else np.inf for own in offers], kind="stable")  # hardest first
        taken, thresholds = np.zeros(len(pool.sizes), dtype=int), np.full(len(order), NEVER)
        for place, group in enumerate(order):
            users, values = offers[group] // depth, nearness[offers[group]].astype(float)
            free = np.flatnonzero(taken[users] < most)[: wanted[group]]
            if len(free):
                last = values[free[-1]]
                thresholds[place] = (last + values[values < last].max(initial=last - 1e-3)) / 2  # clear of rounding
                taken[users[(values >= thresholds[place]) & (taken[users] < most)]] += 1
        ordered = sparse.vstack([members[:, order], sparse.csr_array((1, len(order)))]).tocsr()
        return cls(ordered, thresholds, most, depth)

    @classmethod
    def from_document(cls, document: dict[str, Any], n_items: int) -> Self:
        thresholds, pairs = np.array(document["thresholds"], dtype=float), (document["items"], document["groups"])
        members = sparse.csr_array((np.ones(len(pairs[0])), pairs), (n_items + 1, len(thresholds)))
        return cls(members, thresholds, max(1, int(document["most"])), int(document["depth"]))

    def as_document(self) -> dict[str, Any]:
        items, groups = (part.tolist() for part in self.members.nonzero())
        return {
            "most": self.most,
            "depth": self.depth,
            "thresholds": self.thresholds.tolist(),
            "items": items,
            "groups": groups,
        }

    def easiest(self, count: int) -> Self:
        """For only so many groups, those that come nearest to their users' lists."""
        thresholds = self.thresholds.copy()
        promoted = np.flatnonzero(thresholds < NEVER)
        thresholds[promoted[np.argsort(-thresholds[promoted], kind="stable")][count:]] = NEVER
        return replace(self, thresholds=thresholds)

    def promotions(self, pool: Pool) -> Array:
        """For each user, the places in the pool that their list must hold; then EMPTY."""
        return _promotions_in(pool.top(self.depth), self)


def promoted(choice: Choice, promotions: Array) -> Choice:
    """The promoted items take the last places that hold no promoted item. The lists then have the model's scores."""
    return Choice(_merged(choice.places.astype(np.int32), promotions[:, : choice.places.shape[1]].copy()))


@remembered
def _promotions_in(pool: Pool, floors: Floors) -> Array:
    groups = floors.members.indptr, floors.members.indices
    return _promotions(pool.lists.items, _nearness(pool), *groups, floors.thresholds, floors.most)


def _nearness(pool: Pool) -> Array:
    """The relative scores. A trace of each user's history parts users whose scores are all alike."""
    trace = 1e-3 * np.sin(np.bincount(pool.history.users, pool.history.items, len(pool.sizes)))
    nearness = np.empty(pool.lists.items.shape, dtype=np.float32)
    for block in blocks(len(nearness), pool.lists.items.shape[1]):
        nearness[block] = relative_scores(pool.lists.scores[block].astype(float)) + trace[block, None]
    return nearness


def _best_offers(cells: Array, nearness: Array, depth: int, wanted: int) -> Array:
    """Of these cells of the pool, each user's best, nearest first. Some users will have no place left."""
    cells = np.sort(cells)
    cells = cells[np.diff(cells // depth, prepend=-1) > 0]
    return np.asarray(cells[np.argsort(-nearness[cells], kind="stable")][: 1000 * wanted + 10_000])


@kernel
def _promotions(items: Array, nearness: Array, indptr: Array, groups: Array, thresholds: Array, most: int) -> Array:
    promoted, first_groups = np.full((len(items), most), EMPTY, np.int32), np.empty(most, np.int64)
    for user in range(len(items)):
        count = 0
        for place in range(items.shape[1]):
            item = items[user, place]
            for group in groups[indptr[item] : indptr[item + 1]] if item != EMPTY else groups[:0]:
                if nearness[user, place] < thresholds[group] or (first_groups[:count] == group).any():
                    continue
                if count < most or group < first_groups[most - 1]:
                    at = min(count, most - 1)
                    while at and first_groups[at - 1] > group:
                        first_groups[at], promoted[user, at] = first_groups[at - 1], promoted[user, at - 1]
                        at -= 1
                    first_groups[at], promoted[user, at], count = group, place, min(count + 1, most)
    return promoted


@kernel
def _merged(places: Array, promotions: Array) -> Array:
    n = places.shape[1]
    for user in range(len(places)):
        own, promoted = places[user], promotions[user]
        for wanted in promoted:
            if wanted == EMPTY or (own == wanted).any():
                continue
            last = n - 1
            while last > 0 and own[last] != EMPTY and (promoted == own[last]).any():
                last -= 1
            while last > 0 and own[last - 1] == EMPTY:
                last -= 1
            own[last] = wanted
    return places
