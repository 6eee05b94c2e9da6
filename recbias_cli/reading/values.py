"""What a column of numbers means: ratings or counts, and which of its values are neither."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError, counted
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.sheet import Sheet
from recbias_cli.settings import Feedback, Zeros
from recbias_cli.tabular import names

SHORT_SCALE = 13  # the longest scale in common use: school grades from F to A+
LONGEST_SCALE = 100
RARE = 0.05  # a share of the rows
CLIFF = 50  # how many times rarer than the level below it a top level must be to be a slip

Scale = tuple[float, float]


@dataclass(frozen=True)
class Values:
    sheet: Sheet  # without the rows that have no real value
    numbers: Array
    feedback: Feedback

    def without(self, rows: Array, reason: str) -> "Values":
        return Values(self.sheet.without(rows, reason), self.numbers[~rows], self.feedback) if rows.any() else self


def read_values(
    sheet: Sheet, column: int, feedback: Feedback | None, zeros: Zeros | None, scale: Scale | None
) -> Values:
    """The arguments are what the user said. Where that is needed and missing, they are asked."""
    name = sheet.plain_name(column)
    if scale:
        sheet = sheet.without(cells.are_empty(sheet, column), "with no value")
    numbers = cells.numbers(sheet, column, counts=name in names.COUNT)
    if scale:
        values = Values(sheet, numbers, feedback or ("implicit" if name in names.AMOUNT else "ratings"))
        values = values.without((numbers < scale[0]) | (numbers > scale[1]), "off the scale")
        return values if zeros != "drop" else values.without(values.numbers == 0, "with the value 0")
    if feedback == "ratings" or (feedback is None and name not in names.AMOUNT):
        _check_for_strays(sheet, column, numbers, surely_ratings=feedback == "ratings" or name in names.RATING)
    values = Values(sheet, numbers, feedback or _feedback(sheet, column, numbers))
    if values.feedback == "implicit" and numbers.min() < 0:
        if name in (*names.RATING, *names.AMOUNT) and name not in names.BOUGHT:
            advice = "correct that line or, for ratings, say --feedback ratings"
            raise sheet.error(int(np.argmax(numbers < 0)), column, "is not a count", advice)
        values = values.without(numbers < 0, "with a negative amount (returns)")
    return _without_blanks(values, column, zeros)


def tally(numbers: Array) -> tuple[Array, Array]:
    """The different numbers, ascending, and how often each occurs."""
    levels, counts = (part.to_numpy() for part in pc.value_counts(pa.array(numbers)).flatten())
    order = np.argsort(levels)
    return levels[order], counts[order]


def _mostly_ones(numbers: Array) -> bool:
    levels, counts = tally(numbers[numbers != 0])
    return bool(len(levels) and levels[counts.argmax()] == 1 and (levels == np.round(levels)).all())


def _feedback(sheet: Sheet, column: int, numbers: Array) -> Feedback:
    name = sheet.plain_name(column)
    low = numbers.min()
    high = numbers.max()
    could_be_counts = low >= 0 and bool((numbers == np.round(numbers)).all())
    if name in names.AMOUNT or (could_be_counts and high == 1):
        return "implicit"
    if name in names.RATING and high <= LONGEST_SCALE:
        return "ratings"
    if name not in names.RATING and could_be_counts and high > LONGEST_SCALE:
        return "implicit"
    if 1 < high <= SHORT_SCALE and not _mostly_ones(numbers):
        return "ratings"
    raise InputError(
        f"{sheet.source}: column {sheet.name(column)} ({low:g} to {high:g}) may hold ratings or counts; "
        "say --feedback ratings or --feedback implicit"
    )


def _check_for_strays(sheet: Sheet, column: int, numbers: Array, surely_ratings: bool) -> None:
    low, high = _likely_scale(numbers)
    stray = (numbers < low) | (numbers > high)
    if stray.any() and (surely_ratings or (high <= SHORT_SCALE and not _mostly_ones(numbers))):
        raise off_the_scale(sheet, column, numbers, (low, high), may_be_counts=not surely_ratings)


def off_the_scale(sheet: Sheet, column: int, numbers: Array, scale: Scale, may_be_counts: bool = False) -> InputError:
    low, high = scale
    stray = (numbers < low) | (numbers > high)
    lowest_real = numbers[~stray & (numbers > 0)].min(initial=high) if low == 0 else low  # a 0 is settled apart
    wider = f"--scale={min(low, numbers.min()):g},{max(high, numbers.max()):g}"
    advice = (
        f"correct it, or say --scale={lowest_real:g},{high:g} to leave out the {counted(int(stray.sum()), 'row')} "
        f"off that scale, or {'--feedback implicit' if may_be_counts else wider} if the values are real"
    )
    return sheet.error(int(np.argmax(stray)), column, f"lies far off the other ratings, {low:g} to {high:g}", advice)


def _likely_scale(numbers: Array) -> Scale:
    """The range of the ratings without typing slips and codes such as 99."""
    levels, counts = tally(numbers)
    while len(levels) > 2:
        cut = int(np.diff(levels).argmax()) + 1
        lower = slice(0, cut)
        upper = slice(cut, len(levels))
        gap = levels[cut] - levels[cut - 1]
        if _is_the_scale(levels, counts, lower, gap):
            levels = levels[lower]
            counts = counts[lower]
        elif _is_the_scale(levels, counts, upper, gap):
            levels = levels[upper]
            counts = counts[upper]
        else:
            break
    above = counts.sum() - np.cumsum(counts)
    cliffs = np.flatnonzero(counts > CLIFF * above)  # the top level is always one
    return float(levels[0]), float(levels[next((at for at in cliffs if at >= 2), -1)])


def _is_the_scale(levels: Array, counts: Array, side: slice, gap: float) -> bool:
    """Whether the levels beyond a gap that is wider than this side are rare, or only a code or two."""
    count = len(levels[side])
    if not 0 < np.ptp(levels[side]) * (1 if counts.sum() >= cells.MANY_ROWS else 3) <= gap:
        return False
    return bool(counts[side].sum() >= (1 - RARE) * counts.sum() or (count >= 3 and len(levels) - count <= 2))


def _without_blanks(values: Values, column: int, zeros: Zeros | None) -> Values:
    """Settle what a value of 0, or a -1 below a positive scale, means."""
    sheet = values.sheet
    numbers = values.numbers
    lowest = numbers.min()
    blank = numbers == lowest
    stands_apart = lowest == -1 and not blank.all() and numbers[~blank].min() > 0 and numbers.max() > 1
    if lowest != 0 and not stands_apart:  # in a scale such as -10 to 10, both are ratings
        return values
    if zeros is None and sheet.plain_name(column) not in names.AMOUNT:
        meaning = "unrated" if values.feedback == "ratings" else "no interaction"
        raise InputError(
            f"{sheet.source}: {blank.sum():,} of {len(numbers):,} values in column {sheet.name(column)} are "
            f"{lowest:g}, which may mean '{meaning}'; say --zeros drop or --zeros keep"
        )
    if zeros == "keep":
        return values if values.feedback == "ratings" else Values(sheet, np.where(blank, 1, numbers), "implicit")
    if blank.all():
        raise InputError(f"{sheet.source}: every value is 0; to count each row, say --feedback implicit --zeros keep")
    return values.without(blank, f"with the value {lowest:g}")
