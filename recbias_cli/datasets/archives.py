"""Find a published file in the data folder, or download it once and check it."""

import hashlib
import os
import ssl
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from recbias_cli.files import nearest_existing
from recbias_cli.messages import InputError, log
from recbias_cli.reading.sources import unpack

TIMEOUT = 8  # seconds without an answer
RETRIES = 2
MIRROR = "RECBIAS_MIRROR"  # an address that serves the archives under their own file names


class MissingData(InputError):
    """A named data set is not at hand."""


@dataclass(frozen=True)
class Archive:
    url: str
    folders: tuple[str, ...]  # where it may lie unpacked
    checksum: str  # `algorithm:hex`, of the archive or, with `inner`, of that file in it
    terms: str
    inner: str | None = None
    other_names: tuple[str, ...] = ()  # of other packagings, which a data folder or a mirror may hold

    @property
    def names(self) -> list[str]:
        return [self.url.rpartition("/")[2], *self.other_names]


@dataclass(frozen=True)
class Store:
    """The data folder. If it is read-only, downloads go to the user's own."""

    given: str | None = None

    @property
    def folders(self) -> list[Path]:
        personal = platformdirs.user_data_path("recbias")
        if self.given is None:
            return [personal]
        given = Path(self.given).expanduser()
        return [given] if _writable(given) else [given, personal]

    def search(self, folders: tuple[str, ...], pattern: str) -> list[Path]:
        places = (root / folder for root in self.folders for folder in folders)
        return next(filter(None, (sorted(place.glob(pattern)) for place in places)), [])

    def locate(self, archive: Archive, member: str) -> Path | None:
        """The unpacked file, else its archive."""
        found = self.search(archive.folders, member)
        for name in archive.names:
            found += self.search(("", *archive.folders), name)
        return found[0] if found else None

    def fetch(self, archive: Archive, member: str) -> Path:
        return self.locate(archive, member) or self._download(archive)

    def read(self, archive: Archive, member: str) -> bytes:
        return unpack(self.fetch(archive, member), member)[1]

    def advice(self, *archives: Archive) -> str:
        urls = " and ".join(archive.url for archive in archives)
        return (
            f"download {urls} into {self.folders[0]} (--data-dir), or set {MIRROR} to a server that has a copy; "
            "the data set 'demo' needs no files"
        )

    def _download(self, archive: Archive) -> Path:
        mirror = os.environ.get(MIRROR)
        urls = [f"{mirror.rstrip('/')}/{name}" for name in archive.names] if mirror else [archive.url]
        problems = []
        for url in urls:
            log.info(f"Downloading {url}")
            try:
                path = _retrieve(url, archive, self.folders[-1])
            except OSError as error:
                problems.append(f"cannot fetch {url}: {_cause(error)}")
            except (ValueError, InputError):
                problems.append(f"{url} does not have the expected checksum: it is damaged or was replaced")
            else:
                log.warning(archive.terms)
                return path
        raise MissingData(problems[0])


def _retrieve(url: str, archive: Archive, folder: Path) -> Path:
    """The file gets its own name only once it is checked."""
    import pooch

    pooch.get_logger().disabled = True
    name = url.rpartition("/")[2]
    unchecked = f"unchecked-{name}"
    checksum = None if archive.inner else archive.checksum
    shelf = pooch.Pooch(folder, "", {unchecked: checksum}, {unchecked: url}, retry_if_failed=RETRIES)
    download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT)
    path = Path(shelf.fetch(unchecked, downloader=download))
    _check_inner(archive, path)
    return path.replace(path.with_name(name))


def _cause(error: BaseException) -> str:
    """What first went wrong, under the layers that the HTTP libraries wrap around it."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is not trusted ({error.verify_message})"
    return getattr(error, "strerror", None) or str(error)


def _check_inner(archive: Archive, path: Path) -> None:
    if archive.inner:
        algorithm, _, expected = archive.checksum.partition(":")
        try:
            if hashlib.new(algorithm, unpack(path, archive.inner)[1]).hexdigest() != expected:
                raise ValueError(path)
        except (ValueError, InputError):
            path.unlink()
            raise


def _writable(folder: Path) -> bool:
    nearest = nearest_existing(folder)
    return os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & 0o222)
