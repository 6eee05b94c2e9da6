"""A result as a folder of files, with a manifest that says how they were made."""

import itertools
import json
import math
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from recbias_cli import __version__
from recbias_cli.files import protect_inputs, remove_abandoned_parts, turn_in, write_files
from recbias_cli.messages import InputError, RecbiasError, log, unknown
from recbias_cli.output.formats import TEXT_FORMATS, as_csv, as_parquet, has_guarded_ids
from recbias_cli.output.manifests import NAME, VERSION, Manifest, checksum, manifests_in
from recbias_cli.output.result import Result
from recbias_cli.output.table import Table
from recbias_cli.parameters import convert
from recbias_cli.running.cache import library_versions

FORMATS = ("tex", "md", "parquet", "svg", "pdf")  # beside CSV and PNG
TYPESET_ROWS = 500  # longer tables are data, not something to print
FIGURE_FORMATS = ("svg", "pdf")
KEPT = "{}_{}"  # a study and its table, whose name a later study took
SETTING = "setting.json"
REJECTED = {  # the documents and tables that get served
    SETTING: "setting.rejected.json",
    "fix.sql": "fix.rejected.sql",
    **{name: f"{name}.rejected" for name in ("lists", "rank_factors", "item_factors")},
}


def save(result: Result, folder: str | Path, formats: Sequence[str] = (), command: str | None = None) -> list[Path]:
    """Write each table as CSV and each figure as PNG, and in `formats` (tex, md, parquet, svg, pdf) too.

    Returns the files that were written. `command` is recorded in the manifest. A fix that must not ship is written
    as `setting.rejected.json` and `lists.rejected.csv`, so any earlier `setting.json` and `lists.csv` stay.

    >>> from recbias_cli import api
    >>> [path.name for path in save(api.stats(api.Setup("synthetic:users=50,items=40,ratings=600")), "out")]
    ['table03_dataset.csv', 'long_tail.csv', 'long_tail.png', 'manifest_stats.json']
    """
    folder = Path(folder).expanduser()
    formats = convert(formats, Sequence[str], "formats")
    for ending in set(formats) - set(FORMATS):
        raise unknown("format", ending, FORMATS)
    with turn_in(folder):
        return _save(result, folder, formats, command)


def _save(result: Result, folder: Path, formats: Sequence[str], command: str | None) -> list[Path]:
    manifests = manifests_in(folder)
    contents = dict[str, bytes]()
    rejected = bool(result.breaches) and SETTING in result.documents
    if rejected:
        result = _set_aside(result)
    for table in result.tables.values():
        contents |= _files(table, result.dataset, _endings(table, formats, manifests))
    contents |= {
        name: document.encode() if isinstance(document, str) else _json(document, depth=2)
        for name, document in result.documents.items()
    }
    kept = _tables_kept_for_other_studies(result, manifests)
    protect_inputs(folder, [*contents, *kept], result.inputs)
    manifest = _manifest(result, command, contents, manifests)
    contents[NAME.format(result.study)] = _json(manifest)
    copies = _copies_of_edited_files(folder, kept | contents, manifests)
    write(folder, dict(copies.values()) | kept | contents)
    for path in _superseded(result, manifests):
        path.unlink()
    for name, (copy, _) in copies.items():
        log.warning(f"{folder / name} was changed after recbias wrote it; that version is now {copy}")
    if rejected:
        _warn_of_rejection(folder)
    if SETTING in contents and "fix.sql" not in contents and (folder / "fix.sql").exists():
        log.warning(f"{folder / 'fix.sql'} and its tables are an earlier fix, and not the one in the new {SETTING}")
    return [folder / name for name in contents]


def _tables_kept_for_other_studies(result: Result, manifests: list[Manifest]) -> dict[str, bytes]:
    """A table's name goes to the latest run. Another study's table that had it gets that study's name in front.

    Returns those tables' files and the manifests that list them. What gets served is meant to be replaced.
    """
    contents: dict[str, bytes] = {}
    for manifest in (one for one in manifests if one.content["study"] != result.study):
        taken = (name for name in result.tables if name not in REJECTED and manifest.is_intact(f"{name}.csv"))
        tables = {name: KEPT.format(manifest.content["study"], name) for name in taken}
        files = {
            name: tables[Path(name).stem] + Path(name).suffix
            for name in manifest.files
            if Path(name).stem in tables and manifest.is_intact(name)
        }
        if files:
            contents |= {new: manifest.path.with_name(old).read_bytes() for old, new in files.items()}
            contents[manifest.path.name] = _json(manifest.renamed(tables, files))
            log.info(f"Kept the tables of {manifest.content['study']} as {', '.join(files.values())}")
    return contents


def _superseded(result: Result, manifests: list[Manifest]) -> list[Path]:
    """The files that were kept so for an earlier run of this study, and that this run has written anew."""
    tables = {KEPT.format(result.study, name) for name in result.tables} - set(result.tables)
    return [
        manifest.path.with_name(name)
        for manifest in manifests
        if manifest.content["study"] == result.study
        for name in manifest.listed
        if Path(name).stem in tables and manifest.is_intact(name)
    ]


def _set_aside(result: Result) -> Result:
    """Under names that nothing serves from."""
    tables = [replace(table, name=REJECTED.get(name, name)) for name, table in result.tables.items()]
    documents = {REJECTED.get(name, name): document for name, document in result.documents.items()}
    return replace(result, tables={table.name: table for table in tables}, documents=documents)


def _warn_of_rejection(folder: Path) -> None:
    kept = " and ".join(name for name in (SETTING, "lists.csv") if (folder / name).exists())
    log.warning(
        f"The fix must not ship, so it is in {folder / REJECTED[SETTING]} and its lists in {REJECTED['lists']}.csv; "
        + (f"this run left the earlier {kept} unchanged" if kept else f"there is no {SETTING}")
    )


def write(folder: Path, contents: dict[str, bytes]) -> list[Path]:
    try:
        write_files(folder, contents)
    except OSError as error:
        raise RecbiasError(f"cannot write to {folder}: {error.strerror}") from None
    remove_abandoned_parts(folder)
    return [folder / name for name in contents]


def not_ours(path: Path) -> InputError:
    return InputError(f"{path} is not a file that recbias wrote, so it stays; move it, or write to another folder")


def name_for_edited(path: Path) -> str:
    """A free name beside it, under which a changed file is kept."""
    names = (f"{path.stem}.edited-{number}{path.suffix}" for number in itertools.count(1))
    return next(name for name in names if not path.with_name(name).exists())


def _endings(table: Table, formats: Sequence[str], manifests: list[Manifest]) -> list[str]:
    """The formats that were asked for, and those of an earlier run, which would otherwise go stale."""
    endings = [
        ending
        for ending in FORMATS
        if ending in formats or any(manifest.is_intact(f"{table.name}.{ending}") for manifest in manifests)
    ]
    if has_guarded_ids(table):
        log.warning(
            f"Some ids in {table.name}.csv have a leading apostrophe, so that no spreadsheet runs them; "
            f"{table.name}.parquet has them unchanged"
        )
        endings.append("parquet")
    return endings


def _manifest(
    result: Result, command: str | None, contents: dict[str, bytes], manifests: list[Manifest]
) -> dict[str, Any]:
    earlier = {
        name: entry
        for manifest in manifests
        if manifest.content["study"] == result.study
        for name, entry in manifest.listed.items()
        if name not in contents
    }
    return {
        "version": VERSION,
        "study": result.study,
        "run": 1 + max((manifest.run for manifest in manifests), default=0),
        "command": command,
        "dataset": result.dataset,
        "findings": result.findings,
        "failures": result.failures,
        "breaches": result.breaches,
        "summary": result.summary and asdict(result.summary),
        **result.facts,
        "libraries": {"recbias": __version__, "python": platform.python_version(), **library_versions()},
        "tables": [
            {
                "name": table.name,
                "title": table.caption,
                "main_columns": table.shown if table.printed else [],
                "about": table.about,
                "as_lists": table.as_lists,
                "best_means": table.best_means,
                "best": sorted(table.best),
            }
            for table in result.tables.values()
        ],
        "files": {name: checksum(content) for name, content in contents.items()},
        "earlier_files": earlier,
    }


def _copies_of_edited_files(
    folder: Path, contents: dict[str, bytes], manifests: list[Manifest]
) -> dict[str, tuple[str, bytes]]:
    """A free name and the content for each result that someone has changed. A file of the user's own is an error."""
    copies = {}
    for name, content in contents.items():
        path = folder / name
        if not path.exists() or any(one.path == path or one.is_intact(name) for one in manifests):
            continue
        if path.is_file() and path.read_bytes() == content:  # as a run that was killed while renaming leaves it
            continue
        if not any(name in manifest.listed for manifest in manifests):
            raise not_ours(path)
        copies[name] = name_for_edited(path), path.read_bytes()
    return copies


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
        ending for ending in formats if ending in TEXT_FORMATS and table.printed and len(table.frame) <= TYPESET_ROWS
    ]
    contents = {"csv": as_csv(table)} | {ending: TEXT_FORMATS[ending](table, dataset).encode() for ending in typeset}
    if "parquet" in formats:
        contents["parquet"] = as_parquet(table)
    if table.chart and len(table.frame):
        from recbias_cli.output.figures import draw

        contents |= draw(table, dataset, ["png", *(ending for ending in formats if ending in FIGURE_FORMATS)])
    return {f"{table.name}.{ending}": content for ending, content in contents.items()}


def _json(document: object, depth: int | None = None) -> bytes:
    """With `depth`, what is nested deeper stands on one line: a fix holds a number for each item."""
    text = json.dumps(document, indent=1, default=str)
    return ((text if depth is None else re.sub(rf"\n {{{depth + 2},}}", "", text)) + "\n").encode()
