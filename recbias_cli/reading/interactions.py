"""A sheet of ratings, clicks or plays to `Ratings`."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import AMOUNT, COUNT, RATING, Roles, interaction_roles, known_names
from recbias_cli.reading.sheet import Sheet, plain
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import Feedback, Source, Zeros

SHORT_SCALE = 13  # the longest scale in common use, Yahoo's
LONGEST_SCALE = 100


@dataclass(frozen=True)
class Reading:
    """What the user says about a file where it is not plain."""

    columns: str | None = None
    feedback: Feedback | None = None
    zeros: Zeros | None = None
    by_time: bool = False  # the data will be split by time, so a count must not include later repeats


def read_ratings(source: Source, reading: Reading | None = None) -> Ratings:
    reading = reading or Reading()
    return ratings_from(read_sheet(source, known_names(reading.columns)), reading)


def read_test(source: Source, train: Ratings, reading: Reading) -> Ratings:
    """A test file, read as the training data was. Without a rating column its values are NaN."""
    sheet = read_sheet(source, known_names(reading.columns))
    if (column := interaction_roles(sheet, reading.columns).value) is None:
        pairs = ratings_from(sheet, replace(reading, feedback="implicit" if train.implicit else None, zeros=None))
        return pairs if train.implicit else replace(pairs, values=np.full(len(pairs), np.nan))
    if train.implicit and _value_name(sheet, column) in RATING and not reading.feedback:
        log.warning(
            f"{sheet.source} has ratings, but the data is implicit: all are relevant unless --relevant is given"
        )
    test = ratings_from(sheet, replace(reading, feedback="implicit" if train.implicit else "ratings"))
    if test.scale[0] < train.scale[0] or test.scale[1] > train.scale[1]:
        log.warning("{} has ratings outside the data's scale of {:g} to {:g}".format(sheet.source, *train.scale))
    return test


def ratings_from(sheet: Sheet, reading: Reading) -> Ratings:
    roles = interaction_roles(sheet, reading.columns)
    (user_ids, users), (item_ids, items) = cells.ids(sheet, roles.user), cells.ids(sheet, roles.item)
    values = np.ones(len(users))
    if roles.value is not None:
        values = cells.numbers(sheet, roles.value, counts=_value_name(sheet, roles.value) in COUNT)
    feedback = _feedback(sheet, roles, values, reading)
    rows = _with_times(Ratings(user_ids, item_ids, users, items, values), sheet, roles.time, feedback)
    if roles.value is not None:
        rows = _without_blanks(rows, sheet, roles.value, feedback, reading.zeros)
    if feedback == "ratings":
        rows = replace(rows, levels=np.unique(rows.values))
    source, how = sheet.source, f"{sheet.layout}; {roles.describe(sheet)}"
    del sheet, users, items, values  # sorting needs the room
    pa.default_memory_pool().release_unused()
    rows = rows.select(np.argsort(rows.pairs))
    data = _merged(rows, source, reading.by_time)
    kind = "implicit feedback" if data.implicit else "ratings from {:g} to {:g}".format(*data.scale)
    size = f"{counted(len(data), 'pair')}, {counted(data.n_users, 'user')}, {counted(data.n_items, 'item')}"
    log.info(f"Read {source} ({how}) as {kind}: {size}")
    return data


def _with_times(rows: Ratings, sheet: Sheet, column: int | None, feedback: Feedback) -> Ratings:
    if column is None:
        return rows
    try:
        times = cells.times(sheet, column)
    except cells.UnusableTimes as error:
        repeats = feedback == "ratings" and len(np.unique(rows.pairs)) < len(rows)
        if repeats and any(cells.distinct(sheet, column)[0]):
            raise  # the dates decide which of two ratings stays
        return replace(rows, no_times=str(error))
    if times.min() == times.max():
        return replace(rows, no_times=f"all times in {sheet.source} are the same")
    return replace(rows, times=times)


def _value_name(sheet: Sheet, column: int) -> str:
    return plain(sheet.header[column]) if sheet.header else ""


def _feedback(sheet: Sheet, roles: Roles, values: Array, reading: Reading) -> Feedback:
    """Whether the values are ratings or counts. Where they may be either, the user must say."""
    if roles.value is None:
        if reading.feedback == "ratings" or reading.zeros:
            raise InputError(
                f"{sheet.source} has no column of ratings or counts; name it with --columns USER,ITEM,RATING"
            )
        if not reading.feedback and not reading.columns:
            _check_for_unnamed_ratings(sheet, roles)
        return "implicit"
    if reading.feedback:
        return reading.feedback
    name, low, high = _value_name(sheet, roles.value), values.min(), values.max()
    whole = bool((values == np.round(values)).all())
    if name in AMOUNT or (whole and low >= 0 and high == 1):
        return "implicit"
    if name in RATING and high <= LONGEST_SCALE:
        return "ratings"
    if name not in RATING and whole and low >= 0 and high > LONGEST_SCALE:
        return "implicit"
    mostly_ones = (
        whole and low >= 0 and high <= SHORT_SCALE and np.bincount(values.astype(int), minlength=2)[1:].argmax() == 0
    )
    if 1 < high <= SHORT_SCALE and not mostly_ones:
        return "ratings"
    raise InputError(
        f"{sheet.source}: column {sheet.name(roles.value)} ({low:g} to {high:g}) may hold ratings or counts; "
        "say --feedback ratings or --feedback implicit"
    )


def _check_for_unnamed_ratings(sheet: Sheet, roles: Roles) -> None:
    for column in sorted(set(range(len(sheet.columns))) - set(vars(roles).values())):
        if cells.looks_numeric(sheet, column) and 1 < len(cells.distinct(sheet, column)[0]) <= LONGEST_SCALE:
            raise InputError(
                f"{sheet.source}: column {sheet.name(column)} may hold ratings; name it with "
                "--columns USER,ITEM,RATING, or ignore it with --feedback implicit"
            )


def _without_blanks(rows: Ratings, sheet: Sheet, column: int, feedback: Feedback, zeros: Zeros | None) -> Ratings:
    """Settle what a value of 0, or a -1 below a positive scale, means."""
    values = rows.values
    if feedback == "implicit" and values.min() < 0:
        raise sheet.error(int(np.argmax(values < 0)), column, "is not a count; for ratings, say --feedback ratings")
    blank = values == (lowest := values.min())
    stands_apart = lowest == -1 and not blank.all() and values[~blank].min() > 0 and values.max() > 1
    if lowest != 0 and not stands_apart:  # in a scale such as -10 to 10, both are ratings
        return rows
    if zeros is None and _value_name(sheet, column) not in AMOUNT:
        meaning = "unrated" if feedback == "ratings" else "no interaction"
        raise InputError(
            f"{sheet.source}: {blank.sum():,} of {len(values):,} values in column {sheet.name(column)} are {lowest:g}, "
            f"which may mean '{meaning}'; say --zeros drop or --zeros keep"
        )
    if zeros == "keep":
        return rows if feedback == "ratings" else replace(rows, values=np.where(blank, 1, values))
    if blank.all():
        raise InputError(f"{sheet.source}: every value is 0; to count each row, say --feedback implicit --zeros keep")
    log.warning(f"{sheet.source}: dropped {counted(int(blank.sum()), 'row')} with the value {lowest:g}")
    return rows.select(~blank).compact()


def _merged(rows: Ratings, source: str, by_time: bool) -> Ratings:
    """One value per pair of sorted rows: counts add up, and the latest rating (or the mean of those) stays."""
    first = np.diff(rows.pairs, prepend=-1) > 0
    if first.all():
        return rows
    starts, pair = np.flatnonzero(first), np.cumsum(first) - 1
    times, counts = None, np.ones(len(rows), dtype=bool)
    if rows.times is not None:  # an interaction dates from its first time, a rating from its last
        times = (np.minimum if rows.implicit else np.maximum).reduceat(rows.times, starts)
        counts = counts if rows.implicit and not by_time else rows.times == times[pair]
    values = np.bincount(pair, rows.values * counts) / (1 if rows.implicit else np.bincount(pair, counts))
    if rows.implicit:
        rule = "the first kept" if by_time else "added up"
    else:
        rule = "averaged" if times is None else "the latest kept"
    log.warning(f"{source}: {counted(len(rows) - len(starts), 'repeat')} of a user and item, {rule}")
    return replace(rows.select(starts), values=np.round(values, 10), times=times)
