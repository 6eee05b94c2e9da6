"""The columns of a log of ratings, clicks or plays, and checks that they are what they were taken for."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError
from recbias_cli.reading import cells, times
from recbias_cli.reading.columns import ITEM, USER, Role, Told, shown
from recbias_cli.reading.events import EVENT, find_event_column, holds_events
from recbias_cli.reading.records import is_list
from recbias_cli.reading.shapes import Known, ask_for_ids, has_item_first
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.values import LONGEST_SCALE
from recbias_cli.tabular import names
from recbias_cli.tabular.spellings import TRUTH, is_id_name

ORDER = ("user", "item", "value", "time")
VALUE = Role("value", [["rating"], [*names.RATING, *names.AMOUNT, "score"], [*names.RELEVANCE, *names.ANY_VALUE]])
TIME = Role("time", [["timestamp"], names.TIME], times.same_moments)
RATING_WORD = re.compile("rating|score|star|grade|vote|eventvalue")
WORDED_RATING = re.compile(r"[0-9.,]+ ?(stars?|(/|out of) ?(5|10)( stars)?)", re.IGNORECASE)
MOSTLY_ONCE = 0.7  # of the items; in the sparsest public logs it is 0.6


@dataclass(frozen=True)
class LogRoles:
    user: int
    item: int
    value: int | None = None
    time: int | None = None
    event: int | None = None


def parse_columns(option: str, text: str | None) -> Told:
    return Told.parse(option, text, ORDER, more=["event"])


def find_roles(sheet: Sheet, told: Told, train: Ratings | None) -> tuple[LogRoles, str | None]:
    """The roles, and the question to ask if the times are needed. `train` is the data that a test file goes with."""
    user = told.find(sheet, USER)
    item = told.find(sheet, ITEM)
    question = None
    if sheet.header is None and user is None and item is None and 2 <= sheet.width <= len(ORDER):
        roles = _by_position(sheet)
        _check_positions(sheet, told, roles, train)
        value = told.column(sheet, "value") if "value" in told.columns else roles.value
        roles = replace(roles, value=value, time=told.column(sheet, "time") if "time" in told.columns else roles.time)
    elif user is None or item is None or user == item:
        raise ask_for_ids(sheet, told, user, item)
    else:
        value = told.find(sheet, VALUE)
        if value is not None and "value" not in told.columns and holds_events(sheet, value):  # such as like, dislike
            value = None
        try:
            time = told.find(sheet, TIME)
        except InputError as error:
            if "time" in told.columns:
                raise
            time = None
            question = str(error)
        roles = LogRoles(user, item, None if value == item else value, time)
        unchecked = train is None and "user" not in told.columns
        if unchecked and cells.counts_up(sheet, user) and cells.never_repeats(sheet, user):
            raise told.ask(sheet, f"column {sheet.name(user)} may count the rows. Which holds the user?", "user")
    event = find_event_column(sheet, told, roles.item, [roles.user, roles.item, roles.value, roles.time])
    return replace(roles, event=event), question


def check_for_unnamed_ratings(sheet: Sheet, told: Told, roles: LogRoles) -> None:
    """A log without a value column may have its ratings under an unusual name."""
    for column in sorted(set(range(sheet.width)) - set(vars(roles).values())):
        if sheet.header and (is_id_name(sheet.header[column]) or cells.is_row_number(sheet, column)):
            continue
        ignore = f"{told.advice(sheet, value=None)} to ignore it"
        first = cells.sample(sheet, column)
        if first and all(map(WORDED_RATING.fullmatch, first)):
            raise InputError(
                f"{sheet.source}: {shown(sheet, [column])} may hold ratings; make them numbers, or say {ignore}"
            )
        if is_list(sheet.columns[column]) or (first and not cells.are_numbers(first)):
            continue
        levels = [level for level in cells.distinct(sheet, column)[0][: 2 * LONGEST_SCALE] if level]
        is_short = len(levels) <= LONGEST_SCALE or RATING_WORD.search(sheet.plain_name(column))
        if len(levels) < 2 or not is_short or not cells.are_numbers(levels):
            continue
        if not (cells.is_about(sheet, column, roles.item) or cells.is_about(sheet, column, roles.user)):
            use = f"{told.advice(sheet, value=column)} if it does"
            raise InputError(f"{sheet.source}: {shown(sheet, [column])} may hold ratings; say {use}, or {ignore}")


def check_for_unnamed_labels(sheet: Sheet, told: Told, in_training: Collection[str]) -> None:
    """A flag that only the test file has may tell its relevant pairs from sampled ones."""
    value = next(iter(VALUE.candidates(sheet)), None)
    if value is not None and sheet.plain_name(value) not in names.AMOUNT:
        return
    taken = [column for role in (USER, ITEM, VALUE, EVENT, TIME) for column in role.candidates(sheet)]
    taken += [column for role in told.columns for column in sheet.named([names.plain(told.columns[role])])]
    for column, name in enumerate(sheet.header or ()):
        if name in in_training or column in taken or cells.is_row_number(sheet, column):
            continue
        spellings = {text.lower().removesuffix(".0") for text in cells.sample(sheet, column)}
        if {TRUTH.get(text, text) for text in spellings} <= {"0", "1", "-1"} and len(
            cells.distinct(sheet, column)[0]
        ) == 2:
            use = f"{told.advice(sheet, value=column)} if it does, or {told.advice(sheet, value=value)} to ignore it"
            raise InputError(f"{sheet.source}: {shown(sheet, [column])} may say which pairs are relevant; say {use}")


def _by_position(sheet: Sheet) -> LogRoles:
    user, item, *others = range(sheet.width)
    others = [column for column in others if not cells.holds_words(sheet, column) or times.holds_times(sheet, column)]
    time = next((column for column in others[:1] if times.holds_times(sheet, column)), None)
    others = [column for column in others if column != time]
    if time is None and len(others) == 2:
        time = others.pop()
    return LogRoles(user, item, others[0] if others else None, time)


def _check_positions(sheet: Sheet, told: Told, roles: LogRoles, train: Ratings | None) -> None:
    """Nothing but their order says what the columns are, so see that they behave like users and items."""

    def doubt(reason: str) -> InputError:
        return ask_for_ids(sheet, told, reason=f"it has no header, and {reason}")

    for column in set(range(sheet.width)) - set(vars(roles).values()):
        if find_event_column(sheet, told, roles.item, [roles.user, roles.item]) != column:
            raise doubt(f"column {column + 1} holds words")
    if train is not None:
        if has_item_first(sheet, Known(train.user_ids, train.item_ids)):
            raise doubt("the item seems to come first")
        known = cells.share_among(sheet, 0, train.user_ids) + cells.share_among(sheet, 1, train.item_ids)
        if known > 1.8 and not (sheet.width > 2 and cells.never_repeats(sheet, 1)):  # one test item for each user
            return
    if cells.never_repeats(sheet, 0) or cells.counts_up(sheet, 0):  # shuffled, or starting again in a second table
        raise doubt("column 1 may count the rows")
    counts = np.bincount(cells.distinct(sheet, roles.item)[1])
    once = np.mean(counts == 1)
    more_items_than_users = len(counts) > len(cells.distinct(sheet, roles.user)[0])
    if train is None and len(sheet) >= cells.MANY_ROWS and once >= MOSTLY_ONCE and more_items_than_users:
        raise doubt(f"{once:.0%} of the ids in column 2 occur only once, so the item may come first")
