"""Draw a table's chart."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.output.cells import printable
from recbias_cli.output.labels import label_of
from recbias_cli.output.result import Chart, Table
from recbias_cli.output.style import RC, looks

Series = dict[str, pd.DataFrame]
Styles = dict[str, dict[str, Any]]
UNDATED: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
LIMIT: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
LETTER, LINE = 0.075, 0.2  # inches


def draw(table: Table, dataset: str, formats: Sequence[str]) -> dict[str, bytes]:
    """The figure's content in each format. Margins are set by hand: automatic layout doubles the time."""
    chart = table.chart
    assert chart is not None
    series = {str(label): rows for label, rows in table.frame.groupby(chart.series, sort=False)}
    with matplotlib.rc_context(RC), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = (_rows if chart.kind == "rows" else _panels)(chart, series, looks(list(series)))
        width, height = figure.get_size_inches()
        title = textwrap.fill(printable(f"{table.caption}: {dataset}"), int(width / 0.095))
        figure.text(0.12 / width, 1 - 0.12 / height, title, fontsize=11, fontweight="bold", va="top")
        contents = {ending: io.BytesIO() for ending in formats}
        for ending, content in contents.items():
            figure.savefig(content, format=ending, metadata=UNDATED[ending])
    return {ending: content.getvalue() for ending, content in contents.items()}


def _panels(chart: Chart, series: Series, styles: Styles) -> Figure:
    panels = [name for name in chart.y if any(rows[name].notna().any() for rows in series.values())] or list(
        chart.y[:1]
    )
    views = [(name, series) for name in panels]
    if chart.closer is not None:
        views.append((panels[0], {label: rows[rows[panels[0]] >= chart.closer] for label, rows in series.items()}))
    across = min(len(views), 2 if len(views) == 4 else 3)
    down, names = math.ceil(len(views) / across), [_short(label) for label in series]
    names += chart.limit[:1] if chart.limit else []
    key = 0.9 + LETTER * max(map(len, names))
    width = (6.4, 9.6, 11.4)[across - 1] + key
    height = max(4.8 if len(views) < 3 else 0.7 + 3.1 * down, 0.9 + LINE * len(names))
    figure = Figure((width, height))
    margins = {"left": 0.85 / width, "right": 1 - key / width, "top": 1 - 0.6 / height, "bottom": 0.6 / height}
    grid = figure.add_gridspec(down, across, wspace=0.24 if across == 2 else 0.3, hspace=0.28, **margins)
    for index, (name, shown) in enumerate(views):
        _panel(figure.add_subplot(grid[index]), chart, name, shown, styles)
    if chart.closer is not None:
        figure.axes[-1].set_title("A closer look", fontsize=9)
    line: dict[str, Any] = {"linestyle": ""} if chart.kind == "points" else {}
    handles = [Line2D([], [], **style | line) for style in styles.values()]
    handles += [Line2D([], [], **LIMIT)] if chart.limit else []
    figure.legend(
        handles,
        [f" {name}" for name in names],
        loc="upper left",
        bbox_to_anchor=(margins["right"], margins["top"]),
        handlelength=3,
    )
    return figure


def _panel(axes: Axes, chart: Chart, name: str, series: Series, styles: Styles) -> None:
    for index, (label, rows) in enumerate(series.items()):
        style, placed = styles[label], rows[rows[chart.x].notna()]
        for level in rows[name][rows[chart.x].isna()].dropna():
            level_style: dict[str, Any] = {
                "linewidth": 1,
                "linestyle": ":" if len(placed) else style["linestyle"],
                "marker": "" if len(placed) else style["marker"],
            }
            axes.axhline(level, **style | level_style)
        if chart.kind == "points":
            alone: dict[str, Any] = {"linestyle": "", "markersize": style["markersize"] * 1.4}
            axes.plot(placed[chart.x], placed[name], **style | alone)
        else:
            axes.plot(placed[chart.x], placed[name], markevery=_marked(placed[name], index / len(series)), **style)
        if f"{name}_low" in placed:
            axes.fill_between(
                placed[chart.x],
                placed[f"{name}_low"],
                placed[f"{name}_high"],
                color=style["color"],
                alpha=0.18,
                linewidth=0,
            )
        if chart.ringed:
            ringed = placed[placed[chart.ringed]]
            axes.scatter(ringed[chart.x], ringed[name], s=220, facecolors="none", edgecolors="black", zorder=3)
            for _, row in ringed.head(12 if chart.notes else 0).iterrows():
                axes.annotate(
                    _short(row[str(chart.notes)]),
                    (row[chart.x], row[name]),
                    (0, 10),
                    textcoords="offset points",
                    ha="center",
                    fontsize=8,
                )
    if chart.notes:
        axes.margins(0.15, 0.1)
    if chart.limit:
        axes.axhline(chart.limit[1], **LIMIT)
    _scales(axes, chart, pd.concat([rows[chart.x] for rows in series.values()]))
    axes.set(xlabel=_axis_label(chart, chart.x), ylabel=_axis_label(chart, name))


def _marked(values: "pd.Series[float]", phase: float) -> list[int] | None:
    """On a long line markers are few, staggered between series, and mostly where it moves."""
    if len(values) <= 20:
        return None
    moves = np.nan_to_num(np.abs(np.diff(values, prepend=values.iloc[0])))
    way = np.cumsum(moves + (moves.mean() or 1) / 4)
    return list(map(int, np.searchsorted(way, (np.arange(5) + phase) / 5 * way[-1])))


def _scales(axes: Axes, chart: Chart, xs: "pd.Series[Any]") -> None:
    if chart.log_x and (xs > 0).any():
        if (xs == 0).any():
            axes.set_xscale(
                "symlog", linthresh=10 ** math.floor(math.log10(max(xs[xs > 0].min(), xs.max() / 1000))), linscale=0.5
            )
            axes.set_xlim(left=0)
        else:
            axes.set_xscale("log")
    elif xs.dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if chart.log_y:
        axes.set_yscale("log")
    for axis in (axis for axis, log in ((axes.xaxis, chart.log_x), (axes.yaxis, chart.log_y)) if log):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def _rows(chart: Chart, series: Series, styles: Styles) -> Figure:
    """A row of bars for each series, all on one scale. Many algorithms stay apart this way."""
    name, names, bins = chart.y[0], [_short(label) for label in series], next(iter(series.values()))[chart.x]
    left, height = 0.75 + LETTER * max(map(len, names)), 1.3 + max(1.2, 0.36 * len(series))
    figure, places = Figure((left + 7, height)), np.arange(len(bins))
    axes = figure.add_axes((left / (left + 7), 0.6 / height, 6.7 / (left + 7), 1 - 1.2 / height))
    tallest = max(np.nanmax(rows[name].to_numpy(), initial=1e-9) for rows in series.values())
    edges = np.column_stack([places - 0.45, places + 0.45]).ravel()
    for base, (label, rows) in zip(range(len(series), 0, -1), series.items(), strict=True):
        shares = rows[name].fillna(0).to_numpy()
        tops = base + 0.88 * np.column_stack([shares, 0 * shares]).ravel() / tallest
        axes.fill_between(edges, base, tops, step="post", color=styles[label]["color"], linewidth=0)
        axes.plot(-0.02, base + 0.3, **styles[label], transform=axes.get_yaxis_transform(), clip_on=False)
        peak = int(shares.argmax())
        top, side = base + 0.88 * shares[peak] / tallest, -1 if peak > len(bins) / 2 else 1
        if top < base + 0.45:
            axes.text(peak, top + 0.04, f"{shares[peak]:.0%}", ha="center", va="bottom", fontsize=8)
        else:  # no room above it
            axes.text(
                peak + 0.52 * side,
                top + 0.06,
                f"{shares[peak]:.0%}",
                ha="left" if side > 0 else "right",
                va="top",
                fontsize=8,
            )
    axes.set(xlim=(-0.6, len(bins) - 0.4), ylim=(1, len(series) + 1), xlabel=_axis_label(chart, chart.x))
    axes.set_xticks(places[:: 1 + len(bins) // 20], list(map(str, bins))[:: 1 + len(bins) // 20])
    axes.set_yticks(np.arange(len(series), 0, -1) + 0.3, names)
    axes.hlines(range(1, len(series) + 1), -0.6, len(bins), color="#bbbbbb", linewidth=0.6)
    axes.tick_params(axis="y", length=0, pad=18)
    axes.set_ylabel(_axis_label(chart, name) if len(series) > 4 else label_of(name))
    axes.grid(False)
    axes.spines["left"].set_visible(False)
    return figure


def _axis_label(chart: Chart, column: str) -> str:
    metric = describe_metric(column)
    hint = f" ({metric.better} is better)" if metric and metric.better != "neither" else ""
    return chart.labels.get(column, label_of(column) + hint)


def _short(label: str) -> str:
    return printable(label if len(label) <= 44 else f"{label[:21]}...{label[-20:]}")
