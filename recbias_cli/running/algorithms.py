"""An algorithm as the user names it: `model[:key=value,...][+re-ranker[:key=value,...]]`."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from recbias_cli.data.ratings import Ratings
from recbias_cli.messages import InputError, unknown
from recbias_cli.models.base import Model
from recbias_cli.models.plugins import load_plugin, wrap
from recbias_cli.models.registry import MODELS
from recbias_cli.parameters import configure, parse_pairs, values_of
from recbias_cli.ranking.base import Reranker
from recbias_cli.ranking.registry import RERANKERS

PLUGIN = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_]\w*)(?::(.*))?")
BEFORE_RERANKER = re.compile(r"\+(?=\s*[A-Za-z])")  # not the plus of 1e+3


@dataclass(frozen=True, eq=False)
class Algorithm:
    label: str  # as typed
    spec: str | None  # of the model alone; None for a Python object
    name: str  # of the model; with the seed, it decides the random stream
    model: Model
    reranker: Reranker | None = None
    rerank_spec: str = ""
    min_support: int = 0  # items with fewer training ratings leave the lists

    @property
    def reranker_name(self) -> str:
        return self.rerank_spec.partition(":")[0]

    @property
    def fit_identity(self) -> object:
        """Algorithms that agree in this share a fit."""
        return (self.name, values_of(self.model)) if self.model.cacheable else self.spec or id(self.model)

    @property
    def identity(self) -> dict[str, Any]:
        """Every parameter, defaults included."""
        identity: dict[str, Any] = {"model": self.name, "parameters": values_of(self.model)}
        if self.reranker:
            identity["reranker"] = {"name": self.reranker_name, **values_of(self.reranker)}
        return identity | ({"min_support": self.min_support} if self.min_support else {})

    def reranked(self, spec: str) -> Self:
        if self.reranker:
            raise InputError(f"{self.label} already has a re-ranker")
        return replace(self, label=f"{self.label}+{spec}", reranker=parse_reranker(spec), rerank_spec=spec.strip())

    def varied(self, values: Mapping[str, object]) -> "Algorithm":
        """With other parameters. A key that the model and its re-ranker share needs a prefix, as in `pba.lambda`."""
        if self.spec is None:
            raise InputError(f"to vary the parameters of {self.label}, name it as module:Class")
        specs = {self.name: self.spec} | ({self.reranker_name: self.rerank_spec} if self.reranker else {})
        for key, value in values.items():
            owner, parameter = self.owner_of(key)
            specs[owner] = with_values(specs[owner], {parameter: value})
        return parse("+".join(specs.values()))

    def owner_of(self, key: str) -> tuple[str, str]:
        """The name of the model or re-ranker that a key belongs to, and the key without its prefix."""
        prefix, _, rest = key.partition(".")
        if rest and prefix in (self.name, self.reranker_name):
            return prefix, rest
        if not self.reranker or key not in values_of(self.reranker):
            return self.name, key
        if key in values_of(self.model):
            raise InputError(f"{self.label} has two {key}s: write {self.name}.{key} or {self.reranker_name}.{key}")
        return self.reranker_name, key

    def obstacle(self, data: Ratings) -> str | None:
        """Why it cannot run on this data."""
        if self.model.needs == "ratings" and data.implicit:
            return "it predicts ratings, and the data is implicit feedback"
        if self.model.needs == "text" and data.texts is None:
            return "it needs item text (--items, with a column of words beside the title)"
        return None


def parse(label: str) -> Algorithm:
    spec, *rerankers = (part.strip() for part in BEFORE_RERANKER.split(label))
    name, values = _split(spec)
    if ":" in name:
        model = load_plugin(name, values)
    elif name in MODELS:
        model = configure(MODELS[name], name, values)
    elif name in RERANKERS:
        raise InputError(f"{name} is a re-ranker: add it to an algorithm, as in bpr+{name}")
    else:
        raise unknown("algorithm", name, MODELS)
    algorithm = Algorithm(spec, spec, name, model)
    for reranker in rerankers:
        algorithm = algorithm.reranked(reranker)
    return replace(algorithm, label=label)


def parse_reranker(spec: str) -> Reranker:
    name, _, arguments = spec.strip().partition(":")
    if name not in RERANKERS:
        raise unknown("re-ranker", name, RERANKERS)
    return configure(RERANKERS[name], name, parse_pairs(spec, arguments))


def parse_all(given: Any) -> list[Algorithm]:
    """From a spec or a model object, a list of them, or a mapping from labels to them."""
    if isinstance(given, Mapping):
        return [replace(_from_any(value), label=str(label)) for label, value in given.items()]
    members = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    algorithms = list(map(_from_any, members))
    labels = [algorithm.label for algorithm in algorithms]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"the algorithm {twice[0]} is given twice")
    return algorithms


def with_values(spec: str, values: Mapping[str, object]) -> str:
    """A spec with these parameters added or replaced."""
    name, own = _split(spec)
    pairs = ",".join(f"{key}={spelt(value)}" for key, value in {**own, **values}.items())
    return f"{name}:{pairs}" if pairs else name


def spelt(value: object) -> str:
    return (
        f"{value:.12g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _from_any(given: Any) -> Algorithm:
    if isinstance(given, str):
        return parse(given)
    instance = given() if inspect.isclass(given) else given
    return Algorithm(type(instance).__name__, None, type(instance).__name__, wrap(instance))


def _split(spec: str) -> tuple[str, dict[str, str]]:
    name, _, arguments = spec.partition(":")
    if (plugin := PLUGIN.fullmatch(spec)) and name not in MODELS:
        name, arguments = f"{plugin[1]}:{plugin[2]}", plugin[3] or ""
    return name, parse_pairs(spec, arguments)
