"""The first reading of a log: its requests, with the user, the arm and the period of each; and its items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from recbias_cli.data.dates import DAY
from recbias_cli.messages import InputError, counted, log, unknown
from recbias_cli.metrics.intervals import PARTS
from recbias_cli.numerics import Array, stream
from recbias_cli.parameters import spelt
from recbias_cli.reading import cells
from recbias_cli.reading.fingerprints import scrambled
from recbias_cli.reading.impressions import IS_USER, Impressions, Layout, account
from recbias_cli.reading.pieces import Piece
from recbias_cli.running.mapping import mapped
from recbias_cli.running.totals import Rows, Totals, reduced, run_starts
from recbias_cli.settings import Setup
from recbias_cli.studies.monitor.clicks import Clicks
from recbias_cli.studies.monitor.options import Every, MonitorOptions

ALL = "all"  # the only arm, and all periods together
MOST_ARMS = 20
MOST_PERIODS = 1000
HOUR = 3600
SLIVER = 0.05  # of the usual traffic: a period with less has only just begun,
SLIVER_HOURS = 12  # unless it has requests in so many different hours
REDUCERS = (np.maximum, np.maximum, np.minimum)  # of a request's unit, arm and day: it dates from its first row
KEY_RANGES = np.arange(1, 16, dtype=np.uint64) << np.uint64(60)


@dataclass(frozen=True, eq=False)
class Traffic:
    """A unit is what is independent of the others: a user, else a session, else a request.

    The units are numbered in a random order, and the requests are sorted by unit and then at random.
    """

    arms: list[str]  # the control first
    periods: list[str]  # none if the log has no times
    units: Array  # of each request
    cells: Array  # of each request: its arm x the number of periods + its period
    days: Array  # of each request, from the log's first
    keys: Array  # the requests' fingerprints, ascending
    request_of_key: Array
    unit_ids: Array  # the units' fingerprints
    item_ids: Array  # as they are spelt
    places: range  # as the log counts them
    hours: Array  # of each period: in how many different hours it has a request
    start: float  # the first moment in seconds, or NaN
    clicked_rows: Array | None  # ascending, if the clicks come from another file

    @property
    def n_periods(self) -> int:
        return max(1, len(self.periods))

    @property
    def n_cells(self) -> int:
        return len(self.arms) * self.n_periods

    def cells_of(self, arm: int, period: int | None = None) -> range:
        """Of one period, or of all."""
        first = arm * self.n_periods
        return range(first, first + self.n_periods) if period is None else range(first + period, first + period + 1)

    @cached_property
    def parts(self) -> Array:
        """Each request's part for the jackknife. A unit's requests stay together."""
        return np.asarray(self.units % PARTS, np.int8)

    @cached_property
    def is_user(self) -> Array:
        """For each unit."""
        return (self.unit_ids & IS_USER).astype(bool)

    @cached_property
    def sizes(self) -> Array:
        """How many requests each cell has."""
        return np.bincount(self.cells, minlength=self.n_cells)

    @cached_property
    def _by_cell(self) -> list[Array]:
        return np.split(np.argsort(self.cells, kind="stable").astype(np.int32), np.cumsum(self.sizes)[:-1])

    def requests_in(self, cells: range) -> Array:
        """Ascending."""
        if len(cells) == 1:
            return self._by_cell[cells[0]]
        return np.flatnonzero((self.cells >= cells.start) & (self.cells < cells.stop)).astype(np.int32)

    @property
    def latest(self) -> int:
        """The latest period that is more than a sliver, as one is just after midnight."""
        sizes = self.sizes.reshape(len(self.arms), -1).sum(axis=0)
        usual = np.median(sizes[sizes >= SLIVER * sizes.max()])
        return int(np.flatnonzero((sizes >= SLIVER * usual) | (self.hours >= SLIVER_HOURS))[-1])

    def units_in(self, cells: range) -> Array:
        units = self.units[self.requests_in(cells)]
        return np.asarray(units[run_starts(units)])


@dataclass(eq=False)
class Scan:
    """What one batch of rows adds."""

    used: int
    left_out: Counter[str]
    requests: Rows = ()
    arms: Sequence[str] = ()  # that its requests refer to
    items: Sequence[str] = ()
    places: Sequence[int] = ()  # the lowest and the highest
    hours: Sequence[int] = ()  # since 1970, in which it has a request
    start: float = np.nan
    matches: list[pd.DataFrame] = field(default_factory=list)  # its rows that a click may belong to


def scan(
    layout: Layout, pieces: Sequence[Piece], clicks: Clicks | None, setup: Setup, options: MonitorOptions
) -> Traffic:
    requests = Totals(KEY_RANGES, REDUCERS)
    arms: dict[str, int] = {}
    items: set[str] = set()
    places: set[int] = set()
    hours: set[int] = set()
    whole = Scan(0, Counter())
    for batches in mapped(partial(_scan_piece, layout, clicks), list(enumerate(pieces)), setup):
        for batch in batches:
            whole.used += batch.used
            whole.left_out += batch.left_out
            if not batch.used:
                continue
            numbers = np.array([arms.setdefault(arm, len(arms)) for arm in batch.arms])
            if len(arms) > MOST_ARMS:
                raise _too_many_arms(layout)
            keys, units, arm_codes, days = batch.requests
            requests.add([keys, units, numbers.astype(np.int8)[arm_codes], days])
            items.update(batch.items)
            places.update(batch.places)
            hours.update(batch.hours)
            whole.start = np.fmin(whole.start, batch.start)
            whole.matches += batch.matches
    log.info(account(layout, whole.used, whole.left_out, "showing"))

    keys, units, arm_codes, days = map(np.concatenate, zip(*requests.finish(), strict=True))
    salt = stream(setup.seed, "units").integers(1 << 63, dtype=np.uint64)
    order = np.argsort(scrambled(units ^ salt), kind="stable")
    units = units[order]
    firsts = run_starts(units)
    numbered = np.repeat(np.arange(len(firsts), dtype=np.int32), np.diff(firsts, append=len(units)))
    periods, period_codes = _periods(days[order], options.every or "week") if "time" in layout.roles else ([], 0)
    arm_codes = arm_codes[order]
    names = _control_first(list(arms), np.bincount(arm_codes[firsts], minlength=len(arms)), options.control)
    arm_codes = np.array([names.index(arm) for arm in arms], np.int16)[arm_codes]
    request_of_key = np.empty(len(order), np.int32)
    request_of_key[order] = np.arange(len(order), dtype=np.int32)
    return Traffic(
        arms=names,
        periods=periods,
        units=numbered,
        cells=arm_codes * max(1, len(periods)) + period_codes,
        days=(days[order] - days.min()).astype(np.min_scalar_type(np.ptp(days))),
        keys=keys,
        request_of_key=request_of_key,
        unit_ids=units[firsts],
        item_ids=np.array(sorted(items), dtype=object),
        places=range(min(*places, 1), max(places) + 1),
        hours=_hours_in(periods, hours),
        start=whole.start,
        clicked_rows=clicks.attributed(whole.matches) if clicks else None,
    )


def _scan_piece(layout: Layout, clicks: Clicks | None, numbered: tuple[int, Piece]) -> list[Scan]:
    return [_scan_batch(batch, clicks) for batch in layout.batches(*numbered)]


def _scan_batch(batch: Impressions, clicks: Clicks | None) -> Scan:
    found = Scan(len(batch), Counter(batch.sheet.left_out))
    if not len(batch):
        return found
    batch.check_ids()
    starts = run_starts(batch.requests)  # as a rule a request's rows follow each other
    found.arms = [ALL]
    arm_codes = np.zeros(len(starts), int)
    if "arm" in batch.layout.roles:
        labels, arm_codes = cells.encoded(cells.as_text(batch.sheet.at(starts), batch.column("arm")))
        if len(labels) > MOST_ARMS:
            raise _too_many_arms(batch.layout)
        found.arms = [label.strip() for label in labels]
    days = np.zeros(len(starts), np.int32)
    if "time" in batch.layout.roles:
        firsts = np.minimum.reduceat(batch.seconds, starts)
        days = (firsts // DAY).astype(np.int32)
        found.hours = pd.unique((firsts // HOUR).astype(np.int32)).tolist()
        found.start = firsts.min()
    found.requests = reduced(batch.requests[starts], [batch.units(starts), arm_codes.astype(np.int8), days], REDUCERS)
    found.items = cells.distinct(batch.sheet, batch.column("item"))[0].tolist()
    found.places = int(batch.places.min()), int(batch.places.max())
    found.matches = [clicks.matches(batch)] if clicks else []
    return found


def _too_many_arms(layout: Layout) -> InputError:
    return InputError(
        f"--arm: column {layout.roles['arm'][0]!r} has over {MOST_ARMS} different values, so it names no arm"
    )


def _periods(days: Array, every: Every) -> tuple[list[str], Array]:
    """Each period that has a request, by its first day in UTC. A week starts on Monday."""
    first = int(days.min())
    calendar = np.arange(first, int(days.max()) + 1)
    is_used = np.bincount(days - first) > 0
    starts = {
        "day": calendar.astype("datetime64[D]"),
        "week": (calendar - (calendar + 3) % 7).astype("datetime64[D]"),  # day 0 was a Thursday
        "month": calendar.astype("datetime64[D]").astype("datetime64[M]"),
    }[every]
    periods = np.unique(starts[is_used])
    if len(periods) > MOST_PERIODS:
        raise InputError(
            f"the log spans {counted(len(periods), every)}, and {MOST_PERIODS:,} is the limit; see --every"
        )
    return list(map(str, periods)), np.searchsorted(periods, starts).astype(np.int16)[days - first]


def _hours_in(periods: list[str], hours: set[int]) -> Array:
    starts = np.array(periods, "datetime64[h]").astype(int)
    return np.bincount(np.searchsorted(starts, list(hours), side="right") - 1, minlength=max(1, len(periods)))


def _control_first(arms: list[str], sizes: Array, asked: object) -> list[str]:
    asked = None if asked is None else spelt(asked)
    if asked is not None and asked not in arms:
        raise unknown("arm", asked, arms)
    by_size = sorted(arms, key=lambda arm: (-sizes[arms.index(arm)], arm))
    control = asked or next((arm for arm in by_size if arm.casefold() == "control"), by_size[0])
    if not asked and len(arms) > 1 and control.casefold() != "control":
        log.warning(f"The control is {control!r}, as the largest arm; if it is another, name it with --control")
    return [control, *sorted(set(arms) - {control})]
