"""Where the table starts among rows of text, and whether its first row is a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa

from recbias_cli.messages import counted
from recbias_cli.reading.sheet import Sheet, holds, unified
from recbias_cli.tabular.names import plain

NUMBER = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?")
DIGIT = re.compile("[0-9]")
SMALL_NUMBER = re.compile(r"-?([0-9]{1,2}|100)([.,][0-9]+)?")
FRACTION = re.compile("[.,]0*[1-9][0-9]*$")
GAPS = ("-1", "-1.0", "-", "?", "NA", "NaN", "nan", "None", "NULL")
ZEROS = ("0", "0.0", "False", "FALSE", "false")
MOST_NOTES = 5  # rows above a header that look like the rows below it

Row = Sequence[str]


@dataclass(frozen=True)
class HeaderNames:
    """A row with a name from each of the two sets is the header: for a log, one for the user and one for the item."""

    first: Collection[str]
    second: Collection[str]
    one_column: bool = False  # whether a bare list of ids will do

    def are_in(self, row: Row) -> bool:
        if any("{" in cell for cell in row):  # the keys of a record are no header
            return False
        names = {plain(cell) for cell in row} - {""}
        return any(one in self.first and other in self.second for one in names for other in names - {one})

    def __contains__(self, cell: str) -> bool:
        return len(cell) > 1 and (plain(cell) in self.first or plain(cell) in self.second)


def locate_table(rows: Sequence[Row], names: HeaderNames) -> tuple[int, bool]:
    """The first row of the table under any titles, and whether that row is a header."""
    filled = {index: [cell.strip() for cell in row] for index, row in enumerate(rows) if any(map(str.strip, row))}
    if not filled:
        return 0, False
    if (header := _named_row(filled, names)) is not None:
        return header, True
    usual = Counter(_count_filled(row) for row in filled.values()).most_common(1)[0][0]
    length = Counter(map(len, filled.values())).most_common(1)[0][0]
    start = next((index for index, row in filled.items() if not _is_title(row, usual, length)), 0)
    below = [row for index, row in filled.items() if index > start]
    return start, _stands_out(filled.get(start, []), below, names)


def numbered(cells: Row) -> bool:
    """Whether these are names like item1, item2, item3, or 0, 1, 2."""
    parts = [re.fullmatch(r"(\D*)([0-9]{1,6})", cell) for cell in cells]
    found = [(part[1], int(part[2])) for part in parts if part]
    if len(found) < max(2, len(cells)):
        return False
    stem, first = found[0]
    return first <= 1 and found == [(stem, first + step) for step in range(len(found))]


def is_matrix(rows: Sequence[Row]) -> bool:
    """Whether most of these rows hold a value for each item, and cannot be lists of items."""
    rows = [["" if cell in GAPS or (cell in ZEROS and row.count(cell) > 1) else cell for cell in row] for row in rows]
    values = {cell for row in rows for cell in row} - {""}
    if len(values) > 2 and not all(map(NUMBER.fullmatch, values)):
        return False
    on_a_scale = len(values) <= 2 or all(map(SMALL_NUMBER.fullmatch, values))

    def holds_values(row: Row) -> bool:
        filled = list(filter(None, row))
        has_gaps = filled not in (row[: len(filled)], row[len(row) - len(filled) :])
        has_fractions = 2 * len(list(filter(FRACTION.search, filled))) > len(filled)
        return has_gaps or has_fractions or (on_a_scale and len(set(filled)) < len(filled))

    return 2 * sum(map(holds_values, rows)) > sum(map(any, rows))


def _named_row(rows: dict[int, list[str]], names: HeaderNames) -> int | None:
    """Of several such rows in a row, the last: a title may name users and items too."""
    order = list(rows)
    for place, index in enumerate(order):
        following = rows[order[place + 1]] if place + 1 < len(order) else []
        if names.are_in(rows[index]) and not names.are_in(following):
            below = {cell for later in order[place + 1 :] for cell in rows[later]} - {""}
            alike = [rows[above] for above in order[:place] if _pattern(rows[above]) == _pattern(following)]
            data_above = [row for row in alike if any(_pattern(row)[:1]) or not below.isdisjoint(row)]
            return index if len(data_above) <= MOST_NOTES else None
    return None


def _pattern(row: Row) -> list[bool]:
    return [bool(NUMBER.fullmatch(cell)) for cell in row if cell]


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_title(row: Row, usual_width: int, usual_length: int) -> bool:
    """The width counts a row's filled cells, and the length all of them."""
    cells = list(filter(None, row))
    if cells[0].startswith("#") and len(cells) != usual_width:
        return True
    lacks_only_row_names = len(cells) == usual_width - 1 > 1
    heads_empty_columns = len(cells) > usual_width and len(row) == usual_length
    if len(cells) == usual_width or lacks_only_row_names or heads_empty_columns:
        return False
    return not any(map(NUMBER.fullmatch, cells)) and not (len(cells) > 1 and all(map(DIGIT.search, cells)))


def _stands_out(row: Row, below: Sequence[Row], names: HeaderNames) -> bool:
    """Whether a first row without the usual names is a header all the same."""
    if not row:
        return False
    leading = list(takewhile(lambda cell: not cell or (cell in names and not DIGIT.search(cell)), row))
    if leading and numbered(row[len(leading) :]):
        return True
    if any(map(NUMBER.fullmatch, row)):
        return False
    if any(cell in names for cell in row) and not any(map(DIGIT.search, row)):
        return True
    for name, *cells in zip(row, *below, strict=False) if below else ():
        known = [cell for cell in cells if cell]
        if known and all(map(NUMBER.fullmatch, known)) and name:
            return True
        if len(known) > MOST_NOTES and all(map(DIGIT.search, known)) and not any(map(DIGIT.search, row)):
            return True
    return False


def text_sheet(sheet: Sheet, has_header: bool, titles: int) -> Sheet:
    """From rows of trimmed text: without empty rows, empty margins or repeats of the header."""
    columns = sheet.columns
    for index, column in enumerate(columns):  # in place: a large file has no room for a second copy
        columns[index] = unified(column)
    header = [column[0].as_py() for column in columns] if has_header else None
    empty = [holds(column, [""]) for column in columns]
    is_empty = np.logical_and.reduce(empty)
    is_header = np.zeros(len(sheet), dtype=bool)
    if header:
        is_header = np.logical_and.reduce([holds(column, [name]) for column, name in zip(columns, header, strict=True)])
    filled = [index for index, flags in enumerate(empty) if not flags.all()]
    used = range(min(filled, default=0), max(filled, default=-1) + 1)
    skip = is_empty | is_header
    kept = slice(int(has_header), None) if skip.sum() == has_header else ~skip  # a slice takes no copy
    for index in used:
        columns[index] = columns[index][kept] if isinstance(kept, slice) else columns[index].filter(pa.array(kept))
    layout = sheet.layout + (", header" if header else ", no header")
    layout += f", {counted(titles, 'title line')} skipped" if titles else ""
    skipped = {"empty or a comment": int(is_empty.sum()), "repeating the header": int(is_header.sum()) - has_header}
    return Sheet(
        sheet.source,
        layout,
        header and [header[index] for index in used],
        [columns[index] for index in used],
        sheet.lines[kept],
        sheet.total - has_header,
        left_out={**sheet.left_out, **skipped},
    )
