"""The options of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from recbias_cli.messages import InputError
from recbias_cli.parameters import Options, param
from recbias_cli.settings import MAX_LIST_LENGTH, TOP_N, DataSource, Setup

DataSources: TypeAlias = DataSource | Mapping[str, DataSource] | Sequence[DataSource]
SHOWN = ("recall_all", "ndcg_all", "tail_share", "gini")


@dataclass(eq=False)
class CompareOptions(Options):
    dataset: DataSources | None = param(
        None, "A named data set or your own file.", metavar="NAME|PATH", repeatable=True, path=True
    )
    test: DataSources | None = param(
        None, "A test file for each data set, in the same order.", metavar="PATH", repeatable=True, path=True
    )
    validation: DataSources | None = param(
        None, "A file to tune on for each, in place of a holdout.", metavar="PATH", repeatable=True, path=True
    )
    top_n: Sequence[int] = param(
        (), "The list lengths; 10 by default. Tuning is for the first.", 1, MAX_LIST_LENGTH, "N,N"
    )
    seeds: int = param(3, "How often a random model is fitted on the training part.", 1, 100, "N")
    trials: int = param(20, "Settings to try for each algorithm; 1 takes it as it is given.", 1, 2000, "N")
    tune_for: str = param(
        "ndcg_all", "The metric to tune for; weighted_ndcg counts a hit by 1 / popularity.", metavar="METRIC"
    )
    space: Mapping[str, Sequence[object]] | None = param(
        None, "What to try, as ease.lambda=5..500:log or Ours.k=2,5.", metavar="ALGO.KEY=VALUES", repeatable=True
    )
    metrics: Sequence[str] = param(SHOWN, "The table's columns.", metavar="METRIC,METRIC")
    objective: str = param("gini", "The bias metric of the trade-off curves.", metavar="METRIC")
    dial: Mapping[str, Sequence[object]] | None = param(
        None, "The values on an algorithm's curve, as Ours.gamma=0,0.5,1.", metavar="ALGO.KEY=V1,V2", repeatable=True
    )
    no_curves: bool = param(False, "Leave out the trade-off curves, which cost a fit for each point.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.metrics = tuple(dict.fromkeys(self.metrics))
        if not self.metrics or (self.dataset is not None and not _listed(self.dataset)):
            raise InputError("compare needs at least one data set and one metric")

    def setups(self, setup: Setup) -> list[tuple[str | None, Setup]]:
        """One for each data set, with any name that it was given."""
        datasets = _listed(setup.source if self.dataset is None else self.dataset)
        names = [name for name, _ in datasets]
        tests = _one_each("test", setup.test if self.test is None else self.test, names)
        validations = _one_each("validation", setup.validation if self.validation is None else self.validation, names)
        first = self.cutoffs(setup)[0]
        return [
            (name, replace(setup, dataset=dataset, test=test, validation=validation, top_n=first))
            for (name, dataset), test, validation in zip(datasets, tests, validations, strict=True)
        ]

    def cutoffs(self, setup: Setup) -> list[int]:
        return list(dict.fromkeys(self.top_n or [setup.top_n or TOP_N]))


def _one_each(option: str, given: DataSources | None, names: Sequence[str | None]) -> list[DataSource | None]:
    """For data sets of these names: by name if both have names, else in order."""
    sources = [(name, None) for name in names] if given is None else _listed(given)
    if len(sources) != len(names):
        raise InputError(f"give one --{option} for each --dataset, or none")
    by_name: dict[str | None, DataSource | None] = dict(sources)
    return (
        [by_name[name] for name in names]
        if len(by_name) > 1 and by_name.keys() == set(names)
        else [source for _, source in sources]
    )


def _listed(sources: DataSources) -> list[tuple[str | None, DataSource]]:
    if isinstance(sources, dict):
        return list(sources.items())
    return [(None, source) for source in (sources if isinstance(sources, tuple) else [sources])]
