"""Declare a parameter once, as a dataclass field. Help, parsing and checks derive from the field."""

import dataclasses
import functools
import math
import numbers
import os
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import pandas as pd

from recbias_cli.messages import InputError, unknown
from recbias_cli.tabular.frames import as_frame

T = TypeVar("T")
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    attribute: str
    type: Any
    default: Any
    help: str
    low: float = -math.inf
    high: float = math.inf
    metavar: str | None = None
    repeatable: bool = False  # on the command line
    path: bool = False  # it may name files, which a study must not overwrite and an experiment file is relative to
    positional: bool = False  # on the command line
    variable: str | None = None  # of the environment, which stands in if it is not given
    search: str | None = None  # what `compare` tries: LOW..HIGH, LOW..HIGH:log, or V1,V2,...

    def as_field(self) -> Any:
        declared = {name: value for name, value in vars(self).items() if name not in ("attribute", "type", "default")}
        return dataclasses.field(default=self.default, metadata=declared)

    @property
    def choices(self) -> tuple[str, ...]:
        """The words that it may be, if it can be nothing else."""
        return get_args(self._only_type) if get_origin(self._only_type) is Literal else ()

    @property
    def is_list(self) -> bool:
        return get_origin(self._only_type) is Sequence

    @property
    def is_table(self) -> bool:
        return get_origin(self._only_type) is Mapping

    @property
    def _only_type(self) -> Any:
        """Its type without None, if that leaves just one."""
        options = get_args(self.type) if get_origin(self.type) in (Union, types.UnionType) else [self.type]
        kinds = [kind for kind in options if kind is not type(None)]
        return kinds[0] if len(kinds) == 1 else None

    def describe(self) -> str:
        return f"{self.help} One of {', '.join(self.choices)}." if self.choices else self.help

    def check(self, value: object, label: str) -> Any:
        value = convert(value, self.type, label)
        for number in value if isinstance(value, tuple) else [value]:
            if isinstance(number, int | float):
                check_range(label, number, self.low, self.high)
        return value


def param(
    default: T,
    help: str,
    low: float = -math.inf,
    high: float = math.inf,
    metavar: str | None = None,
    *,
    repeatable: bool = False,
    path: bool = False,
    positional: bool = False,
    variable: str | None = None,
    search: str | None = None,
) -> T:
    """A dataclass field that is a parameter."""
    return cast(
        T,
        Parameter(
            "", None, default, help, low, high, metavar, repeatable, path, positional, variable, search
        ).as_field(),
    )


@dataclass(eq=False)
class Options:
    """A dataclass of parameters that checks them, from whichever interface they come."""

    def __post_init__(self) -> None:
        for name, parameter in parameters(self).items():
            value = getattr(self, parameter.attribute)
            if value is None and parameter.variable:
                value = os.environ.get(parameter.variable) or None
            setattr(self, parameter.attribute, parameter.check(value, name))


def parameters(owner: Any) -> dict[str, Parameter]:
    """A dataclass's parameters by public name: the field `lambda_` is `lambda`."""
    return dict(_declared_by(owner if isinstance(owner, type) else type(owner)))


@functools.cache
def _declared_by(owner: Any) -> dict[str, Parameter]:
    return {
        field.name.rstrip("_"): Parameter(field.name, field.type, field.default, **field.metadata)
        for field in dataclasses.fields(owner)
        if field.metadata
    }


def values_of(owner: Any) -> dict[str, Any]:
    return {name: getattr(owner, parameter.attribute) for name, parameter in parameters(owner).items()}


def configure(owner: type[T], name: str, values: Mapping[str, object]) -> T:
    """An instance of `owner` with the given parameters, each checked."""
    declared = parameters(owner)
    checked = {}
    for key, value in values.items():
        if key not in declared:
            raise unknown(f"{name} parameter".strip(), key, declared)
        checked[declared[key].attribute] = declared[key].check(value, f"{name}: {key}" if name else key)
    return owner(**checked)


def convert(value: object, kind: Any, label: str) -> Any:
    """`value` as the annotated type. Text is parsed, never evaluated; one value may stand for a list."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin in (Union, types.UnionType):
        errors = []
        for option in arguments:
            try:
                return convert(value, option, label)
            except InputError as error:
                errors.append(error)
        raise errors[0]
    if origin is Sequence:
        members = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(convert(member, arguments[0], label) for member in members)
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise InputError(f"{label} must be a table of keys and values, not {value!r}")
        return {key: convert(member, arguments[1], f"{label}.{key}") for key, member in value.items()}
    if origin is Literal:
        if value not in arguments:
            raise unknown(label, str(value), arguments)
        return value
    try:
        return _scalar(value, kind)
    except (ValueError, KeyError, OverflowError):
        shown = repr(value) if isinstance(value, str | numbers.Real | None) else f"a {type(value).__name__}"
        raise InputError(f"{label} must be {KINDS.get(kind, 'a path or a DataFrame')}, not {shown}") from None


def _scalar(value: object, kind: Any) -> object:
    if kind is bool:
        return {"true": True, "false": False}[str(value).lower()]
    if kind is int and isinstance(value, str | numbers.Real):
        return int(str(value))
    if kind is float and isinstance(value, str | numbers.Real) and math.isfinite(number := float(str(value))):
        return number
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind is Any or (kind is not float and isinstance(value, kind)):
        return value
    if kind is pd.DataFrame and (frame := as_frame(value)) is not None:
        return frame
    raise ValueError(value)


def parse_pairs(spec: str, pairs: str) -> dict[str, str]:
    """`key=value,key=value`, the part of `spec` after the name."""
    values = {}
    for pair in filter(str.strip, pairs.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or key in values:
            raise InputError(f"{spec}: write each parameter once, as key=value")
        values[key] = value
    return values


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelt(value: object) -> str:
    """As one would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def check_range(label: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        limit = f"at most {high:,}" if value > high else f"at least {low:,}"
        raise InputError(f"{label} must be {limit}, not {value}")
