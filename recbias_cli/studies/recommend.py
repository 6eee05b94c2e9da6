"""The lists themselves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, counted
from recbias_cli.numerics import Array, stream
from recbias_cli.parameters import check_range
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import parse_reranker
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.lists import candidate_pool, lists_frame, read_candidates
from recbias_cli.studies.result import Result, Table
from recbias_cli.studies.setting import Fix
from recbias_cli.studies.workbench import Workbench

Made = Iterator[tuple[str, Lists, Ratings]]


@study
def recommend(
    setup: Setup,
    user: Sequence[str | int] = (),
    random_users: int = 0,
    recs: Any = None,
    setting: str | Path | Mapping[str, Any] | None = None,
) -> Result:
    """Everyone's lists, or with titles those of some users (Table 1).

    `recs` holds scored candidates to re-rank in place of an algorithm; `setting` is what `mitigate` chose.
    """
    check_range("random_users", random_users, 0, 1000)
    fix = None if setting is None else Fix.read(setting)
    if fix:
        if setup.rerank or (fix.refits and (recs is not None or setup.algo)):
            raise InputError(
                f"this setting is {fix.rerank or fix.algorithm}; it cannot be applied together with those options"
            )
        if recs is None and not (setup.algo or fix.algorithm):
            raise InputError("this setting re-ranks candidates: give them with --recs, or name an --algo")
        algo = setup.algo or (fix.algorithm if recs is None else ())
        setup = replace(setup, algo=algo, rerank=[fix.rerank] if fix.rerank else [], top_n=setup.top_n or fix.top_n)
    if recs is not None and (setup.algo or not (fix or setup.rerank)):
        raise InputError("--recs takes the place of --algo, and needs a --rerank or a --setting")
    if setup.folds:
        raise InputError("recommend makes one set of lists; in place of --folds use --holdout, or no split")
    bench = Workbench("recommend", setup, user=user, random_users=random_users, recs=recs, setting=setting)
    if fix and any(algorithm.reranker for algorithm in bench.named):
        raise InputError("--setting brings its own re-ranker; name the algorithm without one")
    if fix and fix.algorithm and (others := [one.label for one in bench.named if one.label != fix.algorithm]):
        bench.note(f"The setting was chosen for {fix.algorithm}; its budget need not hold for {others[0]}")
    train = bench.split().train() if setup.names_a_split else bench.data
    drawn = stream(setup.seed, "users").permutation(train.user_ids)[:random_users]
    wanted = np.array([*map(str, user), *drawn], dtype=object)
    if recs is None:
        _users(wanted, train)
    made = _from_models(bench, train, fix) if recs is None else _from_candidates(bench, train, recs, fix)
    frame = pd.concat(
        [lists_frame(label, lists, data, _users(wanted, data)) for label, lists, data in made], ignore_index=True
    )
    if len(wanted):
        shown = ["algorithm", *(["user"] if len(wanted) > 1 else []), "rank", "item", "popularity", "title"]
        return bench.result(
            [Table("table01_lists", f"Lists for user {', '.join(wanted)}", frame, shown, rows_shown=500)], []
        )
    finding = f"{counted(len(frame), 'recommendation')} for {counted(frame['user'].nunique(), 'user')}."
    return bench.result([Table("lists", "Everyone's lists", frame, rows_shown=10)], [finding])


def _users(ids: Array, data: Ratings) -> Array | None:
    found = positions(ids, data.user_ids)
    if (found < 0).any():
        raise InputError(f"the data has no user {ids[found < 0][0]!r}; its ids are like {data.user_ids[0]!r}")
    return found if len(ids) else None


def _from_models(bench: Workbench, train: Ratings, fix: Fix | None) -> Made:
    algorithms = bench.algorithms()
    if fix and fix.rerank:
        algorithms = [algorithm for algorithm in algorithms if algorithm.reranker]
    for algorithm, lists in bench.lists(train, algorithms).items():
        yield algorithm.label, lists, train


def _from_candidates(bench: Workbench, train: Ratings, given: Any, fix: Fix | None) -> Made:
    rerankers, n = {spec: parse_reranker(spec) for spec in bench.setup.rerank}, bench.protocol.top_n
    for reranker in rerankers.values():
        bench.check_candidates(reranker.candidates)
    length = max([n, *(reranker.candidates for reranker in rerankers.values())])
    for recs in read_candidates(bench, given, new_users=True):
        pool = candidate_pool(bench, recs, train, length, rated=bool(fix and fix.rated))
        if not rerankers:
            yield recs.name, pool.lists.top(n), pool.train
        for spec, reranker in rerankers.items():
            yield f"{recs.name}+{spec}", reranker.apply(pool, n).lists, pool.train
