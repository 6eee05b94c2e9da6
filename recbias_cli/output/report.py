"""One self-contained HTML page from whatever results a folder holds."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, log
from recbias_cli.metrics.registry import METRICS
from recbias_cli.output.cells import BEST_MEANS, is_numeric, readable, with_content
from recbias_cli.output.folder import MANIFEST, VERSION, intact_files, listed_files, write
from recbias_cli.reading.formulas import unguarded

MOST_ROWS = 300
TEXT_COLUMNS = dict.fromkeys(("algorithm", "other", "user", "item", "title", "dataset"), "str")
HEADINGS = {  # in the order of the page
    "audit": "Audit",
    "mitigate": "The best fix within the budget",
    "stats": "The data",
    "accuracy": "Accuracy",
    "popularity": "Popularity",
    "coverage": "Coverage",
    "simulate": "Over time",
    "tune": "Parameters",
    "pba": "Personalized Bias Adjustment",
    "longtail": "The long tail",
    "recommend": "Lists",
}


@dataclass
class Section:
    heading: str
    manifest: dict[str, Any] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)
    exhibits: list[dict[str, Any]] = field(default_factory=list)


def report(folder: str | Path) -> Path:
    """Write `report.html` for the results in a folder and its subfolders, and return its path."""
    folder = Path(folder).expanduser()
    paths = sorted(path for depth in ("", "*/", "*/*/") for path in folder.glob(depth + MANIFEST.format("*")))
    claimed: set[Path] = set()
    sections = [section for path in paths if (section := _section(path, folder, claimed))]
    sections.sort(key=lambda section: list(HEADINGS).index(section.manifest["study"]))
    # A table that was edited, or left by an earlier run, is shown apart from the manifests' claims.
    loose = [
        path
        for pattern in ("table*.csv", "fig*.csv")
        for place in {folder, *(one.parent for one in paths)}
        for path in place.glob(pattern)
    ]
    loose += [path.parent / name for path in paths for name in listed_files(path) if name.endswith(".csv")]
    if others := [
        exhibit for path in sorted(set(loose) - claimed) if (exhibit := _exhibit(path, {"title": path.name}))
    ]:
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
        metrics={name: metric for name, metric in METRICS.items() if name in columns},
        best_means=BEST_MEANS,
    )
    return write(folder, {"report.html": page.encode()})[0]


def _section(path: Path, root: Path, claimed: set[Path]) -> Section | None:
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["version"] > VERSION:
            raise InputError(f"{path} has format version {manifest['version']}; it needs a newer recbias")
        place = "" if path.parent == root else f" ({path.parent.relative_to(root).as_posix()})"
        section = Section(manifest.get("experiment", HEADINGS[manifest["study"]]) + place, manifest)
        intact = intact_files(path)
        for table in manifest["tables"]:
            file = path.parent / f"{Path(table['name']).name}.csv"
            if file not in claimed and file.name in intact and (exhibit := _exhibit(file, table)):
                claimed.add(file)
                section.exhibits.append(exhibit)
    except (OSError, ValueError, KeyError, TypeError) as error:
        log.warning(f"Passing over {path}, which is damaged: {error!r}")
        return None
    return section


def _exhibit(file: Path, table: dict[str, Any]) -> dict[str, Any] | None:
    """A table, and its figure if it has one, ready for the template."""
    try:
        frame = pd.read_csv(file, nrows=MOST_ROWS + 1, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        log.warning(f"Passing over {file}, which is damaged: {error}")
        return None
    cut, frame = len(frame) > MOST_ROWS, with_content(frame.head(MOST_ROWS))
    main, best = table.get("main_columns"), {tuple(cell) for cell in table.get("best", ())}
    columns = [
        {"name": name, "numeric": is_numeric(frame[name]), "extra": bool(main) and name not in (main or ())}
        for name in frame.columns
    ]
    cells = [
        [
            {
                "text": unguarded(text),
                "value": value if is_numeric(column) and np.isfinite(value) else None,
                "best": (row, name) in best,
            }
            for row, (text, value) in enumerate(zip(readable(column), column.tolist(), strict=True))
        ]
        for name, column in frame.items()
    ]
    figure = file.with_suffix(".png")
    return {
        "title": table["title"],
        "file": file.name,
        "columns": columns,
        "rows": list(zip(*cells, strict=True)),
        "cut": cut,
        "folded": main == [],
        "marked": bool(best),
        "figure": base64.b64encode(figure.read_bytes()).decode() if figure.is_file() else None,
    }
