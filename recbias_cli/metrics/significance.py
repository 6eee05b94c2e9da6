"""Whether a difference is more than chance."""

import numpy as np
from scipy.special import stdtr

from recbias_cli.numerics import Array

ALPHA = 0.05


def paired_t_test(first: Array, second: Array, by_fit: Array | None = None) -> float:
    """The two-tailed p-value over the pairs that have both values; NaN with fewer than two.

    Users are not independent if a random fit moves them all. `by_fit` then holds the mean difference under each of
    several fits. Its variance is added, and the degrees of freedom are Welch's.
    """
    samples = [first - second, *([] if by_fit is None else [by_fit])]
    samples = [sample[~np.isnan(sample)] for sample in samples]
    if min(map(len, samples)) < 2:
        return np.nan
    means = [float(sample.sum()) / len(sample) for sample in samples]
    variances = list(map(_variance_of_mean, samples, means))
    variance = sum(variances)
    if not variance:
        return float(means[0] == 0)
    freedom = 1 / sum(
        (part / variance) ** 2 / (len(sample) - 1) for part, sample in zip(variances, samples, strict=True)
    )
    return float(2 * stdtr(freedom, -abs(means[0]) / variance**0.5))


def _variance_of_mean(sample: Array, mean: float) -> float:
    """`sample.var` is far slower, and a table needs thousands of tests."""
    deviations = sample - mean
    return float(deviations @ deviations) / (len(sample) - 1) / len(sample)


def bonferroni(p_values: Array, at_least: int = 0) -> Array:
    """Corrected for the number of tests that were made, or for `at_least` so many."""
    return np.asarray(np.minimum(1, p_values * max(at_least, int(np.count_nonzero(~np.isnan(p_values))))))
