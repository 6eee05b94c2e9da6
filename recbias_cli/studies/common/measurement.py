"""Measure one fit's lists. The figures are cached under the lists themselves, so they cannot go stale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.metrics.bias import overlap
from recbias_cli.metrics.evaluation import Evaluation, by_taste, evaluate
from recbias_cli.metrics.places import by_place
from recbias_cli.metrics.registry import Metric
from recbias_cli.numerics import Array
from recbias_cli.running.cache import Cache, cached, digest_of
from recbias_cli.running.candidates import CacheEntry
from recbias_cli.running.pipeline import AlgorithmLists
from recbias_cli.running.tasks import Workload


@dataclass(frozen=True, eq=False)
class Measurement:
    """One fit of an algorithm."""

    evaluation: Evaluation
    lists: Array  # of the users who were measured
    exposure: Array  # how often each item is in those
    groups: pd.DataFrame
    places: pd.DataFrame


def measured(
    ranked: AlgorithmLists,
    metrics: Mapping[str, Metric],
    group_metrics: Mapping[str, Metric] | None,
    cache: Cache | None,
    workload: Workload,
) -> Measurement:
    """The tables by user group and by place are empty without `group_metrics`."""
    shown = ranked.shown()
    fold = ranked.fold
    predictions = ranked.predictions

    def identity() -> object:
        data = workload.digest, workload.split.data.catalogued, ranked.fold_number, fold.protocol
        seen = digest_of([ranked.lists.items, predictions.scores, predictions.eligible, predictions.auc])
        return data, seen, predictions.are_ratings, list(metrics), list(group_metrics or ())

    def figures() -> CacheEntry:
        entry = {"values": _record(evaluate(shown, metrics).values), "exposure": shown.exposure}
        if group_metrics:
            groups = by_taste(fold, ranked.lists.items, fold.tested_users, group_metrics)
            entry["groups"] = _record(groups.to_dict("list"))
            entry["places"] = _record(by_place(shown).to_dict("list"))
        return entry

    is_cacheable = all(map(_is_built_in, [*metrics.values(), *(group_metrics or {}).values()]))
    entry = cached(cache if is_cacheable else None, identity, figures)
    evaluation = Evaluation(shown.users, _fields(entry["values"]))
    groups, places = (pd.DataFrame(_fields(entry[name]) if name in entry else {}) for name in ("groups", "places"))
    return Measurement(evaluation, shown.lists, entry["exposure"], groups, places)


def mean_overlaps(lists: Sequence[Sequence[Array]], n_items: int, cache: Cache | None) -> Array:
    """For each pair of algorithms, over their folds."""

    def overlaps() -> CacheEntry:
        shared = partial(overlap, n_items=n_items)
        return {"overlaps": np.array([np.mean(list(map(shared, *pair))) for pair in combinations(lists, 2)])}

    return np.asarray(cached(cache, lambda: ("overlaps", list(map(digest_of, lists))), overlaps)["overlaps"])


def _is_built_in(metric: Metric) -> bool:
    """The cache's key covers the code of no other."""
    return getattr(metric.compute, "__module__", "").startswith("recbias_cli.metrics.")


def _record(fields: Mapping[Any, Any]) -> Array:
    """Named arrays as one, which is far quicker to read back."""
    arrays = {name: np.asarray(values) for name, values in fields.items()}
    return np.array(tuple(arrays.values()), [(name, array.dtype, array.shape) for name, array in arrays.items()])


def _fields(record: Array) -> dict[str, Array]:
    return {name: record[name] for name in record.dtype.names or ()}
