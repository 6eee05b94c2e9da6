"""Typed and nested tables to a sheet: DataFrames, SciPy matrices, Parquet and JSON. Arrow reads them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError, too_large
from recbias_cli.numerics import Sparse
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, unified

JSON_START = re.compile(rb'^\s*(?P<array>\[\s*)?\{\s*"', re.MULTILINE)
IN_MEMORY = "in memory"
TEXT = pd.StringDtype("pyarrow")  # keeps a gap, which "str" spells as "nan" or "None" in pandas 2
JSON_BLOCK = 1 << 24  # bytes; also the longest line


def is_list(column: Column) -> bool:
    return bool(pa.types.is_nested(column.type))  # a sheet holds no records: their fields are its columns


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_frame_column(cells) for _, cells in frame.items()]
    names = [str(name) for name in frame.columns]
    if not any(isinstance(name, str) for name in frame.columns):
        return Sheet("DataFrame", IN_MEMORY, None, columns, np.arange(1, len(frame) + 1), len(frame))
    return _table_sheet("DataFrame", IN_MEMORY, pa.table(columns, names))


def matrix_sheet(matrix: Sparse) -> Sheet:
    """A row is a user and a column an item."""
    pairs = matrix.tocoo()
    table = pa.table({"user": pairs.row, "item": pairs.col, "value": pairs.data.astype(float)})
    return _table_sheet("matrix", IN_MEMORY, table).without(pairs.data == 0, "with the value 0", warn=False)


def _frame_column(cells: "pd.Series[Any]") -> Column:
    cells = cells.infer_objects()
    if cells.dtype == object and any(map(pd.api.types.is_list_like, cells.head(SAMPLE_ROWS))):
        try:
            return pa.array(cells)
        except pa.ArrowException:
            pass  # mixed contents, which are text unless they are needed
    return pa.array(cells.astype(TEXT) if cells.dtype == object else cells)


def parquet_sheet(name: str, content: Path | bytes, most_bytes: int) -> Sheet:
    """Its size is worked out before any cell is unpacked: a few bytes can stand for a billion equal values."""
    from pyarrow import parquet

    source = content if isinstance(content, Path) else pa.BufferReader(content)
    try:
        about = parquet.read_metadata(source)
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
        chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
        size = sum(4 * chunk.num_values for chunk in chunks)
        if max(2 * size, sum(group.total_byte_size for group in groups)) > most_bytes:
            raise too_large(name, most_bytes)
        texts = [column.path for column in about.schema if column.logical_type.type == "STRING"]
        file, parts = parquet.ParquetFile(source, metadata=about, read_dictionary=texts), []
        for number in range(len(groups)):
            parts.append(file.read_row_group(number))
            size += sum(_text_bytes(chunk) for column in parts[-1].columns for chunk in column.chunks)
            if size > most_bytes:
                raise too_large(name, most_bytes)
        sheet = _table_sheet(name, "Parquet", pa.concat_tables(parts) if parts else file.read())
        return replace(sheet, columns=list(map(unified, sheet.columns)))
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {error}") from None


def _text_bytes(cells: Column) -> int:
    """That the texts would take if each cell held its own."""
    if pa.types.is_dictionary(cells.type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_text_bytes, cells.flatten()))
    return _text_bytes(cells.values) if is_list(cells) else 0


def json_sheet(name: str, raw: bytes) -> Sheet:
    """From JSON Lines, or from one array of records."""
    from pyarrow import json

    start = JSON_START.match(raw)
    advice = "save one record a line, as pandas' to_json(path, orient='records', lines=True) does"
    try:
        if start and start["array"]:
            document = b'{"rows":' + raw[start.start("array") :] + b"}"
            options = json.ReadOptions(block_size=len(document) + 1), json.ParseOptions(newlines_in_values=True)
            rows = json.read_json(pa.BufferReader(document), *options)["rows"]
            return _table_sheet(name, "JSON", pa.Table.from_struct_array(pc.list_flatten(rows)))
        if not re.search(rb"\}\s*[\r\n]\s*\{", raw[: JSON_BLOCK + 1]):
            raise InputError(f"{name} is one JSON object, not a table; {advice}")
        return _table_sheet(
            name, "JSON Lines", json.read_json(pa.BufferReader(raw), json.ReadOptions(True, JSON_BLOCK))
        )
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"cannot read {name}: {str(error)[:160]}; {advice}, with one type in each field") from None


def _table_sheet(name: str, layout: str, table: Any) -> Sheet:
    fields = [field for own in zip(table.column_names, table.columns, strict=True) for field in _fields(*own)]
    header, columns = [name for name, _ in fields], [column for _, column in fields]
    return Sheet(name, layout, header, columns, np.arange(1, len(table) + 1), len(table))


def _fields(name: str, column: Column) -> Iterator[tuple[str, Column]]:
    """A column of records as a column per field, and one of lists of records as a column of lists per field."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from _fields(f"{name}.{field.name}", values)
    elif pa.types.is_map(column.type):
        entry = pa.struct([("item", column.type.key_type), ("score", column.type.item_type)])
        yield from _fields(name, column.cast(pa.list_(entry)))
    elif is_list(column) and pa.types.is_struct(column.type.value_type):
        offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy()))
        for inner, values in _fields(name, pc.list_flatten(column)):
            yield inner, pa.chunked_array([pa.LargeListArray.from_arrays(offsets, values.combine_chunks())])
    else:
        yield name, column
