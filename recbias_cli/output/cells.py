"""A table's cells as people read them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recbias_cli.metrics.by_column import describe_metric
from recbias_cli.output.labels import label_of

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
EXACT = ("lambda", "strength", "value", "omega", "omega_neg", "epochs")  # settings, not measurements
MIXED = ("baseline", "value", "chosen", "published", "ours", "difference")  # of different metrics
CHANGE = re.compile(r"(?!gini_change)(\w+_)?change(_low|_high)?")  # a relative one
COMPARED = ("baseline", "value", "chosen")  # beside a column `metric`, which says what they hold
COUNTS = ("hits", "items")  # the units of the metrics that count


def printable(text: str) -> str:
    return CONTROL.sub(" ", text)


def is_numeric(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "iuf"


def readable(column: "pd.Series[Any]") -> list[str]:
    """A column's cells; numbers get as many decimals as their size warrants."""
    if column.dtype.kind == "b":
        return ["yes" if cell else "" for cell in column]
    if column.name == "metric":
        return [label_of(str(cell)) for cell in column]
    if CHANGE.fullmatch(str(column.name)) and column.dtype.kind == "f":
        return [_change(value) for value in column]
    if column.dtype.kind != "f":
        return ["" if pd.isna(cell) else printable(str(cell)) for cell in column]
    values = column.to_numpy()
    name = str(column.name)
    known = np.abs(values[~np.isnan(values)])
    if name in EXACT and (known == known.round(6)).all():
        pattern = "g"
    elif name.startswith("p_"):
        pattern = ".2g"
    elif (known == np.round(known)).all() and (known.max(initial=0) > 1 or _is_count(name)):
        pattern = ".0f"
    elif known.max(initial=0) >= 100 and name not in MIXED:
        pattern = ".1f"
    else:
        return ["" if np.isnan(value) else f"{value:.{1 if abs(value) >= 100 else 4}f}" for value in values]
    return ["" if np.isnan(value) else format(value, pattern) for value in values]


def cells_of(frame: pd.DataFrame, name: str) -> list[str]:
    """A column's cells, as mean ± standard deviation where the frame has those in `<name>_sd`."""
    cells = readable(frame[name])
    if name in COMPARED and "metric" in frame and is_numeric(frame[name]):
        counts = {metric for metric in frame["metric"].unique() if _is_count(str(metric))}
        is_whole = frame["metric"].isin(counts) & (frame[name] % 1 == 0)
        cells = [cell.partition(".")[0] if whole else cell for cell, whole in zip(cells, is_whole, strict=True)]
    if f"{name}_sd" not in frame or not (frame[f"{name}_sd"] > 1e-12).any():
        return cells
    return [
        f"{cell} ± {spread:.{len(cell.partition('.')[2])}f}" if cell else ""
        for cell, spread in zip(cells, frame[f"{name}_sd"], strict=True)
    ]


def _is_count(name: str) -> bool:
    metric = describe_metric(name)
    return metric.unit in COUNTS if metric else name == "showings"


def _change(value: float) -> str:
    return "" if np.isnan(value) else f"{value:+.1%}"


def with_content(frame: pd.DataFrame, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The given columns, without those that are empty throughout."""
    chosen = frame if columns is None else frame[list(columns)]
    return chosen.loc[:, [_has_content(column) for _, column in chosen.items()]]


def _has_content(column: "pd.Series[Any]") -> bool:
    return bool(column.any() if column.dtype.kind == "b" else (column.notna() & (column != "")).any())
