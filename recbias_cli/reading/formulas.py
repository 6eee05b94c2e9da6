"""A spreadsheet would run a cell that starts like a formula. Such text is written behind an apostrophe."""

import re

FORMULA = r"'*[-=+@\t\r]"
UNSAFE = re.compile(rf"(?![\w.-]+\Z){FORMULA}")  # without brackets or other signs, a formula can do nothing
GUARD = re.compile(rf"^'(?={FORMULA})")


def guarded(text: str) -> str:
    return f"'{text}" if UNSAFE.match(text) else text


def unguarded(text: str) -> str:
    return GUARD.sub("", text)
