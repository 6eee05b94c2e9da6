"""What an algorithm's parameters do to its accuracy and its bias."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from recbias_cli.messages import InputError, log, unknown
from recbias_cli.metrics.registry import find_goal
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options, param, spelt
from recbias_cli.running.algorithms import Algorithm, parse
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, applicable, checked, prepare, with_a_split
from recbias_cli.studies.common.sweep import ON_TEST_DATA, Variant, changes, pareto_best, sweep_frame

MAX_SETTINGS = 2000
BATCH = 50  # settings whose per-user results are held at a time
RATED = ["rmse", "precision_all", "avg_popularity", "gini_binned", "items_recommended", "diversity"]
RANKED = ["precision_ts", "precision_all", "recall_all", "avg_popularity", "gini_binned", "items_recommended"]


@dataclass(frozen=True)
class Published:
    name: str
    title: str
    chart: Chart
    variants: Callable[[], list[Variant]]


def _along(model: str, key: str, values: Sequence[float]) -> list[Variant]:
    return [Variant(parse(model).varied({key: value}), {"algorithm": model, key: value}) for value in values]


def _fm_lambdas() -> list[Variant]:
    beside = [Variant(parse(spec), {"algorithm": spec}) for spec in ("fm-mcmc", "fm-mcmc:average=false")]
    return _along("fm-als", "lambda", (0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 40)) + beside


def _bpr_omegas() -> list[Variant]:
    variants = []
    for key in ("omega", "omega_neg"):
        for value in (0, 0.5, 1, 1.2, 1.5, 2, 3):
            columns = {"algorithm": "bpr", "sampling": f"bpr:{key}", "value": value, "omega": 0, "omega_neg": 0}
            variants.append(Variant(parse("bpr").varied({key: value}), columns | {key: value}))
    return variants


SWEEPS = {
    "funk-epochs": Published(
        "fig09_funk_epochs",
        "Funk-SVD by training epochs",
        Chart("epochs", RATED),
        lambda: _along("funk-svd", "epochs", (10, 20, 30, 40, 50, 60, 80, 100, 150, 200)),
    ),
    "fm-lambda": Published(
        "fig10_fm_lambda", "FM (ALS) by penalty, beside MCMC", Chart("lambda", RATED, log_x=True), _fm_lambdas
    ),
    "bpr-omega": Published(
        "fig13_bpr_omega",
        "BPR with popularity sampling of the liked (omega) or the other item (omega_neg)",
        Chart("value", RANKED, "sampling", labels={"value": "omega"}),
        _bpr_omegas,
    ),
}


@dataclass(eq=False)
class TuneOptions(Options):
    grid: Mapping[str, Sequence[object]] | None = param(
        None, "Values to try for --algo.", metavar="KEY=V1,V2", repeatable=True
    )
    sweep: Sequence[str] = param(
        (), f"Only this published sweep: {', '.join(SWEEPS)}.", metavar="NAME", repeatable=True
    )
    accuracy: str = param("ndcg_all", "The accuracy metric of the Pareto front.", metavar="METRIC")
    objective: str = param("gini", "The bias metric of the Pareto front.", metavar="METRIC")

    @property
    def goals(self) -> list[str]:
        return [self.accuracy, self.objective]


@study(TuneOptions, uses=[*TESTING, "validation"])
def tune(setup: Setup, options: TuneOptions, runner: Runner) -> Draft:
    """Try every setting of a grid on validation data, and measure the Pareto-best ones on test data.

    A setting is Pareto-best if no other is at least as good in both metrics and better in one.
    Without an algorithm, it runs the published sweeps.

    >>> result = tune(Setup("synthetic:users=50,items=40,ratings=600", "ease"), grid={"lambda": [5, 50]})
    >>> result["tune"]["lambda"].tolist()
    [5.0, 50.0]
    """
    for goal in options.goals:
        find_goal(goal)
    for name in options.sweep:
        if name not in SWEEPS:
            raise unknown("sweep", name, SWEEPS)
    named = NamedAlgorithms.parse(setup)
    if named.algorithms and not options.sweep:
        return _given_grid(setup, options, runner, named)
    if named.algorithms or options.grid or setup.rerank:
        raise InputError("tune takes either --algo with --grid, or the published sweeps (--sweep, or nothing)")
    return _published(setup, options, runner)


def _published(setup: Setup, options: TuneOptions, runner: Runner) -> Draft:
    loaded, workload = prepare(setup)
    sweeps = [(SWEEPS[name], SWEEPS[name].variants()) for name in dict.fromkeys(options.sweep or SWEEPS)]
    algorithms = [variant.algorithm for _, variants in sweeps for variant in variants]
    compared = compare_algorithms(runner, workload, applicable(runner, workload, algorithms))
    tables = []
    findings = []
    for sweep, variants in sweeps:
        frame = sweep_frame(compared, variants)
        chart = sweep.chart
        if len(frame):
            frame["pareto"] = pareto_best(frame, options.goals)
            shown = [chart.series, chart.x, *chart.y[:5]]
            tables.append(Table(sweep.name, f"{sweep.title}: {ON_TEST_DATA}", frame, shown, chart))
            findings.append(_span(frame[frame[chart.series] == frame[chart.series][0]], chart))
    return Draft(loaded, workload, tables, findings)


def _span(line: pd.DataFrame, chart: Chart) -> str:
    first = line.iloc[0]
    last = line.iloc[-1]
    moved = changes(last, first, ("ndcg_all", "avg_popularity", "items_recommended"))
    name = chart.labels.get(chart.x, chart.x)
    return f"{first['algorithm']} from {name} {first[chart.x]:g} to {last[chart.x]:g}: {moved}."


def _given_grid(setup: Setup, options: TuneOptions, runner: Runner, named: NamedAlgorithms) -> Draft:
    grid = options.grid or {}
    goals = options.goals
    if not 0 < math.prod(map(len, grid.values())) <= MAX_SETTINGS:
        raise InputError(f"a grid must have from 1 to {MAX_SETTINGS:,} settings")
    if setup.folds:
        log.warning(f"With folds, every rating would be test data in one; holding out 1/{setup.folds} of them instead")
        setup = replace(setup, folds=None, holdout=1 / setup.folds)
    loaded, workload = prepare(with_a_split(setup))
    grids = {algorithm: grid or _dial(algorithm) for algorithm in named.to_run(runner, workload)}
    variants = [
        _variant(algorithm, dict(zip(of_algorithm, values, strict=True)))
        for algorithm, of_algorithm in grids.items()
        for values in itertools.product(*map(dict.fromkeys, of_algorithm.values()))
    ]
    checked(runner, workload, [variant.algorithm for variant in variants])
    tried = _measure(runner, workload.for_validation(), variants)
    if missing := [name for name in goals if tried[name].isna().all()]:
        raise InputError(
            f"these algorithms have no {missing[0]} on this data; choose another --accuracy or --objective"
        )
    tried["pareto"] = pareto_best(tried, goals)
    tried["setting"] = tried.pop("setting")
    ran = [variant for variant in variants if variant.algorithm.label not in runner.failures]
    chosen = _measure(runner, workload, list(itertools.compress(ran, tried["pareto"])))

    keys = list(dict.fromkeys(key for of_algorithm in grids.values() for key in of_algorithm))
    shown = list(dict.fromkeys(["algorithm", *keys, *goals, "avg_popularity", "items_recommended"]))
    chart = Chart(goals[1], goals[:1], kind="points", ringed="pareto", notes="setting")
    tables = [
        Table(
            "tune",
            "Every setting on validation data (the figure rings the Pareto-best)",
            tried,
            [*shown, "pareto"],
            chart,
        ),
        Table("tune_chosen", "The Pareto-best settings on test data", chosen, [key for key in shown if key in chosen]),
    ]
    names = [f"{label} with {setting}" for label, setting in zip(chosen["algorithm"], chosen["setting"], strict=True)]
    listed = "; ".join(names[:12]) + "; and more" * (len(names) > 12)
    return Draft(loaded, workload, tables, [f"Pareto-best in {goals[0]} and {goals[1]} on validation data: {listed}."])


def _measure(runner: Runner, workload: Workload, variants: list[Variant]) -> pd.DataFrame:
    frames = []
    for start in range(0, len(variants), BATCH):
        batch = variants[start : start + BATCH]
        frames.append(sweep_frame(compare_algorithms(runner, workload, [one.algorithm for one in batch]), batch))
    return pd.concat(frames, ignore_index=True)


def _variant(algorithm: Algorithm, values: dict[str, object]) -> Variant:
    varied = algorithm.varied(values)
    words = ",".join(f"{key}={spelt(value)}" for key, value in values.items())
    columns: dict[str, object] = {"algorithm": algorithm.label, "setting": words}
    for key in values:  # as the parameter's own type, where it declares one
        is_rerankers, parameter = algorithm.owner_of(key)
        columns[key] = (varied.reranker if is_rerankers and varied.reranker else varied.model).parameters[parameter]
    return Variant(varied, columns)


def _dial(algorithm: Algorithm) -> Mapping[str, Sequence[object]]:
    """Without a grid: the parameter that lessens the algorithm's bias."""
    owner = algorithm.dialled
    if not owner.instance.dials:
        raise InputError(f"say which parameters of {algorithm.label} to vary, with --grid key=v1,v2")
    dial = owner.instance.dials[0]
    present = owner.value_of(dial.parameter)
    key = algorithm.dial_key(dial.parameter)
    return {key: dial.values if present is None else [present, *dial.values]}
