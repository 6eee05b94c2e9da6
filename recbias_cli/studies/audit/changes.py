"""What changed since the baseline: paired over the same users, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.by_column import group_changes, showing_changes
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import changes_table, estimate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.run import GROUPS, NEW, Run

COLUMNS = ["by", "group", "metric", "baseline", "value", "change", "change_low", "change_high"]
MAIN = ["ndcg_all", "gini", "items_recommended", "tail_share", "avg_popularity"]


def changes(
    before: Run, after: Run, metrics: Mapping[str, Metric], groupings: Sequence[Grouping], seed: int
) -> pd.DataFrame:
    """The rows for all users come first, with the group `all`."""
    ordered = {name: metrics[name] for name in [*MAIN, *metrics] if name in metrics}
    overall = changes_table(estimate(before, ordered, seed), estimate(after, ordered, seed), ("baseline", "value"))
    frames = [overall.assign(by="", group="all"), *_by_group(before, after, ordered, groupings)]
    return pd.concat(frames, ignore_index=True)[COLUMNS]


def _by_group(
    before: Run, after: Run, metrics: Mapping[str, Metric], groupings: Sequence[Grouping]
) -> Iterator[pd.DataFrame]:
    old, new = evaluate(before, metrics).per_user, evaluate(after, metrics).per_user
    tastes = (after.fold.groups[after.users, None] == np.arange(NEW)).astype(float)
    of_users = {"taste": (np.array(GROUPS[:NEW]), tastes)}
    for grouping in groupings:
        if grouping.of == "user":
            groups = grouping.within(after.train)
            of_users[grouping.name] = groups.labels, groups.members[after.users]
    for by, (labels, members) in of_users.items():
        for name in old:
            yield pd.DataFrame(
                {"by": by, "group": labels, "metric": name, **group_changes(old[name], new[name], members)}
            )
    for grouping in groupings:
        if grouping.of == "item":
            about = {"by": grouping.name, "group": grouping.groups.labels, "metric": "showings"}
            frame = pd.DataFrame(about | showing_changes(before, after, grouping))
            yield frame[frame["baseline"] + frame["value"] > 0]
