"""An algorithm as the user names it: `[label=]model[:key=value,...][+re-ranker[:key=value,...]]`."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self, TypeVar

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, log, unknown
from recbias_cli.models.base import Model
from recbias_cli.models.plugins import build_model, is_fitted, load_model, value_in, wrap_model
from recbias_cli.models.registry import MODELS
from recbias_cli.parameters import configure, parse_pairs, spelt, values_of
from recbias_cli.ranking.base import Reranker
from recbias_cli.ranking.plugins import load_reranker, wrap_reranker
from recbias_cli.ranking.registry import RERANKERS
from recbias_cli.settings import AlgorithmSpec, AlgorithmSpecs, UserReranker

PLUGIN = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)(?::(.*))?")
LABELLED = re.compile(r"([^=:]+)=(.+)")
BEFORE_RERANKER = re.compile(r"\+(?=\s*[A-Za-z])")  # not the plus of 1e+3

ModelOrReranker = TypeVar("ModelOrReranker", Model, Reranker)


@dataclass(frozen=True, eq=False)
class Part(Generic[ModelOrReranker]):
    """A model or a re-ranker, with the name and the parameters that it was given."""

    name: str
    given: Mapping[str, object]
    instance: ModelOrReranker
    build: Callable[[Mapping[str, object]], ModelOrReranker] | None  # None for an object that the user built

    @property
    def spec(self) -> str:
        pairs = ",".join(f"{key}={spelt(value)}" for key, value in self.given.items())
        return f"{self.name}:{pairs}" if pairs else self.name

    @property
    def parameters(self) -> dict[str, Any]:
        """All of them, defaults included; of a plug-in, those that were given."""
        return dict(self.given) if self.instance.is_plugin else values_of(self.instance)

    @property
    def plugin(self) -> object:
        """The user's object; None for a built-in one."""
        return getattr(self.instance, "prototype", None)

    def value_of(self, parameter: str) -> Any:
        if self.instance.is_plugin:
            return value_in(self.plugin, self.given, parameter)
        return self.parameters.get(parameter)

    @property
    def identity(self) -> object:
        if not self.instance.is_plugin:
            return self.name, self.parameters
        return (id(type(self.plugin)), self.parameters) if self.build else id(self.instance)

    def varied(self, values: Mapping[str, object]) -> "Part[ModelOrReranker]":
        if self.build is None:
            raise InputError(f"to vary the parameters of {self.name}, name it as module:Class")
        given = {**self.given, **values}
        return Part(self.name, given, self.build(given), self.build)


@dataclass(frozen=True, eq=False)
class Algorithm:
    label: str  # as typed
    model: Part[Model]  # its name and the seed decide the random stream
    reranker: Part[Reranker] | None = None
    min_support: int = 0  # items with fewer training ratings leave the lists

    @property
    def description(self) -> dict[str, Any]:
        """For the manifest."""
        description = {"model": self.model.name, "parameters": self.model.parameters}
        if self.reranker:
            description["reranker"] = {"name": self.reranker.name, **self.reranker.parameters}
        return description

    @property
    def learns(self) -> bool:
        """Whether its re-ranker needs validation data."""
        return bool(self.reranker and self.reranker.instance.learns)

    @property
    def dialled(self) -> Part[Any]:
        """The part whose dials trade its accuracy for less bias: its re-ranker, if it has one."""
        return self.reranker or self.model

    def dial_key(self, parameter: str) -> str:
        """A parameter of that part, as `varied` takes it."""
        return f"{self.reranker.name}.{parameter}" if self.reranker else parameter

    @property
    def is_random(self) -> bool:
        """Whether another seed may give other lists. A plug-in may draw random numbers unseen."""
        return self.model.instance.is_random or bool(self.reranker and self.reranker.instance.is_plugin)

    def depth(self, top_n: int) -> int:
        """How many of each user's best items it needs from the model."""
        return max(top_n, self.reranker.instance.candidates) if self.reranker else top_n

    def reranked(self, reranker: Part[Reranker]) -> Self:
        if self.reranker:
            raise InputError(f"{self.label} already has a re-ranker")
        return replace(self, label=f"{self.label}+{reranker.spec}", reranker=reranker)

    def varied(self, values: Mapping[str, object]) -> "Algorithm":
        """With other parameters. A key that the model and its re-ranker share needs a prefix, as in `pba.lambda`."""
        of_model = {}
        of_reranker = {}
        for key, value in values.items():
            is_rerankers, parameter = self.owner_of(key)
            if is_rerankers:
                of_reranker[parameter] = value
            else:
                of_model[parameter] = value
        model = self.model.varied(of_model) if of_model else self.model
        varied = Algorithm(model.spec, model)
        if self.reranker is None:
            return varied
        return varied.reranked(self.reranker.varied(of_reranker) if of_reranker else self.reranker)

    def owner_of(self, key: str) -> tuple[bool, str]:
        """Whether a key is the re-ranker's, and the key without its prefix."""
        prefix, _, rest = key.rpartition(".")
        if prefix == self.model.name:
            return False, rest
        if self.reranker is None:
            return False, key
        if prefix == self.reranker.name:
            return True, rest
        if key in self.reranker.parameters and key in self.model.parameters:
            raise InputError(
                f"{self.label} has two {key}s: write {self.model.name}.{key} or {self.reranker.name}.{key}"
            )
        only_the_plugin_may_have_it = self.reranker.instance.is_plugin and not self.model.instance.is_plugin
        return key in self.reranker.parameters or (
            only_the_plugin_may_have_it and key not in self.model.parameters
        ), key

    def obstacle(self, data: Ratings) -> str | None:
        """Why it cannot run on this data."""
        if self.model.instance.needs == "ratings" and data.implicit:
            return "it predicts ratings, and the data is implicit feedback"
        if self.model.instance.needs == "text" and data.texts is None:
            return "it needs item text (--items, with a column of words beside the title)"
        if self.model.instance.needs_times and data.untimed:
            return f"it needs times, but {data.untimed}"
        return None


def parse(text: str) -> Algorithm:
    labelled = LABELLED.fullmatch(text)
    label, spec = (labelled[1].strip(), labelled[2]) if labelled else (text, text)
    model, *rerankers = (part.strip() for part in BEFORE_RERANKER.split(spec))
    algorithm = Algorithm(model, _parse_model(model))
    for reranker in rerankers:
        algorithm = algorithm.reranked(parse_reranker(reranker))
    return replace(algorithm, label=label)


def parse_reranker(spec: str | UserReranker) -> Part[Reranker]:
    if not isinstance(spec, str):
        instance = spec() if inspect.isclass(spec) else spec
        return Part(type(instance).__name__, {}, wrap_reranker(instance), None)
    name, values = _split(spec.strip())
    if ":" not in name and name not in RERANKERS:
        raise unknown("re-ranker", name, RERANKERS)
    build = partial(load_reranker, name) if ":" in name else partial(configure, RERANKERS[name], name)
    return Part(name, values, build(values), build)


def parse_all(given: AlgorithmSpecs) -> list[Algorithm]:
    """From a spec or a model object, a list of them, or a mapping from labels to them."""
    if isinstance(given, Mapping):
        return [replace(_from_any(value), label=str(label)) for label, value in given.items()]
    members = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    algorithms = list(map(_from_any, members))
    labels = [algorithm.label for algorithm in algorithms]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"the algorithm {twice[0]} is given twice")
    return algorithms


def _parse_model(spec: str) -> Part[Model]:
    name, values = _split(spec)
    if name in RERANKERS:
        raise InputError(f"{name} is a re-ranker: add it to an algorithm, as in bpr+{name}")
    if ":" not in name and name not in MODELS:
        raise unknown("algorithm", name, MODELS)
    build = partial(load_model, name) if ":" in name else partial(configure, MODELS[name], name)
    return Part(name, values, build(values), build)


def _from_any(given: AlgorithmSpec) -> Algorithm:
    if isinstance(given, str):
        return parse(given)
    instance = given() if inspect.isclass(given) else given
    name = type(instance).__name__
    model = wrap_model(instance)
    if not inspect.isclass(given) and is_fitted(model):
        log.warning(
            f"{name} is already fitted, but a study fits a copy of it afresh on its own training part. "
            "To measure it as it is, give its lists to audit or evaluate"
        )
    return Algorithm(name, Part(name, {}, model, partial(build_model, given) if inspect.isclass(given) else None))


def _split(spec: str) -> tuple[str, dict[str, str]]:
    name, _, arguments = spec.partition(":")
    plugin = PLUGIN.fullmatch(spec)
    if plugin and name not in MODELS and name not in RERANKERS:
        name = f"{plugin[1]}:{plugin[2]}"
        arguments = plugin[3] or ""
    return name, parse_pairs(spec, arguments)
