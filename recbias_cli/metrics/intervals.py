"""95% intervals over users, for any metric and for its change between two sets of lists."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from recbias_cli.data.ratings import Ratings
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, ratio, stream
from recbias_cli.threads import in_threads

PARTS = 20


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values on all users, and again without each of some random parts of them: the delete-a-group jackknife.

    Unlike the bootstrap it repeats no user, and so it also suits counts of distinct items. Arithmetic on the
    `samples` of two estimates for the same users is paired.
    """

    samples: pd.DataFrame  # a column for each metric; the first row is on all users

    @property
    def values(self) -> "pd.Series[float]":
        return self.samples.iloc[0]

    @property
    def margins(self) -> "pd.Series[float]":
        parts = self.samples.to_numpy()[1:]
        with np.errstate(invalid="ignore"):
            error = np.sqrt((len(parts) - 1) * parts.var(axis=0))
        return pd.Series(stdtrit(len(parts) - 1, 1 - ALPHA / 2) * error, self.samples.columns)

    @property
    def low(self) -> "pd.Series[float]":
        return self.values - self.margins

    @property
    def high(self) -> "pd.Series[float]":
        return self.values + self.margins

    def with_intervals(self, metrics: Mapping[str, Metric], train: Ratings) -> dict[str, float]:
        values = self.values
        margins = self.margins
        ends = {name: interval(values[name], margins[name], metrics[name], train) for name in self.samples.columns}
        lows = {f"{name}_low": float(low) for name, (low, _) in ends.items()}
        highs = {f"{name}_high": float(high) for name, (_, high) in ends.items()}
        return {str(name): value for name, value in values.items()} | lows | highs

    def change_from(self, before: "Estimate") -> "Estimate":
        """Relative. From 0 to 0 is no change."""
        old = before.samples.to_numpy()
        new = self.samples.to_numpy()
        change = np.where(_are_same(new, old), 0, ratio(new - old, np.abs(old)))
        return Estimate(pd.DataFrame(change, columns=self.samples.columns))


def estimate(shown: ShownLists, metrics: Mapping[str, Metric], seed: int = 0) -> Estimate:
    evaluation = evaluate(shown, metrics)
    owners = max(shown.train.n_users, shown.keys.max(initial=0) + 1)  # lists of similar items belong to items
    part_of = stream(seed, "jackknife").permutation(owners)[shown.keys] % PARTS
    columns = {name: _means_without_each(values, part_of) for name, values in evaluation.per_user.items()}
    whole = {name: one for name, one in metrics.items() if name not in columns and np.isfinite(evaluation.means[name])}
    others = in_threads(lambda part: evaluate(shown.only(part_of != part), whole).means, range(PARTS * bool(whole)))
    columns |= {name: np.array([means[name] for means in others]) for name in whole}
    parts = pd.DataFrame(columns, index=range(PARTS), columns=list(metrics), dtype=float)
    return Estimate(pd.concat([pd.DataFrame([evaluation.means]), parts], ignore_index=True))


def interval(values: Array | float, margins: Array | float, metric: Metric, train: Ratings) -> tuple[Array, Array]:
    """Its two ends, inside what the metric can be on this data."""
    by_unit = {
        "items": (0, train.n_items),
        "ratings per item": (0, train.popularity.max()),
        "rating points": train.scale,
    }
    bounds = by_unit.get(metric.unit, metric.bounds)
    return np.clip(values - margins, *bounds), np.clip(values + margins, *bounds)


def change_columns(change: Array, margins: Array, signed: Array | bool = False) -> dict[str, Array]:
    """A relative change with its interval. Only what is `signed`, and so can be negative, can fall by over 100%."""
    low = np.maximum(change - margins, np.where(signed, -np.inf, -1))
    return {"change": change, "change_low": low, "change_high": change + margins}


def changes_table(
    before: Estimate, after: Estimate, names: tuple[str, str], metrics: Mapping[str, Metric]
) -> pd.DataFrame:
    """A row for each metric: both values, and the relative change with its interval.

    That is symmetric, but starts where Fieller's does for a manifold rise from so little that it would include a loss.
    """
    change = after.change_from(before)
    signed = np.array([metrics[name].bounds[0] < 0 for name in change.samples.columns])
    columns = change_columns(change.values.to_numpy(), change.margins.to_numpy(), signed)
    exact = fieller_change(before.samples.to_numpy(), after.samples.to_numpy())
    from_few = ~signed & (columns["change_low"] <= 0) & (exact["change_low"] > 0) & (columns["change"] > 1)
    columns["change_low"] = np.where(from_few, exact["change_low"], columns["change_low"])
    return pd.DataFrame({names[0]: before.values, names[1]: after.values, **columns}).reset_index(names="metric")


def fieller_change(before: Array, after: Array) -> dict[str, Array]:
    """Both values, the relative change, its interval and its p-value; for what cannot be negative.

    Each array has a column for each figure, and rows as `Estimate.samples` has them. Fieller's interval holds every
    ratio r for which after - r x before may be 0. So it excludes no change just when the difference is significant,
    and it has no upper end if `before` may be 0.
    """
    old = before[0]
    new = after[0]
    old_parts, new_parts = (np.sqrt((PARTS - 1) / PARTS) * (one[1:] - one[1:].mean(axis=0)) for one in (before, after))
    t = stdtrit(PARTS - 1, 1 - ALPHA / 2)
    a = old * old - t**2 * (old_parts * old_parts).sum(axis=0)
    b = old * new - t**2 * (old_parts * new_parts).sum(axis=0)
    c = new * new - t**2 * (new_parts * new_parts).sum(axis=0)
    root = np.sqrt(np.maximum(b * b - a * c, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        low = np.where(c > 0, c / (b + root), 0)
        high = np.where(a > 0, (b + root) / a, np.inf)
        p_value = 2 * stdtr(PARTS - 1, -np.abs(new - old) / np.linalg.norm(new_parts - old_parts, axis=0))
        change = new / old - 1
    is_same = _are_same(new, old)
    low = np.where(is_same, np.minimum(low, 1), low)  # against rounding
    high = np.where(is_same, np.maximum(high, 1), high)
    unknown = np.isnan(a + c)
    return {
        "baseline": old,
        "value": new,
        "change": np.where(is_same, 0, change),
        "change_low": np.where(unknown, np.nan, low - 1),
        "change_high": np.where(unknown, np.nan, high - 1),
        "p_value": np.where(is_same & ~unknown, 1, p_value),
    }


def _are_same(new: Array, old: Array) -> Array:
    """But for rounding."""
    return np.isclose(new, old, rtol=1e-9, atol=1e-12)


def _means_without_each(values: Array, part_of: Array) -> Array:
    known = ~np.isnan(values)
    sums = np.bincount(part_of[known], values[known], PARTS)
    counts = np.bincount(part_of[known], minlength=PARTS)
    return ratio(sums.sum() - sums, counts.sum() - counts)
