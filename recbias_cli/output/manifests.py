"""The manifests in a folder: the record of which files there are recbias's, and what data they come from."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

VERSION = 1  # of the folder's format
NAME = "manifest_{}.json"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Manifest:
    path: Path
    content: dict[str, Any]
    files: dict[str, str]  # the checksum of each file of the last run that is still there
    earlier: dict[str, dict[str, str]]  # the `checksum` and `source` of each file that an earlier run left

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is absent, damaged, or not recbias's."""

        def present(entries: dict[str, Any]) -> dict[str, Any]:
            return {
                name: entry
                for name, entry in entries.items()
                if Path(name).name == name and (path.parent / name).is_file()
            }

        try:
            content = json.loads(path.read_bytes())
            if path.name != NAME.format(content["study"]):
                return None
            return cls(path, content, present(content["files"]), present(content.get("earlier_files", {})))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None

    @property
    def run(self) -> int:
        """Its place among the runs that wrote to this folder."""
        return int(self.content.get("run", 0))

    @property
    def source(self) -> str:
        """A checksum of the data set before any filter or split; empty if the manifest has none."""
        return str(self.content.get("data", {}).get("source", ""))

    @property
    def listed(self) -> dict[str, dict[str, str]]:
        """The checksum and the source of every file that it knows."""
        return self.earlier | {
            name: {"checksum": checksum, "source": self.source} for name, checksum in self.files.items()
        }

    def is_intact(self, name: str) -> bool:
        """Whether it lists the file, and nobody has edited or replaced that since."""
        if (entry := self.listed.get(name)) is None:
            return False
        with (self.path.parent / name).open("rb") as file:
            return entry["checksum"] == hashlib.file_digest(file, "sha256").hexdigest()

    def renamed(self, tables: dict[str, str], files: dict[str, str]) -> dict[str, Any]:
        """Its content, with these new names."""
        return self.content | {
            "tables": [one | {"name": tables.get(one["name"], one["name"])} for one in self.content.get("tables", ())],
            "files": {files.get(name, name): checksum for name, checksum in self.content["files"].items()},
        }

    def shares_data_with(self, other: "Manifest") -> bool:
        if self.source and other.source:
            return self.source == other.source
        return not (self.run or other.run) or self.content.get("dataset") == other.content.get("dataset")


def manifests_in(folder: Path) -> list[Manifest]:
    """Oldest first."""
    found = [Manifest.read(path) for path in sorted(folder.glob(NAME.format("*")))]
    return sorted(filter(None, found), key=lambda manifest: manifest.run)
