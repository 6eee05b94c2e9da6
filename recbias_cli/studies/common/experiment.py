"""An experiment file: one study with its options, in TOML."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from recbias_cli.datasets.named import DATASETS
from recbias_cli.messages import InputError, unknown
from recbias_cli.output.result import Result
from recbias_cli.parameters import Options, configure, param, parameters
from recbias_cli.running.algorithms import parse_all, parse_reranker
from recbias_cli.settings import RUNNING, Setup
from recbias_cli.studies.common.declaration import Study, find_study, setups_of
from recbias_cli.studies.common.published import beside_published, read_published
from recbias_cli.study_index import STUDIES

VERSION = 1


@dataclass(eq=False)
class Header(Options):
    """The keys that are about the file itself."""

    version: int = param(VERSION, "The format's version.")
    study: str = param("", "The command.")
    title: str | None = param(None, "A heading for the report.")
    published: str | None = param(None, "A CSV of published values to show beside the results.", path=True)
    published_tables: Sequence[int | str] = param((), "Which of its tables to use.")


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    title: str
    study: Study
    setup: Setup
    options: Options
    published: pd.DataFrame | None

    @classmethod
    def read(cls, path: str | Path, overrides: Mapping[str, object] | None = None) -> Self:
        """Read and check a file. `overrides` replace its options, or say how it runs."""
        path = Path(path)
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
        try:
            return cls._checked(path, {key.replace("-", "_"): value for key, value in values.items()}, overrides or {})
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None

    def run(self) -> Result:
        result = self.study.run(self.setup, self.options)
        first, *others = setups_of(self.setup, self.options)
        tables = [] if self.published is None or others else beside_published(result, self.published, str(first.source))
        facts = {"experiment": self.title, **result.facts}
        return replace(result, tables=result.tables | {table.name: table for table in tables}, facts=facts)

    @classmethod
    def _checked(cls, path: Path, values: dict[str, Any], overrides: Mapping[str, object]) -> Self:
        if values.get("version") != VERSION:
            raise InputError(
                f"version must be {VERSION}, which this recbias reads; found {values.get('version', 'none')}"
            )
        if (name := str(values.get("study", ""))) not in STUDIES:
            raise unknown("study", name, STUDIES)
        study = find_study(name)
        of_study = parameters(study.options)
        shared = {key: one for key, one in parameters(Setup).items() if key not in RUNNING and key not in of_study}
        declared = parameters(Header) | shared | of_study
        for key, value in values.items():
            if key not in declared:
                raise unknown("key", key, declared)
            value = _dotted(value) if declared[key].is_table and isinstance(value, dict) else value
            values[key] = _located(path, value) if declared[key].path else value
        values |= overrides
        header = Header(**{key: values.pop(key) for key in parameters(Header) if key in values})
        options = study.options(**{key: values.pop(key) for key in of_study if key in values})
        setup = configure(Setup, "", values)
        _check_names(setup)
        tables = [str(table) for table in header.published_tables]
        published = read_published(Path(header.published), tables) if header.published else None
        return cls(path.stem, header.title or path.stem, study, setup, options, published)


def _check_names(setup: Setup) -> None:
    """Before any file runs, so that a slip in the last of many costs no wait."""
    try:
        parse_all(setup.algo)
    except InputError as error:
        raise InputError(f"algo: {error}") from None
    for spec in setup.rerank:
        parse_reranker(spec)


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `ease.lambda = 5` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _located(file: Path, value: Any) -> Any:
    """With paths relative to the file."""
    if isinstance(value, list):
        return [_located(file, member) for member in value]
    if isinstance(value, dict):
        return {key: _located(file, member) for key, member in value.items()}
    if not isinstance(value, str) or value.partition(":")[0] in (*DATASETS, "synthetic"):
        return value
    exists = (file.parent / value).exists()
    if Path(value).stem == value and not exists:  # a misspelt name, more likely than a file
        return value
    name, equals, rest = value.partition("=")
    if equals and not exists:
        return f"{name}={file.parent / Path(rest).expanduser()}"
    return str(file.parent / Path(value).expanduser())
