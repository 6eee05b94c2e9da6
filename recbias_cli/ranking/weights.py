"""What a hit on each item is worth to a goal, given what all lists already do for that item."""

from typing import Literal

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.numerics import Array, Sparse, ratio

Goal = Literal["items_hit", "hit_gini", "gini", "items_recommended", "tail_share", "avg_popularity"]

# The metrics that each goal serves. Any other gets the first goal.
SERVES: dict[Goal, tuple[str, ...]] = {
    "items_hit": (),
    "hit_gini": (),
    "gini": ("gini_binned", "weighted_gini", "entropy", "diversity", "list_overlap"),
    "items_recommended": ("catalogue_share", "tail_items"),
    "tail_share": ("weighted_tail_share", "tail_hits", "tail_recall", "pop_rsp", "pop_reo", "ilbu", "upd"),
    "avg_popularity": ("weighted_popularity", "top_blockbusters", "novelty", "popularity_lift"),
}
BY_COLUMN: dict[str, Goal] = {"gini_by_": "gini", "coverage_by_": "items_recommended", "hit_gini_by_": "hit_gini"}

SATURATION = 1.5  # above 1, since a longer period brings more hits than the evidence has


def goal_for(objective: str) -> dict[str, object]:
    """The parameters of `worth` that serve a metric."""
    for prefix, goal in BY_COLUMN.items():
        if objective.startswith(prefix):
            return {"goal": goal, "over": "groups"}
    goal = next((goal for goal, others in SERVES.items() if objective in (goal, *others)), "items_hit")
    return {} if goal == "items_hit" else {"goal": goal}


def needs(goal: Goal, train: Ratings, hits: Array, showings: Array, groups: Sparse | None) -> Array:
    """From 0 to 1 for each item: how much the goal gains if the item gets more than these expected hits and showings.

    With `groups` (items x groups), an item has the mean of its groups' needs.
    """
    if goal == "tail_share":
        return np.asarray(~train.head, dtype=float)
    if goal == "avg_popularity":
        return _against_the_mean(train.popularity)
    counts, need = {
        "items_hit": (hits, _of_a_first_hit),
        "hit_gini": (hits, _against_the_mean),
        "gini": (showings, _against_the_mean),
        "items_recommended": (showings, _of_a_first_showing),
    }[goal]
    if groups is None:
        return need(counts)
    return ratio(groups @ need(counts @ groups), groups.sum(axis=1), otherwise=0)


def weights(need: Array, hits: Array, strength: Array) -> Array:
    """The first factor serves the goal. The second keeps the items with the most hits from leading every list."""
    power = np.log1p(strength**2 / 4) / 4  # slight at first: a model that ranks well has little accuracy to spare
    return np.asarray((1 + strength * need) * (hits + 0.5) ** -power)


def _of_a_first_hit(counts: Array) -> Array:
    """About the chance that there is none yet."""
    return np.asarray(np.exp(-SATURATION * counts))


def _of_a_first_showing(counts: Array) -> Array:
    """It falls slowly, since users take up an item many at a time."""
    return np.asarray(1 / (1 + counts))


def _against_the_mean(counts: Array) -> Array:
    """The slope of the sum of their logarithms, which is highest when all are equal."""
    return np.asarray(1 / (1 + ratio(counts, counts.mean(), otherwise=0)))
