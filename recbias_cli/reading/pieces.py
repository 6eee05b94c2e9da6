"""A table of any size, as pieces that can each be read alone, by any worker and more than once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from recbias_cli.messages import InputError
from recbias_cli.reading.header import HeaderNames
from recbias_cli.reading.parts import find_parts, with_keys
from recbias_cli.reading.records import packable_columns, table_sheet
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import file_sheet, read_sheet
from recbias_cli.settings import Source

CELLS = 1 << 19  # of one column, that are read at a time

Piece = Callable[[Collection[str] | None], Iterator[Sheet]]  # takes the names of the columns that are needed


def pieces_of(source: Source, names: HeaderNames) -> list[Piece]:
    """Parquet is read some row groups at a time. A file of any other kind is read whole, and a lone one is kept."""
    path = Path(source).expanduser().absolute() if isinstance(source, str | Path) else None
    if path is None or not (path.is_dir() or _is_parquet(path)):
        return [partial(_kept, batch) for batch in _batches(read_sheet(source, names))]
    pieces: list[Piece] = []
    for file in find_parts(path) if path.is_dir() else [path]:
        if _is_parquet(file):
            pieces += [partial(_parquet_batches, path, file, *groups) for groups in _row_groups(file)]
        else:
            pieces.append(partial(_part_batches, path, file, names))
    return pieces


def _is_parquet(path: Path) -> bool:
    with suppress(OSError):  # reading it will say why
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"PAR1"
    return False


def _batches(sheet: Sheet) -> Iterator[Sheet]:
    """The first also has the count of the rows that the reader left out."""
    for start in range(0, len(sheet), CELLS):
        batch = sheet if len(sheet) <= CELLS else sheet.at(np.arange(start, min(start + CELLS, len(sheet))))
        left_out = {} if start else sheet.left_out
        yield replace(batch, total=len(batch) + sum(left_out.values()), left_out=left_out, is_batch=True)


def _kept(batch: Sheet, _: Collection[str] | None) -> Iterator[Sheet]:
    yield batch


def _part_batches(folder: Path, file: Path, names: HeaderNames, _: Collection[str] | None) -> Iterator[Sheet]:
    return _batches(_in_folder(file_sheet(file, names), folder, file))


def _in_folder(sheet: Sheet, folder: Path, file: Path) -> Sheet:
    if file == folder:
        return sheet
    inside = file.relative_to(folder)
    return replace(with_keys(sheet, inside), source=folder.name, parts=[(0, inside.as_posix())])


def _row_groups(file: Path) -> Iterator[tuple[list[int], int, int]]:
    """Some row groups that are worth a task, how many rows come before them, and how many to read at a time."""
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(file)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    groups: list[int] = []
    before = rows = cells = 0
    for number in range(about.num_row_groups):
        group = about.row_group(number)
        groups.append(number)
        rows += group.num_rows
        cells += max(group.column(column).num_values for column in range(group.num_columns))  # more, with lists
        if cells >= CELLS or number == about.num_row_groups - 1:
            if rows:
                yield groups, before, max(1, CELLS * rows // cells)
            before += rows
            groups = []
            rows = 0
            cells = 0


def _parquet_batches(
    folder: Path, file: Path, groups: Sequence[int], before: int, step: int, wanted: Collection[str] | None
) -> Iterator[Sheet]:
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(file)
        texts = packable_columns(about, [about.row_group(number) for number in groups])
        with parquet.ParquetFile(file, metadata=about, read_dictionary=texts) as opened:
            names = opened.schema_arrow.names
            if wanted is not None:
                names = [name for name in names if any(f"{one}.".startswith(f"{name}.") for one in wanted)]
            for batch in opened.iter_batches(step, groups, names, use_threads=False):
                sheet = table_sheet(file.name, "Parquet", pa.table(batch))
                yield _in_folder(replace(sheet, lines=sheet.lines + before, is_batch=True), folder, file)
                before += len(sheet)
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {file}: {error}") from None
