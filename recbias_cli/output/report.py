"""One self-contained HTML page from whatever results a folder holds."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, log
from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.output.cells import cells_of, is_numeric, with_content
from recbias_cli.output.folder import name_for_edited, not_ours, write
from recbias_cli.output.labels import label_of
from recbias_cli.output.manifests import NAME, VERSION, Manifest, checksum, manifests_in
from recbias_cli.output.result import BEST_MEANS
from recbias_cli.output.summary import Summary, combined
from recbias_cli.reading.formulas import unguarded
from recbias_cli.study_index import STUDIES

MOST_ROWS = 300
SIGNATURE = b"A recbias report on"  # in every page that this module wrote
SEAL = b"\n<!-- sha256 "
TEXT_COLUMNS = dict.fromkeys(("algorithm", "other", "user", "item", "title", "dataset", "group"), "str")


@dataclass
class Section:
    heading: str
    manifest: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    exhibits: list[dict[str, Any]] = field(default_factory=list)


def report(folder: str | Path, title: str | None = None) -> Path:
    """Write `report.html` for the results in a folder and its subfolders, and return its path.

    It opens with one page for whoever decides, which `title` names.

    >>> from recbias_cli import api
    >>> _ = api.save(api.stats(api.Setup("synthetic:users=50,items=40,ratings=600")), "out")
    >>> report("out").as_posix()
    'out/report.html'
    """
    folder = Path(folder).expanduser()
    target = folder / "report.html"
    if target.exists() and not (target.is_file() and SIGNATURE in target.read_bytes()):
        raise not_ours(target)
    paths = sorted(path for depth in ("", "*/", "*/*/") for path in folder.glob(depth + NAME.format("*")))
    for path in paths:
        _check(path)
    manifests = [one for place in dict.fromkeys(path.parent for path in paths) for one in _of_the_latest_data(place)]
    claimed: set[Path] = set()
    sections = [section for manifest in manifests if (section := _section(manifest, folder, claimed))]
    sections.sort(key=lambda section: list(STUDIES).index(section.manifest["study"]))
    if others := _other_tables(manifests, claimed):
        sections.append(Section("Other tables in the folder", exhibits=others))
    if not sections:
        raise InputError(f"{folder} holds no results; run a study with --out {folder} first")

    told: set[tuple[str, str]] = set()
    for section in sections:
        dataset, found = section.manifest.get("dataset", ""), section.manifest.get("findings", [])
        section.findings = [finding for finding in found if (dataset, finding) not in told]
        told |= {(dataset, finding) for finding in found}
    columns = {column["name"] for section in sections for exhibit in section.exhibits for column in exhibit["columns"]}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("report.html").render(
        sections=sections,
        datasets=list(dict.fromkeys(section.manifest["dataset"] for section in sections if section.manifest)),
        metrics={name: metric for name in sorted(columns) if (metric := describe_metric(name))},
        title=title or "What gets recommended",
        summary=_first_page(sections),
    )
    return _write(target, page.encode())


def _write(target: Path, page: bytes) -> Path:
    """The page ends with its checksum. An earlier page that does not match its own is kept."""

    def sealed(content: bytes) -> bytes:
        return content + SEAL + checksum(content).encode() + b" -->\n"

    earlier = target.read_bytes() if target.exists() else sealed(b"")
    if earlier != sealed(earlier.rpartition(SEAL)[0]):
        [copy] = write(target.parent, {name_for_edited(target): earlier})
        log.warning(f"{target} may have been changed after recbias wrote it; that version is now {copy.name}")
    return write(target.parent, {target.name: sealed(page)})[0]


def _first_page(sections: list[Section]) -> Summary | None:
    """From the studies that have a summary and are on the same data as the first of them."""
    summaries, source = [], None
    for section in sections:
        with suppress(KeyError, TypeError):
            summary = Summary.from_document(section.manifest["summary"])
            source = source or section.manifest["data"]["source"]
            if section.manifest["data"]["source"] == source or summary.alarm:
                summaries.append(summary)
    return combined(summaries) if summaries else None


def _check(path: Path) -> None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (version := json.loads(path.read_bytes())["version"]) > VERSION:
            raise InputError(f"{path} has format version {version}; it needs a newer recbias")
    if Manifest.read(path) is None:
        log.warning(f"Passing over {path}, which is damaged")


def _of_the_latest_data(folder: Path) -> list[Manifest]:
    """One folder's results on the data of its last run."""
    manifests = manifests_in(folder)
    current = [manifest for manifest in manifests if manifest.shares_data_with(manifests[-1])]
    if stale := [manifest.content["study"] for manifest in manifests if manifest not in current]:
        log.warning(f"Left out {', '.join(stale)} in {folder}: the last run there was on other data")
    return current


def _section(manifest: Manifest, root: Path, claimed: set[Path]) -> Section | None:
    folder, content = manifest.path.parent, manifest.content
    place = "" if folder == root else f" ({folder.relative_to(root).as_posix()})"
    try:
        section = Section(content.get("experiment", STUDIES[content["study"]].heading) + place, content)
        for table in content["tables"]:
            file = folder / f"{Path(table['name']).name}.csv"
            if file not in claimed and manifest.is_intact(file.name) and (exhibit := _exhibit(file, table, manifest)):
                claimed.add(file)
                section.exhibits.append(exhibit)
    except (OSError, ValueError, KeyError, TypeError) as error:
        log.warning(f"Passing over {manifest.path}, which is damaged: {error!r}")
        return None
    return section


def _other_tables(manifests: list[Manifest], claimed: set[Path]) -> list[dict[str, Any]]:
    """Those that were edited, or left by an earlier run on the same data. They stand apart from the findings."""
    exhibits = []
    for manifest in manifests:
        for name, entry in manifest.listed.items():
            file = manifest.path.parent / name
            if file.suffix == ".csv" and entry["source"] == manifest.source and file not in claimed:
                claimed.add(file)
                exhibits.append(_exhibit(file, {"title": name}, manifest))
    return list(filter(None, exhibits))


def _exhibit(file: Path, table: dict[str, Any], manifest: Manifest) -> dict[str, Any] | None:
    """A table, and its figure if it has one, ready for the template."""
    try:
        frame = pd.read_csv(file, nrows=MOST_ROWS + 1, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        log.warning(f"Passing over {file}, which is damaged: {error}")
        return None
    cut, frame = len(frame) > MOST_ROWS, with_content(frame.head(MOST_ROWS))
    main, best = table.get("main_columns"), {tuple(cell) for cell in table.get("best", ())}
    names = [name for name in frame.columns if not (name.endswith("_sd") and name[:-3] in frame)]
    columns = [
        {
            "name": name,
            "label": label_of(name),
            "numeric": is_numeric(frame[name]),
            "extra": bool(main) and name not in (main or ()),
        }
        for name in names
    ]
    cells = [
        [
            {
                "text": unguarded(text),
                "value": value if is_numeric(column) and np.isfinite(value) else None,
                "best": (row, name) in best,
            }
            for row, (text, value) in enumerate(zip(cells_of(frame, str(name)), column.tolist(), strict=True))
        ]
        for name, column in frame[names].items()
    ]
    figure = file.with_suffix(".png")
    drawn_with_it = figure.name in (manifest.files if file.name in manifest.files else manifest.earlier)
    return {
        "title": table["title"],
        "file": file.name,
        "columns": columns,
        "rows": list(zip(*cells, strict=True)),
        "cut": cut,
        "folded": main == [],
        "marked": table.get("best_means", BEST_MEANS) if best else None,
        "figure": base64.b64encode(figure.read_bytes()).decode() if drawn_with_it else None,
    }
