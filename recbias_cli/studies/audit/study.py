"""Measure each model's lists beside a baseline and the yardsticks, and check the limits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping, group_by_all
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import by_taste, evaluate, stacked
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import Metric, list_metrics
from recbias_cli.metrics.shown import Fold, ShownLists
from recbias_cli.metrics.soundness import id_mix_up
from recbias_cli.numerics import stream
from recbias_cli.output.result import Chart, Table
from recbias_cli.ranking import yardsticks
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.audit import findings
from recbias_cli.studies.audit.changes import COLUMNS, MAIN, Change, compare
from recbias_cli.studies.audit.first_page import first_page, with_checks
from recbias_cli.studies.audit.gate import unsoundness
from recbias_cli.studies.audit.options import AuditOptions
from recbias_cli.studies.audit.similar_items import audit_similar_items
from recbias_cli.studies.audit.subjects import ODDITIES, AuditedLists, offered_in
from recbias_cli.studies.common.breakdowns import column_tables, joinable_tables, places_table
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.examples import examples_table
from recbias_cli.studies.common.funnels import Funnels, funnel_findings, funnel_table, funnels_of
from recbias_cli.studies.common.group_changes import changes_table_by, side_by_side
from recbias_cli.studies.common.limits import Limit
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare_by_time
from recbias_cli.studies.common.wording import short
from recbias_cli.studies.stats import head_finding

EXTREME_ITEMS = 10
CANDIDATES = 100  # of an algorithm for each user, in a funnel


@study(
    AuditOptions,
    uses=[*TESTING, "recs_columns", "by"],
    refuses={"folds": "it measures one set of lists; use --holdout"},
)
def audit(setup: Setup, options: AuditOptions, runner: Runner) -> Draft:
    """How biased your own model's lists are, and for whom, beside simple yardsticks.

    With a test part its users are measured; without one, all who have a list.

    >>> result = audit(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank"), fail_if=["gini>0.1"])
    >>> len(result.breaches)
    1
    """
    if options.anchor == "item":
        return audit_similar_items(setup, options, runner)
    named = NamedAlgorithms.parse(setup)
    _check_inputs(setup, options, named)
    limits = [Limit.parse(text, options.baseline is not None) for text in options.fail_if]
    learns = any(one.learns for one in named.with_variants())
    loaded, workload = prepare_by_time(setup, validates=learns)
    groupings = group_by_all(loaded.dataset, [*setup.by, *columns_in(limit.column for limit in limits)])
    by_column = column_metrics(groupings, setup.names_a_split)
    metrics = list_metrics(setup.names_a_split) | by_column
    for limit in limits:
        limit.check_column([*metrics, "users", "new_users", *ODDITIES])

    has_funnel = any(grouping.of == "item" for grouping in groupings)
    workload, subjects = _gather(setup, options, runner, loaded, workload, named, has_funnel)
    references = _yardsticks(workload.fold(), subjects, setup.seed)
    measured = [*subjects, *references.values()]
    rows = {one.label: _row(one, metrics) for one in measured}
    groups = stacked(
        {one.label: by_taste(one.fold, one.lists, one.users, list_metrics(setup.names_a_split)) for one in measured}
    )
    changes = {one.label: compare(subjects[0], one, metrics, groupings, setup.seed) for one in subjects[1:]}
    tables = _tables(subjects, rows, groups, changes, list(by_column))
    funnels = {one.label: funnels_of(one.shown, groupings, one.offered) for one in subjects}
    tables += _group_tables(measured, changes, funnels, groupings, metrics)
    tables += joinable_tables({one.label: one.shown for one in subjects}, metrics)

    mix_ups = {one.label: reason for one in subjects if (reason := id_mix_up(one.shown))}
    sentences = [f"Do not trust the figures of {label}: {reason}." for label, reason in mix_ups.items()]
    for sentence in sentences:
        log.warning(sentence)
    sentences.append(head_finding(loaded))
    for one in subjects:
        sentences += findings.about_model(one, references, groups)
        if setup.names_a_split and "trending" in references:
            sentences += findings.against_trending(one, references["trending"], setup.seed)
        sentences += funnel_findings(funnels[one.label], f"with {short(one.label)}")
        if one.label in changes:
            sentences += findings.against(changes[one.label])

    gated = subjects[options.baseline is not None :]
    failed = {
        one.label: _breaches(one, mix_ups.get(one.label), limits, rows, changes.get(one.label), options)
        for one in gated
    }
    main = next((one for one in gated if failed[one.label] or one.label in mix_ups), subjects[-1])
    page = first_page(
        main, references["pop-rank"], changes.get(main.label), metrics, groupings, funnels[main.label], setup.seed
    )
    page = with_checks(page, failed[main.label], main.label in mix_ups, bool(limits))
    tables.append(_examples(main, changes.get(main.label)))
    breaches = [breach for found in failed.values() for breach in found]
    return Draft(loaded, workload, tables, sentences, breaches, summary=page)


def _check_inputs(setup: Setup, options: AuditOptions, named: NamedAlgorithms) -> None:
    if options.recs is None and not named.algorithms:
        raise InputError("audit needs lists (--recs) or an algorithm (--algo)")
    has_files = options.recs is not None or options.baseline is not None
    if has_files and setup.names_a_split and setup.test is None:
        raise InputError("give the held-out ratings with --test: the lists' model has seen all of the data set")
    if setup.rerank and not named.algorithms:
        raise InputError("--rerank needs --algo here; to re-rank a file, use recommend --recs")


def _gather(
    setup: Setup,
    options: AuditOptions,
    runner: Runner,
    loaded: Loaded,
    workload: Workload,
    named: NamedAlgorithms,
    has_funnel: bool,
) -> tuple[Workload, list[AuditedLists]]:
    """Each model's lists, the baseline's first; and the workload with the list length that is measured."""
    known = loaded.known(workload.split.data)
    files = options.read_files(known, setup.recs_columns, [one.label for one in named.algorithms])
    runner.descriptions |= {one.name: {"file": one.source} for one in files}
    workload = workload.at(options.length(files, setup))
    fold = workload.fold()
    subjects = []
    for recs in files:
        subject = AuditedLists.read(recs, fold, known.item_ids).for_audit(options.listed_only)
        subjects.append(replace(subject, offered=offered_in(recs, subject.fold) if has_funnel else None))
    algorithms = named.to_run(runner, workload) if named.algorithms else []
    for ranked in rank_once(runner, workload, algorithms, CANDIDATES * has_funnel):
        label = _free_label(ranked.algorithm.label, "fitted", subjects)
        subjects.append(
            AuditedLists.made(label, fold, ranked.lists.items, ranked.offered).for_audit(options.listed_only)
        )
    if len(subjects) == (options.baseline is not None):
        raise runner.error()
    return workload, subjects


def _free_label(name: str, kind: str, subjects: Sequence[AuditedLists]) -> str:
    return f"{name} ({kind})" if any(one.label == name for one in subjects) else name


def _yardsticks(fold: Fold, subjects: Sequence[AuditedLists], seed: int) -> dict[str, AuditedLists]:
    """By name. They are measured on every user on whom any of the subjects is."""
    train, n, keep_seen = fold.train, fold.protocol.top_n, fold.protocol.keep_seen
    lists = {} if train.untimed else {"trending": yardsticks.most_recent(train, n, keep_seen)}
    lists["pop-rank"] = yardsticks.most_popular(train, n, keep_seen)
    lists["random"] = yardsticks.at_random(train, n, stream(seed, "yardstick"), keep_seen)
    users = reduce(np.union1d, (one.users for one in subjects))
    return {
        name: replace(AuditedLists.made(_free_label(name, "yardstick", subjects), fold, items), users=users)
        for name, items in lists.items()
    }


def _row(subject: AuditedLists, metrics: Mapping[str, Metric]) -> dict[str, float]:
    return {"users": len(subject.users), "new_users": len(subject.new_users), **evaluate(subject.shown, metrics).means}


def _breaches(
    subject: AuditedLists,
    mix_up: str | None,
    limits: Sequence[Limit],
    rows: Mapping[str, findings.Figures],
    change: Change | None,
    options: AuditOptions,
) -> list[str]:
    """A limit in percent is held against the values that were compared, which are for like users."""
    if not limits:
        return []
    reasons = [*unsoundness(subject, options.tolerance, options.listed_only), *filter(None, [mix_up])]
    breaches = [f"{subject.label}: its lists are not sound enough to be measured: {reason}" for reason in reasons]
    for limit in limits:
        value = {**rows[subject.label], **subject.checks}[limit.column]
        before = np.nan
        if limit.relative and change:
            before = {**rows[change.baseline.label], **change.baseline.checks}[limit.column]
            if limit.column in change.overall.index:
                before = change.overall["baseline"][limit.column]
                value = change.overall["value"][limit.column]
        if not (reasons and np.isnan(value)):
            breaches += limit.breaches(subject.label, value, before)
    return breaches


def _tables(
    subjects: Sequence[AuditedLists],
    rows: Mapping[str, findings.Figures],
    groups: pd.DataFrame,
    changes: Mapping[str, Change],
    by_column: Sequence[str],
) -> list[Table]:
    summary = pd.DataFrame([{"algorithm": label, **row} for label, row in rows.items()])
    checks = pd.DataFrame([{"algorithm": one.label, **one.checks} for one in subjects])
    accuracy = ["ndcg_all"] if "ndcg_all" in summary else []
    main = [*accuracy, "avg_popularity", "popularity_lift", "tail_share"]
    chart = Chart(
        "group", ["avg_popularity", "tail_share", *accuracy], kind="bars", labels={"group": "Users, by their taste"}
    )
    items = pd.concat([_extreme_items(one.label, one.shown) for one in subjects], ignore_index=True)
    odd = [name for name in ODDITIES if checks[name].any()]
    spread = ["items_recommended", *(["items_hit"] if accuracy else []), "gini", "list_overlap"]
    tables = [
        Table("audit", "The audit", summary, ["algorithm", *main, *spread, *by_column]),
        Table("audit_groups", "By user group", groups, ["algorithm", "group", "users", *main], chart),
        Table("audit_items", "The most over- and under-exposed items", items, rows_shown=2 * EXTREME_ITEMS),
        Table("audit_checks", "Oddities in the lists", checks, ["algorithm", *odd], printed=bool(odd)),
    ]
    if changes:
        title = f"Relative changes from {subjects[0].label}, with 95% intervals"
        frame = stacked({label: change.table for label, change in changes.items()})
        tables.insert(1, Table("audit_changes", title, frame, ["algorithm", *COLUMNS], rows_shown=len(MAIN)))
    by_places = {one.label: by_place(one.shown) for one in subjects}
    return [*tables, places_table("audit_places", "By place in the list", by_places)]


def _group_tables(
    measured: Sequence[AuditedLists],
    changes: Mapping[str, Change],
    funnels: Mapping[str, Funnels],
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
) -> list[Table]:
    """Where there are changes, their tables are printed in place of those with a row for each set of lists."""
    by_label = {one.label: one.shown for one in measured}
    by_column = column_tables(by_label, groupings, metrics, {one.label: one.new_users for one in measured})
    moved = {label: side_by_side(one.table, one.before, one.after, groupings) for label, one in changes.items()}
    tables = [
        changes_table_by(by, stacked({label: frames[by] for label, frames in moved.items()}))
        for by in next(iter(moved.values()), {})
    ]
    tables += [replace(table, printed=not changes) for table in by_column]
    candidates = f"all items of a file whose lists are longer than those shown, or an algorithm's best {CANDIDATES}"
    for grouping in (one for one in groupings if one.of == "item"):
        frame = stacked({label: found[grouping] for label, found in funnels.items()})
        tables.append(funnel_table(grouping, frame, candidates))
    return tables


def _examples(subject: AuditedLists, change: Change | None) -> Table:
    if change and change.paired:
        title = f"Real lists: {change.baseline.label} before, and {subject.label} after"
        return examples_table(title, change.after, change.before)
    return examples_table(f"Real lists of {subject.label}", subject.shown)


def _extreme_items(label: str, shown: ShownLists) -> pd.DataFrame:
    """The items furthest above and below the exposure that their share of the ratings would give them."""
    train = shown.train
    expected = train.popularity / len(train) * shown.exposure.sum()
    excess = shown.exposure - expected
    over, under = (np.argsort(sign * excess, kind="stable")[:EXTREME_ITEMS] for sign in (-1, 1))
    items = np.concatenate([over[excess[over] > 0], under[excess[under] < 0]])
    columns = {
        "algorithm": label,
        "exposure": np.where(excess[items] > 0, "over", "under"),
        "item": train.item_ids[items],
        "popularity": train.popularity[items],
        "recommended": shown.exposure[items],
        "expected": expected[items],
        "title": "" if train.titles is None else train.titles[items],
    }
    return pd.DataFrame(columns)
