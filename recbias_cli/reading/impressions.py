"""A log of what was shown, or of what was clicked, a batch of rows at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.dates import seconds_of
from recbias_cli.messages import Inapplicable, InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells, times
from recbias_cli.reading.columns import Told
from recbias_cli.reading.events import NOBODY
from recbias_cli.reading.fingerprints import MISSING, combined, fingerprints, scrambled
from recbias_cli.reading.impression_columns import (
    Roles,
    column_of,
    find_roles,
    has_lists,
    has_own_item,
    header_names,
    names_clicked_items,
    unfolded,
)
from recbias_cli.reading.pieces import Piece, pieces_of
from recbias_cli.reading.shapes import PADDING
from recbias_cli.reading.sheet import Sheet, holds, is_packed
from recbias_cli.reading.sources import describe
from recbias_cli.settings import Source
from recbias_cli.tabular.spellings import NULLS

GAPS = ("", "\\n", "-1", *NOBODY)  # in place of a user, a session or a request
YEARS = range(1971, 9999)  # of a click; a database that has no gaps writes another in place of none
NEVER = ("0000-", "0001-", "1970-", "9999-")
SHOWING = "impress|shown?$|display|expos|served|view_item_list"  # event types
CLICKING = "click|select_item"
LAG = 1.0  # seconds between two rows of one request, at most, where no id joins them
MOST_PLACES = 10_000
IS_USER = np.uint64(1)  # the lowest bit of a unit
ROWS_IN_A_PIECE = 1 << 36  # at most; for numbering the rows without counting those of the earlier pieces


@dataclass(frozen=True, eq=False)
class Layout:
    """How to read any piece of one log."""

    source: str
    form: str  # such as Parquet
    header: list[str]  # for the parts that have none
    roles: Roles
    listed: bool  # whether each row has a list
    events: str | None  # a pattern for the event types that are read
    names_clicked_items: bool = False  # in place of a flag for each row

    def __str__(self) -> str:
        roles = ", ".join(f"{role}={name!r}" for role, (name, *_) in self.roles.items())
        return f"({self.form}{', a list in each row' * self.listed}; {roles})"

    @property
    def has_people(self) -> bool:
        return "user" in self.roles or "session" in self.roles

    @property
    def has_requests(self) -> bool:
        return "request" in self.roles or self.listed or (self.has_people and "time" in self.roles)

    @property
    def has_places(self) -> bool:
        return "position" in self.roles or self.listed

    def batches(self, number: int, piece: Piece) -> Iterator["Impressions"]:
        """`number` is the piece's place among the log's."""
        start = number * ROWS_IN_A_PIECE
        for sheet in piece(list(chain(*self.roles.values()))):
            sheet = replace(sheet, header=sheet.header or self.header)
            sheet = self._usable(unfolded(sheet, self.roles) if self.listed else sheet)
            sheet.account(len(sheet), "")  # which checks that no row is lost
            yield Impressions(self, sheet, start)
            start += len(sheet)

    def _usable(self, sheet: Sheet) -> Sheet:
        if not len(sheet):
            return sheet
        columns = {role: column_of(sheet, name) for role, (name, *_) in self.roles.items()}
        if self.events:
            types, codes = cells.distinct(sheet, columns["event"])
            wanted = np.array([bool(re.search(self.events, kind.strip(), re.IGNORECASE)) for kind in types], bool)
            sheet = sheet.without(~wanted[codes], "of other event types")
        sheet = sheet.without(_lack_an_item(sheet, columns["item"]), "with no item")
        for role in ("arm", "time"):
            if role in columns:
                sheet = sheet.without(_are_empty(sheet, columns[role]), f"with no {role}")
        return sheet


def open_log(source: Source, told: Told, events: str | None = None) -> tuple[Layout, Sequence[Piece]]:
    """Its first rows decide which column has which role. `events` is a pattern for the event types to read.

    Without it, that is the one type that stands for a showing.
    """
    pieces = pieces_of(source, header_names(told))
    first = next((sheet for piece in pieces for sheet in piece(None)), None)
    if first is None:
        raise InputError(f"{describe(source)} has no rows of data")
    if first.header is None and first.width > 1 and not told.columns.get("item"):
        raise told.ask(first, "which column holds the items that were shown?", "item")
    header = first.header or [f"column {number + 1}" for number in range(first.width)]
    first = replace(first, header=header)
    roles = dict(find_roles(first, told))
    layout = Layout(first.source, first.layout, header, roles, has_lists(first, roles), None)
    last = next(pieces[-1](None), first) if len(pieces) > 1 else first
    if last.header and last.header != header:
        for name, *_ in find_roles(last, told).values():
            column_of(first, name)  # else the later parts' clicks, say, would go unread
    if "event" in roles:
        layout = replace(layout, events=_showing_type(first, roles["event"][0]) if events is None else events)
    if "click" in roles and not layout.listed:
        layout = replace(layout, names_clicked_items=names_clicked_items(first, roles))
    return layout, pieces


def check_clicks_are_of_items(layout: Layout, pieces: Sequence[Piece]) -> None:
    """A join by request alone puts its clicks on each of its rows."""
    if "click" not in layout.roles or not layout.has_requests or layout.listed:
        return
    batch = _first_batch(layout, pieces)
    if batch is None:
        return
    requests = pd.Series(batch.clicks).groupby(batch.requests, sort=False).agg(["size", "sum"])
    clicked = requests[(requests["size"] > 2) & (requests["sum"] > 0)]
    if len(clicked) >= cells.MANY_ROWS and (clicked["sum"] == clicked["size"]).all():
        advice = "give each item its own flag, or ignore the column with --log-columns click="
        problem = "is on all rows of each request that has a click"
        raise batch.sheet.error(int(np.argmax(batch.clicks)), batch.column("click"), problem, advice)


def flags_clicks(layout: Layout, pieces: Sequence[Piece]) -> bool:
    """Whether any of the first showings has a click in its own row."""
    if "click" not in layout.roles:
        return False
    with suppress(InputError):
        batch = _first_batch(layout, pieces)
        return bool(batch and batch.clicks.any())
    return False


def _first_batch(layout: Layout, pieces: Sequence[Piece]) -> "Impressions | None":
    return next(filter(len, (batch for numbered in enumerate(pieces) for batch in layout.batches(*numbered))), None)


def pattern_for(types: str) -> str:
    """Of event types as an option lists them."""
    return "" if types == "all" else f"^({'|'.join(re.escape(name.strip()) for name in types.split(','))})$"


def _showing_type(sheet: Sheet, name: str) -> str:
    types = sorted({kind.strip().casefold() for kind in cells.distinct(sheet, column_of(sheet, name))[0]})
    others = [kind for kind in types if not re.search(CLICKING, kind)]
    likely = others if len(types) == 1 else [kind for kind in others if re.search(SHOWING, kind)]
    if len(likely) != 1:
        raise InputError(
            f"{sheet.source} has the event types {', '.join(types[:20])} in column {name!r}. Which is an item that "
            "was shown? Say --showings TYPE, and name the clicks with --events"
        )
    return f"^{re.escape(likely[0])}$"


def account(layout: Layout, used: int, left_out: Mapping[str, int], noun: str) -> str:
    """The line that says what was read. Rows with a gap get a warning."""
    reasons = {reason: count for reason, count in left_out.items() if count}
    for reason, count in reasons.items():
        if reason.startswith("with no"):
            log.warning(f"{layout.source}: left out {counted(count, 'row')} {reason}")
    others = "".join(f", {counted(count, 'row')} {reason}" for reason, count in reasons.items())
    if not used:
        kinds = "; name the types with --showings and --events" * bool(layout.events)
        raise Inapplicable(f"{layout.source} {layout} has no {noun}{others}{kinds}")
    return f"Read {layout.source} {layout}: {counted(used, noun)}{others}"


def some_users(layout: Layout, pieces: Sequence[Piece]) -> Array:
    """The user ids of the first rows, by which to recognise a file about the users."""
    if "user" not in layout.roles:
        raise InputError(f"{layout.source} has no column of users; name it with --log-columns user=NAME")
    batch = _first_batch(layout, pieces)
    assert batch  # the log has been read
    known = batch.sheet.only(batch.users != MISSING)
    if not len(known):
        raise InputError(f"the first rows of {layout.source} have no user")
    return cells.ids(known, batch.column("user"))[0]


def _are_empty(sheet: Sheet, column: int) -> Array:
    values = sheet.columns[column]
    if not (is_packed(values) or values.type in (pa.string(), pa.large_string())):
        return cells.are_empty(sheet, column)
    if not values.null_count and is_packed(values) and not any(map(_has_a_gap, getattr(values, "chunks", [values]))):
        return np.zeros(len(sheet), bool)
    return holds(values if is_packed(values) else cells.as_text(sheet, column), [*NULLS, None])


def _has_a_gap(chunk: pa.DictionaryArray) -> bool:
    return bool(holds(chunk.dictionary, [*NULLS, None]).any())


def _lack_an_item(sheet: Sheet, column: int) -> Array:
    values = sheet.columns[column]
    if pa.types.is_signed_integer(values.type):
        return np.asarray(pc.equal(values, -1).fill_null(True).to_numpy(zero_copy_only=False))
    return holds(values if is_packed(values) else cells.as_text(sheet, column), [*PADDING, None])


@dataclass(frozen=True, eq=False)
class Impressions:
    """Some rows of a log. Each property has a value for each row, and is worked out when it is first asked for."""

    layout: Layout
    sheet: Sheet
    start: int  # the number of the first row

    def __len__(self) -> int:
        return len(self.sheet)

    def column(self, role: str) -> int:
        return column_of(self.sheet, self.layout.roles[role][0])

    def ids(self, role: str) -> Array:
        """Fingerprints; MISSING throughout if the log has no such column."""
        if role not in self.layout.roles:
            return np.full(len(self), MISSING)
        return fingerprints(self.sheet, self.column(role), ("",) if role in ("item", "arm") else GAPS)

    def check_ids(self) -> None:
        """On a sample of the rows, since a spreadsheet rounds all long ids alike."""
        sample = self.sheet.at(np.arange(0, len(self), 1 + len(self) // 2000))
        for role in ("item", "user", "session", "request", "impression"):
            if role in self.layout.roles:
                cells.check_not_rounded(sample, self.column(role))

    @cached_property
    def users(self) -> Array:
        return self.ids("user")

    @cached_property
    def people(self) -> Array:
        """The user, else the session."""
        if "session" not in self.layout.roles:
            return self.users
        return np.where(self.users == MISSING, self.ids("session"), self.users)

    @cached_property
    def requests(self) -> Array:
        """Two users, or two arms, may use one id for their requests."""
        ids = self.ids("request")
        if (missing := ids == MISSING).any():
            ids = np.where(missing, scrambled(self._unnamed_requests()), ids)
        ids = combined(ids, self.people)
        return combined(ids, self.ids("arm")) if "arm" in self.layout.roles else ids

    def _unnamed_requests(self) -> Array:
        """A list in one row; else a run of rising places, which for a known person is named by its first moment."""
        starts = np.ones(len(self), bool)
        is_timed = "time" in self.layout.roles and not self.layout.listed
        if self.layout.listed:
            starts[1:] = self.sheet.lines[1:] != self.sheet.lines[:-1]
        elif self.layout.has_places:
            starts[1:] = (self.places[1:] <= self.places[:-1]) | (self.people[1:] != self.people[:-1])
            if is_timed:
                starts[1:] |= np.abs(np.diff(self.seconds)) >= LAG
        firsts = np.maximum.accumulate(np.arange(len(self)) * starts)
        runs = (self.start + firsts).astype(np.uint64)
        return np.where(self.people == MISSING, runs, self.seconds[firsts].view(np.uint64)) if is_timed else runs

    def units(self, rows: Array) -> Array:
        """For some rows, what is independent of the others: the user, else the session, else the request."""
        users = self.users[rows]
        people = self.people[rows]
        return np.where(
            users != MISSING, users | IS_USER, np.where(people != MISSING, people, self.requests[rows]) & ~IS_USER
        )

    @cached_property
    def seconds(self) -> Array:
        """Since 1970."""
        seconds = seconds_of(times.read_times(self.sheet, self.column("time")))
        if np.isnan(seconds).any():
            row = int(np.argmax(np.isnan(seconds)))
            advice = "correct that line, or ignore the column with time= among the columns"
            raise self.sheet.error(row, self.column("time"), "is not a date from 1973 to 2286", advice)
        return seconds

    @cached_property
    def places(self) -> Array:
        """As the log counts them, from 0 or from 1."""
        if "position" not in self.layout.roles:
            places = self.sheet.columns[-1].to_numpy() if self.layout.listed else np.ones(len(self), int)
            if places.max(initial=0) > MOST_PLACES:
                raise InputError(
                    f"{self.sheet.where(int(places.argmax()))}: a list has over {counted(MOST_PLACES, 'item')}"
                )
            return np.asarray(places)
        column = self.column("position")
        values = self.sheet.columns[column]
        is_whole = pa.types.is_integer(values.type) and not values.null_count
        places = values.to_numpy() if is_whole else cells.numbers(self.sheet, column)
        wrong = (places < 0) | (places > MOST_PLACES)
        if (wrong := wrong if is_whole else wrong | (places % 1 != 0)).any():
            raise self.sheet.error(int(np.argmax(wrong)), column, f"is not a position from 0 to {MOST_PLACES:,}")
        return np.asarray(places, np.int32)

    @cached_property
    def clicks(self) -> Array:
        """Whether the cell has the row's item, a number above 0, a yes, or the time of a click."""
        column = self.column("click")
        kind = self.sheet.columns[column].type
        if self.layout.names_clicked_items:
            return has_own_item(self.sheet, column, self.column("item"))
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return np.asarray(np.isin(pc.year(self.sheet.columns[column]).fill_null(0), YEARS, kind="table"))
        if pa.types.is_temporal(kind):
            return ~cells.are_empty(self.sheet, column)
        if kind == pa.bool_() or pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return np.asarray(self.sheet.columns[column].cast(pa.float32(), safe=False).fill_null(0).to_numpy() > 0)
        texts, codes = cells.distinct(self.sheet, column)
        words = np.array([text.lower() for text in texts], dtype=object)
        clicked = np.zeros(len(self), bool)
        is_never = np.array([word.startswith(NEVER) for word in words], bool)
        is_plain = (is_never | cells.are_among(words, np.array(GAPS)))[codes]
        if len(others := self.sheet.only(~is_plain)):
            is_dated = times.holds_times(others, column) and not cells.looks_numeric(others, column)
            clicked[~is_plain] = True if is_dated else cells.numbers(others, column) > 0
        return np.asarray(clicked)
