"""The tables that say who gets what."""

from collections.abc import Mapping, Sequence

import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.by_column import breakdown
from recbias_cli.metrics.evaluation import evaluate, stacked
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import GROUPS, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.output.table import Chart, Table

SHOWN = (
    *("algorithm", "group", "items", "users", "interaction_share", "showings", "exposure_share", "recall"),
    *("ndcg_all", "ndcg_all_low", "ndcg_all_high", "avg_popularity", "tail_share", "too_small"),
)


def column_tables(
    by_label: Mapping[str, ShownLists],
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
    new_users: Mapping[str, Array],
) -> list[Table]:
    tables = []
    for grouping in groupings:
        frame = stacked(
            {label: breakdown(shown, grouping, metrics, new_users[label]) for label, shown in by_label.items()}
        )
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


def joinable_tables(by_label: Mapping[str, ShownLists], metrics: Mapping[str, Metric]) -> list[Table]:
    """Every item's exposure and every user's metrics."""
    users = stacked({label: _per_user(shown, metrics) for label, shown in by_label.items()})
    return [
        exposure_table(by_label),
        Table("user_metrics", "Every user's metrics", users, printed=False),
    ]


def exposure_table(by_label: Mapping[str, ShownLists]) -> Table:
    items = stacked({label: _per_item(shown) for label, shown in by_label.items()})
    return Table("item_exposure", "Every item's exposure", items, printed=False)


def _per_item(shown: ShownLists) -> pd.DataFrame:
    train = shown.train
    columns = {
        "item": train.item_ids,
        "popularity": train.popularity,
        "in_head": train.head,
        "showings": shown.exposure,
    }
    columns["weighted_showings"] = shown.weighted_exposure
    if len(shown.fold.test):
        columns |= {"relevant": shown.relevant_by_item, "hits": shown.hits_by_item}
    return pd.DataFrame(columns)


def _per_user(shown: ShownLists, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    tastes = pd.Categorical.from_codes(shown.fold.groups[shown.users], pd.Index(GROUPS))
    about = {
        "user": shown.train.user_ids[shown.users],
        "group": tastes,
        "history": shown.train.profile_sizes[shown.users],
    }
    return pd.DataFrame(about | evaluate(shown, metrics).per_user)
