"""How biased the lists of the user's own models are, and for whom."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.data.splits import unsplit
from recbias_cli.messages import InputError, counted
from recbias_cli.metrics.registry import list_metrics, summarise
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.metrics.soundness import id_mix_up
from recbias_cli.numerics import Array, stream
from recbias_cli.ranking import yardsticks
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.reading.recs import read_recs
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.audit_findings import ODDITIES, findings
from recbias_cli.studies.limits import Limit
from recbias_cli.studies.lists import Placed, by_group, place
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.stats import head_finding
from recbias_cli.studies.workbench import Workbench

EXTREME_ITEMS = 10


@study
def audit(setup: Setup, recs: Any = None, fail_if: Sequence[str] = (), listed_only: bool = False) -> Result:
    """Measure the lists in `recs`, and those of any algorithm in `setup`, beside two yardsticks.

    With a test part its users are measured (with `listed_only`, those who have a list); without,
    all who have a list. Limits in `fail_if` apply to the user's models, and fill `Result.breaches`.
    """
    if recs is None and not setup.algo:
        raise InputError("audit needs lists (--recs) or an algorithm (--algo)")
    if setup.folds or (recs is not None and setup.names_a_split and setup.test is None):
        raise InputError("give the held-out ratings with --test: the lists' model has seen all of the data set")
    if setup.rerank and not setup.algo:
        raise InputError("--rerank needs --algo here; to re-rank a file, use recommend --recs")
    metrics = list_metrics(tested=setup.names_a_split)
    limits = [Limit.parse(text, [*metrics, *ODDITIES]) for text in fail_if]
    bench = Workbench("audit", setup, recs=recs, fail_if=fail_if, listed_only=listed_only)
    fold, models = _gather(bench, recs)
    listed = np.flatnonzero(np.any([placed.lengths for placed in models.values()], axis=0))
    everyone = fold.tested_users if len(fold.test) else np.arange(fold.train.n_users)
    users = np.intersect1d(everyone, listed) if listed_only or not len(fold.test) else everyone
    if not np.isin(users, listed).any():
        raise InputError("none of the test users has a list")

    n, lists = fold.protocol.top_n, {label: placed.lists.items for label, placed in models.items()}
    checks = pd.DataFrame(
        [{"algorithm": label, **one.oddities, **_lengths(one.lengths, everyone, n)} for label, one in models.items()]
    )
    rng = stream(setup.seed, "yardstick")
    for name, made in (
        ("pop-rank", yardsticks.most_popular(fold.train, n, fold.protocol.keep_seen)),
        ("random", yardsticks.at_random(fold.train, n, rng, fold.protocol.keep_seen)),
    ):
        lists[f"{name} (yardstick)" if name in lists else name] = made
    runs = {label: Run(fold, users, made[users]) for label, made in lists.items()}
    summary = pd.DataFrame(
        [{"algorithm": label, "users": len(users), **summarise(run, metrics)} for label, run in runs.items()]
    )
    groups = pd.DataFrame(
        [{"algorithm": label, **row} for label, run in runs.items() for row in by_group(run, metrics)]
    )
    items = pd.concat([_extreme_items(label, runs[label]) for label in models], ignore_index=True)

    accuracy = ["ndcg_all"] if len(fold.test) else []
    main = [*accuracy, "avg_popularity", "popularity_lift", "tail_share"]
    chart = Chart(
        "group", ["avg_popularity", "tail_share", *accuracy], labels={"group": "Users, by their liking for hits"}
    )
    tables = [
        Table("audit", "The audit", summary, ["algorithm", *main, "items_recommended", "gini"]),
        Table("audit_groups", "By user group", groups, ["algorithm", "group", "users", *main], chart),
        Table("audit_items", "The most over- and under-exposed items", items, rows_shown=2 * EXTREME_ITEMS),
        Table(
            "audit_checks",
            "Oddities in the lists",
            checks,
            ["algorithm", *(name for name in ODDITIES if checks[name].any())]
            if checks[list(ODDITIES)].any(axis=None)
            else (),
        ),
    ]
    breaches = [breach for limit in limits for breach in limit.breaches(summary.merge(checks))]
    mix_ups = [f"{label}: {reason}" for label in models if (reason := id_mix_up(runs[label]))]
    for mix_up in mix_ups:
        bench.note(f"Do not trust the figures of {mix_up}")
    sentences = [f"Do not trust the figures of {mix_up}." for mix_up in mix_ups]
    sentences += [head_finding(bench), *findings(summary, groups, checks, n)]
    return bench.result(tables, sentences, breaches=breaches + mix_ups * bool(limits))


def _gather(bench: Workbench, given: Any) -> tuple[Fold, dict[str, Placed]]:
    """The fold, and each model's lists."""
    split = bench.split() if bench.setup.names_a_split else unsplit(bench.data)
    files = [] if given is None else read_recs(given, bench.loaded.known, bench.setup.recs_columns)
    bench.facts["algorithms"] |= {recs.name: {"file": recs.source} for recs in files}
    longest = max((int(np.bincount(recs.users).max()) for recs in files), default=bench.protocol.top_n)
    if longest < bench.protocol.top_n and bench.setup.top_n is None and not bench.options["fail_if"]:
        bench.note(f"No list has more than {counted(longest, 'item')}, so that is the length measured (--top-n)")
        bench.protocol = replace(bench.protocol, top_n=longest)
    train = split.train() if bench.setup.names_a_split else bench.data
    models = {recs.name: place(recs, train, bench.protocol.top_n) for recs in files}
    for algorithm, lists in bench.lists(train, bench.algorithms() if bench.named else []).items():
        label = f"{algorithm.label} (fitted)" if algorithm.label in models else algorithm.label
        models[label] = Placed(lists, (lists.items != EMPTY).sum(axis=1), dict.fromkeys(ODDITIES, 0))
    return Fold(train, split.test(), bench.protocol), models


def _lengths(lengths: Array, expected: Array, n: int) -> dict[str, int]:
    own = lengths[expected]
    return {
        "short_lists": int(((own > 0) & (own < n)).sum()),
        "long_lists": int((own > n).sum()),
        "missing_users": int((own == 0).sum()),
        "untested_users": int(np.count_nonzero(lengths) - np.count_nonzero(own)),
    }


def _extreme_items(label: str, run: Run) -> pd.DataFrame:
    """The items furthest above and below the exposure that their share of the ratings would give them."""
    train = run.train
    expected = train.popularity / len(train) * run.exposure.sum()
    excess = run.exposure - expected
    over, under = (np.argsort(sign * excess, kind="stable")[:EXTREME_ITEMS] for sign in (-1, 1))
    items = np.concatenate([over[excess[over] > 0], under[excess[under] < 0]])
    columns = {
        "algorithm": label,
        "exposure": np.where(excess[items] > 0, "over", "under"),
        "item": train.item_ids[items],
        "popularity": train.popularity[items],
        "recommended": run.exposure[items],
        "expected": expected[items],
        "title": "" if train.titles is None else train.titles[items],
    }
    return pd.DataFrame(columns)
