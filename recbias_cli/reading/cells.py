"""A sheet's cells as ids, numbers or times. An unreadable cell is named by line and column."""

import re
import unicodedata
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.ratings import id_order, positions
from recbias_cli.messages import InputError, log
from recbias_cli.numerics import Array
from recbias_cli.reading.sheet import NUMBER, SAMPLE_ROWS, Column, Sheet

GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d{2})\b,?"
PLACEHOLDERS = ("null", "\\n", "none", "nan")  # in lower case
FLOAT_ID = re.compile(r"-?\d+\.0")  # what pandas makes of whole numbers in a column with a gap
ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")  # what a spreadsheet makes of a long number


class UnusableTimes(InputError):
    """Some times are missing, or can be read day first or month first. That matters only if they are needed."""


def as_text(sheet: Sheet, column: int) -> Column:
    cells = sheet.columns[column]
    try:
        if pa.types.is_floating(cells.type):  # whole numbers that a gap turned into floats
            with suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())
        return cells.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise sheet.error(0, column, "is not a single value") from None


def distinct(sheet: Sheet, column: int) -> tuple[Array, Array]:
    """A column's distinct texts, and which of them each row has."""
    cells = as_text(sheet, column)
    encoded = pc.dictionary_encode(cells)
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()


def ids(sheet: Sheet, column: int) -> tuple[Array, Array]:
    """A column's ids in id order, and each row's position among them."""
    names, codes = distinct(sheet, column)
    for code, name in enumerate(names.tolist()):
        if not name or "\n" in name or ROUNDED_ID.fullmatch(name):
            cause = "; a spreadsheet rounded it" if ROUNDED_ID.fullmatch(name) else name and "; it spans lines"
            raise sheet.error(int(np.argmax(codes == code)), column, f"is not an id{cause}")
    spellings = [unicodedata.normalize("NFC", name) for name in names.tolist()]
    if all(map(FLOAT_ID.fullmatch, spellings)):
        spellings = [name.removesuffix(".0") for name in spellings]
    unique = np.array(list(dict.fromkeys(spellings)), dtype=object)
    unique = unique[id_order(unique)]
    _warn_of_lookalikes(sheet, column, unique)
    return unique, positions(np.array(spellings, dtype=object), unique)[codes]


def _warn_of_lookalikes(sheet: Sheet, column: int, names: Array) -> None:
    first: dict[str, str] = {}
    for name in names.tolist():
        if (other := first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            log.warning(f"{sheet.source}, column {sheet.name(column)}: {other!r} and {name!r} count as two ids")
            break
    if blank := next((name for name in PLACEHOLDERS if name in first), None):
        log.warning(f"{sheet.source}, column {sheet.name(column)}: {first[blank]!r} counts as one id, not as a gap")


def looks_numeric(sheet: Sheet, column: int) -> bool:
    """Whether most of a column's first cells are numbers."""
    sample = [str(cell) for cell in sheet.columns[column][:SAMPLE_ROWS].to_pylist()]
    return 2 * sum(bool(NUMBER.fullmatch(cell) or cell.lower() in TRUTH) for cell in sample) > len(sample)


def numbers(sheet: Sheet, column: int, counts: bool = False) -> Array:
    """With `counts` the numbers should be whole, so that 1,024 and 1.024 are a thousand."""
    values: Array | None = None
    if not counts and not sheet.layout.startswith("semicolon"):  # there too 1.024 may be a thousand
        with suppress(pa.ArrowException):
            values = sheet.columns[column].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if values is None:
        values = _local_numbers(sheet, column, counts)
    if not (readable := np.isfinite(values)).all():
        raise sheet.error(int(np.argmin(readable)), column, "is not a number")
    return values


def _local_numbers(sheet: Sheet, column: int, counts: bool) -> Array:
    """Numbers with a decimal comma or thousands marks; NaN for anything else."""
    names, codes = distinct(sheet, column)
    texts = pd.Series(names, dtype="str").str.normalize("NFKC").str.lower().str.replace("\u2212", "-").replace(TRUTH)
    texts = texts.str.replace("[ '\u2019]([0-9]{3})", r"\1", regex=True)
    for mark, other in (".,", ",."):
        marked = texts[texts.str.contains(mark, regex=False)]
        whole_part = marked.str.replace(rf"\{other}\d+$", "", regex=True)
        if len(marked) and whole_part.str.fullmatch(GROUPED[mark].pattern).all():
            among_plain = len(marked) < len(texts)
            if (
                (counts and (among_plain or mark == ","))
                or texts.str.contains(other, regex=False).any()
                or (marked.str.count(rf"\{mark}") > 1).any()
            ):
                texts = texts.str.replace(mark, "", regex=False)
            elif among_plain:
                row = int(np.argmax(codes == marked.index[0]))
                raise sheet.error(row, column, "may be a decimal or thousands; save numbers without thousands marks")
    values = pd.to_numeric(texts.str.replace(",", ".", regex=False), errors="coerce")
    return np.asarray(values.to_numpy(dtype=float, na_value=np.nan)[codes])


def times(sheet: Sheet, column: int) -> Array:
    """Numbers that order the rows in time: epoch times as they are, dates as seconds."""
    if (gap := pc.index(as_text(sheet, column), "").as_py()) >= 0:
        raise UnusableTimes(str(sheet.error(gap, column, "is not a time")))
    if looks_numeric(sheet, column) and not re.match(DAY_AND_MONTH, str(sheet.columns[column][0])):
        return numbers(sheet, column)
    names, codes = distinct(sheet, column)
    texts = _year_first(sheet, column, pd.Series(names, dtype="str"), codes)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if (unread := dates.isna()).any():
        with warnings.catch_warnings(action="ignore"):
            worded = texts[unread & texts.str.contains(r"\d.*\d")]
            dates = dates.combine_first(pd.to_datetime(worded, format="mixed", errors="coerce", utc=True))
    seconds: Array = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[codes]
    if np.isnan(seconds).any():
        raise sheet.error(int(np.argmax(np.isnan(seconds))), column, "is not a date or time")
    return seconds


def _year_first(sheet: Sheet, column: int, texts: "pd.Series[str]", codes: Array) -> "pd.Series[str]":
    """Rewrite 31/01/2024 or 1/31/24 as 2024-1-31, in the one order that the whole column allows."""
    parts = texts[texts.str.contains(DAY_AND_MONTH.replace("(", "(?:"))].str.extract(DAY_AND_MONTH)
    if parts.empty:
        return texts
    first, second, year = (parts[index].astype(int) for index in (0, 2, 3))
    day_first = bool((first > 12).any() or ((parts[1] == ".").all() and (second <= 12).all()))
    if not day_first and (second <= 12).all() and (first != second).any():
        row = int(np.argmax(codes == (first != second).idxmax()))
        raise UnusableTimes(str(sheet.error(row, column, "may be day or month first; write dates as 2024-01-31")))
    day, month = (first, second) if day_first else (second, first)
    year = year.mask(year < 69, year + 2000).mask(year.between(69, 99), year + 1900)
    clock = texts[parts.index].str.replace(DAY_AND_MONTH, "", regex=True)
    dates = year.astype(str) + "-" + month.astype(str).str.zfill(2) + "-" + day.astype(str).str.zfill(2) + clock
    return dates.where(month <= 12, "").combine_first(texts).sort_index()
