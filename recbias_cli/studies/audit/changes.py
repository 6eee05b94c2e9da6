"""What changed since the baseline, overall and by group: on the users that both sets of lists have, or unpaired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.messages import counted
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import Estimate, changes_table, estimate
from recbias_cli.metrics.registry import Metric, select
from recbias_cli.metrics.shown import ShownLists
from recbias_cli.numerics import stream
from recbias_cli.studies.audit.subjects import AuditedLists
from recbias_cli.studies.common.group_changes import by_items, by_users

COLUMNS = ["by", "group", "metric", "baseline", "value", "change", "change_low", "change_high"]
MAIN = ["ndcg_all", "gini", "items_recommended", "tail_share", "avg_popularity"]
TOO_FEW = 10  # fewer users than this give no interval


@dataclass(frozen=True, eq=False)
class Change:
    baseline: AuditedLists
    subject: AuditedLists
    before: ShownLists  # the lists that were compared
    after: ShownLists
    paired: bool
    table: pd.DataFrame  # the rows for all users come first, with the group `all`

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The rows for all users, by metric."""
        return self.table[self.table["by"] == ""].set_index("metric")

    @property
    def basis(self) -> str:
        """Which users were compared, in a sentence."""
        old = len(self.before.users)
        new = len(self.after.users)
        if not self.paired:
            return (
                f"The two have different users, so the comparison is unpaired: {old:,} of {self.baseline.label} and "
                f"{new:,} of {self.subject.label}. Counts and concentration are taken on {min(old, new):,} of each."
            )
        others = [
            f"{len(one.listed) - new:,} with a list only in {one.label}"
            for one in (self.baseline, self.subject)
            if len(one.listed) > new
        ]
        left_out = f" Left out: {' and '.join(others)}." if others else ""
        return f"The comparison is paired, over the {counted(new, 'user')} with a list in both.{left_out}"


def compare(
    baseline: AuditedLists,
    subject: AuditedLists,
    metrics: Mapping[str, Metric],
    groupings: Sequence[Grouping],
    seed: int,
) -> Change:
    """Paired if most users of the smaller set are in the other too."""
    both = np.intersect1d(baseline.listed, subject.listed, assume_unique=True)
    paired = 2 * len(both) > min(len(baseline.listed), len(subject.listed))
    before, after = (one.shown_to(both if paired else one.listed) for one in (baseline, subject))
    size = min(len(before.users), len(after.users))
    ordered = {name: metrics[name] for name in [*MAIN, *metrics] if name in metrics}
    old, new = (_estimate(shown, size, ordered, seed) for shown in (before, after))
    overall = changes_table(old, new, ("baseline", "value"), metrics)
    frames = [overall.assign(by="", group="all"), *by_users(before, after, ordered, groupings, paired)]
    frames += by_items(_sample(before, size, seed), _sample(after, size, seed), groupings)
    table = pd.concat(frames, ignore_index=True)[COLUMNS]
    if size < TOO_FEW:
        table = table.assign(change_low=np.nan, change_high=np.nan)
    table = table.assign(paired=paired, baseline_users=len(before.users), users=len(after.users))
    return Change(baseline, subject, before, after, paired, table)


def _sample(shown: ShownLists, size: int, seed: int) -> ShownLists:
    if size == len(shown.users):
        return shown
    return shown.only(stream(seed, "equally many").permutation(len(shown.users)) < size)


def _estimate(shown: ShownLists, size: int, metrics: Mapping[str, Metric], seed: int) -> Estimate:
    """Metrics of all lists together, such as the items shown, grow with the users. They are taken on `size` of them.

    Hits add up over the users, so they are taken on all and scaled.
    """
    if size == len(shown.users):
        return estimate(shown, metrics, seed)
    means = select(list(evaluate(shown, metrics).per_user), metrics)
    samples = estimate(_sample(shown, size, seed), metrics, seed).samples
    samples[list(means)] = estimate(shown, means, seed).samples
    if sums := {name: metric for name, metric in metrics.items() if metric.unit == "hits"}:
        samples[list(sums)] = estimate(shown, sums, seed).samples * size / len(shown.users)
    return Estimate(samples)
