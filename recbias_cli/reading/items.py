"""The catalogue: a title, a text and other columns for each item."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from recbias_cli.data.dataset import Attributes
from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.attributes import attributes_from, find_key, gathered, without_gaps
from recbias_cli.reading.columns import Role, Told
from recbias_cli.reading.records import is_list
from recbias_cli.reading.sheet import Sheet
from recbias_cli.reading.sources import read_sheet
from recbias_cli.settings import Source
from recbias_cli.tabular import names
from recbias_cli.tabular.names import noun_of

KEY = Role("item", [["item"], [*names.ITEM, "id"]])
TITLE = Role("title", [names.TITLE])
ABOUT = Role("title", [[*names.TITLE, *names.TEXT]])  # any of these beside the key marks the header


@dataclass(frozen=True)
class Items:
    source: str
    ids: Array
    titles: Array | None
    texts: Array | None = None
    attributes: Attributes = field(default_factory=Attributes)

    def describe(self, data: Ratings) -> Ratings:
        """`data` with these titles and texts."""
        found = positions(data.item_ids, self.ids)
        if (found[data.by_popularity] < 0).all():
            raise InputError(
                f"no id in {self.source} (such as {self.ids[0]!r}) is in the data (such as "
                f"{data.item_ids[data.items[0]]!r}); name the column that has them with --items-columns"
            )
        if missing := int((found < 0).sum()):
            log.warning(f"{self.source} does not describe {counted(missing, 'item')} of the data")
        described = data.described(found, self.titles, self.texts)
        return described if self.titles is not None else replace(described, titles=data.titles)


def parse_columns(text: str | None = None) -> Told:
    return Told.parse("--items-columns", text, ("item", "title"))


def read_items(source: Source, known: Array, columns: str | None = None, key_name: str | None = None) -> Items:
    """`known` are the data's item ids, and `key_name` is what its file calls them."""
    told = parse_columns(columns)
    sheet = read_sheet(source, replace(told.header_names(KEY, ABOUT), one_column=True))
    return items_from(sheet, told.preferring(sheet, {"item": key_name} if key_name else {}), known)


def items_from(sheet: Sheet, told: Told, known: Array) -> Items:
    """The id, the title, and as text every other column of words. An item's several rows add up."""
    key = find_key(sheet, told, KEY, known)
    title = told.column(sheet, "title") if "title" in told.columns else _find_title(sheet, key)
    sheet = without_gaps(sheet, key, "item", known)
    worded = [column for column in range(sheet.width) if column not in (key, title) and _is_text(sheet, column)]
    item_ids, items = cells.ids(sheet, key, known)

    roles = [f"item={sheet.name(key)}", *([] if title is None else [f"title={sheet.name(title)}"])]
    roles += [f"text={sheet.name(column)}" for column in worded]
    log.info(sheet.account(len(items), f"({sheet.layout}; {', '.join(roles)}): {counted(len(item_ids), 'item')}"))
    titles = None if title is None else gathered(sheet, [title], items, len(item_ids), " / ")
    texts = gathered(sheet, worded, items, len(item_ids), " ") if worded else None
    return Items(sheet.source, item_ids, titles, texts, attributes_from(sheet, key, item_ids, items))


def _find_title(sheet: Sheet, key: int) -> int | None:
    """Of a track's name and its artist's, the one that goes with the key."""
    if sheet.header is None:
        return key + 1 if key + 1 < sheet.width else None
    titles = TITLE.candidates(sheet, [key])
    of_key = [column for column in titles if noun_of(sheet.plain_name(column)) in ("", noun_of(sheet.plain_name(key)))]
    return next(iter(of_key or titles), None)


def _is_text(sheet: Sheet, column: int) -> bool:
    """Words that are not the same for every item."""
    kind = sheet.columns[column].type
    if is_list(sheet.columns[column]):
        return kind.value_type in (pa.string(), pa.large_string())
    if kind in (pa.binary(), pa.large_binary()) or cells.is_row_number(sheet, column):
        return False
    return cells.holds_words(sheet, column) and len(cells.distinct(sheet, column)[0]) > 1
