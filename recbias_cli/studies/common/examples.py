"""Real lists of a few users, who are chosen by a rule that does not look at how good their lists are."""

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.metrics.bias import incidence
from recbias_cli.metrics.shown import GROUPS, NEW, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.output.table import Table
from recbias_cli.ranking.ranker import EMPTY

PER_TASTE = 2
HISTORY = 5  # items of each user
COLUMNS = ["example", "taste", "chosen_as", "list", "place", "item", "title", "hit"]


def examples_table(title: str, shown: ShownLists, before: ShownLists | None = None) -> Table:
    """`before` has earlier lists of the same users."""
    train = shown.train
    tastes = shown.fold.groups[shown.users]
    by_typicality = _most_typical_first(shown, tastes)
    most_changed = _most_changed(before, shown, by_typicality) if before else []
    by_typicality = by_typicality[~np.isin(by_typicality, most_changed)]
    chosen = {
        row: "typical" for taste in range(NEW) for row in by_typicality[tastes[by_typicality] == taste][:PER_TASTE]
    }
    chosen |= dict.fromkeys(most_changed, "changed most")

    by_label = {"before": before, "after": shown} if before else {"recommended": shown}
    records = []
    for number, (row, reason) in enumerate(chosen.items(), 1):
        user = (number, GROUPS[tastes[row]], reason)
        for place, item in enumerate(_some_history(train, shown.users[row]), 1):
            records.append((*user, "history", place, *_named(train, item), False))
        for name, one in by_label.items():
            for place in np.flatnonzero(one.filled[row]).tolist():
                records.append(
                    (*user, name, place + 1, *_named(one.train, one.lists[row, place]), one.hits[row, place])
                )

    about = f"Of each taste, the {PER_TASTE} users whose history is nearest to the median length"
    about += ", and the user whose list has the most new items. " if most_changed else ". "
    about += "Hits play no part in the choice. The history has "
    about += (
        f"{HISTORY} items from their most to their least popular." if train.untimed else f"the latest {HISTORY} items."
    )
    return Table("examples", title, pd.DataFrame(records, columns=COLUMNS), printed=False, about=about, as_lists=True)


def _most_typical_first(shown: ShownLists, tastes: Array) -> Array:
    """The rows with a list, by how near their history is to their taste's median in length, then in popularity."""
    rows = np.flatnonzero(shown.lengths)
    users = shown.users[rows]
    histories = pd.DataFrame(
        {"length": shown.train.profile_sizes[users], "popularity": shown.train.profile_popularity[users]}
    )
    distances = (histories - histories.groupby(tastes[rows]).transform("median")).abs()
    return rows[np.lexsort((distances["popularity"].to_numpy(), distances["length"].to_numpy()))]


def _most_changed(before: ShownLists, after: ShownLists, rows: Array) -> list[int]:
    """The first of these rows with the most new items, and then the most changed places; none if nothing changed."""
    earlier = np.append(positions(before.train.item_ids, after.train.item_ids), EMPTY)[before.lists]
    kept = (incidence(earlier, after.train.n_items) * incidence(after.lists, after.train.n_items)).sum(axis=1)
    moved = (earlier != after.lists).sum(axis=1)
    rows = rows[moved[rows] > 0]
    return list(rows[np.lexsort((-moved[rows], (kept - after.lengths)[rows]))[:1]])


def _some_history(train: Ratings, user: int) -> Array:
    items = train.items_of(user)
    if train.times is not None and not train.untimed:
        times = train.times[train.indptr[user] : train.indptr[user + 1]]
        return items[np.argsort(-times, kind="stable")[:HISTORY]]
    spread = np.linspace(0, len(items) - 1, min(HISTORY, len(items))).round().astype(int)
    return np.asarray(items[np.argsort(-train.popularity[items], kind="stable")[spread]])


def _named(train: Ratings, item: int) -> tuple[str, str]:
    return train.item_ids[item], "" if train.titles is None else train.titles[item]
