"""Delimited text to a sheet. Arrow parses; the separator and the first row are chosen here."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit
from pyarrow import csv as arrow_csv

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading.header import HeaderNames, locate_table, text_sheet
from recbias_cli.reading.quotes import never_closed, row_that_swallows_others, unescaped, with_closed_quotes
from recbias_cli.reading.records import JSON_START, json_sheet
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, holds

SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", ",": "comma", "|": "'|'", " ": "space"}
IN_VALUES = (",", "|", " ")  # these also occur inside numbers, genres and dates
UNIT = "\x1f"  # stands in for "::", since parsers take one character
SAMPLE_CHARACTERS = 120_000  # under the csv module's field limit


def decode(raw: bytes) -> UnicodeDammit:
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252", "latin-1"])


def read_delimited(source: str, raw: bytes, names: HeaderNames, more: Iterable[bytes] = ()) -> Sheet:
    """A large file comes in pieces of whole lines: `raw`, which decides how it is read, and `more`."""
    more = iter(more)
    if b"\0" in raw or JSON_START.search(raw[:200].removeprefix(codecs.BOM_UTF8)):  # UTF-16 and JSON cannot be cut
        raw = b"".join([raw, *more])
    decoded = decode(raw)
    encoding = decoded.original_encoding
    text = re.sub(r"\Asep=.(?=\n)", "", _whole_lines(source, decoded))  # Excel's hint
    del decoded, raw  # here and below: a large file is held as few times as may be
    if JSON_START.search(text[:200].encode()):
        return json_sheet(source, text.encode())
    samples = {text[:SAMPLE_CHARACTERS], unescaped(text[:SAMPLE_CHARACTERS])}
    separator = max(SEPARATORS, key=lambda mark: max(_regularity(sample, mark, names) for sample in samples))
    delimiter = _normalised("\n", separator)[1]
    pieces = chain([text], (_whole_lines(source, decode(piece)) for piece in more))
    texts = (_normalised(piece, separator)[0] for piece in pieces)
    later = ((piece, False) for piece in texts) if delimiter == UNIT else with_closed_quotes(source, texts, delimiter)
    text, quoted = next(later)
    rows, ends = _sample(text[:SAMPLE_CHARACTERS], delimiter, quoted)
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{source} is empty" + f" in its first {len(rows)} lines" * (len(rows) == SAMPLE_ROWS))
    start, has_header = locate_table(rows, names)
    first = rows[start]
    below = [row for row in rows[start + 1 :] if any(map(str.strip, row))]
    skipped = ends[start - 1] if start else 0
    titles = sum(map(any, rows[:start]))
    layout = f"{SEPARATORS[separator]}-separated {encoding}"
    if _is_ragged(below if has_header else [first, *below], delimiter) and not (has_header and len(first) > 2):
        rest = list(later)
        later = iter(rest)
        listed = _ragged_sheet(
            source,
            layout,
            "".join([text, *(piece for piece, _ in rest)]),
            delimiter,
            ends[start] if has_header else skipped,
        )
        if listed is not None:
            return listed
    if len(first) < 2 and not names.one_column:
        raise InputError(f"{source} has only one column; separate them by comma, semicolon, tab, space or '::'")
    header = _aligned(first, below) if has_header and below else first
    if header != first:
        *above, _, body = text.split("\n", maxsplit=ends[start])
        text = "\n".join([*above, delimiter.join(header), body])
    try:
        parts = [_parse(source, text, delimiter, quoted, skipped, len(header))]
        packed = None
        del text
        for piece, quoted in later:
            packed = packed or [_is_worth_packing(column) for column in parts[0].columns]
            parts[-1] = parts[-1].packed(packed)
            parts.append(_parse(source, piece, delimiter, quoted, 0, len(header), before=parts[-1].last_line))
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} cannot be read as a table: {str(error)[:120]!r}") from None
    parts[-1] = parts[-1].packed(packed or [False] * len(header))
    columns = [pa.chunked_array([c for part in parts for c in part.columns[at].chunks]) for at in range(len(header))]
    total = parts[-1].last_line - skipped - sum(part.breaks for part in parts)  # from the text, not from the parser
    sheet = Sheet(source, layout, None, columns, np.concatenate([part.lines for part in parts]), total)
    del parts
    return text_sheet(sheet, has_header, titles)


@dataclass(frozen=True)
class Parsed:
    """One piece of a file."""

    columns: list[Column]
    lines: Array  # on which each row starts
    last_line: int
    breaks: int  # the line ends inside its cells

    def packed(self, which: list[bool]) -> Self:
        """Trimmed, and with each different text of some columns held once."""
        trimmed = map(pc.utf8_trim_whitespace, self.columns)
        columns = [
            pc.dictionary_encode(column) if pack else column for column, pack in zip(trimmed, which, strict=True)
        ]
        return replace(self, columns=columns)


def _is_worth_packing(column: Column) -> bool:
    return bool(pc.count_distinct(column).as_py() < 0.8 * len(column))


def _whole_lines(source: str, decoded: UnicodeDammit) -> str:
    """Each line ends in a line feed, the last one too."""
    text = decoded.unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{source} holds NUL bytes, so it is not text: save it as CSV (UTF-8), Parquet or xlsx")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    """With a cell for the row names, which R does not head, and without the # that makes it a comment."""
    widths = {len(row) for row in rows}
    if widths == {len(header) - 1} and header[0] in ("#", "%"):
        return header[1:]
    named_rows = len({row[0] for row in rows}) == len(rows) > 1 and any(row[-1].strip() for row in rows)
    return ["", *header] if widths == {len(header) + 1} and named_rows else header


def _is_ragged(rows: list[list[str]], delimiter: str) -> bool:
    """Whether the lines differ in length by more than a missing value explains."""
    lengths = Counter(len(row) - (not row[-1]) for row in rows)
    varied = len(lengths) > 2 or (len(lengths) == 2 and delimiter == " " and min(lengths.values()) > 1)
    with_gaps = sum(any(row[row.index("") :]) for row in rows if "" in row)  # as a matrix has them
    return varied and 2 * with_gaps < len(rows) and not any(" " in cell.strip() for row in rows for cell in row)


def _ragged_sheet(source: str, layout: str, text: str, delimiter: str, skip: int) -> Sheet | None:
    """A user and then their items on each line, as in the splits of many papers. None if a user has two lines."""
    lines = pc.list_flatten(pc.split_pattern(pa.array([text.rstrip()], pa.large_string()), "\n"))[skip:]
    cells = pc.split_pattern(pc.utf8_trim(lines, f' "{delimiter}'), delimiter)
    users = pc.list_element(cells, 0)
    items = pc.list_slice(cells, 1)
    named = users.filter(pc.not_equal(users, ""))
    if len(named.unique()) < len(named) or not len(pc.list_flatten(items)):
        return None
    rows = pc.list_parent_indices(items).to_numpy()
    columns = [pc.utf8_trim(column, ' "').cast(pa.string()) for column in (users.take(rows), pc.list_flatten(items))]
    layout = f"{layout}, a user and their items on each line"
    sheet = Sheet(source, layout, ["user", "item"], [], skip + 1 + np.arange(len(lines)), len(lines))
    filled = ~holds(columns[1], [""])
    return sheet.unfolded(rows[filled], [column.filter(pa.array(filled)) for column in columns])


def _normalised(text: str, separator: str) -> tuple[str, str]:
    if separator == "::":
        return text.replace("::", UNIT), UNIT
    if separator == " " and ("  " in text or "\n " in text or text[0] == " "):
        return re.sub(r"(?m)^ +|(?<= ) +", "", text), " "
    return text, separator


def _sample(text: str, delimiter: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting)
    rows = [(row, reader.line_num) for _, row in zip(range(SAMPLE_ROWS), reader, strict=False)]
    return [row for row, _ in rows], [end for _, end in rows]


def _regularity(sample: str, separator: str, names: HeaderNames) -> tuple[bool, float, bool, int]:
    """How well a separator does: whether it shows a known header, then how many rows are equally wide."""
    sample, delimiter = _normalised(sample, separator)
    rows, _ = _sample(sample, delimiter, quoted=separator != "::")
    widths = [len(row) for row in rows if any(map(str.strip, row))]
    split = [width for width in widths if width > 1]
    if not split:
        return False, 0, False, 0
    width, alike = Counter(split).most_common(1)[0]
    named = any(abs(len(row) - width) <= 1 and names.are_in(row) for row in rows[:20])
    if separator in IN_VALUES:
        in_a_cell = separator == "|" or (separator == " " and width > 5)  # genres, or a list of items
        return named and alike > len(widths) / 2, alike / len(widths), False, 1 if in_a_cell else width
    return named, len(split) / len(widths), True, width


def _parse(source: str, text: str, delimiter: str, quoted: bool, skip: int, width: int, before: int = 0) -> Parsed:
    """A short row is padded with empty cells. `before` is the number of lines in earlier pieces."""
    raw = text.encode()
    ragged: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        ragged[before + row.number] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    columns = arrow_csv.read_csv(
        pa.py_buffer(raw),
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
    lines = before + skip + 1 + np.arange(len(columns[0]) + len(ragged), dtype=np.uint32)
    if ragged:
        aside = np.isin(lines, list(ragged))
        order = np.argsort(np.concatenate([lines[~aside], lines[aside]]))
        rows = [_cells(row, delimiter, quoted) for row in ragged.values()]
        for row, cells in zip(ragged.values(), rows, strict=True):
            if any(map(str.strip, cells[width:])):
                line = before + 1 + text.count("\n", 0, f"\n{text}".find(f"\n{row}\n"))
                raise InputError(
                    f"{source}, line {line}: {len(cells)} values, but the table has {width} columns; correct that line"
                )
        rows = [(cells + [""] * width)[:width] for cells in rows]
        columns = [
            pa.chunked_array([*column.chunks, pa.array(cells, pa.string())]).take(order)
            for column, cells in zip(columns, zip(*rows, strict=True), strict=True)
        ]
    last_line = before + int(np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")))  # faster than count
    if not quoted or last_line == before + skip + len(lines):
        return Parsed(columns, lines, last_line, 0)
    breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in columns)
    lines += (np.cumsum(breaks) - breaks).astype(np.uint32)
    if (open_row := row_that_swallows_others(columns, delimiter)) is not None:
        raise never_closed(source, lines[open_row])
    return Parsed(columns, lines, last_line, int(np.sum(breaks)))


def _cells(row: str, delimiter: str, quoted: bool) -> list[str]:
    """Of a row that is not as wide as the table. A comment or a Markdown fence has none."""
    rows, _ = _sample(row[:SAMPLE_CHARACTERS], delimiter, quoted)
    return rows[0] if rows and not row.startswith(("#", "```")) else []
