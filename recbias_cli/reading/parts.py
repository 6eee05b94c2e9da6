"""One table that lies in a folder of files, as Spark, Dask and databases export it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from recbias_cli.messages import InputError, counted, log
from recbias_cli.reading.sheet import Sheet, is_packed

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
NUMBERING = re.compile(r"[0-9a-f-]{32,}|[0-9]+")
VERSIONED = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json*", "a Hudi": ".hoodie"}
SPLIT_WORDS = re.compile("train|test|valid", re.IGNORECASE)


def find_parts(folder: Path) -> list[Path]:
    """The files that hold the table. Files with unlike names, such as train.csv and test.csv, are not one table."""
    for above in (folder.resolve(), *folder.resolve().parents):
        for kind, pattern in VERSIONED.items():
            if any(above.glob(pattern)):
                raise _keeps_deleted_rows(folder, kind)
    entries = _entries(folder)
    files = [file for file in entries if file.is_file()]
    files = [file for file in files if file.suffix == ".parquet"] or files
    if not files:
        raise InputError(f"{folder} is a folder without a table")
    if len({_kind(file) for file in files}) > 1:
        names = ", ".join(file.name for file in files[:4])
        raise InputError(f"{folder} is a folder of different files ({names}), not of one table's parts; name one")
    if others := sorted(set(entries) - set(files)):
        log.warning(
            f"{folder}: did not read {', '.join(entry.name for entry in others[:4])}{', ...' * (len(others) > 4)}"
        )
    return files


def _keeps_deleted_rows(folder: Path, kind: str) -> InputError:
    return InputError(f"{folder} belongs to {kind} table, whose files also hold deleted rows; export it as Parquet")


def _entries(folder: Path) -> list[Path]:
    """The files with content, and the folders that are no partition."""
    entries = []
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and ("=" in entry.name or entry.name.isdigit()):
            entries += _entries(entry)
        elif not entry.name.startswith((".", "_")) and (entry.is_dir() or entry.stat().st_size):
            entries.append(entry)
    return entries


def _kind(file: Path) -> str:
    """What the names of one table's parts have in common. Writers of Parquet use all kinds of names."""
    return " ".join(SPLIT_WORDS.findall(file.name)) if file.suffix == ".parquet" else NUMBERING.sub("0", file.name)


def join_parts(folder: Path, files: list[Path], read: Callable[[Path], Sheet]) -> Sheet:
    sheets = {file: with_keys(read(file), file.relative_to(folder)) for file in files}
    sheets = {file: sheet for file, sheet in sheets.items() if len(sheet)} or sheets
    first = next(iter(sheets.values()))
    if "_hoodie_commit_time" in (first.header or ()):  # a copy without its metadata
        raise _keeps_deleted_rows(folder, "a Hudi")
    names = first.header or [str(column) for column in range(first.width)]
    tables = []
    lines = []
    parts = []
    before = 0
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
    try:
        if len({table.schema for table in tables}) > 1:  # a small part is not packed, and its texts may pass for dates
            texts = {one.name for table in tables for one in table.schema if one.type == pa.string() or is_packed(one)}
            schemas = (
                [(one.name, pa.string() if one.name in texts else one.type) for one in table.schema] for table in tables
            )
            tables = [table.cast(pa.schema(schema)) for table, schema in zip(tables, schemas, strict=True)]
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the parts of {folder} do not have the same columns: {error}") from None
    layout = f"{counted(len(files), 'part')}, {first.layout}"
    header = first.header and table.column_names
    total = sum(sheet.total for sheet in sheets.values())
    left_out = sum((Counter(sheet.left_out) for sheet in sheets.values()), Counter[str]())
    return Sheet(folder.name, layout, header, table.columns, np.concatenate(lines), total, parts, left_out=left_out)


def with_keys(sheet: Sheet, file: Path) -> Sheet:
    """A folder `user=007` stands for a column. Its value stays text."""
    keys = dict(part.split("=", 1) for part in file.parts[:-1] if "=" in part)
    keys = {
        key: "" if value == NO_VALUE else unquote(value)
        for key, value in keys.items()
        if key not in (sheet.header or ())
    }
    columns = [pa.chunked_array([pa.repeat(value, len(sheet))]) for value in keys.values()]
    return replace(sheet, header=sheet.header and [*sheet.header, *keys], columns=[*sheet.columns, *columns])
