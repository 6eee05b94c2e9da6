"""Choose a fix on validation data, judge it on test data, and write it out for serving."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recbias_cli.data.groupings import group_by, group_by_all
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.metrics.registry import METRICS, Metric, find_goal, list_metrics
from recbias_cli.output.result import Table
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.serving import Fix, Recipe, as_document
from recbias_cli.settings import GroupOptions, RecsOptions, Setup, ValidationOptions
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import lists_frame, read_candidates
from recbias_cli.studies.common.preparation import Named, check_candidates, prepare, with_a_split
from recbias_cli.studies.mitigate import findings, showings
from recbias_cli.studies.mitigate.methods import choose_methods
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.outcome import apply_point, judge, tables_of
from recbias_cli.studies.mitigate.search import Search
from recbias_cli.studies.mitigate.stages import Stages, file_stages, model_stages

DEPTHS, MOST_CANDIDATES = (100, 500), 30_000_000  # by default: for each user, and in all


@study(
    MitigateOptions,
    uses=[*TESTING, ValidationOptions, RecsOptions, GroupOptions],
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
    if options.recs is not None and (setup.algo or setup.test is None):
        raise InputError("--recs takes the place of --algo, and needs --test with ratings that the model has not seen")
    named, wanted = Named.parse(setup), showings.parse_floors(options.min_showings)
    of_objective = columns_in([options.objective])
    if not of_objective:
        _check_objective(options, METRICS)
    loaded, workload = prepare(with_a_split(setup), refits=options.recs is None)
    groupings = group_by_all(loaded.dataset, [*setup.by, *of_objective, *wanted])
    metrics = list_metrics(tested=True) | column_metrics(groupings, tested=True)
    _check_objective(options, metrics)
    floors = showings.Showings({group_by(loaded.dataset, column): count for column, count in wanted.items()})
    algorithm = None if options.recs is not None else _the_algorithm(named, runner, workload)
    n, (depth, reach) = workload.protocol.top_n, _depths(options, workload)
    dialled = None if wanted else algorithm  # another fit would need floors of its own
    choose_methods(options.method, options.objective, depth, n, runner, dialled)  # a slip should cost no wait

    stages = _stages(setup, options, runner, loaded, workload, algorithm, reach)
    priced = next((grouping for grouping in groupings if grouping.name in of_objective and grouping.of == "item"), None)
    stages = stages.each(
        lambda stage: replace(stage, priced=priced, floors=floors.fit(stage.pool, n) if wanted else None)
    )
    depth = min(depth, max(n + 1, int(stages.serving.pool.sizes.max())))
    methods = choose_methods(options.method, options.objective, depth, n, runner, dialled)
    stages, frontier, needed = Search(groupings, metrics, options, setup.quiet).run(stages, methods)

    outcome = judge(stages, frontier.chosen, metrics, groupings, options)
    served, lists = outcome.applied, outcome.lists
    if stages.serving is not stages.test:
        served = apply_point(frontier.chosen, stages.serving, stages)
        lists = replace(stages.serving, pool=served.pool).lists(served.choice(n))
    history = served.pool.history
    frame = stacked({outcome.fixed: lists_frame(lists, history.user_ids, history.item_ids)})
    tables = [*tables_of(frontier, outcome), Table("lists", "The lists with the fix", frame, printed=False)]
    sentences = list(findings.findings(outcome, more_relevant=workload.protocol.relevant is not None))
    if wanted:
        met = floors.table(
            stages.test.pool, stages.test.pool.lists.top(n), outcome.lists, over_budget=needed is not None
        )
        tables.append(Table("min_showings", "Each group's showings, on test data", met, printed=False))
        sentences += showings.findings(met, stages.test.pool, options.recs is not None, needed)

    model = (served.algorithm or algorithm).model if algorithm else None
    reranker = served.reranker.spec if served.reranker else None
    recipe = Recipe(
        model.spec if model and model.build else None, reranker, bool(served.algorithm), served.pool.rated, n
    )
    documents = {"setting.json": as_document(Fix(recipe, history.item_ids, served.fitted, stages.serving.floors))}
    return Draft(loaded, workload, tables, sentences, findings.breaches(outcome), documents, findings.summary(outcome))


def _check_objective(options: MitigateOptions, metrics: Mapping[str, Metric]) -> None:
    objective = options.objective
    if find_goal(objective, metrics).needs == "model" or objective == options.accuracy:
        raise InputError(f"{objective} cannot be the objective; choose a bias metric, such as gini or tail_share")


def _the_algorithm(named: Named, runner: Runner, workload: Workload) -> Algorithm:
    algorithm, *others = named.to_run(runner, workload, ["bpr"])
    if others or algorithm.reranker:
        raise InputError("mitigate takes one algorithm, without a re-ranker")
    return algorithm


def _depths(options: MitigateOptions, workload: Workload) -> tuple[int, int]:
    """How many candidates a re-ranker chooses from, and how far floors reach for a group's items."""
    data, n = workload.split.data, workload.protocol.top_n
    affordable = MOST_CANDIDATES // data.n_users
    depth = options.candidates or max(2 * n, int(np.clip(affordable, *DEPTHS)))
    check_candidates(depth, n)
    if not options.min_showings:
        return depth, depth
    return min(depth, max(2 * n, DEPTHS[1])), max(depth, min(affordable, data.n_items))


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
