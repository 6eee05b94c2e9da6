"""Lists that were made elsewhere: `user,item` with a rank or a score, for one or several models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recbias_cli.data.ratings import positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import ITEM, MODEL, RANK, SCORE, USER, user_and_item
from recbias_cli.reading.formulas import unguarded
from recbias_cli.reading.sheet import Sheet, plain
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import Source


@dataclass(frozen=True, eq=False)
class Recs:
    """One model's rows, sorted by user and best first. `users` and `items` are positions in its own ids."""

    name: str
    source: str
    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    scores: Array  # minus the rank, if the file has no scores


def read_recs(given: Any, known: Mapping[str, Array], columns: str | None = None) -> list[Recs]:
    """From a path (or `NAME=PATH`) or a DataFrame, a list of them, or a mapping from names to them.

    Most rows must match the ids that `known` has for "user" and for "item".
    """
    several = given if isinstance(given, list | tuple) else [given]
    sources = list(given.items()) if isinstance(given, Mapping) else list(map(_named, several))
    found = [recs for name, source in sources for recs in _read(name, source, known, columns)]
    names = [recs.name for recs in found]
    if twice := [name for name in names if names.count(name) > 1]:
        if (
            len(sources) == 1
            or any(name for name, _ in sources)
            or len({str(source) for _, source in sources}) < len(sources)
        ):
            raise InputError(
                f"two sets of lists are called {twice[0]!r}; name each, as in --recs old=a.csv --recs new=b.csv"
            )
        labels = (
            str(source) if isinstance(source, str | Path) else f"model {n}" for n, (_, source) in enumerate(sources, 1)
        )
        return read_recs(dict(zip(labels, several, strict=True)), known, columns)
    return found


def _named(source: Source) -> tuple[str | None, Source]:
    if isinstance(source, str) and "=" in source and not Path(source).exists():
        name, _, path = source.partition("=")
        return name, path
    return None, source


def _read(name: str | None, source: Source, known: Mapping[str, Array], columns: str | None) -> list[Recs]:
    own_names = [plain(column) for column in (columns or "").split(",")[:2] if not column.strip().isdigit()]
    sheet = read_sheet(source, {*USER, *ITEM, *RANK, *SCORE, *MODEL, *own_names} - {""})
    roles = _roles(sheet, own_names)
    user_ids, users = cells.ids(sheet, roles["user"])
    item_ids, items = cells.ids(sheet, roles["item"])
    user_ids = _matched(sheet, "user", user_ids, users, known.get("user"))
    item_ids = _matched(sheet, "item", item_ids, items, known.get("item"))
    ranks = cells.numbers(sheet, roles["rank"]) if "rank" in roles else -cells.numbers(sheet, roles["score"])
    scores = cells.numbers(sheet, roles["score"]) if roles.keys() >= {"rank", "score"} else -ranks
    names, models = ([name or re.sub(r"\.\w+(\.gz|\.bz2)?$", "", sheet.source)], np.zeros(len(users), dtype=int))
    if "model" in roles:
        spellings, models = cells.distinct(sheet, roles["model"])
        labels = [unguarded(label) or "unnamed" for label in spellings]
        names = labels if not name else [name] if len(labels) == 1 else [f"{name}: {label}" for label in labels]
    described = ", ".join(f"{role}={sheet.name(column)}" for role, column in roles.items())
    size = f"{counted(len(users), 'row')}, {counted(len(names), 'model')}"
    log.info(f"Read {sheet.source} ({sheet.layout}; {described}): {size}")
    order = np.lexsort((items, -scores, ranks, users, models))
    same_place = (np.diff(ranks[order]) == 0) & (np.diff(users[order]) == 0) & (np.diff(models[order]) == 0)
    if "rank" in roles and 3 * same_place.sum() > len(order):
        raise InputError(
            f"{sheet.source} has several lists per user, since its ranks repeat; "
            "call the column that tells them apart 'model', or save them as separate files"
        )
    parts = np.split(order, np.cumsum(np.bincount(models))[:-1])
    return [
        Recs(label, sheet.source, user_ids, item_ids, users[rows], items[rows], scores[rows])
        for label, rows in zip(names, parts, strict=True)
    ]


def _roles(sheet: Sheet, own_names: list[str]) -> dict[str, int]:
    advice = "give it the header user,item,rank or user,item,score"
    if sheet.header is None:
        if len(sheet.columns) != 3:
            raise InputError(f"{sheet.source} has {len(sheet.columns)} columns and no header; {advice}")
        return {"user": 0, "item": 1, _rank_or_score(sheet, advice): 2}
    own = [sheet.find([name]) for name in own_names]
    user, item = own if len(own) == 2 and None not in own else user_and_item(sheet, advice)
    roles = {
        "user": user,
        "item": item,
        "rank": sheet.find(RANK),
        "score": sheet.find(SCORE),
        "model": sheet.find(MODEL),
    }
    if roles["rank"] is None and roles["score"] is None:
        raise InputError(f"{sheet.source} has no column that orders the lists; {advice}")
    return {role: column for role, column in roles.items() if column is not None}


def _rank_or_score(sheet: Sheet, advice: str) -> str:
    values, users = cells.numbers(sheet, 2), cells.distinct(sheet, 0)[1]
    if (values != np.round(values)).any():
        return "score"
    order = np.lexsort((values, users))
    places = np.arange(len(users)) - np.searchsorted(users[order], users[order])
    within = np.diff(users) == 0
    counts_down = within.any() and (np.diff(values)[within] == -1).all() and within.sum() > 1
    if values.min() in (0, 1) and (values[order] == places + values.min()).all() and not counts_down:
        return "rank"
    raise InputError(f"{sheet.source}: column 3 may hold ranks or scores; {advice}")


def _matched(sheet: Sheet, kind: str, ids: Array, rows: Array, known: Array | None) -> Array:
    """The ids as the data spells them, unless most rows do not match."""
    bare = np.array([unguarded(name) for name in ids.tolist()], dtype=object)
    if known is None:
        return bare
    ids = max(bare, ids, key=lambda spelling: int((positions(spelling, known) >= 0).sum()))
    strange = positions(ids, known) < 0
    if strange[rows].mean() > 0.5:
        raise InputError(
            f"{strange[rows].mean():.0%} of the {kind} ids in {sheet.source} are not in the data: it has "
            f"{ids[strange][0]!r}, the data has ids such as {known[0]!r} (ids are compared as text)"
        )
    return ids
