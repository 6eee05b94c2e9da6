"""What a study returns, and all that the output needs to know."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from recbias_cli.output.summary import Summary
from recbias_cli.output.table import Table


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

    __eq__ = object.__eq__  # DataFrames have no truth value to compare by
    __hash__ = object.__hash__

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
        from recbias_cli.output.notebook import as_html  # it imports matplotlib, which is slow

        failures = [f"{label} {reason}." for label, reason in self.failures.items()]
        return as_html(self.study, self.dataset, [*self.breaches, *self.findings, *failures], self.tables.values())
