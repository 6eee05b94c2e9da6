"""Other shapes of table to the usual one, which has a row for each user and item."""

import re
from dataclasses import replace
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells, names
from recbias_cli.reading.columns import USER, Role, Told
from recbias_cli.reading.header import numbered
from recbias_cli.reading.records import IN_MEMORY, is_list
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet

ONWARDS = re.compile(r"([0-9]+)-")  # `2-`: this column and all that follow, as `cut` has it
TREC_RUN = ["user", "Q0", "item", "rank", "score", "algorithm"]
WIDEST_RECORD = 5  # columns: a row number, a user, an item and two numbers, any of which may look like an item


class Ids(Protocol):
    @property
    def user_ids(self) -> Array: ...

    @property
    def item_ids(self) -> Array: ...


def long_form(sheet: Sheet, told: Told, item: Role, data: Ids | None = None) -> tuple[Sheet, Told]:
    """The sheet with one item a row, and what the user's words mean for it. `data` is what the file goes with."""
    known_items = None if data is None else data.item_ids
    if sheet.header == ["", *map(str, range(sheet.width - 1))] and "0" not in told.columns.values():
        sheet = replace(sheet, header=None)  # pandas' numbers for columns without names
    elif "item" not in told.columns:
        sheet = _with_trec_header(_without_column_numbers(sheet, told))
    if onwards := ONWARDS.fullmatch(told.columns.get("item", "")):
        first = told.column(sheet, "user") or 0
        if not 0 < int(onwards[1]) <= sheet.width:
            raise InputError(f"{sheet.source} has only {sheet.width} columns")
        return _stacked(sheet, first, list(range(int(onwards[1]) - 1, sheet.width))), replace(told, columns={})
    if "item" not in told.columns and (across := _item_columns(sheet, item, known_items)):
        user = (told.find(sheet, USER) if sheet.header else None) or 0
        _check_across(sheet, told, user, across, data)
        others = {role: name for role, name in told.columns.items() if role != "user"}
        return _stacked(sheet, user, across), replace(told, columns=others)
    holders = [told.column(sheet, "item")] if "item" in told.columns else item.candidates(sheet)
    if sheet.header is None and sheet.width == 2 and not holders:
        holders = [1]
    holder = next(
        (column for column in holders if column is not None and _holds_lists(sheet, column, known_items)), None
    )
    return (sheet, told) if holder is None else (_exploded(sheet, holder), told)


def _without_column_numbers(sheet: Sheet, told: Told) -> Sheet:
    """Without its row numbers, pandas' header 0, 1, 2 looks like data."""
    if sheet.header is not None:
        return sheet
    first = [str(column[0].as_py()) for column in sheet.columns]
    if sheet.layout == IN_MEMORY or sheet.width < 2 or first != list(map(str, range(sheet.width))):
        return sheet
    if sheet.width > WIDEST_RECORD and "space" not in sheet.layout:
        return sheet.only(np.arange(len(sheet)) > 0)
    as_data = told.advice(sheet, **{role: column for column, role in enumerate(told.order[: sheet.width])})
    raise InputError(
        f"{sheet.where(0)} may be data, or pandas' numbers for the columns; remove it, or if it is data say {as_data}"
    )


def _with_trec_header(sheet: Sheet) -> Sheet:
    """TREC's runs and judgements, which are known by their constant second column."""
    if sheet.header is not None or sheet.width not in (4, 6) or len(sheet) < 2:
        return sheet
    if cells.distinct(sheet, 1)[0].tolist() not in (["Q0"], ["q0"], ["0"]):
        return sheet
    if sheet.width == 6:
        return replace(sheet, header=TREC_RUN, layout="TREC run")
    return replace(sheet, header=["user", "Q0", "item", "relevance"], layout="TREC judgements")


def _item_columns(sheet: Sheet, item: Role, known_items: Array | None) -> list[int]:
    """The columns that each hold one of the user's items, if the sheet is of that shape."""
    if sheet.header is not None:
        return [] if item.candidates(sheet) else _numbered_columns(sheet)
    if sheet.width < 3 or any(map(is_list, sheet.columns)) or not cells.never_repeats(sheet, 0, fewest=2):
        return []
    others = list(range(1, sheet.width))
    empty = np.column_stack([cells.are_empty(sheet, column) for column in others])
    if len(np.unique(empty.sum(axis=1))) > 2 and (empty[:, :-1] <= empty[:, 1:]).all():  # padded on the right
        return others
    if known_items is None or sheet.width <= WIDEST_RECORD:
        return []
    return others if all(cells.share_among(sheet, column, known_items) > 0.5 for column in others) else []


def _numbered_columns(sheet: Sheet) -> list[int]:
    """item1, item2, item3, and not the score1, score2, score3 that may stand between them."""
    groups: dict[str, list[int]] = {}
    for column in range(1, sheet.width):
        groups.setdefault(sheet.plain_name(column).rstrip("0123456789"), []).append(column)
    series = []
    for stem, columns in groups.items():
        columns.sort(key=lambda column: (len(sheet.plain_name(column)), sheet.plain_name(column)))
        if stem in names.PLACE and numbered([sheet.plain_name(column) for column in columns]):
            series.append(columns)
    has_user = USER.candidates(sheet) or not sheet.plain_name(0)
    return series[0] if has_user and len(series) == 1 else []


def _check_across(sheet: Sheet, told: Told, user: int, across: list[int], data: Ids | None) -> None:
    first_rows = zip(*(cells.as_text(sheet, column)[:SAMPLE_ROWS].to_pylist() for column in across), strict=True)
    filled = [list(filter(None, row)) for row in first_rows]
    if data is None and 2 * sum(len(set(row)) for row in filled) < sum(map(len, filled)):
        raise InputError(
            f"{sheet.source} looks like a matrix of users by items; give a row for each user and item, "
            "as pandas' melt makes them"
        )
    unnamed = not sheet.plain_name(user) and cells.counts_up(sheet, user)
    if data is not None and unnamed and cells.share_among(sheet, user, data.user_ids) < 1:
        raise InputError(
            f"{sheet.source}: column {sheet.name(user)} counts the rows, and not all its numbers are users of the "
            f"data; add the users' ids or, if those are the ids, say {told.advice(sheet, user=user, item='2-')}"
        )


def _stacked(sheet: Sheet, user: int, across: list[int]) -> Sheet:
    """A column that names the model stays beside the user's."""
    texts = [cells.as_text(sheet, column) for column in across]
    items = pa.chunked_array([chunk for text in texts for chunk in getattr(text, "chunks", [text])], pa.string())
    items = items.take(np.arange(len(items)).reshape(len(across), -1).T.ravel())
    rows = np.repeat(np.arange(len(sheet)), len(across))
    others = [column for column in sheet.named(names.MODEL) if column not in (user, *across)]
    header = ["user", *((sheet.header or [])[column] for column in others), "item"]
    columns = [*(sheet.columns[column].take(rows) for column in (user, *others)), items]
    layout = f"{sheet.layout}, each user's items across the columns"
    stacked = replace(sheet, layout=layout, header=header, columns=columns, lines=sheet.lines[rows], listed=True)
    return stacked.only(pc.not_equal(items, "").to_numpy(zero_copy_only=False))


def _holds_lists(sheet: Sheet, column: int, known_items: Array | None) -> bool:
    """Whether a cell holds several items, and not a title of several words."""
    if is_list(sheet.columns[column]):
        return True
    sample = cells.sample(sheet, column)
    several = [cell for cell in sample if re.search(r"[\s,;|]|^\[.*\]$", cell)]
    if not several or (known_items is not None and not set(several).isdisjoint(known_items)):
        return False
    in_brackets = all(cell.startswith("[") and cell.endswith("]") for cell in sample)
    if in_brackets or sheet.plain_name(column) in names.SEVERAL:
        return True
    users = USER.candidates(sheet) or [0]
    pieces = pc.list_flatten(_split(pa.chunked_array([pa.array(several)]))).to_pylist()
    if known_items is not None:
        return bool(cells.are_among(np.array(pieces), known_items).mean() > 0.5)
    return all(re.search(r"[0-9]|^$", piece) for piece in pieces) and cells.never_repeats(sheet, users[0])


def _split(texts: Column) -> Column:
    """`1 2`, `1|2` or `['1', '2']` as a list. Spaces separate only where nothing else does."""
    texts = pc.replace_substring_regex(texts, r"np\.\w+\(([^()]*)\)", r"\1")  # as NumPy prints its numbers
    texts = pc.replace_substring_regex(texts, r"^[\[({]\s*|\s*[\])}]$", "")
    texts = pc.replace_substring_regex(texts, r"[(\[]([^,()\[\]]+),[^()\[\]]+[)\]]", r"\1")  # (item, score)
    sample = "".join(texts[:SAMPLE_ROWS].to_pylist())
    if sample[:1] in ("'", '"'):
        return pc.split_pattern_regex(pc.replace_substring_regex(texts, "^['\"]|['\"]$", ""), "['\"],?\\s*['\"]")
    mark = next((mark for mark in "|;," if mark in sample), None)
    return pc.split_pattern_regex(texts, rf"\s*\{mark}\s*" if mark else r"\s+")


def _exploded(sheet: Sheet, holder: int) -> Sheet:
    """A row for each item in `holder`. Lists of the same lengths, such as the scores, are taken apart beside it."""

    def as_lists(column: int) -> Column:
        return sheet.columns[column] if is_list(sheet.columns[column]) else _split(cells.as_text(sheet, column))

    def lengths(lists: Column) -> Array:
        return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy())

    counts = lengths(as_lists(holder))
    if not counts.any():
        raise InputError(f"{sheet.source} has only empty lists")
    rows, columns = np.repeat(np.arange(len(sheet)), counts), []
    for column, own in enumerate(sheet.columns):
        beside = (
            column == holder or is_list(own) or sheet.plain_name(column) in (*names.SCORE, *names.RATING, *names.RANK)
        )
        if beside and np.array_equal(lengths(lists := as_lists(column)), counts):
            columns.append(pc.list_flatten(lists))
        else:
            columns.append(pa.nulls(len(rows)) if is_list(own) else own.take(rows))
    if is_list(columns[holder]):  # pairs of an item and its score
        columns[holder] = pc.list_element(columns[holder], 0)
    layout = f"{sheet.layout}, each user's items in one cell"
    exploded = replace(sheet, layout=layout, columns=columns, lines=sheet.lines[rows], listed=True)
    if is_list(sheet.columns[holder]):
        return exploded
    return exploded.only(pc.not_equal(columns[holder], "").to_numpy(zero_copy_only=False))
