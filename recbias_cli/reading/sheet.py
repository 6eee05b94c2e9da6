"""Any table that a user brings, as named columns of cells that remember their line."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError, counted
from recbias_cli.numerics import Array

Column = Any  # a pyarrow array
NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
SAMPLE_ROWS = 200
MOST_NOTES = 5  # rows above a header that are as wide as the table


def plain(name: str) -> str:
    """A column name without case, punctuation, or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


@dataclass(frozen=True)
class Sheet:
    source: str
    layout: str  # how it was read, for the user
    header: list[str] | None
    columns: list[Column]
    lines: Array

    def name(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else str(column + 1)

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of these names that the header has."""
        header = [plain(name) for name in self.header or ()]
        name = next((name for name in names if name in header), None)
        if name is not None and header.count(name) > 1:
            raise InputError(f"{self.source}: more than one column is called {self.name(header.index(name))}")
        return None if name is None else header.index(name)

    def error(self, row: int, column: int, problem: str) -> InputError:
        cell = self.columns[column][int(row)].as_py()
        value = "the empty cell" if cell is None or cell == "" else repr(str(cell)[:60])
        return InputError(f"{self.source}, line {self.lines[row]}, column {self.name(column)}: {value} {problem}")


def locate_table(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, bool]:
    """The first row of the table under any titles, and whether that row is a header."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    usual = Counter(len(cells) for cells in filled if cells).most_common(1)[0][0] if any(filled) else 0
    start, full_rows = None, 0
    for index, cells in enumerate(filled):
        named = sum(plain(cell) in known for cell in cells)
        if named >= 2 and len(cells) >= usual and 3 * named >= min(len(cells), 6):
            return index, True
        full_rows += len(cells) == usual
        if start is not None and full_rows > MOST_NOTES:
            break
        is_title = len(cells) != usual and not any(map(NUMBER.fullmatch, cells))
        if start is None and cells and not is_title and not cells[0].startswith("#"):
            start = index
    if start is None:
        return 0, False
    below = [row for row, cells in zip(rows[start + 1 :], filled[start + 1 :], strict=True) if cells]
    numbers_below = any(all(NUMBER.fullmatch(cell.strip()) for cell in cells) for cells in zip(*below, strict=False))
    named_first = any(plain(cell) in known and len(cell) > 1 for cell in filled[start])
    return start, (numbers_below or named_first) and not any(map(NUMBER.fullmatch, filled[start]))


def text_sheet(source: str, layout: str, columns: list[Column], lines: Array, has_header: bool, above: int) -> Sheet:
    """A sheet of text cells, trimmed, without empty rows, empty margins or repeats of the header."""
    for index, column in enumerate(columns):  # in place: a large file has no room for a second copy
        columns[index] = pc.utf8_trim_whitespace(column)
    header = [column[0].as_py() for column in columns] if has_header else None
    empty = [pc.equal(column, "").to_numpy(zero_copy_only=False) for column in columns]
    skip = np.logical_and.reduce(empty)
    if header:
        same = (pc.equal(column, name) for column, name in zip(columns, header, strict=True))
        skip |= np.logical_and.reduce([flags.to_numpy(zero_copy_only=False) for flags in same])
    filled = [index for index, flags in enumerate(empty) if not flags.all()]
    used = range(min(filled, default=0), max(filled, default=-1) + 1)
    for index in used:
        columns[index] = columns[index].filter(pa.array(~skip))
    layout += ", header" if header else ", no header"
    layout += f", {counted(above, 'title line')} skipped" if above else ""
    header = header and [header[index] for index in used]
    return Sheet(source, layout, header, [columns[index] for index in used], lines[~skip])
