"""How far each algorithm leans to popular and to highly rated items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError
from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import Comparison, compare_all, extremes
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.stats import head_finding
from recbias_cli.studies.workbench import Workbench

POPULARITY = ["avg_popularity", "avg_rating", "popularity_lift", "tail_share", "novelty", "upd", "pop_rsp", "pop_reo"]
FILTERED = ["precision_ts", "recall_ts", "precision_all", "recall_all", "ndcg_all", "avg_popularity"]
RATING_BINS, POPULARITY_BINS = 32, 10


@study
def popularity(setup: Setup, min_support: Sequence[int] = ()) -> Result:
    """Tables 6 and 10 and Figures 1 to 4; with `min_support`, also the popularity filter of Table 7."""
    if any(support < 1 for support in min_support):
        raise InputError("min_support must be at least 1")
    bench = Workbench("popularity", setup, min_support=min_support)
    supports = sorted({0, *min_support})  # all share one fit
    filtered = compare_all(
        bench, [replace(one, min_support=support) for one in bench.algorithms() for support in supports]
    )
    workload = filtered.workload
    compared = Comparison(workload, {one: folds for one, folds in filtered.entries.items() if not one.min_support})
    shown = ["algorithm", *POPULARITY[:5]]
    tables = [compared.table("table06_popularity", "Popularity of the recommended items", POPULARITY, shown)]
    if min_support:
        frame = filtered.means[["algorithm", *FILTERED]].copy()
        frame.insert(1, "min_support", [variant.min_support for variant in filtered.algorithms])
        title = "With only the items that have min_support ratings"
        tables.append(Table("table07_popularity_filter", title, frame, rows_shown=200))
    tables.append(
        compared.table("table10_rating_variance", "Rating variance of the recommended items", ["rating_variance"])
    )
    trains = [workload.split.train(fold) for fold in range(workload.split.folds)]
    if not bench.data.implicit:
        means = [train.item_means for train in trains]
        tables.append(_spread(compared, "fig01_by_rating", "mean rating", means, RATING_BINS))
    counts = [np.where(train.popularity > 0, train.popularity, np.nan) for train in trains]
    tables.append(_spread(compared, "fig03_by_popularity", "popularity", counts, POPULARITY_BINS))
    return bench.result(tables, [head_finding(bench), *_findings(compared.means)])


def _spread(compared: Comparison, name: str, statistic: str, per_fold: list[Array], count: int) -> Table:
    """Each algorithm's share of recommendations in equally large bins of items, sorted by a statistic."""
    bins = [
        np.array_split(np.argsort(values, kind="stable")[: (~np.isnan(values)).sum()], count) for values in per_fold
    ]
    centres = mean_of(
        np.array([[mean_of(values[items]) for items in parts] for values, parts in zip(per_fold, bins, strict=True)]), 0
    )
    frames = []
    for algorithm in compared.algorithms:
        folds = zip(compared.exposures(algorithm), bins, strict=True)
        shares = np.array([ratio([shown[items].sum() for items in parts], shown.sum()) for shown, parts in folds])
        columns = {"algorithm": algorithm.label, "bin": np.arange(1, count + 1), "bin_mean": centres}
        frames.append(pd.DataFrame(columns | {"share": mean_of(shares, 0)}))
    labels = {
        "bin": f"Items in {count} equal bins, from the lowest {statistic} to the highest",
        "share": "Share of recommendations",
    }
    chart = Chart("bin", ["share"], kind="rows", labels=labels)
    return Table(name, f"Recommendations by the item's {statistic}", pd.concat(frames, ignore_index=True), (), chart)


def _findings(means: pd.DataFrame) -> Iterator[str]:
    if ends := extremes(means, "avg_popularity"):
        low, high = ends
        yield (
            f"{high['algorithm']} leans most to popular items ({high['avg_popularity']:,.0f} ratings per pick), "
            f"{low['algorithm']} least ({low['avg_popularity']:,.0f})."
        )
    if lifted := means["algorithm"][means["popularity_lift"] > 0].tolist():
        yield f"These recommend items that are more popular than their users' own: {', '.join(lifted)}."
