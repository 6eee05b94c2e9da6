"""Personalized Bias Adjustment on top of rating predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from recbias_cli.messages import InputError
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking.pba import Pba
from recbias_cli.running.algorithms import parse_reranker
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, checked, prepare
from recbias_cli.studies.common.sweep import ON_TEST_DATA, Variant, changes, sweep_frame

LAMBDAS = (0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0.01)
PANELS = ["rmse", "precision_ts", "precision_all", "avg_popularity", "gini_binned", "items_recommended"]


@dataclass(eq=False)
class PbaOptions(Options):
    lambdas: Sequence[float] = param(LAMBDAS, "The penalties to try.", metavar="L1,L2")


@study(PbaOptions, uses=TESTING)
def pba(setup: Setup, options: PbaOptions, runner: Runner) -> Draft:
    """Personalized Bias Adjustment on rating predictors: Tables 22 and 23 and Figures 15 and 16.

    One fit serves all lambdas. A re-ranker pba:key=value gives PBA's other parameters.

    >>> len(pba(Setup("synthetic:users=50,items=40,ratings=600", "item-avg"), lambdas=[0.1])["table22_pba"])
    2
    """
    named = NamedAlgorithms.parse(setup)
    [adjustment, *others] = named.rerankers or [parse_reranker("pba")]
    if others or not isinstance(adjustment.instance, Pba) or not options.lambdas:
        raise InputError("pba needs at least one lambda, and takes no re-ranker but one --rerank pba:key=value")
    loaded, workload = prepare(setup)
    variants = []
    for algorithm in replace(named, rerankers=[]).to_run(runner, workload, ("koren-mf", "fm-als")):
        if not algorithm.model.instance.predicts_ratings:
            raise InputError(
                f"{algorithm.label} predicts no ratings; try accuracy --algo {algorithm.label} --rerank pba"
            )
        variants.append(Variant(algorithm, {"algorithm": algorithm.label, "lambda": None}))
        for value in dict.fromkeys(options.lambdas):
            adjusted = algorithm.reranked(adjustment.varied({"lambda": value}))
            variants.append(Variant(adjusted, {"algorithm": algorithm.label, "lambda": float(value)}))
    algorithms = checked(runner, workload, [variant.algorithm for variant in variants])
    frame = sweep_frame(compare_algorithms(runner, workload, algorithms), variants)

    findings = []
    for label, rows in frame.groupby("algorithm", sort=False):
        raw = rows.iloc[0]
        last = rows.sort_values("lambda").iloc[0]
        moved = changes(last, raw, ("avg_popularity", "items_recommended", "precision_all"))
        findings.append(
            f"PBA on {label} at lambda {last['lambda']:g}: {moved}, RMSE {last['rmse'] - raw['rmse']:+.4f}."
        )
    chart = Chart("lambda", PANELS, labels={"lambda": "lambda (lower is stronger; level line: no PBA)"})
    title = f"Personalized Bias Adjustment: {ON_TEST_DATA}"
    tables = [
        Table("table22_pba", title, frame, ["algorithm", "lambda", "rmse", *PANELS[2:]]),
        Table("fig15_pba", title, frame[["algorithm", "lambda", *PANELS]], chart=chart, printed=False),
    ]
    return Draft(loaded, workload, tables, findings)
