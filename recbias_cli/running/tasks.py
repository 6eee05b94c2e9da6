"""A task is one fit. It gets the data from the workload, which each worker receives once."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from recbias_cli.data.splits import Holdout, Split
from recbias_cli.metrics.shown import Fold, Protocol
from recbias_cli.models.base import Model
from recbias_cli.numerics import Array, stream
from recbias_cli.running.algorithms import Part
from recbias_cli.running.candidates import CacheEntry, find_candidates, is_large


@dataclass(frozen=True, eq=False)
class Workload:
    split: Split
    protocol: Protocol
    seed: int
    inner_holdout: Holdout = field(default_factory=Holdout)  # how validation data is drawn from a training part
    validation: Split | None = None  # if it is given
    training_ids: tuple[Array, Array] | None = None  # of the users and items, before a test file added its own

    def fold(self, number: int = 0, validating: bool = False) -> Fold:
        """When `validating`, a fold that lies wholly inside that fold's training part."""
        if not validating:
            return Fold(self.split.train(number), self.split.test(number), self.protocol)
        inner = self.validation_split(number)
        return Fold(inner.train(), inner.test(), self.protocol)

    def at(self, top_n: int) -> "Workload":
        """With another cut-off."""
        return self if top_n == self.protocol.top_n else replace(self, protocol=replace(self.protocol, top_n=top_n))

    def validation_split(self, number: int = 0) -> Split:
        if self.validation:
            return self.validation
        log = self.split.training_log(number)
        return self.inner_holdout.of(log.reindexed(*self.training_ids) if self.training_ids else log, "validation")

    def for_validation(self) -> "Workload":
        """With the validation part in the test part's place, so that nothing of the test part can be used."""
        return replace(self, split=self.validation_split(), validation=None, training_ids=None)

    @cached_property
    def digest(self) -> object:
        """All that decides a model's candidates."""
        return _digest(self.split), self.protocol.relevant, self.protocol.keep_seen, self.seed

    @cached_property
    def validation_digest(self) -> object:
        if self.validation is None:
            ids = [hashlib.sha256(repr(part.tolist()).encode()).hexdigest() for part in self.training_ids or ()]
            return self.digest, self.inner_holdout, ids
        return _digest(self.validation), self.protocol.relevant, self.protocol.keep_seen, self.seed


def _digest(split: Split) -> tuple[str, str]:
    return split.data.digest, hashlib.sha256(split.tested_in.data).hexdigest()


@dataclass(frozen=True, eq=False)
class Task(ABC):
    model: Part[Model]
    labels: Sequence[str]  # of the algorithms that fail if it does
    depth: int  # of each user's candidates

    @abstractmethod
    def identities(self, workload: Workload) -> list[object]:
        """For each of its entries, all that decides it; none if they cannot be cached."""

    @abstractmethod
    def run(self, workload: Workload) -> list[CacheEntry]: ...

    def accepts(self, entry: CacheEntry) -> bool:
        """Whether a cached entry will do."""
        return True

    @property
    def remaining(self) -> int:
        """How many tasks this one and its successors are."""
        return 1

    def successor(self, entries: list[CacheEntry]) -> "Task | None":
        return None


@dataclass(frozen=True, eq=False)
class FitTask(Task):
    """A model's candidates on one fold: an entry for each of the `supports`."""

    fold: int = 0
    repeat: int = 0  # another one is the same fit from other random numbers
    validating: bool = False
    supports: Sequence[int] = (0,)
    spare_depth: int = 0  # if it has to be computed, it goes so deep, for the sake of later runs
    smaller_workload: Workload | None = None  # in place of the run's, which is no smaller

    def identities(self, workload: Workload) -> list[object]:
        workload = self.smaller_workload or workload
        data = workload.validation_digest if self.validating else workload.digest
        supports = () if self.model.instance.is_plugin else self.supports
        # On large data the depth decides which users are scored together, and so how a score is rounded.
        depth = max(self.depth, self.spare_depth) if is_large(workload.split.data) else None
        return [(data, self.model.identity, self.fold, self.repeat, depth, support) for support in supports]

    def accepts(self, entry: CacheEntry) -> bool:
        return bool(entry["items"].shape[1] >= self.depth)

    def run(self, workload: Workload) -> list[CacheEntry]:
        workload = self.smaller_workload or workload
        rng = stream(workload.seed, self.model.name, self.fold, *(["repeat", self.repeat] if self.repeat else []))
        fold = workload.fold(self.fold, self.validating)
        depth = max(self.depth, self.spare_depth)
        return [vars(found) for found in find_candidates(self.model.instance, fold, rng, depth, self.supports)]
