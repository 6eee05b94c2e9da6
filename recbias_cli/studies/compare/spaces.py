"""What may be varied in an algorithm: the space that is searched, and the dial of its curve."""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recbias_cli.messages import InputError, log, unknown
from recbias_cli.numerics import Array
from recbias_cli.parameters import convert, parameters
from recbias_cli.running.algorithms import Algorithm

SPAN = re.compile(r"(.+?)\.\.(.+?)(:log)?")
Given = Mapping[str, Mapping[str, Sequence[object]]]  # by an algorithm's label, then by parameter


@dataclass(frozen=True)
class Span:
    low: float
    high: float
    log: bool
    whole: bool

    def at(self, share: float) -> object:
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = round(self.low + share * (self.high - self.low), 10)
        return round(value) if self.whole else min(self.high, max(self.low, float(f"{value:.3g}")))


Range = Span | Sequence[object]


@dataclass(frozen=True)
class Space:
    ranges: Mapping[str, Range]
    with_defaults: bool  # whether the algorithm as it was given is a trial too

    def at(self, place: Array) -> dict[str, object]:
        """The setting at a point of the unit cube."""
        return {key: _at(span, float(share)) for (key, span), share in zip(self.ranges.items(), place, strict=True)}


def _at(values: Range, share: float) -> object:
    return values.at(share) if isinstance(values, Span) else values[min(int(share * len(values)), len(values) - 1)]


def by_algorithm(option: str, given: Mapping[str, Sequence[object]] | None, algorithms: Sequence[Algorithm]) -> Given:
    """Each `LABEL.KEY` under its algorithm. The label may be left out if there is only one."""
    found: dict[str, dict[str, Sequence[object]]] = {algorithm.label: {} for algorithm in algorithms}
    for key, values in (given or {}).items():
        label = max((label for label in found if key.startswith(f"{label}.")), key=len, default=None)
        if label is None and len(found) > 1:
            raise unknown(f"algorithm in --{option}", key.rpartition(".")[0] or key, found)
        found[label or algorithms[0].label][key.removeprefix(f"{label}.")] = values
    return found


def space_of(algorithm: Algorithm, given: Mapping[str, Sequence[object]]) -> Space:
    """What the user asks for; else what its model declares, less the parameters that were set."""
    model = algorithm.model
    if model.instance.is_plugin:
        declared = dict(getattr(model.plugin, "search_space", {}))
    else:
        declared = {key: one.search for key, one in parameters(model.instance).items() if one.search}
    if declared and model.build is None:
        log.warning(f"{algorithm.label} is not tuned, since it is an object; give its class")
        declared = {}
    asked = given or {key: values for key, values in declared.items() if key not in model.given}
    space = {key: _range(algorithm, key, values) for key, values in asked.items()}
    for key, span in space.items():  # a slip should cost no wait
        for value in (span.at(0), span.at(1)) if isinstance(span, Span) else span:
            algorithm.varied({key: value})
    return Space(space, with_defaults=not given)


def dial_of(algorithm: Algorithm, given: Mapping[str, Sequence[object]]) -> tuple[str, Sequence[object]] | None:
    """A parameter and its values: as asked, else its re-ranker's, else its model's, first one that was turned."""
    if len(given) > 1:
        raise InputError(f"--dial takes one parameter of {algorithm.label}; name it twice to get two curves")
    part = algorithm.dialled
    found = {dial.parameter: (dial.neutral, *dial.values) for dial in part.instance.dials}
    if given:
        [(key, values)] = given.items()
    elif found and part.build:
        defaults = {key: one.default for key, one in parameters(part.instance).items()}
        turned = (key for key in found if key in part.given and part.parameters.get(key, ...) != defaults.get(key))
        key = next(turned, next(iter(found)))
        values = [value for value in found[key] if value is not None]
        if found[key][0] is None and not part.instance.is_plugin:
            values.insert(0, defaults[key])
        key = algorithm.dial_key(key)
    else:
        return None
    for value in values:
        algorithm.varied({key: value})
    return key, values


def _range(algorithm: Algorithm, key: str, given: object) -> Range:
    values = given.split(",") if isinstance(given, str) else convert(given, Sequence[object], key)
    if not values:
        raise InputError(f"there is no value to try for {algorithm.label}.{key}")
    if len(values) > 1 or not (span := SPAN.fullmatch(str(values[0]))):
        return values
    low, high = (convert(end, float, f"{algorithm.label}.{key}") for end in span.group(1, 2))
    if low >= high or (span[3] and low <= 0):
        raise InputError(f"{algorithm.label}.{key}: {span[0]} must run from low to high, and with :log from above 0")
    is_whole = all(end.strip("-").isdecimal() for end in span.group(1, 2)) and high - low > 1
    return Span(low, high, bool(span[3]), is_whole and not isinstance(_default(algorithm, key), float))


def _default(algorithm: Algorithm, key: str) -> object:
    is_rerankers, name = algorithm.owner_of(key)
    instance = algorithm.reranker.instance if is_rerankers and algorithm.reranker else algorithm.model.instance
    declared = inspect.signature(type(getattr(instance, "prototype", instance))).parameters
    return next((one.default for parameter, one in declared.items() if parameter.rstrip("_") == name), None)
