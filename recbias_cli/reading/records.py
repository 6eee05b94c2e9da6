"""Typed and nested tables to a sheet: DataFrames, matrices, Parquet and JSON. Arrow and SciPy read them."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from recbias_cli.messages import InputError, too_large
from recbias_cli.numerics import Sparse
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, unified
from recbias_cli.tabular.frames import frame_of_lists

JSON_START = re.compile(rb'^\s*(?P<array>\[\s*)?\{\s*"', re.MULTILINE)
IN_MEMORY = "in memory"
TEXT = pd.StringDtype("pyarrow")  # keeps a gap, which "str" spells as "nan" or "None" in pandas 2
VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
PANDAS_TYPES = ("period", "interval")
JSON_BLOCK = 1 << 24  # bytes; also the longest line


def is_list(column: Column) -> bool:
    return bool(pa.types.is_nested(column.type))  # a sheet holds no records: their fields are its columns


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_frame_column(cells) for _, cells in frame.items()]
    table = pa.table(columns, [str(name) for name in frame.columns])
    if not any(isinstance(name, str) for name in frame.columns):
        return replace(table_sheet("DataFrame", IN_MEMORY, table), header=None)
    return table_sheet("DataFrame", IN_MEMORY, _with_index(table, frame.index))


def _with_index(table: Any, index: "pd.Index[Any]") -> Any:
    """The index as the last column, where Parquet has it, unless it only counts the rows."""
    if index.nlevels > 1 or (index.name is None and index.equals(pd.RangeIndex(len(index)))):
        return table
    return table.append_column(str(index.name or ""), _frame_column(pd.Series(index)))


def _frame_column(cells: "pd.Series[Any]") -> Column:
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = pd.Series(np.asarray(cells))
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.inferred_type != "string":
        cells = cells.astype(object)
    cells = cells.infer_objects()
    if isinstance(cells.dtype, pd.PeriodDtype):
        return pa.array(cells.astype(TEXT).str.replace("/.*", "", regex=True))  # a week by its first day
    if cells.dtype == object:
        first = cells.head(SAMPLE_ROWS)
        if any(map(pd.api.types.is_list_like, first)) or pd.api.types.infer_dtype(first) in ("decimal", "bytes"):
            with suppress(pa.ArrowException, OverflowError):  # mixed contents are text
                return pa.array(cells)
            if all(isinstance(cell, list) and all(map(pd.api.types.is_scalar, cell)) for cell in cells):
                return pa.array([["" if pd.isna(one) else str(one) for one in cell] for cell in cells])
    is_text = cells.dtype == object or isinstance(cells.dtype, pd.IntervalDtype) or cells.dtype.kind == "c"
    return pa.array(cells.astype(TEXT) if is_text else cells)


def matrix_sheet(name: str, layout: str, matrix: Sparse, first_id: int = 0) -> Sheet:
    """A row is a user and a column an item."""
    pairs = sparse.coo_array(matrix)
    table = pa.table({"user": pairs.row + first_id, "item": pairs.col + first_id, "value": pairs.data.astype(float)})
    return table_sheet(name, layout, table).without(pairs.data == 0, "with the value 0", warn=False)


def matrix_market_sheet(name: str, raw: bytes, most_bytes: int) -> Sheet:
    """The ids are the numbers in the file, which count from 1."""
    from scipy.io import mminfo, mmread

    try:
        rows, columns, entries, _, field, symmetry = mminfo(io.BytesIO(raw))
        if 16 * entries > most_bytes:
            raise too_large(name, most_bytes)
        if field == "complex" or not entries or (symmetry != "general" and rows != columns):  # some crash SciPy
            raise ValueError(f"a {field} {symmetry} matrix of {rows} x {columns} with {entries} entries is no log")
        return matrix_sheet(name, "Matrix Market", mmread(io.BytesIO(raw + b"\n")), first_id=1)
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {name} as Matrix Market: {error}") from None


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
        file = parquet.ParquetFile(source, metadata=about, read_dictionary=packable_columns(about, groups))
        parts = []
        for number in range(len(groups)):
            parts.append(file.read_row_group(number))
            size += sum(_text_bytes(chunk) for column in parts[-1].columns for chunk in column.chunks)
            if size > most_bytes:
                raise too_large(name, most_bytes)
        sheet = table_sheet(name, "Parquet", _as_pandas_saved(pa.concat_tables(parts) if parts else file.read()))
        return replace(sheet, columns=list(map(unified, sheet.columns)))
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {error}") from None


def packable_columns(about: Any, groups: Sequence[Any]) -> list[str]:
    """The columns of text that Arrow can read from these row groups with each different text held once."""
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    with_deltas = {chunk.path_in_schema for chunk in chunks if any("DELTA" in one for one in chunk.encodings)}
    return [one.path for one in about.schema if one.logical_type.type == "STRING" and one.path not in with_deltas]


def _as_pandas_saved(table: Any) -> Any:
    """With what only pandas' metadata holds: an index that is a range, and what periods and intervals stand for."""
    about = table.schema.pandas_metadata or {}
    for column in about.get("columns", ()):
        if (name := column.get("field_name")) in table.column_names and column["numpy_type"].startswith(PANDAS_TYPES):
            cells = table.select([name]).to_pandas().reset_index().iloc[:, -1]
            table = table.set_column(table.column_names.index(name), name, _frame_column(cells))
    if any(
        isinstance(index, dict) and index["name"] not in table.column_names for index in about.get("index_columns", ())
    ):
        return _with_index(table, table.select([]).to_pandas().index)
    return table


def _text_bytes(cells: Column) -> int:
    """That the texts would take if each cell held its own."""
    if pa.types.is_dictionary(cells.type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_text_bytes, cells.flatten()))
    if is_list(cells):
        return _text_bytes(cells.values)
    return 0 if pa.types.is_primitive(cells.type) else int(cells.nbytes)


def json_sheet(name: str, raw: bytes) -> Sheet:
    """From JSON Lines, an array of records, one record, or a dictionary of lists."""
    from pyarrow import json as arrow_json

    start = JSON_START.match(raw)
    advice = "save one record a line, as pandas' to_json(path, orient='records', lines=True) does"
    try:
        if start and start["array"]:
            rows = raw[start.start("array") :]
        elif re.search(rb"\}\s*\n\s*\{", raw[: JSON_BLOCK + 1]):
            table = arrow_json.read_json(pa.BufferReader(raw), arrow_json.ReadOptions(True, JSON_BLOCK))
            return table_sheet(name, "JSON Lines", table)
        elif (lists := frame_of_lists(record := json.loads(raw))) is not None:
            return replace(frame_sheet(lists), source=name, layout="JSON, a dictionary of lists")
        elif any(isinstance(one, dict) and "0" in one for one in [record, *record.values()]):  # by row or by column
            raise InputError(f"{name} is one JSON object, not a table; {advice}")
        else:
            rows = b"[" + raw + b"]"
        document = b'{"rows":' + rows + b"}"
        options = arrow_json.ReadOptions(block_size=len(document) + 1), arrow_json.ParseOptions(newlines_in_values=True)
        records = arrow_json.read_json(pa.BufferReader(document), *options)["rows"]
        return table_sheet(name, "JSON", pa.Table.from_struct_array(pc.list_flatten(records)))
    except (pa.ArrowException, OverflowError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {name}: {str(error)[:160]}; {advice}, with one type in each field") from None


def table_sheet(name: str, layout: str, table: Any) -> Sheet:
    fields = [field for named in zip(table.column_names, table.columns, strict=True) for field in _fields(*named)]
    header = [name for name, _ in fields]
    columns = [column for _, column in fields]
    return Sheet(name, layout, header, columns, np.arange(1, len(table) + 1), len(table))


def _fields(name: str, column: Column) -> Iterator[tuple[str, Column]]:
    """A column of records as a column per field, and one of lists of records as a column of lists per field."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from _fields(f"{name}.{field.name}", values)
    elif pa.types.is_map(column.type):
        entry = pa.struct([("item", column.type.key_type), ("score", column.type.item_type)])
        yield from _fields(name, column.cast(pa.list_(entry)))
    elif is_list(column) and not _is_plain(column.type.value_type):
        offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy()))
        for inner, values in _fields(name, pc.list_flatten(column)):
            yield inner, pa.chunked_array([pa.LargeListArray.from_arrays(offsets, values.combine_chunks())])
    else:
        yield name, _plain_cells(column)


def _is_plain(kind: Any) -> bool:
    return bool(pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()))


def _plain_cells(column: Column) -> Column:
    """Texts in a type that Arrow can filter, which Polars' views are not, and whole decimals without their zeros."""
    kind = column.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.string()))
    if pa.types.is_decimal(kind):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.decimal128(38, 0))
    return column.cast(VIEWS[kind]) if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind) else column
