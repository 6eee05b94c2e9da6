"""A sheet's cells as moments in time."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from recbias_cli.data.dates import DAY, date_of, in_one_unit, seconds_of
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading.cells import are_empty, distinct, first_rows, looks_numeric, numbers, sample
from recbias_cli.reading.sheet import SAMPLE_ROWS, Sheet

THREE_NUMBERS = r"^([0-9]{1,2})([./-])([0-9]{1,2})[./-]([0-9]{4}|[0-9]{1,2})(?:\b,?|T)"
ZONE_NAME = r"(?:GMT|UTC)?([-+][0-9:]{4,5}) (?:[A-Z]{3,5}|[-+][0-9]+|\(.*\))(?: m=.*)?$"  # Go's and JavaScript's
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z.]*"
PLAINLY_ORDERED = (  # the year first, or a month's name and a year; any other text leaves dateutil to guess
    rf"^\d{{4}}(?:Q|[-/.] ?\d+[-/.]|[-/ ]{MONTH})|{MONTH}.*\b(?:1[6-9]|2\d)\d\d\b"
    rf"|\d[- /]?{MONTH}[- /]?\d\d\b|{MONTH} \d+, \d\d\b"
)
AROUND_A_MONTH = rf"^(\d\d)[- /.]?{MONTH}[- /]?(\d\d)\b"  # as in 31-JAN-24
OFFSET = r"[T ][0-9:. ]+[-+][0-9:]+ *$"  # from UTC, after an ISO 8601 time
FAR_YEAR = r"(?:0\d|1[0-6]|2[2-9]|[3-9]\d)\d\d-"  # pandas 2 reads only the years 1677 to 2262
DAYS = range(1, 32)
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d(:[\d.]+)?\s*([ap]m)?", re.IGNORECASE)
MOMENT = re.compile(
    r"(\d{9,19}(\.\d+)?|\d(\.\d+)?[eE]\+?(0?9|1\d))$"  # since 1970, in seconds or less
    r"|(19|20)\d\d[01]\d[0-3]\d$"
    r"|\d{1,4}[./-]\d{1,2}[./-]\d{1,4}"
    r"|.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d\d",
    re.IGNORECASE,
)


class UnusableTimes(InputError):
    """Some times are missing, or can be read in two ways. That matters only if they are needed."""


def holds_times(sheet: Sheet, column: int) -> bool:
    """For a column without a name."""
    first = sample(sheet, column)[:SAMPLE_ROWS]
    return bool(first) and 2 * sum(bool(MOMENT.match(cell)) for cell in first) > len(first)


def same_moments(sheet: Sheet, columns: list[int]) -> int | None:
    """Of several time columns the most exact, if none puts the rows in another order. Dates win over other numbers."""
    readable = {}
    for column in columns:
        try:
            readable[column] = read_times(sheet, column)
        except InputError:
            continue
    if not readable:
        return columns[0]
    readable = {column: moments for column, moments in readable.items() if date_of(moments[0])} or readable
    best = max(readable, key=lambda column: len(np.unique(readable[column])))
    order = np.argsort(readable[best])
    return best if all((np.diff(moments[order]) >= 0).all() for moments in readable.values()) else None


def most_exact(sheet: Sheet, columns: list[int]) -> int:
    """The first column, unless it has only dates and another has the times of those days."""
    first = first_rows(sheet)
    days = _seconds_if_any(first, columns[0])
    if not are_dates(days):
        return columns[0]
    for column in columns[1:]:
        seconds = _seconds_if_any(first, column)
        if not are_dates(seconds) and np.mean(abs(seconds - days) < 2 * DAY) > 0.5:
            return column
    return columns[0]


def are_dates(seconds: Array) -> bool:
    """Without a time of day."""
    return not (seconds % DAY > 0).any()


def _seconds_if_any(sheet: Sheet, column: int) -> Array:
    seconds = np.full(len(sheet), np.nan)
    with suppress(InputError):
        if (filled := ~are_empty(sheet, column)).any():
            seconds[filled] = seconds_of(read_times(sheet.only(filled), column))
    return seconds


def read_times(sheet: Sheet, column: int) -> Array:
    """Numbers that order the rows in time: epoch times as they are, dates as seconds."""
    if (gaps := are_empty(sheet, column)).any():
        raise UnusableTimes(str(sheet.error(int(np.argmax(gaps)), column, "is not a time")))
    if pa.types.is_timestamp(kind := sheet.columns[column].type):
        return np.asarray(sheet.columns[column].cast(pa.int64()).to_numpy() / TICKS[kind.unit])
    if CLOCK_ONLY.fullmatch(str(sheet.columns[column][0])):
        raise UnusableTimes(str(sheet.error(0, column, "is a time of day", "put the date in the same cell")))
    if looks_numeric(sheet, column) and not re.match(THREE_NUMBERS, str(sheet.columns[column][0])):
        moments = numbers(sheet, column)
        if _may_end_in_the_year(moments):
            raise _two_ways(sheet, 0, column, "may end in its year")
        return in_one_unit(moments)
    with suppress(pa.ArrowException):  # typed times, and plain ISO 8601
        return np.asarray(sheet.columns[column].cast(pa.timestamp("us")).cast(pa.int64()).to_numpy() / 1e6)
    names, codes = distinct(sheet, column)
    texts = _year_first(sheet, column, pd.Series(names, dtype="str"), codes)
    dates = _iso_dates(texts)
    if (unread := dates.isna()).any():
        texts = texts.str.replace(ZONE_NAME, r"\1", regex=True)
        dates = dates.combine_first(_iso_dates(texts[unread]))
    if (unread := dates.isna()).any():
        if _may_start_with_the_year(texts[unread]):
            raise _two_ways(sheet, int(np.argmax(unread.to_numpy()[codes])), column, "may be day or year first")
        with warnings.catch_warnings(action="ignore"):
            worded = texts[unread & texts.str.contains(PLAINLY_ORDERED)]
            worded = worded.str.replace("(?:GMT|UTC) ?([-+])", r"\1", regex=True)  # dateutil would turn the sign
            dates = dates.combine_first(
                pd.to_datetime(worded, format="mixed", errors="coerce", utc=True).dt.as_unit("us")
            )
    seconds: Array = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()[codes]
    if np.isnan(seconds).any():
        raise sheet.error(int(np.argmax(np.isnan(seconds))), column, "is not a date or time")
    return seconds


def _may_end_in_the_year(moments: Array) -> bool:
    """As 31012024 and 310124 do, which are in no order as numbers. A count of days lies closer together."""
    low = moments.min()
    high = moments.max()
    if high - low < 1e4 or low < 1e4 or high > 32e6:
        return False
    fits = abs(moments % 10_000 - 2000) < 100 if low > 1e6 else np.isin(moments // 100 % 100, range(1, 13))
    return bool(fits.all())


def _may_start_with_the_year(texts: "pd.Series[str]") -> bool:
    """Excel and Oracle write the day before a month's name. But days lie further apart than a log's years."""
    first, last = texts.str.extract(AROUND_A_MONTH).dropna().astype(int).to_numpy().T
    if not len(last) or not np.isin(last, DAYS).all():
        return False
    return not np.isin(first, DAYS).all() or bool(np.ptp(last) > np.ptp(first))


def _iso_dates(texts: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    """In UTC; NaT for any other text."""
    offset = texts.str.contains(OFFSET)  # pandas 2 carries an offset over to later texts that have none
    ordered = pd.concat([texts[~offset], texts[offset]]) if offset.any() and not offset.all() else texts
    dates = pd.to_datetime(ordered, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us").sort_index()
    unread = texts[dates.isna()]
    for row in unread.index[unread.str.match(FAR_YEAR)]:
        with suppress(ValueError):
            moment = pd.Timestamp(datetime.fromisoformat(texts[row]))
            dates.loc[row] = moment.tz_convert("UTC") if moment.tz else moment.tz_localize("UTC")
    return dates


def _year_first(sheet: Sheet, column: int, texts: "pd.Series[str]", codes: Array) -> "pd.Series[str]":
    """Rewrite 31/01/2024 or 1/31/24 as 2024-01-31, in the one order that the whole column allows."""
    parts = texts[texts.str.contains(re.sub(r"\((?!\?)", "(?:", THREE_NUMBERS))].str.extract(THREE_NUMBERS)
    if parts.empty:
        return texts
    first, second, third = (parts[index].astype(int) for index in (0, 2, 3))
    orders = {"day": (third, second, first), "month": (third, first, second), "year": (first, second, third)}
    runs_through_the_days = first.nunique() >= 28 and first.nunique() > third.nunique() and first.max() <= 31
    allowed = {
        "day": (parts[3].str.len() > 1).all(),
        "month": (parts[3].str.len() > 1).all() and ((parts[1] != ".").any() or (second > 12).any()),
        "year": (parts[0].str.len() == 2).all() and (parts[3].str.len() < 4).all() and not runs_through_the_days,
    }
    fitting = {
        lead: np.column_stack([year, month, day])
        for lead, (year, month, day) in orders.items()
        if allowed[lead] and month.between(1, 12).all() and day.between(1, 31).all()
    }
    mostly = "day" if (first > 12).sum() >= (second > 12).sum() else "month"  # to find the cell that fits no order
    likeliest, *others = fitting.values() or [np.column_stack(orders[mostly])]
    if others and (differs := (np.array(others) != likeliest).any(axis=(0, 2))).any():
        row = int(np.argmax(codes == parts.index[differs][0]))
        raise _two_ways(sheet, row, column, f"may be {' or '.join(fitting)} first")
    year, month, day = (pd.Series(values, parts.index).astype(int) for values in likeliest.T)
    year = year.mask(year < 69, year + 2000).mask(year.between(69, 99), year + 1900)
    clock = texts[parts.index].str.replace(THREE_NUMBERS, "", regex=True).str.strip()
    dates = year.astype(str) + "-" + month.astype(str).str.zfill(2) + "-" + day.astype(str).str.zfill(2)
    return (dates + " " + clock).str.strip().where(month <= 12, "").combine_first(texts).sort_index()


def _two_ways(sheet: Sheet, row: int, column: int, problem: str) -> UnusableTimes:
    return UnusableTimes(str(sheet.error(row, column, problem, "write dates as 2024-01-31")))
