"""Lists on their way in from a file, and on their way out to one."""

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.metrics.bias import overlap
from recbias_cli.numerics import Array, kernel
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import EMPTY, Lists, exposure_of
from recbias_cli.reading.recs import FileLists, read_recs
from recbias_cli.reading.shapes import Known
from recbias_cli.settings import ListSources


def place(recs: FileLists, train: Ratings, length: int) -> tuple[Lists, dict[str, int]]:
    """A file's lists under the data's ids, and counts of what is odd. A repeated item leaves its place empty."""
    users = positions(recs.user_ids, train.user_ids)
    items = positions(recs.item_ids, train.item_ids)
    sizes = np.bincount(recs.users, minlength=len(users))
    lists = Lists.empty(train.n_users, length, np.float64)
    rows = np.append(0, np.cumsum(sizes)), recs.items, recs.scores, recs.tied
    counts = _place(*rows, users, items, train.indptr, train.items, train.n_items, lists.items, lists.scores)
    oddities = dict(zip(("repeated_items", "seen_items", "tied_scores"), map(int, counts), strict=True))
    return lists, {"unknown_users": int(np.count_nonzero(sizes[users < 0])), **oddities}


def lengths_in(recs: FileLists, train: Ratings) -> Array:
    """For each user of the data, how many rows the file has."""
    users = positions(recs.user_ids, train.user_ids)
    sizes = np.bincount(recs.users, minlength=len(users))
    return np.bincount(users[users >= 0], sizes[users >= 0], train.n_users).astype(int)


@kernel
def _place(
    starts: Array,
    listed: Array,
    scores: Array,
    tied: Array,
    users: Array,
    items: Array,
    indptr: Array,
    rated: Array,
    n_items: int,
    out_items: Array,
    out_scores: Array,
) -> tuple[int, int, int]:
    """`users` and `items` turn the file's numbers into the data's. Returns the repeated, seen and tied places."""
    listed_for = np.full(len(items), -1, np.int32)
    rated_by = np.full(n_items, -1, np.int32)
    repeats = seen = ties = 0
    for file_user, user in enumerate(users):
        if user < 0:
            continue
        for item in rated[indptr[user] : indptr[user + 1]]:
            rated_by[item] = user
        for place in range(min(starts[file_user + 1] - starts[file_user], out_items.shape[1])):
            row = starts[file_user] + place
            item = items[listed[row]]
            is_repeat = listed_for[listed[row]] == user
            listed_for[listed[row]] = user
            repeats = repeats + is_repeat
            ties = ties + tied[row]
            if item >= 0 and not is_repeat:
                out_items[user, place] = item
                out_scores[user, place] = min(max(scores[row], -1e300), 1e300)
                seen += rated_by[item] == user
    return repeats, seen, ties


def read_candidates(given: ListSources, known: Known, columns: str | None, top_n: int) -> list[FileLists]:
    found = read_recs(given, known, columns)
    for recs in found:
        if np.bincount(recs.users).max() <= top_n:
            which = f" for the model {recs.name!r}" * (len(found) > 1)
            raise InputError(
                f"{recs.source} has no more than {top_n} items per user{which}, so nothing to choose from; "
                "give about 100 candidates per user, or lower --top-n"
            )
    return found


def read_one_models_candidates(
    given: ListSources, known: Known, columns: str | None, top_n: int, study: str
) -> FileLists:
    recs, *others = read_candidates(given, known, columns, top_n)
    if others:
        raise InputError(f"{study} takes one model's candidates, not also those of {others[0].name}")
    return recs


def candidate_pool(recs: FileLists, train: Ratings, depth: int, rated: bool = False) -> Pool:
    """A file's candidates. Users and items that are new to the data stay in, without any rating."""
    wider = train.with_ids(recs.user_ids, recs.item_ids)
    lists, oddities = place(recs, wider, min(depth, int(np.bincount(recs.users).max())))
    odd: dict[str, int] = {
        "new user": int(np.count_nonzero(lengths_in(recs, wider)[wider.profile_sizes == 0])),
        "new item": int(np.count_nonzero(exposure_of(lists.items, wider.n_items)[wider.popularity == 0])),
        "already seen item": oddities["seen_items"],
    }
    if any(odd.values()):
        log.warning(f"{recs.name}: kept " + ", ".join(counted(count, kind) for kind, count in odd.items() if count))
    if repeats := oddities["repeated_items"]:
        log.warning(f"{recs.name}: dropped {counted(repeats, 'repeated candidate')}")
    if ties := oddities["tied_scores"]:
        log.warning(f"{recs.name}: kept the file's order for {counted(ties, 'tied score')}")
    if repeats:
        lists = lists.pick(np.argsort(lists.items == EMPTY, axis=1, kind="stable"))
    if (lists.scores[:, 1:] > lists.scores[:, :-1]).any():
        raise InputError(
            f"{recs.source}: the scores do not fall with the rank; say --recs-columns score= if the ranks are right, "
            "or rank= if they are not and a higher score is better"
        )
    return Pool(lists, wider, rated)


def replaced_share(before: Lists, after: Lists, n_items: int) -> float:
    """The share of the picks that are other items, over the users who have a list."""
    return 1 - overlap(before.items[:, : after.items.shape[1]], after.items, n_items)


def lists_frame(lists: Lists, user_ids: Array, item_ids: Array) -> pd.DataFrame:
    """A row per recommendation. `user_ids` are those of the lists' rows."""
    rows, places = np.nonzero(lists.items != EMPTY)
    user_texts, item_texts = (pd.Series(ids, dtype="str").array for ids in (user_ids, item_ids))
    users = user_texts[rows]
    items = item_texts[lists.items[rows, places]]
    return pd.DataFrame({"user": users, "item": items, "rank": places + 1, "score": lists.scores[rows, places]})
