"""A result as a folder of files, with a manifest that says how they were made."""

import hashlib
import json
import math
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbias_cli import __version__
from recbias_cli.files import protect_inputs, remove_abandoned_parts, write_files
from recbias_cli.messages import RecbiasError, unknown
from recbias_cli.output.formats import TEXT_FORMATS
from recbias_cli.parameters import convert
from recbias_cli.running.cache import library_versions
from recbias_cli.settings import FORMATS
from recbias_cli.studies.result import Result, Table

VERSION = 1  # of the folder's format
MANIFEST = "manifest_{}.json"
TYPESET_ROWS = 500  # longer tables are data, not something to print


def save(result: Result, folder: str | Path, formats: Sequence[str] = (), command: str | None = None) -> list[Path]:
    """Write each table as CSV and each figure as PNG, and in `formats` (tex, md, svg, pdf) too."""
    folder, contents = Path(folder).expanduser(), dict[str, bytes]()
    formats = convert(formats, Sequence[str], "formats")
    for ending in set(formats) - set(FORMATS):
        raise unknown("format", ending, FORMATS)
    earlier = intact_files(folder / MANIFEST.format(result.study))
    for table in result.tables.values():  # an earlier run's other formats would go stale, so they are renewed
        endings = [ending for ending in FORMATS if ending in formats or f"{table.name}.{ending}" in earlier]
        contents |= _files(table, result.dataset, endings)
    contents |= {name: _json(document) for name, document in result.documents.items()}
    protect_inputs(folder, contents, result.inputs)
    manifest = {
        "version": VERSION,
        "study": result.study,
        "command": command,
        "dataset": result.dataset,
        "findings": result.findings,
        "failures": result.failures,
        "breaches": result.breaches,
        **result.facts,
        "libraries": {"recbias": __version__, "python": platform.python_version(), **library_versions()},
        "tables": [
            {"name": table.name, "title": table.title, "main_columns": table.shown, "best": sorted(table.best)}
            for table in result.tables.values()
        ],
        "files": {name: _checksum(content) for name, content in contents.items()},
    }
    return write(folder, contents | {MANIFEST.format(result.study): _json(manifest)})


def write(folder: Path, contents: dict[str, bytes]) -> list[Path]:
    try:
        write_files(folder, contents)
    except OSError as error:
        raise RecbiasError(f"cannot write to {folder}: {error.strerror}") from None
    remove_abandoned_parts(folder)
    return [folder / name for name in contents]


def listed_files(manifest: Path) -> dict[str, str]:
    """The checksum of each file that a manifest lists and that is still there; none if it is absent or damaged."""
    try:
        files = json.loads(manifest.read_bytes())["files"].items()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    return {
        name: checksum for name, checksum in files if Path(name).name == name and (manifest.parent / name).is_file()
    }


def intact_files(manifest: Path) -> set[str]:
    """Those that nobody has edited or replaced since."""
    files = listed_files(manifest).items()
    return {name for name, checksum in files if _checksum((manifest.parent / name).read_bytes()) == checksum}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def as_json(result: Result) -> str:
    """The findings and every table, as records; an empty cell is null."""
    tables = {
        name: [{key: _or_null(cell) for key, cell in row.items()} for row in table.frame.to_dict("records")]
        for name, table in result.tables.items()
    }
    verdict = {"findings": result.findings, "failures": result.failures, "breaches": result.breaches}
    return json.dumps(
        {"version": VERSION, "study": result.study, "dataset": result.dataset, **verdict, "tables": tables}
    )


def _or_null(cell: Any) -> Any:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _files(table: Table, dataset: str, formats: Sequence[str]) -> dict[str, bytes]:
    typeset = [
        ending
        for ending in formats
        if ending in TEXT_FORMATS and table.shown != () and len(table.frame) <= TYPESET_ROWS
    ]
    contents = {ending: TEXT_FORMATS[ending](table, dataset).encode() for ending in ("csv", *typeset)}
    if table.chart and len(table.frame):
        from recbias_cli.output.figures import draw

        contents |= draw(table, dataset, ["png", *(ending for ending in formats if ending not in TEXT_FORMATS)])
    return {f"{table.name}.{ending}": content for ending, content in contents.items()}


def _json(document: object) -> bytes:
    return (json.dumps(document, indent=1, default=str) + "\n").encode()
