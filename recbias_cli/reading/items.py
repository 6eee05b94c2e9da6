"""Titles and text for the items."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import ITEM, TITLE
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import Source

KNOWN = {"id", *ITEM, *TITLE, "text", "genres", "genre", "description", "plot", "tags", "category"}


@dataclass(frozen=True)
class Items:
    source: str
    ids: Array
    titles: Array | None
    texts: Array | None = None

    def describe(self, data: Ratings) -> Ratings:
        """`data` with these titles and texts."""
        found = positions(data.item_ids, self.ids)
        if (found < 0).all():
            raise InputError(
                f"no id in {self.source} (such as {self.ids[0]!r}) is in the data (such as {data.item_ids[0]!r})"
            )
        if missing := int((found < 0).sum()):
            log.warning(f"{self.source} does not describe {counted(missing, 'item')} of the data")
        return data.described(found, self.titles, self.texts)


def read_items(source: Source) -> Items:
    return items_from(read_sheet(source, KNOWN))


def items_from(sheet: Sheet) -> Items:
    """The id, the title, and as text every other column of words. An item's several rows add up."""
    key = sheet.find((*ITEM, "id")) or 0
    title = sheet.find(TITLE) if sheet.header else 1
    worded = [column for column in range(len(sheet.columns)) if column not in (key, title) and _is_words(sheet, column)]
    item_ids, items = cells.ids(sheet, key)

    def gathered(columns: list[int], separator: str) -> Array:
        parts: list[set[str]] = [set() for _ in item_ids]
        for column in columns:
            for item, text in zip(items.tolist(), cells.as_text(sheet, column).to_pylist(), strict=True):
                parts[item].add(" ".join(unicodedata.normalize("NFC", text).split()))
        return np.array([separator.join(sorted(part - {""})) for part in parts], dtype=object)

    roles = [f"item={sheet.name(key)}", *(f"title={sheet.name(column)}" for column in [title] if column is not None)]
    roles += [f"text={sheet.name(column)}" for column in worded]
    log.info(f"Read {sheet.source} ({sheet.layout}; {', '.join(roles)}): {counted(len(item_ids), 'item')}")
    titles = None if title is None else gathered([title], " / ")
    return Items(sheet.source, item_ids, titles, gathered(worded, " ") if worded else None)


def _is_words(sheet: Sheet, column: int) -> bool:
    """Not numbers, dates, links, or the same for every item."""
    sample = [str(cell) for cell in sheet.columns[column].drop_null()[:1000].to_pylist() if cell != ""]
    words = [cell for cell in sample if "://" not in cell and sum(map(str.isalpha, cell)) > sum(map(str.isdigit, cell))]
    return 2 * len(words) > len(sample) and len(cells.distinct(sheet, column)[0]) > 1
