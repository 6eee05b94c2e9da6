"""The lists themselves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted, log
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.numerics import Array, stream
from recbias_cli.output.result import Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking.base import Training
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.reading.recs import Recs
from recbias_cli.running.pipeline import rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import (
    AlgorithmOptions,
    DataOptions,
    ListSources,
    RecsOptions,
    RunningOptions,
    Setup,
    SplitOptions,
)
from recbias_cli.studies.common.declaration import Draft, study
from recbias_cli.studies.common.lists import candidate_pool, lists_frame, read_candidates
from recbias_cli.studies.common.preparation import Named, check_candidates, prepare
from recbias_cli.studies.mitigate.setting import Fix

Made = Iterator[tuple[str, Lists, Ratings]]


@dataclass(eq=False)
class RecommendOptions(Options):
    user: Sequence[str | int] = param((), "Show this user's lists, with titles.", metavar="ID", repeatable=True)
    random_users: int = param(0, "The same for N users drawn at random.", 0, 1000, "N")
    recs: ListSources | None = param(
        None, "Scored candidates to re-rank, in place of --algo.", metavar="[NAME=]PATH", repeatable=True, path=True
    )
    setting: str | Path | Mapping[str, object] | None = param(
        None, "Apply the setting.json that mitigate wrote.", metavar="PATH", path=True
    )


@study(
    RecommendOptions,
    uses=[DataOptions, RecsOptions, AlgorithmOptions, SplitOptions, RunningOptions],
    refuses={"folds": "it makes one set of lists; use --holdout, or no split"},
)
def recommend(setup: Setup, options: RecommendOptions, runner: Runner) -> Draft:
    """Everyone's lists, or with titles those of some users (Table 1).

    It learns from all the data, or from the training part if a split is given.

    >>> len(recommend(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank", top_n=2))["lists"])
    100
    """
    fix, recs = None if options.setting is None else Fix.read(options.setting), options.recs
    if fix:
        if setup.rerank or (fix.refits and (recs is not None or setup.algo)):
            raise InputError(
                f"this setting is {fix.rerank or fix.algorithm}; it cannot be applied together with those options"
            )
        if recs is None and not (setup.algo or fix.algorithm):
            raise InputError("this setting re-ranks candidates: give them with --recs, or name an --algo")
        algo = setup.algo or (fix.algorithm if recs is None else None) or ()
        setup = replace(setup, algo=algo, rerank=[fix.rerank] if fix.rerank else [], top_n=setup.top_n or fix.top_n)
    if recs is not None and (setup.algo or not (fix or setup.rerank)):
        raise InputError("--recs takes the place of --algo, and needs a --rerank or a --setting")
    named = Named.parse(setup)
    if fix and any(algorithm.reranker for algorithm in named.algorithms):
        raise InputError("--setting brings its own re-ranker; name the algorithm without one")
    if fix and fix.algorithm and (others := [one.label for one in named.algorithms if one.label != fix.algorithm]):
        log.warning(f"The setting was chosen for {fix.algorithm}; its budget need not hold for {others[0]}")
    loaded, workload = prepare(setup, tested=False)
    user_ids = workload.split.data.user_ids
    drawn = stream(setup.seed, "users").permutation(user_ids)[: options.random_users]
    wanted = np.array([*map(str, options.user), *drawn], dtype=object)
    if recs is None:
        _find_users(wanted, user_ids)
        made = _from_models(runner, workload, named, fix)
    else:
        known = replace(loaded.known(workload.split.data), new_users=True)
        files = read_candidates(recs, known, setup.recs_columns, workload.protocol.top_n)
        made = _from_candidates(workload, files, named, fix)
    frame = stacked({label: _frame(lists, data, wanted) for label, lists, data in made})
    if len(wanted):
        shown = ["algorithm", *(["user"] if len(wanted) > 1 else []), "rank", "item", "popularity", "title"]
        table = Table("table01_lists", f"Lists for user {', '.join(wanted)}", frame, shown, rows_shown=500)
        return Draft(loaded, workload, [table], [])
    finding = f"{counted(len(frame), 'recommendation')} for {counted(frame['user'].nunique(), 'user')}."
    return Draft(loaded, workload, [Table("lists", "Everyone's lists", frame, rows_shown=10)], [finding])


def _find_users(ids: Array, among: Array) -> Array:
    found = positions(ids, among)
    if (found < 0).any():
        raise InputError(f"the data has no user {ids[found < 0][0]!r}; its ids are like {among[0]!r}")
    return found


def _frame(lists: Lists, data: Ratings, wanted: Array) -> pd.DataFrame:
    """Everyone's lists or, with titles, those of the wanted users."""
    if not len(wanted):
        return lists_frame(lists, data.user_ids, data.item_ids)
    users = _find_users(wanted, data.user_ids)
    own = Lists(lists.items[users], lists.scores[users])
    items = own.items[own.items != EMPTY]
    titles = "" if data.titles is None else data.titles[items]
    return lists_frame(own, wanted, data.item_ids).assign(title=titles, popularity=data.popularity[items])


def _from_models(runner: Runner, workload: Workload, named: Named, fix: Fix | None) -> Made:
    algorithms = named.to_run(runner, workload)
    if fix and fix.rerank:
        algorithms = [algorithm for algorithm in algorithms if algorithm.reranker]
    for ranked in rank_once(runner, workload, algorithms):
        yield ranked.algorithm.label, ranked.lists, ranked.fold.train


def _from_candidates(workload: Workload, files: list[Recs], named: Named, fix: Fix | None) -> Made:
    n = workload.protocol.top_n
    for reranker in named.rerankers:
        check_candidates(reranker.instance.candidates, n)
    depth = max([n, *(reranker.instance.candidates for reranker in named.rerankers)])
    for recs in files:
        pool = candidate_pool(recs, workload.split.train(), depth, rated=bool(fix and fix.rated))
        if not named.rerankers:
            yield recs.name, pool.lists.top(n), pool.history
        for reranker in named.rerankers:
            fitted = reranker.instance.fit(Training(pool, n, stream(workload.seed, "re-ranker", 0, 0)))
            yield f"{recs.name}+{reranker.spec}", fitted.rerank(pool, n), pool.history
