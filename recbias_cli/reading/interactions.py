"""A sheet of ratings, clicks or plays to a `Dataset`."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells, times
from recbias_cli.reading.columns import ITEM, USER, Told, describe
from recbias_cli.reading.events import are_minus_one, choose_events, without_guests
from recbias_cli.reading.log_columns import (
    LogRoles,
    check_for_unnamed_labels,
    check_for_unnamed_ratings,
    find_roles,
    parse_columns,
)
from recbias_cli.reading.records import IN_MEMORY
from recbias_cli.reading.shapes import Known, long_form, without_padding
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import read_sheet
from recbias_cli.reading.values import Scale, Values, off_the_scale, read_values, tally
from recbias_cli.settings import DataSource, Feedback, Zeros
from recbias_cli.tabular import names


@dataclass(frozen=True)
class Reading:
    """What the user says about a file where it is not plain."""

    columns: str | None = None
    feedback: Feedback | None = None
    zeros: Zeros | None = None
    scale: Scale | None = None
    events: str | None = None
    by_time: bool = False  # the data will be split by time, so a count must not include later repeats
    keep_repeats: bool = False  # they will be merged after the split


def totals_of(rows: Ratings, merged: Ratings, reading: Reading) -> Array | None:
    """`Dataset.totals` for these rows."""
    left_out = reading.by_time and not reading.keep_repeats and rows.implicit and rows.times is not None
    return rows.merged().values if left_out and len(merged) < len(rows) else None


def read_log(source: DataSource, reading: Reading | None = None) -> Dataset:
    reading = reading or Reading()
    told = parse_columns("--columns", reading.columns)
    found = log_from(read_sheet(source, told.header_names(USER, ITEM)), told, reading)
    if sparse.issparse(source):  # each of its columns is an item, with or without a rating
        catalogue = np.arange(source.shape[1]).astype(str).astype(object)  # type: ignore[union-attr]
        return replace(found, log=found.log.with_ids(found.log.user_ids, catalogue))
    return found


def read_test(source: DataSource, train: Dataset, reading: Reading, columns: str | None = None) -> Dataset:
    """A test file, read as the training data was unless `columns` says otherwise.

    For a file without a rating column that goes with ratings, the values are NaN.
    """
    of_test = parse_columns("--test-columns", columns)
    shared = parse_columns("--columns", reading.columns)
    named = replace(of_test, columns={**shared.columns, **train.column_names, **of_test.columns})
    sheet = read_sheet(source, named.header_names(USER, ITEM))
    feedback: Feedback = "implicit" if train.log.implicit else "ratings"
    told = _test_columns(sheet, of_test, shared, train)
    if "value" not in of_test.columns and "value" not in shared.columns:
        check_for_unnamed_labels(sheet, told, train.header)
    return log_from(sheet, told, replace(reading, feedback=feedback), train.log)


def _test_columns(sheet: Sheet, of_test: Told, shared: Told, train: Dataset) -> Told:
    """The data set's column names count where the test file has them, and its column numbers where it has no names."""
    if of_test.columns:
        return of_test
    if sheet.header and sheet.header[:2] == ["key", "items"]:  # a dictionary of lists
        return replace(of_test, columns={"user": "key"})
    if sheet.header is not None and USER.candidates(sheet) and ITEM.candidates(sheet):
        by_name = {role: name for role, name in shared.columns.items() if not name.isdecimal()}
        return of_test.preferring(sheet, {**by_name, **train.column_names})
    if sheet.header is None and train.is_listed and sheet.width > 2 and cells.never_repeats(sheet, 0, fewest=2):
        return replace(of_test, columns={"user": "1", "item": "2-"})
    return of_test.preferring(sheet, {**shared.columns, **train.column_names})


def log_from(sheet: Sheet, told: Told, reading: Reading, train: Ratings | None = None) -> Dataset:
    """`train` is the data that a test file goes with."""
    sheet, told = long_form(sheet, told, ITEM, None if train is None else Known(train.user_ids, train.item_ids))
    roles, time_question = find_roles(sheet, told, train)
    if roles.event is not None:
        sheet = choose_events(sheet, roles.event, reading.events, must_have_all=train is None)
    sheet = without_guests(sheet, roles.user)
    sheet = sheet.without(cells.are_empty(sheet, roles.item), "with no item")
    known_items = () if train is None else train.item_ids
    if sheet.listed:
        sheet = without_padding(sheet, roles.item, known_items)
    elif "-1" not in known_items:
        sheet = sheet.without(are_minus_one(sheet, roles.item), "with no item")
    if train is not None and roles.value is not None and _only_says_relevant(sheet, roles.value, train):
        sheet = sheet.without(cells.numbers(sheet, roles.value) <= 0, "judged not relevant")
        roles = replace(roles, value=None)
        told = replace(told, columns={**told.columns, "value": ""})
    values = _values(sheet, told, roles, reading, train)
    sheet = values.sheet
    user_ids, users = cells.ids(sheet, roles.user, None if train is None else train.user_ids)
    item_ids, items = cells.ids(sheet, roles.item, None if train is None else train.item_ids)
    rows = Ratings(user_ids, item_ids, users, items, values.numbers, _levels(values, reading.scale))
    rows = _with_times(rows, sheet, told, roles.time, time_question)
    found = Dataset(
        sheet.source,
        rows,
        integer_ids=_integer_ids(sheet, roles),
        is_user_log=True,
        column_names=_column_names(sheet, roles),
        header=tuple(sheet.header or ()),
        has_events=roles.event is not None,
        is_listed=sheet.listed,
    )
    source = sheet.source
    how = describe(sheet, vars(roles))
    emptied = replace(sheet, columns=[], lines=np.arange(0))
    del sheet, values  # sorting needs the room
    pa.default_memory_pool().release_unused()

    rows = rows.in_order()
    data = rows.merged(first_only=reading.by_time)
    if len(data) < len(rows) and not reading.keep_repeats:
        log.warning(f"{source}: {counted(len(rows) - len(data), 'repeat')} of a user and item, {_rule(rows, reading)}")
    kind = "implicit feedback" if data.implicit else "ratings from {:g} to {:g}".format(*data.scale)
    size = f"{counted(len(data), 'pair')}, {counted(data.n_users, 'user')}, {counted(data.n_items, 'item')}"
    log.info(emptied.account(len(rows), f"({how}) as {kind}: {size}"))
    data = rows if reading.keep_repeats else data
    if roles.value is None and train is not None and not train.implicit:
        data = replace(data, values=np.full(len(data), np.nan))
    return replace(found, log=data, totals=totals_of(rows, data, reading))


def _only_says_relevant(sheet: Sheet, column: int, train: Ratings) -> bool:
    """Whether a test file's values are judgements such as 0 and 1, and not on the data's scale."""
    name = sheet.plain_name(column)
    if name in (*names.RATING, *names.AMOUNT * train.implicit, "score", "") or cells.are_empty(sheet, column).any():
        return False
    highest = cells.numbers(sheet, column).max()
    if name in names.RELEVANCE:
        return bool(train.implicit or highest < train.top_fifth)
    return bool(highest == 1 and (train.scale[1] > 1 or (train.implicit and name not in names.ANY_VALUE)))


def _values(sheet: Sheet, told: Told, roles: LogRoles, reading: Reading, train: Ratings | None) -> Values:
    if roles.value is None:
        if reading.feedback == "ratings" and train is None:
            advice = f"; name it, as in {told.advice(sheet, value='NAME')}" * (sheet.width > 2)
            raise InputError(f"{sheet.source} has no column of ratings{advice}")
        if reading.feedback != "implicit" and "value" not in told.columns:
            check_for_unnamed_ratings(sheet, told, roles)
        return Values(sheet, np.ones(len(sheet)), "implicit")
    if not reading.scale and (blank := cells.are_empty(sheet, roles.value)).any():
        advice = f"fill it in, or say {told.advice(sheet, value=None)} to ignore that column"
        advice += "" if sheet.plain_name(roles.value) in names.AMOUNT else ", or give --scale to leave such rows out"
        raise sheet.error(int(np.argmax(blank)), roles.value, "is not a number", advice)
    values = read_values(sheet, roles.value, reading.feedback, reading.zeros, reading.scale)
    if train is not None:
        _compare_with_training(values, roles.value, train)
    return values


def _compare_with_training(test: Values, column: int, train: Ratings) -> None:
    source = test.sheet.source
    low, high = train.scale
    if train.implicit:
        if test.sheet.plain_name(column) in names.RATING:
            log.warning(f"{source} has ratings, but the data is implicit: all are relevant unless --relevant is given")
    elif test.numbers.max() - high > high - low > 0 or low - test.numbers.min() > high - low > 0:
        raise off_the_scale(test.sheet, column, test.numbers, train.scale)
    elif test.numbers.min() < low or test.numbers.max() > high:
        log.warning(f"{source} has ratings outside the data's scale of {low:g} to {high:g}")


def _levels(values: Values, scale: Scale | None) -> Array | None:
    return None if values.feedback == "implicit" else np.union1d(tally(values.numbers)[0], scale or ())


def _with_times(rows: Ratings, sheet: Sheet, told: Told, column: int | None, question: str | None) -> Ratings:
    try:
        if question:
            raise times.UnusableTimes(question)
        if column is None:
            return rows
        moments = times.read_times(sheet, column)
    except times.UnusableTimes as error:
        repeats = not rows.implicit and len(np.unique(rows.pairs)) < len(rows)
        if repeats and (column is None or not cells.are_empty(sheet, column).all()):
            raise  # the dates decide which of two ratings stays
        return replace(rows, no_times=str(error))
    except InputError as error:
        raise InputError(f"{error}, or ignore the times with {told.advice(sheet, time=None)}") from None
    if moments.min() == moments.max():
        return replace(rows, no_times=f"all times in {sheet.source} are the same")
    return replace(rows, times=moments)


def _column_names(sheet: Sheet, roles: LogRoles) -> dict[str, str]:
    header = sheet.header or []
    found = {role: header[column] for role, column in vars(roles).items() if header and column is not None}
    return {role: name for role, name in found.items() if name and not name.isdecimal()}


def _integer_ids(sheet: Sheet, roles: LogRoles) -> frozenset[str]:
    columns = {"user": roles.user, "item": roles.item} if sheet.layout.startswith(IN_MEMORY) else {}
    first_cells = {role: sheet.columns[column][0].as_py() for role, column in columns.items()}
    return frozenset(role for role, cell in first_cells.items() if isinstance(cell, int | float))


def _rule(rows: Ratings, reading: Reading) -> str:
    if rows.implicit:
        return "the first kept" if reading.by_time and rows.times is not None else "added up"
    return "averaged" if rows.times is None else "the latest kept"
