"""What recbias tells its user: errors, notes, and the words in them."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger("recbias")
RESUME = "Finished tasks are cached: the same command resumes"
SHRINK = "shrink the data with --min-item, --min-user or --sample-users"


class RecbiasError(Exception):
    """The work failed. The message is one line for the user."""

    status = 1


class InputError(RecbiasError):
    """The input or an option is wrong."""

    status = 2


class Inapplicable(InputError):
    """The request is sound, but this data cannot support it."""


class ModelError(RecbiasError):
    """One model failed or diverged; the others can go on."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = list(choices)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    return InputError(f"unknown {kind} {name!r}; " + (f"choose from {', '.join(names)}" if names else "it has none"))


@contextmanager
def recording_warnings(into: list[str]) -> Iterator[None]:
    def record(entry: logging.LogRecord) -> bool:
        if entry.levelno >= logging.WARNING:
            into.append(entry.getMessage())
        return True

    log.addFilter(record)
    try:
        yield
    finally:
        log.removeFilter(record)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def too_large(file: object, limit: int) -> InputError:
    return InputError(f"{file} holds more than {gigabytes(limit)}, the limit for one file; sample it first")


def one_line(message: str) -> str:
    return "".join(character if character.isprintable() else " " for character in message)
