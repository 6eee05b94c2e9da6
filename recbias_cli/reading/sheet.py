"""Any table that a user brings, as named columns of cells that remember their line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError, RecbiasError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.tabular.names import plain

Column = Any  # a pyarrow array
SAMPLE_ROWS = 200


def is_packed(column: Column) -> bool:
    """Whether it holds each different text once, and a number for each cell."""
    return bool(pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type))


def unified(column: Column) -> Column:
    """A packed column with one set of texts for all of its chunks."""
    return pa.chunked_array([column.combine_chunks()]) if is_packed(column) and column.num_chunks > 1 else column


def holds(column: Column, texts: Sequence[str | None]) -> Array:
    """For each cell of a column of texts, whether it is one of these."""
    wanted = pa.array(texts, pa.string())
    flags = [
        pc.is_in(chunk.dictionary, wanted).take(chunk.indices).fill_null(None in texts)
        if is_packed(chunk)
        else pc.is_in(chunk, wanted)
        for chunk in getattr(column, "chunks", [column])
    ]
    return np.asarray(pa.chunked_array(flags, pa.bool_()).to_numpy())


@dataclass(frozen=True)
class Sheet:
    source: str
    layout: str  # how it was read, for the user
    header: list[str] | None  # a nested field is `outer.inner`
    columns: list[Column]
    lines: Array
    total: int  # the rows that the source has, counted before any is left out
    left_out: Mapping[str, int] = field(default_factory=dict, kw_only=True)  # rows, by reason
    parts: Sequence[tuple[int, str]] = ()  # of a folder: how many lines come before each file, and its name
    listed: bool = False  # whether each user's items came as one list, so that the rows are in its order
    is_batch: bool = field(default=False, kw_only=True)  # of a longer table, whose reader says what was left out
    encoded: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)  # kept by `cells.distinct`

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        return len(self.columns)

    def name(self, column: int) -> str:
        """For a message."""
        return repr(self.header[column]) if self.header and self.header[column] else str(column + 1)

    def plain_name(self, column: int) -> str:
        """For comparing with the usual names; of a nested field, the innermost."""
        return plain(self.header[column].rpartition(".")[2]) if self.header else ""

    def named(self, names: Sequence[str]) -> list[int]:
        """The columns that have one of these names, in the order of the names."""
        spellings = [(plain(name), self.plain_name(column)) for column, name in enumerate(self.header or ())]
        return list(
            dict.fromkeys(column for name in names for column, spelling in enumerate(spellings) if name in spelling)
        )

    def where(self, row: int) -> str:
        line = int(self.lines[row])
        for before, part in reversed(self.parts):
            if line > before:
                return f"{self.source}/{part}, line {line - before}"
        return f"{self.source}, line {line}"

    def error(self, row: int, column: int, problem: str, advice: str = "correct or remove that line") -> InputError:
        cell = self.columns[column][int(row)].as_py()
        value = "the empty cell" if cell is None or cell == "" else repr(str(cell)[:60])
        return InputError(f"{self.where(row)}, column {self.name(column)}: {value} {problem}; {advice}")

    def only(self, rows: Array) -> Self:
        """The rows that a mask keeps, to look at. To go on without the others, use `without`."""
        if rows.all():
            return self
        return replace(self, columns=[column.filter(pa.array(rows)) for column in self.columns], lines=self.lines[rows])

    def at(self, rows: Array) -> Self:
        """The same by their numbers."""
        return replace(self, columns=[column.take(rows) for column in self.columns], lines=self.lines[rows])

    def without(self, rows: Array, reason: str, warn: bool = True) -> Self:
        """Leave out the rows that a mask marks, and count them."""
        return self._counting(int(np.count_nonzero(rows)), reason, warn).only(~rows)

    def unfolded(self, rows: Array, columns: list[Column]) -> Self:
        """With a row for each item of its lists. `rows` says which list each came from."""
        filled = int(np.count_nonzero(np.bincount(rows)))
        sheet = self._counting(len(self) - filled, "with no item", warn=True)
        return replace(
            sheet, columns=columns, lines=self.lines[rows], total=self.total - filled + len(rows), listed=True
        )

    def _counting(self, count: int, reason: str, warn: bool) -> Self:
        if not count:
            return self
        if count == len(self) and not self.is_batch:
            raise InputError(f"{self.source} has only rows {reason}")
        if warn and not self.is_batch:
            log.warning(f"{self.source}: left out {counted(count, 'row')} {reason}")
        return replace(self, left_out={**self.left_out, reason: self.left_out.get(reason, 0) + count})

    def account(self, used: int, result: str) -> str:
        """The line that says what was read. Every reader ends here, so that no row goes missing unseen."""
        if lost := self.total - used - sum(self.left_out.values()):
            raise RecbiasError(
                f"{self.source}: {counted(lost, 'row')} neither used nor counted; this is a bug in recbias"
            )
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.left_out.items() if count)
        return f"Read {self.source} {result}" + f"; of {self.total:,} rows, {used:,} used{reasons}" * bool(reasons)
