"""A study is a class of its own options and a function. Its command, TOML keys and Python form derive from those."""

import importlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from recbias_cli.datasets.loading import Loaded
from recbias_cli.datasets.named import DATASETS
from recbias_cli.messages import InputError, counted, log, recording_warnings
from recbias_cli.output.result import Result
from recbias_cli.output.summary import Summary
from recbias_cli.output.table import Table
from recbias_cli.parameters import Options, Parameter, flag, parameters, values_of
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Workload
from recbias_cli.settings import (
    RUNNING,
    AlgorithmOptions,
    DataOptions,
    MetricOptions,
    RunningOptions,
    Setup,
    SplitOptions,
)
from recbias_cli.study_index import STUDIES
from recbias_cli.threads import using_threads

Arguments = ParamSpec("Arguments")
StudyOptions = TypeVar("StudyOptions", bound=Options)

FITTING = (DataOptions, AlgorithmOptions, MetricOptions, RunningOptions)
TESTING = (*FITTING, SplitOptions)


@dataclass(frozen=True, eq=False)
class Draft:
    """What a study's function returns. How it was made is added to give the `Result`."""

    loaded: Loaded
    workload: Workload
    tables: Sequence[Table]
    findings: Sequence[str]
    breaches: Sequence[str] = ()
    documents: Mapping[str, object] = field(default_factory=dict)
    summary: Summary | None = None
    name: str | None = None  # of the data, if it is more than `loaded`
    facts: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    options: type[Options]
    uses: Sequence[type[Options] | str]  # of `Setup`: whole groups, and single options by name
    refuses: Mapping[str, str]  # options in those groups that it cannot honour, with what to do instead
    function: Callable[[Setup, Any, Runner], Draft]

    @property
    def shared(self) -> dict[str, Parameter]:
        """The options of `Setup` that it uses."""
        names = [
            name for used in (*self.uses, "quiet") for name in ([used] if isinstance(used, str) else parameters(used))
        ]
        declared = parameters(Setup)
        return {name: declared[name] for name in names if name not in self.refuses}

    def run(self, setup: Setup, options: Options) -> Result:
        if not isinstance(setup, Setup):
            raise InputError(f"{self.name} takes a Setup first, as in Setup(dataset, algo)")
        notes: list[str] = []
        with recording_warnings(notes), using_threads(setup.jobs):
            setup = self._without_unused(setup)
            runner = Runner(setup, setup.quiet)
            draft = self.function(setup, options, runner)
        if runner.computed or runner.cached:
            log.info(f"{counted(runner.computed, 'fit')} computed, {runner.cached:,} taken from the cache")
        given = {name: value for name, value in values_of(setup).items() if name in self.shared and name not in RUNNING}
        of_study = {name: value for name, value in values_of(options).items() if value is not None or name not in given}
        facts = data_facts(draft.loaded, draft.workload) | {
            **draft.facts,
            "options": _plain(given | of_study),
            "algorithms": runner.descriptions,
            "notes": list(dict.fromkeys(notes)),
        }
        return Result(
            self.name,
            draft.name or draft.loaded.dataset.name,
            {table.name: _finished(table, draft) for table in draft.tables},
            list(draft.findings),
            facts,
            runner.failures,
            list(draft.breaches),
            dict(draft.documents),
            [*input_paths(setup), *input_paths(options)],
            draft.summary,
        )

    def _without_unused(self, setup: Setup) -> Setup:
        """One `Setup` may serve several studies, so an option that this one has no use for is passed over."""
        unused = {}
        for name, parameter in parameters(Setup).items():
            value = getattr(setup, name)
            is_default = type(value) is type(parameter.default) and value == parameter.default
            if name in self.refuses and not is_default:
                raise InputError(f"{self.name} takes no {flag(name)}: {self.refuses[name]}")
            if name not in self.shared and name not in RUNNING and not is_default:
                unused[name] = parameter.default
        if unused:
            log.warning(f"{self.name} has no use for {', '.join(map(flag, unused))}")
        return replace(setup, **unused)


DECLARED: dict[str, Study] = {}


def find_study(name: str) -> Study:
    importlib.import_module(f"recbias_cli.studies.{STUDIES[name].module}")
    return DECLARED[name]


def study(
    options: Callable[Arguments, StudyOptions],
    uses: Sequence[type[Options] | str],
    refuses: Mapping[str, str] | None = None,
) -> Callable[[Callable[[Setup, StudyOptions, Runner], Draft]], Callable[Concatenate[Setup, Arguments], Result]]:
    """Declare a study. The function becomes one of a `Setup` and of the fields of `options`."""

    def declare(
        function: Callable[[Setup, StudyOptions, Runner], Draft],
    ) -> Callable[Concatenate[Setup, Arguments], Result]:
        assert isinstance(options, type)
        declared = DECLARED[function.__name__] = Study(function.__name__, options, uses, refuses or {}, function)

        def run(setup: Setup | None = None, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            return declared.run(Setup() if setup is None else setup, options(*arguments, **keywords))

        _present_as(run, function, options)
        return cast(Callable[Concatenate[Setup, Arguments], Result], run)

    return declare


def _present_as(run: Any, function: Callable[..., Draft], options: type) -> None:
    """Give the public function the study's name, and the signature and help that its options imply."""
    first = inspect.Parameter("setup", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=Setup | None)
    of_study = inspect.signature(options).parameters.values()
    run.__signature__ = inspect.Signature([first, *of_study], return_annotation=Result)
    run.__annotations__ = {one.name: one.annotation for one in (first, *of_study)} | {"return": Result}
    run.__name__ = function.__name__
    run.__qualname__ = function.__name__
    run.__module__ = function.__module__
    about, prompt, example = inspect.cleandoc(function.__doc__ or "").partition(">>>")
    helps = "".join(f"{name}: {parameter.describe()}\n" for name, parameter in parameters(options).items())
    run.__doc__ = f"{about}{helps}\n{prompt}{example}"


def input_paths(options: Options) -> Iterator[str]:
    for parameter in parameters(options).values():
        value = getattr(options, parameter.attribute) if parameter.path else None
        members = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else [value]
        for member in members:
            if isinstance(member, str | os.PathLike) and member not in DATASETS:
                yield os.fspath(member)


def _finished(table: Table, draft: Draft) -> Table:
    """With the protocol in its caption, and its ids as the user gave them."""
    tested = bool((draft.workload.split.tested_in >= 0).any())
    protocol = table.protocol or draft.workload.protocol.describe(tested) if table.about_lists else ""
    return replace(table, frame=draft.loaded.dataset.with_given_ids(table.frame), protocol=protocol)


def data_facts(loaded: Loaded, workload: Workload) -> dict[str, object]:
    split = workload.split
    data = {
        "sha256": loaded.dataset.digest,
        "source": loaded.unfiltered.in_full.digest,
        "users": split.data.n_users,
        "items": split.data.n_items,
        "ratings": len(split.data),
    }
    protocol = {"split": split.description, **vars(workload.protocol), "head": str(split.data.head_rule)}
    return {"data": data, "protocol": protocol, "seed": workload.seed}


def setups_of(setup: Setup, options: Options) -> list[Setup]:
    """One for each data set that a study runs on. Options that name several have a method `setups`."""
    return [one for _, one in options.setups(setup)] if hasattr(options, "setups") else [setup]


def folder_name(setup: Setup, options: Options) -> str:
    if hasattr(options, "dataset_name"):
        return str(options.dataset_name)[:100]
    return "+".join(dict.fromkeys(one.dataset_name for one in setups_of(setup, options)))[:100]


def _plain(value: object) -> object:
    """For JSON. A DataFrame or a model stands as its type's name."""
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else type(value).__name__
