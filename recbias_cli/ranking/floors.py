"""A least number of showings for each group of items, met one request at a time.

Each group has a threshold on the relative score. A user whose best candidate of the group passes it gets that item in
one of the last places. The threshold is set so that just enough users do: those to whom the model likes it best.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from recbias_cli import serving
from recbias_cli.numerics import Array, Sparse, remembered, stable_order
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.compiled import COMPILED
from recbias_cli.serving import CONSTANTS
from recbias_cli.threads import in_threads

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
        depth = pool.lists.items.shape[1]
        listed = max(1, np.count_nonzero(pool.sizes))
        most = min(n, max(min(2, max(1, n // 2)), math.ceil(2 * wanted.sum() / listed)))
        nearness = np.concatenate([serving.nearness(part.requests, CONSTANTS) for part in pool.parts]).ravel()
        items = pool.lists.items.ravel()
        by_item = np.split(stable_order(items + 1), np.cumsum(np.bincount(items + 1, minlength=members.shape[0] + 1)))[
            1:
        ]
        by_group = members.tocsc()
        offers = [
            _best_offers(
                np.concatenate([by_item[item] for item in indices] or [by_item[-1]]), nearness, depth, wanted=int(count)
            )
            for indices, count in zip(np.split(by_group.indices, by_group.indptr[1:-1]), wanted, strict=True)
        ]
        order = np.argsort(
            [nearness[indices[0]] if len(indices) else np.inf for indices in offers], kind="stable"
        )  # hardest first
        taken = np.zeros(len(pool.sizes), dtype=int)
        thresholds = np.full(len(order), NEVER)
        for place, group in enumerate(order):
            users = offers[group] // depth
            values = nearness[offers[group]].astype(float)
            free = np.flatnonzero(taken[users] < most)[: wanted[group]]
            if len(free):
                last = values[free[-1]]
                thresholds[place] = (last + values[values < last].max(initial=last - 1e-3)) / 2  # clear of rounding
                taken[users[(values >= thresholds[place]) & (taken[users] < most)]] += 1
        ordered = sparse.vstack([members[:, order], sparse.csr_array((1, len(order)))]).tocsr().sorted_indices()
        return cls(ordered, thresholds, most, depth)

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
        return _promotions_in(pool, self)


@remembered
def _promotions_in(pool: Pool, floors: Floors) -> Array:
    learnt = CONSTANTS | vars(floors) | {"starts": floors.members.indptr, "groups": floors.members.indices}
    return np.concatenate(in_threads(lambda part: serving.promotions(part.requests, learnt, COMPILED), pool.parts))


def _best_offers(cells: Array, nearness: Array, depth: int, wanted: int) -> Array:
    """Of these cells of the pool, each user's best, nearest first. Some users will have no place left."""
    cells = np.sort(cells)
    cells = cells[np.diff(cells // depth, prepend=-1) > 0]
    return np.asarray(cells[np.argsort(-nearness[cells], kind="stable")][: 1000 * wanted + 10_000])
