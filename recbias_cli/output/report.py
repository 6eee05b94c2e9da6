"""One self-contained HTML page from whatever results a folder holds."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from recbias_cli.messages import InputError, log
from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.output.exhibits import Exhibit, exhibit_of
from recbias_cli.output.folder import name_for_edited, not_ours, write
from recbias_cli.output.manifests import NAME, VERSION, Manifest, checksum, manifests_in
from recbias_cli.output.summary import LOSERS, Summary
from recbias_cli.study_index import STUDIES

MOST_VERDICTS = 3  # of other studies, on the first page
SIGNATURE = b"A recbias report on"  # in every page that this module wrote
SEAL = b"\n<!-- sha256 "


@dataclass(eq=False)
class Section:
    heading: str
    manifest: dict[str, Any] = field(default_factory=dict)
    summary: Summary | None = None
    findings: list[str] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)

    @property
    def columns(self) -> set[str]:
        """Those that its study broke the results down by."""
        return set(self.manifest.get("options", {}).get("by", ()))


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
    if others := _other_tables(manifests, folder, claimed):
        sections.append(Section("Other tables in the folder", exhibits=others))
    if not sections:
        raise InputError(f"{folder} holds no results; run a study with --out {folder} first")

    told: set[tuple[str, str]] = set()
    for section in sections:
        dataset = section.manifest.get("dataset", "")
        found = section.manifest.get("findings", [])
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
        first=_first_page(sections),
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


def _first_page(sections: list[Section]) -> Section | None:
    """The section with an alarm, or else the fix's, or else the first. Other summaries open their sections."""
    summaries = {section: section.summary for section in sections if section.summary}
    if not summaries:
        return None
    first, *others = sorted(summaries, key=lambda one: (not summaries[one].alarm, one.manifest["study"] != "mitigate"))
    page = summaries[first]
    for other in others:
        is_its_audit = (first.manifest["study"], other.manifest["study"]) == ("mitigate", "audit")
        if is_its_audit and summaries[other].subject == page.subject and other.columns - first.columns:
            page = page.with_block(f"{LOSERS} without the fix", summaries[other].blocks.get(LOSERS, ()))
    decisive = [one for one in others if summaries[one].alarm or one.manifest["study"] == "mitigate"]
    verdicts = [f"{one.heading}: {summaries[one].verdict}" for one in decisive[:MOST_VERDICTS]]
    first.summary = page.with_block("Also in this report", verdicts)
    return first


def _summary(content: dict[str, Any]) -> Summary | None:
    with suppress(KeyError, TypeError):
        return Summary.from_document(content["summary"])
    return None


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
    folder = manifest.path.parent
    content = manifest.content
    place = "" if folder == root else f" ({folder.relative_to(root).as_posix()})"
    try:
        heading = content.get("experiment", STUDIES[content["study"]].heading) + place
        section = Section(heading, content, _summary(content))
        for table in content["tables"]:
            file = folder / f"{Path(table['name']).name}.csv"
            if file in claimed or not manifest.is_intact(file.name):
                continue
            if exhibit := exhibit_of(file, table, manifest, root):
                claimed.add(file)
                section.exhibits.append(exhibit)
    except (OSError, ValueError, KeyError, TypeError) as error:
        log.warning(f"Passing over {manifest.path}, which is damaged: {error!r}")
        return None
    return section


def _other_tables(manifests: list[Manifest], root: Path, claimed: set[Path]) -> list[Exhibit]:
    """Those that were edited, or left by an earlier run on the same data. They stand apart from the findings."""
    exhibits = []
    for manifest in manifests:
        for name, entry in manifest.listed.items():
            file = manifest.path.parent / name
            if file.suffix == ".csv" and entry["source"] == manifest.source and file not in claimed:
                claimed.add(file)
                exhibits.append(exhibit_of(file, {"title": name}, manifest, root))
    return list(filter(None, exhibits))
