"""Lists that were made elsewhere: `user,item` with a rank or a score, for one or several models."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array, stable_order
from recbias_cli.reading import cells
from recbias_cli.reading.columns import USER, Told, describe
from recbias_cli.reading.formulas import unguarded
from recbias_cli.reading.recs_columns import LISTED, ORDER, RecsRoles, find_roles
from recbias_cli.reading.shapes import long_form
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import ListSources, Source

MOST_MODELS = 50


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
    tied: Array  # per row, whether only the file's order puts it after the one before


@dataclass(frozen=True)
class Known:
    """The data that the lists go with."""

    user_ids: Array
    item_ids: Array
    column_names: Mapping[str, str] = field(default_factory=dict)  # by role
    new_users: bool = False  # whether most users may be new to it


def read_recs(given: ListSources, known: Known, columns: str | None = None) -> list[Recs]:
    """From a path (or `NAME=PATH`) or a DataFrame, a list of them, or a mapping from names to them."""
    sources: list[tuple[str | None, Source]]
    if isinstance(given, Mapping):
        sources = list(given.items())
    else:
        sources = list(map(_named, [given] if isinstance(given, Source) else given))
    told = Told.parse("--recs-columns", columns, ORDER)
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


def _read(name: str | None, source: Source, known: Known, told: Told, alone: bool) -> list[Recs]:
    like_the_data = {role: own for role, own in known.column_names.items() if role in ("user", "item")}
    sheet = read_sheet(source, replace(told, columns=like_the_data | dict(told.columns)).header_names(USER, LISTED))
    if not alone:  # the option may be meant for another of the files
        meant = {role: own for role, own in told.columns.items() if sheet.header is None or not own[:1].isdigit()}
        told = replace(told, columns={}).preferring(sheet, meant) if sheet.header else told
    sheet, told = long_form(sheet, told.preferring(sheet, like_the_data), LISTED, known)
    roles = find_roles(sheet, told, known.user_ids, known.item_ids)
    if roles.score is not None:
        sheet = sheet.without(cells.are_minus_infinity(sheet, roles.score), "with the score -inf")
    user_ids, users = cells.ids(sheet, roles.user, known.user_ids)
    item_ids, items = cells.ids(sheet, roles.item, known.item_ids)
    if not known.new_users:
        _check_ids(sheet, "user", user_ids, users, known.user_ids)
    _check_ids(sheet, "item", item_ids, items, known.item_ids)
    names, models = _models(sheet, roles.model, name)
    if (
        roles.model is None
        and "model" not in told.columns
        and (column := _separating_column(sheet, roles, users, items)) is not None
    ):
        raise InputError(
            f"{sheet.source} repeats a user's items, and column {sheet.name(column)} tells the repeats apart; say "
            f"{told.advice(sheet, model=column)} if it names the lists, or {told.advice(sheet, model=None)} if not"
        )
    size = f"{counted(len(users), 'row')}, {counted(len(names), 'model')}"
    log.info(f"Read {sheet.source} ({describe(sheet, vars(roles))}): {size}")

    lists = users if len(names) == 1 else models.astype(np.int64) * len(user_ids) + users
    order, scores, tied = _ranking(sheet, told, roles, lists)
    ends, users, items = np.cumsum(np.bincount(models)) if len(names) > 1 else [len(users)], users[order], items[order]
    return [
        Recs(label, sheet.source, user_ids, item_ids, users[rows], items[rows], scores[rows], tied[rows])
        for label, rows in zip(names, map(slice, [0, *ends], ends), strict=True)
    ]


def _models(sheet: Sheet, column: int | None, name: str | None) -> tuple[list[str], Array]:
    """Their names, and which of them each row belongs to."""
    if column is None:
        return [name or re.sub(r"\.\w+(\.gz|\.bz2)?$", "", sheet.source)], np.zeros(len(sheet), dtype=np.int8)
    spellings, models = cells.distinct(sheet, column)
    labels = [unguarded(label) or "unnamed" for label in spellings]
    if name:
        labels = [name] if len(labels) == 1 else [f"{name}: {label}" for label in labels]
    return labels, models


def _separating_column(sheet: Sheet, roles: RecsRoles, users: Array, items: Array) -> int | None:
    """A column of a few values, such as the names of models or days, without which many rows would be repeats."""
    for column in range(sheet.width):
        if column not in vars(roles).values() and len(set(cells.sample(sheet, column))) <= MOST_MODELS:
            pairs = users.astype(np.int64) * (items.max() + 1) + items
            names, codes = cells.distinct(sheet, column)
            if len(names) <= MOST_MODELS and len(np.unique(pairs)) < 0.95 * len(np.unique(pairs * len(names) + codes)):
                return column
    return None


def _ranking(sheet: Sheet, told: Told, roles: RecsRoles, lists: Array) -> tuple[Array, Array, Array]:
    """The order of the rows, list by list and best first; and in that order their scores, and which are tied."""
    ranks = None if roles.rank is None else cells.numbers(sheet, roles.rank)
    scores = None if roles.score is None else _scores(sheet, roles.score, may_lack=ranks is not None)
    if (
        ranks is not None and scores is not None and ranks.min() == ranks.max() and not np.isnan(scores).any()
    ):  # as some TREC runs have it
        ranks = None
    order: Array = stable_order(lists).astype(np.int32)
    follows = np.append(False, np.diff(lists[order]) == 0)
    if not _is_ranked(follows, None if ranks is None else ranks[order], None if scores is None else scores[order]):
        keys = [key for key in (None if scores is None else -scores, ranks) if key is not None]
        order = np.lexsort((*keys, lists))  # stable, so ties keep the file's order
    ranks, scores = (None if key is None else key[order] for key in (ranks, scores))
    same = [follows & np.append(False, key[1:] == key[:-1]) for key in (ranks, scores) if key is not None]
    if ranks is not None and 3 * np.count_nonzero(same[0]) > len(order):
        raise _several_lists(sheet, told, roles)
    if scores is None:
        scores = -(places_in_lists(lists[order]) + 1.0 if ranks is None else ranks)
    elif ranks is not None and np.isnan(scores).any():
        scores = _filled_in(scores, ranks, lists[order])
    return order, scores, np.logical_and.reduce(same) if same else np.zeros(len(order), dtype=bool)


def _scores(sheet: Sheet, column: int, may_lack: bool) -> Array:
    """Beside ranks a row may have none, as the items that a fallback added do. It gets NaN."""
    if not may_lack or not (empty := cells.are_empty(sheet, column)).any():
        return cells.numbers(sheet, column)
    scores = np.full(len(sheet), np.nan)
    scores[~empty] = cells.numbers(sheet.only(~empty), column)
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


def _several_lists(sheet: Sheet, told: Told, roles: RecsRoles) -> InputError:
    others = [column for column in range(sheet.width) if column not in vars(roles).values()]
    others = [column for column in others if not cells.is_row_number(sheet, column)]
    if others:
        advice = f"name the column that tells them apart, as in {told.advice(sheet, model=others[0])}"
    else:
        advice = f"save them as separate files or, if those are ties, say {told.advice(sheet, rank=None)}"
    return InputError(f"{sheet.source} has several lists per user, since its ranks repeat; {advice}")


def _check_ids(sheet: Sheet, kind: str, ids: Array, rows: Array, known: Array) -> None:
    strange = ~cells.are_among(ids, known)
    if strange.any() and strange[rows].mean() > 0.5:
        raise InputError(
            f"{strange[rows].mean():.0%} of the {kind} ids in {sheet.source} are not in the data: it has "
            f"{ids[strange][0]!r}, the data has ids such as {known[0]!r}; export the lists with the data's own ids"
        )
