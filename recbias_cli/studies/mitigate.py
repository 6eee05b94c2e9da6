"""The best fix within an accuracy budget."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from recbias_cli.datasets.loading import HOLDOUT
from recbias_cli.messages import InputError, RecbiasError, unknown
from recbias_cli.metrics.registry import METRICS, find_goal, list_metrics, summarise
from recbias_cli.metrics.run import Run
from recbias_cli.metrics.significance import margin_of_error
from recbias_cli.numerics import Array, ratio, stream
from recbias_cli.parameters import check_range
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.settings import MAX_LIST_LENGTH, Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import pareto_best
from recbias_cli.studies.frontier import Method, own_dial, reranking, sweep
from recbias_cli.studies.lists import by_group, lists_frame
from recbias_cli.studies.mitigate_findings import findings
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.setting import Fix
from recbias_cli.studies.stages import Stage, file_stages, model_stages
from recbias_cli.studies.workbench import Workbench

MEASURED = list_metrics(tested=True)
MAIN = ["ndcg_all", "gini", "items_recommended", "tail_share", "avg_popularity"]


@study
def mitigate(
    setup: Setup,
    max_loss: float = 0.02,
    objective: str = "gini",
    recs: Any = None,
    method: Sequence[str] = (),
    candidates: int = 100,
) -> Result:
    """Choose, on validation data, the countermeasure with the best `objective` that loses at most the
    share `max_loss` of ndcg_all; then judge it on test data.

    It works on the one algorithm in `setup` (by default bpr), or on the scored candidates in `recs`.
    """
    check_range("max_loss (a share: 0.02 is 2%)", max_loss, 0, 0.999)
    check_range("candidates", candidates, 2, MAX_LIST_LENGTH)
    if find_goal(objective).needs == "model" or objective == "ndcg_all":
        raise InputError(f"{objective} cannot be the objective; choose a bias metric, such as gini or tail_share")
    if setup.folds or setup.rerank:
        raise InputError("mitigate takes no --folds or --rerank: it uses one test part, and --method names what to try")
    if recs is not None and (setup.algo or setup.test is None):
        raise InputError("--recs takes the place of --algo, and needs --test with ratings that the model has not seen")
    options = {"max_loss": max_loss, "objective": objective, "recs": recs, "method": method, "candidates": candidates}
    bench = Workbench("mitigate", setup if setup.names_a_split else replace(setup, holdout=HOLDOUT), **options)
    bench.check_candidates(candidates)
    fix, methods = Fix(top_n=bench.protocol.top_n), [reranking(name, candidates) for name in RERANKERS]
    if recs is None:
        algorithm, *others = bench.algorithms(["bpr"])
        if others or algorithm.reranker:
            raise InputError("mitigate takes one algorithm, without a re-ranker")
        bench.checked([algorithm.reranked(methods[0].spec(0))])
        methods = _only([*methods, *filter(None, [own_dial(bench, algorithm)])], method)
        label, fix.algorithm, fix.rated = algorithm.label, algorithm.spec, algorithm.model.predicts_ratings
        validation, test = model_stages(bench, bench.split(), algorithm, candidates)
    else:
        methods = _only(methods, method)
        label, validation, test = file_stages(bench, bench.split(), recs, candidates)

    frontier = _frontier(bench, methods, validation, max_loss, objective)
    choice, lists, fixed = frontier[frontier["chosen"]].iloc[0], test.pool.lists, label
    for winner in (one for one in methods if one.name == choice["method"]):
        spec = winner.spec(choice["strength"])
        fix = replace(fix, algorithm=spec, refits=True) if winner.refits else replace(fix, rerank=spec)
        fixed = spec if winner.refits else f"{label}+{spec}"
        if not (made := winner.lists(test, [choice["strength"]])):
            raise RecbiasError(f"{spec} {bench.failures[spec]}")
        lists = made[choice["strength"]]
    runs = {"baseline": test.run(test.pool.lists), "chosen": test.run(lists)}
    described = {"baseline": (label, "none", np.nan), "chosen": (fixed, choice["method"], choice["strength"])}
    chosen, changes = _judged(runs, described, setup.seed)
    groups = pd.DataFrame([{"row": row, **values} for row, run in runs.items() for values in by_group(run, MEASURED)])

    tables = _tables(frontier, chosen, changes, groups, max_loss, objective)
    tables.append(
        Table("lists", "The lists with the fix", lists_frame(fixed, lists.top(fix.top_n), test.pool.train), ())
    )
    sentences = list(findings(label, fixed, changes, groups, max_loss, objective))
    return bench.result(tables, sentences, documents={"setting.json": fix.document()})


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
        Table("frontier", "Every fix that was tried, on validation data (the chosen one ringed)", frontier, (), chart),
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


def _frontier(bench: Workbench, methods: list[Method], stage: Stage, max_loss: float, objective: str) -> pd.DataFrame:
    baseline = summarise(stage.run(stage.pool.lists), MEASURED)
    if not baseline["ndcg_all"] > 0:
        raise InputError(
            "the lists hit no relevant validation item, so there is no accuracy to budget; try --relevant any"
        )
    if np.isnan(baseline[objective]):
        raise InputError(f"{objective} cannot be measured on this data; choose another --objective")
    rows: list[dict[str, Any]] = [{"method": "none", "strength": np.nan, **baseline}]
    floor = (1 - max_loss) * baseline["ndcg_all"]
    for method in tqdm(methods, unit="method", disable=bench.setup.quiet or None, delay=1, leave=False):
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
        before, after = (np.array(list(summarise(run.of(users), MEASURED).values())) for run in runs.values())
        return np.array([before, after, ratio(after - before, np.abs(before))])

    count = len(runs["baseline"].users)
    values, margins = (statistics(np.arange(count)), margin_of_error(statistics, count, stream(seed, "jackknife")))
    low, high = values - margins, values + margins
    heads = pd.DataFrame([(row, *described[row]) for row in runs], columns=["row", "algorithm", "method", "strength"])
    numbers = [
        pd.DataFrame(part[:2], columns=MEASURED).add_suffix(end)
        for part, end in ((values, ""), (low, "_low"), (high, "_high"))
    ]
    changes = {"metric": MEASURED, "baseline": values[0], "chosen": values[1], "change": values[2]}
    return pd.concat([heads, *numbers], axis=1), pd.DataFrame(changes | {"change_low": low[2], "change_high": high[2]})
