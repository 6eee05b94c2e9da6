"""Open what the user names: a file of any supported kind, or a DataFrame."""

import logging
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
from scipy import sparse

from recbias_cli.messages import InputError, log, too_large
from recbias_cli.progress import progress_bar
from recbias_cli.reading import workbooks
from recbias_cli.reading.delimited import read_delimited
from recbias_cli.reading.header import HeaderNames
from recbias_cli.reading.parts import find_parts, join_parts
from recbias_cli.reading.records import IN_MEMORY, frame_sheet, matrix_market_sheet, matrix_sheet, parquet_sheet
from recbias_cli.reading.sheet import Sheet
from recbias_cli.settings import DataSource
from recbias_cli.tabular.frames import as_frame

MAX_BYTES = 4_000_000_000  # of one file, unpacked
PIECE = 1 << 24  # bytes of text that are parsed at a time
UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, pa.ArrowException, RuntimeError)


def describe(source: DataSource) -> str:
    """What to call a source in a message."""
    return Path(source).name if isinstance(source, str | Path) else type(source).__name__


def read_sheet(source: DataSource, names: HeaderNames) -> Sheet:
    """The table in `source`. `names` are those that mark its header."""
    if sparse.issparse(source):
        sheet = matrix_sheet("matrix", IN_MEMORY, source)
    elif (frame := as_frame(source)) is not None:
        sheet = frame_sheet(frame)
    elif not isinstance(source, str | Path):
        raise InputError(f"expected a path or a DataFrame, not {type(source).__name__}")
    elif (path := Path(source).expanduser()).is_dir():
        sheet = join_parts(path, find_parts(path), partial(file_sheet, names=names))
    else:
        sheet = file_sheet(path, names)
    if not len(sheet) or not sheet.width:
        raise InputError(f"{sheet.source} has no rows of data")
    return sheet


def file_sheet(path: Path, names: HeaderNames) -> Sheet:
    with _opened(path) as (name, stream, size):
        pieces = _pieces(stream)
        first = next(pieces, b"")
        if first.startswith(b"PAR1"):
            return parquet_sheet(name, path if size == path.stat().st_size else b"".join([first, *pieces]), MAX_BYTES)
        if first.startswith(b"%%MatrixMarket"):
            return matrix_market_sheet(name, b"".join([first, *pieces]), MAX_BYTES)
        if name.lower().endswith(workbooks.ENDINGS):
            return workbooks.workbook_sheet(name, b"".join([first, *pieces]), names)
        with progress_bar(size // PIECE, "piece", quiet=not log.isEnabledFor(logging.INFO)) as progress:
            progress.iterable = pieces
            return read_delimited(name, first, names, progress)


def unpack(path: Path, member: str | None = None) -> tuple[str, bytes]:
    """A file's name and content. Of an archive: its one table, or the member with the given name."""
    with _opened(path, member) as (name, stream, _):
        return name, stream.read()


@contextmanager
def _opened(path: Path, member: str | None = None) -> Iterator[tuple[str, IO[bytes], int]]:
    """The name, the content and its size."""
    if not path.exists():
        raise InputError(f"no such file: {path}")
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    stream: Any
    try:
        with ExitStack() as stack:
            if path.suffix.lower() == ".zip":
                zipped = stack.enter_context(zipfile.ZipFile(path))
                entry = zipped.getinfo(_choose(path, zipped.namelist(), member))
                name = PurePosixPath(entry.filename).name
                stream = zipped.open(entry)
                size = entry.file_size
            elif path.suffix.lower() in (".tar", ".tgz", ".gz", ".bz2", ".xz") and tarfile.is_tarfile(path):
                tarred = stack.enter_context(tarfile.open(path))
                files = {file.name: file for file in tarred if file.isfile()}
                file = files[_choose(path, list(files), member)]
                name = PurePosixPath(file.name).name
                stream = tarred.extractfile(file)
                size = file.size
            else:
                name = path.name
                stream = pa.input_stream(str(path))
                size = _unpacked_size(path)
            if size > MAX_BYTES:
                raise too_large(path, MAX_BYTES)
            yield name, stack.enter_context(stream), size
    except MemoryError:
        raise
    except UNREADABLE as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _unpacked_size(path: Path) -> int:
    """Counted without keeping anything, and no further than the limit."""
    size = 0
    with pa.input_stream(str(path)) as stream:
        if not isinstance(stream, pa.CompressedInputStream):
            return path.stat().st_size
        while size <= MAX_BYTES and (piece := stream.read_buffer(PIECE)):
            size += len(piece)
    return size


def _pieces(stream: IO[bytes]) -> Iterator[bytes]:
    """Whole lines."""
    rest = b""
    while more := stream.read(PIECE):
        text = rest + more
        end = text.rfind(b"\n") + 1
        if not end:
            text += stream.read()
        elif len(more) == PIECE:
            yield text[:end]
            text = text[end:]
        rest = text
    if rest:
        yield rest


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
