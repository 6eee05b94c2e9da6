"""One table that lies in a folder of files, as Spark, Dask and databases export it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recbias_cli.messages import InputError, counted
from recbias_cli.reading.sheet import Sheet, is_packed

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
NUMBERING = re.compile(r"[0-9a-f-]{32,}|[0-9]+")
SPLIT_WORDS = re.compile("train|test|valid", re.IGNORECASE)


def find_parts(folder: Path) -> list[Path]:
    """The files that hold the table. Files with unlike names, such as train.csv and test.csv, are not one table."""
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, which also holds deleted rows; export it as Parquet")
    files = _files(folder)
    files = [file for file in files if file.suffix == ".parquet"] or files
    if not files:
        raise InputError(f"{folder} is a folder without a table")
    if len({_kind(file) for file in files}) > 1:
        names = ", ".join(file.name for file in files[:4])
        raise InputError(f"{folder} is a folder of different files ({names}), not of one table's parts; name one")
    return files


def _files(folder: Path) -> list[Path]:
    files = []
    for entry in sorted(folder.iterdir()):
        if entry.is_dir():
            files += _files(entry) if "=" in entry.name or entry.name.isdigit() else []
        elif not entry.name.startswith((".", "_")) and entry.stat().st_size:
            files.append(entry)
    return files


def _kind(file: Path) -> str:
    """What the names of one table's parts have in common. Writers of Parquet use all kinds of names."""
    return " ".join(SPLIT_WORDS.findall(file.name)) if file.suffix == ".parquet" else NUMBERING.sub("0", file.name)


def join_parts(folder: Path, files: list[Path], read: Callable[[Path], Sheet]) -> Sheet:
    sheets = {file: _with_keys(read(file), file.relative_to(folder)) for file in files}
    sheets = {file: sheet for file, sheet in sheets.items() if len(sheet)} or sheets
    first = next(iter(sheets.values()))
    names = first.header or [str(column) for column in range(first.width)]
    tables, lines, parts, before = [], [], [], 0
    for file, sheet in sheets.items():
        if sheet.header and first.header:
            tables.append(pa.table(sheet.columns, sheet.header))
        elif sheet.header is None and sheet.width == first.width:  # as after `split`, which leaves one header
            tables.append(pa.table(sheet.columns, names))
        else:
            raise InputError(f"{file} has other columns than {first.source}; give all parts the same ones")
        lines.append(before + sheet.lines.astype(int))
        parts.append((before, file.relative_to(folder).as_posix()))
        before += int(sheet.lines.max(initial=0))
    if len({table.schema for table in tables}) > 1:  # a small part is not packed
        tables = [
            pa.table([own.cast(pa.string()) if is_packed(own) else own for own in table.columns], table.column_names)
            for table in tables
        ]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the parts of {folder} do not have the same columns: {error}") from None
    layout, header = f"{counted(len(files), 'part')}, {first.layout}", first.header and table.column_names
    total = sum(sheet.total for sheet in sheets.values())
    left_out = sum((Counter(sheet.left_out) for sheet in sheets.values()), Counter[str]())
    return Sheet(folder.name, layout, header, table.columns, np.concatenate(lines), total, parts, left_out=left_out)


def _with_keys(sheet: Sheet, file: Path) -> Sheet:
    """A folder `user=007` stands for a column. Its value stays text."""
    keys = dict(part.split("=", 1) for part in file.parts[:-1] if "=" in part)
    keys = {
        key: "" if value == NO_VALUE else unquote(value)
        for key, value in keys.items()
        if key not in (sheet.header or ())
    }
    columns = [pa.chunked_array([pa.repeat(value, len(sheet))]) for value in keys.values()]
    return replace(sheet, header=sheet.header and [*sheet.header, *keys], columns=[*sheet.columns, *columns])
