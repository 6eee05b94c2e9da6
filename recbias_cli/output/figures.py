"""Draw a table's chart."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.output.cells import printable
from recbias_cli.output.labels import label_of
from recbias_cli.output.style import IN_A_COLUMN, RC, fillings, looks
from recbias_cli.output.table import Chart, Table

Series = dict[str, pd.DataFrame]
Styles = dict[str, dict[str, Any]]
CAVEAT = re.compile("synthetic|stand-in")
LIMIT: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
LETTER = 0.075  # inches, as are the next two
LINE = 0.2
COLUMN = 3.33


def draw(table: Table, dataset: str, formats: Sequence[str]) -> dict[str, bytes]:
    """The figure's content in each format: PNG for the screen, and SVG or PDF for a paper's column."""
    chart = table.chart
    caption = printable(f"{table.caption}: {dataset}")
    contents = {}
    assert chart is not None
    styles = looks(list(_series(chart, table.frame)))
    for ending in formats:
        rc = RC if ending == "png" else RC | IN_A_COLUMN
        content = io.BytesIO()
        with matplotlib.rc_context(rc), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
            if ending == "png":
                _for_the_screen(chart, table.frame, styles, caption).savefig(content, format=ending)
            else:
                metadata = {"Title": caption, "Date" if ending == "svg" else "CreationDate": None}
                _for_a_column(chart, table.frame, styles, dataset).savefig(content, format=ending, metadata=metadata)
        contents[ending] = content.getvalue()
    return contents


@dataclass(frozen=True)
class View:
    """What one panel shows."""

    y: str
    series: Series
    title: str = ""


def _series(chart: Chart, frame: pd.DataFrame) -> Series:
    return {str(label): rows for label, rows in frame.groupby(chart.series, sort=False)}


def _views(chart: Chart, frame: pd.DataFrame) -> list[View]:
    names = [name for name in chart.y if frame[name].notna().any()] or chart.y[:1]
    parts = [("", frame)]
    if chart.facet and frame[chart.facet].nunique() > 1:
        parts = [(_short(str(title)), rows) for title, rows in frame.groupby(chart.facet, sort=False)]
    return [View(name, _series(chart, rows), title) for title, rows in parts for name in names]


def _key(chart: Chart, styles: Styles) -> tuple[list[Artist], list[str]]:
    line: dict[str, Any] = {"linestyle": ""} if chart.kind == "points" else {}
    entries: list[tuple[Artist, str]] = [
        (Patch(**fillings(styles)[label]) if chart.kind == "bars" else Line2D([], [], **style | line), _short(label))
        for label, style in styles.items()
    ]
    entries += [(Line2D([], [], **LIMIT), chart.limit[0])] if chart.limit else []
    return [handle for handle, _ in entries], [f" {name}" for _, name in entries]  # Matplotlib hides a leading _


def _for_the_screen(chart: Chart, frame: pd.DataFrame, styles: Styles, caption: str) -> Figure:
    """Margins are set by hand: automatic layout doubles the time."""
    figure = _rows(chart, _series(chart, frame), styles) if chart.kind == "rows" else _panels(chart, frame, styles)
    width, height = figure.get_size_inches()
    title = textwrap.fill(caption, int(width / 0.095))
    figure.text(0.12 / width, 1 - 0.12 / height, title, fontsize=11, fontweight="bold", va="top")
    return figure


def _for_a_column(chart: Chart, frame: pd.DataFrame, styles: Styles, dataset: str) -> Figure:
    """The paper's caption takes the title's place. Only that data is synthetic, or a stand-in, stays in the picture."""
    styles = {label: style | {"markersize": 0.7 * style["markersize"]} for label, style in styles.items()}
    if chart.kind == "rows":
        figure = Figure((COLUMN, 0.9 + 0.26 * len(styles)), layout="constrained")
        _bars(figure.add_subplot(), chart, _series(chart, frame), styles)
    else:
        views = _views(chart, frame)
        handles, names = _key(chart, styles)
        across = int(np.clip(60 // (8 + max(map(len, names))), 1, 3))
        figure = Figure((COLUMN, 1.9 * len(views) + 0.15 * math.ceil(len(names) / across) + 0.2), layout="constrained")
        for index, view in enumerate(views):
            _panel(figure.add_subplot(len(views), 1, index + 1), chart, view, styles)
        figure.legend(handles, names, loc="outside lower center", ncols=across, handlelength=2.5, columnspacing=1)
    if not figure.axes[0].get_title() and (caveat := CAVEAT.search(dataset)):
        figure.axes[0].set_title(f"{caveat[0]} data", loc="right", fontsize=6, color="#555555")
    return figure


def _panels(chart: Chart, frame: pd.DataFrame, styles: Styles) -> Figure:
    views = _views(chart, frame)
    handles, names = _key(chart, styles)
    across = min(len(views), 2 if len(views) == 4 else 3)
    down = math.ceil(len(views) / across)
    key = 0.85 + LETTER * max(map(len, names))
    width = (6.4, 9.6, 11.4)[across - 1] + key
    height = max(4.8 if len(views) < 3 else 0.7 + 3.1 * down, 0.9 + LINE * len(names))
    figure = Figure((width, height))
    top = 0.8 if views[0].title else 0.6
    margins = {"left": 0.85 / width, "right": 1 - key / width, "top": 1 - top / height, "bottom": 0.6 / height}
    grid = figure.add_gridspec(down, across, wspace=0.24 if across == 2 else 0.3, hspace=0.32, **margins)
    for index, view in enumerate(views):
        _panel(figure.add_subplot(grid[index]), chart, view, styles)
    figure.legend(handles, names, loc="upper left", bbox_to_anchor=(margins["right"], margins["top"]), handlelength=3)
    return figure


def _panel(axes: Axes, chart: Chart, view: View, styles: Styles) -> None:
    axes.set_title(view.title, fontsize="medium")
    (_side_by_side if chart.kind == "bars" else _lines)(axes, chart, view, styles)
    axes.set(xlabel=_axis_label(chart, chart.x), ylabel=_axis_label(chart, view.y))
    if view.y.endswith("_change"):
        axes.axhline(0, **LIMIT)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _side_by_side(axes: Axes, chart: Chart, view: View, styles: Styles) -> None:
    categories = pd.Index(pd.concat([rows[chart.x] for rows in view.series.values()]).unique())
    width = 0.8 / len(view.series)
    for index, (label, rows) in enumerate(view.series.items()):
        known = rows.dropna(subset=view.y)
        places = categories.get_indexer(pd.Index(known[chart.x])) - 0.4 + width * (index + 0.5)
        axes.bar(places, known[view.y], width, **fillings(styles)[label])
    axes.set_xticks(range(len(categories)), [_short(str(name)) for name in categories])
    axes.set_xlim(-0.5, len(categories) - 0.5)
    axes.grid(False, axis="x")


def _lines(axes: Axes, chart: Chart, view: View, styles: Styles) -> None:
    name = view.y
    series = view.series
    for index, (label, rows) in enumerate(series.items()):
        style = styles[label]
        placed = rows[rows[chart.x].notna()]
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
                    fontsize="small",
                )
    if chart.notes:
        axes.margins(0.15, 0.1)
    if chart.limit:
        axes.axhline(chart.limit[1], **LIMIT)
    _scales(axes, chart, pd.concat([rows[chart.x] for rows in series.values()]))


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
    elif xs.dtype.kind == "O":  # dates, as text
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    if chart.log_y:
        axes.set_yscale("log")
    for axis in (axis for axis, log in ((axes.xaxis, chart.log_x), (axes.yaxis, chart.log_y)) if log):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def _rows(chart: Chart, series: Series, styles: Styles) -> Figure:
    left = 0.75 + LETTER * max(len(_short(label)) for label in series)
    height = 1.3 + max(1.2, 0.36 * len(series))
    figure = Figure((left + 7, height))
    _bars(figure.add_axes((left / (left + 7), 0.6 / height, 6.7 / (left + 7), 1 - 1.2 / height)), chart, series, styles)
    return figure


def _bars(axes: Axes, chart: Chart, series: Series, styles: Styles) -> None:
    """A row of bars for each series, all on one scale. Many algorithms stay apart this way."""
    name = chart.y[0]
    names = [_short(label) for label in series]
    bins = next(iter(series.values()))[chart.x]
    places = np.arange(len(bins))
    every = 1 + int(len(bins) / 3 / (axes.bbox.width / axes.figure.dpi))
    tallest = max(np.nanmax(rows[name].to_numpy(), initial=1e-9) for rows in series.values())
    edges = np.column_stack([places - 0.45, places + 0.45]).ravel()
    for base, (label, rows) in zip(range(len(series), 0, -1), series.items(), strict=True):
        shares = rows[name].fillna(0).to_numpy()
        tops = base + 0.88 * np.column_stack([shares, 0 * shares]).ravel() / tallest
        axes.fill_between(edges, base, tops, step="post", color=styles[label]["color"], linewidth=0)
        axes.plot(-0.02, base + 0.3, **styles[label], transform=axes.get_yaxis_transform(), clip_on=False)
        peak = int(shares.argmax())
        top = base + 0.88 * shares[peak] / tallest
        side = -1 if peak > len(bins) / 2 else 1
        if top < base + 0.45:
            axes.text(peak, top + 0.04, f"{shares[peak]:.0%}", ha="center", va="bottom", fontsize="small")
        else:  # no room above it
            axes.text(
                peak + 0.52 * side,
                top + 0.06,
                f"{shares[peak]:.0%}",
                ha="left" if side > 0 else "right",
                va="top",
                fontsize="small",
            )
    axes.set(xlim=(-0.6, len(bins) - 0.4), ylim=(1, len(series) + 1), xlabel=_axis_label(chart, chart.x))
    axes.set_xticks(places[::every], list(map(str, bins))[::every])
    axes.set_yticks(np.arange(len(series), 0, -1) + 0.3, names)
    axes.hlines(range(1, len(series) + 1), -0.6, len(bins), color="#bbbbbb", linewidth=0.6)
    axes.tick_params(axis="y", length=0, pad=18)
    axes.set_ylabel(_axis_label(chart, name) if len(series) > 4 else label_of(name))
    axes.grid(False)
    axes.spines["left"].set_visible(False)


def _axis_label(chart: Chart, column: str) -> str:
    metric = describe_metric(column)
    hint = f" ({metric.better} is better)" if metric and metric.better != "neither" else ""
    return chart.labels.get(column, label_of(column) + hint)


def _short(label: str) -> str:
    return printable(label if len(label) <= 44 else f"{label[:21]}...{label[-20:]}")
