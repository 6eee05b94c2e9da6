"""A sheet's cells as moments in time."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading.cells import are_empty, distinct, looks_numeric, numbers, sample
from recbias_cli.reading.sheet import SAMPLE_ROWS, Sheet

DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b,?"
OFFSET = r"[T ][0-9:. ]+[-+][0-9:]+ *$"  # from UTC, after an ISO 8601 time
FAR_YEAR = r"(?:0\d|1[0-6]|2[2-9]|[3-9]\d)\d\d-"  # pandas 2 reads only the years 1677 to 2262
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
    """Of several time columns the most exact, if none puts the rows in another order."""
    readable = {}
    for column in columns:
        try:
            readable[column] = read_times(sheet, column)
        except InputError:
            continue
    if not readable:
        return columns[0]
    best = max(readable, key=lambda column: len(np.unique(readable[column])))
    order = np.argsort(readable[best])
    return best if all((np.diff(moments[order]) >= 0).all() for moments in readable.values()) else None


def read_times(sheet: Sheet, column: int) -> Array:
    """Numbers that order the rows in time: epoch times as they are, dates as seconds."""
    if (gaps := are_empty(sheet, column)).any():
        raise UnusableTimes(str(sheet.error(int(np.argmax(gaps)), column, "is not a time")))
    if CLOCK_ONLY.fullmatch(str(sheet.columns[column][0])):
        raise UnusableTimes(str(sheet.error(0, column, "is a time of day", "put the date in the same cell")))
    if looks_numeric(sheet, column) and not re.match(DAY_AND_MONTH, str(sheet.columns[column][0])):
        return numbers(sheet, column)
    names, codes = distinct(sheet, column)
    texts = _year_first(sheet, column, pd.Series(names, dtype="str"), codes)
    dates = _iso_dates(texts)
    if (unread := dates.isna()).any():
        with warnings.catch_warnings(action="ignore"):
            worded = texts[unread & texts.str.contains(r"\d.*\d")]
            dates = dates.combine_first(
                pd.to_datetime(worded, format="mixed", errors="coerce", utc=True).dt.as_unit("us")
            )
    seconds: Array = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()[codes]
    if np.isnan(seconds).any():
        raise sheet.error(int(np.argmax(np.isnan(seconds))), column, "is not a date or time")
    return seconds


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
    """Rewrite 31/01/2024 or 1/31/24 as 2024-1-31, in the one order that the whole column allows."""
    parts = texts[texts.str.contains(DAY_AND_MONTH.replace("(", "(?:"))].str.extract(DAY_AND_MONTH)
    if parts.empty:
        return texts
    first, second, year = (parts[index].astype(int) for index in (0, 2, 3))
    day_first = bool((first > 12).any() or ((parts[1] == ".").all() and (second <= 12).all()))
    if not day_first and (second <= 12).all() and (first != second).any():
        row = int(np.argmax(codes == (first != second).idxmax()))
        raise UnusableTimes(str(sheet.error(row, column, "may be day or month first", "write dates as 2024-01-31")))
    day, month = (first, second) if day_first else (second, first)
    year = year.mask(year < 69, year + 2000).mask(year.between(69, 99), year + 1900)
    clock = texts[parts.index].str.replace(DAY_AND_MONTH, "", regex=True)
    dates = year.astype(str) + "-" + month.astype(str).str.zfill(2) + "-" + day.astype(str).str.zfill(2) + clock
    return dates.where(month <= 12, "").combine_first(texts).sort_index()
