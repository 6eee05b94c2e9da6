"""Metrics of any lists, without a study around them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbias_cli.data.splits import side_by_side
from recbias_cli.datasets.loading import Loaded, load
from recbias_cli.messages import InputError
from recbias_cli.metrics import evaluation
from recbias_cli.metrics.registry import list_metrics, select
from recbias_cli.metrics.run import Fold, Protocol
from recbias_cli.parameters import check_range, configure, convert
from recbias_cli.reading.recs import read_recs
from recbias_cli.reading.sources import describe
from recbias_cli.settings import MAX_LIST_LENGTH, TOP_N, DataOptions, DataSource, ListSources, Source
from recbias_cli.studies.common.lists import place
from recbias_cli.studies.common.preparation import lowest_relevant


def evaluate(
    lists: ListSources | NDArray[np.integer],
    train: DataSource,
    test: DataSource | None = None,
    top_n: int | Sequence[int] = TOP_N,
    *,
    metrics: str | Sequence[str] | None = None,
    items: Source | None = None,
    per_user: bool = False,
    relevant: float | Literal["any"] | None = None,
    **options: str | float | None,
) -> pd.DataFrame:
    """Accuracy and bias of ready-made lists, as `audit` measures them.

    lists: `user`, `item` and a `rank` or `score`; or a mapping from names to such tables; or an array with a row
        of item numbers for each row of a matrix.
    train: What the model learnt from: a DataFrame, a Dataset, a SciPy matrix or a path.
    test: The held-out interactions. Its users who have a history are measured; without it, all who have a list.
    top_n: One cut-off or several.
    metrics: Names from `recbias metrics`; by default all that lists allow.
    items: The catalogue, if it has items that nobody has rated.
    per_user: Give a row for each cut-off and `user`, with the metrics that a single user has.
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
    possible = list_metrics(tested=test is not None)
    chosen = possible if metrics is None else select(convert(metrics, Sequence[str], "metrics"), possible)
    data = configure(DataOptions, "evaluate", {"dataset": train, "items": items, **options})
    loaded = load(data, has_test=test is not None)
    fold = _fold(loaded, test, convert(relevant, float | Literal["any"] | None, "relevant"))

    frames = {}
    for recs in read_recs(_as_table(lists), loaded.known(fold.train)):
        placed = place(recs, fold.train, max(cutoffs))
        users = fold.with_history(np.flatnonzero(placed.lengths) if test is None else fold.tested_users)
        parts = []
        for cutoff in cutoffs:
            measured = evaluation.evaluate(fold.at(cutoff).run(placed.lists.items, users), chosen)
            if per_user:
                parts.append(pd.DataFrame({"top_n": cutoff, "user": fold.train.user_ids[users], **measured.per_user}))
            else:
                parts.append(pd.DataFrame([{"top_n": cutoff, **measured.means}]))
        frames[recs.name] = pd.concat(parts, ignore_index=True)
    frame = evaluation.stacked(frames)
    if per_user and metrics is not None and (whole := [name for name in chosen if name not in frame]):
        raise InputError(f"{whole[0]} is a figure of all lists together, so it has no value per user")
    named = len(frames) > 1 or isinstance(lists, dict)
    return loaded.dataset.with_own_ids(frame if named else frame.drop(columns="algorithm"))


def _fold(loaded: Loaded, test: DataSource | None, relevant: float | str | None) -> Fold:
    train, keep_seen = loaded.dataset.interactions, loaded.options.seen == "keep"
    if test is None:
        return Fold(train, train.select(np.arange(0)), Protocol(keep_seen=keep_seen))
    train, held = side_by_side(train, loaded.read_held_out(test).merged(), describe(test), keep_seen)
    return Fold(train, held, Protocol(relevant=lowest_relevant(relevant, train, held), keep_seen=keep_seen))


def _as_table(lists: ListSources | NDArray[np.integer]) -> ListSources:
    if not isinstance(lists, np.ndarray):
        table: ListSources = convert(lists, ListSources, "lists")
        return table
    if lists.ndim != 2 or lists.dtype.kind not in "iu":
        raise InputError("an array of lists must hold item numbers, with a row for each user")
    users, places = np.nonzero(lists >= 0)
    return pd.DataFrame({"user": users, "item": lists[users, places], "rank": places + 1})
