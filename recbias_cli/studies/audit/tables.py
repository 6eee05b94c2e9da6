"""The tables of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.output.table import Chart, Table
from recbias_cli.studies.audit.changes import COLUMNS, MAIN, Change
from recbias_cli.studies.audit.record import Audit
from recbias_cli.studies.audit.subjects import CANDIDATES, ODDITIES, AuditedLists
from recbias_cli.studies.common.breakdowns import column_tables, joinable_tables, places_table
from recbias_cli.studies.common.examples import examples_table
from recbias_cli.studies.common.funnels import funnel_table
from recbias_cli.studies.common.group_changes import changes_table_by, side_by_side

EXTREME_ITEMS = 10


def audit_tables(
    audits: Sequence[Audit],
    yardsticks: Sequence[AuditedLists],
    main: Audit,
    groups: pd.DataFrame,
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
    by_column: Sequence[str],
) -> list[Table]:
    """`main` is the one on the first page, and `by_column` names the metrics that are by a column."""
    rows = {one.label: one.figures for one in audits} | {one.label: one.figures(metrics) for one in yardsticks}
    return [
        *_tables(audits, rows, groups, by_column),
        *_group_tables(audits, yardsticks, groupings, metrics),
        *joinable_tables({one.label: one.subject.shown for one in audits}, metrics),
        _examples(main.subject, main.change),
    ]


def _tables(
    audits: Sequence[Audit], rows: Mapping[str, Mapping[str, float]], groups: pd.DataFrame, by_column: Sequence[str]
) -> list[Table]:
    subjects = [one.subject for one in audits]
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
    if changes := {one.label: one.change for one in audits if one.change}:
        title = f"Relative changes from {subjects[0].label}, with 95% intervals"
        frame = stacked({label: change.table for label, change in changes.items()})
        tables.insert(1, Table("audit_changes", title, frame, ["algorithm", *COLUMNS], rows_shown=len(MAIN)))
    by_places = {one.label: by_place(one.shown) for one in subjects}
    return [*tables, places_table("audit_places", "By place in the list", by_places)]


def _group_tables(
    audits: Sequence[Audit],
    yardsticks: Sequence[AuditedLists],
    groupings: Sequence[Grouping],
    metrics: Mapping[str, Metric],
) -> list[Table]:
    """Where there are changes, their tables are printed in place of those with a row for each set of lists."""
    measured = [*(one.subject for one in audits), *yardsticks]
    changes = {one.label: one.change for one in audits if one.change}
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
        frame = stacked({one.label: one.funnels[grouping] for one in audits})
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
