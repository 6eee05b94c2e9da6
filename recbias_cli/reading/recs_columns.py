"""The columns of a file of lists."""

from dataclasses import dataclass

import numpy as np

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells, names
from recbias_cli.reading.columns import USER, Role, Told, finest, which_are_user_and_item
from recbias_cli.reading.sheet import Sheet

ORDER = ("user", "item", "rank", "score", "model")
LISTED = Role("item", [["item"], names.RECOMMENDED, names.ITEM, [*names.ITEMS, *names.PREDICTED], names.TITLE], finest)
RANK = Role("rank", [["rank"], names.RANK])
SCORE = Role("score", [["score"], names.SCORE, [*names.RATING, *names.AMOUNT, *names.ANY_VALUE]])
MODEL = Role("model", [["algorithm"], names.MODEL], finest)


@dataclass(frozen=True)
class RecsRoles:
    user: int
    item: int
    rank: int | None = None
    score: int | None = None
    model: int | None = None


def find_roles(sheet: Sheet, told: Told, known_users: Array, known_items: Array) -> RecsRoles:
    user, item = told.find(sheet, USER), told.find(sheet, LISTED)
    if sheet.header is None and user is None and item is None:
        return _by_position(sheet, told, known_users, known_items)
    if user is None or item is None or user == item:
        raise which_are_user_and_item(sheet, told, user, None if user == item else item)
    rank, score, model = (told.find(sheet, role.without(sheet.plain_name(item))) for role in (RANK, SCORE, MODEL))
    numeric = [
        column
        for column in range(sheet.width)
        if column not in (user, item, model)
        and cells.looks_numeric(sheet, column)
        and not cells.is_row_number(sheet, column)
    ]
    # Beside other numbers, a column such as `rating` or `label` may be the truth and not the prediction.
    doubtful = score is None or (sheet.plain_name(score) not in names.SCORE and len(numeric) > 1)
    if rank is None and doubtful and not sheet.listed and not {"rank", "score"} & told.columns.keys():
        ways = []
        for column in sorted(numeric, key=lambda column: column == score):
            role = _rank_or_score(sheet, user, column) or "score"
            ways.append(f"{told.advice(sheet, **{'score': None, role: column})} if that is the {role}")
        ways.append(f"{told.advice(sheet, rank=None, score=None)} if each user's rows are in order, best first")
        raise InputError(f"{sheet.source} has no column that is known to order the lists; say {', or '.join(ways)}")
    if rank is not None and score is not None and "score" not in told.columns and cells.are_empty(sheet, score).all():
        score = None
    return RecsRoles(user, item, rank, score, model)


def _by_position(sheet: Sheet, told: Told, known_users: Array, known_items: Array) -> RecsRoles:
    if sheet.listed:
        return RecsRoles(0, 1)
    start = int(sheet.width > 2 and cells.never_repeats(sheet, 0))  # after a column that counts the rows
    user, item = start, min(start + 1, sheet.width - 1)
    as_is = cells.share_among(sheet, user, known_users) + cells.share_among(sheet, item, known_items)
    if cells.share_among(sheet, item, known_users) + cells.share_among(sheet, user, known_items) > as_is + 0.1:
        user, item = item, user
    numeric = [column for column in range(start + 2, sheet.width) if cells.looks_numeric(sheet, column)]
    kinds = {column: _rank_or_score(sheet, user, column) for column in numeric[:2]}
    role = next((role for role in ("rank", "score") if told.columns.get(role)), kinds.get(2))
    if (user, item, sheet.width) == (0, 1, 3) and role:
        return RecsRoles(0, 1, **{role: 2})
    guess = {"user": user, "item": item} | {kind or "score": column for column, kind in reversed(kinds.items())}
    if (user, item, sheet.width) == (0, 1, 3) and kinds:
        other = told.advice(sheet, user=user, item=item, rank=2)
        raise InputError(
            f"{sheet.source}: column 3 may hold ranks or scores; say {told.advice(sheet, **guess)} if higher is "
            f"better, or {other} if lower is"
        )
    as_lists = f"; if each line is a user and their items, say {told.advice(sheet, user=0, item='2-')}"
    raise InputError(
        f"{sheet.source} has no header; say which columns are {','.join(ORDER).upper()}, as in "
        f"{told.advice(sheet, **guess)}. Without a rank or a score, the rows' order counts{as_lists * start}"
    )


def _rank_or_score(sheet: Sheet, user: int, column: int) -> str | None:
    """None if the numbers could be either."""
    values, users = cells.numbers(sheet, column), cells.distinct(sheet, user)[1]
    if (values != np.round(values)).any():
        return "score"
    by_user = np.argsort(users, kind="stable")
    steps = np.diff(values[by_user])[np.diff(users[by_user]) == 0]
    ascending = np.lexsort((values, users))
    places = np.arange(len(users)) - np.searchsorted(users[ascending], users[ascending])
    if values.min() in (0, 1) and (values[ascending] == places + values.min()).all():
        counts_down = len(steps) > 1 and (steps == -1).all()
        return None if counts_down else "rank"
    falls = len(steps) > 1 and (steps <= 0).all()
    return "score" if falls or (values.min() > 1 and len(sheet) >= cells.MANY_ROWS and (steps < 0).any()) else None
