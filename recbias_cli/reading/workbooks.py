"""A spreadsheet to a sheet."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError
from recbias_cli.reading.header import HeaderNames, locate_table, text_sheet
from recbias_cli.reading.sheet import SAMPLE_ROWS, Sheet

ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")


def workbook_sheet(name: str, raw: bytes, names: HeaderNames) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        merges = not name.lower().endswith(".ods")  # calamine cannot give that format's
        pages = {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=merges), merges) for title in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    tables = {title: [list(map(_cell_text, row)) for row in rows] for title, rows in pages.items() if rows}
    starts = {title: locate_table(rows[:SAMPLE_ROWS], names) for title, rows in tables.items()}
    titles = [title for title in tables if starts[title][1]] or list(tables)
    if not titles:
        raise InputError(f"{name} is empty")
    if len(titles) > 1:
        raise InputError(f"{name} has several sheets with a table ({', '.join(titles)}); save the one to read alone")
    rows = tables[titles[0]]
    start, has_header = starts[titles[0]]
    columns = [pc.utf8_trim_whitespace(pa.array(cells, pa.string())) for cells in zip(*rows[start:], strict=True)]
    lines = np.arange(start + 1, len(rows) + 1)
    sheet = Sheet(name, f"sheet {titles[0]!r}", None, columns, lines, len(rows) - start)
    return text_sheet(sheet, has_header, sum(map(any, rows[:start])))


def _rows(page: Any, merges: bool) -> list[list[object]]:
    """A cell that is merged over several rows, as pandas writes an index, counts for each of them."""
    rows: list[list[object]] = page.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in page.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_text(cell: object) -> str:
    """A spreadsheet keeps 15 digits. A longer number is spelt as it shows there, which no id may be."""
    if isinstance(cell, int | float) and abs(cell) >= 1e15:
        return np.format_float_scientific(float(cell), trim="0")
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
