"""The feedback loop. Each round is a task of its own, so a run resumes from its last round."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import Holdout, unsplit
from recbias_cli.metrics.concentration import binned_gini, gini_index
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.registry import HITS_AND_PLACES, select
from recbias_cli.metrics.shown import Fold
from recbias_cli.numerics import Array, Rng, stream
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.candidates import CacheEntry, find_candidates
from recbias_cli.running.pipeline import lists_here
from recbias_cli.running.tasks import Task, Workload

QUICK_TRIES = 20


@dataclass(frozen=True, eq=False)
class Round(Task):
    """Fit afresh on all ratings so far, measure, and choose each user's next item."""

    algorithm: Algorithm
    last: int
    repeat: int
    acceptance: float
    history: tuple[Array, ...] = ()  # each earlier round's item per user

    def identities(self, workload: Workload) -> list[object]:
        reranker = self.algorithm.reranker
        if self.model.instance.is_plugin or (reranker and reranker.instance.is_plugin):
            return []
        history = hashlib.sha256(np.array(self.history).tobytes()).hexdigest()
        return [(workload.digest, workload.protocol, self.algorithm.description, self.repeat, self.acceptance, history)]

    @property
    def remaining(self) -> int:
        return self.last - len(self.history) + 1

    def successor(self, entries: list[CacheEntry]) -> Task | None:
        return replace(self, history=(*self.history, entries[0]["chosen"])) if self.remaining > 1 else None

    def run(self, workload: Workload) -> list[CacheEntry]:
        start = workload.split.train()
        number = len(self.history)
        data = self.ratings(start, workload.seed)
        now = Workload(unsplit(data), workload.protocol, workload.seed, Holdout(seed=workload.seed))
        lists = self._lists(now, stream(workload.seed, self.model.name, self.repeat, number))

        rng = stream(workload.seed, "choices", self.repeat, number)
        lengths = (lists.items != EMPTY).sum(axis=1)
        chosen = lists.items[np.arange(data.n_users), (rng.random(data.n_users) * lengths).astype(int)]
        elsewhere = np.flatnonzero((rng.random(data.n_users) >= self.acceptance) | (lengths == 0))
        chosen[elsewhere] = unrated_by_popularity(data, elsewhere, start.popularity, rng)
        measures = {
            "ratings": len(data),
            "gini": gini_index(data.popularity),
            "gini_binned": binned_gini(data.popularity, workload.protocol),
            "items_recommended": len(np.unique(lists.items[lists.items != EMPTY])),
        }
        if len(test := workload.split.test()):
            measures |= _accuracy(Fold(data, test, workload.protocol), start, lists)
        return [{"chosen": chosen, **{name: np.array(value) for name, value in measures.items()}}]

    def _lists(self, workload: Workload, rng: Rng) -> Lists:
        fold = workload.fold()
        [candidates] = find_candidates(self.model.instance, fold, rng, self.depth)
        return lists_here(self.algorithm, candidates, workload, fold, rng, rng)

    def ratings(self, start: Ratings, seed: int) -> Ratings:
        """The data so far. New values follow the distribution of the first ratings."""
        if not self.history:
            return start
        items = np.array(self.history)
        values = stream(seed, "values", self.repeat).choice(start.values, items.shape)
        added = items != EMPTY
        rounds, users = np.nonzero(added)
        times = None
        if start.times is not None and self.model.instance.needs_times:  # each round is later than all before it
            times = start.times.max() + (rounds + 1) * np.ptp(start.times)
        return start.extended(users, items[added], values[added], times)


def _accuracy(fold: Fold, start: Ratings, lists: Lists) -> dict[str, float]:
    """A held-out item that its user has taken up can no longer be listed, so it counts as found instead."""
    relevant = fold.relevant
    found = fold.train.find(relevant.users, relevant.items) >= 0
    if fold.protocol.keep_seen:
        found &= start.find(relevant.users, relevant.items) < 0
    left = replace(fold, test=relevant if fold.protocol.keep_seen else relevant.select(~found))
    users = np.flatnonzero(left.test.profile_sizes * start.profile_sizes)
    means = evaluate(left.shown(lists.items, users), select(["ndcg_all", *HITS_AND_PLACES])).means
    return means | {"held_out_found": float(found.mean())}


def unrated_by_popularity(data: Ratings, users: Array, popularity: Array, rng: Rng) -> Array:
    """For each user, an unrated item drawn in proportion to `popularity`; EMPTY if none is left."""
    items = np.full(len(users), EMPTY)
    waiting = np.arange(len(users))
    for _ in range(QUICK_TRIES):
        if len(waiting):
            items[waiting] = rng.choice(data.n_items, len(waiting), p=popularity / popularity.sum())
            waiting = waiting[data.find(users[waiting], items[waiting]) >= 0]
    for index in waiting:  # those who have rated nearly all that is popular
        weights = popularity.copy()
        weights[data.items_of(users[index])] = 0
        items[index] = rng.choice(data.n_items, p=weights / weights.sum()) if weights.any() else EMPTY
    return items
