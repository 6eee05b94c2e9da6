"""Lists that were made elsewhere: a key and an item with a rank or a score, for one or several models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array, stable_order
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Told, describe
from recbias_cli.reading.formulas import unguarded
from recbias_cli.reading.recs_columns import (
    ANCHOR,
    FOR_ITEMS,
    KEY,
    LISTED,
    ORDER,
    SIMILAR,
    RecsRoles,
    check_keyed_by_user,
    find_roles,
)
from recbias_cli.reading.several_lists import check_one_list_each, repeats_that_are_no_ties, several_lists
from recbias_cli.reading.shapes import Known, long_form, without_padding
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import read_sheet
from recbias_cli.serving import MASKED
from recbias_cli.settings import ListSources, Source
from recbias_cli.tabular import names

Anchor = Literal["user", "item"]


@dataclass(frozen=True, eq=False)
class FileLists:
    """One model's rows, sorted by user and best first. `users` and `items` are positions in its own ids.

    Of lists that are keyed by an item, `user_ids` and `users` are those items.
    """

    name: str
    source: str
    user_ids: Array
    item_ids: Array
    users: Array
    items: Array
    scores: Array  # minus the rank, if the file has no scores
    tied: Array  # per row, whether only the file's order puts it after the one before


def read_recs(given: ListSources, known: Known, columns: str | None = None, anchor: Anchor = "user") -> list[FileLists]:
    """From a path (or `NAME=PATH`) or a DataFrame, a list of them, or a mapping from names to them.

    `anchor` says whose lists they are: a user's, or an item's, as lists of similar items are.
    """
    sources: list[tuple[str | None, Source]]
    if isinstance(given, Mapping):
        sources = list(given.items())
    else:
        sources = list(map(_named, [given] if isinstance(given, Source) else given))
    told = Told.parse(
        "--recs-columns", columns, ["user" if anchor == "user" else "anchor", *ORDER], ["distance", "anchor"]
    )
    if anchor == "item":
        known = Known(known.item_ids, known.item_ids, known.column_names)
    elif "anchor" in told.columns:
        raise InputError(f"--recs-columns names an anchor; {FOR_ITEMS}")
    found = [
        (place, recs)
        for place, (name, source) in enumerate(sources)
        for recs in _read(name, source, known, told, alone=len(sources) == 1)
    ]
    if _repeated([recs.name for _, recs in found]) and not any(name for name, _ in sources):
        labels = [str(one) if isinstance(one, str | Path) else f"model {n}" for n, (_, one) in enumerate(sources, 1)]
        places = [place for place, _ in found]
        found = [
            (place, replace(recs, name=labels[place] if places.count(place) == 1 else f"{labels[place]}: {recs.name}"))
            for place, recs in found
        ]
    if not found:
        raise InputError("no lists were given")
    if twice := _repeated([recs.name for _, recs in found]):
        raise InputError(f"two sets of lists are called {twice!r}; name each, as in --recs old=a.csv --recs new=b.csv")
    return [recs for _, recs in found]


def _repeated(names: list[str]) -> str | None:
    return next((name for name in names if names.count(name) > 1), None)


def _named(source: Source) -> tuple[str | None, Source]:
    if isinstance(source, str) and "=" in source and not Path(source).exists():
        name, _, path = source.partition("=")
        return name, path
    return None, source


def _read(name: str | None, source: Source, known: Known, told: Told, alone: bool) -> list[FileLists]:
    sheet, told, roles = _open(source, known, told, alone)
    sheet, scores = _without_padding(sheet, roles, known.item_ids)
    user_ids, users = cells.ids(sheet, roles.key, known.user_ids)
    item_ids, items = cells.ids(sheet, roles.item, known.item_ids)
    if not known.new_users:
        _check_ids(sheet, told.order[0], user_ids, users, known.user_ids, known.item_ids)
    _check_ids(sheet, "item", item_ids, items, known.item_ids, known.item_ids)
    labels, models = _models(sheet, roles.model, name)
    lists = users if len(labels) == 1 else models.astype(np.int64) * len(user_ids) + users
    check_one_list_each(sheet, told, roles, lists, items)
    order, scores, tied = _ranking(sheet, told, roles, lists, scores)

    columns = {told.order[0] if role == "key" else role: column for role, column in vars(roles).items()}
    size = f"{counted(len(order), 'row')}, {counted(len(labels), 'model')}"
    log.info(sheet.account(len(order), f"({describe(sheet, columns)}): {size}"))
    ends = np.cumsum(np.bincount(models)) if len(labels) > 1 else [len(users)]
    users = users[order]
    items = items[order]
    return [
        FileLists(label, sheet.source, user_ids, item_ids, users[rows], items[rows], scores[rows], tied[rows])
        for label, rows in zip(labels, map(slice, [0, *ends], ends), strict=True)
    ]


def _open(source: Source, known: Known, told: Told, alone: bool) -> tuple[Sheet, Told, RecsRoles]:
    """The file with one item a row, and the roles of its columns."""
    by_user = told.order[0] == "user"
    like_the_data = {role: name for role, name in known.column_names.items() if by_user and role in ("user", "item")}
    key = KEY
    listed = LISTED
    if not by_user:  # the data's name for its items may head either column
        named = [[names.plain(known.column_names.get("item", "item"))]]
        key, listed = (replace(role, tiers=[*role.tiers, *named]) for role in (ANCHOR, SIMILAR))
    any_key = replace(key, tiers=[*key.tiers, names.ANCHOR])
    sheet = read_sheet(source, replace(told, columns=like_the_data | dict(told.columns)).header_names(any_key, listed))
    if not alone and sheet.header:  # the option may be meant for another of the files
        meant = {role: name for role, name in told.columns.items() if not name[:1].isdigit()}
        told = replace(told, columns={}).preferring(sheet, meant)
    if not by_user and (anchor := told.find(sheet, key)) is not None:
        listed = listed.without(sheet.plain_name(anchor))
    elif by_user and like_the_data.get("user") not in (sheet.header or ()):
        check_keyed_by_user(sheet, told, known)
    if sheet.listed:  # a key and its items on each line
        return sheet, told, RecsRoles(0, 1)
    sheet, told = long_form(sheet, told.preferring(sheet, like_the_data), listed, known, key)
    return sheet, told, find_roles(sheet, told, key, listed, known)


def _without_padding(sheet: Sheet, roles: RecsRoles, known_items: Array) -> tuple[Sheet, Array | None]:
    """The rows that recommend something, and their scores."""
    sheet = without_padding(sheet, roles.item, known_items)
    column = roles.score if roles.distance is None else roles.distance
    if column is None:
        return sheet, None
    scores = _scores(sheet, column, may_lack=roles.rank is not None)
    scores = scores if roles.distance is None else -scores
    if (endless := scores == np.inf).any():
        raise sheet.error(int(np.argmax(endless)), column, "is not a number")
    masked = scores <= MASKED
    return sheet.without(masked, "with the score -inf or -3.4e38"), scores[~masked] if masked.any() else scores


def _models(sheet: Sheet, column: int | None, name: str | None) -> tuple[list[str], Array]:
    """Their names, and which of them each row belongs to."""
    if column is None:
        return [name or re.sub(r"\.\w+(\.gz|\.bz2)?$", "", sheet.source)], np.zeros(len(sheet), dtype=np.int8)
    spellings, models = cells.distinct(sheet, column)
    labels = [unguarded(label) or "unnamed" for label in spellings]
    if name:
        labels = [name] if len(labels) == 1 else [f"{name}: {label}" for label in labels]
    return labels, models


def _ranking(
    sheet: Sheet, told: Told, roles: RecsRoles, lists: Array, scores: Array | None
) -> tuple[Array, Array, Array]:
    """The order of the rows, list by list and best first; and in that order their scores, and which are tied."""
    ranks = None if roles.rank is None else cells.numbers(sheet, roles.rank)
    if ranks is not None and scores is not None and ranks.min() == ranks.max() and not np.isnan(scores).any():
        ranks = None  # as some TREC runs have it
    order: Array = stable_order(lists).astype(np.int32)
    follows = np.append(False, np.diff(lists[order]) == 0)
    if not _is_ranked(follows, None if ranks is None else ranks[order], None if scores is None else scores[order]):
        keys = [key for key in (None if scores is None else -scores, ranks) if key is not None]
        order = np.lexsort((*keys, lists))  # stable, so ties keep the file's order
    ranks, scores = (None if key is None else key[order] for key in (ranks, scores))
    same = [follows & np.append(False, key[1:] == key[:-1]) for key in (ranks, scores) if key is not None]
    if ranks is not None and same[0].any():
        items = cells.distinct(sheet, roles.item)[1][order]
        if (again := repeats_that_are_no_ties(ranks, same, lists[order], places_in_lists(lists[order]), items)).any():
            raise several_lists(sheet, told, f"a rank repeats in {sheet.where(order[np.argmax(again)])}")
    if scores is None:
        scores = -(places_in_lists(lists[order]) + 1.0 if ranks is None else ranks)
    elif ranks is not None and np.isnan(scores).any():
        scores = _filled_in(scores, ranks, lists[order])
    return order, scores, np.logical_and.reduce(same) if same else np.zeros(len(order), dtype=bool)


def _scores(sheet: Sheet, column: int, may_lack: bool) -> Array:
    """Beside ranks a row may have none, as the items that a fallback added do. It gets NaN."""
    if not may_lack or not (empty := cells.are_empty(sheet, column)).any():
        return cells.numbers(sheet, column, infinite=True)
    scores = np.full(len(sheet), np.nan)
    scores[~empty] = cells.numbers(sheet.only(~empty), column, infinite=True)
    log.warning(f"{sheet.source}: {counted(int(empty.sum()), 'row')} without a score took that of the nearest rank")
    return scores


def _filled_in(scores: Array, ranks: Array, lists: Array) -> Array:
    """From the rank before, or else the one after. A list without any score goes by its ranks."""
    filled = pd.Series(scores).groupby(lists).ffill().groupby(lists).bfill().to_numpy()
    return np.where(np.isnan(filled), -ranks, filled)


def _is_ranked(follows: Array, ranks: Array | None, scores: Array | None) -> bool:
    """Whether each list's rows are best first already, as most files have them."""
    if ranks is not None:
        return not (follows[1:] & (ranks[1:] <= ranks[:-1])).any()
    return scores is None or not (follows[1:] & (scores[1:] > scores[:-1])).any()


def places_in_lists(lists: Array) -> Array:
    """For each row, how many of its list come before it. A list's rows stand together."""
    starts = np.flatnonzero(np.diff(lists, prepend=-1))
    return np.arange(len(lists)) - np.repeat(starts, np.diff(starts, append=len(lists)))


def _check_ids(sheet: Sheet, kind: str, ids: Array, rows: Array, known: Array, known_items: Array) -> None:
    strange = ~cells.are_among(ids, known)
    if strange.any() and strange[rows].mean() > 0.5:
        advice = "export the lists with the data's own ids"
        if cells.are_among(ids, known_items)[rows].mean() > 0.9:
            advice += f". They are ids of its items: {FOR_ITEMS}"
        raise InputError(
            f"{strange[rows].mean():.0%} of the {kind} ids in {sheet.source} are not in the data: it has "
            f"{ids[strange][0]!r}, the data has ids such as {known[0]!r}; {advice}"
        )
