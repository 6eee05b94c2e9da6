"""Run tasks: from the cache where possible, else on as many workers as cores and memory allow."""

import importlib.util
from bisect import insort
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from recbias_cli.files import check_writable
from recbias_cli.messages import SHRINK, InputError, ModelError, RecbiasError, gigabytes, log
from recbias_cli.progress import announce, progress_bar
from recbias_cli.running import memory
from recbias_cli.running.algorithms import Algorithm
from recbias_cli.running.cache import Cache, key_of
from recbias_cli.running.candidates import CacheEntry
from recbias_cli.running.tasks import Task, Workload
from recbias_cli.running.workers import Processes, TaskOutcome, ThisProcess, Workers
from recbias_cli.settings import RunningOptions
from recbias_cli.threads import cores

WORTH_A_POOL = 2.5  # estimated seconds of work


class Runner:
    """Runs one study's tasks, and keeps the record of what ran and what failed."""

    def __init__(self, options: RunningOptions, quiet: bool = False) -> None:
        self.options = options
        self.quiet = quiet
        self.cache = None if options.no_cache else Cache(options.cache_dir, options.cache_size)
        if self.cache and options.cache_dir:
            check_writable(Path(options.cache_dir).expanduser())
        self.budget = _cluster_memory(options.scheduler) if options.scheduler else memory.available()
        self.budget = options.memory * 1e9 if options.memory else self.budget
        self.largest = self.budget if options.scheduler else min(self.budget, memory.process_limit())
        self.computed = self.cached = 0
        self._announced = False
        self.descriptions: dict[str, Any] = {}  # of the algorithms, by label
        self.failures: dict[str, str] = {}

    def record(self, algorithms: Sequence[Algorithm]) -> None:
        self.descriptions |= {algorithm.label: algorithm.description for algorithm in algorithms}

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For trials, which may fail without failing the study."""
        descriptions = dict(self.descriptions)
        failures = dict(self.failures)
        yield
        self.descriptions = descriptions
        self.failures = failures

    def error(self) -> RecbiasError:
        """For a study that its failures have left with nothing to show."""
        return RecbiasError("; ".join(f"{label} {reason}" for label, reason in self.failures.items()))

    def survivors(self, algorithms: Sequence[Algorithm]) -> list[Algorithm]:
        """Those that have not failed. It is an error if all of the study's have."""
        if self.failures and self.failures.keys() == self.descriptions.keys():
            raise self.error()
        return [algorithm for algorithm in algorithms if algorithm.label not in self.failures]

    def obstacle(self, algorithm: Algorithm, workload: Workload) -> str | None:
        """Why an algorithm cannot run on this data, or on this machine."""
        data = workload.split.data
        need = memory.needed(algorithm.model.instance, data, algorithm.depth(workload.protocol.top_n))
        if need <= self.largest or algorithm.obstacle(data):
            return algorithm.obstacle(data)
        return (
            f"it needs about {gigabytes(need)} of memory and {gigabytes(self.largest)} is available; "
            f"{SHRINK}, or set --memory"
        )

    def run(self, workload: Workload, tasks: Sequence[Task]) -> Iterator[tuple[Task, list[CacheEntry]]]:
        """Each task and each successor that succeeds, with its entries, in the order in which they finish."""
        with progress_bar(sum(task.remaining for task in tasks), "fit", self.quiet) as progress:
            for task, outcome in self._outcomes(workload, tasks):
                if isinstance(outcome, ModelError):
                    progress.update(task.remaining)
                    self.failures |= dict.fromkeys(task.labels, str(outcome))
                else:
                    yield task, outcome
                    progress.update(1)

    def _outcomes(self, workload: Workload, tasks: Sequence[Task]) -> Iterator[tuple[Task, TaskOutcome]]:
        fresh = list(tasks)
        waiting = list[Task]()
        running = dict[Any, Task]()
        workers: Workers | None = None
        with ExitStack() as stack:
            stack.callback(self._trim)
            while fresh or waiting or running:
                done: list[tuple[Task, TaskOutcome]] = []
                if fresh:
                    task = fresh.pop(0)
                    if stored := self._load(task, workload):
                        done.append((task, stored))
                    else:
                        insort(waiting, task, key=lambda task: -_seconds(task, workload))
                else:
                    if workers is None:
                        self.expect(_costs(waiting, workload), len(waiting) > 1 or waiting[0].model.instance.threaded)
                        workers = self._workers(workload, waiting)
                        stack.callback(workers.close)
                    self._submit(workers, workload, waiting, running)
                    done = [(running.pop(future), outcome) for future, outcome in workers.finished(running).items()]
                    if workers.slots > 1 and all(task.remaining == 1 for task, _ in done):
                        self._submit(workers, workload, waiting, running)  # they go on while these are measured
                    for task, outcome in done:
                        self._store(task, workload, outcome)
                for task, outcome in done:
                    if not isinstance(outcome, ModelError) and (successor := task.successor(outcome)):
                        fresh.append(successor)
                    yield task, outcome

    def _trim(self) -> None:
        if self.cache and self.cache.written:
            self.cache.trim()

    def _load(self, task: Task, workload: Workload) -> TaskOutcome | None:
        entries = [self.cache.get(key_of(identity)) for identity in task.identities(workload)] if self.cache else []
        usable = [entry for entry in entries if entry and task.accepts(entry)]
        if not usable or len(usable) < len(entries):
            return None
        self.cached += 1
        return usable

    def _store(self, task: Task, workload: Workload, outcome: TaskOutcome) -> None:
        self.computed += 1
        if self.cache and not isinstance(outcome, ModelError):
            for identity, entry in zip(task.identities(workload), outcome, strict=False):
                self.cache.put(key_of(identity), entry)

    def _workers(self, workload: Workload, tasks: list[Task]) -> Workers:
        if self.options.scheduler:
            from recbias_cli.running.cluster import Cluster

            return Cluster(workload, self.options.scheduler)
        wanted = min(self.options.jobs or cores(), len(tasks))
        count = min(wanted, int(self.budget // min(_need(task, workload) for task in tasks)))
        if count < wanted:
            log.info(f"Memory ({gigabytes(self.budget)}) allows {max(1, count)} of {wanted} workers")
        brief = self.options.jobs is None and sum(_seconds_alone(task, workload) for task in tasks) < WORTH_A_POOL
        return ThisProcess(workload, self.options.jobs) if count < 2 or brief else Processes(workload, count)

    def _submit(self, workers: Workers, workload: Workload, waiting: list[Task], running: dict[Any, Task]) -> None:
        """Start the first tasks, which are the longest, that fit in memory beside those that are running."""
        for task in list(waiting):
            if len(running) >= workers.slots:
                return
            beside = sum(_need(other, workload) for other in running.values())
            idle = (workers.slots - len(running) - 1) * memory.WORKER
            if not running or self.options.scheduler or beside + idle + _need(task, workload) <= self.budget:
                waiting.remove(task)
                running[workers.submit(task)] = task

    def expect(self, fits: Mapping[str, float], on_all_cores: bool = True) -> None:
        """Say once how long a study will take, from the seconds of each algorithm's fits on one core."""
        if fits and not (self.quiet or self._announced or self.options.scheduler):
            workers = min(self.options.jobs or cores(), cores()) if on_all_cores else 1
            self._announced = announce(fits, sum(fits.values()) / workers)


def _cluster_memory(address: str) -> float:
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask: install recbias with the extra 'dask'")
    from recbias_cli.running.cluster import memory_per_task

    return memory_per_task(address)


def _need(task: Task, workload: Workload) -> float:
    return memory.needed(task.model.instance, workload.split.data, task.depth)


def _costs(tasks: Sequence[Task], workload: Workload) -> dict[str, float]:
    costs = dict.fromkeys((task.labels[0] for task in tasks), 0.0)
    for task in tasks:
        costs[task.labels[0]] += _seconds(task, workload)
    return costs


def _seconds(task: Task, workload: Workload) -> float:
    """A rough guess, good enough to order tasks."""
    return task.remaining * task.model.instance.seconds(workload.split.data)


def _seconds_alone(task: Task, workload: Workload) -> float:
    """In this process, where a threaded model has every core."""
    return _seconds(task, workload) / (cores() if task.model.instance.threaded else 1)
