"""The rows of a log that are no sign of interest: other kinds of event, and those without a user."""

import re
import shlex
from collections.abc import Sequence

import numpy as np

from recbias_cli.messages import InputError, log
from recbias_cli.reading import cells, names
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.header import DIGIT
from recbias_cli.reading.names import plain
from recbias_cli.reading.sheet import Sheet

EVENT = Role("event", [names.EVENT])
MOST_TYPES = 200
NOBODY = ("null", "none", "nan", "na", "n/a", "#n/a", "<na>", "guest", "anonymous", "unknown", "-")  # in lower case
PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]*([.,]0)?")
BUYING = re.compile("purchas|buy|bought|transaction|order")


def find_event_column(sheet: Sheet, told: Told, item: int, taken: Sequence[int | None]) -> int | None:
    """By its name, or by holding words such as `view` and `purchase` without being a fact about the item."""
    if "event" in told.columns:
        return told.column(sheet, "event")
    if (column := told.find(sheet, EVENT)) not in (None, *taken):
        return column
    for column in (column for column in range(sheet.width) if column not in taken):
        words = {plain(cell) for cell in cells.sample(sheet, column)}
        likely = sheet.plain_name(column) in names.MAYBE_EVENT or not words.isdisjoint(names.EVENT_TYPES)
        if likely and len(cells.distinct(sheet, column)[0]) <= MOST_TYPES and not cells.is_about(sheet, column, item):
            return column
    return None


def choose_events(sheet: Sheet, column: int, wanted: str | None, must_have_all: bool) -> Sheet:
    """The rows of the wanted types. Of several types, recbias does not guess which show interest."""
    spellings, codes = cells.distinct(sheet, column)
    types, of_spelling = np.unique([spelling.strip().casefold() for spelling in spellings], return_inverse=True)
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
    chosen = [name.strip().casefold() for name in wanted.split(",")]
    absent = [name for name in chosen if name not in types]
    if absent and (must_have_all or len(absent) == len(chosen)):
        raise InputError(f"{found}, but no {absent[0]!r}; name some of those with --events")
    log.info(found)
    return sheet.without(~np.isin(types, chosen)[of_spelling[codes]], "of other event types")


def without_guests(sheet: Sheet, user: int) -> Sheet:
    """A word such as NULL stands for nobody only among ids that could not be that word."""
    ids, codes = cells.distinct(sheet, user)
    words = [name.strip().lower() for name in ids.tolist()]
    others = [word for word in words if word not in (*NOBODY, "", "\\n")]
    nobody = {"", "\\n"}
    if len(others) < len(words) and len(sheet) >= cells.MANY_ROWS and all(map(DIGIT.search, others)):
        nobody |= set(NOBODY) - (set() if all(map(PLAIN_NUMBER.fullmatch, others)) else {"na"})
    return sheet.without(np.array([word in nobody for word in words])[codes], "with no user")
