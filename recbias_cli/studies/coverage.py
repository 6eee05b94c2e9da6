"""How much of the catalogue each algorithm shows, and how unequally."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from recbias_cli.metrics.registry import select
from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.output.table import Chart, Table
from recbias_cli.parameters import Options
from recbias_cli.running.runner import Runner
from recbias_cli.settings import Setup
from recbias_cli.studies.common.comparison import Comparison, compare_algorithms
from recbias_cli.studies.common.declaration import TESTING, Draft, study
from recbias_cli.studies.common.preparation import NamedAlgorithms, prepare
from recbias_cli.studies.stats import head_finding

TOP_BINS = np.array([0, 30, 60, 90, 120])  # of Figure 5
LORENZ_POINTS = 201
COVERAGE = ["items_recommended", "catalogue_share", "tail_items", "hits", "items_hit", "tail_hits"]
CONCENTRATION = ["gini", "gini_binned", "entropy", "weighted_gini", "hit_gini"]


@study(Options, uses=[*TESTING, "fits"])
def coverage(setup: Setup, options: Options, runner: Runner) -> Draft:
    """How much of the catalogue each algorithm shows: Tables 8 and 9 and Figures 5, 6 and 17.

    >>> result = coverage(Setup("synthetic:users=50,items=40,ratings=600", "random"))
    >>> result["table08_coverage"]["catalogue_share"].round(1).tolist()
    [1.0]
    """
    named = NamedAlgorithms.parse(setup)
    loaded, workload = prepare(setup)
    algorithms = named.to_run(runner, workload)
    compared = compare_algorithms(runner, workload, algorithms, select(COVERAGE + CONCENTRATION), setup.fits)
    curves = {algorithm.label: _held_by_top(compared.exposures(algorithm)) for algorithm in compared.algorithms}
    tables = [
        compared.table("table08_coverage", "Catalogue coverage", COVERAGE),
        compared.table("table09_gini", "Concentration", CONCENTRATION),
        _concentration(curves),
        _lorenz(curves),
    ]
    return Draft(loaded, workload, tables, [head_finding(loaded), *_findings(compared, curves)])


def _held_by_top(exposures: list[Array]) -> Array:
    """The share of all recommendations that the k most recommended items hold, for k from 0."""
    return mean_of(np.array([ratio(np.cumsum([0, *np.sort(shown)[::-1]]), shown.sum()) for shown in exposures]), 0)


def _concentration(curves: dict[str, Array]) -> Table:
    names = [f"{low + 1} to {high}" for low, high in pairwise(TOP_BINS)] + ["all others"]
    frames = [
        pd.DataFrame(
            {"algorithm": label, "items": names, "share": np.diff([*curve.take(TOP_BINS, mode="clip"), curve[-1]])}
        )
        for label, curve in curves.items()
    ]
    labels = {"items": "The algorithm's items, most recommended first", "share": "Share of recommendations"}
    chart = Chart("items", ["share"], kind="rows", labels=labels)
    return Table(
        "fig05_concentration",
        "Concentration on the most recommended items",
        pd.concat(frames, ignore_index=True),
        chart=chart,
        printed=False,
    )


def _lorenz(curves: dict[str, Array]) -> Table:
    shares = np.linspace(0, 1, LORENZ_POINTS)
    frames = [
        pd.DataFrame(
            {
                "algorithm": label,
                "item_share": shares,
                "recommendation_share": 1 - np.interp(1 - shares, np.linspace(0, 1, len(curve)), curve),
            }
        )
        for label, curve in curves.items()
    ]
    labels = {
        "item_share": "Share of items, least recommended first",
        "recommendation_share": "Their share of recommendations",
    }
    chart = Chart("item_share", ["recommendation_share"], labels=labels)
    return Table("fig17_lorenz", "Lorenz curves", pd.concat(frames, ignore_index=True), chart=chart, printed=False)


def _findings(compared: Comparison, curves: dict[str, Array]) -> Iterator[str]:
    if ends := compared.leaders("items_recommended"):
        for end, words in zip(ends[::-1], ("most", "least"), strict=True):
            size = f"{end.row['catalogue_share']:.1%}, {end.row['items_recommended']:,.0f} items"
            if end.rivals:
                yield f"Among those that show the {words} of the catalogue ({size}), {end.tie} cannot be told apart."
            else:
                yield f"{end.name} shows the {words} of the catalogue ({size})."
    if narrow := [label for label, curve in curves.items() if len(curve) > 120 and curve[30] >= 0.9]:
        yield f"Just 30 items fill 90% or more of the lists of {', '.join(narrow)}."
