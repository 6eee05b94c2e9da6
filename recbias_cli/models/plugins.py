"""The user's own model: any class with `fit` and `score`, a Surprise algorithm, or an implicit factor model."""

import copy
import importlib
import inspect
import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, unknown
from recbias_cli.models.base import Dial, FactorModel, Model
from recbias_cli.models.implicit_models import implicit_factors
from recbias_cli.models.surprise_models.predictors import LooksUpProfiles
from recbias_cli.numerics import Array, Rng
from recbias_cli.parameters import convert


@dataclass
class Wrapper:
    """Results are never cached: a plug-in may depend on code or files that recbias cannot see."""

    library = "plug-in"
    is_plugin = True
    effort = 10

    prototype: Any = field(repr=False)

    @property
    def dials(self) -> tuple[Dial, ...]:
        return declared_dials(self.prototype)


@dataclass
class PluginModel(Wrapper, Model):  # type: ignore[misc, override]
    def fit(self, train: Ratings, rng: Rng) -> None:
        with redirect_stdout(sys.stderr):
            self.prototype.fit(copy.deepcopy(train), rng)  # a copy, so that it cannot spoil the evaluation

    def score(self, users: Array) -> Array:
        with redirect_stdout(sys.stderr):
            answer = self.prototype.score(users.copy())
        scores = np.array(answer.toarray() if hasattr(answer, "toarray") else answer, dtype=np.float32, order="C")
        scores[scores == -np.inf] = np.nan
        return scores

    @property
    def predicts_ratings(self) -> bool:
        return bool(getattr(self.prototype, "predicts_ratings", False))


@dataclass
class SurprisePlugin(Wrapper, LooksUpProfiles):  # type: ignore[misc, override]
    def build(self, surprise: Any, train: Ratings) -> Any:
        return self.prototype

    def fit(self, train: Ratings, rng: Rng) -> None:
        np.random.seed(rng.integers(2**31))  # NormalPredictor draws from NumPy's global stream
        with redirect_stdout(sys.stderr):
            super().fit(train, rng)

    def memory(self, data: Ratings) -> float:
        if hasattr(self.prototype, "switch"):  # a kNN class: up to seven square tables
            return super().memory(data) + 56 * int(self.prototype.switch(data.n_users, data.n_items)[0]) ** 2
        return super().memory(data) + 32 * data.n_items**2 * _descends(self.prototype, "SlopeOne")


@dataclass
class ImplicitPlugin(Wrapper, FactorModel):  # type: ignore[misc, override]
    def learn(self, train: Ratings, rng: Rng) -> tuple[Array, Array]:
        self.prototype.user_factors = self.prototype.item_factors = None  # else it would go on from an earlier fit
        return implicit_factors(self.prototype, train, rng)


def declared_dials(plugin: object) -> tuple[Dial, ...]:
    """From its attribute `dial`, which maps a parameter to its values."""
    declared = convert(getattr(plugin, "dial", {}), Mapping[str, Sequence[Any]], f"{type(plugin).__name__}.dial")
    return tuple(Dial(parameter, values) for parameter, values in declared.items() if values)


def value_in(plugin: object, given: Mapping[str, object], parameter: str) -> Any:
    """The value that it was given, else the default of its class; None if it has neither."""
    defaults = {name: one.default for name, one in inspect.signature(type(plugin)).parameters.items()}
    value = (defaults | _arguments(given)).get(parameter)
    return None if value is inspect.Parameter.empty else value


def load_model(name: str, values: Mapping[str, object]) -> Model:
    return wrap_model(build_plugin(name, values, "fit", "fit(train, rng) and score(users)"))


def build_model(kind: type, values: Mapping[str, object]) -> Model:
    return wrap_model(_built(kind, kind.__name__, values))


def build_plugin(name: str, values: Mapping[str, object], method: str, methods: str) -> Any:
    """`module:Class`, looked for in the working folder too, built with the given parameters.

    Only a class that has `method` is built. `methods` says for a message what it should have.
    """
    module_name, _, class_name = name.partition(":")
    if module_name.endswith(".py"):
        raise InputError(f"name the module, not its file: {module_name.removesuffix('.py')}:{class_name}")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(f"cannot import {module_name}: {type(error).__name__}: {error}") from None
    if not hasattr(module, class_name):
        raise unknown(f"class in {module_name}", class_name, [one for one in dir(module) if one[0].isupper()])
    factory = getattr(module, class_name)
    if not (inspect.isclass(factory) and hasattr(factory, method)) and module_name.partition(".")[0] != "implicit":
        raise InputError(f"{name} is not a class with {methods}")
    return _built(factory, name, values)


def _built(factory: Any, name: str, values: Mapping[str, object]) -> Any:
    try:
        return factory(**_arguments(values))
    except Exception as error:
        raise InputError(f"cannot build {name}: {error}") from None


def wrap_model(instance: Any) -> Model:
    if _descends(instance, "AlgoBase"):
        return SurprisePlugin(instance)
    if _descends(instance, "MatrixFactorizationBase"):
        return ImplicitPlugin(instance.to_cpu() if hasattr(instance, "to_cpu") else instance)
    try:
        inspect.signature(instance.fit).bind("train", "rng")
        inspect.signature(instance.score).bind("users")
    except (AttributeError, TypeError):
        raise InputError(f"{type(instance).__name__} needs the methods fit(train, rng) and score(users)") from None
    return PluginModel(instance)


def is_fitted(model: Model) -> bool:
    """Whether the object that the user gave can score already."""
    prototype = getattr(model, "prototype", None)
    if not isinstance(model, PluginModel):
        return getattr(prototype, "trainset", None) is not None or getattr(prototype, "user_factors", None) is not None
    try:
        with redirect_stdout(sys.stderr):
            return np.size(copy.deepcopy(model).score(np.array([0]))) > 1
    except Exception:
        return False


def _descends(instance: Any, ancestor: str) -> bool:
    """Whether it derives from that class of Surprise or implicit, without importing either."""
    libraries = ("surprise.", "implicit.")
    return any(kind.__name__ == ancestor and kind.__module__.startswith(libraries) for kind in type(instance).__mro__)


def _arguments(values: Mapping[str, object]) -> dict[str, Any]:
    """Numbers, true, false and none by their spelling; `a.b=1` becomes a={'b': 1}."""
    arguments: dict[str, Any] = {}
    for key, value in values.items():
        outer, _, inner = key.partition(".")
        try:
            value = json.loads(str(value).lower().replace("none", "null"))
        except ValueError:
            value = str(value)
        arguments[outer] = {**arguments.get(outer, {}), inner: value} if inner else value
    return arguments
