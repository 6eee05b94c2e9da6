"""`--min-showings`: floors for the groups of item columns, and what to say where they are not met."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from recbias_cli.data.dataset import Dataset
from recbias_cli.data.groupings import Grouping, group_by
from recbias_cli.messages import InputError, counted
from recbias_cli.numerics import Array
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.floors import Floors
from recbias_cli.ranking.ranker import EMPTY, Lists, exposure_of

NAMED = 8  # groups in one sentence

Wanted = Mapping[Grouping, int]  # the showings that each group of a column should get


def parse_floors(specs: Sequence[str]) -> dict[str, int]:
    floors = {}
    for spec in specs:
        column, _, count = spec.rpartition("=")
        if not column or not count.strip().isdecimal() or not 0 < int(count) < 10**9:
            raise InputError(f"--min-showings takes a column of the items and a number, as in supplier=3; not {spec!r}")
        floors[column.strip()] = int(count)
    return floors


def floors_in(dataset: Dataset, floors: Mapping[str, int]) -> Wanted:
    wanted = {group_by(dataset, column): count for column, count in floors.items()}
    for grouping in wanted:
        if grouping.of != "item":
            raise InputError(f"--min-showings takes a column of the items, and {grouping.name} is one of the users")
    return wanted


def fit_floors(floors: Wanted, pool: Pool, n: int) -> Floors:
    groups = {grouping: grouping.within(pool.history) for grouping in floors}
    members = sparse.hstack([within.members[:, within.real] for within in groups.values()]).tocsr()
    wanted = np.concatenate([np.full(within.real.sum(), floors[grouping]) for grouping, within in groups.items()])
    if not len(wanted):
        raise InputError("--min-showings: no item of the data has a value in that column")
    return Floors.fit(pool, members, wanted, n)


def table(floors: Wanted, pool: Pool, before: Lists, after: Lists, over_budget: bool) -> pd.DataFrame:
    """A row for each group, with the reason if it is not shown often enough. All users' lists count."""
    train = pool.history
    frames = []
    for grouping, wanted in floors.items():
        groups = grouping.within(train)
        old, new, offered = (groups.sums(exposure_of(one.items, train.n_items)) for one in (before, after, pool.lists))
        has_room = wanted * groups.real.sum() <= groups.members.sum(axis=1).max() * (after.items != EMPTY).sum()
        reasons = {
            "": new >= wanted,
            "no rating": (groups.sums(train.popularity) == 0) & (offered == 0),
            "too few candidates": offered < wanted,
            "the budget" if over_budget and has_room else "too few places": np.ones(len(new), dtype=bool),
        }
        why: Array = np.select(list(reasons.values()), list(reasons), "")
        columns = {"column": grouping.name, "group": groups.labels, "wanted": wanted, "baseline": old.astype(int)}
        frames.append(pd.DataFrame(columns | {"showings": new.astype(int), "short_for": why})[groups.real])
    return pd.concat(frames, ignore_index=True)


def findings(table: pd.DataFrame, pool: Pool, from_file: bool, needed: float | None) -> Iterator[str]:
    """`needed` is the budget that all floors would take, if that is more than was given."""
    depth = pool.lists.items.shape[1]
    rated = len(pool.history.by_popularity)
    if from_file:
        deeper = (
            f"Export more than {depth:,} candidates for each user, or add those groups' items to some users' candidates"
        )
    elif depth < rated:
        deeper = (
            f"They are not among the best {depth:,} items often enough; --candidates {min(rated, 10_000)} looks further"
        )
    else:
        deeper = "The model scores their items for too few users, at any depth"
    advice = {
        "no rating": "None of their items has a training rating, so no model can score them",
        "too few candidates": deeper,
        "too few places": "The lists have too few places for so many showings; lower the floor",
        "the budget": f"They do not fit the budget; --max-loss {needed or 0:.3f} would do"
        if (needed or 1) < 1
        else "No fix that shows them keeps the budget and the guards",
    }
    for column, rows in table.groupby("column", sort=False):
        wanted = rows["wanted"].iloc[0]
        met = int((rows["short_for"] == "").sum())
        before = int((rows["baseline"] >= wanted).sum())
        groups = counted(len(rows), "group")
        times = counted(wanted, "time")
        yield f"By {column}, {met:,} of {groups} are shown at least {times} in the test's lists (before: {before:,})."
        for reason, short in rows[rows["short_for"] != ""].groupby("short_for", sort=False):
            names = ", ".join(short["group"][:NAMED]) + f" and {len(short) - NAMED:,} more" * (len(short) > NAMED)
            yield f"Not reached: {names}. {advice[str(reason)]}."
