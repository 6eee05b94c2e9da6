"""Which column of a log of impressions has which role, and lists in a row as a row for each item."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.events import EVENT, NOBODY, holds_events
from recbias_cli.reading.fingerprints import fingerprints, of_texts
from recbias_cli.reading.header import DIGIT, HeaderNames
from recbias_cli.reading.records import is_list
from recbias_cli.reading.shapes import holds_lists, numbered_columns, split_lists
from recbias_cli.reading.sheet import Column, Sheet, holds
from recbias_cli.reading.times import most_exact
from recbias_cli.tabular import names
from recbias_cli.tabular.spellings import TRUTH

ORDER = ("item", "request", "user", "time", "position", "click")
ITEM = Role("item", [["item"], names.ITEM, [*names.SHOWN, *names.ITEMS, *names.RECOMMENDED], names.TITLE])
TIME = Role("time", [["timestamp"], names.SHOWN_AT, *([name] for name in names.TIME), ["dt", "ds", "day"]])
ROLES = (
    ITEM,
    Role("request", [["request"], names.REQUEST_ID, names.LIST_ID]),
    Role("impression", [names.IMPRESSION_ID]),
    Role("user", [["user"], names.USER, ["username"]]),
    Role("session", [names.SESSION, names.DEVICE]),
    TIME,
    Role("position", [["position"], names.RANK, names.POSITION]),
    Role("click", [["click"], names.CLICK, names.CLICKED_ITEMS, names.OUTCOME]),
    EVENT,
)
FLAGS = ("0", "1", "0.0", "1.0", "true", "false", "")  # in lower case
WORDS = re.compile(r"[^\W\d]+ \w")
FLAGGED_ITEMS = re.compile(r"\S+-[01]( \S+-[01])+")  # as the MIND data set has them

Roles = Mapping[str, tuple[str, ...]]  # the name of each role's column; only the items can stand in several


def parse_columns(option: str, text: str | None, arm: str | None = None) -> Told:
    told = Told.parse(option, text, ORDER, ["session", "event"])
    return replace(told, columns={**told.columns, "arm": arm}) if arm else told


def header_names(told: Told) -> HeaderNames:
    others = Role("other", [tier for role in ROLES[1:] for tier in role.tiers])
    found = told.header_names(ITEM, others)
    return replace(found, second={*found.second, *map(names.plain, told.columns.values())}, one_column=True)


def find_roles(sheet: Sheet, told: Told) -> Roles:
    """`sheet` has a header."""
    assert sheet.header
    found = {role.name: told.find(sheet, role) for role in ROLES} | {"arm": told.column(sheet, "arm")}
    found = _reconsidered(sheet, told, found)
    roles = {role: (sheet.header[column],) for role, column in found.items() if column is not None}
    across = numbered_columns(sheet) or [0] * (sheet.width == 1)
    if "item" not in roles and not across:
        raise told.ask(sheet, "which column holds the items that were shown?", "item")
    for column in set(sheet.named(names.SHOWN_COUNT)) - {found["item"]}:
        if cells.looks_numeric(sheet, column) and set(cells.sample(sheet, column)) - set(FLAGS):
            raise InputError(
                f"{sheet.source} counts its showings in column {sheet.name(column)}; monitor needs a row for each"
            )
    return {"item": tuple(sheet.header[column] for column in across), **roles}


def _reconsidered(sheet: Sheet, told: Told, found: Mapping[str, int | None]) -> dict[str, int | None]:
    """Where a usual name misleads, or an unusual one hides the event types."""
    found = dict(found)
    listed = [one for one in sheet.named([*names.RECOMMENDED, *names.SIMILAR]) if one != found["item"]]
    if found["item"] is not None and found["position"] is None and not is_list(sheet.columns[found["item"]]):
        several = [one for one in range(sheet.width) if sheet.plain_name(one).startswith((*names.ITEMS, *names.SHOWN))]
        listed += [one for one in several if is_list(sheet.columns[one]) and one not in listed]
    if listed and found["item"] is not None and "item" not in told.columns:  # the other may be the page's own item
        raise told.which(sheet, "item", [*listed, found["item"]])
    if (request := found["request"]) is not None and "request" not in told.columns:
        is_for_a_row = request == found["impression"] and cells.never_repeats(sheet, request)
        if is_for_a_row and found["position"] is not None and not is_list(sheet.columns[found["position"]]):
            found["request"] = None
    if found["time"] is not None and "time" not in told.columns:
        found["time"] = most_exact(sheet, [found["time"], *sheet.named([*names.SHOWN_AT, *names.TIME])])
    if found["event"] is None and "event" not in told.columns:
        likely = (one for one in sheet.named(names.MAYBE_EVENT) if holds_events(sheet, one))
        found["event"] = next(likely, None)
    return found


def has_lists(sheet: Sheet, roles: Roles) -> bool:
    column = column_of(sheet, roles["item"][0])
    sample = cells.sample(sheet, column)
    if sample and all(FLAGGED_ITEMS.fullmatch(cell) for cell in sample):
        raise sheet.error(0, column, "has a flag on each item", "put the items and the clicks in two columns")
    requests = cells.sample(sheet, column_of(sheet, roles["request"][0])) if "request" in roles else []
    if len(roles["item"]) == 1 and 2 * len(set(requests)) < len(requests) and any(map(WORDS.match, sample)):
        return False  # a title in each row of a request
    is_spaced = sheet.plain_name(column) in names.SHOWN_LIST and any(" " in cell for cell in sample)
    is_joined = "position" not in roles and len(set(requests)) == len(requests) and _joins_ids(sample)
    return len(roles["item"]) > 1 or is_spaced or holds_lists(sheet, column, None) or is_joined


def _joins_ids(sample: list[str]) -> bool:
    """As `17|4|9` does. The parts of one id, or of a title, do not change places with each other."""
    lists = [re.split(r"\s*[|,;]\s*", cell) for cell in sample]
    later = {item for items in lists for item in items[1:]}
    several = [items for items in lists if len(items) > 1]
    if 2 * len(several) <= len(lists) or not all(DIGIT.search(item) for item in later - {""}):
        return False
    return len(later) > 2 and (any(items[0] in later for items in several) or len(set(map(len, several))) > 2)


def names_clicked_items(sheet: Sheet, roles: Roles) -> bool:
    """Whether a column such as `clicked_item` holds ids of items, and not flags, counts or the ids of clicks."""
    column = column_of(sheet, roles["click"][0])
    name = sheet.plain_name(column)
    if name not in names.CLICKED_ITEMS or name.removesuffix("s") == "clickid":
        return False
    if is_list(sheet.columns[column]):
        return True
    spellings, codes = cells.distinct(sheet, column)
    if {text.lower() for text in spellings} <= {*FLAGS, *TRUTH, *NOBODY}:
        return False
    found = np.unique(codes[has_own_item(sheet, column, column_of(sheet, roles["item"][0]))])
    is_numeric = cells.looks_numeric(sheet, column)
    if not len(found) and not is_numeric and len(spellings) > cells.MANY_ROWS:
        row = int(np.argmin(cells.are_empty(sheet, column)))
        raise sheet.error(row, column, "is not the id of an item that was shown", "export both with the same ids")
    return not is_numeric or 2 * len(found) >= len(set(spellings) - {*FLAGS, "-1"})


def has_own_item(sheet: Sheet, column: int, item: int) -> Array:
    """Whether each cell is its row's item, or a list that holds it."""
    items = fingerprints(sheet, item)
    values = sheet.columns[column]
    found = np.zeros(len(sheet), bool) if is_list(values) else fingerprints(sheet, column) == items
    if is_list(values) or any(re.search(r"[\s,;|\[]", text) for text in cells.distinct(sheet, column)[0]):
        lists = _lists(sheet, column)
        rows = np.repeat(np.arange(len(sheet)), _lengths(lists))
        listed = pc.list_flatten(lists).cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
        found[rows[of_texts(listed) == items[rows]]] = True
    return np.asarray(found)


def column_of(sheet: Sheet, name: str) -> int:
    if name not in (sheet.header or ()):
        raise InputError(f"{sheet.where(0)}: there is no column {name!r}; give all parts the same columns")
    return (sheet.header or []).index(name)


def unfolded(sheet: Sheet, roles: Roles) -> Sheet:
    """A row for each item. Its place in its list is the last column, and the clicks become a flag for each."""
    across = [column_of(sheet, name) for name in roles["item"]]
    items = _lists(sheet, across[0]) if len(across) == 1 else _side_by_side(sheet, across)
    rows = np.repeat(np.arange(len(sheet)), _lengths(items))
    columns = {roles["item"][0]: pc.list_flatten(items)}
    for role, (name, *_) in roles.items():
        column = column_of(sheet, name)
        if role == "click":
            columns[name] = _clicks(sheet, column, items)
        elif role == "position":
            columns[name] = _beside(sheet, column, items)
        elif role != "item":
            is_beside = is_list(sheet.columns[column])
            columns[name] = _beside(sheet, column, items) if is_beside else sheet.columns[column].take(rows)
    places = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)
    flat = sheet.unfolded(rows, [*columns.values(), pa.array(places)])
    return replace(flat, header=[*columns, ""])


def _lists(sheet: Sheet, column: int) -> Column:
    values = sheet.columns[column]
    if is_list(values):
        return values
    texts = cells.as_text(sheet, column)
    rows = pa.array(np.arange(len(sheet)), mask=holds(texts, ["", "[]"]))  # Arrow 20's if_else garbles sliced text
    return split_lists(texts.take(rows))


def _lengths(lists: Column) -> Column:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _side_by_side(sheet: Sheet, columns: list[int]) -> Column:
    table = np.column_stack([cells.as_text(sheet, column).to_numpy(zero_copy_only=False) for column in columns])
    return pa.LargeListArray.from_arrays(np.arange(len(sheet) + 1) * len(columns), pa.array(table.ravel(), pa.string()))


def _beside(sheet: Sheet, column: int, items: Column) -> Column:
    lists = _lists(sheet, column)
    if (unlike := _lengths(lists) != _lengths(items)).any():
        raise sheet.error(int(np.argmax(unlike)), column, "does not have a value for each item of its list")
    return pc.list_flatten(lists)


def _clicks(sheet: Sheet, column: int, items: Column) -> Column:
    """From a flag for each item, or from the ids of the items that were clicked."""
    lists = _lists(sheet, column)
    rows = np.repeat(np.arange(len(sheet)), _lengths(lists))
    values = pc.list_flatten(lists).cast(pa.string()).fill_null("")
    are_flags = pc.all(pc.is_in(pc.ascii_lower(values), pa.array(FLAGS)), min_count=0).as_py()
    is_about_ids = sheet.plain_name(column) in names.CLICKED_ITEMS
    if are_flags and not is_about_ids and (_lengths(lists) == _lengths(items)).all():
        return values
    shown = np.repeat(np.arange(len(sheet)), _lengths(items)), pc.list_flatten(items).cast(pa.string()).to_pandas()
    pairs = (
        pd.MultiIndex.from_arrays(shown),
        pd.MultiIndex.from_arrays([rows, values.to_pandas().str.removesuffix(".0")]),
    )
    if not (in_list := pairs[1].isin(pairs[0])).all() and (are_flags or in_list.mean() < 0.5):
        advice = "give a 0 or 1 for each item of the list, or the ids of those that were clicked"
        raise sheet.error(rows[np.argmin(in_list)], column, "does not say which item was clicked", advice)
    return pa.array(pairs[0].isin(pairs[1]))
