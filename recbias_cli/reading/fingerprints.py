"""Ids as 64-bit numbers, for logs with more of them than is worth holding as text.

An id has one fingerprint, as a number and as text. The chance that any two of ten million share one is 1 in 370,000.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.numerics import Array, kernel
from recbias_cli.reading import cells
from recbias_cli.reading.sheet import Column, Sheet, is_packed

MISSING = np.uint64(0)


def fingerprints(sheet: Sheet, column: int, gaps: tuple[str, ...] = ("",)) -> Array:
    """MISSING for an empty cell, or for one of the `gaps` in any letter case."""
    values = sheet.columns[column]
    if not (pa.types.is_integer(values.type) or is_packed(values)):
        values = cells.as_text(sheet, column)
    return np.concatenate([_of_chunk(chunk, gaps) for chunk in getattr(values, "chunks", [values])])


def _of_chunk(chunk: Column, gaps: tuple[str, ...]) -> Array:
    if is_packed(chunk):
        codes = chunk.indices.fill_null(-1) if chunk.null_count else chunk.indices
        return np.asarray(np.append(_of_chunk(chunk.dictionary, gaps), MISSING)[codes.to_numpy()])
    if pa.types.is_integer(chunk.type):
        found = scrambled((chunk.fill_null(0) if chunk.null_count else chunk).to_numpy().astype(np.uint64))
        missing = (
            pc.equal(chunk, -1).fill_null(True)
            if "-1" in gaps and pa.types.is_signed_integer(chunk.type)
            else chunk.is_null()
        )
    else:
        found = of_texts(chunk)
        missing = pc.is_in(pc.ascii_lower(chunk), pa.array([*gaps, None], chunk.type))
    if missing.true_count:
        found[missing.to_numpy(zero_copy_only=False)] = MISSING
    return found


def of_texts(texts: Column | Array) -> Array:
    texts = (texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())).cast(pa.large_string())
    if not len(texts):
        return np.zeros(0, np.uint64)
    _, offsets, letters = texts.buffers()
    starts = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return scrambled(_numbered(starts, np.frombuffer(letters, np.uint8)))


@kernel
def _numbered(starts: Array, letters: Array) -> Array:
    """A whole number's value, also if it ends in `.0`; and the FNV-1a hash of any other text."""
    numbers = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(numbers)):
        text = letters[starts[row] : starts[row + 1]]
        digits = text[1:] if len(text) and text[0] == ord("-") else text
        if len(digits) > 2 and digits[-2] == ord(".") and digits[-1] == ord("0"):
            digits = digits[:-2]
        is_whole = 0 < len(digits) <= 20 and (digits[0] != ord("0") or len(digits) == 1)
        number = np.uint64(0)
        for letter in digits:
            is_whole = is_whole and ord("0") <= letter <= ord("9")
            if not is_whole:
                break
            number = number * np.uint64(10) + np.uint64(letter - ord("0"))
        if not is_whole:
            number = np.uint64(0xCBF29CE484222325)
            for letter in text:
                number = (number ^ np.uint64(letter)) * np.uint64(0x100000001B3)
        elif text[0] == ord("-"):
            number = np.uint64(0) - number
        numbers[row] = number
    return numbers


@kernel
def scrambled(numbers: Array) -> Array:
    """SplitMix64's output function: one to one, and any of its bits are as good as random."""
    mixed = np.empty(len(numbers), np.uint64)
    for row in range(len(numbers)):
        number = numbers[row] + np.uint64(0x9E3779B97F4A7C15)
        number = (number ^ (number >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        number = (number ^ (number >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed[row] = number ^ (number >> np.uint64(31))
    return mixed


def combined(first: Array, second: Array) -> Array:
    """A fingerprint of each pair, in this order."""
    return np.asarray(scrambled(first) ^ second)
