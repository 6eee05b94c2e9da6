"""Which column holds what: by the usual names, by position, or as `--columns` says."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.messages import InputError, unknown
from recbias_cli.reading import cells
from recbias_cli.reading.sheet import Sheet, plain


def _with_ids(nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for noun in nouns.split() for ending in ("id", "idx", "key", "no", "number", ""))


# Names as `plain` spells them, the likeliest first.
USER = (*_with_ids("user customer visitor member client reviewer account profile person session"), "uid", "u")
ITEM = (
    *_with_ids("item movie product book artist track song article video game film business anime recipe content"),
    *("isbn", "asin", "parentasin", "sku", "stockcode", "iid", "i"),
)
RATING = ("rating", "ratings", "bookrating", "userrating", "movierating", "stars", "starrating", "overall", "grade")
COUNT = (
    *("count", "counts", "plays", "playcount", "listens", "listencount", "clicks", "click", "clicked", "isclick"),
    *("views", "purchases", "purchased", "quantity", "qty", "interactions", "frequency"),
)
AMOUNT = (*COUNT, "playtime", "hours", "minutes", "seconds", "watchtime", "dwelltime")
VALUE = (
    *RATING,
    *AMOUNT,
    *("score", "weight", "value", "label", "like", "liked", "target", "feedback", "preference", "rate", "r"),
)
TIME = (
    *("timestamp", "time", "datetime", "date", "ts", "unixtime", "unixreviewtime", "epoch", "eventtime", "createdat"),
    *("tdat", "ratedon", "ratedat", "updatedat", "eventdate", "ratingdate", "reviewdate", "orderdate", "invoicedate"),
)
RANK = ("rank", "position", "pos", "ranking", "order", "slot")
SCORE = (
    "score",
    "prediction",
    "predictedrating",
    "pred",
    "predscore",
    "similarity",
    "est",
    "estimate",
    "relevance",
    "probability",
    *VALUE,
)
MODEL = ("algorithm", "model", "algo", "modelname", "system", "recommender", "modelversion", "variant")
TITLE = ("title", "movietitle", "booktitle", "name", "itemname", "productname", "artistname", "moviename", "label")
EPOCH_TIMES = 1e8  # seconds since 1970 passed this in 1973


@dataclass(frozen=True)
class Roles:
    user: int
    item: int
    value: int | None = None
    time: int | None = None

    def describe(self, sheet: Sheet) -> str:
        return ", ".join(f"{role}={sheet.name(column)}" for role, column in vars(self).items() if column is not None)


def known_names(columns: str | None) -> set[str]:
    named = {plain(name) for name in (columns or "").split(",") if not name.strip().isdigit()}
    return {*USER, *ITEM, *VALUE, *TIME, *named} - {""}


def interaction_roles(sheet: Sheet, columns: str | None) -> Roles:
    if columns:
        return _as_told(sheet, columns)
    if sheet.header is None:
        return _by_position(sheet)
    user, item = user_and_item(sheet, "name them with --columns USER,ITEM[,RATING[,TIME]]")
    return Roles(user, item, sheet.find(VALUE), sheet.find(TIME))


def user_and_item(sheet: Sheet, advice: str) -> tuple[int, int]:
    user, item = sheet.find(USER), sheet.find((*ITEM, *TITLE))
    if user is None or item is None:
        header = ", ".join(map(repr, (sheet.header or [])[:12]))
        raise InputError(f"{sheet.source}: which of the columns {header} hold the user and the item? {advice}")
    return user, item


def _by_position(sheet: Sheet) -> Roles:
    width = len(sheet.columns)
    advice = "say which is which with --columns, such as --columns 1,2,3"
    if not 2 <= width <= 4:
        raise InputError(
            f"{sheet.source} has {width} columns and no header. It needs one row per user and item; {advice}"
        )
    if width == 2:
        return Roles(0, 1)
    if _holds_times(sheet, 2):
        return Roles(0, 1, 3 if width == 4 else None, 2)
    return Roles(0, 1, 2, 3 if width == 4 else None)


def _holds_times(sheet: Sheet, column: int) -> bool:
    if cells.looks_numeric(sheet, column) and str(sheet.columns[column][0]).count(".") < 2:
        return bool(np.median(cells.numbers(sheet, column)) > EPOCH_TIMES)
    return sum(character.isdigit() for character in str(sheet.columns[column][0])) >= 4


def _as_told(sheet: Sheet, columns: str) -> Roles:
    names = [name.strip() for name in columns.split(",")]
    found = [_column(sheet, name) if name else None for name in names]
    given = [column for column in found if column is not None]
    if not 2 <= len(found) <= 4 or None in found[:2] or len(set(given)) < len(given):
        raise InputError("--columns takes two to four different columns: USER,ITEM[,RATING[,TIME]]")
    return Roles(given[0], given[1], *found[2:])


def _column(sheet: Sheet, name: str) -> int:
    if sheet.header and name in sheet.header:
        return sheet.header.index(name)
    if (column := sheet.find([plain(name)])) is not None:
        return column
    numbers = [str(number + 1) for number in range(len(sheet.columns))]
    if name not in numbers:
        raise unknown(f"{sheet.source} column", name, sheet.header or numbers)
    return numbers.index(name)
