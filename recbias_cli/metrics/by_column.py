"""Who gets what: metrics and tables for the groups of a column. A new metric is a function with `column_metric`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recbias_cli.data.groupings import Grouping, Groups, Kind
from recbias_cli.data.ratings import positions
from recbias_cli.metrics.accuracy import ndcg_all
from recbias_cli.metrics.bias import incidence
from recbias_cli.metrics.concentration import gini_index
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import change_columns, interval
from recbias_cli.metrics.registry import METRICS, Better, Metric, Needs, Value
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.metrics.tally import Shown
from recbias_cli.numerics import Array, Sparse, ratio

FEWEST = 30  # users, relevant pairs or interactions that it takes to judge a group

ColumnMeasure = TypeVar("ColumnMeasure", bound=Callable[[ShownLists, Groups], float])
COLUMN_METRICS: dict[str, Metric] = {}  # by prefix; `for_column` makes one ready to use


def column_metric(
    of: Kind, label: str, better: Better, needs: Needs = "lists"
) -> Callable[[ColumnMeasure], ColumnMeasure]:
    def register(compute: ColumnMeasure) -> ColumnMeasure:
        COLUMN_METRICS[compute.__name__] = Metric(compute, label, better, "0-1", needs, "bias", of)
        return compute

    return register


def for_column(metric: Metric, name: str, grouping: Grouping | None = None) -> Metric:
    """Without a grouping it can only be described."""

    def measure(shown: ShownLists) -> Value:
        assert grouping
        return metric.compute(shown, grouping.within(shown.train))

    measure.__doc__ = metric.compute.__doc__
    return replace(metric, compute=measure, label=metric.label.format(name), column_of=None)


@column_metric("item", "Gini by {}", "lower")
def gini_by(shown: Shown, groups: Groups) -> float:
    """How unequally the showings are spread over the column's groups: 0 if all get equally many."""
    return gini_index(groups.sums(shown.exposure)[groups.real])


@column_metric("item", "Groups shown by {}", "higher")
def coverage_by(shown: Shown, groups: Groups) -> float:
    """The share of the column's groups that are shown at all."""
    return float(ratio(np.count_nonzero(groups.sums(shown.exposure)[groups.real]), groups.real.sum()))


@column_metric("item", "Gini of hits by {}", "lower", "test")
def hit_gini_by(shown: Shown, groups: Groups) -> float:
    """How unequally the hits are spread over the column's groups: 0 if all get equally many."""
    return gini_index(groups.sums(shown.hits_by_item)[groups.real])


@column_metric("user", "nDCG gap by {}", "lower", "test")
def gap_by(shown: ShownLists, groups: Groups) -> float:
    """The nDCG of the best-served group less that of the worst-served, among those that are large enough to judge."""
    means, _, counts = group_means(ndcg_all(shown), groups.members[shown.users])
    judged = means[groups.real & (counts >= FEWEST)]
    return float(np.ptp(judged)) if len(judged) > 1 else np.nan


def column_metrics(groupings: Sequence[Grouping], tested: bool) -> dict[str, Metric]:
    return {
        f"{prefix}_{grouping.name}": for_column(one, grouping.name, grouping)
        for grouping in groupings
        for prefix, one in COLUMN_METRICS.items()
        if one.column_of == grouping.of and (tested or one.needs == "lists")
    }


def columns_in(metric_names: Iterable[str]) -> list[str]:
    """`supplier` for `gini_by_supplier`."""
    return [
        name.removeprefix(f"{prefix}_")
        for name in metric_names
        for prefix in COLUMN_METRICS
        if name.startswith(f"{prefix}_")
    ]


def describe_metric(name: str) -> Metric | None:
    """Any metric by its name, for a label or a glossary."""
    for prefix, one in COLUMN_METRICS.items():
        if name.startswith(f"{prefix}_"):
            return for_column(one, name.removeprefix(f"{prefix}_"))
    return METRICS.get(name)


def group_means(values: Array, members: Sparse) -> tuple[Array, Array, Array]:
    """Over each group's users who have a value: the mean, half the width of its 95% interval, and their number.

    A group that is too small has no interval.
    """
    known = ~np.isnan(values)
    counts = known @ members
    values = np.where(known, values, 0)
    means = ratio(values @ members, counts)
    variances = np.maximum(0, ratio(values**2 @ members - counts * means**2, counts - 1))
    return means, _margins(np.sqrt(ratio(variances, counts)), counts), counts


def _margins(errors: Array, counts: Array) -> Array:
    return np.where(counts >= FEWEST, stdtrit(counts - 1, 1 - ALPHA / 2) * errors, np.nan)


def breakdown(shown: ShownLists, grouping: Grouping, metrics: Mapping[str, Metric], new_users: Array) -> pd.DataFrame:
    """A row for each group. `new_users` are counted in theirs, but not measured."""
    groups = grouping.within(shown.train)
    columns = _of_items(shown, groups) if grouping.of == "item" else _of_users(shown, groups, metrics, new_users)
    return pd.DataFrame({"group": groups.labels, **columns})


def _of_items(shown: ShownLists, groups: Groups) -> dict[str, Array]:
    train = shown.train
    interactions = groups.sums(train.popularity)
    showings = groups.sums(shown.exposure)
    columns = {
        "items": groups.sums(np.ones(train.n_items)).astype(int),
        "interaction_share": interactions / len(train),
        "showings": showings.astype(int),
        "exposure_share": ratio(showings, shown.exposure.sum()),
        "weighted_exposure_share": ratio(groups.sums(shown.weighted_exposure), shown.weighted_exposure.sum()),
    }
    if not len(shown.fold.test):
        return columns | {"too_small": interactions < FEWEST}
    relevant = groups.sums(shown.relevant_by_item)
    hits = groups.sums(shown.hits_by_item)
    return columns | {
        "relevant": relevant.astype(int),
        "recall": ratio(hits, relevant),
        "too_small": relevant < FEWEST,
        "hits": hits.astype(int),
        "items_hit": groups.sums(shown.hits_by_item > 0).astype(int),
    }


def _of_users(shown: ShownLists, groups: Groups, metrics: Mapping[str, Metric], new_users: Array) -> dict[str, Array]:
    members = groups.members[shown.users]
    new = groups.members[new_users].sum(axis=0).astype(int)
    columns = {"users": members.sum(axis=0).astype(int) + new, "new_users": new}
    too_small = judged_users(shown, members) < FEWEST
    for name, values in evaluate(shown, metrics).per_user.items():
        means, margins, _ = group_means(values, members)
        low, high = interval(means, np.where(too_small, np.nan, margins), metrics[name], shown.train)
        columns |= {name: means, f"{name}_low": low, f"{name}_high": high}
    return columns | {"too_small": too_small}


def judged_users(shown: ShownLists, members: Sparse) -> Array:
    """How many users each group can be judged by: if there is a test part, those with a relevant item in it."""
    counts = ~np.isnan(shown.relevant_counts) if len(shown.fold.test) else np.ones(len(shown.users))
    return np.asarray(counts @ members)


def paired_change(before: Array, after: Array, members: Sparse) -> tuple[Array, Array, Array, Array]:
    """For each group of users: both means, the standard error of their ratio, and how many users have both values."""
    both = ~np.isnan(before + after)
    before = np.where(both, before, 0)
    after = np.where(both, after, 0)
    counts, old, new, *squares = np.array([both, before, after, before**2, before * after, after**2]) @ members
    return ratio(old, counts), ratio(new, counts), _error_of_ratio(old, new, squares, counts), counts


def group_changes(before: Array, after: Array, members: Sparse) -> dict[str, Array]:
    """For each group of users, both means and the relative change with its paired 95% interval."""
    old, new, error, counts = paired_change(before, after, members)
    return _changes(old, new, _margins(error, counts), signed=bool((before < 0).any() or (after < 0).any()))


def unpaired_changes(before: Array, after: Array, old_members: Sparse, new_members: Sparse) -> dict[str, Array]:
    """The same if the users before are others than those after, by the delta method."""
    old, old_margins, _ = group_means(before, old_members)
    new, new_margins, _ = group_means(after, new_members)
    margins = ratio(np.hypot(new_margins, _kept(old, new) * old_margins), np.abs(old))
    return _changes(old, new, margins, signed=bool((before < 0).any() or (after < 0).any()))


def showing_changes(before: ShownLists, after: ShownLists, grouping: Grouping) -> dict[str, Array]:
    """The same for the showings of each group of items. The runs have equally many users, who are paired in order."""
    old, new = (showings_per_user(shown, grouping) for shown in (before, after))
    old_sum, new_sum, *squares = (table.sum(axis=0) for table in (old, new, old * old, old * new, new * new))
    users = np.array(len(before.users))
    margins = _margins(_error_of_ratio(old_sum, new_sum, squares, users), users)
    return _changes(old_sum, new_sum, np.where(old_sum >= FEWEST, margins, np.nan))


def _kept(old: Array, new: Array) -> Array:
    return np.where(new == old, 1, ratio(new, old))


def _error_of_ratio(old: Array, new: Array, squares: Sequence[Array], counts: Array) -> Array:
    """By the delta method, from the sums over the users and those of old x old, old x new and new x new."""
    kept = _kept(old, new)
    residuals = np.maximum(0, kept**2 * squares[0] - 2 * kept * squares[1] + squares[2])
    return ratio(np.sqrt(residuals * ratio(counts, counts - 1)), np.abs(old))


def _changes(old: Array, new: Array, margins: Array, signed: bool = False) -> dict[str, Array]:
    return {"baseline": old, "value": new, **change_columns(_kept(old, new) - 1, margins, signed)}


def showings_per_user(shown: ShownLists, grouping: Grouping) -> Sparse:
    """Users x all of the column's groups."""
    return (
        incidence(shown.lists, shown.train.n_items)
        @ grouping.groups.members[positions(shown.train.item_ids, grouping.ids)]
    )
