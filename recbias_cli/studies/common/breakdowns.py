"""The tables that say who gets what."""

from collections.abc import Mapping, Sequence

import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.by_column import breakdown
from recbias_cli.metrics.evaluation import evaluate, stacked
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.run import GROUPS, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.output.result import Chart, Table

SHOWN = (
    *("algorithm", "group", "items", "users", "interaction_share", "showings", "exposure_share", "recall"),
    *("ndcg_all", "ndcg_all_low", "ndcg_all_high", "avg_popularity", "tail_share", "too_small"),
)


def column_tables(
    runs: Mapping[str, ShownLists],
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
    new_users: Mapping[str, Array],
) -> list[Table]:
    tables = []
    for grouping in groupings:
        frame = stacked({label: breakdown(run, grouping, metrics, new_users[label]) for label, run in runs.items()})
        title = f"{'Exposure' if grouping.of == 'item' else 'Users'} by {grouping.name}"
        tables.append(
            Table(f"by_{grouping.name}", title, frame, [name for name in SHOWN if name in frame], rows_shown=20)
        )
    return tables


def places_table(name: str, title: str, frames: Mapping[str, pd.DataFrame], column: str = "algorithm") -> Table:
    """`frames` has each set of lists' figures by place."""
    frame = stacked(frames, column)
    drawn = [name for name in ("hit_rate", "avg_popularity", "blockbuster_share", "tail_share") if name in frame]
    return Table(name, title, frame, [column, "place", *drawn], Chart("place", drawn, column), printed=False)


def joinable_tables(runs: Mapping[str, ShownLists], metrics: Mapping[str, Metric]) -> list[Table]:
    """Every item's exposure and every user's metrics."""
    users = stacked({label: _per_user(run, metrics) for label, run in runs.items()})
    return [
        exposure_table(runs),
        Table("user_metrics", "Every user's metrics", users, printed=False),
    ]


def exposure_table(runs: Mapping[str, ShownLists]) -> Table:
    items = stacked({label: _per_item(run) for label, run in runs.items()})
    return Table("item_exposure", "Every item's exposure", items, printed=False)


def _per_item(run: ShownLists) -> pd.DataFrame:
    train = run.train
    columns = {"item": train.item_ids, "popularity": train.popularity, "in_head": train.head, "showings": run.exposure}
    columns["weighted_showings"] = run.weighted_exposure
    if len(run.fold.test):
        columns |= {"relevant": run.relevant_by_item, "hits": run.hits_by_item}
    return pd.DataFrame(columns)


def _per_user(run: ShownLists, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    tastes = pd.Categorical.from_codes(run.fold.groups[run.users], pd.Index(GROUPS))
    about = {"user": run.train.user_ids[run.users], "group": tastes, "history": run.train.profile_sizes[run.users]}
    return pd.DataFrame(about | evaluate(run, metrics).per_user)
