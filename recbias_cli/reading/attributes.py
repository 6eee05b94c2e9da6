"""The columns of a file that has a row, or several, for each item or user."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.dataset import Attributes
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.records import is_list
from recbias_cli.reading.sheet import Sheet


def find_key(sheet: Sheet, told: Told, role: Role, known: Array) -> int:
    """Of the columns that may hold the ids, the one that has the data's."""
    if (column := told.column(sheet, role.name)) is not None:
        return column
    flat = [column for column in range(sheet.width) if not is_list(sheet.columns[column])]
    named = [column for column in role.candidates(sheet) if column in flat]
    found = {column: cells.count_among(sheet, column, known) for column in named}
    if not any(found.values()):
        unique = [column for column in flat if column == 0 or cells.never_repeats(sheet, column, fewest=1)]
        found = {column: cells.count_among(sheet, column, known) for column in named + unique}
    best = [column for column, count in found.items() if count >= 0.9 * max(found.values())]
    best = [column for column in best if not cells.is_row_number(sheet, column)] or best
    if len(best) < 2 or not any(found.values()):
        return best[0] if best else 0
    sizes = {column: len(cells.distinct(sheet, column)[0]) for column in best}
    finest = [column for column in best if sizes[column] == max(sizes.values())]
    if len(finest) > 1 and len({tuple(cells.as_text(sheet, column).to_pylist()) for column in finest}) > 1:
        raise told.which(sheet, role.name, finest)
    return finest[0]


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
