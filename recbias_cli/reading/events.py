"""The rows of a log that are no sign of interest: other kinds of event, and those without a user."""

import re
import shlex
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.messages import InputError, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.header import DIGIT
from recbias_cli.reading.records import is_list
from recbias_cli.reading.sheet import Sheet
from recbias_cli.tabular import names

EVENT = Role("event", [names.EVENT])
MOST_TYPES = 200
NOBODY: tuple[str, ...] = ("null", "none", "nan", "na", "n/a", "#n/a", "<na>", "guest", "anonymous", "unknown", "-")
NOBODY += ("undefined", "(not set)", "00000000-0000-0000-0000-000000000000")  # all in lower case
PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]*([.,]0)?")
BUYING = re.compile("purchas|buy|bought|transaction|order")


def find_event_column(sheet: Sheet, told: Told, item: int, taken: Sequence[int | None]) -> int | None:
    """By its name, or by holding words such as `view` and `purchase` without being a fact about the item."""
    if "event" in told.columns:
        return told.column(sheet, "event")
    if (column := told.find(sheet, EVENT)) not in (None, *taken):
        return column
    for column in (
        column for column in range(sheet.width) if column not in taken and not is_list(sheet.columns[column])
    ):
        likely = sheet.plain_name(column) in names.MAYBE_EVENT or holds_events(sheet, column)
        if likely and len(cells.distinct(sheet, column)[0]) <= MOST_TYPES and not cells.is_about(sheet, column, item):
            return column
    return None


def holds_events(sheet: Sheet, column: int) -> bool:
    """Whether its cells are a word or two such as `view` or `cart_add`."""
    phrases = [re.split(r"[\W_]+", cell.lower()) for cell in set(cells.sample(sheet, column))]
    words = {word for phrase in phrases if len(phrase) <= 3 for word in ("".join(phrase), *phrase)}
    return not words.isdisjoint(names.EVENT_TYPES) or sum([word] in phrases for word in names.EVENT_WORDS) > 1


def choose_events(sheet: Sheet, column: int, wanted: str | None, must_have_all: bool) -> Sheet:
    """The rows of the wanted types. Of several types, recbias does not guess which show interest."""
    spellings, codes = cells.distinct(sheet, column)
    types, of_spelling = np.unique(
        [spelling.strip().casefold().removesuffix(".0") for spelling in spellings], return_inverse=True
    )
    counts = np.bincount(of_spelling[codes], minlength=len(types))
    by_count = np.argsort(-counts, kind="stable")
    summary = ", ".join(f"{types[kind] or '(none)'} {counts[kind]:,}" for kind in by_count[:20])
    found = f"{sheet.source} has the event types {summary} in column {sheet.name(column)}"
    if wanted is None and len(types) > 1:
        usable = [str(types[kind]) for kind in by_count if types[kind] and "," not in types[kind]] or ["all"]
        example = shlex.quote(next(filter(BUYING.search, usable), usable[0]))
        raise InputError(f"{found}; choose those that show interest, as in --events {example}, or say --events all")
    if wanted is None or wanted.casefold() == "all":
        log.info(found)
        return sheet
    chosen = [name.strip().casefold().removesuffix(".0") for name in wanted.split(",")]
    absent = [name for name in chosen if name not in types]
    if absent and (must_have_all or len(absent) == len(chosen)):
        raise InputError(f"{found}, but no {absent[0]!r}; name some of those with --events")
    log.info(found)
    return sheet.without(~np.isin(types, chosen)[of_spelling[codes]], "of other event types")


def without_guests(sheet: Sheet, user: int) -> Sheet:
    guests = are_nobody(sheet, user) | are_minus_one(sheet, user)
    if guests.mean() > 0.5 and cells.never_repeats(sheet.only(~guests), user):
        advice = "each user is named only once, as in a pivot table, so fill the names down"
        raise sheet.error(int(np.argmax(guests)), user, "is not an id", advice)
    return sheet.without(guests, "with no user")


def are_minus_one(sheet: Sheet, column: int) -> Array:
    """It stands for a gap, unless other ids are negative too."""
    ids, codes = cells.distinct(sheet, column)
    negative = pc.starts_with(pa.array(ids, pa.string()), "-").to_numpy(zero_copy_only=False)
    is_gap = len(sheet) >= cells.MANY_ROWS and set(ids[negative]) in ({"-1"}, {"-1.0"})
    return np.asarray(negative[codes]) if is_gap else np.zeros(len(sheet), dtype=bool)


def are_nobody(sheet: Sheet, column: int) -> Array:
    """A word such as NULL stands for nobody only among ids that could not be that word."""
    ids, codes = cells.distinct(sheet, column)
    words = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(ids, pa.string())))
    nobody = {"", "\\n"}
    suspect = pc.is_in(words, pa.array([*NOBODY, *nobody]))
    if not pc.any(suspect).as_py():
        return np.zeros(len(sheet), dtype=bool)
    others = words.filter(pc.invert(suspect)).to_pylist()
    if len(sheet) >= cells.MANY_ROWS and all(map(DIGIT.search, others)):
        nobody |= set(NOBODY) - (set() if all(map(PLAIN_NUMBER.fullmatch, others)) else {"na"})
    return np.asarray(pc.is_in(words, pa.array(nobody)).to_numpy(zero_copy_only=False)[codes])
