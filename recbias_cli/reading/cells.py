"""A sheet's cells as ids or numbers, and what they say about a column. A bad cell is named by line and column."""

import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbias_cli.data.ratings import id_order, inverse_permutation, positions
from recbias_cli.messages import log
from recbias_cli.numerics import Array
from recbias_cli.reading.formulas import unguarded
from recbias_cli.reading.header import NUMBER
from recbias_cli.reading.sheet import SAMPLE_ROWS, Column, Sheet, holds, is_packed
from recbias_cli.tabular.names import ROW_NUMBER
from recbias_cli.tabular.spellings import TRUTH, parse_numbers

PLACEHOLDERS = ("null", "\\n", "none", "nan", "na")  # in lower case
WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d*)([.,](0{1,2}|0{4,}))?")  # from a float or a decimal; 1.000 may be a thousand
ROUNDED_ID = r"-?\d([.,]\d+)?[eE]\+\d\d"  # what a spreadsheet or a float makes of a long number
EXACT_FLOATS = 2**53
FIRST_ROWS = 5 * SAMPLE_ROWS  # that stand for a column
MANY_ROWS = 20  # with fewer, nothing can be told from how often values recur
NEARLY = 1.01  # real tables have a few exceptions to every rule


def as_text(sheet: Sheet, column: int) -> Column:
    cells = sheet.columns[column]
    if cells.type == pa.uuid():
        return pa.chunked_array([pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()])])
    if pa.types.is_binary(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.binary()).cast(pa.string()).fill_null("")
        return pa.chunked_array([pa.array([(cell or b"").hex() for cell in cells.to_pylist()], pa.string())])
    try:
        if pa.types.is_floating(cells.type):  # whole numbers that a gap turned into floats
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            with suppress(pa.ArrowInvalid):
                cells = cells if (pc.max(pc.abs(cells)).as_py() or 0) > EXACT_FLOATS else cells.cast(pa.int64())
        return cells.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise sheet.error(0, column, "is not a single value", "name another column") from None


def distinct(sheet: Sheet, column: int) -> tuple[Array, Array]:
    """A column's distinct texts, and which of them each row has."""
    if column not in sheet.encoded:
        cells = sheet.columns[column]
        whole = pa.types.is_integer(cells.type) and not cells.null_count  # numbers hash faster than their texts
        if is_packed(cells) and not cells.null_count:
            packed = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
            used = pc.dictionary_encode(packed.indices)
            texts = packed.dictionary.take(used.dictionary).to_numpy(zero_copy_only=False)
            sheet.encoded[column] = texts, used.indices.to_numpy()
        else:
            sheet.encoded[column] = encoded(cells if whole else as_text(sheet, column))
    return sheet.encoded[column]


def encoded(cells: Column) -> tuple[Array, Array]:
    coded = pc.dictionary_encode(cells)
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    return coded.dictionary.cast(pa.string()).to_numpy(zero_copy_only=False), coded.indices.to_numpy()


def first_rows(sheet: Sheet) -> Sheet:
    return sheet.at(np.arange(min(len(sheet), FIRST_ROWS)))


def sample(sheet: Sheet, column: int) -> list[str]:
    """The first cells that are not empty."""
    first = sheet.columns[column][:FIRST_ROWS].to_pylist()
    return [str(cell) for cell in first if cell is not None and cell != ""]


def are_empty(sheet: Sheet, column: int) -> Array:
    cells = sheet.columns[column]
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or pa.types.is_temporal(cells.type):
        return np.asarray(cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False))
    return holds(cells if is_packed(cells) else as_text(sheet, column), ["", None])


def ids(sheet: Sheet, column: int, known: Array | None = None) -> tuple[Array, Array]:
    """A column's ids in id order, and each row's position among them. `known` ids keep their spelling."""
    names, codes = distinct(sheet, column)
    check_not_rounded(sheet, column)
    if pa.types.is_integer(sheet.columns[column].type) and not sheet.columns[column].null_count:
        order = np.argsort(pa.array(names, pa.string()).cast(sheet.columns[column].type).to_numpy())
        return names[order], inverse_permutation(order)[codes]
    if (code := _first_match(names, r"^$|\n")) >= 0:
        raise sheet.error(int(np.argmax(codes == code)), column, "is not an id")
    unique, merged = encoded(pa.array(_one_spelling_each(names.tolist(), known), pa.string()))
    order = id_order(unique)
    _warn_of_lookalikes(sheet, column, unique[order])
    return unique[order], inverse_permutation(order)[merged][codes]


def check_not_rounded(sheet: Sheet, column: int) -> None:
    names, codes = distinct(sheet, column)
    if (code := _first_rounded(sheet.columns[column], names)) >= 0:
        advice = "a spreadsheet rounded it, or a float did, so export the ids as text"
        raise sheet.error(int(np.argmax(codes == code)), column, "is not an id", advice)


def _first_rounded(cells: Column, names: Array) -> int:
    """Of the ids that have lost their last digits, or -1."""
    if pa.types.is_float32(cells.type) and pc.max(pc.abs(cells)).as_py() >= 2**24:
        return int(np.argmax(names.astype(float)))
    long = [name for name in names[:SAMPLE_ROWS] if len(name) > 15]
    if len(long) >= 5 and all(re.fullmatch("[0-9]{15}0+", name) for name in long):  # a spreadsheet keeps 15 digits
        return int(np.argmax(names == long[0]))
    return -1 if pa.types.is_integer(cells.type) else _first_match(names, f"^{ROUNDED_ID}$")


def _first_match(texts: Array, pattern: str) -> int:
    return int(pc.index(pc.match_substring_regex(pa.array(texts, pa.string()), pattern), True).as_py())


def _one_spelling_each(names: list[str], known: Array | None) -> list[str]:
    """An id stays as it is typed, unless the same id is typed in two ways: with its accents apart, say."""
    if not all(map(str.isdigit, names)) and all(WHOLE_NUMBER.fullmatch(name) for name in names if name):
        names = [name.replace(",", ".").partition(".")[0] for name in names]
    theirs = [] if known is None else known.tolist()
    if known is not None and any(name.startswith("'") for name in names):  # as recbias's own CSVs guard them
        names = max(list(map(unguarded, names)), names, key=lambda spelt: len(set(theirs).intersection(spelt)))
    accented = [name for name in names if not name.isascii()]
    if not accented:
        return names
    names = [unicodedata.normalize("NFKC", name) if name.isdecimal() else name for name in names]  # full-width digits
    spelt_first = [*sorted(accented), *(name for name in theirs if not name.isascii())]
    usual = {unicodedata.normalize("NFC", name): name for name in spelt_first}
    return [usual.get(unicodedata.normalize("NFC", name), name) for name in names]


def _warn_of_lookalikes(sheet: Sheet, column: int, names: Array) -> None:
    place = f"{sheet.source}, column {sheet.name(column)}"
    folded = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(pa.array(names, pa.string()), "NFKC")), ".")
    kinds, kind_of = encoded(folded)
    if len(kinds) < len(names):
        first, second, *_ = names[kind_of == np.argmax(np.bincount(kind_of) > 1)]
        log.warning(f"{place}: {first!r} and {second!r} count as two ids")
    blank = pc.index(pc.is_in(folded, pa.array(PLACEHOLDERS)), True).as_py()
    if blank >= 0 and len(sheet) >= MANY_ROWS:
        log.warning(f"{place}: {names[blank]!r} counts as one id, not as a gap")


def are_among(ids: Array, known: Array) -> Array:
    return positions(ids, known) >= 0


def _are_known(sheet: Sheet, column: int, known: Array) -> tuple[Array, Array]:
    names, codes = distinct(sheet, column)
    return are_among(np.array(_one_spelling_each(names.tolist(), known), dtype=object), known), codes


def count_among(sheet: Sheet, column: int, known: Array) -> int:
    """How many of these ids the column has."""
    return int(_are_known(sheet, column, known)[0].sum())


def share_among(sheet: Sheet, column: int, known: Array) -> float:
    """The share of the column's filled cells that hold one of these ids."""
    is_known, codes = _are_known(sheet, column, known)
    return float(is_known[codes].sum() / max(1, np.count_nonzero(~are_empty(sheet, column))))


def never_repeats(sheet: Sheet, column: int, fewest: int = MANY_ROWS) -> bool:
    """Whether every row has another value, in a sheet of at least `fewest` rows."""
    first = sample(sheet, column)
    return len(sheet) >= fewest and len(set(first)) == len(first) and len(distinct(sheet, column)[0]) == len(sheet)


def counts_up(sheet: Sheet, column: int) -> bool:
    """Whether it starts 0, 1, 2 or 1, 2, 3."""
    first = sample(sheet, column)[: 2 * MANY_ROWS]
    return len(first) >= MANY_ROWS and any(
        first == list(map(str, range(start, start + len(first)))) for start in (0, 1)
    )


def is_row_number(sheet: Sheet, column: int) -> bool:
    """Whether its name, or its lack of one, marks it as the index of pandas or R."""
    return sheet.header is not None and bool(ROW_NUMBER.fullmatch(sheet.plain_name(column)))


def decides(sheet: Sheet, column: int, other: int) -> bool:
    """Whether rows that agree in `column` agree in `other` too."""
    texts, codes = distinct(sheet, column)
    others, other_codes = distinct(sheet, other)
    combinations = pc.count_distinct(pa.array(codes.astype(np.int64) * len(others) + other_codes)).as_py()
    return bool(combinations <= NEARLY * len(texts))


def is_about(sheet: Sheet, column: int, subject: int) -> bool:
    """Whether it is a fact about each user or item in `subject`, such as an age or a price."""
    return 2 * len(distinct(sheet, subject)[0]) <= len(sheet) and decides(sheet, subject, column)


def looks_numeric(sheet: Sheet, column: int) -> bool:
    """Whether most of a column's first cells are numbers."""
    return are_numbers(sample(sheet, column))


def are_numbers(texts: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(text) or text.lower() in TRUTH) for text in texts) > len(texts)


def holds_words(sheet: Sheet, column: int) -> bool:
    """Whether most of them are not numbers, dates or links."""
    first = sample(sheet, column)
    words = [cell for cell in first if "://" not in cell and sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell))]
    return 2 * len(words) > len(first) and not looks_numeric(sheet, column)


def numbers(sheet: Sheet, column: int, counts: bool = False, infinite: bool = False) -> Array:
    """With `counts` the numbers should be whole, so that 1,024 and 1.024 are a thousand."""
    values: Array | None = None
    if not counts and "semicolon" not in sheet.layout:  # there too 1.024 may be a thousand
        with suppress(pa.ArrowException):
            values = sheet.columns[column].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if values is None:
        spellings, codes = distinct(sheet, column)
        parsed, doubtful = parse_numbers(spellings, counts)
        if doubtful is not None:
            row = int(np.argmax(codes == doubtful))
            raise sheet.error(row, column, "may be a decimal or thousands", "save it without thousands marks")
        values = parsed[codes]
    if not (readable := ~np.isnan(values) if infinite else np.isfinite(values)).all():
        raise sheet.error(int(np.argmin(readable)), column, "is not a number")
    return values
