"""What a study returns, and all that the output needs to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd


@dataclass(frozen=True)
class Chart:
    """A panel for each column in `y`, with a line, a point or a row of bars for each series.

    A row without an x is a level line. Columns `<y>_low` and `<y>_high` become a band.
    """

    x: str
    y: Sequence[str]
    series: str = "algorithm"
    kind: Literal["lines", "points", "rows"] = "lines"
    labels: Mapping[str, str] = field(default_factory=dict)  # of axes, by column
    log_x: bool = False
    log_y: bool = False
    ringed: str | None = None  # a column that says which points to ring
    notes: str | None = None  # a column of words for the ringed points
    limit: tuple[str, float] | None = None  # a labelled level line
    closer: float | None = None  # adds a panel with only the points above this y


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # of its files
    title: str
    frame: pd.DataFrame
    shown: Sequence[str] | None = None  # the columns for a terminal; None for all
    chart: Chart | None = None
    best: frozenset[tuple[int, str]] = frozenset()  # cells (row, column) that are significantly best
    rows_shown: int = 60
    typeset: Sequence[str] | None = None  # the columns for LaTeX and Markdown, if not those that are shown


@dataclass(frozen=True, eq=False)
class Result:
    """`result[name]` is a table as a DataFrame."""

    study: str
    dataset: str
    tables: dict[str, Table]
    findings: list[str]
    facts: dict[str, Any]  # how it was made, for the manifest
    failures: dict[str, str] = field(default_factory=dict)  # why an algorithm has no row
    breaches: list[str] = field(default_factory=list)  # of an audit's limits
    documents: dict[str, Any] = field(default_factory=dict)  # JSON files, by name
    inputs: Sequence[str] = ()  # files that saving must not replace

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name].frame

    def __repr__(self) -> str:
        return f"<{self.study} on {self.dataset}: {', '.join(self.tables)}>"
