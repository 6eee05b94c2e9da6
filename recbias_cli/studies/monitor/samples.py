"""What is compared with what, and the requests that give both sides equal traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recbias_cli.numerics import Array
from recbias_cli.running.totals import run_starts
from recbias_cli.studies.monitor.traffic import Traffic

EARLIER = 8  # the most periods that one is compared with


@dataclass(frozen=True, eq=False)
class Contrast:
    """An arm against the control, or a period against the mean of earlier ones."""

    arm: int
    period: int | None  # None for all
    sides: Sequence[range]  # the cells that are judged, and then those of each baseline
    bit: int  # marks its requests at equal traffic; contrasts that share a cell have different ones


def contrasts(traffic: Traffic) -> Iterator[Contrast]:
    if len(traffic.arms) == 1:
        for period in range(1, len(traffic.periods)):
            sides = [traffic.cells_of(0, one) for one in (period, *_earlier(traffic.sizes, period))]
            yield Contrast(0, period, sides, period % (EARLIER + 1))
    for arm in range(1, len(traffic.arms)):
        for span in [None, *range(len(traffic.periods))]:
            sides = [traffic.cells_of(arm, span), traffic.cells_of(0, span)]
            if all(traffic.sizes[side].any() for side in sides):
                yield Contrast(arm, span, sides, 2 * arm - (span is None))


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
        for requests, kept in zip(sides, equal_traffic([traffic.units[side] for side in sides]), strict=True):
            bits[requests[kept]] |= bits.dtype.type(1 << contrast.bit)
        sizes[contrast] = len(run_starts(traffic.units[requests[kept]]))
    return bits, sizes
