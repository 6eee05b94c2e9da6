"""The lists themselves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from recbias_cli.data.ratings import Ratings, positions
from recbias_cli.messages import InputError, ModelError, RecbiasError, counted, log
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.numerics import Array, stream
from recbias_cli.output.table import Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking.base import Pool, Reranker
from recbias_cli.ranking.ranker import EMPTY, Lists
from recbias_cli.ranking.turns import in_turns
from recbias_cli.reading.recs import FileLists
from recbias_cli.running.algorithms import Part
from recbias_cli.running.fixes import Fix, Recipe, apply_to_many, laid_out, training_for
from recbias_cli.running.pipeline import candidates_of, pool_of, rank_once
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import (
    AlgorithmOptions,
    DataOptions,
    ListSources,
    RunningOptions,
    Setup,
    SplitOptions,
)
from recbias_cli.studies.common.declaration import Draft, study
from recbias_cli.studies.common.lists import candidate_pool, lists_frame, read_candidates
from recbias_cli.studies.common.preparation import NamedAlgorithms, check_candidates, prepare

NEARLY_EVERYONE = 0.9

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
    uses=[DataOptions, "recs_columns", AlgorithmOptions, SplitOptions, RunningOptions],
    refuses={"folds": "it makes one set of lists; use --holdout, or no split"},
)
def recommend(setup: Setup, options: RecommendOptions, runner: Runner) -> Draft:
    """Everyone's lists, or with titles those of some users (Table 1).

    It learns from all the data, or from the training part if a split is given.

    >>> len(recommend(Setup("synthetic:users=50,items=40,ratings=600", "pop-rank", top_n=2))["lists"])
    100
    """
    fix = None if options.setting is None else Fix.load(options.setting)
    recs = options.recs
    if fix:
        setup = _under(fix.recipe, setup, has_recs=recs is not None)
    if recs is not None and (setup.algo or not (fix or setup.rerank)):
        raise InputError("--recs takes the place of --algo, and needs a --rerank or a --setting")
    named = NamedAlgorithms.parse(setup)
    if fix:
        _check_algorithms(fix.recipe, named)
    loaded, workload = prepare(setup, tested=False)
    user_ids = workload.split.data.user_ids
    drawn = stream(setup.seed, "users").permutation(user_ids)[: options.random_users]
    wanted = np.array([*map(str, options.user), *drawn], dtype=object)
    if recs is None:
        _find_users(wanted, user_ids)
        made = _from_models(runner, workload, named, fix)
    else:
        known = replace(loaded.known(workload.split.data), new_users=True)
        # A fitted fix takes any batch, however short its pools are.
        files = read_candidates(
            recs, known, setup.recs_columns, 0 if fix and fix.is_fitted else workload.protocol.top_n
        )
        made = _from_candidates(workload, files, named, fix)
    frame = stacked({label: _frame(lists, data, wanted) for label, lists, data in made})
    if len(wanted):
        shown = ["algorithm", *(["user"] if len(wanted) > 1 else []), "rank", "item", "popularity", "title"]
        table = Table("table01_lists", f"Lists for user {', '.join(wanted)}", frame, shown, rows_shown=500)
        return Draft(loaded, workload, [table], [])
    finding = f"{counted(len(frame), 'recommendation')} for {counted(frame['user'].nunique(), 'user')}."
    return Draft(loaded, workload, [Table("lists", "Everyone's lists", frame, rows_shown=10)], [finding])


def _under(recipe: Recipe, setup: Setup, has_recs: bool) -> Setup:
    """With the setting's algorithm, re-ranker and list length, and with seen items if it had them."""
    if setup.rerank or (recipe.refits and (has_recs or setup.algo)):
        raise InputError(
            f"this setting is {recipe.rerank or recipe.algorithm}; it cannot be applied together with those options"
        )
    if not (has_recs or setup.algo or recipe.algorithm):
        raise InputError("this setting re-ranks candidates: give them with --recs, or name an --algo")
    algo = () if has_recs and not setup.algo else setup.algo or recipe.algorithm or ()
    setup = replace(setup, seen="keep") if recipe.seen == "keep" else setup
    return replace(setup, algo=algo, rerank=[recipe.rerank] if recipe.rerank else [], top_n=setup.top_n or recipe.top_n)


def _check_algorithms(recipe: Recipe, named: NamedAlgorithms) -> None:
    if any(algorithm.reranker for algorithm in named.algorithms):
        raise InputError("--setting brings its own re-ranker; name the algorithm without one")
    others = [one.label for one in named.algorithms if one.model.spec != recipe.algorithm]
    if recipe.algorithm and others:
        log.warning(f"The setting was chosen for {recipe.algorithm}; its budget need not hold for {others[0]}")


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
    of_users = Lists(lists.items[users], lists.scores[users])
    items = of_users.items[of_users.items != EMPTY]
    titles = "" if data.titles is None else data.titles[items]
    return lists_frame(of_users, wanted, data.item_ids).assign(title=titles, popularity=data.popularity[items])


def _from_models(runner: Runner, workload: Workload, named: NamedAlgorithms, fix: Fix | None) -> Made:
    algorithms = named.to_run(runner, workload)
    n = workload.protocol.top_n
    if fix and fix.recipe.rerank:
        algorithms = [algorithm for algorithm in algorithms if algorithm.reranker]
    if fix is None:
        for ranked in rank_once(runner, workload, algorithms):
            yield ranked.algorithm.label, ranked.lists, ranked.fold.train
        return
    for algorithm in algorithms:
        if candidates := candidates_of(runner, workload, algorithm, max(algorithm.depth(n), fix.candidates)):
            pool = pool_of(algorithm, candidates, workload.fold())
            if algorithm.reranker and not fix.is_fitted:
                yield algorithm.label, _reranked(algorithm.reranker, fix, pool, workload), pool.history
            else:
                yield algorithm.label, apply_to_many(fix, pool, n), pool.history
    runner.survivors(algorithms)


def _from_candidates(workload: Workload, files: list[FileLists], named: NamedAlgorithms, fix: Fix | None) -> Made:
    n = workload.protocol.top_n
    train = workload.split.train()
    for reranker in named.rerankers:
        check_candidates(reranker.instance.candidates, n)
    depth = max([n, fix.candidates if fix else n, *(reranker.instance.candidates for reranker in named.rerankers)])
    for recs in files:
        pool = candidate_pool(recs, train, depth, rated=bool(fix and fix.recipe.rated))
        if fix and fix.is_fitted:
            yield "+".join(filter(None, [recs.name, fix.recipe.rerank])), apply_to_many(fix, pool, n), pool.history
            continue
        for reranker in named.rerankers:
            if reranker.instance.uses_everyone:
                _check_is_everyone(pool, reranker.name, recs.source)
            lists = _reranked(reranker, fix, pool, workload)
            yield f"{recs.name}+{reranker.spec}", lists, pool.history


def _reranked(reranker: Part[Reranker], fix: Fix | None, pool: Pool, workload: Workload) -> Lists:
    """By a re-ranker that is fitted here, since no setting holds what it has learnt."""
    n = workload.protocol.top_n
    recipe = fix.recipe if fix else Recipe()
    if fix and fix.is_version_1:  # which read scores in single precision
        pool = replace(pool, lists=Lists(pool.lists.items, pool.lists.scores.astype(np.float32)))
        if reranker.name == "exposure":
            return in_turns(pool.top(reranker.instance.candidates), reranker.value_of("strength"), n)
    training = training_for(replace(recipe, top_n=n), pool, workload.seed)
    try:
        fitted = reranker.instance.fit(training)
        return laid_out(partial(fitted.choose, training.pool), pool, n, recipe, reranker.instance.nests)
    except ModelError as error:
        raise RecbiasError(f"{reranker.spec} {error}") from None


def _check_is_everyone(pool: Pool, reranker: str, source: str) -> None:
    known = pool.history.profile_sizes > 0
    listed = np.count_nonzero(pool.sizes[known])
    if listed < NEARLY_EVERYONE * known.sum():
        raise InputError(
            f"{reranker} would set its penalties or weights by the {listed:,} of {known.sum():,} users in {source}, "
            "so their lists would depend on that batch. Run mitigate again: its setting.json holds them, and "
            "applies to any batch. Or give everyone's candidates"
        )
