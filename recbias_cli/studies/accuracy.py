"""How accurate each algorithm is, and how alike their lists are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import pandas as pd

from recbias_cli.metrics.evaluation import stacked
from recbias_cli.metrics.registry import METRICS, select
from recbias_cli.output.summary import ACCURACY_NOTE, Summary
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.common.breakdowns import places_table
from recbias_cli.studies.common.comparison import Comparison, compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.measurement import mean_overlaps
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare
from recbias_cli.studies.common.summaries import exposure_bars, key_figures
from recbias_cli.studies.common.wording import percent
from recbias_cli.studies.stats import dataset_table

ACCURACY = [name for name, metric in METRICS.items() if metric.kind == "accuracy"]
SHOWN = ["algorithm", "rmse", "precision_ts", "recall_ts", "ndcg_ts", "precision_all", "recall_all", "ndcg_all"]
SUMMARY = ("ndcg_all", "avg_popularity", "tail_share", "items_recommended", "gini")
KEY_FIGURES = ("ndcg_all", "catalogue_share", "tail_share", "list_overlap")
BY_GROUP = ["precision_all", "recall_all", "ndcg_all", "avg_popularity", "tail_share"]


@dataclass(eq=False)
class AccuracyOptions(Options):
    metrics: Sequence[str] = param(SUMMARY, "The columns of the summary; its CSV has all.", metavar="METRIC,METRIC")


@study(AccuracyOptions, uses=[*TESTING, "fits"])
def accuracy(setup: Setup, options: AccuracyOptions, runner: Runner) -> Draft:
    """Accuracy beside every bias metric, with significance tests: Tables 4, 5 and 12 to 18.

    >>> result = accuracy(Setup("synthetic:users=50,items=40,ratings=600", ["pop-rank", "ease"]))
    >>> result["table14_summary"]["algorithm"].tolist()
    ['pop-rank', 'ease']
    """
    named = NamedAlgorithms.parse(setup)
    shown = ["algorithm", *select(options.metrics)]
    loaded, workload = prepare(setup)
    compared = compare_algorithms(
        runner, workload, named.to_run(runner, workload), METRICS, setup.fits, select(BY_GROUP)
    )
    chart = Chart("avg_popularity", ["ndcg_all", "items_recommended"], kind="points")
    tests = pd.concat([compared.tests(metric) for metric in METRICS], ignore_index=True)
    summary = compared.table("table14_summary", "Accuracy, popularity and coverage", list(METRICS), shown, chart)
    groups = _groups(compared)
    overlaps = _overlaps(compared, runner)
    tables = [
        *([dataset_table(loaded, workload.protocol)] if loaded.published else []),
        compared.table("table04_accuracy", "Accuracy", ACCURACY, SHOWN),
        summary,
        Table("accuracy_groups", "By user group", groups, printed=bool((groups["group"] == "new").any())),
        replace(places_table("accuracy_places", "By place in the list", _places(compared)), chart=None),
        Table("table05_overlap", "The algorithms with the most alike lists", overlaps, rows_shown=5),
        Table("folds", "Every metric in every fold", compared.per_fold(), printed=False),
        Table("significance", "Paired t-tests, Bonferroni-corrected", tests, printed=False),
    ]
    return Draft(loaded, workload, tables, list(_findings(compared)), summary=_summary(compared))


def _summary(compared: Comparison) -> Summary | None:
    """Of the most accurate algorithm, beside the one that shows the most."""
    accurate = compared.leaders("ndcg_all")
    wide = compared.leaders("catalogue_share")
    if not (accurate and wide):
        return None
    best = accurate[1]
    other = wide[1] if wide[1].name != accurate[1].name else wide[0]
    verdict = (
        f"{best.tie} make about equally accurate lists" if best.rivals else f"{best.name} makes the most accurate lists"
    )
    shares = [percent(one.row["catalogue_share"]) for one in (best, other)]
    verdict += f"; {best.name} shows {shares[0]} of the catalogue, where {other.name} shows {shares[1]}."
    showings = {
        one.label: compared.exposures(one)[0] for one in compared.algorithms if one.label in (best.name, other.name)
    }
    bands, bars = exposure_bars(compared.workload.split.train(), showings)
    figures = key_figures(KEY_FIGURES, dict(best.row), dict(other.row), other.name)
    return Summary(best.name, verdict, figures, bands, bars, notes=[ACCURACY_NOTE])


def _groups(compared: Comparison) -> pd.DataFrame:
    """Each group's means over the folds. A fold without the group counts as having none of its users."""
    frames = {}
    for algorithm, folds in compared.folds.items():
        by_group = pd.concat([fold.groups for fold in folds]).groupby("group", sort=False)
        frames[algorithm.label] = by_group.mean().assign(users=by_group["users"].sum() / len(folds)).reset_index()
    return stacked(frames)


def _places(compared: Comparison) -> dict[str, pd.DataFrame]:
    """Each place's means over the folds."""
    return {
        algorithm.label: pd.concat([fold.places for fold in folds]).groupby("place", as_index=False).mean()
        for algorithm, folds in compared.folds.items()
    }


def _overlaps(compared: Comparison, runner: Runner) -> pd.DataFrame:
    lists = {one.label: [fold.lists for fold in folds] for one, folds in compared.folds.items()}
    frame = pd.DataFrame(combinations(lists, 2), columns=["algorithm", "other"])
    frame["overlap"] = mean_overlaps(list(lists.values()), compared.workload.split.data.n_items, runner.cache)
    return frame.sort_values("overlap", ascending=False, kind="stable", ignore_index=True)


def _findings(compared: Comparison) -> Iterator[str]:
    if ends := compared.leaders("rmse"):
        best = ends[0]
        if best.rivals:
            yield f"In prediction error, {best.tie} cannot be told apart (RMSE {best.row['rmse']:.3f} at best)."
        else:
            yield (
                f"{best.name} has the lowest prediction error (RMSE {best.row['rmse']:.3f}); "
                f"its lists reach an nDCG of {best.row['ndcg_all']:.3f}."
            )
    if ends := compared.leaders("ndcg_all"):
        best = ends[1]
        if best.rivals:
            yield f"In list accuracy, {best.tie} cannot be told apart (nDCG {best.row['ndcg_all']:.3f} at best)."
        else:
            yield (
                f"{best.name} makes the most accurate lists (nDCG {best.row['ndcg_all']:.3f}), with "
                f"{best.row['tail_share']:.0%} of its picks from the tail "
                f"and {best.row['catalogue_share']:.0%} of the catalogue shown."
            )
