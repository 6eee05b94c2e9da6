"""The columns of a log of ratings, clicks or plays, and checks that they are what they were taken for."""

from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError
from recbias_cli.reading import cells, names, times
from recbias_cli.reading.columns import ITEM, USER, Role, Told, likeliest_item, which_are_user_and_item
from recbias_cli.reading.events import find_event_column, holds_events
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.values import LONGEST_SCALE

ORDER = ("user", "item", "value", "time")
VALUE = Role("value", [["rating"], [*names.RATING, *names.AMOUNT, "score"], [*names.RELEVANCE, *names.ANY_VALUE]])
TIME = Role("time", [["timestamp"], names.TIME], times.same_moments)
MOSTLY_ONCE = 0.7  # of the items; in the sparsest public logs it is 0.6


@dataclass(frozen=True)
class Roles:
    user: int
    item: int
    value: int | None = None
    time: int | None = None
    event: int | None = None


def parse_columns(option: str, text: str | None) -> Told:
    return Told.parse(option, text, ORDER, more=["event"])


def find_roles(sheet: Sheet, told: Told, train: Ratings | None) -> tuple[Roles, str | None]:
    """The roles, and the question to ask if the times are needed. `train` is the data that a test file goes with."""
    user, item, question = told.find(sheet, USER), told.find(sheet, ITEM), None
    if sheet.header is None and user is None and item is None:
        roles = _by_position(sheet, told)
        _check_positions(sheet, told, roles, train)
        value = told.column(sheet, "value") if "value" in told.columns else roles.value
        roles = replace(roles, value=value, time=told.column(sheet, "time") if "time" in told.columns else roles.time)
    elif user is None or item is None or user == item:
        raise which_are_user_and_item(sheet, told, user, None if user == item else item)
    else:
        value = told.find(sheet, VALUE)
        if value is not None and "value" not in told.columns and holds_events(sheet, value):  # such as like, dislike
            value = None
        try:
            time = told.find(sheet, TIME)
        except InputError as error:
            if "time" in told.columns:
                raise
            time, question = None, str(error)
        roles = Roles(user, item, None if value == item else value, time)
        unchecked = train is None and "user" not in told.columns
        if unchecked and cells.counts_up(sheet, user) and cells.never_repeats(sheet, user):
            raise _only_counts_the_rows(sheet, user, told.advice(sheet, user=user), "name the right one in its place")
    event = find_event_column(sheet, told, roles.item, [roles.user, roles.item, roles.value, roles.time])
    return replace(roles, event=event), question


def check_for_unnamed_ratings(sheet: Sheet, told: Told, roles: Roles) -> None:
    """A log without a value column may have its ratings under an unusual name."""
    for column in sorted(set(range(sheet.width)) - set(vars(roles).values())):
        is_an_id = sheet.plain_name(column).endswith("id") or cells.is_row_number(sheet, column)
        if is_an_id or not cells.looks_numeric(sheet, column):
            continue
        if not 1 < len(cells.distinct(sheet, column)[0]) <= LONGEST_SCALE:
            continue
        if not (cells.is_about(sheet, column, roles.item) or cells.is_about(sheet, column, roles.user)):
            raise InputError(
                f"{sheet.source}: column {sheet.name(column)} may hold ratings; say {told.advice(sheet, value=column)} "
                f"if it does, or {told.advice(sheet, value=None)} to ignore it"
            )


def _by_position(sheet: Sheet, told: Told) -> Roles:
    if not 2 <= sheet.width <= 4:
        raise InputError(f"{sheet.source} has {sheet.width} columns and no header; {_advice_by_position(sheet, told)}")
    user, item, *others = range(sheet.width)
    others = [column for column in others if not cells.holds_words(sheet, column) or times.holds_times(sheet, column)]
    time = next((column for column in others[:1] if times.holds_times(sheet, column)), None)
    others = [column for column in others if column != time]
    if time is None and len(others) == 2:
        time = others.pop()
    return Roles(user, item, others[0] if others else None, time)


def _advice_by_position(sheet: Sheet, told: Told) -> str:
    """Say which is which, with the likeliest reading as the example."""
    start = int(_counts_the_rows(sheet, 0) and sheet.width > 2)
    item = (
        start + 1
        if sheet.width - start <= 4 or not times.holds_times(sheet, start + 1)
        else likeliest_item(sheet, start)
    )
    others = [column for column in range(start + 1, sheet.width) if column != item]
    time = next((column for column in others if times.holds_times(sheet, column)), None)
    numeric = [column for column in others if column != time and cells.looks_numeric(sheet, column)]
    roles = Roles(start, item, next((one for one in numeric if not cells.is_about(sheet, one, item)), None), time)
    advice = f"say which columns are {','.join(ORDER).upper()}, as in {_advice(sheet, told, roles)}"
    lists = f", or {told.advice(sheet, user=0, item='2-')} if each line is a user and their items"
    return advice + lists * start


def _advice(sheet: Sheet, told: Told, roles: Roles) -> str:
    return told.advice(sheet, user=roles.user, item=roles.item, value=roles.value, time=roles.time)


def _check_positions(sheet: Sheet, told: Told, roles: Roles, train: Ratings | None) -> None:
    """Nothing but their order says what the columns are, so see that they behave like users and items."""
    for column in set(range(sheet.width)) - set(vars(roles).values()):
        if find_event_column(sheet, told, roles.item, [roles.user, roles.item]) != column:
            raise InputError(
                f"{sheet.source} has no header, and column {column + 1} holds words; {_advice_by_position(sheet, told)}"
            )
    swapped = _advice(sheet, told, replace(roles, user=roles.item, item=roles.user))
    if train is not None:
        as_is = cells.share_among(sheet, 0, train.user_ids) + cells.share_among(sheet, 1, train.item_ids)
        turned = cells.share_among(sheet, 1, train.user_ids) + cells.share_among(sheet, 0, train.item_ids)
        if turned > as_is + 0.1 and not _counts_the_rows(sheet, 0):
            raise InputError(f"{sheet.source} has no header, and the item seems to come first; if so, say {swapped}")
        if as_is > 1.8 and not (sheet.width > 2 and cells.never_repeats(sheet, 1)):  # one test item for each user
            return
    if _counts_the_rows(sheet, roles.user):
        raise _only_counts_the_rows(sheet, roles.user, _advice(sheet, told, roles), _advice_by_position(sheet, told))
    counts = np.bincount(cells.distinct(sheet, roles.item)[1])
    once, more_items_than_users = np.mean(counts == 1), len(counts) > len(cells.distinct(sheet, roles.user)[0])
    if train is None and len(sheet) >= cells.MANY_ROWS and once >= MOSTLY_ONCE and more_items_than_users:
        raise InputError(
            f"{sheet.source} has no header, and {once:.0%} of the items in column 2 occur only once; say {swapped} "
            f"if the item comes first, or {_advice(sheet, told, roles)} if the user does"
        )


def _counts_the_rows(sheet: Sheet, column: int) -> bool:
    """Row numbers may be shuffled, or start again where two tables were joined."""
    return cells.never_repeats(sheet, column) or cells.counts_up(sheet, column)


def _only_counts_the_rows(sheet: Sheet, column: int, as_it_is: str, otherwise: str) -> InputError:
    return InputError(
        f"{sheet.source}: column {sheet.name(column)} may count the rows and not name the users; "
        f"{otherwise}. If it does name them, say {as_it_is}"
    )
