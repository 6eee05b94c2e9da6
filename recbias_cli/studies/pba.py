"""Personalized Bias Adjustment on top of rating predictors."""

from collections.abc import Sequence
from dataclasses import replace

from recbias_cli.messages import InputError
from recbias_cli.running.algorithms import with_values
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import compare_all
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.sweep import Setting, changes, sweep_frame
from recbias_cli.studies.workbench import Workbench

LAMBDAS = (0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0.01)
PANELS = ["rmse", "precision_ts", "precision_all", "avg_popularity", "gini_binned", "items_recommended"]


@study
def pba(setup: Setup, lambdas: Sequence[float] = LAMBDAS) -> Result:
    """Tables 22 and 23 and Figures 15 and 16, from one fit for all lambdas.

    `setup.rerank` may hold one `pba:...` with PBA's other parameters.
    """
    [spec, *others] = setup.rerank or ["pba"]
    if others or spec.partition(":")[0] != "pba" or not lambdas:
        raise InputError("pba needs at least one lambda, and takes no re-ranker but one --rerank pba:key=value")
    bench = Workbench("pba", replace(setup, rerank=()), lambdas=lambdas, rerank=[spec])
    settings = []
    for algorithm in bench.algorithms(("koren-mf", "fm-als")):
        if not algorithm.model.predicts_ratings:
            raise InputError(
                f"{algorithm.label} predicts no ratings; try accuracy --algo {algorithm.label} --rerank pba"
            )
        settings.append(Setting(algorithm, {"algorithm": algorithm.label, "lambda": None}))
        for value in dict.fromkeys(lambdas):
            adjusted = algorithm.reranked(with_values(spec, {"lambda": value}))
            settings.append(Setting(adjusted, {"algorithm": algorithm.label, "lambda": float(value)}))
    frame = sweep_frame(compare_all(bench, bench.checked([setting.algorithm for setting in settings])), settings)

    findings = []
    for label, rows in frame.groupby("algorithm", sort=False):
        raw, last = rows.iloc[0], rows.sort_values("lambda").iloc[0]
        moved = changes(last, raw, ("avg_popularity", "items_recommended", "precision_all"))
        findings.append(
            f"PBA on {label} at lambda {last['lambda']:g}: {moved}, RMSE {last['rmse'] - raw['rmse']:+.4f}."
        )
    chart = Chart("lambda", PANELS, labels={"lambda": "lambda (lower is stronger; level line: no PBA)"})
    tables = [
        Table("table22_pba", "Personalized Bias Adjustment", frame, ["algorithm", "lambda", "rmse", *PANELS[2:]]),
        Table("fig15_pba", "Personalized Bias Adjustment", frame[["algorithm", "lambda", *PANELS]], (), chart),
    ]
    return bench.result(tables, findings)
