"""Whether a fix can be trusted to keep the budget on new data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recbias_cli.metrics.bias import overlap
from recbias_cli.metrics.by_column import FEWEST
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import select
from recbias_cli.metrics.run import Run
from recbias_cli.numerics import Array, mean_of
from recbias_cli.ranking.ranker import Lists
from recbias_cli.studies.mitigate.stages import Stage

# In standard errors. The first covers, 19 times in 20, the loss in another sample of the same size. The others are
# one-sided bounds: 80% for a group's loss, and 90% for the hits in the tail.
WHOLE, GROUP, TAIL = 1.645 * np.sqrt(2), 0.842, 1.282
# What was learnt about a model fits it less well once it is fitted again on more data. A fix that replaced every item
# of every list would lose about this share more.
DRIFT = 0.05


@dataclass(frozen=True)
class Verdict:
    loss: float
    bound: float  # on the loss on new data
    group_bounds: Mapping[str, float]
    keeps_tail: bool  # whether the hits in the tail do not fall
    within_budget: bool

    @property
    def allowed(self) -> bool:
        return self.within_budget and self.keeps_tail


class Budget:
    """The loss that is allowed in a per-user metric, for all of a stage's judges and for each group of them."""

    def __init__(
        self, stage: Stage, metric: str, limit: float, group_limit: float, groups: Mapping[str, Array], refitted: bool
    ) -> None:
        self.stage, self.metric, self.limit, self.group_limit, self.refitted = (
            stage,
            metric,
            limit,
            group_limit,
            refitted,
        )
        own = stage.judged(stage.pool.lists)
        self.before, self.own_lists = self._per_user(own), own.lists
        self.counted = ~np.isnan(self.before[metric])
        members = {name: np.isin(stage.judges, users) & self.counted for name, users in groups.items()}
        self.groups = {name: own for name, own in members.items() if own.sum() >= FEWEST}
        self.too_small = [name for name, own in members.items() if name not in self.groups and own.any()]

    @property
    def accuracy(self) -> float:
        return float(mean_of(self.before[self.metric]))

    def judge(self, lists: Lists) -> Verdict:
        run = self.stage.judged(lists)
        after = self._per_user(run)
        loss, error = self._loss(after, self.counted)
        replaced = 1 - overlap(self.own_lists, run.lists, run.train.n_items)
        bound = loss + WHOLE * error + self.refitted * DRIFT * replaced
        group_bounds = {}
        for name, members in self.groups.items():
            group_loss, group_error = self._loss(after, members)
            group_bounds[name] = group_loss + GROUP * group_error
        more_hits = after["tail_hits"] - self.before["tail_hits"]
        less_recall = mean_of(after["tail_recall"]) < mean_of(self.before["tail_recall"])
        keeps_tail = bool(more_hits.sum() >= TAIL * more_hits.std() * np.sqrt(len(more_hits)) and not less_recall)
        within = bound <= self.limit and max(group_bounds.values(), default=0) <= self.group_limit
        return Verdict(loss, bound, group_bounds, keeps_tail, bool(within))

    def needed_for(self, verdict: Verdict) -> float:
        """The --max-loss that would allow it, with twice that for a group."""
        return max(verdict.bound, max(verdict.group_bounds.values(), default=0) / 2) if verdict.keeps_tail else np.inf

    def _per_user(self, run: Run) -> dict[str, Array]:
        tail_hits = (run.hits & ~run.train.head[run.lists]).sum(axis=1)
        return evaluate(run, select([self.metric, "tail_recall"])).values | {"tail_hits": tail_hits}

    def _loss(self, after: dict[str, Array], users: Array) -> tuple[float, float]:
        """The relative loss of these users' mean, and its standard error by the delta method."""
        old, new = self.before[self.metric][users], after[self.metric][users]
        if not old.sum():
            return 0, 0
        kept = new.sum() / old.sum()
        return float(1 - kept), float(np.std(new - kept * old) / np.sqrt(len(old)) / old.mean())
