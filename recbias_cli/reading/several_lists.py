"""Signs that a file holds several lists for one key, which would be mixed into one."""

import numpy as np

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array
from recbias_cli.reading import cells
from recbias_cli.reading.columns import Told, shown
from recbias_cli.reading.recs_columns import RecsRoles
from recbias_cli.reading.sheet import Sheet
from recbias_cli.tabular import names

MOST_MODELS = 50


def check_one_list_each(sheet: Sheet, told: Told, roles: RecsRoles, lists: Array, items: Array) -> None:
    def varies_in_a_list(values: Array) -> bool:
        one_of_each = np.zeros(lists.max() + 1, dtype=values.dtype)
        one_of_each[lists] = values
        return bool((one_of_each[lists] != values).any())

    many_models = roles.model is not None and len(cells.distinct(sheet, roles.model)[0]) > MOST_MODELS
    if roles.model is not None and many_models and cells.decides(sheet, roles.model, roles.key):
        raise several_lists(sheet, told, f"{shown(sheet, [roles.model])} names single lists, not models")
    if sheet.listed and varies_in_a_list(sheet.lines):
        raise several_lists(sheet, told, "a key is on several lines")
    others = [
        one for one in range(sheet.width) if one not in vars(roles).values() and not cells.is_row_number(sheet, one)
    ]
    for column in set(others).intersection(sheet.named(names.REQUEST)):
        if not cells.never_repeats(sheet, column) and varies_in_a_list(cells.distinct(sheet, column)[1]):
            raise several_lists(sheet, told, f"{shown(sheet, [column])} tells them apart")
    if others and roles.rank is None and "model" not in told.columns:
        some = lists % (len(lists) // 100_000 + 1) == 0
        pairs = lists[some].astype(np.int64) * (items.max() + 1) + items[some]
        if len(np.unique(pairs)) < 0.95 * len(pairs):
            raise several_lists(sheet, told, f"their items repeat, and it has {shown(sheet, others)}")


def several_lists(sheet: Sheet, told: Told, sign: str) -> InputError:
    return InputError(
        f"{sheet.source} has several lists per {told.order[0]}: {sign}. Measure a log of served lists with recbias "
        f"monitor --log PATH; or, if a column names a few models, say {told.advice(sheet, model='NAME')}"
    )


def repeats_that_are_no_ties(ranks: Array, same: list[Array], lists: Array, places: Array, items: Array) -> Array:
    """A tie is between different items. It has equal scores, or the ranks after it leave it room, as in 1, 2, 2, 4."""
    repeats, *equal_scores = same
    if equal_scores:
        no_tie = ~equal_scores[0]
    else:
        crowded = ~repeats & (ranks < min(ranks.min(), 1) + places)
        no_tie = np.isin(lists, lists[crowded]) | (3 * repeats.sum() > len(ranks))
    return np.asarray(repeats & (no_tie | np.append(False, items[1:] == items[:-1])))
