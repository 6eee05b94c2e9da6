"""A table of a result, and its chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

BEST_MEANS = "best, and different from all others at p < 0.05"


@dataclass(frozen=True)
class Chart:
    """A panel for each column in `y`, with a line, a point or a row of bars for each series.

    `bars` is for an x that holds categories, and puts the series side by side in each.
    A row without an x is a level line. Columns `<y>_low` and `<y>_high` become a band.
    """

    x: str
    y: Sequence[str]
    series: str = "algorithm"
    kind: Literal["lines", "points", "rows", "bars"] = "lines"
    labels: Mapping[str, str] = field(default_factory=dict)  # of axes, by column
    log_x: bool = False
    log_y: bool = False
    ringed: str | None = None  # a column that says which points to ring
    notes: str | None = None  # a column of words for the ringed points
    limit: tuple[str, float] | None = None  # a labelled level line
    facet: str | None = None  # a column with a panel for each of its values


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its files
    title: str
    frame: pd.DataFrame
    shown: Sequence[str] | None = None  # the main columns; None for all
    chart: Chart | None = None
    best: frozenset[tuple[int, str]] = frozenset()  # cells (row, column) to mark
    printed: bool = True  # if not, it is data for a figure or for joining
    rows_shown: int = 60
    best_means: str = BEST_MEANS
    about_lists: bool = True  # and so under a protocol
    protocol: str = ""  # the cut-off, and what counts as relevant
    about: str = ""  # sentences for under its title in the report
    as_lists: bool = False  # whether the report shows it as users' lists, side by side

    @property
    def caption(self) -> str:
        return f"{self.title} ({self.protocol})" if self.protocol else self.title
