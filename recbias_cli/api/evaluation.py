"""Metrics of any lists, without a study around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbias_cli.data.groupings import Grouping, group_by_all
from recbias_cli.data.splits import side_by_side
from recbias_cli.datasets.loading import Loaded, load
from recbias_cli.messages import InputError
from recbias_cli.metrics import evaluation
from recbias_cli.metrics.by_column import breakdown, column_metrics, columns_in
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import Metric, list_metrics, select
from recbias_cli.metrics.shown import Fold, Protocol, ShownLists
from recbias_cli.numerics import Array
from recbias_cli.parameters import check_range, configure, convert
from recbias_cli.reading.recs import read_recs
from recbias_cli.reading.sources import describe
from recbias_cli.settings import MAX_LIST_LENGTH, TOP_N, DataOptions, DataSource, ListSources, MetricOptions, Source
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.preparation import lowest_relevant


def evaluate(
    lists: ListSources | Mapping[Any, Any] | NDArray[np.integer],
    train: DataSource,
    test: DataSource | None = None,
    top_n: int | Sequence[int] = TOP_N,
    *,
    metrics: str | Sequence[str] | None = None,
    items: Source | None = None,
    users: Source | None = None,
    by: str | Sequence[str] = (),
    per_user: bool = False,
    per_place: bool = False,
    relevant: float | Literal["any"] | None = None,
    attention: str | Sequence[float] = "ndcg",
    **options: str | float | None,
) -> pd.DataFrame:
    """Accuracy and bias of ready-made lists, as `audit` measures them.

    lists: `user`, `item` and a `rank` or `score`; or a dictionary with each user's items; or a mapping from
        names to either; or an array with a row of item numbers for each row of a matrix.
    train: What the model learnt from: a DataFrame, a Dataset, a SciPy matrix or a path.
    test: The held-out interactions. Its users who have a history are measured; without it, all who have a list.
    top_n: One cut-off or several.
    metrics: Names from `recbias metrics`; by default all that lists allow.
    items: The catalogue, if it has items that nobody has rated.
    users: A table with a row for each user, for `by`.
    by: Columns of the items or the users. The result then has a row for each cut-off and `group`, as `by_*.csv` has.
    per_user: Give a row for each cut-off and `user`, with the metrics that a single user has.
    per_place: Give a row for each cut-off and `place`, as `audit_places.csv` has.
    attention: What each place counts in the weighted metrics: "ndcg", "flat", or a number for each.
    relevant: The lowest relevant test rating, or "any"; by default the top fifth of the scale.
    options: Any other of the command line's options for data, such as `head`, `seen` or `columns`.

    Returns a row for each cut-off (`top_n`) and a column for each metric. With several models, the column
    `algorithm` tells them apart.

    >>> train = pd.DataFrame({"user": [1, 1, 2], "item": [10, 11, 12]})
    >>> test = pd.DataFrame({"user": [2], "item": [11]})
    >>> lists = pd.DataFrame({"user": [2, 2], "item": [10, 11], "rank": [1, 2]})
    >>> evaluate(lists, train, test, top_n=[1, 2], metrics=["precision_all", "mrr"])
       top_n  precision_all  mrr
    0      1            0.0  0.0
    1      2            0.5  0.5
    """
    cutoffs = convert(top_n, Sequence[int], "top_n")
    for cutoff in cutoffs or [0]:
        check_range("top_n", cutoff, 1, MAX_LIST_LENGTH)
    names = convert(metrics or (), Sequence[str], "metrics")
    columns = convert(by, Sequence[str], "by")
    if per_user + per_place + bool(columns) > 1:
        raise InputError("per_user, per_place and by each decide what a row is, so ask for one at a time")
    curve = MetricOptions(attention=attention).attention_curve
    data = configure(
        DataOptions,
        "evaluate",
        {"dataset": convert(train, DataSource, "train"), "items": items, "users": users, **options},
    )
    loaded = load(data, has_test=test is not None)
    tested = test is not None
    groupings = group_by_all(loaded.dataset, columns)
    chosen = list_metrics(tested)
    if names:
        chosen = select(
            names, chosen | column_metrics(group_by_all(loaded.dataset, [*columns, *columns_in(names)]), tested)
        )
    protocol = Protocol(max(cutoffs), keep_seen=data.seen == "keep", attention=curve)
    fold = _fold(loaded, test, convert(relevant, float | Literal["any"] | None, "relevant"), protocol)

    frames = {}
    known = loaded.known(fold.train)
    tables = _as_table(lists, fold.train.user_ids)
    for recs in read_recs(tables, known):
        parts = []
        audited = AuditedLists.read(recs, fold, known.item_ids)
        is_widened = audited.fold.train is not fold.train
        for cutoff in cutoffs:
            if is_widened:  # which unknown items are shown depends on the cut-off
                audited = AuditedLists.read(recs, fold.at(cutoff), known.item_ids)
            cut = replace(audited, fold=audited.fold.at(cutoff))
            rows = by_place(cut.shown) if per_place else _rows(cut.shown, chosen, groupings, per_user, cut.new_users)
            parts.append(rows.assign(top_n=cutoff)[["top_n", *rows.columns]])
        frames[recs.name] = pd.concat(parts, ignore_index=True)
    frame = evaluation.stacked(frames)
    if per_user and (whole := [name for name in names if name not in frame]):
        raise InputError(f"{whole[0]} is a figure of all lists together, so it has no value per user")
    named = len(frames) > 1 or isinstance(tables, Mapping)
    return loaded.dataset.with_given_ids(frame if named else frame.drop(columns="algorithm"))


def _rows(
    shown: ShownLists, metrics: Mapping[str, Metric], groupings: Sequence[Grouping], per_user: bool, new: Array
) -> pd.DataFrame:
    if groupings:
        return evaluation.stacked({one.name: breakdown(shown, one, metrics, new) for one in groupings}, "by")
    measured = evaluation.evaluate(shown, metrics)
    if per_user:
        return pd.DataFrame({"user": shown.train.user_ids[shown.users], **measured.per_user})
    return pd.DataFrame([measured.means])


def _fold(loaded: Loaded, test: DataSource | None, relevant: float | str | None, protocol: Protocol) -> Fold:
    train = loaded.dataset.interactions
    if test is None:
        return Fold(train, train.select(np.arange(0)), protocol)
    train, held = side_by_side(train, loaded.read_held_out(test).merged(), describe(test), protocol.keep_seen)
    return Fold(train, held, replace(protocol, relevant=lowest_relevant(relevant, train, held)))


def _as_table(lists: ListSources | Mapping[Any, Any] | NDArray[np.integer], user_ids: Array) -> ListSources:
    if not isinstance(lists, np.ndarray):
        table: ListSources = convert(lists, ListSources, "lists")
        return table
    if lists.ndim != 2 or lists.dtype.kind not in "iu":
        raise InputError("an array of lists must hold item numbers, with a row for each user")
    if "0" not in user_ids and str(len(lists)) in user_ids:
        raise InputError("an array's first row is user 0, whom the data lacks; give the lists as a DataFrame")
    users, places = np.nonzero(lists >= 0)
    return pd.DataFrame({"user": users, "item": lists[users, places], "rank": places + 1})
