"""How far each algorithm leans to popular and to highly rated items."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import select
from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import Comparison, compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare
from recbias_cli.studies.stats import head_finding

POPULARITY = ["avg_popularity", "avg_rating", "popularity_lift", "tail_share", "novelty", "upd", "pop_rsp", "pop_reo"]
POPULARITY += ["weighted_popularity", "weighted_tail_share", "top_blockbusters", "tail_hits"]
FILTERED = ["precision_ts", "recall_ts", "precision_all", "recall_all", "ndcg_all", "avg_popularity"]
RATING_BINS = 32
POPULARITY_BINS = 10


@dataclass(eq=False)
class PopularityOptions(Options):
    min_support: Sequence[int] = param((), "Also recommend only items with so many ratings.", low=1, metavar="P1,P2")


@study(PopularityOptions, uses=[*TESTING, "fits"])
def popularity(setup: Setup, options: PopularityOptions, runner: Runner) -> Draft:
    """How far each algorithm leans to popular items: Tables 6 and 10, Figures 1 to 4, and the filter of Table 7.

    >>> result = popularity(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank"), min_support=[5])
    >>> result["table07_popularity_filter"]["min_support"].tolist()
    [0, 5]
    """
    named = NamedAlgorithms.parse(setup)
    loaded, workload = prepare(setup)
    supports = sorted({0, *options.min_support})  # all share one fit
    variants = [replace(one, min_support=support) for one in named.to_run(runner, workload) for support in supports]
    metrics = select([*POPULARITY, "rating_variance", *(FILTERED if options.min_support else [])])
    filtered = compare_algorithms(runner, workload, variants, metrics, setup.fits)
    compared = filtered.of_only([variant for variant in filtered.algorithms if not variant.min_support])
    shown = ["algorithm", *POPULARITY[:5]]
    tables = [compared.table("table06_popularity", "Popularity of the recommended items", POPULARITY, shown)]
    if options.min_support:
        frame = filtered.means[["algorithm", *FILTERED]].copy()
        frame.insert(1, "min_support", [variant.min_support for variant in filtered.algorithms])
        title = "With only the items that have min_support ratings"
        tables.append(Table("table07_popularity_filter", title, frame, rows_shown=200))
    tables.append(
        compared.table("table10_rating_variance", "Rating variance of the recommended items", ["rating_variance"])
    )
    trains = [workload.split.train(fold) for fold in range(workload.split.folds)]
    if not workload.split.data.implicit:
        means = [train.item_means for train in trains]
        tables.append(_spread(compared, "fig01_by_rating", "mean rating", means, RATING_BINS))
    counts = [np.where(train.popularity > 0, train.popularity, np.nan) for train in trains]
    tables.append(_spread(compared, "fig03_by_popularity", "popularity", counts, POPULARITY_BINS))
    return Draft(loaded, workload, tables, [head_finding(loaded), *_findings(compared)])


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
    frame = pd.concat(frames, ignore_index=True)
    return Table(name, f"Recommendations by the item's {statistic}", frame, chart=chart, printed=False)


def _findings(compared: Comparison) -> Iterator[str]:
    means = compared.means
    if ends := compared.leaders("avg_popularity"):
        for end, words in zip(ends[::-1], ("most", "least"), strict=True):
            size = f"{end.row['avg_popularity']:,.0f} ratings per pick"
            if end.rivals:
                yield f"Among those that lean {words} to popular items ({size}), {end.tie} cannot be told apart."
            else:
                yield f"{end.name} leans {words} to popular items ({size})."
    if lifted := means["algorithm"][means["popularity_lift"] > 0].tolist():
        yield f"These recommend items that are more popular than their users' own: {', '.join(lifted)}."
