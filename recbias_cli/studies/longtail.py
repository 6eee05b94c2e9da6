"""The 2017 paper's experiment: RankALS with a penalty that favours the long tail."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.datasets.loading import HOLDOUT, hold_out
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.significance import bonferroni
from recbias_cli.parameters import check_range
from recbias_cli.running.algorithms import Algorithm, parse
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import compare_all
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.stats import dataset_table, head_finding
from recbias_cli.studies.sweep import Setting, sweep_frame
from recbias_cli.studies.workbench import Workbench

LAMBDAS = (0, 0.3, 1, 2, 3, 5, 10, 30, 100)
METRICS = ["ndcg_all", "tail_share", "tail_items", "ilbu"]
MIN_RATINGS = 30
SEARCHED, HALVINGS = (0.01, 1000.0), 9  # the range of lambdas for a target, and the steps on a log scale


@study
def longtail(setup: Setup, lambdas: Sequence[float] = LAMBDAS, target_tail: float | None = None) -> Result:
    """Figures 2 and 3 of the 2017 paper, under its protocol unless `setup` says otherwise.

    With `target_tail`, also the lambda that gives this tail share on validation data.
    """
    check_range("target_tail", target_tail or 0, 0, 1)
    if setup.rerank:
        raise InputError("longtail takes no --rerank; add re-ranked algorithms with --algo, as in bpr+xquad")
    if target_tail is not None and setup.folds:
        raise InputError("--target-tail needs one test part: use --holdout or --test, not --folds")
    bench = Workbench("longtail", _papers_protocol(setup), lambdas=lambdas, target_tail=target_tail)
    own = [algorithm for algorithm in bench.named if algorithm.name == "rank-als"][:1]
    if own and "lambda" in own[0].label:
        raise InputError("longtail varies the lambda of rank-als itself: give the values with --lambdas")
    base, workload = own[0] if own else parse("rank-als"), bench.workload(bench.split())
    found = [] if target_tail is None else [_search(bench, workload, base, target_tail)]

    others = [parse("pop-rank"), *(one for one in bench.named if one not in own and one.label != "pop-rank")]
    settings = [Setting(one, {"algorithm": one.label, "penalty": None, "lambda": None}) for one in others]
    for penalty in ("score", "lapdq"):
        for value in sorted({0.0, *map(float, lambdas), *(value for value, _ in found if penalty == "score")}):
            values = {"penalty": penalty, "lambda": value}
            settings.append(Setting(base.varied(values), {"algorithm": base.label, **values}))
    compared = compare_all(bench, bench.checked([setting.algorithm for setting in settings]), workload)
    frame = sweep_frame(compared, settings)[["algorithm", "penalty", "lambda", *METRICS]]
    ran = [setting for setting in settings if setting.algorithm in compared.entries]
    plain = next((setting.algorithm for setting in ran if setting.columns["lambda"] == 0), None)
    for metric in METRICS:
        tests = [
            compared.p_value(one.algorithm, plain, metric) if plain and one.columns["lambda"] else np.nan for one in ran
        ]
        frame[f"p_{metric}"] = bonferroni(np.array(tests))
    frame["series"] = frame["algorithm"] + (":penalty=" + frame["penalty"]).fillna("")

    chart = Chart("lambda", METRICS[:3], "series", log_x=True)
    shown = ["algorithm", "penalty", "lambda", *METRICS, "p_ndcg_all", "p_tail_share"]
    tables = [dataset_table(bench), Table("longtail", "Accuracy against the long tail", frame, shown, chart)]
    findings = [head_finding(bench), *_findings(frame)]
    for value, share in found:
        row = frame[(frame["penalty"] == "score") & (frame["lambda"] == value)][["lambda", *METRICS]]
        row = row.assign(target_tail=target_tail, validation_tail_share=share)
        tables.append(Table("longtail_target", "The lambda for the wanted tail share, on test data", row))
        verdict = "reaches" if share >= (target_tail or 0) - 0.02 else "falls short, but comes nearest with"
        verdict = "already gives" if value == 0 and verdict == "reaches" else verdict
        findings.append(
            f"For a tail share of {target_tail:.0%}, lambda {value:g} {verdict} {share:.1%} on validation data."
        )
    return bench.result(tables, findings)


def _papers_protocol(setup: Setup) -> Setup:
    if setup.min_user is None or setup.min_item is None:
        user, item = (MIN_RATINGS if limit is None else limit for limit in (setup.min_user, setup.min_item))
        log.info(f"As in the 2017 paper, filtering once with --min-user {user} and --min-item {item}")
        setup = replace(setup, min_user=user, min_item=item)
    holdout = setup.holdout if setup.names_a_split else HOLDOUT
    return replace(setup, one_pass=True, holdout=holdout, relevant="any" if setup.relevant is None else setup.relevant)


def _search(bench: Workbench, workload: Workload, base: Algorithm, target: float) -> tuple[float, float]:
    """The lambda whose tail share on a holdout of the training part is nearest the target, and that share."""
    validation = bench.workload(hold_out(workload.split.training_log(), bench.setup, "validation"))
    shares: dict[float, float] = {}

    def share(value: float) -> float:
        algorithm = base.varied({"penalty": "score", "lambda": value})
        shares[value] = compare_all(bench, bench.checked([algorithm]), validation).means["tail_share"].mean()
        return shares[value]

    low, high = SEARCHED
    for _ in range(HALVINGS if share(0.0) < target else 0):
        middle = float(f"{math.sqrt(low * high):.3g}")
        low, high = (middle, high) if share(middle) < target else (low, middle)
    return min(shares.items(), key=lambda pair: abs(pair[1] - target))


def _findings(frame: pd.DataFrame) -> Iterator[str]:
    for penalty, rows in frame.groupby("penalty", sort=False):
        if len(rows) < 2:
            continue
        plain = rows.iloc[0]
        best = rows[rows["ndcg_all"] >= 0.99 * plain["ndcg_all"]].sort_values("tail_share", kind="stable").iloc[-1]
        if best["tail_share"] <= 1.05 * plain["tail_share"]:
            yield f"Within 1% of the nDCG, the {penalty} penalty does not raise the tail share."
        else:
            yield (
                f"Within 1% of the nDCG, the {penalty} penalty (lambda {best['lambda']:g}) takes the tail share from "
                f"{plain['tail_share']:.1%} to {best['tail_share']:.1%}, and the distinct tail items from "
                f"{plain['tail_items']:,.0f} to {best['tail_items']:,.0f}."
            )
