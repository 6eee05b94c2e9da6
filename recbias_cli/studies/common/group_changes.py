"""Each group's values before and after: a row for each metric, or one row with all that matter most."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping, Groups
from recbias_cli.metrics.by_column import FEWEST, group_changes, judged_users, showing_changes, unpaired_changes
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import GROUPS, NEW, ShownLists
from recbias_cli.output.table import Table

OF_USERS = ("ndcg_all", "recall_all", "precision_all", "tail_share", "avg_popularity")
ROWS_SHOWN = 10
ENDINGS = {"baseline": "before", "value": "after", **{name: name for name in ("change", "change_low", "change_high")}}


def user_groups(shown: ShownLists, groupings: Sequence[Grouping]) -> dict[str, Groups]:
    """The tastes, and the groups of each column of the users."""
    tastes = Groups(np.array(GROUPS[:NEW]), (shown.fold.groups[:, None] == np.arange(NEW)).astype(float))
    return {"taste": tastes} | {one.name: one.within(shown.train) for one in groupings if one.of == "user"}


def by_users(
    before: ShownLists,
    after: ShownLists,
    metrics: Mapping[str, Metric],
    groupings: Sequence[Grouping],
    paired: bool = True,
) -> Iterator[pd.DataFrame]:
    old = evaluate(before, metrics).per_user
    new = evaluate(after, metrics).per_user
    for by, groups in user_groups(after, groupings).items():
        old_members = groups.members[before.users]
        new_members = groups.members[after.users]
        too_small = judged_users(after, new_members) < FEWEST
        for name in old:
            if paired:
                moved = group_changes(old[name], new[name], new_members)
            else:
                moved = unpaired_changes(old[name], new[name], old_members, new_members)
            frame = pd.DataFrame({"by": by, "group": groups.labels, "metric": name, **moved})
            frame.loc[too_small, ["change_low", "change_high"]] = np.nan
            yield frame


def by_items(before: ShownLists, after: ShownLists, groupings: Sequence[Grouping]) -> Iterator[pd.DataFrame]:
    """The runs have equally many users. If those are different ones, any pairing of them gives a valid interval."""
    for grouping in groupings:
        if grouping.of == "item":
            about = {"by": grouping.name, "group": grouping.groups.labels, "metric": "showings"}
            frame = pd.DataFrame(about | showing_changes(before, after, grouping))
            yield frame[frame["baseline"] + frame["value"] > 0]


def side_by_side(
    changes: pd.DataFrame, before: ShownLists, after: ShownLists, groupings: Sequence[Grouping]
) -> dict[str, pd.DataFrame]:
    """From the rows of `by_users` and `by_items`, a frame for each column with one row for each group."""
    frames = {}
    for by, groups in user_groups(after, groupings).items():
        members = groups.members[after.users]
        frame = pd.DataFrame({"users": members.sum(axis=0).astype(int)}, groups.labels)
        frame = frame.join(_widened(changes[changes["by"] == by], OF_USERS))
        frames[by] = frame.assign(too_small=judged_users(after, members) < FEWEST).query("users > 0")
    for grouping in (one for one in groupings if one.of == "item"):
        groups = grouping.within(after.train)
        frame = pd.DataFrame({"items": groups.sums(np.ones(after.train.n_items)).astype(int)}, groups.labels)
        frame = frame.join(_widened(changes[changes["by"] == grouping.name], ["showings"]))
        frame = frame.fillna({"showings_before": 0, "showings_after": 0})
        if len(after.fold.test) and np.array_equal(before.users, after.users):
            for ending, shown in {"before": before, "after": after}.items():
                found = grouping.within(shown.train)
                hits = pd.Series(found.sums(shown.hits_by_item).astype(int), found.labels)
                frame[f"hits_{ending}"] = hits.reindex(frame.index, fill_value=0)
        frames[grouping.name] = frame
    return {by: _largest_first(frame).reset_index(names="group") for by, frame in frames.items()}


def _largest_first(frame: pd.DataFrame) -> pd.DataFrame:
    """If there are more groups than the terminal shows. The first column is their size."""
    return frame if len(frame) <= ROWS_SHOWN else frame.sort_values(frame.columns[0], ascending=False, kind="stable")


def changes_table_by(by: str, frame: pd.DataFrame, suffix: str = "") -> Table:
    """Of a frame from `side_by_side`."""
    if "items" in frame:
        shown = ["group", "showings_before", "showings_after", "showings_change", "hits_before", "hits_after"]
    else:
        first = next(name for name in OF_USERS if f"{name}_change" in frame)
        shown = ["group", "users", *(f"{first}_{ending}" for ending in ENDINGS.values())]
    if "algorithm" in frame and frame["algorithm"].nunique() > 1:
        shown.insert(0, "algorithm")
    shown = [name for name in shown if name in frame]
    return Table(f"changes_by_{by}", f"Before and after, by {by}{suffix}", frame, shown, rows_shown=ROWS_SHOWN)


def _widened(changes: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, pd.Series[float]] = {}
    for metric in metrics:
        rows = changes[changes["metric"] == metric].set_index("group")
        if len(rows) or metric == "showings":
            columns |= {f"{metric}_{ending}": rows[name] for name, ending in ENDINGS.items()}
    return pd.DataFrame(columns)
