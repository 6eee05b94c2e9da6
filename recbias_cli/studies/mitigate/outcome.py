"""The chosen fix on test data, and the tables that show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.evaluation import stacked, taste_groups
from recbias_cli.metrics.intervals import changes_table
from recbias_cli.metrics.registry import Metric, list_metrics
from recbias_cli.metrics.run import Run
from recbias_cli.numerics import mean_of
from recbias_cli.output.result import Chart, Table
from recbias_cli.ranking.ranker import Lists
from recbias_cli.studies.common.breakdowns import column_tables, joinable_tables
from recbias_cli.studies.mitigate.frontier import Frontier, Point
from recbias_cli.studies.mitigate.methods import Applied, ByWorth
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.stages import Stage, Stages

MAIN = ["gini", "items_recommended", "tail_share", "avg_popularity", "tail_recall"]


@dataclass(frozen=True, eq=False)
class Outcome:
    label: str  # of the model
    fixed: str  # and with the fix
    point: Point
    applied: Applied
    lists: Lists
    before: Run
    after: Run
    judged: tuple[Run, Run]  # the same two, of the users who had no part in the choice
    rows: pd.DataFrame  # of both, with intervals
    changes: pd.DataFrame
    groups: pd.DataFrame
    ranking_alone: Mapping[str, float] | None  # the metrics of a fix that learns, at no strength
    metrics: Mapping[str, Metric]
    groupings: Sequence[Grouping]
    options: MitigateOptions

    @property
    def changes_nothing(self) -> bool:
        return self.fixed == self.label

    def change(self, metric: str) -> "pd.Series[float]":
        return self.changes[self.changes["metric"] == metric].iloc[0]


def apply_point(point: Point, stage: Stage, stages: Stages) -> Applied:
    if point.method is None:
        return Applied(stage.pool)
    return point.method.applied(point.strength, stage, stages.validation.evidence)


def judge(
    stages: Stages, point: Point, metrics: Mapping[str, Metric], groupings: Sequence[Grouping], options: MitigateOptions
) -> Outcome:
    test, n = stages.test, stages.test.fold.protocol.top_n
    applied, fixed = apply_point(point, test, stages), stages.label
    if point.method:
        fixed = f"{fixed}+{applied.reranker.spec}" if applied.reranker else point.method.spec(point.strength)
    fixed += " with floors" * bool(test.floors)
    lists = {"baseline": test.pool.lists, "chosen": replace(test, pool=applied.pool).lists(applied.choice(n))}
    before, after = (test.estimate(own, metrics) for own in lists.values())
    rows = [
        {"row": "baseline", "algorithm": stages.label, "method": "none", "strength": np.nan, **before.with_intervals()},
        {"row": "chosen", "algorithm": fixed, **point.row_head(), **after.with_intervals()},
    ]
    ranking_alone = None
    if isinstance(point.method, ByWorth):
        assert applied.fitted and applied.reranker
        unpriced = replace(applied.fitted, reranker=applied.reranker.varied({"strength": 0}).instance)
        ranking_alone = test.means(unpriced.rerank(applied.pool, n), metrics)
    return Outcome(
        label=stages.label,
        fixed=fixed,
        point=point,
        applied=applied,
        lists=lists["chosen"],
        before=test.fold.run(lists["baseline"].items, test.users),
        after=test.fold.run(lists["chosen"].items, test.users),
        judged=(test.judged(lists["baseline"]), test.judged(lists["chosen"])),
        rows=pd.DataFrame(rows),
        changes=changes_table(before, after, ("baseline", "chosen")),
        groups=stacked({row: _by_taste(test, own) for row, own in lists.items()}, "row"),
        ranking_alone=ranking_alone,
        metrics=metrics,
        groupings=groupings,
        options=options,
    )


def _by_taste(stage: Stage, lists: Lists) -> pd.DataFrame:
    rows = []
    for name, users in taste_groups(stage.fold, stage.fold.tested_users).items():
        own = stage.among(users) if np.isin(users, stage.users).any() else replace(stage, users=users, judges=users)
        popularity = float(mean_of(stage.fold.train.profile_popularity[users]))
        means = own.means(lists, list_metrics(tested=True))
        rows.append({"group": name, "users": len(users), "profile_popularity": popularity, **means})
    return pd.DataFrame(rows)


def tables_of(frontier: Frontier, outcome: Outcome) -> list[Table]:
    accuracy, objective, max_loss = outcome.options.accuracy, outcome.options.objective, outcome.options.max_loss
    tried, main = frontier.table(), list(dict.fromkeys([accuracy, objective, *MAIN]))
    own = tried[accuracy][0] / (1 - tried["loss"][0])
    floor, closer = (f"{max_loss:.1%} less accuracy", (1 - max_loss) * own), (1 - 3 * max(max_loss, 0.01)) * own
    chart = Chart(objective, [accuracy], "form", ringed="chosen", limit=floor, closer=closer)
    changes = outcome.changes.set_index("metric").loc[list(dict.fromkeys([*main, *outcome.metrics]))].reset_index()
    shown, of_groups = (
        ["method", "strength", *main[:-1]],
        ["row", "group", "users", accuracy, "avg_popularity", "tail_share"],
    )
    runs = {outcome.label: outcome.before, outcome.fixed: outcome.after}
    new_users = np.setdiff1d(outcome.after.fold.tested_users, outcome.after.users)
    return [
        Table(
            "frontier",
            "Every fix that was tried, on validation data (the chosen one ringed)",
            tried,
            chart=chart,
            printed=False,
        ),
        Table("methods", "Each method's best within the budget, on validation data", frontier.best_of_each(), shown),
        Table("chosen", "The choice, on test data", outcome.rows, ["row", *shown]),
        Table("chosen_changes", "Relative changes on test data, with 95% intervals", changes, rows_shown=len(main)),
        Table("chosen_groups", "By user group, on test data", outcome.groups, of_groups),
        *(
            replace(table, printed=False)
            for table in column_tables(runs, outcome.groupings, outcome.metrics, new_users)
        ),
        *joinable_tables(runs, outcome.metrics),
    ]
