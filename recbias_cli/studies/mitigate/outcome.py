"""The chosen fix on test data, and the tables that show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.evaluation import stacked, taste_groups
from recbias_cli.metrics.funnel import funnel
from recbias_cli.metrics.intervals import change_columns, changes_table, estimate
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import Metric, list_metrics, select
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import mean_of
from recbias_cli.output.table import Chart, Table
from recbias_cli.ranking.ranker import Lists, exposure_of
from recbias_cli.ranking.yardsticks import most_recent
from recbias_cli.running.fixes import Setting
from recbias_cli.studies.common.breakdowns import column_tables, joinable_tables, places_table
from recbias_cli.studies.common.examples import examples_table
from recbias_cli.studies.common.funnels import Funnels, funnel_table, funnels_of
from recbias_cli.studies.common.group_changes import OF_USERS, by_items, by_users, changes_table_by, side_by_side
from recbias_cli.studies.mitigate.budget import ALL, Budget
from recbias_cli.studies.mitigate.choice import Frontier
from recbias_cli.studies.mitigate.methods import ByReranker, unfixed
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.stages import Stage, Stages
from recbias_cli.studies.mitigate.sweep import Point

MAIN = ["items_hit", "hits", "recall_all", "ndcg_all", "weighted_gini", "avg_popularity", "tail_hits"]


@dataclass(frozen=True, eq=False)
class Outcome:
    label: str  # of the model
    fixed: str  # and with the fix
    point: Point
    setting: Setting
    lists: Lists
    before: ShownLists
    after: ShownLists
    judged: tuple[ShownLists, ShownLists]  # the same two, of the users who had no part in the choice
    judged_on: str  # the held-out data, in words
    rows: pd.DataFrame  # of both, with intervals
    alternatives: pd.DataFrame  # both, with any best ranking, full fix and yardstick
    changes: pd.DataFrame
    budget: pd.DataFrame
    groups: pd.DataFrame
    funnels: Funnels  # with the fix
    depth: int  # how many candidates a user has at most
    metrics: Mapping[str, Metric]
    groupings: Sequence[Grouping]
    options: MitigateOptions

    @property
    def changes_nothing(self) -> bool:
        return self.fixed == self.label

    @property
    def overruns(self) -> bool:
        return bool(self.budget["overrun"].any())

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The changes by metric, under the names that an audit has for them."""
        return self.changes.set_index("metric").rename(columns={"chosen": "value"})

    def change(self, metric: str) -> "pd.Series[float]":
        return self.changes[self.changes["metric"] == metric].iloc[0]


def fit(point: Point, stage: Stage) -> tuple[Setting, Lists]:
    return point.method.fit(point.values, stage) if point.method else unfixed(stage)


def judge(stages: Stages, frontier: Frontier, groupings: Sequence[Grouping], full: Point | None = None) -> Outcome:
    """`full` is the fix that would have been chosen, had it not to be portable."""
    test = stages.test
    point = frontier.chosen
    metrics = frontier.metrics
    setting, fixed = fit(point, test)
    lists = {"baseline": test.pool.lists, "chosen": fixed}
    before, after = (test.estimate(side, metrics) for side in lists.values())
    heads = {"baseline": _head(stages.label, None), "chosen": _head(stages.label, point, bool(test.floors))}
    rows = [
        heads[row] | one.with_intervals(metrics, test.fold.train)
        for row, one in zip(heads, (before, after), strict=True)
    ]
    alternatives = {"baseline": heads["baseline"] | before.values.to_dict()}
    if ranking := frontier.best_ranking:
        _, ranked = fit(ranking, replace(test, floors=None))
        alternatives["ranking"] = _head(stages.label, ranking) | test.means(ranked, metrics)
    alternatives["chosen"] = heads["chosen"] | after.values.to_dict()
    if full:
        alternatives["full"] = _head(stages.label, full) | test.means(fit(full, test)[1], metrics)
    if not test.fold.train.untimed:
        latest = most_recent(test.fold.train, test.top_n, test.fold.protocol.keep_seen)
        alternatives["trending"] = _head("trending", None) | test.means(Lists(latest, latest), metrics)
    shown = test.fold.shown(fixed.items, test.users)
    offered = exposure_of(test.pool.lists.items, shown.train.n_items) > 0
    return Outcome(
        label=stages.label,
        fixed=heads["chosen"]["algorithm"],
        point=point,
        setting=setting,
        lists=fixed,
        before=test.fold.shown(lists["baseline"].items, test.users),
        after=shown,
        judged=(test.judged(lists["baseline"]), test.judged(fixed)),
        judged_on=_judged_on(stages),
        rows=pd.DataFrame(rows, pd.Index(lists, name="row")).reset_index(),
        alternatives=pd.DataFrame.from_dict(alternatives, orient="index").reset_index(names="row"),
        changes=changes_table(before, after, ("baseline", "chosen"), metrics),
        budget=_against_the_budget(Budget(test, groupings, metrics, frontier.options), fixed),
        groups=stacked({row: _by_taste(test, side) for row, side in lists.items()}, "row"),
        funnels=funnels_of(shown, groupings, offered),
        depth=int(test.pool.sizes.max()),
        metrics=metrics,
        groupings=groupings,
        options=frontier.options,
    )


def _judged_on(stages: Stages) -> str:
    test = stages.test
    split = test.workload.split.description
    if len(test.judges) < len(test.users):
        return f"{split}, for the half of its users who had no part in the choice"
    return f"the last period of {split}" if len(test.fold.test) < len(test.workload.split.test()) else split


def _head(label: str, point: Point | None, has_floors: bool = False) -> dict[Any, Any]:
    if point and point.method:
        spec = point.method.spec(point.values)
        label = f"{label}+{spec}" if isinstance(point.method, ByReranker) else spec
    name, strength = (point.name, point.strength) if point else ("none", np.nan)
    return {"algorithm": label + " with floors" * has_floors, "method": name, "strength": strength}


def _against_the_budget(budget: Budget, lists: Lists) -> pd.DataFrame:
    """All users have the intervals of `chosen_changes`. Those of the groups allow for their number."""
    stage = budget.stage
    options = budget.options
    frame = budget.changes(stage.judged(lists))
    margins = frame.pop("error") * ndtri(1 - ALPHA / 2 / max(1, len(budget.groups) - 1))
    of_all = frame["group"] == ALL
    for top_n in stage.recipe.pages:
        before, after = (
            estimate(stage.judged(side).top(top_n), select(options.budgeted), stage.workload.seed)
            for side in (stage.pool.lists, lists)
        )
        margins[of_all & (frame["top_n"] == top_n)] = after.change_from(before).margins.to_numpy()
    frame = frame.assign(**change_columns(frame["change"].to_numpy(), margins.to_numpy()))
    frame["budget"] = np.where(of_all, options.max_loss, options.group_limit)
    frame["overrun"] = frame["change_high"] < -frame["budget"]
    return pd.concat([frame[of_all], frame[~of_all]], ignore_index=True)


def _by_taste(stage: Stage, lists: Lists) -> pd.DataFrame:
    rows = []
    for name, users in taste_groups(stage.fold, stage.fold.tested_users).items():
        of_taste = (
            stage.among(users) if np.isin(users, stage.users).any() else replace(stage, users=users, judges=users)
        )
        popularity = float(mean_of(stage.fold.train.profile_popularity[users]))
        means = of_taste.means(lists, list_metrics(tested=True))
        rows.append({"group": name, "users": len(users), "profile_popularity": popularity, **means})
    return pd.DataFrame(rows)


def tables_of(frontier: Frontier, outcome: Outcome) -> list[Table]:
    accuracy = outcome.options.accuracy
    objective = outcome.options.objective
    max_loss = outcome.options.max_loss
    main = list(dict.fromkeys([objective, accuracy, *MAIN]))
    floor = f"{max_loss:.1%} less accuracy", (1 - max_loss) * frontier.baseline_means[accuracy]
    chart = Chart(objective, [accuracy], "form", ringed="chosen", limit=floor)
    changes = outcome.changes.set_index("metric").loc[list(dict.fromkeys([*main, *outcome.metrics]))].reset_index()
    shown = ["method", "strength", *main[:-1]]
    of_groups = ["row", "group", "users", *dict.fromkeys(["hits", accuracy]), "avg_popularity", "tail_share"]
    by_label = {outcome.label: outcome.before, outcome.fixed: outcome.after}
    new_users = np.setdiff1d(outcome.after.fold.tested_users, outcome.after.users)
    places = dict(zip(("baseline", "chosen"), map(by_place, outcome.judged), strict=True))
    several_pages = outcome.budget["top_n"].nunique() > 1
    return [
        Table(
            "frontier",
            "Every fix that was tried, on validation data (the chosen one ringed)",
            frontier.table,
            chart=chart,
            printed=False,
        ),
        Table(
            "methods",
            "Each method's best within the budget, on validation data",
            frontier.best_of_each(),
            shown,
            printed=len({point.name for point in frontier.points[1:]}) > 1,
        ),
        Table(
            "alternatives",
            "The model, the best ranking with nothing spent, and the fix, on test data",
            outcome.alternatives,
            ["row", *shown],
        ),
        Table("chosen", "The choice, on test data", outcome.rows, ["row", *shown], printed=False),
        Table("chosen_changes", "Relative changes on test data, with 95% intervals", changes, rows_shown=len(main)),
        Table(
            "chosen_budget",
            "The budget for each page length and group, on test data",
            outcome.budget,
            printed=several_pages,
            rows_shown=int((outcome.budget["group"] == ALL).sum()),
        ),
        replace(places_table("chosen_places", "By place in the list, on test data", places, "row"), printed=True),
        Table(
            "chosen_groups", "By user group, on test data", outcome.groups, of_groups, printed=outcome.changes_nothing
        ),
        *_changes_by_group(outcome),
        *_funnel_tables(outcome),
        _examples(outcome),
        *(
            replace(table, printed=False)
            for table in column_tables(by_label, outcome.groupings, outcome.metrics, dict.fromkeys(by_label, new_users))
        ),
        *joinable_tables(by_label, outcome.metrics),
    ]


def _changes_by_group(outcome: Outcome) -> list[Table]:
    before, after = outcome.judged
    groupings = outcome.groupings
    changes = pd.concat([*by_users(before, after, select(OF_USERS), groupings), *by_items(before, after, groupings)])
    frames = side_by_side(changes, before, after, groupings)
    tables = (changes_table_by(by, frame, ", on test data") for by, frame in frames.items())
    return [replace(table, printed=not outcome.changes_nothing) for table in tables]


def _funnel_tables(outcome: Outcome) -> list[Table]:
    tables = []
    for grouping, frame in outcome.funnels.items():
        frame = frame.copy()
        before = funnel(outcome.before, grouping, None)
        for name in ("items_shown", "items_hit"):
            frame.insert(list(frame).index(name), f"{name}_before", before[name])
        tables.append(funnel_table(grouping, frame, f"each user's best {outcome.depth:,} items"))
    return tables


def _examples(outcome: Outcome) -> Table:
    before, after = outcome.judged
    if outcome.changes_nothing:
        return examples_table("Real lists, which stay as they are", after)
    return examples_table("Real lists, before and after the fix", after, before)
