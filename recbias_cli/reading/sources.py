"""Open what the user names: a file of any supported kind, or a DataFrame."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recbias_cli.messages import InputError, gigabytes
from recbias_cli.reading.delimited import read_delimited
from recbias_cli.reading.sheet import SAMPLE_ROWS, Sheet, locate_table, text_sheet
from recbias_cli.settings import Source

MAX_BYTES = 4_000_000_000  # of one file, unpacked
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException, RuntimeError)


def describe(source: Source) -> str:
    """What to call a source in a message."""
    return "DataFrame" if not isinstance(source, str | Path) else Path(source).name


def read_sheet(source: Source, known: Collection[str]) -> Sheet:
    """The table in `source`. `known` holds the column names that mark a header."""
    if isinstance(source, pd.DataFrame):
        sheet = _frame_sheet(source)
    elif isinstance(source, str | Path):
        sheet = _file_sheet(Path(source).expanduser(), known)
    else:
        raise InputError(f"expected a path or a DataFrame, not {type(source).__name__}")
    if not len(sheet.lines):
        raise InputError(f"{sheet.source} has no rows of data")
    return sheet


def _file_sheet(path: Path, known: Collection[str]) -> Sheet:
    if any(path.glob("*.parquet")) or any(path.glob("*=*/**/*.parquet")):  # a folder, as Spark writes it
        return _parquet_sheet(path.name, str(path))
    name, raw = unpack(path)
    if raw.startswith(b"PAR1"):
        return _parquet_sheet(name, pa.BufferReader(raw))
    if name.lower().endswith(WORKBOOKS):
        return _workbook_sheet(name, raw, known)
    return read_delimited(name, raw, known)


def unpack(path: Path, member: str | None = None) -> tuple[str, bytes]:
    """A file's name and content. Of an archive: its one table, or the member with the given name."""
    if not path.exists():
        raise InputError(f"no such file: {path}")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                entry = zipped.getinfo(_choose(path, zipped.namelist(), member))
                return PurePosixPath(entry.filename).name, _bounded(path, zipped.open(entry), entry.file_size)
        if path.suffix.lower() in (".tar", ".tgz", ".gz", ".bz2", ".xz") and tarfile.is_tarfile(path):
            with tarfile.open(path) as tarred:
                files = {file.name: file for file in tarred if file.isfile()}
                file = files[_choose(path, list(files), member)]
                return PurePosixPath(file.name).name, _bounded(path, tarred.extractfile(file), file.size)
        return path.name, _bounded(path, pa.input_stream(str(path)), path.stat().st_size)
    except UNREADABLE as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _choose(archive: Path, names: list[str], member: str | None) -> str:
    def wanted(name: str) -> bool:
        base = name.rpartition("/")[2]
        return base == member if member else bool(base) and not base.lower().startswith((".", "readme", "licen"))

    found = [name for name in names if wanted(name)]
    if not found:
        raise InputError(f"{archive} holds no {member or 'table'}")
    if len(found) > 1:
        raise InputError(f"{archive} holds several files ({', '.join(found[:5])}); unpack it and name one")
    return found[0]


def _bounded(path: Path, stream: IO[bytes] | None, size: int) -> bytes:
    content = io.BytesIO()
    while stream and size <= MAX_BYTES and (chunk := stream.read(1 << 24)):
        size = max(size, content.tell() + content.write(chunk))
    if size > MAX_BYTES:
        raise InputError(f"{path} holds more than {gigabytes(MAX_BYTES)}, the limit for one file; sample it first")
    return content.getvalue()


def _frame_sheet(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [pa.array(cells.astype("str") if cells.dtype == object else cells) for _, cells in frame.items()]
    header = [str(name) for name in frame.columns] if any(isinstance(name, str) for name in frame.columns) else None
    return Sheet("DataFrame", "in memory", header, columns, np.arange(1, len(frame) + 1))


def _parquet_sheet(name: str, source: Any) -> Sheet:
    from pyarrow import parquet

    try:
        table = parquet.read_table(source)
    except UNREADABLE as error:
        raise InputError(f"cannot read {name}: {error}") from None
    return Sheet(name, "Parquet", table.column_names, table.columns, np.arange(1, len(table) + 1))


def _workbook_sheet(name: str, raw: bytes, known: Collection[str]) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"cannot read {name}: {error}") from None
    tables = {title: [list(map(_cell_text, row)) for row in rows] for title, rows in pages.items() if rows}
    starts = {title: locate_table(rows[:SAMPLE_ROWS], known) for title, rows in tables.items()}
    titles = [title for title in tables if starts[title][1]] or list(tables)
    if not titles:
        raise InputError(f"{name} is empty")
    if len(titles) > 1:
        raise InputError(f"{name} has several sheets with a table ({', '.join(titles)}); save the one to read alone")
    rows, (start, has_header) = tables[titles[0]], starts[titles[0]]
    columns = [pa.array(cells, pa.string()) for cells in zip(*rows[start:], strict=True)]
    lines = np.arange(start + 1, len(rows) + 1)
    return text_sheet(name, f"sheet {titles[0]!r}", columns, lines, has_header, sum(map(any, rows[:start])))


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
