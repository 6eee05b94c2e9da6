"""Bring what a fix knows about the items up to date. Its form and strength stay as they were chosen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.data.dates import ticks_per_second
from recbias_cli.data.groupings import group_by
from recbias_cli.data.ratings import Ratings
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError, counted
from recbias_cli.numerics import ratio
from recbias_cli.output.table import Table
from recbias_cli.parameters import Options, configure, param
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.floors import Floors
from recbias_cli.ranking.ranker import exposure_of
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.running.fixes import Fix, Setting, apply_to_many, as_document, setting_of, training_for
from recbias_cli.running.pipeline import candidates_of, pool_of
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.serving import VERSION
from recbias_cli.settings import DataOptions, ListSources, RunningOptions, Setup
from recbias_cli.studies.common.declaration import Draft, study
from recbias_cli.studies.common.lists import candidate_pool, read_one_models_candidates, replaced_share
from recbias_cli.studies.common.portable import is_portable, portable_files
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare
from recbias_cli.studies.common.showings import fit_floors, floors_in, parse_floors

MOST_NEWER = 0.5  # interactions since the choice, as a share of those at the choice
MOST_DRIFT = 0.1  # in the share of the model's picks that the fix replaces
FEWEST_USERS = 0.5  # with candidates, as a share of those that the fix was judged on
SHOWN = ["chosen_on", "refreshed_on", "newer_interactions", "new_items", "places_changed", "mitigate_again"]


@dataclass(eq=False)
class RefreshOptions(Options):
    setting: str | Path | Mapping[str, object] | None = param(
        None, "The setting.json of mitigate, or of an earlier refresh.", metavar="SETTING", path=True, positional=True
    )
    recs: ListSources | None = param(
        None, "Today's scored candidates; by default from the setting's algorithm.", metavar="[NAME=]PATH", path=True
    )


@study(RefreshOptions, uses=[DataOptions, "recs_columns", RunningOptions])
def refresh(setup: Setup, options: RefreshOptions, runner: Runner) -> Draft:
    """Bring a fix's popularity, trends, neighbours and weights up to date, without test data or a new search.

    SETTING is the setting.json of mitigate, or of an earlier refresh. The findings say when to run mitigate again.

    >>> from recbias_cli import api
    >>> data = "synthetic:users=200,items=150,ratings=6000"
    >>> setting = api.mitigate(Setup(data, "ease"), max_loss=0.2).documents["setting.json"]
    >>> refresh(Setup(data), setting)["refresh"]["places_changed"].tolist()
    [0.0]
    """
    old = _refreshable(options)
    seen = "keep" if old.recipe.seen == "keep" else setup.seen
    algo = old.recipe.algorithm if options.recs is None and old.recipe.algorithm else ()
    setup = replace(setup, seen=seen, head=old.recipe.head, top_n=old.top_n, algo=algo)
    loaded, workload = prepare(setup, tested=False)
    pool = _candidates(old, setup, options, runner, loaded, workload)
    setting = _refitted(old, pool, loaded, workload.seed) | {"chosen": old.setting["chosen"]}
    new = Fix.load(setting)
    moved = _moved(old, new, pool)
    tables = [Table("refresh", "How far things have moved", pd.DataFrame([moved]), SHOWN)]
    documents = {"setting.json": as_document(setting)}
    if is_portable(setting):
        factors, sql = portable_files(new)
        tables += factors
        documents |= sql
    findings = list(_findings(moved))
    if not old.changes_lists:
        findings = ["This setting re-ranks nothing, so it has nothing to bring up to date."]
    return Draft(loaded, workload, tables, findings, documents=documents)


def _refreshable(options: RefreshOptions) -> Fix:
    if options.setting is None:
        raise InputError("refresh needs the setting.json that mitigate wrote")
    fix = Fix.load(options.setting)
    if fix.setting["version"] < VERSION:
        raise InputError(f"a setting of version {fix.setting['version']} cannot be refreshed; run mitigate again")
    if not fix.is_fitted:
        raise InputError("this setting names a plug-in, and holds nothing that it has learnt; fit that class again")
    if options.recs is None and fix.recipe.algorithm is None:
        raise InputError("this setting re-ranks candidates: give today's with --recs")
    if not _says_what_it_was_chosen_on(fix):
        raise InputError("the setting is damaged (it does not say what it was chosen on); run mitigate again")
    if fix.setting["chosen"].get("rejected"):
        raise InputError(
            "this fix overran its budget, and mitigate said not to ship it; refresh the one that you serve"
        )
    return fix


def _says_what_it_was_chosen_on(fix: Fix) -> bool:
    chosen = fix.setting.get("chosen")
    if not isinstance(chosen, dict) or (fix.floors and not fix.recipe.min_showings):
        return False
    numbers = [chosen.get(key) for key in ("interactions", "replaced", "users")]
    if not all(isinstance(number, int | float) and number >= 0 for number in numbers):
        return False
    return isinstance(chosen.get("latest", ""), float | None) and isinstance(chosen.get("date", 0), str | None)


def _candidates(
    fix: Fix, setup: Setup, options: RefreshOptions, runner: Runner, loaded: Loaded, workload: Workload
) -> Pool:
    if options.recs is None:
        [algorithm] = NamedAlgorithms.parse(setup).to_run(runner, workload)
        if (found := candidates_of(runner, workload, algorithm, fix.candidates)) is None:
            raise runner.error()
        return pool_of(algorithm, found, workload.fold()).top(fix.candidates)
    known = replace(loaded.known(workload.split.data), new_users=True)
    shortest = fix.top_n if fix.changes_lists else 0
    recs = read_one_models_candidates(options.recs, known, setup.recs_columns, shortest, "refresh")
    pool = candidate_pool(recs, workload.split.train(), fix.candidates, fix.recipe.rated)
    listed = np.count_nonzero(pool.sizes)
    expected = fix.setting["chosen"]["users"]
    if fix.changes_lists and listed < FEWEST_USERS * expected:
        raise InputError(
            f"{recs.source} has candidates for {counted(int(listed), 'user')}, but the fix was chosen for "
            f"{expected:,.0f}; give everyone's candidates"
        )
    return pool


def _refitted(old: Fix, pool: Pool, loaded: Loaded, seed: int) -> Setting:
    recipe = old.recipe
    fitted = None
    if recipe.rerank:
        name = recipe.rerank.partition(":")[0]
        reranker = configure(RERANKERS[name], name, old.parameters)
        weighed = group_by(loaded.dataset, recipe.weighed) if recipe.weighed else None
        fitted = reranker.fit(training_for(recipe, pool, seed, weighed, earlier=old.learnt))
    return setting_of(recipe, pool.history, fitted, _floors(old, pool, loaded))


def _floors(old: Fix, pool: Pool, loaded: Loaded) -> Floors | None:
    """If the budget afforded only the easiest, then as many of them again."""
    if old.floors is None:
        return None
    wanted = floors_in(loaded.dataset, parse_floors(old.recipe.min_showings))
    floors = fit_floors(wanted, pool, old.top_n - old.keep_top)
    afforded = old.setting["chosen"].get("floors")
    return floors.easiest(afforded) if isinstance(afforded, int) else floors


def _moved(old: Fix, new: Fix, pool: Pool) -> dict[str, Any]:
    train = pool.history
    n = old.top_n
    chosen = old.setting["chosen"]
    unfixed = pool.lists.top(n)
    before = apply_to_many(old, pool, n)
    after = apply_to_many(new, pool, n)
    was_known = (
        old.learnt["is_known"][old.numbered(train.item_ids.tolist())] if old.changes_lists else train.popularity > 0
    )
    is_new = (train.popularity > 0) & ~was_known
    showings = exposure_of(unfixed.items, train.n_items)
    moved = {
        "chosen_on": chosen["date"],
        "refreshed_on": new.setting["data"]["date"],
        "newer_interactions": _newer(train, chosen) / max(1, chosen["interactions"]),
        "new_items": int(is_new.sum()),
        "new_items_share": float(ratio(showings[is_new].sum(), showings.sum())),
        "places_changed": replaced_share(before, after, train.n_items),
        "replaced_at_choice": chosen["replaced"],
        "replaced": replaced_share(unfixed, after, train.n_items) if new.changes_lists else 0.0,
    }
    return moved | {"mitigate_again": bool(list(_reasons(moved)))}


def _newer(train: Ratings, chosen: Mapping[str, Any]) -> int:
    """Without times, the log's growth."""
    if train.times is None or chosen["latest"] is None:
        return int(max(0, len(train) - chosen["interactions"]))
    ticks = (ticks_per_second(train.times.max()) or 1) / (ticks_per_second(chosen["latest"]) or 1)
    if train.times.max() < chosen["latest"] * ticks:
        raise InputError("the log ends before the one that the fix was chosen on, or its times are of another kind")
    return int(np.count_nonzero(train.times > chosen["latest"] * ticks))


def _reasons(moved: Mapping[str, Any]) -> Iterator[str]:
    if moved["newer_interactions"] > MOST_NEWER:
        yield f"the log has gained more than {MOST_NEWER:.0%} since the choice"
    if abs(moved["replaced"] - moved["replaced_at_choice"]) > MOST_DRIFT:
        yield f"the share of the picks that the fix replaces has moved by more than {100 * MOST_DRIFT:.0f} points"


def _findings(moved: Mapping[str, Any]) -> Iterator[str]:
    if moved["mitigate_again"]:
        yield f"Run mitigate again, since the budget may no longer hold: {', and '.join(_reasons(moved))}."
    yield (
        f"The refresh changes {moved['places_changed']:.1%} of the picks. The fix now knows "
        f"{counted(moved['new_items'], 'more item')}, with {moved['new_items_share']:.1%} of the model's picks."
    )
    yield (
        f"Since the choice the log has gained {moved['newer_interactions']:.1%}. The fix replaces "
        f"{moved['replaced']:.0%} of the model's picks, and replaced {moved['replaced_at_choice']:.0%} then."
    )
    if not moved["mitigate_again"]:
        yield (
            f"There is no need to run mitigate again until the log has gained {MOST_NEWER:.0%}, that share has moved "
            f"by {100 * MOST_DRIFT:.0f} points, or you change the model."
        )
