"""The stages of `mitigate`: a fix is chosen on validation data, judged on test data, and fitted for serving.

At each stage it has learnt from the stage before, so validation sees how well that carries over to another fit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pandas as pd

from recbias_cli.data.groupings import Grouping
from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import periods, unsplit
from recbias_cli.messages import InputError, RecbiasError, log
from recbias_cli.metrics.evaluation import evaluate
from recbias_cli.metrics.intervals import Estimate, estimate
from recbias_cli.metrics.registry import Metric, list_metrics
from recbias_cli.metrics.shown import Fold, ShownLists
from recbias_cli.numerics import Array, ratio, stream
from recbias_cli.ranking.base import Chooses, Evidence, Pool, Training
from recbias_cli.ranking.floors import Floors
from recbias_cli.ranking.ranker import Lists
from recbias_cli.reading.recs import FileLists
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.fixes import Recipe, laid_out, training_for
from recbias_cli.running.pipeline import candidates_on_each, pool_of
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.serving import of_the_model
from recbias_cli.studies.common.lists import candidate_pool

CUTS = (0.25, 0.6)  # of a test file, between the periods to learn from, to choose on and to judge on


@dataclass(frozen=True, eq=False)
class Stage:
    """The model's candidates, and held-out data to measure lists by.

    Where only some of the users are `judges`, a mean accuracy is that of the model's own lists for all users, times
    the change among the judges. So the model has one nDCG wherever it is shown. Counts of hits are the judges' own.
    """

    workload: Workload  # for fitting the model with other parameters
    fold: Fold
    pool: Pool
    users: Array  # those who are measured
    judges: Array  # those of them whose held-out items may be looked at
    is_refitted: bool = False  # whether the next stage has another fit of the model
    evidence: Evidence | None = None  # what a re-ranker learns from
    weighed: Grouping | None = None  # the column that the objective is about
    recipe: Recipe = field(default_factory=Recipe)  # of any fix on it, but for the re-ranker
    floors: Floors | None = None  # fitted on its pool

    @property
    def top_n(self) -> int:
        return self.fold.protocol.top_n

    @property
    def training(self) -> Training:
        return training_for(self.recipe, self.pool, self.workload.seed, self.weighed, self.evidence)

    def lists(self, chooses: Chooses | None = None, nests: bool = True) -> Lists:
        """Without a re-ranker they are the model's own, but for any floors."""
        chooses = chooses or partial(of_the_model, self.pool.known[0].requests)
        return laid_out(chooses, self.pool, self.top_n, self.recipe, nests, self.floors)

    def as_evidence(self) -> Evidence:
        relevant = self.fold.relevant
        of_judges = relevant.select(np.isin(relevant.users, self.judges, kind="table"))
        return Evidence(self.pool.known[0], of_judges, len(self.judges) / max(1, len(self.users)))

    def judged(self, lists: Lists) -> ShownLists:
        return self.fold.shown(lists.items, self.judges)

    def means(self, lists: Lists, metrics: Mapping[str, Metric], judged: ShownLists | None = None) -> dict[str, float]:
        """Give the `judged` lists if you have them, so that their hits are found only once."""
        judged = judged or self.judged(lists)
        if len(self.judges) == len(self.users):
            return evaluate(judged, metrics).means
        tested = _tested(metrics)
        untested = {name: metric for name, metric in metrics.items() if name not in tested}
        means = evaluate(self.fold.shown(lists.items, self.users), untested).means
        for name, value in evaluate(judged, tested).means.items():
            means[name] = value * self._scales.get(name, 1)
        return {name: means[name] for name in metrics}

    def estimate(self, lists: Lists, metrics: Mapping[str, Metric]) -> Estimate:
        seed = self.workload.seed
        if len(self.judges) == len(self.users):
            return estimate(self.judged(lists), metrics, seed)
        tested = _tested(metrics)
        untested = {name: metric for name, metric in metrics.items() if name not in tested}
        scaled = {name: metric for name, metric in tested.items() if name in self._scales}
        everyone, judges = (
            estimate(self.fold.shown(self.pool.lists.items, users), scaled, seed).samples
            for users in (self.users, self.judges)
        )
        judged = estimate(self.judged(lists), tested, seed).samples
        judged[list(scaled)] *= ratio(everyone.to_numpy(), judges.to_numpy(), otherwise=1)
        others = estimate(self.fold.shown(lists.items, self.users), untested, seed).samples
        return Estimate(pd.concat([judged, others], axis=1)[list(metrics)])

    def among(self, users: Array) -> "Stage":
        return replace(self, users=np.intersect1d(self.users, users), judges=np.intersect1d(self.judges, users))

    @cached_property
    def _scales(self) -> dict[str, float]:
        """Of the metrics that are a mean over users."""
        everyone, judges = (
            evaluate(self.fold.shown(self.pool.lists.items, users), _tested(list_metrics(tested=True)))
            for users in (self.users, self.judges)
        )
        return {name: float(ratio(everyone.means[name], judges.means[name], otherwise=1)) for name in judges.per_user}


def _tested(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    return {name: metric for name, metric in metrics.items() if metric.needs == "test"}


@dataclass(frozen=True, eq=False)
class Stages:
    label: str  # of the model
    algorithm: Algorithm | None  # None for candidates from a file
    validation: Stage
    test: Stage
    serving: Stage  # what the fix that is written out is fitted on
    by_time: bool  # whether each is a later period than the one before

    def each(self, change: Callable[[Stage], Stage]) -> "Stages":
        test = change(self.test)
        serving = test if self.serving is self.test else change(self.serving)
        return replace(self, validation=change(self.validation), test=test, serving=serving)


def model_stages(
    runner: Runner, workload: Workload, algorithm: Algorithm, depth: int, all_data: Ratings | None, learns: bool
) -> Stages:
    """Validation is a holdout of the training part, and the first evidence is a holdout of what that leaves.

    For serving, the model also learns from `all_data`, if given.
    """
    validation = workload.for_validation()
    workloads = [validation.for_validation()] if learns else []
    workloads += [validation, workload, *([] if all_data is None else [replace(workload, split=unsplit(all_data))])]
    stages = fitted_stages(runner, workloads, algorithm, depth)
    if learns:
        stages = [replace(stage, evidence=earlier.as_evidence()) for earlier, stage in pairwise(stages)]
    return Stages(algorithm.label, algorithm, stages[0], stages[1], stages[-1], workload.inner_holdout.order == "time")


def fitted_stages(runner: Runner, workloads: Sequence[Workload], algorithm: Algorithm, depth: int) -> list[Stage]:
    stages = []
    for workload, candidates in zip(workloads, candidates_on_each(runner, workloads, algorithm, depth), strict=True):
        if candidates is None:
            raise RecbiasError(f"{algorithm.label} {runner.failures[algorithm.label]}")
        fold = workload.fold()
        users = fold.with_history(fold.tested_users)
        stages.append(Stage(workload, fold, pool_of(algorithm, candidates, fold).top(depth), users, users, True))
    return stages


def file_stages(workload: Workload, recs: FileLists, depth: int) -> Stages:
    """The model cannot be fitted again, so the held-out data is divided.

    If it is later than the training data, it gives three periods. Otherwise half of the test users choose and half
    judge. A validation file takes the place of the first two periods, or of the first half.
    """
    train = workload.split.train()
    held = [workload.split.test()]
    if workload.validation:
        held.insert(0, workload.validation.test().compact())
        train = train.with_ids(held[0].user_ids, held[0].item_ids)
    pool = candidate_pool(recs, train, depth)
    held = [part.reindexed(pool.history.user_ids, pool.history.item_ids) for part in held]
    if unlisted := np.count_nonzero((pool.sizes == 0) & (held[-1].profile_sizes * pool.history.profile_sizes > 0)):
        log.warning(f"Held-out users without candidates, whose lists count as misses: {unlisted:,}")

    def stage_of(part: Ratings) -> Stage:
        fold = Fold(pool.history, part, workload.protocol)
        users = fold.with_history(fold.tested_users)
        if np.count_nonzero(pool.sizes[users]) < 2:
            raise InputError(f"{recs.source} has candidates for fewer than two of the held-out users")
        return Stage(workload, fold, pool, users, users)

    if workload.inner_holdout.order == "time" and (parts := _three_periods(held)):
        first, validation, test = map(stage_of, parts)
        test = replace(test, evidence=validation.as_evidence())
        return Stages(recs.name, None, replace(validation, evidence=first.as_evidence()), test, test, by_time=True)
    validation = stage_of(held[0])
    test = stage_of(held[-1])
    if not workload.validation:
        shuffled = stream(workload.seed, "halves").permutation(test.users)
        validation, test = (replace(test, judges=np.sort(half)) for half in np.array_split(shuffled, 2))
    evidence = validation.as_evidence()
    return Stages(recs.name, None, validation, test, test, False).each(lambda stage: replace(stage, evidence=evidence))


def _three_periods(held: Sequence[Ratings]) -> list[Ratings] | None:
    """From the test part, or the validation and the test part. None if the times are too few to give three."""
    if held[0].times is None:
        return None
    parts = periods(held[0], CUTS) if len(held) == 1 else [*periods(held[0], [CUTS[0] / CUTS[1]]), held[1]]
    if not all(map(len, parts)):
        return None
    log.warning(
        "The held-out data is later than the training data, so the fix learns from its first period, is chosen on "
        "the next and is judged on the last. --split random divides the users instead"
    )
    return parts
