"""The stages of `mitigate`: a fix is chosen on validation data, judged on test data, and fitted for serving."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import unsplit
from recbias_cli.messages import InputError, RecbiasError, log
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import Estimate, estimate
from recbias_cli.metrics.registry import Metric, list_metrics
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.numerics import Array, ratio, stream
from recbias_cli.ranking.base import Choice, Evidence, Pool, Training
from recbias_cli.ranking.floors import Floors, promoted
from recbias_cli.ranking.ranker import Lists
from recbias_cli.reading.recs import Recs
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.pipeline import candidates_of
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.studies.common.lists import candidate_pool


@dataclass(frozen=True, eq=False)
class Stage:
    """The model's candidates, and held-out data to measure lists by.

    Where only some of the users are `judges`, accuracy is that of the model's own lists for all users, times the
    change among the judges. So the model has one nDCG wherever it is shown.
    """

    workload: Workload  # for fitting the model with other parameters
    fold: Fold
    pool: Pool
    users: Array  # those who are measured
    judges: Array  # those of them whose held-out items may be looked at
    priced: Grouping | None = None  # the column that the objective is about
    floors: Floors | None = None  # fitted on its pool

    @property
    def evidence(self) -> Evidence:
        relevant = self.fold.relevant
        return Evidence(self.pool, relevant.select(np.isin(relevant.users, self.judges, kind="table")))

    def training(self, evidence: Evidence) -> Training:
        groups = self.priced.within(self.pool.history) if self.priced else None
        members = groups.members[:, groups.real] if groups else None
        rng = stream(self.workload.seed, "re-ranker", 0, 0)
        return Training(self.pool, self.fold.protocol.top_n, rng, evidence, members)

    def lists(self, choice: Choice) -> Lists:
        return (promoted(choice, self._promotions) if self.floors else choice).lists(self.pool)

    def judged(self, lists: Lists) -> Run:
        return self.fold.run(lists.items, self.judges)

    def means(self, lists: Lists, metrics: Mapping[str, Metric]) -> dict[str, float]:
        if len(self.judges) == len(self.users):
            return evaluate(self.judged(lists), metrics).means
        tested = _tested(metrics)
        means = evaluate(
            self.fold.run(lists.items, self.users), {n: m for n, m in metrics.items() if n not in tested}
        ).means
        for name, value in evaluate(self.judged(lists), tested).means.items():
            means[name] = value * self._scales.get(name, 1)
        return {name: means[name] for name in metrics}

    def estimate(self, lists: Lists, metrics: Mapping[str, Metric]) -> Estimate:
        found = estimate(self.fold.run(lists.items, self.users), metrics, self.workload.seed)
        if len(self.judges) == len(self.users):
            return found
        runs = self.fold.run(self.pool.lists.items, self.users), self.judged(self.pool.lists), self.judged(lists)
        everyone, before, after = (estimate(run, _tested(metrics), self.workload.seed).samples for run in runs)
        scaled = pd.DataFrame(after * ratio(everyone.to_numpy(), before.to_numpy(), otherwise=1))
        judged = {name: (scaled if name in self._scales else after)[name] for name in _tested(metrics)}
        return Estimate(found.samples.assign(**judged))

    def among(self, users: Array) -> "Stage":
        return replace(self, users=np.intersect1d(self.users, users), judges=np.intersect1d(self.judges, users))

    def sample(self, count: int) -> "Stage":
        """A smaller world, of so many of the judges who have a relevant item."""
        able = self.judges[self.fold.relevant.profile_sizes[self.judges] > 0]
        users = np.sort(stream(self.workload.seed, "screening").permutation(able)[:count])
        pool, everyone = self.pool.of_users(users), np.arange(len(users))
        fold = Fold(pool.history, self.fold.test.of_users(users), self.fold.protocol)
        return Stage(self.workload, fold, pool, everyone, everyone, self.priced)

    @cached_property
    def _promotions(self) -> Array:
        assert self.floors
        return self.floors.promotions(self.pool)

    @cached_property
    def _scales(self) -> dict[str, float]:
        """A gap between groups has none: it is the judges' own."""
        tested = _tested(list_metrics(tested=True))
        everyone, judges = (
            evaluate(self.fold.run(self.pool.lists.items, own), tested).means for own in (self.users, self.judges)
        )
        return {name: float(ratio(everyone[name], judges[name], otherwise=1)) for name in tested}


def _tested(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: metric for name, metric in metrics.items() if metric.needs == "test"}


@dataclass(frozen=True, eq=False)
class Stages:
    label: str  # of the model
    validation: Stage
    test: Stage
    serving: Stage  # what the fix that is written out is fitted on
    refitted: bool  # whether the model behind the test stage is another fit than that behind validation

    def each(self, change: Callable[[Stage], Stage]) -> "Stages":
        test = change(self.test)
        serving = test if self.serving is self.test else change(self.serving)
        return replace(self, validation=change(self.validation), test=test, serving=serving)


def model_stages(
    runner: Runner, workload: Workload, algorithm: Algorithm, depth: int, all_data: Ratings | None
) -> Stages:
    """Validation is a holdout of the training part. For serving, the model also learns from `all_data`, if given."""
    workloads = [workload.for_validation(), workload]
    workloads += [] if all_data is None else [replace(workload, split=unsplit(all_data))]
    stages = [model_stage(runner, part, algorithm, depth) for part in workloads]
    return Stages(algorithm.label, stages[0], stages[1], stages[-1], refitted=True)


def model_stage(runner: Runner, workload: Workload, algorithm: Algorithm, depth: int) -> Stage:
    candidates, fold = candidates_of(runner, workload, algorithm, depth), workload.fold()
    if candidates is None:
        raise RecbiasError(f"{algorithm.label} {runner.failures[algorithm.label]}")
    users = fold.with_history(fold.tested_users)
    pool = Pool(candidates.lists.top(depth), fold.train, algorithm.model.instance.predicts_ratings)
    return Stage(workload, fold, pool, users, users)


def file_stages(workload: Workload, recs: Recs, depth: int) -> Stages:
    """The model cannot be fitted again. Without a validation file, half of the test users choose and half judge."""
    train, held = workload.split.train(), [workload.split.test()]
    if workload.validation:
        held.append(workload.validation.test().compact())
        train = train.with_ids(held[1].user_ids, held[1].item_ids)
    pool, stages = candidate_pool(recs, train, depth), []
    for part in held:
        fold = Fold(pool.history, part.reindexed(pool.history.user_ids, pool.history.item_ids), workload.protocol)
        users = fold.with_history(fold.tested_users)
        if unlisted := np.count_nonzero(pool.sizes[users] == 0):
            log.warning(f"Held-out users without candidates, whose lists count as misses: {unlisted:,}")
        if len(users) - unlisted < 2:
            raise InputError(f"{recs.source} has candidates for fewer than two of the held-out users")
        stages.append(Stage(workload, fold, pool, users, users))
    test, validation = stages[0], stages[-1]
    if not workload.validation:
        shuffled = stream(workload.seed, "halves").permutation(test.users)
        validation, test = (replace(test, judges=np.sort(half)) for half in np.array_split(shuffled, 2))
    return Stages(recs.name, validation, test, test, refitted=False)
