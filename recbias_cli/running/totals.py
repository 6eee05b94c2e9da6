"""Columns summed by a key, over more rows than fit in memory."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from recbias_cli.numerics import Array, kernel

Rows = Sequence[Array]  # ascending keys without a repeat, and then the columns


def reduced(keys: Array, columns: Sequence[Array], reducers: Sequence[np.ufunc]) -> Rows:
    """One row for each key."""
    order = np.argsort(keys, kind="stable")
    keys, rows = _distinct(keys, order)
    found = [keys]
    for reducer, column in zip(reducers, columns, strict=True):
        found.append(np.zeros(len(keys), column.dtype))
        if reducer is not np.add:
            found[-1][rows] = column  # any of a key's values will do to start from
        reducer.at(found[-1], rows, column)
    return found


@kernel
def _distinct(keys: Array, order: Array) -> tuple[Array, Array]:
    """The different keys, and which of them each row has."""
    distinct = np.empty_like(keys)
    rows = np.empty(len(keys), np.int64)
    count = 0
    for row in order:
        if not count or keys[row] != distinct[count - 1]:
            distinct[count] = keys[row]
            count += 1
        rows[row] = count - 1
    return distinct[:count].copy(), rows


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def find(keys: Array, wanted: Array) -> Array:
    """Where each is among the ascending keys, or -1. In order, the searches stay in the processor's cache."""
    order = np.argsort(wanted)
    found = np.empty(len(wanted), int)
    found[order] = np.searchsorted(keys, wanted[order]) % len(keys)
    return np.where(keys[found] == wanted, found, -1)


class Totals:
    """Rows wait until they are a third as many as those merged, so the time stays linear.

    Each range of keys between the `edges` is merged alone, so merging takes little room.
    """

    def __init__(self, edges: Array, reducers: Sequence[np.ufunc]) -> None:
        self.edges = edges
        self.reducers = reducers
        self._ranges: list[list[Rows]] = [[] for _ in range(len(edges) + 1)]

    def add(self, rows: Rows) -> None:
        bounds = pairwise([0, *np.searchsorted(rows[0], self.edges), len(rows[0])])
        for waiting, (start, end) in zip(self._ranges, bounds, strict=True):
            if end > start or not waiting:
                waiting.append([column[start:end].copy() for column in rows])  # a view would keep all of them alive
            if 3 * sum(len(keys) for keys, *_ in waiting[1:]) > max(len(waiting[0][0]), 1 << 16):
                waiting[:] = [self._merged(waiting)]

    def finish(self) -> list[Rows]:
        """Each range's rows. It is empty afterwards."""
        return [self._merged(self._ranges.pop(0)) for _ in range(len(self._ranges))]

    def _merged(self, parts: list[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        keys, *columns = map(np.concatenate, zip(*parts, strict=True))
        return reduced(keys, columns, self.reducers)
