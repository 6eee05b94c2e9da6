"""Choose a fix on validation data, judge it on test data, and write it out for serving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recbias_cli.data.splits import HOLDOUT
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError, log
from recbias_cli.metrics.evaluation import stacked, taste_groups
from recbias_cli.metrics.intervals import changes_table
from recbias_cli.metrics.registry import Metric, find_goal, list_metrics
from recbias_cli.numerics import Array, mean_of
from recbias_cli.output.result import Chart, Table
from recbias_cli.parameters import Options, param
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.serving import Fix, Recipe, as_document
from recbias_cli.settings import MAX_LIST_LENGTH, ListSources, RecsOptions, Setup, ValidationOptions
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import lists_frame, read_candidates
from recbias_cli.studies.common.preparation import Named, check_candidates, prepare
from recbias_cli.studies.mitigate.budget import FEWEST_USERS, Budget
from recbias_cli.studies.mitigate.findings import Outcome
from recbias_cli.studies.mitigate.frontier import Frontier, Point, explore
from recbias_cli.studies.mitigate.methods import Applied, ByWorth, choose_methods
from recbias_cli.studies.mitigate.stages import Stage, Stages, file_stages, model_stages

MAIN = ["gini", "items_recommended", "tail_share", "avg_popularity", "tail_recall"]
ACCURACIES = ("ndcg_all", "precision_all", "recall_all", "f1_all", "mrr", "head_recall", "tail_recall")
DEPTHS, MOST_CANDIDATES = (100, 500), 30_000_000  # by default: for each user, and in all


@dataclass(eq=False)
class MitigateOptions(Options):
    max_loss: float = param(0.02, "The share of accuracy that may be lost: 0.02 is 2%.", low=0, metavar="SHARE")
    objective: str = param("gini", "The bias metric to improve.", metavar="METRIC")
    recs: ListSources | None = param(
        None,
        "Your model's scored candidates, in place of --algo. Needs --test.",
        metavar="[NAME=]PATH",
        path=True,
    )
    method: Sequence[str] = param((), "Try only this re-ranker or parameter.", metavar="NAME", repeatable=True)
    candidates: int | None = param(
        None, "How many of each user's best items to choose from; by default up to 500.", 2, MAX_LIST_LENGTH, "N"
    )
    max_group_loss: float | None = param(
        None, "The share that any group of users may lose; by default twice --max-loss.", low=0, metavar="SHARE"
    )
    accuracy: str = param("ndcg_all", "The accuracy metric that is budgeted.", metavar="METRIC")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_loss >= 1 or (self.max_group_loss or 0) > 1:
            raise InputError("a loss is a share under 1: 0.02 is 2%")
        if self.accuracy not in ACCURACIES:
            raise InputError(f"--accuracy must be one of {', '.join(ACCURACIES)}, not {self.accuracy!r}")

    @property
    def group_limit(self) -> float:
        return 2 * self.max_loss if self.max_group_loss is None else self.max_group_loss


@study(
    MitigateOptions,
    uses=[*TESTING, ValidationOptions, RecsOptions],
    refuses={"folds": "it uses one test part", "rerank": "--method names what to try"},
)
def mitigate(setup: Setup, options: MitigateOptions, runner: Runner) -> Draft:
    """Find the fix with the best objective that keeps an accuracy budget, and write it out for serving.

    It is chosen on validation data and judged on test data. It works on one algorithm (by default bpr), or on the
    scored candidates of your own model.

    >>> result = mitigate(Setup("synthetic:users=200,items=150,ratings=6000", "ease"), method=["discount"])
    >>> result["chosen"]["row"].tolist()
    ['baseline', 'chosen']
    """
    if find_goal(options.objective).needs == "model" or options.objective == options.accuracy:
        raise InputError(
            f"{options.objective} cannot be the objective; choose a bias metric, such as gini or tail_share"
        )
    if options.recs is not None and (setup.algo or setup.test is None):
        raise InputError("--recs takes the place of --algo, and needs --test with ratings that the model has not seen")
    named = Named.parse(setup)
    loaded, workload = prepare(
        setup if setup.names_a_split else replace(setup, holdout=HOLDOUT), refits=options.recs is None
    )
    algorithm = None if options.recs is not None else _the_algorithm(named, runner, workload)
    n, metrics = workload.protocol.top_n, list_metrics(tested=True)
    depth = options.candidates or max(2 * n, int(np.clip(MOST_CANDIDATES // workload.split.data.n_users, *DEPTHS)))
    check_candidates(depth, n)
    choose_methods(options.method, options.objective, depth, n, runner, algorithm)  # a slip should cost no wait
    stages = _stages(setup, options, runner, loaded, workload, algorithm, depth)
    depth = min(depth, max(n + 1, int(stages.serving.pool.sizes.max())))

    budget = _budget(stages, options)
    if np.isnan(stages.validation.means(stages.validation.pool.lists, metrics)[options.objective]):
        raise InputError(f"{options.objective} cannot be measured on this data; choose another --objective")
    methods = choose_methods(options.method, options.objective, depth, n, runner, algorithm)
    frontier = explore(methods, budget, metrics, options.objective, setup.quiet)
    point = frontier.chosen
    tested = _applied(point, stages.test, stages)
    served = tested if stages.serving is stages.test else _applied(point, stages.serving, stages)
    outcome = _judged(stages, point, tested, options, metrics)

    history = served.pool.history
    lists = stacked({outcome.fixed: lists_frame(served.lists(n), history.user_ids, history.item_ids)})
    tables = [*_tables(frontier, outcome, options), Table("lists", "The lists with the fix", lists, printed=False)]
    model = (served.algorithm or algorithm).model if algorithm else None
    recipe = Recipe(
        model.spec if model and model.build else None,
        served.reranker.spec if served.reranker else None,
        served.algorithm is not None,
        served.pool.rated,
        n,
    )
    documents = {"setting.json": as_document(Fix(recipe, history.item_ids, served.fitted))}
    findings = list(outcome.findings(more_relevant=workload.protocol.relevant is not None))
    return Draft(loaded, workload, tables, findings, outcome.breaches, documents)


def _the_algorithm(named: Named, runner: Runner, workload: Workload) -> Algorithm:
    algorithm, *others = named.to_run(runner, workload, ["bpr"])
    if others or algorithm.reranker:
        raise InputError("mitigate takes one algorithm, without a re-ranker")
    return algorithm


def _stages(
    setup: Setup,
    options: MitigateOptions,
    runner: Runner,
    loaded: Loaded,
    workload: Workload,
    algorithm: Algorithm | None,
    depth: int,
) -> Stages:
    if algorithm:
        # A test part that recbias held out belongs to the users' histories, so served lists must not repeat it.
        return model_stages(
            runner, workload, algorithm, depth, loaded.dataset.interactions if setup.test is None else None
        )
    assert options.recs is not None
    known = loaded.known(workload.split.data)
    recs, *others = read_candidates(options.recs, known, setup.recs_columns, workload.protocol.top_n)
    if others:
        raise InputError(f"mitigate takes one model's candidates, not also those of {others[0].name}")
    runner.descriptions[recs.name] = {"file": recs.source}
    return file_stages(workload, recs, depth)


def _budget(stages: Stages, options: MitigateOptions) -> Budget:
    stage = stages.validation
    groups = taste_groups(stage.fold, stage.users)
    budget = Budget(stage, options.accuracy, options.max_loss, options.group_limit, groups, stages.refitted)
    if not budget.accuracy > 0:
        advice = (
            "it needs more data, or a better model" if stage.fold.protocol.relevant is None else "try --relevant any"
        )
        raise InputError(f"the lists hit no relevant validation item, so there is no accuracy to budget; {advice}")
    if budget.too_small:
        log.warning(
            f"Groups of under {FEWEST_USERS} users have no budget of their own: {', '.join(budget.too_small[:10])}"
        )
    return budget


def _applied(point: Point, stage: Stage, stages: Stages) -> Applied:
    return (
        point.method.applied(point.strength, stage, stages.validation.evidence) if point.method else Applied(stage.pool)
    )


def _judged(
    stages: Stages, point: Point, applied: Applied, options: MitigateOptions, metrics: Mapping[str, Metric]
) -> Outcome:
    test, n = stages.test, stages.test.fold.protocol.top_n
    lists = {"baseline": test.pool.lists, "chosen": applied.lists(n)}
    before, after = (test.estimate(own, metrics) for own in lists.values())
    fixed = stages.label
    if point.method:
        fixed = f"{fixed}+{applied.reranker.spec}" if applied.reranker else point.method.spec(point.strength)
    rows = [
        {"row": "baseline", "algorithm": stages.label, "method": "none", "strength": np.nan, **before.with_intervals()},
        {"row": "chosen", "algorithm": fixed, **point.row_head(), **after.with_intervals()},
    ]
    groups = taste_groups(test.fold, test.fold.tested_users)
    by_group = stacked({row: _by_group(test, own, groups, metrics) for row, own in lists.items()}, "row")
    ranking_alone = None
    if isinstance(point.method, ByWorth):
        ranking_alone = test.means(_applied(replace(point, strength=0), test, stages).lists(n), metrics)
    changes = changes_table(before, after, ("baseline", "chosen"))
    return Outcome(
        stages.label,
        fixed,
        pd.DataFrame(rows),
        changes,
        by_group,
        ranking_alone,
        metrics,
        options.accuracy,
        options.objective,
        options.max_loss,
    )


def _by_group(stage: Stage, lists: Lists, groups: Mapping[str, Array], metrics: Mapping[str, Metric]) -> pd.DataFrame:
    rows = []
    for name, users in groups.items():
        own = stage.among(users) if np.isin(users, stage.users).any() else replace(stage, users=users, judges=users)
        popularity = float(mean_of(stage.fold.train.profile_popularity[users]))
        rows.append({"group": name, "users": len(users), "profile_popularity": popularity, **own.means(lists, metrics)})
    return pd.DataFrame(rows)


def _tables(frontier: Frontier, outcome: Outcome, options: MitigateOptions) -> list[Table]:
    accuracy, objective, tried = options.accuracy, options.objective, frontier.table()
    main = list(dict.fromkeys([accuracy, objective, *MAIN]))
    floor = (f"{options.max_loss:.1%} less accuracy", (1 - options.max_loss) * tried[accuracy][0])
    closer = (1 - 3 * max(options.max_loss, 0.01)) * tried[accuracy][0]
    chart = Chart(objective, [accuracy], "method", kind="points", ringed="chosen", limit=floor, closer=closer)
    order = [*main, *(name for name in frontier.metrics if name not in main)]
    changes = outcome.changes.set_index("metric").loc[order].reset_index()
    shown = ["method", "strength", *main[:-1]]
    return [
        Table(
            "frontier",
            "Every fix that was tried, on validation data (the chosen one ringed)",
            tried,
            chart=chart,
            printed=False,
        ),
        Table("methods", "Each method's best within the budget, on validation data", frontier.best_of_each(), shown),
        Table("chosen", "The choice, on test data", outcome.rows, ["row", *shown]),
        Table("chosen_changes", "Relative changes on test data, with 95% intervals", changes, rows_shown=len(main)),
        Table(
            "chosen_groups",
            "By user group, on test data",
            outcome.groups,
            ["row", "group", "users", accuracy, "avg_popularity", "tail_share"],
        ),
    ]
