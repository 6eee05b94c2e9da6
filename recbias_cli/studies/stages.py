"""The two stages of `mitigate`: a fix is chosen on validation data, then judged on test data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recbias_cli.data.loading import hold_out
from recbias_cli.data.splits import Split, random_holdout, unsplit
from recbias_cli.messages import InputError, RecbiasError
from recbias_cli.metrics.run import Fold, Run
from recbias_cli.numerics import stream
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.tasks import Workload
from recbias_cli.studies.lists import candidate_pool, read_candidates
from recbias_cli.studies.workbench import Workbench


@dataclass(frozen=True, eq=False)
class Stage:
    fold: Fold
    pool: Pool  # the baseline's candidates

    def run(self, lists: Lists) -> Run:
        users = self.fold.tested_users
        return Run(self.fold, users, lists.items[users, : self.fold.protocol.top_n])


def fitted_pools(bench: Workbench, fold: Fold, algorithms: Sequence[Algorithm], length: int) -> dict[Algorithm, Pool]:
    """The candidates of each algorithm that can be fitted on the fold's training part."""
    workload = Workload(unsplit(fold.train), replace(bench.protocol, top_n=length), bench.setup.seed)
    return {
        algorithm: Pool(Lists(entry["items"], entry["scores"]), fold.train, algorithm.model.predicts_ratings)
        for algorithm, [entry] in bench.evaluate(workload, algorithms).items()
    }


def model_stages(bench: Workbench, split: Split, algorithm: Algorithm, length: int) -> tuple[Stage, Stage]:
    """Validation is a holdout of the training part; for the test the model is fitted again on all of it."""
    stages = []
    for part in (hold_out(split.train(), bench.setup, "validation"), split):
        fold = bench.workload(part).fold()
        if not (pools := fitted_pools(bench, fold, [algorithm], length)):
            raise RecbiasError(f"{algorithm.label} {bench.failures[algorithm.label]}")
        stages.append(Stage(fold, pools[algorithm]))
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
