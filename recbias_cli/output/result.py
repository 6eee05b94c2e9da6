"""What a study returns, and all that the output needs to know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from recbias_cli.output.summary import Summary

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


@dataclass(frozen=True, eq=False, repr=False)
class Result(Mapping[str, pd.DataFrame]):
    """What a study found. It maps the name of each table to a DataFrame, and shows itself in a notebook.

    >>> from recbias_cli import api
    >>> result = api.stats(api.Setup("synthetic:users=50,items=40,ratings=600"))
    >>> list(result), result["table03_dataset"]["items"].tolist()
    (['table03_dataset', 'long_tail'], [40])
    """

    study: str
    dataset: str
    tables: dict[str, Table]
    findings: list[str]
    facts: dict[str, object]  # how it was made, for the manifest
    failures: dict[str, str] = field(default_factory=dict)  # why an algorithm has no row
    breaches: list[str] = field(default_factory=list)  # the limits that were crossed
    documents: dict[str, object] = field(default_factory=dict)  # JSON or text files, by name
    inputs: Sequence[str] = ()  # files that saving must not replace
    summary: Summary | None = None  # for the report's first page

    __eq__, __hash__ = object.__eq__, object.__hash__  # DataFrames have no truth value to compare by

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise KeyError(f"{self.study} has no table {name!r}, but {', '.join(self.tables)}")
        return self.tables[name].frame

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"<{self.study} on {self.dataset}: {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        from recbias_cli.output.notebook import as_html

        return as_html(self)
