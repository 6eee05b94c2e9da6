"""Other shapes of table to the usual one, which has a row for each user and item."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import USER, Role, Told
from recbias_cli.reading.header import is_matrix, numbered
from recbias_cli.reading.records import IN_MEMORY, is_list
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, holds
from recbias_cli.tabular import names
from recbias_cli.tabular.spellings import NULLS

ONWARDS = re.compile(r"([0-9]+)-")  # `2-`: this column and all that follow, as `cut` has it
RECORDS = re.compile(r"""\[?\s*(\{\s*(['"])\w+\2\s*:|Row\()""")
TREC_RUN = ["user", "Q0", "item", "rank", "score", "algorithm"]
MATRIX = "looks like a matrix of users by items; give a row for each user and item, as pandas' melt makes them"
PADDING = (*NULLS, "-1", "-1.0", "[PAD]")
BESIDE_ITEMS = (*names.SCORE, *names.SCORE_OR_OUTCOME, *names.DISTANCE, *names.RATING, *names.RANK)
WIDEST_RECORD = 5  # columns: a row number, a user, an item and two numbers, any of which may look like an item


@dataclass(frozen=True)
class Known:
    """The data that a file of lists or a test file goes with."""

    user_ids: Array
    item_ids: Array
    column_names: Mapping[str, str] = field(default_factory=dict)  # by role
    new_users: bool = False  # whether most users may be new to it


def long_form(sheet: Sheet, told: Told, item: Role, data: Known | None = None, key: Role = USER) -> tuple[Sheet, Told]:
    """The sheet with one item a row, and what the user's words mean for it. `data` is what the file goes with."""
    known_items = None if data is None else data.item_ids
    if sheet.header == ["", *map(str, range(sheet.width - 1))] and "0" not in told.columns.values():
        sheet = replace(sheet, header=None)  # pandas' numbers for columns without names
    elif "item" not in told.columns:
        sheet = _with_trec_header(_without_column_numbers(sheet, told))
    if across := _item_columns(sheet, told, item, known_items):
        unnamed = (one for one in range(sheet.width) if one not in across and cells.is_row_number(sheet, one))
        rest = replace(told, columns={role: name for role, name in told.columns.items() if role != "item"})
        user = rest.find(sheet, key)
        user = next(unnamed, None if sheet.header else 0) if user is None else user
        if user is not None:
            _check_across(sheet, told, user, across, data)
            return _stacked(sheet, rest, user, across)
    holders = [told.column(sheet, "item")] if "item" in told.columns else item.candidates(sheet)
    if sheet.header is None and sheet.width == 2 and not holders:
        holders = [1]
    holder = next((one for one in holders if one is not None and holds_lists(sheet, one, known_items)), None)
    return (sheet, told) if holder is None else (_exploded(sheet, holder, "each user's items in one cell"), told)


def ask_for_ids(
    sheet: Sheet, told: Told, key: int | None = None, item: int | None = None, reason: str = ""
) -> InputError:
    """The question for a table whose names do not say where the ids are."""
    missing = [role for role, column in zip(told.order, (key, item), strict=False) if column is None or key == item]
    question = f"column holds the {' and which the '.join(missing)}?"
    if not item and sheet.width > 3 and _is_matrix(sheet, [one for one in range(sheet.width) if one != (key or 0)]):
        return told.ask(sheet, f"it {MATRIX}. If it is none, which {question}", *missing)
    return told.ask(sheet, f"{reason}. Which {question}" if reason else f"which {question}", *missing)


def without_padding(sheet: Sheet, item: int, known_items: Iterable[str] = ()) -> Sheet:
    """Libraries fill a short list up with a mark that is no item."""
    spellings, codes = cells.distinct(sheet, item)
    padding = set(PADDING).intersection(spellings)
    if padding and (padding := padding.difference(known_items)):
        return sheet.without(np.isin(spellings, list(padding))[codes], "that only pad a list")
    return sheet


def has_item_first(sheet: Sheet, data: Known) -> bool:
    as_is = cells.share_among(sheet, 0, data.user_ids) + cells.share_among(sheet, 1, data.item_ids)
    return cells.share_among(sheet, 1, data.user_ids) + cells.share_among(sheet, 0, data.item_ids) > as_is + 0.1


def _without_column_numbers(sheet: Sheet, told: Told) -> Sheet:
    """Without its row numbers, pandas' header 0, 1, 2 looks like data."""
    if sheet.header is not None:
        return sheet
    first = [str(column[0].as_py()) for column in sheet.columns]
    if sheet.layout == IN_MEMORY or sheet.width < 2 or first != list(map(str, range(sheet.width))):
        return sheet
    if sheet.width > WIDEST_RECORD and "space" not in sheet.layout:
        return sheet.without(np.arange(len(sheet)) == 0, "of column numbers", warn=False)
    raise ask_for_ids(sheet, told, reason="its first line may be pandas' numbers for the columns; if so, remove it")


def _with_trec_header(sheet: Sheet) -> Sheet:
    """TREC's runs and judgements, which are known by their constant second column."""
    if sheet.header is not None or sheet.width not in (4, 6) or len(sheet) < 2:
        return sheet
    if cells.distinct(sheet, 1)[0].tolist() not in (["Q0"], ["q0"], ["0"]):
        return sheet
    if sheet.width == 6:
        return replace(sheet, header=TREC_RUN, layout="TREC run")
    return replace(sheet, header=["user", "Q0", "item", "relevance"], layout="TREC judgements")


def _item_columns(sheet: Sheet, told: Told, item: Role, known_items: Array | None) -> list[int]:
    """The columns that each hold one of the user's items, if the sheet is of that shape."""
    if "item" in told.columns:
        onwards = ONWARDS.fullmatch(told.columns["item"])
        if onwards and not 0 < int(onwards[1]) <= sheet.width:
            raise InputError(f"{sheet.source} has only {sheet.width} columns")
        return list(range(int(onwards[1]) - 1, sheet.width)) if onwards else []
    if sheet.header is not None:
        others = [] if item.candidates(sheet) else numbered_columns(sheet)
        unnamed = all(column in others or cells.is_row_number(sheet, column) for column in range(sheet.width))
        if not (others and unnamed and sheet.plain_name(others[0]) == "0"):  # pandas' numbers say nothing
            return others
    elif sheet.width < 3 or any(map(is_list, sheet.columns)) or not cells.never_repeats(sheet, 0, fewest=2):
        return []
    else:
        others = list(range(1, sheet.width))
    empty = np.column_stack([cells.are_empty(sheet, column) for column in others])
    if len(np.unique(empty.sum(axis=1))) > 2 and (empty[:, :-1] <= empty[:, 1:]).all():  # padded on the right
        return others
    if known_items is None or sheet.width <= WIDEST_RECORD:
        return []
    return others if all(cells.share_among(sheet, one, known_items) > 0.5 for one in others[:WIDEST_RECORD]) else []


def numbered_columns(sheet: Sheet) -> list[int]:
    """item1, item2, item3, and not the score1, score2, score3 that may stand between them."""
    groups: dict[str, list[int]] = {}
    for column in range(sheet.width):
        if (name := sheet.plain_name(column))[-1:].isdigit():
            groups.setdefault(name.rstrip("0123456789"), []).append(column)
    series = []
    for stem, columns in groups.items():
        columns.sort(key=lambda column: (len(sheet.plain_name(column)), sheet.plain_name(column)))
        if stem in names.PLACE and numbered([sheet.plain_name(column) for column in columns]):
            series.append(columns)
    return series[0] if len(series) == 1 else []


def _is_matrix(sheet: Sheet, columns: list[int]) -> bool:
    """The first row is passed over, since it may be a header of item ids."""
    values = (sheet.columns[column][1 : SAMPLE_ROWS // 4].to_pylist() for column in columns)
    return is_matrix([list(map(str, row)) for row in zip(*values, strict=True)])


def _check_across(sheet: Sheet, told: Told, user: int, across: list[int], data: Known | None) -> None:
    if _is_matrix(sheet, across):
        raise InputError(f"{sheet.source} {MATRIX}")
    unnamed = not told.columns and (sheet.header is None or cells.is_row_number(sheet, user))
    if (
        data is not None
        and unnamed
        and cells.counts_up(sheet, user)
        and cells.share_among(sheet, user, data.user_ids) < 1
    ):
        raise ask_for_ids(sheet, told, reason=f"column {sheet.name(user)} counts the rows, and not all are in the data")


def _stacked(sheet: Sheet, told: Told, user: int, across: list[int]) -> tuple[Sheet, Told]:
    """A column that names the model stays beside the user's."""
    across = [column for column in across if column != user]
    texts = [cells.as_text(sheet, column) for column in across]
    items = pa.chunked_array([chunk for text in texts for chunk in getattr(text, "chunks", [text])], pa.string())
    items = items.take(np.arange(len(items)).reshape(len(across), len(sheet)).T.ravel())
    lists = pa.LargeListArray.from_arrays(np.arange(len(sheet) + 1) * len(across), items.combine_chunks())
    columns = {told.order[0]: sheet.columns[user], "item": lists}
    if (model := told.find(sheet, Role("model", [names.MODEL]))) is not None:
        columns["model"] = sheet.columns[model]
    folded = replace(sheet, header=list(columns), columns=list(columns.values()))
    return _exploded(folded, 1, "each user's items across the columns"), replace(
        told, columns={told.order[0]: "1", "item": "2"}
    )


def holds_lists(sheet: Sheet, column: int, known_items: Array | None) -> bool:
    """Whether a cell holds several items, and not a title of several words."""
    if is_list(sheet.columns[column]):
        return True
    sample = cells.sample(sheet, column)
    several = [cell for cell in sample if re.search(r"[\s,;|]|^\[.*\]$", cell)]
    if not several or (known_items is not None and not set(several).isdisjoint(known_items)):
        return False
    if all(map(RECORDS.match, several)):
        advice = "save the table as JSON Lines or Parquet, which keep their fields apart"
        raise sheet.error(int(np.argmin(cells.are_empty(sheet, column))), column, "holds records as text", advice)
    in_brackets = all(cell.startswith("[") and cell.endswith("]") for cell in sample)
    if in_brackets or sheet.plain_name(column) in names.SEVERAL:
        return True
    users = USER.candidates(sheet) or [0]
    pieces = pc.list_flatten(split_lists(pa.chunked_array([pa.array(several)]))).to_pylist()
    if known_items is not None:
        return bool(cells.are_among(np.array(pieces), known_items).mean() > 0.5)
    return all(re.search(r"[0-9]|^$", piece) for piece in pieces) and cells.never_repeats(sheet, users[0])


def split_lists(texts: Column) -> Column:
    """`1 2`, `1|2` or `['1', '2']` as a list. Spaces separate only where nothing else does."""
    texts = pc.replace_substring_regex(texts, r"np\.\w+\(([^()]*)\)", r"\1")  # as NumPy prints its numbers
    texts = pc.replace_substring_regex(texts, r"^(?:c\(|[\[({])\s*|\s*[\])}]$", "")  # R writes c(1, 2)
    texts = pc.replace_substring_regex(texts, r"[(\[{]([^,()\[\]{}]+),[^()\[\]{}]+[)\]}]", r"\1")  # (item, score)
    telling = texts.filter(pc.match_substring_regex(texts, r"[\s|;,'\"]"))  # a list of one item has no separator
    sample = "".join(telling[:SAMPLE_ROWS].to_pylist())
    if sample[:1] in ("'", '"'):
        return pc.split_pattern_regex(pc.replace_substring_regex(texts, "^['\"]|['\"]$", ""), "['\"],?\\s*['\"]")
    mark = next((mark for mark in "|;," if mark in sample), None)
    return pc.split_pattern_regex(texts, rf"\s*\{mark}\s*" if mark else r"\s+")


def _exploded(sheet: Sheet, holder: int, layout: str) -> Sheet:
    """A row for each item in `holder`. Lists of the same lengths, such as the scores, are taken apart beside it."""

    def as_lists(column: int) -> Column:
        return sheet.columns[column] if is_list(sheet.columns[column]) else split_lists(cells.as_text(sheet, column))

    def lengths(lists: Column) -> Array:
        return np.asarray(pc.list_value_length(lists).fill_null(0).to_numpy())

    counts = lengths(as_lists(holder))
    rows = np.repeat(np.arange(len(sheet)), counts)
    columns = []
    for column, values in enumerate(sheet.columns):
        beside = column == holder or is_list(values) or sheet.plain_name(column) in BESIDE_ITEMS
        if beside and np.array_equal(lengths(lists := as_lists(column)), counts):
            columns.append(pc.list_flatten(lists))
        else:
            columns.append(pa.nulls(len(rows)) if is_list(values) else values.take(rows))
    if is_list(columns[holder]):
        if (lengths(columns[holder]) != 2).any():
            raise sheet.error(0, holder, "is not a list of items, or of pairs of an item and its score", "make it one")
        columns[holder] = pc.list_element(columns[holder], 0)
    if pa.types.is_string(columns[holder].type) and (padding := holds(columns[holder], [""])).any():
        rows = rows[~padding]
        columns = [column.filter(pa.array(~padding)) for column in columns]
    return replace(sheet.unfolded(rows, columns), layout=f"{sheet.layout}, {layout}")
