"""Learn a fix, sweep and choose it on validation data, judge it on test data, and write it out for serving."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recbias_cli.data.groupings import Grouping, group_by_all
from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError
from recbias_cli.metrics.by_column import column_metrics, columns_in
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.metrics.registry import METRICS, Metric, find_goal, list_metrics
from recbias_cli.output.table import Table
from recbias_cli.ranking.base import Pool
from recbias_cli.ranking.floors import NEVER
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.fixes import Fix, Recipe, as_document
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.common import showings
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.lists import lists_frame, read_one_models_candidates, replaced_share
from recbias_cli.studies.common.portable import is_portable, portable_files
from recbias_cli.studies.common.preparation import NamedAlgorithms, check_candidates, prepare_by_time, with_a_split
from recbias_cli.studies.mitigate import findings, periods
from recbias_cli.studies.mitigate.choice import Frontier, choose
from recbias_cli.studies.mitigate.first_page import first_page
from recbias_cli.studies.mitigate.methods import choose_methods
from recbias_cli.studies.mitigate.options import MitigateOptions
from recbias_cli.studies.mitigate.outcome import Outcome, fit, judge, tables_of
from recbias_cli.studies.mitigate.stages import Stage, Stages, file_stages, model_stages

FEWEST_CANDIDATES = 100  # for each user, by default
USUAL_CANDIDATES = 500
MOST_CANDIDATES = 1000
CANDIDATES_IN_ALL = 30_000_000


@study(
    MitigateOptions,
    uses=[*TESTING, "validation", "recs_columns", "by"],
    refuses={"folds": "it uses one test part", "rerank": "--method names what to try"},
)
def mitigate(setup: Setup, options: MitigateOptions, runner: Runner) -> Draft:
    """Find the fix that gets the most items chosen within an accuracy budget, and write it out for serving.

    It is chosen on validation data and judged on test data. It works on one algorithm (by default bpr), or on the
    scored candidates of your own model.

    >>> result = mitigate(Setup("synthetic:users=200,items=150,ratings=6000", "ease"), method=["discount"])
    >>> result["chosen"]["row"].tolist()
    ['baseline', 'chosen']
    """
    if options.recs is not None and (setup.algo or setup.test is None):
        raise InputError("--recs takes the place of --algo, and needs --test with ratings that the model has not seen")
    named = NamedAlgorithms.parse(setup)
    wanted = showings.parse_floors(options.min_showings)
    of_objective = columns_in([options.objective])
    if not of_objective:
        _check_objective(options, METRICS)
    n = options.page_lengths(setup)[-1]
    tested = with_a_split(replace(setup, top_n=n))
    loaded, workload = prepare_by_time(tested, validates=True, refits=options.recs is None)
    groupings = group_by_all(loaded.dataset, [*setup.by, *of_objective, *wanted])
    metrics = list_metrics(tested=True) | column_metrics(groupings, tested=True)
    _check_objective(options, metrics)
    floors = showings.floors_in(loaded.dataset, wanted)
    algorithm = None if options.recs is not None else _the_algorithm(named, runner, workload)
    depth, reach = _depths(options, workload)
    dialled = None if wanted or options.keep_top else algorithm  # another fit would have other first and last places
    methods = choose_methods(options, depth, n, runner, dialled)  # a slip costs no wait

    stages = _stages(setup, options, runner, loaded, workload, algorithm, reach, any(one.learns for one in methods))
    weighed = next((one for one in groupings if one.name in of_objective and one.of == "item"), None)
    recipe = _recipe(setup, options, algorithm, stages.test.pool, weighed)

    def laid_out(stage: Stage) -> Stage:
        fitted = showings.fit_floors(floors, stage.pool, n - options.keep_top) if wanted else None
        return replace(stage, weighed=weighed, recipe=recipe, floors=fitted)

    def choice_under(asked: MitigateOptions) -> tuple[Stages, Frontier, float | None]:
        deepest = min(depth, max(n + 1, int(stages.serving.pool.sizes.max())))
        return choose(
            stages, choose_methods(asked, deepest, n, runner, dialled), groupings, metrics, asked, setup.quiet
        )

    stages = stages.each(laid_out)
    full = choice_under(replace(options, portable=False))[1].chosen if options.portable else None
    stages, frontier, needed = choice_under(options)

    outcome = judge(stages, frontier, groupings, full)
    tables, documents = _to_serve(stages, outcome, some_floors=needed is not None)
    tables = [*tables_of(frontier, outcome), *tables]
    sentences = list(findings.findings(outcome, frontier, more_relevant=workload.protocol.relevant is not None))
    if stages.by_time and not outcome.changes_nothing:
        tables.append(periods.periods_table(stages, frontier, outcome.lists))
        sentences += periods.findings(tables[-1].frame)
    met = None
    if wanted:
        pool = stages.test.pool
        met = showings.table(floors, pool, pool.lists.top(n), outcome.lists, over_budget=needed is not None)
        tables.append(Table("min_showings", "Each group's showings, on test data", met, printed=False))
        sentences += showings.findings(met, pool, options.recs is not None, needed)
    page = first_page(outcome, frontier, met, setup.seed)
    facts = {"judged_on": outcome.judged_on}
    return Draft(loaded, workload, tables, sentences, findings.breaches(outcome), documents, page, facts=facts)


def _recipe(
    setup: Setup, options: MitigateOptions, algorithm: Algorithm | None, pool: Pool, weighed: Grouping | None
) -> Recipe:
    """Of any fix, but for its re-ranker."""
    pages = options.page_lengths(setup)
    return Recipe(
        algorithm=algorithm.model.spec if algorithm and algorithm.model.build else None,
        rated=pool.rated,
        top_n=pages[-1],
        pages=pages,
        keep_top=options.keep_top,
        seen=setup.seen,
        head=pool.history.head_rule.spec,
        portable=options.portable,
        weighed=weighed.spec if weighed else None,
        min_showings=options.min_showings,
    )


def _to_serve(stages: Stages, outcome: Outcome, some_floors: bool) -> tuple[list[Table], dict[str, object]]:
    """The lists and the setting, which also records what `refresh` compares with."""
    stage = stages.serving
    history = stages.serving.pool.history
    setting, lists = (outcome.setting, outcome.lists) if stage is stages.test else fit(outcome.point, stage)
    replaced = replaced_share(stage.pool.lists, lists, history.n_items) if "learnt" in setting else 0.0
    setting = setting | {"chosen": setting["data"] | {"replaced": replaced}}
    setting["chosen"]["users"] = int(np.count_nonzero(stages.test.pool.sizes[stages.test.users]))
    setting["chosen"]["rejected"] = outcome.overruns
    if some_floors and stage.floors:
        setting["chosen"]["floors"] = int((stage.floors.thresholds < NEVER).sum())
    frame = stacked({outcome.fixed: lists_frame(lists, history.user_ids, history.item_ids)})
    tables = [Table("lists", "The lists with the fix", frame, printed=False)]
    documents = dict[str, object]()
    if is_portable(setting):
        factors, documents = portable_files(Fix.load(setting))
        tables += factors
    return tables, {"setting.json": as_document(setting), **documents}


def _check_objective(options: MitigateOptions, metrics: Mapping[str, Metric]) -> None:
    objective = options.objective
    if find_goal(objective, metrics).needs == "model":
        raise InputError(f"{objective} cannot be the objective; choose a bias metric, such as items_hit or gini")


def _the_algorithm(named: NamedAlgorithms, runner: Runner, workload: Workload) -> Algorithm:
    algorithm, *others = named.to_run(runner, workload, ["bpr"])
    if others or algorithm.reranker:
        raise InputError("mitigate takes one algorithm, without a re-ranker")
    return algorithm


def _depths(options: MitigateOptions, workload: Workload) -> tuple[int, int]:
    """How many candidates a re-ranker chooses from, and how far floors reach for a group's items."""
    data = workload.split.data
    n = workload.protocol.top_n
    affordable = CANDIDATES_IN_ALL // data.n_users
    useful = int(np.clip(data.n_items // 1000 * 100, USUAL_CANDIDATES, MOST_CANDIDATES))  # a tenth of the items
    depth = options.candidates or max(2 * n, FEWEST_CANDIDATES, min(affordable, useful))
    check_candidates(depth, n)
    if not options.min_showings:
        return depth, depth
    return min(depth, max(2 * n, useful)), max(depth, min(affordable, data.n_items))


def _stages(
    setup: Setup,
    options: MitigateOptions,
    runner: Runner,
    loaded: Loaded,
    workload: Workload,
    algorithm: Algorithm | None,
    depth: int,
    learns: bool,
) -> Stages:
    if algorithm:
        # A test part that recbias held out belongs to the users' histories, so served lists must not repeat it.
        all_data = loaded.dataset.interactions if setup.test is None else None
        return model_stages(runner, workload, algorithm, depth, all_data, learns)
    assert options.recs is not None
    known = loaded.known(workload.split.data)
    recs = read_one_models_candidates(options.recs, known, setup.recs_columns, workload.protocol.top_n, "mitigate")
    runner.descriptions[recs.name] = {"file": recs.source}
    return file_stages(workload, recs, depth)
