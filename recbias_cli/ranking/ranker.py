"""The one ranker: unseen items with a score, best first, ties to the lower id."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, kernel
from recbias_cli.serving import EMPTY as EMPTY

CHUNK = 128
SHORT = 20  # places: up to these, plain insertion is fastest
LANES = 32  # from so many scores in a row, counting beats it
NARROW = 1024  # and up to so many


@dataclass(frozen=True, eq=False)
class Lists:
    """A row per user, best first. A place without an item holds EMPTY and the score NaN."""

    items: Array
    scores: Array

    @classmethod
    def empty(cls, users: int, length: int, precision: type = np.float32) -> Self:
        return cls(np.full((users, length), EMPTY, dtype=np.int32), np.full((users, length), np.nan, dtype=precision))

    def top(self, n: int) -> Self:
        return type(self)(self.items[:, :n], self.scores[:, :n])

    def of_users(self, users: Array | slice) -> Self:
        return type(self)(self.items[users], self.scores[users])

    def copy(self) -> Self:
        return type(self)(self.items.copy(), self.scores.copy())

    def pick(self, places: Array) -> Self:
        """The entries at these places of each row. The place EMPTY gives an empty one."""
        return type(self)(self.items_at(places), _picked(self.scores, places, np.nan))

    def items_at(self, places: Array) -> Array:
        return _picked(self.items, places, EMPTY)


@kernel
def exposure_of(lists: Array, n_items: int) -> Array:
    """How often each item is shown."""
    counts = np.zeros(n_items, np.int64)
    for row in range(len(lists)):
        for item in lists[row]:
            if item != EMPTY:
                counts[item] += 1
    return counts


def hide_seen(scores: Array, train: Ratings, block: slice) -> None:
    """In the scores of a block of consecutive users, blank the items that each has rated."""
    rated = slice(train.indptr[block.start], train.indptr[block.stop])
    scores[train.users[rated] - block.start, train.items[rated]] = np.nan


def top_n(scores: Array, n: int) -> Lists:
    if n < 1:
        raise ValueError("a list has at least one place")
    lists = Lists.empty(len(scores), n, scores.dtype.type)
    if n <= LANES <= scores.shape[1] <= NARROW:
        _select_narrow(np.ascontiguousarray(scores), lists.items, lists.scores)
        return lists
    if scores.dtype != np.float32 or n <= SHORT or n * n < 8 * scores.shape[1]:
        _select(scores, lists.items, lists.scores)
        return lists
    order = _best_first(scores, min(n, scores.shape[1]))
    best = np.take_along_axis(scores, order, axis=1)
    lists.items[:, : order.shape[1]] = np.where(best > -np.inf, order, EMPTY)
    lists.scores[:, : order.shape[1]] = np.where(best > -np.inf, best, np.nan)
    return lists


def _best_first(scores: Array, n: int) -> Array:
    """For long lists. A score's bits and its place make one whole number, which NumPy sorts with SIMD."""
    bits = (np.float32(0) - np.fmax(scores, -np.inf)).view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)  # in the order of the numbers
    keys <<= 32
    keys |= np.arange(scores.shape[1])
    if 2 * n < scores.shape[1]:
        keys.partition(n, axis=1)
        keys = keys[:, :n]
    return np.asarray(np.sort(keys, axis=1)[:, :n] & 0xFFFFFFFF)


@kernel
def _picked(table: Array, places: Array, empty: float) -> Array:
    chosen = np.full(places.shape, empty, table.dtype)
    for row in range(len(places)):
        for at in range(places.shape[1]):
            if places[row, at] != EMPTY:
                chosen[row, at] = table[row, places[row, at]]
    return chosen


@kernel
def _lower_bound(scores: Array, n: int, tops: Array) -> Array:
    """A score under the n-th best. For a long list, one that few others pass saves most insertions."""
    tops[:] = -np.inf
    if n <= SHORT or len(scores) < 2 * len(tops):
        return tops[0]  # type: ignore[no-any-return]
    for start in range(0, len(scores) - len(tops) + 1, len(tops)):
        part = scores[start : start + len(tops)]
        for at in range(len(tops)):
            tops[at] = part[at] if part[at] > tops[at] else tops[at]
    ordered = np.partition(tops, len(tops) - n)
    ordered[0] = -np.inf
    return np.nextafter(ordered[len(tops) - n], ordered[0])  # type: ignore[no-any-return]


@kernel
def _select(scores: Array, items: Array, best: Array) -> None:
    n = items.shape[1]
    tops = np.empty(4 * n, scores.dtype)
    for row in range(len(scores)):
        count = 0
        lowest = _lower_bound(scores[row], n, tops)
        for start in range(0, scores.shape[1], CHUNK):
            chunk = scores[row, start : start + CHUNK]
            better = np.int32(0)
            for at in range(len(chunk)):  # SIMD finds that most chunks hold nothing of interest
                better = np.int32(better + (chunk[at] > lowest))
            for at in range(len(chunk) if better else 0):
                score = chunk[at]
                if score > lowest:  # false for NaN, and for a tie with an earlier item
                    place = min(count, n - 1)
                    while place and best[row, place - 1] < score:
                        items[row, place] = items[row, place - 1]
                        best[row, place] = best[row, place - 1]
                        place -= 1
                    items[row, place] = start + at
                    best[row, place] = score
                    count += 1
                    if count >= n:
                        lowest = best[row, n - 1]


@kernel
def _select_narrow(scores: Array, items: Array, best: Array) -> None:
    """Without branches. Only what reaches the n-th best of the lanes' tops can be listed; its place is counted."""
    n = items.shape[1]
    width = scores.shape[1]
    tops = np.empty(LANES, scores.dtype)
    passed = np.empty(width + 1, scores.dtype)
    columns = np.empty(width + 1, np.int32)
    for row in range(len(scores)):
        tops[:] = -np.inf
        for start in range(0, width - LANES + 1, LANES):
            for lane in range(LANES):
                score = scores[row, np.uint32(start + lane)]
                tops[lane] = score if score > tops[lane] else tops[lane]
        lowest = tops[0]
        for lane in range(LANES):
            lowest = min(lowest, tops[lane])
        for lane in range(LANES):
            no_worse = np.int32(0)
            for other in range(LANES):
                no_worse = np.int32(no_worse + (tops[other] >= tops[lane]))
            lowest = tops[lane] if (no_worse >= n) & (tops[lane] > lowest) else lowest
        size = np.uint32(0)
        for column in range(width):
            passed[size] = scores[row, column]
            columns[size] = column
            size = np.uint32(size + (scores[row, column] >= lowest))
        for one in range(size):
            place = np.int32(0)
            for other in range(size):
                place = np.int32(
                    place + ((passed[other] > passed[one]) | ((passed[other] == passed[one]) & (other < one)))
                )
            if place < n and passed[one] > -np.inf:
                items[row, place] = columns[one]
                best[row, place] = passed[one]
