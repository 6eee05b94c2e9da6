"""What is compared with what, and the requests that give both sides equal traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError
from recbias_cli.metrics.by_column import FEWEST
from recbias_cli.numerics import Array, ratio
from recbias_cli.running.totals import run_starts
from recbias_cli.studies.monitor.traffic import Traffic

EARLIER = 8  # the most periods that one is compared with
RAMP = 1.5  # the factor by which an arm's odds on a day may differ from the usual ones


@dataclass(frozen=True, eq=False)
class Contrast:
    """An arm against the control, or a period against the mean of earlier ones."""

    arm: int
    period: int | None  # None for all
    sides: Sequence[range]  # the cells that are judged, and then those of each baseline
    bit: int  # marks its requests at equal traffic; contrasts that share a cell have different ones
    days: Array | None = None  # for each, whether it counts; unless all do, the bit `arm` marks their requests

    def among(self, slices: pd.DataFrame, cells: range) -> pd.DataFrame:
        """Those of one side."""
        is_inside = slices["cell"].between(cells.start, cells.stop - 1)
        return slices[is_inside if self.days is None else is_inside & (slices["mark"] & (1 << self.arm) > 0)]


def contrasts(traffic: Traffic) -> Iterator[Contrast]:
    if len(traffic.arms) == 1:
        for period in range(1, len(traffic.periods)):
            sides = [traffic.cells_of(0, one) for one in (period, *_earlier(traffic.sizes, period))]
            yield Contrast(0, period, sides, period % (EARLIER + 1))
        return
    of_control = _by_day(traffic, 0)
    for arm in range(1, len(traffic.arms)):
        days = _common_days(of_control, _by_day(traffic, arm))
        if not days.any():
            raise InputError(f"the arms {traffic.arms[0]} and {traffic.arms[arm]} never ran on the same day")
        for span in [None, *range(len(traffic.periods))]:
            sides = [traffic.cells_of(arm, span), traffic.cells_of(0, span)]
            if all(days[traffic.days[traffic.requests_in(side)]].any() for side in sides):
                bit = len(traffic.arms) + 2 * (arm - 1) + (span is None)
                yield Contrast(arm, span, sides, bit, None if days[traffic.days].all() else days)


def _by_day(traffic: Traffic, arm: int) -> Array:
    """How many of its units came on each day."""
    requests = traffic.requests_in(traffic.cells_of(arm))
    count = int(traffic.days.max()) + 1
    visits = np.sort(traffic.units[requests].astype(np.int64) * count + traffic.days[requests])
    return np.bincount(visits[run_starts(visits)] % count, minlength=count)


def _common_days(control: Array, arm: Array) -> Array:
    """The days on which the arm had its usual share of the two. An arm that starts late, or is ramped up, has others.

    Both arrays count the units on each day.

    >>> _common_days(np.array([100, 90, 50, 55, 2]), np.array([0, 10, 50, 45, 0])).tolist()
    [False, False, True, True, True]
    """
    both = np.minimum(control, arm)
    totals = control + arm
    if not both.any():
        return np.full(len(both), totals.sum() < FEWEST)
    first, last = np.flatnonzero(both)[[0, -1]]
    usual = arm[first : last + 1].sum() / totals[first : last + 1].sum()
    if totals[both > 0].mean() >= FEWEST:  # then the weighted median finds the main phase of a ramp
        shares = ratio(arm, totals, otherwise=0)
        order = np.argsort(shares)
        usual = shares[order[np.searchsorted(np.cumsum(both[order]), both.sum() / 2)]]

    def is_unusual(arm: Array, control: Array) -> Array:
        odds = ratio(arm * (1 - usual), control * usual, otherwise=np.inf)
        error = np.sqrt((arm + control) * usual * (1 - usual))
        return np.asarray((np.abs(arm - usual * (arm + control)) > 1 + 4 * error) & ((odds > RAMP) | (odds < 1 / RAMP)))

    counts = ~is_unusual(arm, control)
    for block in (slice(first), slice(last + 1, None)):  # quiet days tell only together
        counts[block] &= ~is_unusual(arm[block].sum(), control[block].sum())
    return counts


def _earlier(sizes: Array, period: int) -> list[int]:
    """Without those that have under half of the traffic, since all sides are cut to the smallest."""
    periods = range(max(0, period - EARLIER), period)
    enough = min(sizes[period], sizes[periods].max()) / 2
    return [one for one in periods if sizes[one] >= enough]


def equal_traffic(units: Sequence[Array]) -> list[Array]:
    """Which requests of each side to keep, so that all have equally many units with equally many requests each.

    `units` has each side's unit for each request. They are ascending, and both they and a unit's requests are in a
    random order. The sides keep their first units. Those are paired off from the least to the most active, and each
    keeps as many requests as its least active partner has.

    >>> [kept.tolist() for kept in equal_traffic([np.array([0, 0, 0, 1, 2]), np.array([5, 6, 6])])]
    [[0, 1, 3], [0, 1, 2]]
    """
    starts = [run_starts(side) for side in units]
    count = min(map(len, starts))
    activities = [np.diff(firsts, append=len(side))[:count] for firsts, side in zip(starts, units, strict=True)]
    orders = [np.argsort(activity, kind="stable") for activity in activities]
    caps = np.min([activity[order] for activity, order in zip(activities, orders, strict=True)], axis=0)
    within_unit = np.arange(caps.sum()) - np.repeat(np.cumsum(caps) - caps, caps)
    return [np.sort(np.repeat(firsts[order], caps) + within_unit) for firsts, order in zip(starts, orders, strict=True)]


def marks(traffic: Traffic, compared: Sequence[Contrast]) -> tuple[Array, dict[Contrast, int]]:
    """For each request, the bits of the contrasts that keep it; and how many units each contrast keeps on a side."""
    bits = np.zeros(len(traffic.units), np.min_scalar_type(1 << max((one.bit for one in compared), default=0)))
    sizes = {}
    for contrast in compared:
        sides = [traffic.requests_in(cells) for cells in contrast.sides]
        if contrast.days is not None:
            sides = [side[contrast.days[traffic.days[side]]] for side in sides]
            bits[np.concatenate(sides)] |= bits.dtype.type(1 << contrast.arm)
        for requests, kept in zip(sides, equal_traffic([traffic.units[side] for side in sides]), strict=True):
            bits[requests[kept]] |= bits.dtype.type(1 << contrast.bit)
        sizes[contrast] = len(run_starts(traffic.units[requests[kept]]))
    return bits, sizes
