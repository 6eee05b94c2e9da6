"""How many users each arm of an A/B test needs, if they get one list each and behave as the measured users do.

The arms have different users. A check succeeds if the 95% interval of their difference is on the right side.
"""

import math

import numpy as np
from scipy.special import ndtri

from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, ratio, stream

POWER = 0.8
ERRORS = float(ndtri(1 - ALPHA / 2) + ndtri(POWER))  # how many standard errors a difference must be to have it
SMALLEST = 32  # of the arms that are drawn
LARGEST = 16_384
DRAWS = 200  # of each size


def users_to_rule_out(loss: float, before: ShownLists, after: ShownLists) -> float:
    """That more than this share of the hits is lost; infinite if that much is."""
    old = (1 - loss) * before.hits.sum(axis=1)
    new = after.hits.sum(axis=1)
    return _scaled(1, float(ratio(new.mean() - old.mean(), math.sqrt(old.var() + new.var()), 0)))


def users_to_confirm(metric: Metric, before: ShownLists, after: ShownLists, seed: int = 0) -> float:
    """That the metric is better; infinite if it is not.

    A count of different items has no formula, so ever larger arms are drawn from the users. Past half of them, the
    gain is taken to stay and its error to fall with the root of the size.
    """
    largest = min(LARGEST, len(before.users) // 2, len(after.users) // 2)
    size = min(SMALLEST, largest)
    errors = _gain_in_errors(metric, before, after, size, seed) if size else 0
    if errors >= ERRORS:
        return SMALLEST
    while size < largest:
        larger = min(2 * size, largest)
        more = _gain_in_errors(metric, before, after, larger, seed)
        if more >= ERRORS:
            return float(np.interp(ERRORS, [errors, more], np.sqrt([size, larger])) ** 2)
        size = larger
        errors = more
    return _scaled(size, errors)


def _scaled(size: int, errors: float) -> float:
    """From the gain, in standard errors, between arms of this size."""
    return size * (ERRORS / errors) ** 2 if errors > 0 else math.inf


def _gain_in_errors(metric: Metric, before: ShownLists, after: ShownLists, size: int, seed: int) -> float:
    old, new = (_merits(metric, shown, size, seed) for shown in (before, after))
    known = ~np.isnan(old + new)
    if known.sum() < 2:
        return 0
    # Draws from few users overlap, and so vary less than arms of fresh users would.
    variance = sum(
        merits[known].var(ddof=1) / (1 - size / len(shown.users)) for merits, shown in ((old, before), (new, after))
    )
    return float(np.mean((new - old)[known]) / max(math.sqrt(variance), 1e-12))


def _merits(metric: Metric, shown: ShownLists, size: int, seed: int) -> Array:
    """Of arms that are drawn at random: the same ones from any lists of as many users."""
    rng = stream(seed, "arms", size)
    arms = (np.sort(rng.choice(len(shown.users), size, replace=False, shuffle=False)) for _ in range(DRAWS))
    return metric.merit(np.array([evaluate(shown.only(arm), {"": metric}).means[""] for arm in arms]))
