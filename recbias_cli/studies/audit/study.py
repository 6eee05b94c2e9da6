"""Measure each model's lists beside a baseline and the yardsticks, and check the limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import group_by_all
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError, counted, log
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import by_taste, evaluate, stacked
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import list_metrics
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.metrics.soundness import id_mix_up
from recbias_cli.numerics import Array, stream
from recbias_cli.output.result import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking import yardsticks
from recbias_cli.ranking.ranker import EMPTY
from recbias_cli.reading.recs import Recs, read_recs
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import GroupOptions, ListSources, RecsOptions, Setup, Source
from recbias_cli.studies.audit import findings
from recbias_cli.studies.audit.changes import MAIN, changes
from recbias_cli.studies.audit.gate import Limit, unsoundness
from recbias_cli.studies.audit.subjects import ODDITIES, Subject
from recbias_cli.studies.common.breakdowns import column_tables, joinable_tables, places_table
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import Placed, place_in
from recbias_cli.studies.common.preparation import Named, prepare_by_time
from recbias_cli.studies.stats import head_finding

EXTREME_ITEMS = 10


@dataclass(eq=False)
class AuditOptions(Options):
    recs: ListSources | None = param(
        None, "Lists as user,item with a rank or a score.", metavar="[NAME=]PATH", repeatable=True, path=True
    )
    fail_if: Sequence[str] = param(
        (),
        "Exit with status 3 if, say, 'gini>0.9', or against the baseline 'ndcg_all<-2%'.",
        metavar="LIMIT",
        repeatable=True,
    )
    listed_only: bool = param(False, "Leave out the users who have no list, and do not fail a gate for them.")
    baseline: Source | None = param(
        None, "Earlier lists to compare with. No limit applies to them.", metavar="[NAME=]PATH", path=True
    )
    tolerance: float = param(
        0.05, "The share of missing lists, and of faulty places, that a gate allows.", 0, 1, "SHARE"
    )


@study(
    AuditOptions,
    uses=[*TESTING, RecsOptions, GroupOptions],
    refuses={"folds": "it measures one set of lists; use --holdout"},
)
def audit(setup: Setup, options: AuditOptions, runner: Runner) -> Draft:
    """How biased your own model's lists are, and for whom, beside simple yardsticks.

    With a test part its users are measured; without one, all who have a list.

    >>> result = audit(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank"), fail_if=["gini>0.1"])
    >>> len(result.breaches)
    1
    """
    named, tested = Named.parse(setup), setup.names_a_split
    _check_inputs(setup, options, named)
    limits = [Limit.parse(text, options.baseline is not None) for text in options.fail_if]
    learns = any(one.reranker and one.reranker.instance.learns for one in named.with_variants())
    loaded, workload = prepare_by_time(setup, validates=learns)
    groupings = group_by_all(loaded.dataset, [*setup.by, *columns_in(limit.column for limit in limits)])
    metrics = list_metrics(tested) | column_metrics(groupings, tested)
    for limit in limits:
        limit.check_column([*metrics, "users", "new_users", *ODDITIES])
    workload, subjects = _gather(setup, options, runner, loaded, workload, named)
    labels, fold = list(subjects), workload.fold()
    gated = labels[options.baseline is not None :]
    users = _measured_users(fold, subjects, options.listed_only)
    with_history = fold.with_history(users)

    lists = {label: (one.fold, one.placed.lists.items) for label, one in subjects.items()}
    references = _yardsticks(fold, setup.seed)
    yardstick = {name: f"{name} (yardstick)" if name in subjects else name for name in references}  # their labels
    lists |= {yardstick[name]: (fold, own) for name, own in references.items()}
    runs = {label: own.run(items, with_history) for label, (own, items) in lists.items()}
    counts = {"users": len(users), "new_users": len(users) - len(with_history)}
    summary = pd.DataFrame(
        [{"algorithm": label, **counts, **evaluate(run, metrics).means} for label, run in runs.items()]
    )
    checks = pd.DataFrame([{"algorithm": label, **one.checks} for label, one in subjects.items()])
    groups = stacked(
        {label: by_taste(own, items, users, list_metrics(tested)) for label, (own, items) in lists.items()}
    )
    moved = {label: changes(runs[labels[0]], runs[label], metrics, groupings, setup.seed) for label in labels[1:]}
    own_runs = {label: runs[label] for label in labels}
    tables = [
        *_tables(summary, groups, checks, own_runs, moved, list(column_metrics(groupings, tested))),
        places_table("audit_places", "By place in the list", {label: by_place(run) for label, run in own_runs.items()}),
        *column_tables(runs, groupings, metrics, np.setdiff1d(users, with_history)),
        *joinable_tables(own_runs, metrics),
    ]

    rows = {label: {**counts, **row} for label, row in zip(runs, summary.to_dict("records"), strict=True)}
    for label, subject in subjects.items():
        rows[label] |= subject.checks
    mix_ups = {label: reason for label in labels if (reason := id_mix_up(runs[label]))}
    failed = {label: _breaches(label, subjects[label], mix_ups, limits, rows, labels[0], options) for label in gated}
    popular = yardstick["pop-rank"]
    random = yardstick["random"]
    sentences = [f"Do not trust the figures of {label}: {reason}." for label, reason in mix_ups.items()]
    for sentence in sentences:
        log.warning(sentence)
    sentences.append(head_finding(loaded))
    overall = {label: frame[frame["by"] == ""] for label, frame in moved.items()}
    for label in labels:
        sentences += findings.about_model(label, rows[label], rows[popular], rows[random], groups, fold.protocol.top_n)
        if tested and "trending" in yardstick:
            sentences += findings.against_trending(label, runs[label], runs[yardstick["trending"]], setup.seed)
        sentences += [findings.against(label, labels[0], overall[label])] if label in moved else []

    main = next((label for label in gated if failed[label] or label in mix_ups), labels[-1])
    failure = "These lists do not pass the release checks." if failed[main] else None
    failure = "These lists seem to hold the wrong ids: do not trust the figures." if main in mix_ups else failure
    page = findings.summarise(
        main, runs, rows, labels[0] if main in moved else popular, overall.get(main), groupings, failure
    )
    return Draft(loaded, workload, tables, sentences, [one for own in failed.values() for one in own], summary=page)


def _check_inputs(setup: Setup, options: AuditOptions, named: Named) -> None:
    if options.recs is None and not named.algorithms:
        raise InputError("audit needs lists (--recs) or an algorithm (--algo)")
    has_files = options.recs is not None or options.baseline is not None
    if has_files and setup.names_a_split and setup.test is None:
        raise InputError("give the held-out ratings with --test: the lists' model has seen all of the data set")
    if setup.rerank and not named.algorithms:
        raise InputError("--rerank needs --algo here; to re-rank a file, use recommend --recs")


def _gather(
    setup: Setup, options: AuditOptions, runner: Runner, loaded: Loaded, workload: Workload, named: Named
) -> tuple[Workload, dict[str, Subject]]:
    """Each model's lists, the baseline's first; and the workload with the list length that is measured."""
    known, files = loaded.known(workload.split.data), list[Recs]()
    if options.recs is not None:
        files = read_recs(options.recs, known, setup.recs_columns)
    if options.baseline is not None:
        baseline, *others = read_recs(options.baseline, known, setup.recs_columns)
        if others:
            raise InputError(f"the baseline must be one model's lists, but {baseline.source} also has {others[0].name}")
        taken = [one.name for one in files] + [one.label for one in named.algorithms]
        unnamed = baseline.name in taken or isinstance(options.baseline, pd.DataFrame)
        files.insert(
            0, replace(baseline, name="baseline" + " (earlier)" * ("baseline" in taken)) if unnamed else baseline
        )
    runner.descriptions |= {one.name: {"file": one.source} for one in files}
    longest = max((int(np.bincount(one.users).max()) for one in files), default=workload.protocol.top_n)
    if longest < workload.protocol.top_n and setup.top_n is None and not options.fail_if:
        log.warning(f"No list has more than {counted(longest, 'item')}, so that is the length measured (--top-n)")
        workload = workload.at(longest)
    fold = workload.fold()
    subjects = {one.name: Subject(*place_in(fold, one, known.item_ids)) for one in files}
    for ranked in rank_once(runner, workload, named.to_run(runner, workload) if named.algorithms else []):
        label = ranked.algorithm.label + " (fitted)" * (ranked.algorithm.label in subjects)
        subjects[label] = Subject(fold, Placed(ranked.lists, (ranked.lists.items != EMPTY).sum(axis=1), {}))
    if len(subjects) == (options.baseline is not None):
        raise runner.error()
    return workload, subjects


def _measured_users(fold: Fold, subjects: Mapping[str, Subject], listed_only: bool) -> Array:
    listed = np.flatnonzero(np.any([subject.placed.lengths for subject in subjects.values()], axis=0))
    if not len(fold.test):
        return listed
    both = np.intersect1d(fold.tested_users, listed)
    if not len(both):
        raise InputError("none of the test users has a list")
    return both if listed_only else fold.tested_users


def _yardsticks(fold: Fold, seed: int) -> dict[str, Array]:
    train, n, keep_seen = fold.train, fold.protocol.top_n, fold.protocol.keep_seen
    trending = {} if train.untimed else {"trending": yardsticks.most_recent(train, n, keep_seen)}
    return trending | {
        "pop-rank": yardsticks.most_popular(train, n, keep_seen),
        "random": yardsticks.at_random(train, n, stream(seed, "yardstick"), keep_seen),
    }


def _breaches(
    label: str,
    subject: Subject,
    mix_ups: Mapping[str, str],
    limits: Sequence[Limit],
    rows: Mapping[str, findings.Row],
    baseline: str,
    options: AuditOptions,
) -> list[str]:
    if not limits:
        return []
    reasons = list(unsoundness(subject, options.tolerance, options.listed_only))
    reasons += [mix_ups[label]] if label in mix_ups else []
    unsound = [f"{label}: its lists are not sound enough to be measured: {reason}" for reason in reasons]
    measurable = [limit for limit in limits if not (unsound and np.isnan(rows[label][limit.column]))]
    return unsound + [breach for limit in measurable for breach in limit.breaches(label, rows[label], rows[baseline])]


def _tables(
    summary: pd.DataFrame,
    groups: pd.DataFrame,
    checks: pd.DataFrame,
    runs: Mapping[str, Run],
    moved: Mapping[str, pd.DataFrame],
    by_column: Sequence[str],
) -> list[Table]:
    accuracy = ["ndcg_all"] if "ndcg_all" in summary else []
    main = [*accuracy, "avg_popularity", "popularity_lift", "tail_share"]
    chart = Chart(
        "group", ["avg_popularity", "tail_share", *accuracy], labels={"group": "Users, by their liking for hits"}
    )
    items = pd.concat([_extreme_items(label, run) for label, run in runs.items()], ignore_index=True)
    odd = [name for name in ODDITIES if checks[name].any()]
    spread = ["items_recommended", *(["items_hit"] if accuracy else []), "gini", "list_overlap"]
    tables = [
        Table("audit", "The audit", summary, ["algorithm", *main, *spread, *by_column]),
        Table("audit_groups", "By user group", groups, ["algorithm", "group", "users", *main], chart),
        Table("audit_items", "The most over- and under-exposed items", items, rows_shown=2 * EXTREME_ITEMS),
        Table("audit_checks", "Oddities in the lists", checks, ["algorithm", *odd], printed=bool(odd)),
    ]
    if moved:
        title = f"Relative changes from {next(iter(runs))}, with 95% intervals"
        tables.insert(1, Table("audit_changes", title, stacked(moved), rows_shown=len(MAIN)))
    return tables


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
