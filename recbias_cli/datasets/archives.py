"""Find a published file in the data folder, or download it once and check it."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from recbias_cli.files import nearest_existing
from recbias_cli.messages import InputError, log
from recbias_cli.reading.sources import unpack

TIMEOUT = 8  # seconds without an answer
MIRROR = "RECBIAS_MIRROR"  # an address that serves the archives under their own file names


class MissingData(InputError):
    """A named data set is not at hand."""


@dataclass(frozen=True)
class Archive:
    urls: tuple[str, ...]
    folders: tuple[str, ...]  # where it may lie unpacked
    checksum: str  # `algorithm:hex`, of the archive or, with `inner`, of that file in it
    terms: str
    inner: str | None = None

    @property
    def names(self) -> list[str]:
        return [url.rpartition("/")[2] for url in self.urls]


@dataclass(frozen=True)
class Store:
    """The data folder. If it is read-only, downloads go to the user's own."""

    given: str | None = None

    @property
    def folders(self) -> list[Path]:
        own = platformdirs.user_data_path("recbias")
        if self.given is None:
            return [own]
        given = Path(self.given).expanduser()
        return [given] if _writable(given) else [given, own]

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
        urls = " and ".join(archive.urls[0] for archive in archives)
        return f"download {urls} into {self.folders[0]} (--data-dir); the data set 'demo' needs no files"

    def _download(self, archive: Archive) -> Path:
        import pooch

        pooch.get_logger().disabled = True
        mirror, problem = os.environ.get(MIRROR), ""
        for url, name in zip(archive.urls, archive.names, strict=True):
            url = f"{mirror.rstrip('/')}/{name}" if mirror else url
            download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT)
            log.info(f"Downloading {url}")
            try:
                checksum = None if archive.inner else archive.checksum
                path = Path(pooch.retrieve(url, checksum, f"unchecked-{name}", self.folders[-1], downloader=download))
                _check_inner(archive, path)
            except OSError as error:
                problem = f"cannot fetch {url} ({error.strerror or type(error).__name__})"
            except (ValueError, InputError):
                problem = f"{url} does not have the expected checksum: it is damaged or was replaced"
            else:
                log.warning(archive.terms)
                return path.replace(path.with_name(name))
        raise MissingData(problem)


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
