"""The two stages of `mitigate`: a fix is chosen on validation data, then judged on test data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recbias_cli.data.splits import Split, random_holdout
from recbias_cli.datasets.loading import hold_out
from recbias_cli.messages import InputError, RecbiasError
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.studies.lists import candidate_pool, read_candidates
from recbias_cli.studies.workbench import Workbench


@dataclass(frozen=True, eq=False)
class Stage:
    fold: Fold
    pool: Pool  # the baseline's candidates

    def run(self, lists: Lists) -> Run:
        users = self.fold.tested_users
        return Run(self.fold, users, lists.items[users, : self.fold.protocol.top_n])


def model_stages(bench: Workbench, split: Split, algorithm: Algorithm, length: int) -> tuple[Stage, Stage]:
    """Validation is a holdout of the training part; for the test the model is fitted again on all of it."""
    stages = []
    for part in (hold_out(split.training_log(), bench.setup, "validation"), split):
        fold = bench.workload(part).fold()
        if not (made := bench.lists(fold.train, [algorithm], length)):
            raise RecbiasError(f"{algorithm.label} {bench.failures[algorithm.label]}")
        stages.append(Stage(fold, Pool(made[algorithm], fold.train, algorithm.model.predicts_ratings)))
    return stages[0], stages[1]


def file_stages(bench: Workbench, split: Split, given: Any, length: int) -> tuple[str, Stage, Stage]:
    """The model cannot be fitted again, so the held-out ratings are halved: one half for each stage."""
    recs, *others = read_candidates(bench, given)
    if others:
        raise InputError(f"mitigate takes one model's candidates, not also those of {others[0].name}")
    pool = candidate_pool(bench, recs, split.train(), length)
    held = split.test().under(recs.user_ids, recs.item_ids)
    listed = pool.filled[:, 0]
    if unlisted := np.count_nonzero(held.profile_sizes[~listed]):
        bench.note(f"Test users without candidates, who are not measured: {unlisted:,}")
    halves = random_holdout(held.select(listed[held.users]), 0.5, stream(bench.setup.seed, "halves"))
    validation, test = (Stage(Fold(pool.train, half, bench.protocol), pool) for half in (halves.train(), halves.test()))
    return recs.name, validation, test
