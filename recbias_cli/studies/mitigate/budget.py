"""What a fix loses: in each budgeted metric, at each page length, for all users and for each group of them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from recbias_cli.data.groupings import Grouping
from recbias_cli.metrics.bias import overlap
from recbias_cli.metrics.by_column import FEWEST, paired_change
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import Metric, select
from recbias_cli.metrics.shown import GROUPS, NEW, ShownLists
from recbias_cli.metrics.significance import ALPHA
from recbias_cli.numerics import Array, Sparse, ratio
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.stages import Stage

ALL = "all"  # the group of all users
GROUP_CONFIDENCE = 0.8
# A model that is fitted again on more data leaves less to gain, in a way that no sample of users shows. A fix that
# replaced every item of every list would lose about this share more.
DRIFT = 0.04
LAST_PLACES = 3
LEAST_KEPT = 0.6  # the last places must keep this share of their hits
MUST_NOT_RISE = ("avg_popularity", "weighted_gini", "top_blockbusters")


class Budget:
    """The groups are the three tastes, and those of the users' columns. Only a stage's judges count."""

    def __init__(
        self,
        stage: Stage,
        groupings: Sequence[Grouping],
        metrics: Mapping[str, Metric],
        options: MitigateOptions,
        methods: int = 1,
    ) -> None:
        """So many `methods` compete for it."""
        self.stage = stage
        self.metrics = metrics
        self.options = options
        self.methods = methods
        names, members = _groups(stage, groupings)
        sizes = (stage.fold.relevant.profile_sizes[stage.judges] > 0) @ members
        self.too_small = names[(sizes > 0) & (sizes < FEWEST)].tolist()
        self.groups = [ALL, *names[sizes >= FEWEST]]
        self._members = sparse.hstack([np.ones((len(stage.judges), 1)), members[:, sizes >= FEWEST]]).tocsr()
        self._baseline = stage.judged(stage.pool.lists)
        self._before = self._per_user(self._baseline)

    @cached_property
    def baseline_means(self) -> dict[str, float]:
        """Of the model's lists, without floors."""
        return self.stage.means(self.stage.pool.lists, self.metrics, self._baseline)

    def changes(self, judged: ShownLists) -> pd.DataFrame:
        """A row for each page length, metric and group: the relative change, and its standard error.

        A few lost hits say little about their own spread, so the error is that with one more of them.
        """
        is_changed = (judged.lists != self._baseline.lists).T
        frames = []
        for (top_n, metric), after in self._per_user(judged).items():
            before = self._before[top_n, metric]
            old, new, error, users = paired_change(before, after, self._members)
            one_more = ratio(is_changed[:top_n].any(axis=0) @ self._members > 0, (before > 0) @ self._members, 0)
            scale = users if metric == "hits" else 1
            values = {"baseline": old * scale, "chosen": new * scale, "change": ratio(new, old, otherwise=1) - 1}
            values["error"] = np.hypot(np.nan_to_num(error), one_more)
            frames.append(pd.DataFrame({"group": self.groups, "top_n": top_n, "metric": metric, **values}))
        return pd.concat(frames, ignore_index=True)

    def bounds(self, judged: ShownLists) -> dict[str, float]:
        """For each group, a bound on its worst loss.

        That of all users covers the luck of these users and that of a new sample of as many. The first is where the
        choice among many settings tells. A method's sweep ends at its first failure, so it errs no more often than one
        test does, and the methods share the chance of an error equally.
        """
        changes = self.changes(judged)
        of_all = np.hypot(ndtri(1 - ALPHA / self.methods), ndtri(1 - ALPHA))
        errors = np.where(changes["group"] == ALL, of_all, ndtri(GROUP_CONFIDENCE))
        bounds = (errors * changes["error"] - changes["change"]).groupby(changes["group"], sort=False).max()
        if self.stage.is_refitted:
            bounds += DRIFT * (1 - overlap(self._baseline.lists, judged.lists, judged.train.n_items))
        return {str(group): float(bound) for group, bound in bounds.items()}

    def broken_guards(self, judged: ShownLists, means: Mapping[str, float]) -> list[str]:
        """What it worsens of the things that no fix may worsen. Floors take the last places by design."""
        broken = [name for name in MUST_NOT_RISE if means[name] > self.baseline_means[name]]
        old = self.baseline_means["tail_hits"]
        new = means["tail_hits"]
        broken += ["tail_hits"] * (old - new > 2 * (old + new) ** 0.5)  # they are often few, so beyond chance
        is_weak = last_hits(judged) < LEAST_KEPT * last_hits(self._baseline)
        return broken + ["last_places"] * (is_weak and not self.stage.floors)

    def _per_user(self, judged: ShownLists) -> dict[tuple[int, str], Array]:
        found: dict[tuple[int, str], Array] = {}
        for top_n in self.stage.recipe.pages:
            shown = judged.top(top_n)
            values = evaluate(shown, select(self.options.budgeted)).values | {
                "hits": shown.hits.sum(axis=1).astype(float)
            }
            found |= {(top_n, metric): values[metric] for metric in self.options.budgeted}
        return found


def last_hits(shown: ShownLists) -> int:
    return int(shown.hits[:, -LAST_PLACES:].sum())


def _groups(stage: Stage, groupings: Sequence[Grouping]) -> tuple[Array, Sparse]:
    """Their names, and judges x groups."""
    tastes = stage.fold.groups[stage.judges, None] == np.arange(NEW)
    names = list(GROUPS[:NEW])
    members = [sparse.csc_array(tastes.astype(float))]
    for grouping in groupings:
        if grouping.of == "user":
            groups = grouping.within(stage.fold.train)
            names += [f"{grouping.name} {label}" for label in groups.labels]
            members.append(groups.members[stage.judges])
    return np.array(names, dtype=object), sparse.hstack(members).tocsc()
