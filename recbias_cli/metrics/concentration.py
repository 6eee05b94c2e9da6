"""The Gini index of a count per item."""

import numpy as np

from recbias_cli.metrics.shown import Protocol
from recbias_cli.numerics import Array, ratio


def gini_index(counts: Array) -> float:
    """sum (2j - m - 1) x_j / (m sum x), with x ascending."""
    m = len(counts)
    positive = np.sort(counts[counts > 0]).astype(float)  # in a large catalogue most are 0, and add nothing
    places = np.arange(m - len(positive) + 1.0, m + 1)
    return float(ratio((2 * places - m - 1) @ positive, m * float(positive.sum())))


def binned(values: Array, size: int) -> Array:
    """The sums of consecutive bins; the last may be short."""
    return np.add.reduceat(values, np.arange(0, len(values), size))


def binned_gini(counts: Array, protocol: Protocol) -> float:
    bins = binned(np.sort(counts)[::-1], protocol.gini_bin)
    return gini_index(bins) * (len(bins) / max(1, len(bins) - 1) if protocol.gini_normalise else 1)
