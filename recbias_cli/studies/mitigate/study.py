"""The best fix within an accuracy budget."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from recbias_cli.data.splits import HOLDOUT
from recbias_cli.messages import InputError, RecbiasError, unknown
from recbias_cli.metrics.evaluation import by_taste, evaluate, stacked
from recbias_cli.metrics.registry import METRICS, find_goal, list_metrics
from recbias_cli.metrics.run import Run
from recbias_cli.metrics.significance import margin_of_error
from recbias_cli.numerics import Array, ratio, stream
from recbias_cli.output.result import Chart, Table
from recbias_cli.parameters import Options, check_range, param
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.running.runner import Runner
from recbias_cli.settings import (
    MAX_LIST_LENGTH,
    ListSources,
    RecsOptions,
    Setup,
    ValidationOptions,
)
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import lists_frame, read_candidates
from recbias_cli.studies.common.preparation import Named, check_candidates, prepare
from recbias_cli.studies.common.sweep import pareto_best
from recbias_cli.studies.mitigate.findings import findings
from recbias_cli.studies.mitigate.frontier import Method, own_dial, reranking, sweep
from recbias_cli.studies.mitigate.setting import Fix
from recbias_cli.studies.mitigate.stages import Stage, file_stages, model_stages

MEASURED = list_metrics(tested=True)
MAIN = ["ndcg_all", "gini", "items_recommended", "tail_share", "avg_popularity"]


@dataclass(eq=False)
class MitigateOptions(Options):
    max_loss: float = param(0.02, "The share of ndcg_all that may be lost: 0.02 is 2%.", 0, metavar="SHARE")
    objective: str = param("gini", "The bias metric to improve.", metavar="METRIC")
    recs: ListSources | None = param(
        None,
        "Your model's scored candidates, in place of --algo. Needs --test.",
        metavar="PATH",
        repeatable=True,
        path=True,
    )
    method: Sequence[str] = param((), "Try only this re-ranker or parameter.", metavar="NAME", repeatable=True)
    candidates: int = param(100, "How many of each user's best items to choose from.", 2, MAX_LIST_LENGTH, "N")


@study(
    MitigateOptions,
    uses=[*TESTING, ValidationOptions, RecsOptions],
    refuses={"folds": "it uses one test part", "rerank": "--method names what to try"},
)
def mitigate(setup: Setup, options: MitigateOptions, runner: Runner) -> Draft:
    """Choose, on validation data, the fix with the best objective within an accuracy budget; then judge it.

    >>> result = mitigate(Setup("synthetic:users=50,items=40,ratings=600", "ease", relevant="any"), method=["discount"])
    >>> result["chosen"]["row"].tolist()
    ['baseline', 'chosen']
    """
    max_loss, objective, recs, candidates = options.max_loss, options.objective, options.recs, options.candidates
    check_range("max_loss (a share: 0.02 is 2%)", max_loss, 0, 0.999)
    if find_goal(objective).needs == "model" or objective == "ndcg_all":
        raise InputError(f"{objective} cannot be the objective; choose a bias metric, such as gini or tail_share")
    if recs is not None and (setup.algo or setup.test is None):
        raise InputError("--recs takes the place of --algo, and needs --test with ratings that the model has not seen")
    named = Named.parse(setup)
    loaded, workload = prepare(setup if setup.names_a_split else replace(setup, holdout=HOLDOUT))
    check_candidates(candidates, workload.protocol.top_n)
    fix, methods = Fix(top_n=workload.protocol.top_n), [reranking(name, candidates) for name in RERANKERS]
    if recs is None:
        algorithm, *others = named.to_run(runner, workload, ["bpr"])
        if others or algorithm.reranker:
            raise InputError("mitigate takes one algorithm, without a re-ranker")
        methods = _only([*methods, *filter(None, [own_dial(runner, algorithm)])], options.method)
        label, fix.rated = algorithm.label, algorithm.model.instance.predicts_ratings
        fix.algorithm = algorithm.model.spec if algorithm.model.build else None
        validation, test = model_stages(runner, workload, algorithm, candidates)
    else:
        methods = _only(methods, options.method)
        file, *more = read_candidates(recs, loaded.known(workload.split.data), setup.recs_columns, fix.top_n)
        if more:
            raise InputError(f"mitigate takes one model's candidates, not also those of {more[0].name}")
        label, (validation, test) = file.name, file_stages(workload, file, candidates)

    frontier = _frontier(methods, validation, max_loss, objective, setup.quiet)
    choice, lists, fixed = frontier[frontier["chosen"]].iloc[0], test.pool.lists, label
    for winner in (one for one in methods if one.name == choice["method"]):
        spec = winner.spec(choice["strength"])
        fix = replace(fix, algorithm=spec, refits=True) if winner.refits else replace(fix, rerank=spec)
        fixed = spec if winner.refits else f"{label}+{spec}"
        if not (made := winner.lists(test, [choice["strength"]])):
            raise RecbiasError(f"{spec} {runner.failures[spec]}")
        lists = made[choice["strength"]]
    runs = {"baseline": test.run(test.pool.lists), "chosen": test.run(lists)}
    described = {"baseline": (label, "none", np.nan), "chosen": (fixed, choice["method"], choice["strength"])}
    chosen, changes = _judged(runs, described, setup.seed)
    both = {"baseline": test.pool.lists, "chosen": lists}
    groups = stacked(
        {row: by_taste(test.fold, own.items, test.fold.tested_users, MEASURED) for row, own in both.items()}, "row"
    )

    tables = _tables(frontier, chosen, changes, groups, max_loss, objective)
    served = lists_frame(lists.top(fix.top_n), test.pool.history.user_ids, test.pool.history.item_ids)
    tables.append(Table("lists", "The lists with the fix", stacked({fixed: served}), printed=False))
    sentences = list(findings(label, fixed, changes, groups, max_loss, objective))
    return Draft(loaded, workload, tables, sentences, documents={"setting.json": fix.document()})


def _tables(
    frontier: pd.DataFrame,
    chosen: pd.DataFrame,
    changes: pd.DataFrame,
    groups: pd.DataFrame,
    max_loss: float,
    objective: str,
) -> list[Table]:
    main = list(dict.fromkeys(["ndcg_all", objective, *MAIN]))
    floor = (f"{max_loss:.1%} less nDCG", (1 - max_loss) * frontier["ndcg_all"][0])
    chart = Chart(
        objective,
        ["ndcg_all"],
        "method",
        ringed="chosen",
        limit=floor,
        closer=(1 - 3 * max(max_loss, 0.01)) * frontier["ndcg_all"][0],
    )
    return [
        Table(
            "frontier",
            "Every fix that was tried, on validation data (the chosen one ringed)",
            frontier,
            chart=chart,
            printed=False,
        ),
        Table(
            "methods",
            "Each method's best within the budget, on validation data",
            _best_of_each(frontier, objective),
            ["method", "strength", *main],
        ),
        Table("chosen", "The choice, on test data", chosen, ["row", "method", "strength", *main]),
        Table(
            "chosen_changes",
            "Relative changes on test data, with 95% intervals",
            changes.set_index("metric").loc[[*main, *(name for name in MEASURED if name not in main)]].reset_index(),
            rows_shown=len(main),
        ),
        Table(
            "chosen_groups",
            "By user group, on test data",
            groups,
            ["row", "group", "users", "ndcg_all", "avg_popularity", "tail_share"],
        ),
    ]


def _only(methods: list[Method], names: Sequence[str]) -> list[Method]:
    by_name = {method.name: method for method in methods}
    for name in names:
        if name not in by_name:
            raise unknown("method", name, by_name)
    return [method for method in methods if method.name in names or not names]


def _frontier(methods: list[Method], stage: Stage, max_loss: float, objective: str, quiet: bool) -> pd.DataFrame:
    baseline = evaluate(stage.run(stage.pool.lists), MEASURED).means
    if not baseline["ndcg_all"] > 0:
        raise InputError(
            "the lists hit no relevant validation item, so there is no accuracy to budget; try --relevant any"
        )
    if np.isnan(baseline[objective]):
        raise InputError(f"{objective} cannot be measured on this data; choose another --objective")
    rows: list[dict[str, Any]] = [{"method": "none", "strength": np.nan, **baseline}]
    floor = (1 - max_loss) * baseline["ndcg_all"]
    for method in tqdm(methods, unit="method", disable=quiet or None, delay=1, leave=False):
        rows += [
            {"method": method.name, "strength": one, **values} for one, values in sweep(method, stage, floor).items()
        ]
    frame = pd.DataFrame(rows)
    frame.insert(2, "loss", 1 - frame["ndcg_all"] / baseline["ndcg_all"])
    frame["within_budget"] = frame["ndcg_all"] >= floor
    frame["pareto"] = pareto_best(frame, ["ndcg_all", objective])
    merit = METRICS[objective].merit(frame[objective].to_numpy())
    helps = frame["within_budget"] & (merit > merit[0])
    frame["chosen"] = frame.index == (_best_first(frame[helps], objective).index[0] if helps.any() else 0)
    return frame


def _best_first(frame: pd.DataFrame, objective: str) -> pd.DataFrame:
    return frame.iloc[np.lexsort((frame["loss"], -METRICS[objective].merit(frame[objective].to_numpy())))]


def _best_of_each(frontier: pd.DataFrame, objective: str) -> pd.DataFrame:
    return _best_first(frontier[frontier["within_budget"]], objective).drop_duplicates("method", ignore_index=True)


def _judged(
    runs: dict[str, Run], described: dict[str, tuple[str, str, float]], seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both rows, and the change between them, each with 95% intervals over users."""

    def statistics(users: Array) -> Array:
        before, after = (
            np.array(list(evaluate(run.for_users(users), MEASURED).means.values())) for run in runs.values()
        )
        return np.array([before, after, ratio(after - before, np.abs(before))])

    count = len(runs["baseline"].users)
    values, margins = (statistics(np.arange(count)), margin_of_error(statistics, count, stream(seed, "jackknife")))
    low, high = values - margins, values + margins
    heads = pd.DataFrame([(row, *described[row]) for row in runs], columns=["row", "algorithm", "method", "strength"])
    numbers = [
        pd.DataFrame(part[:2], columns=list(MEASURED)).add_suffix(end)
        for part, end in ((values, ""), (low, "_low"), (high, "_high"))
    ]
    changes = {"metric": list(MEASURED), "baseline": values[0], "chosen": values[1], "change": values[2]}
    return pd.concat([heads, *numbers], axis=1), pd.DataFrame(changes | {"change_low": low[2], "change_high": high[2]})
