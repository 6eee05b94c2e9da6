"""The columns of a file that has a row, or several, for each item or user."""

import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.dataset import Attributes
from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Role, Told, any_if_equal
from recbias_cli.reading.events import are_nobody
from recbias_cli.reading.records import is_list
from recbias_cli.reading.sheet import Sheet
from recbias_cli.tabular.spellings import is_id_name


def find_key(sheet: Sheet, told: Told, role: Role, known: Array) -> int:
    """Of the columns that are named or placed as ids, the one that has the data's."""
    if (column := told.column(sheet, role.name)) is not None:
        return column
    flat = [column for column in range(sheet.width) if not is_list(sheet.columns[column])]
    named = [column for column in role.candidates(sheet) if column in flat]
    found = {column: cells.count_among(sheet, column, known) for column in named}
    if not any(found.values()):
        found = {
            column: cells.count_among(sheet, column, known) for column in flat if _may_be_key(sheet, column, known)
        }
    if not any(found.values()):
        if named or sheet.header is None:
            return [*named, 0][0]
        raise told.ask(sheet, f"which column holds the {role.name}?", role.name)
    best = [column for column, count in found.items() if count >= 0.9 * max(found.values())]
    best = [column for column in best if not cells.is_row_number(sheet, column)] or best
    sizes = {column: len(cells.distinct(sheet, column)[0]) for column in best}
    finest = [column for column in best if sizes[column] == max(sizes.values())]
    if any_if_equal(sheet, finest) is None:
        raise told.which(sheet, role.name, finest)
    return finest[0]


def without_gaps(sheet: Sheet, key: int, kind: str, known: Array) -> Sheet:
    """Without the rows whose id is missing, such as a row of units."""
    gaps = are_nobody(sheet, key)
    if gaps.any():
        ids, codes = cells.distinct(sheet, key)
        gaps &= ~cells.are_among(ids, known)[codes]
    return sheet.without(gaps, f"with no {kind}")


def _may_be_key(sheet: Sheet, column: int, known: Array) -> bool:
    """Numbers such as ages match some ids by chance, so they need a name that says id."""
    if sheet.header is None or not cells.looks_numeric(sheet, column):
        return column == 0 or cells.never_repeats(sheet, column, fewest=1)
    if cells.is_row_number(sheet, column):
        return cells.count_among(sheet, column, known) == min(len(known), len(sheet))
    return is_id_name(sheet.header[column]) and cells.never_repeats(sheet, column, fewest=1)


def attributes_from(sheet: Sheet, key: int, ids: Array, rows: Array) -> Attributes:
    """Every column but the key, by its name or, without a header, its number. `rows` says whose each row is."""
    columns = {}
    for column, name in enumerate(sheet.header or map(sheet.name, range(sheet.width))):
        if column != key and name:
            with suppress(InputError):  # such as a picture, or lists of lists
                columns[name] = gathered(sheet, [column], rows, len(ids), "|")
    return Attributes(ids, columns)


def gathered(sheet: Sheet, columns: list[int], rows: Array, count: int, separator: str) -> Array:
    """For each of `count` ids, the different texts that its rows have in these columns."""
    texts = [_tidy_texts(sheet, column) for column in columns]
    if len(rows) == count and len(columns) == 1:
        return np.asarray(texts[0][np.argsort(rows)])
    parts: list[set[str]] = [set() for _ in range(count)]
    for of_row in texts:
        for row, text in zip(rows.tolist(), of_row.tolist(), strict=True):
            parts[row].add(text)
    return np.array([separator.join(sorted(part - {""})) for part in parts], dtype=object)


def _tidy_texts(sheet: Sheet, column: int) -> Array:
    chunks = sheet.columns[column]
    try:
        texts = (
            pc.binary_join(chunks.cast(pa.list_(pa.string())), "|") if is_list(chunks) else cells.as_text(sheet, column)
        )
    except pa.ArrowException:
        raise sheet.error(0, column, "is not text", "name another column") from None
    spellings, codes = cells.encoded(texts.fill_null(""))
    tidy = [" ".join(unicodedata.normalize("NFC", text).split()) for text in spellings.tolist()]
    return np.asarray(np.array(tidy, dtype=object)[codes])
