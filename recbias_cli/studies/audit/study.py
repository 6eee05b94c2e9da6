"""How biased the lists of the user's own models are, and for whom."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.messages import InputError, counted, log
from recbias_cli.metrics.evaluation import by_taste, evaluate, stacked
from recbias_cli.metrics.registry import list_metrics
from recbias_cli.metrics.run import Run
from recbias_cli.metrics.soundness import id_mix_up
from recbias_cli.numerics import Array, stream
from recbias_cli.output.result import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking import yardsticks
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.reading.recs import read_recs
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.settings import (
    ListSources,
    RecsOptions,
    Setup,
)
from recbias_cli.studies.audit.findings import ODDITIES, findings
from recbias_cli.studies.audit.limits import Limit
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import Placed, place
from recbias_cli.studies.common.preparation import Named, prepare
from recbias_cli.studies.stats import head_finding

EXTREME_ITEMS = 10


@dataclass(eq=False)
class AuditOptions(Options):
    recs: ListSources | None = param(
        None, "Lists as user,item with a rank or a score.", metavar="[NAME=]PATH", repeatable=True, path=True
    )
    fail_if: Sequence[str] = param((), "Exit with status 3 if, say, 'gini>0.9'.", metavar="LIMIT", repeatable=True)
    listed_only: bool = param(False, "Leave out the test users who have no list.")


@study(AuditOptions, uses=[*TESTING, RecsOptions], refuses={"folds": "it measures one set of lists; use --holdout"})
def audit(setup: Setup, options: AuditOptions, runner: Runner) -> Draft:
    """How biased your own model's lists are, and for whom, beside two yardsticks.

    With a test part its users are measured; without one, all who have a list.

    >>> result = audit(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank"), fail_if=["gini>0.1"])
    >>> len(result.breaches)
    1
    """
    named, recs = Named.parse(setup), options.recs
    if recs is None and not named.algorithms:
        raise InputError("audit needs lists (--recs) or an algorithm (--algo)")
    if recs is not None and setup.names_a_split and setup.test is None:
        raise InputError("give the held-out ratings with --test: the lists' model has seen all of the data set")
    if setup.rerank and not named.algorithms:
        raise InputError("--rerank needs --algo here; to re-rank a file, use recommend --recs")
    metrics = list_metrics(tested=setup.names_a_split)
    limits = [Limit.parse(text, [*metrics, *ODDITIES]) for text in options.fail_if]
    loaded, workload = prepare(setup, tested=False)
    files = [] if recs is None else read_recs(recs, loaded.known(workload.split.data), setup.recs_columns)
    runner.descriptions |= {one.name: {"file": one.source} for one in files}
    longest = max((int(np.bincount(one.users).max()) for one in files), default=workload.protocol.top_n)
    if longest < workload.protocol.top_n and setup.top_n is None and not limits:
        log.warning(f"No list has more than {counted(longest, 'item')}, so that is the length measured (--top-n)")
        workload = replace(workload, protocol=replace(workload.protocol, top_n=longest))
    fold = workload.fold()
    models = {one.name: place(one, fold.train, fold.protocol.top_n) for one in files}
    for ranked in rank_once(runner, workload, named.to_run(runner, workload) if named.algorithms else []):
        label = ranked.algorithm.label + " (fitted)" * (ranked.algorithm.label in models)
        models[label] = Placed(ranked.lists, (ranked.lists.items != EMPTY).sum(axis=1), dict.fromkeys(ODDITIES, 0))
    listed = np.flatnonzero(np.any([placed.lengths for placed in models.values()], axis=0))
    everyone = fold.tested_users if len(fold.test) else np.arange(fold.train.n_users)
    users = np.intersect1d(everyone, listed) if options.listed_only or not len(fold.test) else everyone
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
    runs = {label: fold.run(made, fold.with_history(users)) for label, made in lists.items()}
    counts = {"users": len(users), "new_users": len(users) - len(fold.with_history(users))}
    summary = pd.DataFrame(
        [{"algorithm": label, **counts, **evaluate(run, metrics).means} for label, run in runs.items()]
    )
    groups = stacked({label: by_taste(fold, made, users, metrics) for label, made in lists.items()})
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
            ["algorithm", *(name for name in ODDITIES if checks[name].any())],
            printed=bool(checks[list(ODDITIES)].any(axis=None)),
        ),
    ]
    breaches = [breach for limit in limits for breach in limit.breaches(summary.merge(checks))]
    mix_ups = [f"{label}: {reason}" for label in models if (reason := id_mix_up(runs[label]))]
    for mix_up in mix_ups:
        log.warning(f"Do not trust the figures of {mix_up}")
    sentences = [f"Do not trust the figures of {mix_up}." for mix_up in mix_ups]
    sentences += [head_finding(loaded), *findings(summary, groups, checks, n)]
    return Draft(loaded, workload, tables, sentences, breaches + mix_ups * bool(limits))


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
