"""The second reading of a log: its showings and clicks, summed by item within slices of the requests."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from recbias_cli.messages import RecbiasError
from recbias_cli.metrics.intervals import PARTS
from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.restraint import FIRST_PLACES
from recbias_cli.reading.impressions import Impressions, Layout
from recbias_cli.reading.pieces import Piece
from recbias_cli.running.mapping import mapped
from recbias_cli.running.totals import Rows, Totals, find, run_starts
from recbias_cli.settings import Setup
from recbias_cli.studies.monitor.traffic import Traffic

REDUCERS = [np.add] * 4  # of the showings, the clicks, the showings in the first places, and the weighted showings
RANGES = 32  # of keys, that are merged apart


@dataclass(frozen=True, eq=False)
class Sums:
    slices: pd.DataFrame  # a row for each: what it is, and its `showings` and `clicks`
    ranges: Sequence[Rows]  # a key is a slice x the number of items + an item
    n_items: int

    def by_item(self, slices: pd.DataFrame, factors: Array | None = None) -> Array:
        """Over some of the slices, which may have factors: a row for each of the four sums, by item."""
        sums = np.zeros((len(REDUCERS), self.n_items))
        numbers = slices.index.to_numpy()
        for rows in self.ranges:
            _spread(numbers, np.ones(len(numbers)) if factors is None else factors, sums, *rows)
        return sums


@dataclass(frozen=True, eq=False)
class Plan:
    """All that a worker needs to sum a piece."""

    layout: Layout
    keys: Array  # of the requests, ascending
    arms: Array  # for each key
    slicings: Sequence[Array]  # each has a slice for each key
    spellings: Array  # the fingerprints of the log's items
    items: Array  # for each of those, its place in the catalogue
    n_items: int
    first_place: int
    attention: Array  # for each place
    clicked_rows: Array | None

    @cached_property
    def n_slices(self) -> list[int]:
        return [int(slicing.max()) + 1 for slicing in self.slicings]

    @cached_property
    def n_arms(self) -> int:
        return int(self.arms.max()) + 1


def sliced(traffic: Traffic, marks: Array) -> tuple[pd.DataFrame, Array]:
    """The requests in slices that agree in their cell, part and mark; and the slice of each request's key."""
    kinds, distinct = pd.factorize(marks)
    kinds *= traffic.n_cells
    kinds += traffic.cells
    kinds *= PARTS
    kinds += traffic.parts
    numbers, found = pd.factorize(kinds, sort=True)
    mark, cell, part = np.unravel_index(found, (len(distinct), traffic.n_cells, PARTS))
    columns = {"cell": cell, "part": part, "mark": distinct[mark].astype(np.int64), "requests": np.bincount(numbers)}
    return pd.DataFrame(columns), numbers.astype(np.int32)[traffic.request_of_key]


def add_up(plan: Plan, slices: Sequence[pd.DataFrame], pieces: Sequence[Piece], setup: Setup) -> list[Sums]:
    """The sums for each of the plan's slicings, whose `slices` are given; and last, those by arm and place."""
    places = pd.MultiIndex.from_product([range(plan.n_arms), range(1, len(plan.attention) + 1)])
    slices = [*slices, places.to_frame(index=False, name=["arm", "place"])]
    totals = [Totals(np.arange(1, RANGES) * len(one) // RANGES * plan.n_items, REDUCERS) for one in slices]
    for outcome in mapped(partial(_sum_piece, plan), list(enumerate(pieces)), setup):
        for total, rows in zip(totals, outcome, strict=False):
            total.add(rows)
    return [_sums(described, total, plan.n_items) for described, total in zip(slices, totals, strict=True)]


def _sums(slices: pd.DataFrame, totals: Totals, n_items: int) -> Sums:
    ranges = totals.finish()
    showings, clicks = (
        sum(np.bincount(rows[0] // n_items, rows[column], len(slices)).astype(int) for rows in ranges)
        for column in (1, 2)
    )
    return Sums(slices.assign(showings=showings, clicks=clicks), ranges, n_items)


def _sum_piece(plan: Plan, numbered: tuple[int, Piece]) -> list[Rows]:
    """Nothing, if it has no usable row."""
    totals: dict[int, Totals] = defaultdict(partial(Totals, np.zeros(0, int), REDUCERS))
    for batch in filter(len, plan.layout.batches(*numbered)):
        for slicing, rows in enumerate(_sum_batch(plan, batch)):
            totals[slicing].add(rows)
    return [total.finish()[0] for total in totals.values()]


def _sum_batch(plan: Plan, batch: Impressions) -> list[Rows]:
    """A row's slice, item, place and click are packed into one number, since plain numbers sort fastest."""
    starts = run_starts(batch.requests)
    lengths = np.diff(starts, append=len(batch))
    requests = find(plan.keys, batch.requests[starts])
    spellings = pd.Index(plan.spellings).get_indexer(pd.Index(batch.ids("item")))
    places = batch.places - plan.first_place
    n_places = len(plan.attention)
    if min(requests.min(), spellings.min(), places.min()) < 0 or places.max() >= n_places:
        raise RecbiasError(
            f"{batch.sheet.source} changed while it was read; monitor a copy that is no longer written to"
        )
    shift = (n_places - 1).bit_length() + 1
    rest = plan.items[spellings] << shift | places << 1 | _clicks(plan, batch)
    slicings = [np.repeat(slicing[requests].astype(np.int64), lengths) for slicing in plan.slicings]
    slicings.append(np.repeat(plan.arms[requests].astype(np.int64) * n_places, lengths) + places)
    found: list[Rows] = []
    for packed, count in zip(slicings, [*plan.n_slices, plan.n_arms * n_places], strict=True):
        packed *= plan.n_items << shift
        packed += rest
        packed.sort()
        keys, *counts, weighted = _counted(packed, shift, plan.attention)
        found.append(
            [keys.astype(np.int32 if count * plan.n_items < 2**31 else int), *counts, weighted.astype(np.float32)]
        )
    return found


def _clicks(plan: Plan, batch: Impressions) -> Array:
    if plan.clicked_rows is None and "click" in plan.layout.roles:
        return batch.clicks
    clicks = np.zeros(len(batch), bool)
    if plan.clicked_rows is not None:
        first, last = np.searchsorted(plan.clicked_rows, [batch.start, batch.start + len(batch)])
        clicks[plan.clicked_rows[first:last] - batch.start] = True
    return clicks


@kernel
def _counted(packed: Array, shift: int, attention: Array) -> tuple[Array, Array, Array, Array, Array]:
    size = len(packed)
    keys = np.empty(size, np.int64)
    weighted = np.zeros(size)
    showings = np.zeros(size, np.uint32)
    clicks = np.zeros(size, np.uint32)
    on_top = np.zeros(size, np.uint32)
    at = -1
    previous = -1
    for row in packed:
        key = row >> shift
        place = (row & ((1 << shift) - 1)) >> 1
        at += key != previous
        keys[at] = previous = key
        showings[at] += 1
        clicks[at] += row & 1
        on_top[at] += place < FIRST_PLACES
        weighted[at] += attention[place]
    return keys[: at + 1], showings[: at + 1], clicks[: at + 1], on_top[: at + 1], weighted[: at + 1]


@kernel
def _spread(
    slices: Array,
    factors: Array,
    sums: Array,
    keys: Array,
    showings: Array,
    clicks: Array,
    on_top: Array,
    weighted: Array,
) -> None:
    n_items = sums.shape[1]
    for number, factor in zip(slices, factors):  # noqa: B905  (Numba has no strict)
        first = number * n_items
        for at in range(np.searchsorted(keys, first), np.searchsorted(keys, first + n_items)):
            item = keys[at] - first
            sums[0, item] += factor * showings[at]
            sums[1, item] += factor * clicks[at]
            sums[2, item] += factor * on_top[at]
            sums[3, item] += factor * weighted[at]
