"""The shape of a data set."""

import numpy as np
import pandas as pd

from recbias_cli.datasets.loading import Loaded
from recbias_cli.metrics.concentration import binned_gini, gini_index
from recbias_cli.metrics.shown import Protocol
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options
from recbias_cli.running.runner import Runner
from recbias_cli.settings import DataOptions, MetricOptions, Setup
from recbias_cli.studies.common.declaration import Draft, study
from recbias_cli.studies.common.preparation import prepare

MOST_POINTS = 2000


@study(Options, uses=[DataOptions, MetricOptions])
def stats(setup: Setup, options: Options, runner: Runner) -> Draft:
    """Size, density and concentration of the data: Tables 3 and 11, and the long tail.

    >>> stats(Setup("synthetic:users=50,items=40,ratings=600"))["table03_dataset"]["users"].tolist()
    [50]
    """
    loaded, workload = prepare(setup, tested=False)
    data = loaded.dataset.interactions
    rated = len(data.by_popularity)
    ranks = np.arange(1, rated + 1)
    if rated > MOST_POINTS:
        ranks = np.unique(np.geomspace(1, rated, MOST_POINTS).round().astype(int))
    items = data.by_popularity[ranks - 1]
    curve = pd.DataFrame(
        {"rank": ranks, "ratings": data.popularity[items], "part": np.where(data.head[items], "head", "tail")}
    )
    labels = {"rank": "Items, most rated first", "ratings": "Ratings of the item"}
    chart = Chart("rank", ["ratings"], "part", labels=labels, log_y=True)
    long_tail = Table("long_tail", "The long tail", curve, chart=chart, printed=False, about_lists=False)
    return Draft(loaded, workload, [dataset_table(loaded, workload.protocol), long_tail], [head_finding(loaded)])


def dataset_table(loaded: Loaded, protocol: Protocol) -> Table:
    data = loaded.dataset.interactions
    row = {
        "dataset": loaded.dataset.name,
        "users": data.n_users,
        "items": data.n_items,
        "ratings": len(data),
        "density": len(data) / data.n_users / data.n_items,
        "mean_rating": np.nan if data.implicit else data.mean,
        "gini": gini_index(data.popularity),
        "gini_binned": binned_gini(data.popularity, protocol),
        "ratings_per_user": len(data) / data.n_users,
        "ratings_per_item": len(data) / data.n_items,
        "min_per_user": data.profile_sizes.min(),
        "min_per_item": data.popularity.min(),
        "head_items": data.head.sum(),
        "head_share": data.popularity[data.head].sum() / len(data),
    }
    rows = [row, {"dataset": "published", **loaded.published}] if loaded.published else [row]
    return Table("table03_dataset", "The data", pd.DataFrame(rows), about_lists=False)


def head_finding(loaded: Loaded) -> str:
    data = loaded.dataset.interactions
    share = data.popularity[data.head].sum() / len(data)
    noun = "interactions" if data.implicit else "ratings"
    size = f"{data.head.sum():,} of {len(data.by_popularity):,}"
    return f"The head, {data.head_rule} ({size}), holds {share:.0%} of the {noun}."
