"""What every study starts from: the checked algorithms, the data, the protocol and a runner."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recbias_cli.data.ratings import Ratings
from recbias_cli.data.splits import Split, unsplit
from recbias_cli.datasets import loading
from recbias_cli.messages import Inapplicable, InputError, ModelError, RecbiasError, counted, log, recording_warnings
from recbias_cli.metrics.run import Protocol
from recbias_cli.models.registry import DEFAULT
from recbias_cli.parameters import values_of
from recbias_cli.ranking.ranker import Lists
from recbias_cli.running import memory
from recbias_cli.running.algorithms import Algorithm, parse_all, parse_reranker
from recbias_cli.running.runner import Runner
from recbias_cli.running.tasks import Entry, Evaluation, Task, Workload
from recbias_cli.settings import RUNNING, Setup
from recbias_cli.studies.result import Result, Table

TOP_N = 10


class Workbench:
    def __init__(self, study: str, setup: Setup, **options: object) -> None:
        self.study, self.setup, self.options = study, setup, options
        self.named = parse_all(setup.algo)  # before the data is read, so that a slip costs no wait
        for spec in setup.rerank:
            parse_reranker(spec)
        self.runner = Runner(setup)
        self.notes, self.failures = list[str](), dict[str, str]()
        self.facts: dict[str, Any] = {"algorithms": {}}
        with recording_warnings(self.notes):
            self.loaded = loading.load(setup)
        self.data = self.loaded.given.data.merged() if self.loaded.given else self.loaded.ratings
        self.protocol = Protocol(
            setup.top_n or TOP_N, self._relevant(), setup.gini_bin, setup.gini_normalise, setup.seen == "keep"
        )

    def note(self, message: str) -> None:
        log.warning(message)
        self.notes.append(message)

    def algorithms(self, default: Sequence[str] = DEFAULT) -> list[Algorithm]:
        """Those the user named, else the defaults that apply; each followed by its `--rerank` variants."""
        usable = self.named or self.applicable(parse_all(default))
        varied = [
            variant
            for algorithm in usable
            for variant in (
                algorithm,
                *(algorithm.reranked(spec) for spec in self.setup.rerank if not algorithm.reranker),
            )
        ]
        return self.checked(list({algorithm.label: algorithm for algorithm in varied}.values()))

    def applicable(self, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
        """Those that can run on this data; a note says why the others cannot."""
        obstacles = {algorithm: self._obstacle(algorithm) for algorithm in algorithms}
        if all(obstacles.values()):
            self.checked(algorithms)
        for reason in dict.fromkeys(filter(None, obstacles.values())):
            names = dict.fromkeys(algorithm.name for algorithm in algorithms if obstacles[algorithm] == reason)
            self.note(f"Left out {', '.join(names)}: {reason}")
        return [algorithm for algorithm in algorithms if not obstacles[algorithm]]

    def checked(self, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
        for algorithm in algorithms:
            if reason := self._obstacle(algorithm):
                raise Inapplicable(f"cannot run {algorithm.label}: {reason}")
            if algorithm.reranker:
                self.check_candidates(algorithm.reranker.candidates)
        return list(algorithms)

    def check_candidates(self, candidates: int) -> None:
        if candidates <= self.protocol.top_n:
            raise InputError(f"a re-ranker needs more candidates ({candidates}) than --top-n; raise its candidates")

    def split(self) -> Split:
        split = loading.split(self.loaded, self.setup)
        self.facts["split"] = split.description
        tested = split.data.values[split.tested_in >= 0]
        if self.protocol.relevant is not None and tested.max() < self.protocol.relevant:
            raise InputError(f"no test rating is {self.protocol.relevant:g} or more; lower --relevant")
        if self.protocol.keep_seen and len(split.data) == len(self.data):
            self.note("No user has an item twice, so with --seen keep a seen item in a list is always a miss")
        if split.folds == 1:
            trained = np.bincount(split.data.users[split.tested_in < 0], minlength=split.data.n_users)
            if cold := int(np.count_nonzero((trained == 0) & (split.data.profile_sizes > 0))):
                self.note(
                    f"Nothing to learn from for {counted(cold, 'test user')}: a personal model gives them no list"
                )
        return split

    def whole(self) -> Ratings:
        """The data, for a study that has no use for a test part."""
        if self.setup.names_a_split:
            self.note(f"{self.study} uses no test part: it takes the data set as it is")
        return self.loaded.ratings

    def workload(self, split: Split) -> Workload:
        return Workload(split, self.protocol, self.setup.seed)

    def run(self, workload: Workload, tasks: Sequence[Task]) -> Iterator[tuple[Task, list[Entry]]]:
        """The tasks that succeed. A failure is recorded under its algorithms' labels."""
        self.facts["algorithms"] |= {
            one.label: one.identity for task in tasks for one in task.algorithms if not one.min_support
        }
        for task, outcome in self.runner.run(workload, tasks):
            if isinstance(outcome, ModelError):
                self.failures |= {algorithm.label: str(outcome) for algorithm in task.algorithms}
            else:
                yield task, outcome

    def evaluate(self, workload: Workload, algorithms: Sequence[Algorithm]) -> dict[Algorithm, list[Entry]]:
        """Each algorithm's entry for each fold, in the order given. Algorithms of one model share a fit."""
        families: dict[str, list[Algorithm]] = {}
        for algorithm in algorithms:
            families.setdefault(repr(algorithm.fit_identity), []).append(algorithm)
        folds = range(workload.split.folds)
        tasks = {Evaluation(family, fold): fold for family in families.values() for fold in folds}
        entries = {
            (algorithm, tasks[task]): entry  # type: ignore[index]
            for task, outcome in self.run(workload, list(tasks))
            for algorithm, entry in zip(task.algorithms, outcome, strict=True)
        }
        return {algorithm: [entries[algorithm, fold] for fold in folds] for algorithm in self.survivors(algorithms)}

    def lists(
        self, train: Ratings, algorithms: Sequence[Algorithm], length: int | None = None
    ) -> dict[Algorithm, Lists]:
        """Everyone's lists from each algorithm that can be fitted on all of `train`."""
        workload = Workload(
            unsplit(train), replace(self.protocol, top_n=length or self.protocol.top_n), self.setup.seed
        )
        entries = self.evaluate(workload, algorithms)
        return {algorithm: Lists(entry["items"], entry["scores"]) for algorithm, [entry] in entries.items()}

    def survivors(self, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
        left = [algorithm for algorithm in algorithms if algorithm.label not in self.failures]
        if algorithms and not left and len(self.failures) == len(self.facts["algorithms"]):
            raise RecbiasError("; ".join(f"{label} {reason}" for label, reason in self.failures.items()))
        return left

    def result(self, tables: Sequence[Table], findings: Sequence[str], **more: Any) -> Result:
        if self.runner.computed or self.runner.cached:
            log.info(f"{counted(self.runner.computed, 'fit')} computed, {self.runner.cached:,} taken from the cache")
        options = {name: value for name, value in values_of(self.setup).items() if name not in RUNNING} | self.options
        data = self.data
        facts = {
            "data": {
                "sha256": data.digest,
                "source": self.loaded.source,
                "users": data.n_users,
                "items": data.n_items,
                "ratings": len(data),
            },
            "protocol": {"split": self.facts.get("split"), **vars(self.protocol)},
            "seed": self.setup.seed,
            "options": _plain(options),
            "algorithms": self.facts["algorithms"],
            "notes": self.notes,
        }
        inputs = _leaves([options.get(name) for name in ("dataset", "test", "items", "recs", "setting")])
        named = {table.name: table for table in tables}
        return Result(self.study, self.loaded.name, named, list(findings), facts, self.failures, inputs=inputs, **more)

    def _obstacle(self, algorithm: Algorithm) -> str | None:
        need = memory.needed([algorithm], self.data, self.protocol.top_n)
        return algorithm.obstacle(self.data) or self.runner.too_large(need)

    def _relevant(self) -> float | None:
        """The lowest relevant rating: as given, or the first of the scale's top fifth."""
        given = self.setup.relevant
        unrated = np.isnan(self.data.values).any()
        if unrated and isinstance(given, float):
            raise InputError("--relevant needs test ratings; without them every test pair is relevant")
        if given is not None:
            return None if given == "any" else given
        return None if unrated or self.data.implicit else self.data.top_fifth


def _plain(value: object) -> Any:
    """For JSON. A DataFrame or a model stands as its type's name."""
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else type(value).__name__


def _leaves(value: object) -> list[str]:
    value = _plain(value)
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return [leaf for member in members for leaf in _leaves(member)] if members is not None else [str(value)]
