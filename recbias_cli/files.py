"""Writing that cannot leave a half-written file."""

import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from recbias_cli.messages import InputError

ABANDONED_AFTER = 3600  # seconds, for a part file whose writer was killed


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())


def check_writable(folder: Path) -> None:
    """Fail now, and leave nothing behind, if `folder` cannot be made and written to."""
    try:
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def protect_inputs(folder: Path, names: Iterable[str], inputs: Iterable[str]) -> None:
    """Refuse to write these files over an input, given as `PATH` or `NAME=PATH`."""
    read = {Path(path).expanduser().resolve() for given in inputs for path in (given, given.partition("=")[2]) if path}
    if folder.expanduser().resolve() in read:
        raise InputError(f"{folder} holds the parts of an input; choose another --out")
    for path in (folder.expanduser() / name for name in names):
        if path.exists() and path.resolve() in read:
            raise InputError(f"writing {path.name} would replace the input {path}; choose another --out")


def turn_in(folder: Path) -> FileLock:
    """A lock under which one user's runs take turns in a folder. It is kept elsewhere, to leave the folder clean."""
    name = hashlib.sha256(os.fsencode(f"{os.environ.get('USER')}:{folder.resolve()}")).hexdigest()
    return FileLock(Path(tempfile.gettempdir(), f"recbias-{name}.lock"))


def write_files(folder: Path, contents: Mapping[str, bytes], durable: bool = True) -> None:
    """Write everything under hidden names first, so that a failure leaves all earlier files as they were."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = {name: _hidden_name(folder) for name in contents}
    try:
        for name, part in parts.items():
            with part.open("wb") as file:
                file.write(contents[name])
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        _rename_all({folder / name: part for name, part in parts.items()})
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)


def _rename_all(parts: Mapping[Path, Path]) -> None:
    """Give each part its name, or none: if one file is locked, those before it get their old content back."""
    spares = {target: _hidden_name(target.parent) for target in parts if target.is_file()}
    done = []
    try:
        for target, part in parts.items():
            if target in spares:
                _duplicate(target, spares[target])
            part.replace(target)
            done.append(target)
    except BaseException as error:
        for replaced in done:
            if replaced in spares:
                spares[replaced].replace(replaced)
            else:
                replaced.unlink()
        if isinstance(error, OSError):
            advice = "close it if another program has it open, such as Excel"
            raise OSError(error.errno, f"{target.name} cannot be replaced ({error.strerror}); {advice}") from None
        raise
    finally:
        for spare in spares.values():
            with suppress(OSError):
                spare.unlink()


def _duplicate(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:  # not every file system has links
        shutil.copy2(path, copy)


def _hidden_name(folder: Path) -> Path:
    return folder / f".recbias-{uuid.uuid4().hex}.part"


def remove_abandoned_parts(folder: Path) -> None:
    for part in folder.glob(".recbias-*.part"):
        with suppress(OSError):
            if time.time() - part.stat().st_mtime > ABANDONED_AFTER:
                part.unlink()
