"""A stored table, with any figure, as the report's template needs it."""

import base64
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from recbias_cli.messages import log
from recbias_cli.output.cells import cells_of, is_numeric, with_content
from recbias_cli.output.labels import label_of
from recbias_cli.output.manifests import Manifest
from recbias_cli.output.meanings import meaning_of
from recbias_cli.output.table import BEST_MEANS
from recbias_cli.reading.formulas import unguarded

MOST_ROWS = 300  # that the page shows at a time
TEXT_COLUMNS = dict.fromkeys(("algorithm", "other", "user", "item", "title", "dataset", "group"), "str")

Exhibit = dict[str, Any]


def exhibit_of(file: Path, table: dict[str, Any], manifest: Manifest, root: Path) -> Exhibit | None:
    """`table` is its entry in the manifest, and `root` the report's folder."""
    try:
        frame, is_cut = _read(file, whole=table.get("as_lists", False))
    except (OSError, ValueError) as error:
        log.warning(f"Passing over {file}, which is damaged: {error}")
        return None
    examples = _examples(frame) if table.get("as_lists") else None
    frame = with_content(frame)
    main = table.get("main_columns")
    names = [name for name in frame.columns if not (name.endswith("_sd") and name[:-3] in frame)]
    columns = [
        {
            "name": name,
            "label": label_of(name),
            "meaning": meaning_of(name),
            "numeric": is_numeric(frame[name]),
            "extra": bool(main) and name not in (main or ()),
        }
        for name in names
    ]
    rows = list(zip(*(_texts(frame, name) for name in names), strict=True))
    best = {tuple(cell) for cell in table.get("best", ())}
    figure = file.with_suffix(".png")
    drawn_with_it = figure.name in (manifest.files if file.name in manifest.files else manifest.earlier)
    return {
        "title": table["title"],
        "about": table.get("about"),
        "examples": examples,
        "name": file.stem,
        "file": file.name,
        "link": quote(file.relative_to(root).as_posix()),
        "columns": columns,
        "rows": rows[:MOST_ROWS],
        "further_rows": rows[MOST_ROWS:],
        "cut": is_cut,
        "folded": main == [],
        "best": best,
        "marked": table.get("best_means", BEST_MEANS) if best else None,
        "figure": base64.b64encode(figure.read_bytes()).decode() if drawn_with_it else None,
    }


def _read(file: Path, whole: bool) -> tuple[pd.DataFrame, bool]:
    """A table of groups whole, so that the page can find any of them; of any other the start. And whether it is cut."""

    def read(rows: int | None) -> pd.DataFrame:
        return pd.read_csv(file, nrows=rows, dtype=TEXT_COLUMNS, keep_default_na=False, na_values=[""])

    frame = read(MOST_ROWS + 1)
    if len(frame) <= MOST_ROWS:
        return frame, False
    if whole or ("group" in frame and "user" not in frame):
        return read(None), False
    return frame.head(MOST_ROWS), True


def _texts(frame: pd.DataFrame, name: str) -> list[str]:
    cells = cells_of(frame, name)
    return cells if is_numeric(frame[name]) else list(map(unguarded, cells))


def _examples(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Each user's lists by name. An item without a title goes by its id."""
    frame = frame.assign(title=frame["title"].fillna(frame["item"]))
    frame = frame.assign(title=_texts(frame, "title"))
    users = []
    for _, rows in frame.groupby("example"):
        is_new = (rows["list"] == "after") & ~rows["item"].isin(rows["item"][rows["list"] == "before"])
        by_list = rows.assign(is_new=is_new).groupby("list", sort=False)
        lists = {name: items.to_dict("records") for name, items in by_list}
        users.append({"taste": rows["taste"].iloc[0], "chosen_as": rows["chosen_as"].iloc[0], "lists": lists})
    return users
