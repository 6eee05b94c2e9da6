"""Tune every algorithm alike on each data set, judge it once, and lay the results out for a paper."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbias_cli.datasets.loading import Loaded
from recbias_cli.messages import InputError, counted
from recbias_cli.metrics.evaluation import stacked
from recbias_cli.metrics.registry import METRICS, find_goal, select
from recbias_cli.output.labels import label_of
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import spelt
from recbias_cli.running.algorithms import Algorithm, parse_all
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import compare_at
from recbias_cli.studies.common.declaration import TESTING, Draft, data_facts, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, applicable, check_candidates, prepare, with_a_split
from recbias_cli.studies.compare import judging
from recbias_cli.studies.compare.options import CompareOptions
from recbias_cli.studies.compare.search import WEIGHTED, Search, tune
from recbias_cli.studies.compare.spaces import Space, by_algorithm, dial_of, space_of

BASELINES = ("pop-rank", "implicit-knn", "rp3beta", "ease", "implicit-als", "bpr")
CURVE = 4  # fits, as a rule
Frames = Mapping[str, pd.DataFrame]  # by table


@study(CompareOptions, uses=[*TESTING, "validation"], refuses={"folds": "it tunes inside one training part"})
def compare(setup: Setup, options: CompareOptions, runner: Runner) -> Draft:
    """Tune each algorithm with equally many trials on validation data, then judge it once on test data.

    The others are tested against the first algorithm, so name your own first.

    >>> data = "synthetic:users=50,items=40,ratings=600"
    >>> compare(Setup(data, ["ease", "pop-rank"]), trials=2, top_n=[5, 10])["compare"]["top_n"].tolist()
    [5, 5, 10, 10]
    """
    select(options.metrics)
    find_goal(options.objective)
    find_goal(options.tune_for, METRICS | WEIGHTED)
    named = NamedAlgorithms.parse(setup)
    algorithms = replace(named, algorithms=named.algorithms or parse_all(BASELINES)).with_variants()
    for reranker in filter(None, (algorithm.reranker for algorithm in algorithms)):
        check_candidates(reranker.instance.candidates, max(options.cutoffs(setup)))
    asked = by_algorithm("space", options.space, algorithms)
    turned = by_algorithm("dial", options.dial, algorithms)
    spaces = {algorithm: space_of(algorithm, asked[algorithm.label]) for algorithm in algorithms}
    dials = {algorithm.label: dial_of(algorithm, turned[algorithm.label]) for algorithm in algorithms}

    prepared: dict[str, tuple[Loaded, Workload]] = {}
    for name, of_dataset in options.setups(setup):  # all are read first, so that a slip in the last costs no wait
        loaded, workload = prepare(with_a_split(of_dataset))
        label = name or loaded.dataset.name
        prepared[f"{label} ({len(prepared) + 1})" if label in prepared else label] = loaded, workload
    runner.expect({one.label: _seconds(one, spaces[one], prepared.values(), options) for one in algorithms})
    found = {
        name: _on_one(runner, workload, spaces, dials, options.cutoffs(setup), options)
        for name, (_, workload) in prepared.items()
    }
    frames = {
        table: stacked({name: of_dataset[table] for name, of_dataset in found.items()}, "dataset")
        for table in next(iter(found.values()))
    }
    relevance = dict.fromkeys(workload.protocol.relevance for _, workload in prepared.values())
    tables = list(_tables(frames, options, options.cutoffs(setup), f"relevant: {' or '.join(relevance)}"))
    findings = list(_findings(frames, options, options.cutoffs(setup)[0]))
    facts = {"datasets": {name: data_facts(*parts) for name, parts in prepared.items()}}
    return Draft(*next(iter(prepared.values())), tables, findings, name=", ".join(prepared), facts=facts)


def _seconds(
    algorithm: Algorithm, space: Space, data: Iterable[tuple[Loaded, Workload]], options: CompareOptions
) -> float:
    fits = options.trials * bool(space.ranges) + options.seeds + CURVE * (not options.no_curves)
    return fits * sum(algorithm.model.instance.seconds(workload.split.data) for _, workload in data)


def _on_one(
    runner: Runner,
    workload: Workload,
    spaces: Mapping[Algorithm, Space],
    dials: judging.Dials,
    cutoffs: Sequence[int],
    options: CompareOptions,
) -> Frames:
    first = next(iter(spaces)).label
    goal = (METRICS | WEIGHTED)[options.tune_for]
    spaces = {algorithm: spaces[algorithm] for algorithm in applicable(runner, workload, list(spaces))}
    tunes = options.trials > 1 and any(space.ranges for space in spaces.values())
    searches = tune(runner, workload.for_validation() if tunes else workload, spaces, goal, options.trials)
    for search in searches:
        if search.trials and np.isnan(search.best.result):
            raise InputError(
                f"no trial of {search.algorithm.label} has a {options.tune_for} on the validation data, so nothing "
                "can be chosen; choose another --tune-for, or another --space if its fits failed"
            )
    chosen = [search.chosen for search in searches]
    compared = compare_at(cutoffs, runner, workload, chosen, fits=options.seeds)
    if not (ran := compared[cutoffs[0]].algorithms):
        raise runner.error()
    return {
        "compare": pd.DataFrame(
            [row for at_length in compared.values() for row in judging.means(at_length, options.seeds)]
        ),
        "compare_settings": pd.DataFrame(map(_setting, searches)),
        "compare_tests": pd.concat(
            [judging.tests(at_length, first, options.metrics) for at_length in compared.values()]
        ),
        "compare_trials": pd.DataFrame(
            [row for search in searches for row in _trials(search)], columns=["algorithm", "trial", "setting", "result"]
        ),
        "tradeoff": pd.DataFrame(judging.curves(runner, workload, [] if options.no_curves else ran, dials)),
    }


def _setting(search: Search) -> dict[str, object]:
    spec = search.algorithm.varied(search.best.values).label
    return {
        "algorithm": search.algorithm.label,
        "setting": spec,
        "trials": len(search.trials),
        "result": search.best.result,
    }


def _trials(search: Search) -> Iterator[tuple[object, ...]]:
    for number, trial in enumerate(search.trials, 1):
        setting = ",".join(f"{key}={spelt(value)}" for key, value in trial.values.items()) or "as given"
        yield search.algorithm.label, number, setting, trial.result


def _tables(frames: Frames, options: CompareOptions, cutoffs: Sequence[int], relevance: str) -> Iterator[Table]:
    frame = frames["compare"]
    lengths = f"top {' and '.join(map(str, cutoffs))}; {relevance}"
    keys = [key for key in ("dataset", "top_n") if frame[key].nunique() > 1]
    best = {
        (int(row), name)
        for _, rows in frame.groupby(["dataset", "top_n"])
        for name in options.metrics
        if METRICS[name].better != "neither" and rows[name].nunique() > 1
        for merits in [METRICS[name].merit(rows[name].to_numpy())]
        for row in rows.index[merits == np.nanmax(merits)]
    }
    over = f": mean ± standard deviation over {options.seeds} seeds" if options.seeds > 1 else ""
    shown = [*keys, "algorithm", *options.metrics]
    where = [key for key in keys if key == "dataset"]
    main = Table("compare", f"Test results{over}", frame, shown, best=frozenset(best), protocol=lengths, rows_shown=300)
    yield replace(main, best_means="the best mean")
    tuned = f"{label_of(options.tune_for)} on validation data"
    at_first = f"top {cutoffs[0]}; {relevance}"
    columns = [*where, "algorithm", "setting", "trials", "result"]
    yield Table(
        "compare_settings", f"The settings, chosen by {tuned}", frames["compare_settings"], columns, protocol=at_first
    )
    title = "The first algorithm less each other one; paired tests, Bonferroni-corrected"
    columns = [*keys, "metric", "other", "difference", "p_adjusted", "significant"]
    yield Table("compare_tests", title, frames["compare_tests"], columns, protocol=lengths, rows_shown=20)
    yield Table("compare_trials", f"Each trial's {tuned}", frames["compare_trials"], printed=False, protocol=at_first)
    if len(frames["tradeoff"]):
        chart = Chart(options.objective, [_accuracy(options)], facet="dataset")
        title = "Each algorithm along its dial, on test data"
        yield Table("tradeoff", title, frames["tradeoff"], chart=chart, printed=False, protocol=at_first)


def _accuracy(options: CompareOptions) -> str:
    return options.tune_for if options.tune_for in METRICS else "ndcg_all"


def _findings(frames: Frames, options: CompareOptions, top_n: int) -> Iterator[str]:
    means, tests = (frames[name][frames[name]["top_n"] == top_n] for name in ("compare", "compare_tests"))
    name = _accuracy(options) if _accuracy(options) in options.metrics else options.metrics[0]
    for dataset, rows in means.dropna(subset=name).groupby("dataset", sort=False):
        best = rows.iloc[int(np.argmax(METRICS[name].merit(rows[name].to_numpy())))]
        sentence = f"On {dataset}, {best['algorithm']} has the best {label_of(name)} at {top_n} ({best[name]:.4f})."
        paired = tests[(tests["dataset"] == dataset) & (tests["metric"] == name)]
        if len(paired) and METRICS[name].better in ("higher", "lower"):
            signs = (
                np.sign(METRICS[name].merit(paired["difference"].to_numpy(float))) * paired["significant"].to_numpy()
            )
            sentence += (
                f" Of {counted(len(paired), 'other')}, {paired['algorithm'].iloc[0]} is significantly better than "
                f"{np.sum(signs > 0)} and worse than {np.sum(signs < 0)}."
            )
        yield sentence
