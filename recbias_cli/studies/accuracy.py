"""How accurate each algorithm is, and how alike their lists are."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from recbias_cli.metrics.bias import incidence, overlap
from recbias_cli.metrics.registry import METRICS
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import Comparison, compare_all, extremes, measured_lists
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.stats import dataset_table
from recbias_cli.studies.workbench import Workbench

ACCURACY = [name for name, metric in METRICS.items() if metric.compute.__module__.endswith("accuracy")]
SHOWN = ["algorithm", "rmse", "precision_ts", "recall_ts", "ndcg_ts", "precision_all", "recall_all", "ndcg_all"]
SUMMARY = ["algorithm", "ndcg_all", "avg_popularity", "tail_share", "items_recommended", "gini"]
AS_PUBLISHED = [
    *("algorithm", "rmse", "precision_ts", "recall_ts", "precision_all", "recall_all", "ndcg_ts"),
    *("avg_popularity", "avg_rating", "gini_binned", "items_recommended", "diversity"),
]


@study
def accuracy(setup: Setup) -> Result:
    """Accuracy beside every other metric: Tables 4, 5 and 12 to 18."""
    bench = Workbench("accuracy", setup)
    compared = compare_all(bench, bench.algorithms())
    chart = Chart("avg_popularity", ["ndcg_all", "items_recommended"], kind="points")
    tests = pd.concat([compared.tests(metric) for metric in METRICS], ignore_index=True)
    summary = compared.table("table14_summary", "Accuracy, popularity and coverage", list(METRICS), SUMMARY, chart)
    tables = [
        *([dataset_table(bench)] if bench.loaded.published else []),
        compared.table("table04_accuracy", "Accuracy", ACCURACY, SHOWN),
        replace(summary, typeset=AS_PUBLISHED),
        Table("table05_overlap", "The algorithms with the most alike lists", _overlaps(compared), rows_shown=5),
        Table("folds", "Every metric in every fold", compared.per_fold(), ()),
        Table("significance", "Paired t-tests, Bonferroni-corrected", tests, ()),
    ]
    return bench.result(tables, list(_findings(compared.means)))


def _overlaps(compared: Comparison) -> pd.DataFrame:
    n_items = compared.workload.split.data.n_items
    lists = {
        one.label: [incidence(measured_lists(entry), n_items) for entry in folds]
        for one, folds in compared.entries.items()
    }
    rows = [(a, b, np.mean(list(map(overlap, lists[a], lists[b])))) for a, b in combinations(lists, 2)]
    frame = pd.DataFrame(rows, columns=["algorithm", "other", "overlap"])
    return frame.sort_values("overlap", ascending=False, kind="stable", ignore_index=True)


def _findings(means: pd.DataFrame) -> Iterator[str]:
    if errors := extremes(means, "rmse"):
        best = errors[0]
        yield (
            f"{best['algorithm']} has the lowest prediction error (RMSE {best['rmse']:.3f}); "
            f"its lists reach an nDCG of {best['ndcg_all']:.3f}."
        )
    if lists := extremes(means, "ndcg_all"):
        best = lists[1]
        yield (
            f"{best['algorithm']} makes the most accurate lists (nDCG {best['ndcg_all']:.3f}), with "
            f"{best['tail_share']:.0%} of its picks from the tail "
            f"and {best['catalogue_share']:.0%} of the catalogue shown."
        )
