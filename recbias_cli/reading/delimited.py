"""Delimited text to a sheet. Arrow parses; the separator and the first row are chosen here."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, locate_table, plain, text_sheet

SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", ",": "comma", "|": "'|'", " ": "space"}
IN_VALUES = (",", "|", " ")  # these also occur inside numbers, genres and dates
UNIT = "\x1f"  # stands in for "::", since parsers take one character
SAMPLE_CHARACTERS = 120_000  # under the csv module's field limit


def decode(raw: bytes) -> UnicodeDammit:
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])


def read_delimited(source: str, raw: bytes, known: Collection[str]) -> Sheet:
    decoded = decode(raw)
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    del decoded, raw  # here and below: a large file is held as few times as may be
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text)  # Excel's hint
    if not text or text.isspace():
        raise InputError(f"{source} is empty")
    if (binary := "\0" in text) or re.match(r'\s*(\[\s*)?\{\s*"', text):
        cause = "holds NUL bytes, so it is not text" if binary else "is JSON"
        raise InputError(f"{source} {cause}: save it as CSV (UTF-8), Parquet or xlsx")
    separator = max(SEPARATORS, key=partial(_regularity, text[:SAMPLE_CHARACTERS], known=known))
    text, delimiter = _normalised(text, separator)
    quoted = delimiter in ",;" or _quotes_are_csv(text, delimiter)
    rows, ends = _sample(text[:SAMPLE_CHARACTERS], delimiter, quoted)
    start, has_header = locate_table(rows, known)
    if sum(map(bool, rows[start])) < 2:
        raise InputError(f"{source} has only one column; separate them by comma, semicolon, tab, space or '::'")
    skipped = ends[start - 1] if start else 0
    data = (text if text.endswith("\n") else text + "\n").encode()
    del text
    try:
        columns, lines = _parse(source, data, delimiter, quoted, skipped, len(rows[start]))
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} cannot be read as a table: {str(error)[:120]!r}") from None
    del data
    layout = f"{SEPARATORS[separator]}-separated {encoding}"
    return text_sheet(source, layout, columns, lines, has_header, sum(map(any, rows[:start])))


def _normalised(text: str, separator: str) -> tuple[str, str]:
    if separator == "::":
        return text.replace("::", UNIT), UNIT
    if separator == " " and ("  " in text or "\n " in text or text[0] == " "):
        return re.sub(r"(?m)^ +|(?<= ) +", "", text), " "
    return text, separator


def _sample(text: str, delimiter: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, quoting=quoting)
    rows = [(row, reader.line_num) for _, row in zip(range(SAMPLE_ROWS), reader, strict=False)]
    return [row for row, _ in rows], [end for _, end in rows]


def _regularity(sample: str, separator: str, known: Collection[str]) -> tuple[bool, float, bool, int]:
    """How well a separator does: whether it shows a known header, then how many rows are equally wide."""
    sample, delimiter = _normalised(sample, separator)
    rows, _ = _sample(sample, delimiter, quoted=separator != "::")
    widths = [len(row) for row in rows if any(map(str.strip, row))]
    split = [width for width in widths if width > 1]
    if not split:
        return False, 0, False, 0
    width, alike = Counter(split).most_common(1)[0]
    named = any(len(row) == width and sum(plain(cell) in known for cell in row) >= 2 for row in rows[:20])
    if separator in IN_VALUES:
        return named and alike > len(widths) / 2, alike / len(widths), False, width - (separator == "|")
    return named, len(split) / len(widths), True, width


def _quotes_are_csv(text: str, delimiter: str) -> bool:
    """Whether quotes wrap whole cells. In a tab-separated `"Weird Al" Yankovic` they are just text."""
    if delimiter == UNIT or '"' not in text:
        return False
    try:
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # StringIO would take four bytes a character
        return sum(map(len, csv.reader(lines, delimiter=delimiter, strict=True))) > 0
    except csv.Error:
        return False


def _parse(source: str, data: bytes, delimiter: str, quoted: bool, skip: int, width: int) -> tuple[list[Column], Array]:
    """Text columns and each row's line. A short row is padded with empty cells."""
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    columns = arrow_csv.read_csv(
        pa.py_buffer(data),
        arrow_csv.ReadOptions(column_names=names, skip_rows=skip, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns
    lines = np.arange(skip + 1, skip + 1 + len(columns[0]) + len(ragged))
    if ragged:
        aside = np.isin(lines, list(ragged))
        order = np.argsort(np.concatenate([lines[~aside], lines[aside]]))
        rows = [_padded(source, line, text, delimiter, quoted, width) for line, text in ragged.items()]
        columns = [
            pa.chunked_array([*column.chunks, pa.array(cells, pa.string())]).take(order)
            for column, cells in zip(columns, zip(*rows, strict=True), strict=True)
        ]
    if quoted and b'"' in data:  # a quoted cell may span lines
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    return columns, lines


def _padded(source: str, line: int, text: str, delimiter: str, quoted: bool, width: int) -> list[str]:
    if quoted and text.count('"') % 2 and "\n" in text.strip():
        raise InputError(f"{source}, line {line}: a quote is never closed")
    rows, _ = _sample(text[:SAMPLE_CHARACTERS], delimiter, quoted)
    cells = rows[0] if rows and not text.startswith("#") else []
    if any(map(str.strip, cells[width:])):
        raise InputError(f"{source}, line {line}: {len(cells)} values, but the table has {width} columns")
    return (cells + [""] * width)[:width]
