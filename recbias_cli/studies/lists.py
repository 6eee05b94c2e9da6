"""Lists on their way in from a file, and on their way out to one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted
from recbias_cli.metrics.registry import summarise
from recbias_cli.metrics.run import GROUPS, Run
from recbias_cli.numerics import Array, mean_of
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.reading.recs import Recs, read_recs
from recbias_cli.studies.workbench import Workbench


@dataclass(frozen=True, eq=False)
class Placed:
    """A file's lists under the data's ids. An unknown or repeated item leaves its place empty."""

    lists: Lists
    lengths: Array  # of each user's list in the file
    oddities: dict[str, int]


def place(recs: Recs, train: Ratings, length: int) -> Placed:
    users, items = (
        positions(recs.user_ids, train.user_ids)[recs.users],
        positions(recs.item_ids, train.item_ids)[recs.items],
    )
    places = np.arange(len(users)) - np.searchsorted(recs.users, recs.users)
    inside = (places < length) & (users >= 0)
    first = np.zeros(len(users), dtype=bool)
    first[np.unique(recs.users.astype(np.int64) * len(recs.item_ids) + recs.items, return_index=True)[1]] = True
    kept, lists = inside & first & (items >= 0), Lists.empty(train.n_users, length, np.float64)
    lists.items[users[kept], places[kept]] = items[kept]
    lists.scores[users[kept], places[kept]] = np.clip(recs.scores[kept], -1e300, 1e300)
    oddities = {
        "unknown_users": len(np.unique(recs.users[users < 0])),
        "unknown_items": int((inside & (items < 0)).sum()),
        "repeated_items": int((inside & ~first).sum()),
        "seen_items": int((train.find(users[kept], items[kept]) >= 0).sum()),
        "tied_scores": int((inside & recs.tied).sum()),
    }
    return Placed(lists, np.bincount(users[users >= 0], minlength=train.n_users), oddities)


def read_candidates(bench: Workbench, given: Any, new_users: bool = False) -> list[Recs]:
    found = read_recs(given, replace(bench.loaded.known, new_users=new_users), bench.setup.recs_columns)
    for recs in found:
        if np.bincount(recs.users).max() <= bench.protocol.top_n:
            raise InputError(
                f"{recs.source} has no more than {bench.protocol.top_n} items per user, so nothing to choose from; "
                "give about 100 candidates per user, or lower --top-n"
            )
    return found


def candidate_pool(bench: Workbench, recs: Recs, train: Ratings, length: int, rated: bool = False) -> Pool:
    """A file's candidates. Users and items that are new to the data stay in, without any rating."""
    wider = train.under(recs.user_ids, recs.item_ids)
    placed = place(recs, wider, length)
    odd: dict[str, int] = {
        "new user": int(np.count_nonzero(placed.lengths[wider.profile_sizes == 0])),
        "new item": len(np.setdiff1d(placed.lists.items, [EMPTY, *wider.by_popularity])),
        "already seen item": placed.oddities["seen_items"],
    }
    if any(odd.values()):
        bench.note(f"{recs.name}: kept " + ", ".join(counted(count, kind) for kind, count in odd.items() if count))
    if repeats := placed.oddities["repeated_items"]:
        bench.note(f"{recs.name}: dropped {counted(repeats, 'repeated candidate')}")
    if ties := placed.oddities["tied_scores"]:
        bench.note(f"{recs.name}: kept the file's order for {counted(ties, 'tied score')}")
    lists = placed.lists.pick(np.argsort(placed.lists.items == EMPTY, axis=1, kind="stable"))
    if (np.diff(lists.scores, axis=1) > 0).any():
        raise InputError(
            f"{recs.source}: the scores do not fall with the rank; say --recs-columns score= or rank= to ignore one"
        )
    return Pool(lists, wider, rated)


def lists_frame(label: str, lists: Lists, data: Ratings, users: Array | None = None) -> pd.DataFrame:
    """A row per recommendation: of everyone or, with titles, of the given users."""
    chosen = np.arange(data.n_users) if users is None else users
    rows, places = np.nonzero(lists.items[chosen] != EMPTY)
    items, scores = lists.items[chosen][rows, places], lists.scores[chosen][rows, places]
    user_ids, item_ids = pd.array(data.user_ids, dtype="str"), pd.array(data.item_ids, dtype="str")
    frame = pd.DataFrame(
        {
            "algorithm": label,
            "user": user_ids[chosen[rows]],
            "item": item_ids[items],
            "rank": places + 1,
            "score": scores,
        }
    )
    if users is None:
        return frame
    return frame.assign(title="" if data.titles is None else data.titles[items], popularity=data.popularity[items])


def by_group(run: Run, metrics: list[str]) -> list[dict[str, Any]]:
    """A row of metrics for each group of users."""
    parts = {name: run.of(run.fold.groups[run.users] == group) for group, name in enumerate(GROUPS)}
    return [
        {
            "group": name,
            "users": len(part.users),
            "profile_popularity": float(mean_of(run.fold.profile_popularity[part.users])),
            **summarise(part, metrics),
        }
        for name, part in parts.items()
    ]
