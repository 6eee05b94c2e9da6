"""The columns of a file that has a row, or several, for each item or user."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.dataset import Attributes
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.records import is_list
from recbias_cli.reading.sheet import Sheet


def attributes_from(sheet: Sheet, key: int, ids: Array, rows: Array) -> Attributes:
    """Every column but the key, by its name or else its number. `rows` says whose each row is."""
    columns = {}
    for column in range(sheet.width):
        name = sheet.header[column] if sheet.header and sheet.header[column] else str(column + 1)
        try:
            if column != key:
                columns[name] = gathered(sheet, [column], rows, len(ids), "|")
        except InputError:  # such as a picture, or lists of lists
            continue
    return Attributes(ids, columns)


def gathered(sheet: Sheet, columns: list[int], rows: Array, count: int, separator: str) -> Array:
    """For each of `count` ids, the different texts that its rows have in these columns."""
    texts = [_tidy_texts(sheet, column) for column in columns]
    if len(rows) == count and len(columns) == 1:
        return np.asarray(texts[0][np.argsort(rows)])
    parts: list[set[str]] = [set() for _ in range(count)]
    for own in texts:
        for row, text in zip(rows.tolist(), own.tolist(), strict=True):
            parts[row].add(text)
    return np.array([separator.join(sorted(part - {""})) for part in parts], dtype=object)


def _tidy_texts(sheet: Sheet, column: int) -> Array:
    own = sheet.columns[column]
    try:
        texts = pc.binary_join(own.cast(pa.list_(pa.string())), "|") if is_list(own) else cells.as_text(sheet, column)
    except pa.ArrowException:
        raise sheet.error(0, column, "is not text", "name another column") from None
    spellings, codes = cells.encoded(texts.fill_null(""))
    tidy = [" ".join(unicodedata.normalize("NFC", text).split()) for text in spellings.tolist()]
    return np.asarray(np.array(tidy, dtype=object)[codes])
