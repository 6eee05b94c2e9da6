"""Run tasks: from the cache where possible, else on as many workers as cores and memory allow."""

import hashlib
import importlib.util
import sys
from bisect import insort
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

from recbias_cli.files import check_writable
from recbias_cli.messages import SHRINK, InputError, ModelError, gigabytes, log
from recbias_cli.running import memory
from recbias_cli.running.cache import Cache, key_of
from recbias_cli.running.tasks import Task, Workload
from recbias_cli.running.workers import Outcome, Processes, ThisProcess, Workers
from recbias_cli.settings import Setup

WORTH_A_POOL = 2.5  # estimated seconds of work
SECONDS_PER_SCORE = 5e-9


class Runner:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.cache = None if setup.no_cache else Cache(setup.cache_dir, setup.cache_size)
        if self.cache and setup.cache_dir:
            check_writable(Path(setup.cache_dir).expanduser())
        self.budget = _cluster_memory(setup.scheduler) if setup.scheduler else memory.available()
        self.budget = setup.memory * 1e9 if setup.memory else self.budget
        self.largest = self.budget if setup.scheduler else min(self.budget, memory.process_limit())
        self.computed = self.cached = 0

    def too_large(self, need: float) -> str | None:
        if need <= self.largest:
            return None
        return (
            f"it needs about {gigabytes(need)} of memory and {gigabytes(self.largest)} is available; "
            f"{SHRINK}, or set --memory"
        )

    def run(self, workload: Workload, tasks: Sequence[Task]) -> Iterator[tuple[Task, Outcome]]:
        """Each task and each successor with its outcome, in the order in which they finish."""
        split = workload.split
        basis = (split.data.digest, hashlib.sha256(split.tested_in.data).hexdigest(), workload.protocol, workload.seed)
        fresh, waiting, running = list(tasks), list[Task](), dict[Any, Task]()
        workers: Workers | None = None
        with ExitStack() as stack:
            progress = stack.enter_context(self._progress(sum(task.remaining for task in tasks)))
            stack.callback(self._trim)
            while fresh or waiting or running:
                if fresh:
                    task = fresh.pop(0)
                    stored = self._load(task, basis)
                    done = [(task, stored)] if stored else []
                    if not stored:
                        insort(waiting, task, key=lambda task: -_seconds(task, workload))
                else:
                    if workers is None:
                        workers = self._workers(workload, waiting)
                        stack.callback(workers.close)
                    self._submit(workers, workload, waiting, running)
                    done = [(running.pop(future), outcome) for future, outcome in workers.finished(running).items()]
                    for task, outcome in done:
                        self._store(task, basis, outcome)
                for task, outcome in done:
                    failed = isinstance(outcome, ModelError)
                    progress.update(task.remaining if failed else 1)
                    if not isinstance(outcome, ModelError) and (successor := task.successor(outcome)):
                        fresh.append(successor)
                    yield task, outcome

    def _trim(self) -> None:
        if self.cache and self.cache.written:
            self.cache.trim()

    def _keys(self, task: Task, basis: object) -> list[str]:
        cacheable = task.algorithms[0].model.cacheable
        return [key_of(basis, task.identity, algorithm.identity) for algorithm in task.algorithms if cacheable]

    def _load(self, task: Task, basis: object) -> Outcome | None:
        entries = [self.cache.get(key) for key in self._keys(task, basis)] if self.cache else []
        if not entries or None in entries:
            return None
        self.cached += 1
        return [entry for entry in entries if entry]

    def _store(self, task: Task, basis: object, outcome: Outcome) -> None:
        self.computed += 1
        if self.cache and not isinstance(outcome, ModelError):
            for key, entry in zip(self._keys(task, basis), outcome, strict=False):
                self.cache.put(key, entry)

    def _workers(self, workload: Workload, tasks: list[Task]) -> Workers:
        if self.setup.scheduler:
            from recbias_cli.running.cluster import Cluster

            return Cluster(workload, self.setup.scheduler)
        from loky import cpu_count

        wanted = min(self.setup.jobs or cpu_count(), len(tasks))
        count = min(wanted, int(self.budget // min(_need(task, workload) for task in tasks)))
        if count < wanted:
            log.info(f"Memory ({gigabytes(self.budget)}) allows {max(1, count)} of {wanted} workers")
        brief = self.setup.jobs is None and sum(_seconds(task, workload) for task in tasks) < WORTH_A_POOL
        return ThisProcess(workload) if count < 2 or brief else Processes(workload, count)

    def _submit(self, workers: Workers, workload: Workload, waiting: list[Task], running: dict[Any, Task]) -> None:
        """Start the first tasks, which are the longest, that fit in memory beside those that are running."""
        for task in list(waiting):
            if len(running) >= workers.slots:
                return
            beside = sum(_need(other, workload) for other in running.values())
            idle = (workers.slots - len(running) - 1) * memory.WORKER
            if not running or self.setup.scheduler or beside + idle + _need(task, workload) <= self.budget:
                waiting.remove(task)
                running[workers.submit(task)] = task

    def _progress(self, total: int) -> "tqdm[Any]":
        seconds = 0.2 if sys.stderr.isatty() else 20  # a log file needs no animation
        return tqdm(
            total=total,
            unit="fit",
            disable=self.setup.quiet,
            delay=1,
            mininterval=seconds,
            miniters=1,
            leave=False,
            smoothing=0,
        )


def _cluster_memory(address: str) -> float:
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask: install recbias with the extra 'dask'")
    from recbias_cli.running.cluster import memory_per_task

    return memory_per_task(address)


def _need(task: Task, workload: Workload) -> float:
    return memory.needed(task.algorithms, workload.split.data, workload.protocol.top_n)


def _seconds(task: Task, workload: Workload) -> float:
    """A rough guess, good enough to order tasks."""
    data, rerankers = (workload.split.data, sum(algorithm.reranker is not None for algorithm in task.algorithms))
    fit = task.algorithms[0].model.effort * len(data) / 1e6
    return task.remaining * (fit + SECONDS_PER_SCORE * data.n_users * (data.n_items + 5000 * rerankers))
