"""Lists to numbers. Every study measures through this one pure function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import GROUPS, NEW, Fold, ShownLists
from recbias_cli.numerics import Array, mean_of


@dataclass(frozen=True, eq=False)
class Evaluation:
    users: Array  # those who were measured
    values: dict[str, Array]  # of each metric: one per user (NaN: left out), or one in all (NaN: it does not apply)

    @cached_property
    def means(self) -> dict[str, float]:
        return {name: float(mean_of(values)) for name, values in self.values.items()}

    @property
    def per_user(self) -> dict[str, Array]:
        return {name: values for name, values in self.values.items() if values.ndim}


def evaluate(shown: ShownLists, metrics: Mapping[str, Metric]) -> Evaluation:
    values = {name: metric.compute(shown) for name, metric in metrics.items()}
    return Evaluation(
        shown.keys, {name: np.asarray(np.nan if one is None else one, float) for name, one in values.items()}
    )


def taste_groups(fold: Fold, users: Array) -> dict[str, Array]:
    """These users as niche, diverse, blockbuster and, if there are any, new."""
    groups = {group: users[fold.groups[users] == number] for number, group in enumerate(GROUPS)}
    return {group: members for group, members in groups.items() if len(members) or group != GROUPS[NEW]}


def by_taste(fold: Fold, lists: Array, users: Array, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    rows = []
    for group, members in taste_groups(fold, users).items():
        popularity = float(mean_of(fold.train.profile_popularity[members]))
        means = evaluate(fold.shown(lists, members), metrics).means
        rows.append({"group": group, "users": len(members), "profile_popularity": popularity, **means})
    return pd.DataFrame(rows)


def stacked(frames: Mapping[str, pd.DataFrame], column: str = "algorithm") -> pd.DataFrame:
    """One frame, with a first column that says which each row came from."""
    parts: Sequence[pd.DataFrame] = [frame.assign(**{column: label}) for label, frame in frames.items()]
    joined = pd.concat(parts, ignore_index=True)
    return joined[[column, *joined.columns.drop(column)]]
