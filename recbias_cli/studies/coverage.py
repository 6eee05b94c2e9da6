"""How much of the catalogue each algorithm shows, and how unequally."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from recbias_cli.numerics import Array, mean_of, ratio
from recbias_cli.settings import Setup
from recbias_cli.studies.arguments import study
from recbias_cli.studies.comparison import compare_all, extremes
from recbias_cli.studies.result import Chart, Result, Table
from recbias_cli.studies.stats import head_finding
from recbias_cli.studies.workbench import Workbench

TOP_BINS = np.array([0, 30, 60, 90, 120])  # of Figure 5
LORENZ_POINTS = 201


@study
def coverage(setup: Setup) -> Result:
    """Tables 8 and 9 and Figures 5, 6 and 17."""
    bench = Workbench("coverage", setup)
    compared = compare_all(bench, bench.algorithms())
    curves = {algorithm.label: _held_by_top(compared.exposures(algorithm)) for algorithm in compared.algorithms}
    tables = [
        compared.table(
            "table08_coverage", "Catalogue coverage", ["items_recommended", "catalogue_share", "tail_items"]
        ),
        compared.table("table09_gini", "Concentration", ["gini", "gini_binned", "entropy"]),
        _concentration(curves),
        _lorenz(curves),
    ]
    return bench.result(tables, [head_finding(bench), *_findings(compared.means, curves)])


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
        (),
        chart,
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
    return Table("fig17_lorenz", "Lorenz curves", pd.concat(frames, ignore_index=True), (), chart)


def _findings(means: pd.DataFrame, curves: dict[str, Array]) -> Iterator[str]:
    if ends := extremes(means, "items_recommended"):
        low, high = ends
        yield (
            f"{high['algorithm']} shows the most of the catalogue ({high['catalogue_share']:.0%}), "
            f"{low['algorithm']} the least ({low['catalogue_share']:.1%}, {low['items_recommended']:,.0f} items)."
        )
    if narrow := [label for label, curve in curves.items() if len(curve) > 120 and curve[30] >= 0.9]:
        yield f"Just 30 items fill 90% or more of the lists of {', '.join(narrow)}."
