"""Open what the user names: a file of any supported kind, or a DataFrame."""

import io
import tarfile
import zipfile
import zlib
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import pandas as pd
import pyarrow as pa
from scipy import sparse

from recbias_cli.messages import InputError, gigabytes
from recbias_cli.reading import workbooks
from recbias_cli.reading.delimited import read_delimited
from recbias_cli.reading.header import HeaderNames
from recbias_cli.reading.parts import find_parts, join_parts
from recbias_cli.reading.records import frame_sheet, matrix_sheet, parquet_sheet
from recbias_cli.reading.sheet import Sheet
from recbias_cli.settings import DataSource

MAX_BYTES = 4_000_000_000  # of one file, unpacked
UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException, RuntimeError)


def describe(source: DataSource) -> str:
    """What to call a source in a message."""
    return Path(source).name if isinstance(source, str | Path) else type(source).__name__


def read_sheet(source: DataSource, names: HeaderNames) -> Sheet:
    """The table in `source`. `names` are those that mark its header."""
    if isinstance(source, pd.DataFrame):
        sheet = frame_sheet(source)
    elif sparse.issparse(source):
        sheet = matrix_sheet(source)
    elif not isinstance(source, str | Path):
        raise InputError(f"expected a path or a DataFrame, not {type(source).__name__}")
    elif (path := Path(source).expanduser()).is_dir():
        sheet = join_parts(path, find_parts(path), partial(_file_sheet, names=names))
    else:
        sheet = _file_sheet(path, names)
    if not len(sheet) or not sheet.width:
        raise InputError(f"{sheet.source} has no rows of data")
    return sheet


def _file_sheet(path: Path, names: HeaderNames) -> Sheet:
    name, raw = unpack(path)
    if raw.startswith(b"PAR1"):
        return parquet_sheet(name, raw)
    if name.lower().endswith(workbooks.ENDINGS):
        return workbooks.workbook_sheet(name, raw, names)
    return read_delimited(name, raw, names)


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
