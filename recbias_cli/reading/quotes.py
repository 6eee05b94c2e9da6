"""Quotes in delimited text. A parser takes all that follows an open quote for one cell, so they are checked first."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError
from recbias_cli.reading.header import NUMBER
from recbias_cli.reading.sheet import Column

QUOTED = '"(?:[^"]|"")*"'
STRICT = QUOTED + '|[^"{ends}]*'  # a cell, as RFC 4180 has it
WHOLE = QUOTED + '|[^"{ends}][^{ends}]*|'  # also 12" single
LOOSE = QUOTED + ' *|(?:"(?:[^"\n]|"")*")?[^"{ends}][^{ends}]*|'  # also "Weird Al" Yankovic
MOST_PIECES = 4  # that one cell may span


def with_closed_quotes(source: str, pieces: Iterator[str], delimiter: str) -> Iterator[tuple[str, bool]]:
    """The text in pieces of whole rows, and for each whether its quotes wrap cells.

    Between commas and semicolons they must. Between tabs, say, they are text unless they all do.
    """
    always = delimiter in ",;"
    cell = LOOSE if always else WHOLE
    line = 1
    for text in pieces:
        closed = _as_csv(text, delimiter, cell)
        following = islice(pieces, MOST_PIECES)
        while closed is None and (more := next(following, "")):
            text += more
            closed = _as_csv(text, delimiter, cell)
        if closed is None and always:
            rest = min((_after_cells(spelt, delimiter, LOOSE) for spelt in (text, unescaped(text))), key=len)
            raise never_closed(source, line + text.count("\n") - rest.count(b"\n"))
        line += text.count("\n")
        yield (text, False) if closed is None else (closed, '"' in text)


def never_closed(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: a quote is never closed; correct that line")


def row_that_swallows_others(columns: list[Column], delimiter: str) -> int | None:
    """A later stray quote may close an open one. The lines between them still look like rows of the table."""
    for place, column in enumerate(columns):
        breaks = pc.count_substring(column, "\n").to_numpy()
        if not breaks.any():
            continue
        as_many = pc.count_substring(column, delimiter).to_numpy() == breaks * (len(columns) - 1)
        for row in (as_many & (breaks > 0)).nonzero()[0].tolist():
            first, second, *_ = column[row].as_py().split("\n")
            start = second.partition(delimiter)[0]
            is_key = NUMBER.fullmatch(start) or pc.index(columns[0], start).as_py() >= 0
            if (
                first.count(delimiter) == len(columns) - 1 - place
                and delimiter in second
                and (is_key or breaks[row] > 2)
            ):
                return int(row)
    return None


def _as_csv(text: str, delimiter: str, cell: str) -> str | None:
    """With quotes inside quotes doubled, where Spark writes a backslash. None if it does not consist of such cells."""
    if '"' not in text:
        return text
    spellings = [text, unescaped(text)] if '\\"' in text else [text]
    cells = [STRICT, cell] if len(spellings) > 1 else [cell]
    return next((spelt for one in cells for spelt in spellings if not _after_cells(spelt, delimiter, one)), None)


def unescaped(text: str) -> str:
    """With each quote after a backslash doubled instead."""
    return "\\\\".join(part.replace('\\"', '""') for part in text.split("\\\\"))


def _after_cells(text: str, delimiter: str, cell: str) -> bytes:
    """The text from the first cell on that does not fit the pattern."""
    ends = re.escape(delimiter) + "\n"
    pattern = f"^(?:(?:{cell.format(ends=ends)})[{ends}])*"
    whole = pa.scalar(text.encode(), pa.large_binary())
    if pc.match_substring_regex(whole, pattern + "$").as_py():
        return b""
    return bytes(pc.replace_substring_regex(whole, pattern, "", max_replacements=1).as_py())
