"""The 2017 paper's experiment: RankALS with a penalty that favours the long tail."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.data.splits import HOLDOUT
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.registry import HITS_AND_PLACES, select
from recbias_cli.metrics.significance import bonferroni
from recbias_cli.models.rank_als import RankAls
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.running.algorithms import Algorithm, parse
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import Comparison, compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, checked, prepare
from recbias_cli.studies.common.sweep import ON_TEST_DATA, Variant, narrow, sweep_frame
from recbias_cli.studies.stats import dataset_table, head_finding

LAMBDAS = (0, 0.3, 1, 2, 3, 5, 10, 30, 100)
METRICS = ["ndcg_all", "tail_share", "tail_items", "ilbu"]
MIN_RATINGS = 30
SEARCHED = (0.01, 1000.0)  # the range of lambdas for a target
HALVINGS = 9  # of that range, on a log scale


@dataclass(eq=False)
class LongtailOptions(Options):
    lambdas: Sequence[float] = param(LAMBDAS, "The penalties to try.", metavar="L1,L2")
    target_tail: float | None = param(None, "Find the lambda for this tail share, on validation data.", 0, 1, "SHARE")


@study(
    LongtailOptions,
    uses=[*TESTING, "validation", "fits"],
    refuses={"rerank": "add re-ranked algorithms with --algo, as in bpr+xquad"},
)
def longtail(setup: Setup, options: LongtailOptions, runner: Runner) -> Draft:
    """RankALS with a long-tail penalty: Figures 2 and 3 of the 2017 paper.

    Unless told otherwise it keeps users and items with 30 ratings (in one pass), holds out 20%, and counts every
    test rating as relevant.

    >>> setup = Setup("synthetic:users=50,items=40,ratings=600", min_user=5, min_item=5)
    >>> longtail(setup, lambdas=[3])["longtail"]["lambda"].tolist()
    [nan, 0.0, 3.0, 0.0, 3.0]
    """
    target = options.target_tail
    named = NamedAlgorithms.parse(setup).algorithms
    if target is not None and setup.folds:
        raise InputError("--target-tail needs one test part: use --holdout or --test, not --folds")
    base = next((one for one in named if isinstance(one.model.instance, RankAls)), parse("rank-als"))
    if "lambda" in base.model.given:
        raise InputError("longtail varies the lambda of rank-als itself: give the values with --lambdas")
    loaded, workload = prepare(_papers_protocol(setup))
    found = None if target is None else _search(runner, workload.for_validation(), base, target)

    others = {one.label: one for one in [parse("pop-rank"), *named] if one is not base}
    variants = [Variant(one, {"algorithm": label, "penalty": None, "lambda": None}) for label, one in others.items()]
    for penalty in ("score", "lapdq"):
        for value in sorted({0.0, *options.lambdas, *([found[0]] if found and penalty == "score" else [])}):
            values = {"penalty": penalty, "lambda": float(value)}
            variants.append(Variant(base.varied(values), {"algorithm": base.label, **values}))
    algorithms = checked(runner, workload, [variant.algorithm for variant in variants])
    measured = select([*METRICS, *HITS_AND_PLACES])
    frame = _sweep(compare_algorithms(runner, workload, algorithms, measured, setup.fits), variants)

    chart = Chart("lambda", METRICS[:3], "series", log_x=True)
    shown = ["algorithm", "penalty", "lambda", *METRICS, "p_ndcg_all", "p_tail_share"]
    sweep = Table("longtail", f"Accuracy against the long tail: {ON_TEST_DATA}", frame, shown, chart)
    tables = [dataset_table(loaded, workload.protocol), sweep]
    findings = [head_finding(loaded), *_findings(frame)]
    if found and target is not None:
        value, share = found
        row = frame[(frame["penalty"] == "score") & (frame["lambda"] == value)][["lambda", *METRICS]]
        row = row.assign(target_tail=target, validation_tail_share=share)
        tables.append(Table("longtail_target", "The lambda for the wanted tail share, on test data", row))
        verdict = "already gives" if value == 0 else "reaches"
        verdict = verdict if share >= target - 0.02 else "falls short, but comes nearest with"
        findings.append(f"For a tail share of {target:.0%}, lambda {value:g} {verdict} {share:.1%} on validation data.")
    return Draft(loaded, workload, tables, findings)


def _papers_protocol(setup: Setup) -> Setup:
    """Limits that the user gives are applied as in every other study."""
    if setup.min_user is None or setup.min_item is None:
        one_pass = setup.one_pass or (setup.min_user is None and setup.min_item is None)
        user, item = (MIN_RATINGS if limit is None else limit for limit in (setup.min_user, setup.min_item))
        log.info(f"After the 2017 paper, filtering with --min-user {user} --min-item {item}{' --one-pass' * one_pass}")
        setup = replace(setup, min_user=user, min_item=item, one_pass=one_pass)
    holdout = setup.holdout if setup.names_a_split else HOLDOUT
    return replace(setup, holdout=holdout, relevant="any" if setup.relevant is None else setup.relevant)


def _sweep(compared: Comparison, variants: list[Variant]) -> pd.DataFrame:
    """With a test of each penalised variant against the plain one."""
    frame = sweep_frame(compared, variants)
    ran = [variant for variant in variants if variant.algorithm in compared.folds]
    plain = next((variant.algorithm for variant in ran if variant.columns["lambda"] == 0), None)
    for metric in METRICS:
        tests = [
            compared.p_value(one.algorithm, plain, metric) if plain and one.columns["lambda"] else np.nan for one in ran
        ]
        frame[f"p_{metric}"] = bonferroni(np.array(tests))
    frame["series"] = frame["algorithm"] + (":penalty=" + frame["penalty"]).fillna("")
    return frame


def _search(runner: Runner, validation: Workload, base: Algorithm, target: float) -> tuple[float, float]:
    """The lambda whose tail share is nearest the target, and that share."""
    shares: dict[float, float] = {}

    def share(value: float) -> float:
        algorithms = checked(runner, validation, [base.varied({"penalty": "score", "lambda": value})])
        shares[value] = compare_algorithms(runner, validation, algorithms).means["tail_share"].mean()
        return shares[value]

    def between(low: float, high: float) -> float:
        return float(f"{math.sqrt(low * high):.3g}")

    if share(0.0) < target:
        narrow(*SEARCHED, HALVINGS, between, lambda value: share(value) < target)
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
