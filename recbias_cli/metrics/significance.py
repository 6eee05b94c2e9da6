"""Whether a difference is more than chance."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr, stdtrit

from recbias_cli.numerics import Array, Rng

ALPHA = 0.05
JACKKNIFE_GROUPS = 20


def paired_t_test(first: Array, second: Array) -> float:
    """The two-tailed p-value over the pairs that have both values; NaN with fewer than two."""
    differences = first - second
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return np.nan
    mean, error = differences.mean(), differences.std(ddof=1) / np.sqrt(len(differences))
    return float(2 * stdtr(len(differences) - 1, -abs(mean) / error)) if error else float(mean == 0)


def bonferroni(p_values: Array) -> Array:
    return np.asarray(np.minimum(1, p_values * np.count_nonzero(~np.isnan(p_values))))


def margin_of_error(statistics: Callable[[Array], Array], users: int, rng: Rng) -> Array:
    """Half the width of 95% intervals for any statistics of a set of users, given as a mask.

    It is the delete-a-group jackknife, which unlike the bootstrap repeats no user, and so also
    suits counts of distinct items.
    """
    count = max(2, min(JACKKNIFE_GROUPS, users))
    groups = rng.permutation(users) % count
    values = np.array([statistics(groups != group) for group in range(count)])
    return np.asarray(stdtrit(count - 1, 1 - ALPHA / 2) * np.sqrt((count - 1) * values.var(axis=0)))
