"""Measure each model's lists beside a baseline and the yardsticks, and check the limits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import group_by_all
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import by_taste, stacked
from recbias_cli.metrics.registry import list_metrics
from recbias_cli.metrics.shown import Fold
from recbias_cli.numerics import stream
from recbias_cli.ranking import yardsticks
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.audit import findings
from recbias_cli.studies.audit.first_page import first_page, with_checks
from recbias_cli.studies.audit.gate import breaches_of
from recbias_cli.studies.audit.options import AuditOptions
from recbias_cli.studies.audit.record import Audit
from recbias_cli.studies.audit.similar_items import audit_similar_items
from recbias_cli.studies.audit.subjects import CANDIDATES, ODDITIES, AuditedLists, offered_in
from recbias_cli.studies.audit.tables import audit_tables
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.limits import Limit
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare_by_time
from recbias_cli.studies.stats import head_finding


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
    audits = [Audit.of(one, subjects[0], metrics, groupings, setup.seed) for one in subjects]
    groups = _by_taste([*subjects, *references.values()], setup.names_a_split)

    gated = audits[options.baseline is not None :]
    failed = {one: breaches_of(one, audits[0], limits, options) for one in gated}
    main = next((one for one in gated if failed[one] or one.mix_up), audits[-1])
    page = first_page(main, references, metrics, groupings, setup.seed)
    page = with_checks(page, failed[main], bool(main.mix_up), bool(limits))

    tables = audit_tables(audits, list(references.values()), main, groups, groupings, metrics, list(by_column))
    sentences = [*findings.distrust(audits), head_finding(loaded)]
    for one in audits:
        sentences += findings.about(one, references, groups, setup.seed)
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
    train = fold.train
    n = fold.protocol.top_n
    keep_seen = fold.protocol.keep_seen
    lists = {} if train.untimed else {"trending": yardsticks.most_recent(train, n, keep_seen)}
    lists["pop-rank"] = yardsticks.most_popular(train, n, keep_seen)
    lists["random"] = yardsticks.at_random(train, n, stream(seed, "yardstick"), keep_seen)
    users = reduce(np.union1d, (one.users for one in subjects))
    return {
        name: replace(AuditedLists.made(_free_label(name, "yardstick", subjects), fold, items), users=users)
        for name, items in lists.items()
    }


def _by_taste(measured: Sequence[AuditedLists], tested: bool) -> pd.DataFrame:
    return stacked({one.label: by_taste(one.fold, one.lists, one.users, list_metrics(tested)) for one in measured})
