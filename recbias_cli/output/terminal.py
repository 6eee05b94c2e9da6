"""Aligned tables that fit the terminal. One that is too wide is cut into several."""

import shutil
import textwrap
import unicodedata
from dataclasses import dataclass

from recbias_cli.output.cells import cells_of, is_numeric, printable, readable, with_content
from recbias_cli.output.labels import label_of
from recbias_cli.output.result import Result
from recbias_cli.output.table import Table

GAP = "  "
PROSE = ("about", "title")  # these take the room that is left
KEYS = (
    "algorithm",
    "row",
    "group",
    "method",
    "metric",
    "parameter",
    "penalty",
    "lambda",
    "min_support",
    "dataset",
    "top_n",
)


@dataclass
class PrintedColumn:
    name: str
    cells: list[str]
    right: bool

    @property
    def width(self) -> int:
        return max(map(_width, [label_of(self.name), *self.cells]))


def show_result(result: Result) -> str:
    width = shutil.get_terminal_size((100, 24)).columns
    tables = [table for table in result.tables.values() if table.printed]
    parts = [f"{result.study} on {printable(result.dataset)}", *filter(None, map(show_table, tables))]
    parts += dict.fromkeys(f"* {table.best_means}" for table in tables if table.best)
    sentences = [
        textwrap.fill(printable(finding), width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for finding in result.findings
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(sentences)]))


def show_table(table: Table) -> str:
    width = shutil.get_terminal_size((100, 24)).columns
    frame = with_content(table.frame.head(table.rows_shown), table.shown)
    if frame.empty:
        return table.title if table.name == "parameters" else ""
    if len(frame) == 1 and len(frame.columns) > 9:  # one long row reads better as a list
        columns = [
            PrintedColumn("", list(map(label_of, frame.columns)), False),
            PrintedColumn("", [readable(frame[name])[0] for name in frame.columns], True),
        ]
        return "\n".join([textwrap.fill(printable(table.caption), width), *_lines(columns, width)[2:]])
    columns = []
    for name in frame.columns:
        cells = cells_of(table.frame.head(len(frame)), name)
        if any(column == name for _, column in table.best):
            cells = [("*" if (row, name) in table.best else "") + cell for row, cell in enumerate(cells)]
        columns.append(PrintedColumn(name, cells, is_numeric(frame[name])))
    pages = ("\n".join(_lines(page, width)) for page in _pages(columns, width))
    more = f"\n... {len(table.frame) - len(frame):,} more in {table.name}.csv" if len(table.frame) > len(frame) else ""
    return textwrap.fill(printable(table.caption), width) + "\n" + "\n\n".join(pages) + more


def _pages(columns: list[PrintedColumn], width: int) -> list[list[PrintedColumn]]:
    keys = [column for column in columns[:3] if column.name in KEYS] or columns[:1]
    pages = [list(keys)]
    for column in (column for column in columns if column not in keys):
        room = width - sum(other.width + len(GAP) for other in pages[-1])
        if min(column.width, 20 if column.name in PROSE else width) > room and len(pages[-1]) > len(keys):
            pages.append(list(keys))
        pages[-1].append(column)
    if len(pages) > 1 and len(pages[-1]) == len(keys) + 1:
        _even_out(pages[-2], pages[-1], len(keys), width)
    return [[column for column in columns if column in page] for page in pages]


def _even_out(full: list[PrintedColumn], last: list[PrintedColumn], keys: int, width: int) -> None:
    """Give a column that would stand alone the company of those before it, as far as they fit."""
    while len(full) > len(last) + 1 and sum(one.width + len(GAP) for one in last) + full[-1].width <= width:
        last.insert(keys, full.pop())


def _lines(columns: list[PrintedColumn], width: int) -> list[str]:
    """The widest column of text wraps if the line is too long."""
    widths = [column.width for column in columns]
    widest = max(range(len(columns)), key=lambda at: (columns[at].name in PROSE, not columns[at].right, widths[at]))
    widths[widest] = max(
        min(widths[widest], 12), widths[widest] - max(0, sum(widths) + len(GAP) * (len(widths) - 1) - width)
    )
    lines = []
    for row in [
        [label_of(column.name) for column in columns],
        ["-" * size for size in widths],
        *zip(*(column.cells for column in columns), strict=True),
    ]:
        for turn, piece in enumerate(textwrap.wrap(row[widest], widths[widest]) or [""]):
            cells = [piece if at == widest else "" if turn else cell for at, cell in enumerate(row)]
            lines.append(GAP.join(map(_padded, cells, widths, columns)).rstrip())
    return lines


def _padded(cell: str, width: int, column: PrintedColumn) -> str:
    space = " " * (width - _width(cell))
    return space + cell if column.right else cell + space


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(one) else 2 if unicodedata.east_asian_width(one) in "WF" else 1 for one in text
    )
