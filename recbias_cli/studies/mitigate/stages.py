"""The two stages of `mitigate`: a fix is chosen on validation data, then judged on test data."""

from dataclasses import dataclass, replace

import numpy as np

from recbias_cli.data.splits import random_holdout
from recbias_cli.messages import RecbiasError, log
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import Lists
from recbias_cli.reading.recs import Recs
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.studies.common.lists import candidate_pool


@dataclass(frozen=True, eq=False)
class Stage:
    workload: Workload
    fold: Fold
    pool: Pool  # the baseline's candidates

    def run(self, lists: Lists) -> Run:
        return self.fold.run(lists.items)


def model_stages(runner: Runner, workload: Workload, algorithm: Algorithm, depth: int) -> tuple[Stage, Stage]:
    """Validation is a holdout of the training part; for the test the model is fitted again on all of it."""
    stages = []
    for part in (workload.for_validation(), workload):
        made = rank_once(runner, replace(part, protocol=replace(part.protocol, top_n=depth)), [algorithm])
        if not made:
            raise RecbiasError(f"{algorithm.label} {runner.failures[algorithm.label]}")
        fold = part.fold()
        stages.append(Stage(part, fold, Pool(made[0].lists, fold.train, algorithm.model.instance.predicts_ratings)))
    return stages[0], stages[1]


def file_stages(workload: Workload, recs: Recs, depth: int) -> tuple[Stage, Stage]:
    """The model cannot be fitted again, so the held-out ratings are halved: one half for each stage."""
    pool = candidate_pool(recs, workload.split.train(), depth)
    held = workload.split.test().reindexed(pool.history.user_ids, pool.history.item_ids)
    listed = pool.filled[:, 0]
    if unlisted := np.count_nonzero(held.profile_sizes[~listed]):
        log.warning(f"Test users without candidates, who are not measured: {unlisted:,}")
    halves = random_holdout(held.select(listed[held.users]), 0.5, stream(workload.seed, "halves"))
    validation, test = (Fold(pool.history, half, workload.protocol) for half in (halves.train(), halves.test()))
    return Stage(workload, validation, pool), Stage(workload, test, pool)
