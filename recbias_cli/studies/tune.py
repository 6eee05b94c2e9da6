"""What an algorithm's parameters do to its accuracy and its bias."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from recbias_cli.messages import InputError, unknown
from recbias_cli.metrics.registry import find_goal
from recbias_cli.parameters import values_of
from recbias_cli.running.algorithms import Algorithm, parse, spelt
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import compare_all, pareto_best
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.sweep import Setting, changes, sweep_frame
from recbias_cli.studies.workbench import Workbench

MAX_SETTINGS = 2000
BATCH = 50  # settings whose per-user results are held at a time
RATED = ["rmse", "precision_all", "avg_popularity", "gini_binned", "items_recommended", "diversity"]
RANKED = ["precision_ts", "precision_all", "recall_all", "avg_popularity", "gini_binned", "items_recommended"]


@dataclass(frozen=True)
class Published:
    name: str
    title: str
    chart: Chart
    settings: Callable[[], list[Setting]]


def _along(model: str, key: str, values: Sequence[float]) -> list[Setting]:
    return [Setting(parse(model).varied({key: value}), {"algorithm": model, key: value}) for value in values]


def _fm_lambdas() -> list[Setting]:
    beside = [Setting(parse(spec), {"algorithm": spec}) for spec in ("fm-mcmc", "fm-mcmc:average=false")]
    return _along("fm-als", "lambda", (0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 40)) + beside


def _bpr_omegas() -> list[Setting]:
    return [
        Setting(
            one.algorithm,
            {
                "algorithm": "bpr",
                "sampling": f"bpr:{key}",
                "value": one.columns[key],
                "omega": 0,
                "omega_neg": 0,
                **one.columns,
            },
        )
        for key in ("omega", "omega_neg")
        for one in _along("bpr", key, (0, 0.5, 1, 1.2, 1.5, 2, 3))
    ]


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


@study
def tune(
    setup: Setup,
    grid: Mapping[str, Sequence[object]] | None = None,
    sweep: Sequence[str] = (),
    accuracy: str = "ndcg_all",
    objective: str = "gini",
) -> Result:
    """Every setting of `grid` for the algorithms in `setup`; without either, the published sweeps.

    A setting is Pareto-best if no other is at least as good in `accuracy` and `objective` and better in one.
    """
    find_goal(accuracy), find_goal(objective)
    for name in sweep:
        if name not in SWEEPS:
            raise unknown("sweep", name, SWEEPS)
    bench = Workbench("tune", setup, grid=grid, sweep=sweep, accuracy=accuracy, objective=objective)
    if bench.named and not sweep:
        return _own_grid(bench, grid or {}, [accuracy, objective])
    if bench.named or grid or setup.rerank:
        raise InputError("tune takes either --algo with --grid, or the published sweeps (--sweep, or nothing)")
    return _published(bench, [SWEEPS[name] for name in dict.fromkeys(sweep or SWEEPS)], [accuracy, objective])


def _published(bench: Workbench, sweeps: list[Published], goals: list[str]) -> Result:
    settings = [sweep.settings() for sweep in sweeps]
    compared = compare_all(bench, bench.applicable([setting.algorithm for own in settings for setting in own]))
    tables, findings = [], []
    for sweep, own in zip(sweeps, settings, strict=True):
        if len(frame := sweep_frame(compared, own)):
            frame["pareto"] = pareto_best(frame, goals)
            shown = [sweep.chart.series, sweep.chart.x, *sweep.chart.y[:5]]
            tables.append(Table(sweep.name, sweep.title, frame, shown, sweep.chart))
            line = frame[frame[sweep.chart.series] == frame[sweep.chart.series][0]]
            findings.append(_span(line, sweep.chart))
    return bench.result(tables, findings)


def _span(line: pd.DataFrame, chart: Chart) -> str:
    first, last = line.iloc[0], line.iloc[-1]
    moved = changes(last, first, ("ndcg_all", "avg_popularity", "items_recommended"))
    name = chart.labels.get(chart.x, chart.x)
    return f"{first['algorithm']} from {name} {first[chart.x]:g} to {last[chart.x]:g}: {moved}."


def _own_grid(bench: Workbench, grid: Mapping[str, Sequence[object]], goals: list[str]) -> Result:
    if not 0 < math.prod(map(len, grid.values())) <= MAX_SETTINGS:
        raise InputError(f"a grid must have from 1 to {MAX_SETTINGS:,} settings")
    grids = {algorithm: grid or _dial(algorithm) for algorithm in bench.algorithms()}
    settings = [
        _setting(algorithm, dict(zip(own, values, strict=True)))
        for algorithm, own in grids.items()
        for values in itertools.product(*map(dict.fromkeys, own.values()))
    ]
    bench.checked([setting.algorithm for setting in settings])
    workload, batches = (
        bench.workload(bench.split()),
        [settings[at : at + BATCH] for at in range(0, len(settings), BATCH)],
    )
    frames = [sweep_frame(compare_all(bench, [one.algorithm for one in batch], workload), batch) for batch in batches]
    frame = pd.concat(frames, ignore_index=True)
    if missing := [name for name in goals if frame[name].isna().all()]:
        raise InputError(
            f"these algorithms have no {missing[0]} on this data; choose another --accuracy or --objective"
        )
    frame["pareto"] = pareto_best(frame, goals)
    keys = list(dict.fromkeys(key for own in grids.values() for key in own))
    shown = list(dict.fromkeys(["algorithm", *keys, *goals, "avg_popularity", "items_recommended", "pareto"]))
    frame["setting"] = frame.pop("setting")
    chart = Chart(goals[1], goals[:1], kind="points", ringed="pareto", notes="setting")
    best = frame[frame["pareto"]]
    names = [f"{label} with {setting}" for label, setting in zip(best["algorithm"], best["setting"], strict=True)]
    finding = (
        f"Pareto-best in {goals[0]} and {goals[1]}: {'; '.join(names[:12])}{'; and more' if len(names) > 12 else ''}."
    )
    return bench.result([Table("tune", "Accuracy against bias (Pareto-best ringed)", frame, shown, chart)], [finding])


def _setting(algorithm: Algorithm, values: dict[str, object]) -> Setting:
    varied, words = algorithm.varied(values), ",".join(f"{key}={spelt(value)}" for key, value in values.items())
    columns: dict[str, object] = {"algorithm": algorithm.label, "setting": words}
    for key, value in values.items():  # as the parameter's own type, where it declares one
        owner, parameter = algorithm.owner_of(key)
        columns[key] = values_of(varied.model if owner == algorithm.name else varied.reranker).get(parameter, value)
    return Setting(varied, columns)


def _dial(algorithm: Algorithm) -> Mapping[str, Sequence[object]]:
    """Without a grid: the parameter that lessens the algorithm's bias."""
    owner, prefix = algorithm.reranker or algorithm.model, algorithm.reranker_name + "." * bool(algorithm.reranker)
    if owner.dial is None:
        raise InputError(f"say which parameters of {algorithm.label} to vary, with --grid key=v1,v2")
    return {prefix + owner.dial.parameter: [values_of(owner)[owner.dial.parameter], *owner.dial.values]}
