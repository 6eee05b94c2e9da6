"""The shape of a data set."""

import numpy as np
import pandas as pd

from recbias_cli.metrics.concentration import binned_gini, gini_index
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.workbench import Workbench

MOST_POINTS = 2000


@study
def stats(setup: Setup) -> Result:
    """Size, density and concentration of the data: Tables 3 and 11, and the long tail."""
    bench = Workbench("stats", setup)
    table, data = dataset_table(bench), bench.whole()
    ranks = np.arange(1, data.n_items + 1)
    if data.n_items > MOST_POINTS:
        ranks = np.unique(np.geomspace(1, data.n_items, MOST_POINTS).round().astype(int))
    items = data.by_popularity[ranks - 1]
    curve = pd.DataFrame(
        {"rank": ranks, "ratings": data.popularity[items], "part": np.where(data.head[items], "head", "tail")}
    )
    labels = {"rank": "Items, most rated first", "ratings": "Ratings of the item"}
    chart = Chart("rank", ["ratings"], "part", labels=labels, log_y=True)
    return bench.result([table, Table("long_tail", "The long tail", curve, (), chart)], [head_finding(bench)])


def dataset_table(bench: Workbench) -> Table:
    data = bench.loaded.ratings
    row = {
        "dataset": bench.loaded.name,
        "users": data.n_users,
        "items": data.n_items,
        "ratings": len(data),
        "density": len(data) / data.n_users / data.n_items,
        "mean_rating": np.nan if data.implicit else data.mean,
        "gini": gini_index(data.popularity),
        "gini_binned": binned_gini(data.popularity, bench.protocol),
        "ratings_per_user": len(data) / data.n_users,
        "ratings_per_item": len(data) / data.n_items,
        "min_per_user": data.profile_sizes.min(),
        "min_per_item": data.popularity.min(),
        "head_items": data.head.sum(),
        "head_share": data.popularity[data.head].sum() / len(data),
    }
    rows = [row, {"dataset": "published", **bench.loaded.published}] if bench.loaded.published else [row]
    return Table("table03_dataset", "The data", pd.DataFrame(rows))


def head_finding(bench: Workbench) -> str:
    data = bench.loaded.ratings
    share, noun = data.popularity[data.head].sum() / len(data), "interactions" if data.implicit else "ratings"
    return (
        f"The head, the most popular fifth of the items ({data.head.sum():,} of {data.n_items:,}), "
        f"holds {share:.0%} of the {noun}."
    )
