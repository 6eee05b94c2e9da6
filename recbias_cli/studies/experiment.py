"""An experiment file: one study with its options, in TOML."""

import inspect
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from recbias_cli.datasets.named import DATASETS
from recbias_cli.messages import InputError, unknown
from recbias_cli.parameters import convert, parameters
from recbias_cli.running.algorithms import parse_all, parse_reranker
from recbias_cli.settings import RUNNING, Setup
from recbias_cli.studies.published import compare, read_published
from recbias_cli.studies.registry import STUDIES
from recbias_cli.studies.result import Result

VERSION = 1
OWN_KEYS = {"version": int, "study": str, "title": str, "published": str, "published_tables": Sequence[int | str]}
TEXT = {"dataset": str, "test": str, "items": str, "setting": str, "algo": Sequence[str], "recs": Sequence[str]}
PATHS = ("dataset", "test", "items", "setting", "recs", "published")  # relative to the file


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    title: str
    study: str
    setup: Setup
    options: Mapping[str, Any]
    published: pd.DataFrame | None

    @classmethod
    def read(cls, path: str | Path, **overrides: Any) -> Self:
        """Read and check a file. `overrides` replace its options, or say how it runs."""
        path = Path(path)
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
        try:
            return cls._checked(path, values, overrides)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None

    def run(self) -> Result:
        result = STUDIES[self.study](self.setup, **self.options)
        table = None if self.published is None else compare(result, self.published, str(self.setup.dataset))
        tables = result.tables | ({table.name: table} if table else {})
        return replace(result, tables=tables, facts={"experiment": self.title, **result.facts})

    @classmethod
    def _checked(cls, path: Path, values: dict[str, Any], overrides: Mapping[str, Any]) -> Self:
        if values.get("version") != VERSION:
            raise InputError(
                f"version must be {VERSION}, which this recbias reads; found {values.get('version', 'none')}"
            )
        if (study := str(values.get("study", ""))) not in STUDIES:
            raise unknown("study", study, STUDIES)
        shared = {name: one.type for name, one in parameters(Setup).items() if name not in RUNNING}
        own = {name: one.annotation for name, one in list(inspect.signature(STUDIES[study]).parameters.items())[1:]}
        kinds = {key: TEXT.get(key, kind) for key, kind in (OWN_KEYS | shared | own).items()}
        checked = {}
        for spelling, value in values.items():
            if (key := spelling.replace("-", "_")) not in kinds:
                raise unknown("key", spelling, kinds)
            checked[key] = (
                _located(path, convert(value, kinds[key], key)) if key in PATHS else convert(value, kinds[key], key)
            )
        for key, check in (("algo", parse_all), ("rerank", parse_reranker)):
            try:
                list(map(check, checked.get(key, ())))
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        tables = [str(table) for table in checked.get("published_tables", ())]
        return cls(
            path.stem,
            checked.get("title", path.stem),
            study,
            Setup(**{key: value for key, value in checked.items() if key in shared} | dict(overrides)),
            {key: value for key, value in checked.items() if key in own},
            read_published(Path(checked["published"]), tables) if "published" in checked else None,
        )


def _located(file: Path, value: Any) -> Any:
    if not isinstance(value, str):
        return [_located(file, member) for member in value]
    if value.partition(":")[0] in (*DATASETS, "synthetic") or (
        (file.parent / value).stem == value and not (file.parent / value).exists()
    ):
        return value
    name, equals, rest = value.partition("=")
    if equals and not (file.parent / value).exists():
        return f"{name}={file.parent / Path(rest).expanduser()}"
    return str(file.parent / Path(value).expanduser())
