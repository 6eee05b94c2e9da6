"""The columns of a file of lists."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import USER, Role, Told, finest, same_people, shown
from recbias_cli.reading.records import is_list
from recbias_cli.reading.shapes import Known, ask_for_ids, has_item_first
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.values import SHORT_SCALE
from recbias_cli.tabular import names

ORDER = ("item", "rank", "score", "model")  # after the key
KEY = Role("user", [*USER.tiers, ["key"]], same_people)
ANCHOR = Role("anchor", [names.ANCHOR, ["item"], names.ITEM, ["key", "id", "source", "query"]])
LISTED = Role("item", [["item"], names.RECOMMENDED, names.ITEM, [*names.ITEMS, *names.PREDICTED], names.TITLE], finest)
SIMILAR = Role("item", [names.SIMILAR, *LISTED.tiers[:-1], ["target"]], finest)
RANK = Role("rank", [["rank"], names.RANK])
SCORE = Role("score", [["score"], names.SCORE])
DISTANCE = Role("distance", [names.DISTANCE])
MODEL = Role("model", [["algorithm"], names.MODEL], finest)
FEW_LISTS = 50
FOR_ITEMS = "to measure lists of similar items, use recbias audit --anchor item"


@dataclass(frozen=True)
class RecsRoles:
    key: int  # the user, or the item that the list is shown with
    item: int
    rank: int | None = None
    score: int | None = None
    model: int | None = None
    distance: int | None = None  # a score of which less is better


def check_keyed_by_user(sheet: Sheet, told: Told, data: Known) -> None:
    if (user := told.find(sheet, KEY)) is not None:
        is_named_as_item = sheet.plain_name(user) in (*names.ANCHOR, *names.ITEM, *names.SIMILAR)
        if is_named_as_item and cells.share_among(sheet, user, data.item_ids) > 0.5:
            raise InputError(f"{sheet.source}: column {sheet.name(user)} holds items, not users; {FOR_ITEMS}")
    elif sheet.header and sheet.width > 1 and _has_two_kinds_of_item(sheet, data):
        question = f"its lists seem to be keyed by an item; {FOR_ITEMS}. If not, which column holds the user?"
        raise told.ask(sheet, question, "user")


def _has_two_kinds_of_item(sheet: Sheet, data: Known) -> bool:
    """By the columns' names, or by the ids in the first two."""
    if anchors := sheet.named([*names.ANCHOR, *names.ITEM]):
        others = (sheet.plain_name(column) for column in range(sheet.width) if column != anchors[0])
        return any(name and name.rstrip("0123456789") in (*names.PLACE, *names.SEVERAL) for name in others)
    if any(map(is_list, sheet.columns[:2])):
        return False
    as_items = min(cells.share_among(sheet, column, data.item_ids) for column in (0, 1))
    return as_items > 0.9 > cells.share_among(sheet, 0, data.user_ids)


def find_roles(sheet: Sheet, told: Told, key_role: Role, item_role: Role, data: Known) -> RecsRoles:
    key = told.find(sheet, key_role)
    item = told.find(sheet, item_role)
    if sheet.header is None and key is None and item is None:
        return _by_position(sheet, told, data)
    if key is None or item is None or key == item:
        raise ask_for_ids(sheet, told, key, item)
    rank, score, model = (told.find(sheet, role.without(sheet.plain_name(item))) for role in (RANK, SCORE, MODEL))
    distance = told.column(sheet, "distance")
    if distance is not None:
        return RecsRoles(key, item, rank, None, model, distance)
    if score is None and "score" not in told.columns:
        score = _predicted_rating(sheet, [key, item, rank, model])
    if rank is None and score is None and not {"rank", "score"} <= told.columns.keys():
        distance = told.find(sheet, DISTANCE)
        if distance is None and not sheet.listed and not {"rank", "score"} & told.columns.keys():
            raise _what_orders_them(sheet, told)
        if distance is not None and _direction(sheet, key, distance) < 0:  # some indexes call a similarity so
            raise _more_or_less(sheet, told, key, item, distance)
    if rank is not None and score is not None and "score" not in told.columns and cells.are_empty(sheet, score).all():
        score = None
    roles = RecsRoles(key, item, rank, score, model, distance)
    if score is not None and len(sheet) >= cells.MANY_ROWS and not {"rank", "score"} & told.columns.keys():
        _check_best_first(sheet, told, roles, score)
    if key_role.name == "anchor" and not {"anchor", "item"} & told.columns.keys():
        _check_anchor(sheet, told, key, item)
    return roles


def _check_best_first(sheet: Sheet, told: Told, roles: RecsRoles, score: int) -> None:
    """By default pandas gives rank 1 to the lowest score, and a dictionary's numbers may be ranks."""
    if roles.rank is None:
        first = cells.first_rows(sheet)
        has_scores = sheet.listed and not cells.are_empty(first, score).any()
        if has_scores and _are_places(first, roles.key, score) and _direction(first, roles.key, score) > 0:
            raise _more_or_less(sheet, told, roles.key, roles.item, score)
    elif _rises_with_the_rank(sheet, roles, score):
        raise InputError(
            f"{sheet.source}: the first rank has the lowest score in {shown(sheet, [score])}; say "
            f"{told.advice(sheet, rank=None)} if more is better, "
            f"or {told.advice(sheet, score=None)} if the ranks are right"
        )


def _rises_with_the_rank(sheet: Sheet, roles: RecsRoles, score: int) -> bool:
    """In the lists of the first few keys, wherever their rows stand. Rows in the order of their ranks confirm those."""
    assert roles.rank is not None
    some = sheet.only(cells.distinct(sheet, roles.key)[1] < FEW_LISTS)
    by_rank = some.at(np.argsort(cells.numbers(some, roles.rank)))
    return _direction(some, roles.key, roles.rank) <= 0 < _direction(by_rank, roles.key, score)


def _are_places(sheet: Sheet, key: int, column: int) -> bool:
    """Whether the numbers count each list's rows in some order, from 0 or from 1."""
    values = cells.numbers(sheet, column, infinite=True)
    keys = cells.distinct(sheet, key)[1]
    ascending = np.lexsort((values, keys))
    places = np.arange(len(keys)) - np.searchsorted(keys[ascending], keys[ascending])
    return bool(values.min() in (0, 1) and (values[ascending] == places + values.min()).all())


def _check_anchor(sheet: Sheet, told: Told, key: int, item: int) -> None:
    """Lists are about equally long, while some items are in many more of them than others."""
    as_key, as_item = (np.bincount(cells.distinct(sheet, column)[1]) for column in (key, item))
    if len(as_item) >= cells.MANY_ROWS and as_item.min() == as_item.max() > 1 and as_key.max() > 2 * as_item.max():
        raise told.ask(sheet, "which column holds the item that each list is shown with?", "anchor", "item")


def _predicted_rating(sheet: Sheet, taken: list[int | None]) -> int | None:
    """A column such as `rating` may be what the user did. It is a score if it is finer than any scale, and alone."""
    others = [column for column in range(sheet.width) if column not in taken and not cells.is_row_number(sheet, column)]
    numeric = [column for column in others if cells.looks_numeric(sheet, column)]
    if len(numeric) != 1 or sheet.plain_name(numeric[0]) not in names.SCORE_OR_OUTCOME:
        return None
    values = cells.numbers(sheet.only(~cells.are_empty(sheet, numeric[0])), numeric[0], infinite=True)
    return numeric[0] if _is_finer_than_a_scale(values) else None


def _is_finer_than_a_scale(values: Array) -> bool:
    return bool((2 * values != np.round(2 * values)).any())


def _by_position(sheet: Sheet, told: Told, data: Known) -> RecsRoles:
    if sheet.listed:
        return RecsRoles(0, 1)
    if (
        sheet.width != 3
        or cells.never_repeats(sheet, 0)
        or has_item_first(sheet, data)
        or not cells.looks_numeric(sheet, 2)
    ):
        raise ask_for_ids(sheet, told, reason="it has no header")
    if role := next((role for role in ("rank", "score", "distance") if told.columns.get(role)), None):
        return RecsRoles(0, 1, **{role: 2})
    values = cells.numbers(sheet, 2, infinite=True)
    direction = _direction(sheet, 0, 2)
    if _are_places(sheet, 0, 2):
        if direction >= 0:
            return RecsRoles(0, 1, rank=2)
    elif direction < 0 or (direction == 0 and (_is_finer_than_a_scale(values) or values.min() > SHORT_SCALE)):
        return RecsRoles(0, 1, score=2)
    raise _more_or_less(sheet, told, 0, 1, 2)


def _direction(sheet: Sheet, key: int, column: int) -> int:
    """1 if the numbers rise down each list's rows, -1 if they fall, and 0 if neither."""
    filled = sheet.only(~cells.are_empty(sheet, column))
    keys = cells.distinct(filled, key)[1]
    order = np.argsort(keys, kind="stable")
    values = cells.numbers(filled, column, infinite=True)[order]
    follows = np.diff(keys[order]) == 0
    return int((follows & (values[1:] > values[:-1])).any()) - int((follows & (values[1:] < values[:-1])).any())


def _what_orders_them(sheet: Sheet, told: Told) -> InputError:
    return InputError(
        f"{sheet.source} has no column that is known to order the lists. It has {shown(sheet, range(sheet.width))}; "
        f"name one with {told.option} rank=NAME, score=NAME (more is better) or distance=NAME (less is), "
        f"or say {told.advice(sheet, rank=None, score=None)} if each list's rows are in order"
    )


def _more_or_less(sheet: Sheet, told: Told, key: int, item: int, column: int) -> InputError:
    ids = {} if sheet.header else {told.order[0]: key, "item": item}
    return InputError(
        f"{sheet.source}: {shown(sheet, [column])} may hold ranks or scores, or neither; say "
        f"{told.advice(sheet, **ids, score=column)} if more is better, {told.advice(sheet, **ids, distance=column)} if "
        f"less is, or {told.advice(sheet, **ids, rank=None, score=None)} if each list's rows are in order"
    )
