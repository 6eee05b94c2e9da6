"""Results on disk, as plain arrays under a key of everything that decided them. It is disposable."""

import functools
import hashlib
import importlib.metadata
import io
import os
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from recbias_cli.files import remove_abandoned_parts, write_files
from recbias_cli.messages import log

DEFAULT_SIZE = 5.0  # GB
ENTRY = "[0-9a-f]" * 64 + ".npz"
COMPUTING = (
    "numerics.py",
    "serving.py",
    "data/*.py",
    "models/**/*.py",
    "ranking/*.py",
    "metrics/*.py",
    "running/*.py",
    "studies/common/measurement.py",
)
LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "scikit-surprise", "implicit")


@functools.cache
def library_versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in LIBRARIES}


@functools.cache
def code_digest() -> str:
    """A checksum of the code that computes a task, and of the versions of its libraries."""
    package = Path(__file__).parents[1]
    checksum = hashlib.sha256(repr(library_versions()).encode())
    for pattern in COMPUTING:
        for path in sorted(package.glob(pattern)):
            checksum.update(path.read_bytes())
    return checksum.hexdigest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr((code_digest(), parts)).encode()).hexdigest()


def digest_of(arrays: Iterable[Any]) -> str:
    """A checksum of arrays, any of which may be None."""
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(repr(np.shape(array)).encode())
        checksum.update(b"" if array is None else np.ascontiguousarray(array).data)
    return checksum.hexdigest()


def cached(
    cache: "Cache | None", identity: Callable[[], object], compute: Callable[[], dict[str, Any]]
) -> dict[str, Any]:
    """The arrays that `compute` gives. `identity` gives all that decides them."""
    if cache is None:
        return compute()
    key = key_of(identity())
    if (entry := cache.get(key)) is None:
        entry = compute()
        cache.put(key, entry)
    return entry


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member)
        member.read()  # the checksum is compared at the end
    return array


class Cache:
    """Several runs may share one. When it outgrows its bound, the entries unused longest go."""

    def __init__(self, folder: str | None = None, gigabytes: float | None = None) -> None:
        self.folder = (Path(folder).expanduser() if folder else platformdirs.user_cache_path("recbias")) / "results"
        self.bound = (DEFAULT_SIZE if gigabytes is None else gigabytes) * 1e9
        self.written = 0
        self.writable = True

    def get(self, key: str) -> dict[str, Any] | None:
        """None if it is missing or damaged (the archive's checksums tell)."""
        path = self.folder / f"{key}.npz"
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.comment != self._seal(key, archive):
                    return None
                entry = {name: _read_array(archive, name) for name in archive.namelist()}
        except Exception:
            return None
        with suppress(OSError):
            os.utime(path)
        return entry

    def put(self, key: str, entry: dict[str, Any]) -> None:
        if not self.writable:
            return
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in entry.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
            archive.comment = self._seal(key, archive)
        try:
            write_files(self.folder, {f"{key}.npz": content.getvalue()}, durable=False)
        except OSError as error:
            log.warning(f"Going on without storing results in the cache {self.folder}: {error.strerror}")
            self.writable = False
        self.written += len(content.getbuffer())
        if self.written > self.bound / 20:
            self.trim()

    def entries(self) -> dict[Path, os.stat_result]:
        found = {}
        for path in self.folder.glob(ENTRY):
            with suppress(OSError):  # another run removed it
                found[path] = path.stat()
        return found

    def trim(self, bound: float | None = None) -> None:
        entries = self.entries()
        room = self.bound if bound is None else bound
        self.written = 0
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            room -= max(1, entries[path].st_size)
            if room < 0:
                with suppress(OSError):
                    path.unlink()
        remove_abandoned_parts(self.folder)

    @staticmethod
    def _seal(key: str, archive: zipfile.ZipFile) -> bytes:
        """Zip's checksums cover the arrays; this covers whose they are, and that none is missing."""
        return key_of(key, archive.namelist()).encode()
