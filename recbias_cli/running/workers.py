"""Where tasks run: in this process, or in worker processes that end with it."""

import os
import signal
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent import futures
from typing import Any

import psutil
from tqdm.auto import tqdm

from recbias_cli.messages import RESUME, ModelError, RecbiasError
from recbias_cli.running.candidates import CacheEntry
from recbias_cli.running.tasks import Task, Workload
from recbias_cli.threads import using_threads

TaskOutcome = list[CacheEntry] | ModelError
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

received: dict[str, Any] = {}  # in a worker, by the run that sent it


def execute(task: Task, workload: Workload, threads: int | None = 1) -> TaskOutcome:
    try:
        with using_threads(threads):
            return task.run(workload)
    except ModelError as error:
        return error


def execute_received(task: Task, run: str = "") -> TaskOutcome:
    return execute(task, received[run])


class Workers(ABC):
    slots: int = 1

    @abstractmethod
    def submit(self, task: Task) -> Any:
        """A future of the task's outcome."""

    def finished(self, pending: Collection[Any]) -> dict[Any, TaskOutcome]:
        """Wait for at least one."""
        return {future: future.result() for future in futures.wait(pending, return_when=futures.FIRST_COMPLETED).done}

    @abstractmethod
    def close(self) -> None: ...


class ThisProcess(Workers):
    """One task at a time, which may use every core."""

    def __init__(self, workload: Workload, threads: int | None) -> None:
        self.workload = workload
        self.threads = threads

    def submit(self, task: Task) -> Any:
        future: futures.Future[TaskOutcome] = futures.Future()
        future.set_result(execute(task, self.workload, self.threads))
        return future

    def close(self) -> None:
        del self.workload


class Processes(Workers):
    def __init__(self, workload: Workload, count: int) -> None:
        from loky import ProcessPoolExecutor

        # loky replaces a worker whose memory has grown, which is welcome and no news.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        self.slots = count
        self.pool = ProcessPoolExecutor(count, initializer=_start, initargs=(workload, os.getpid()), env=ONE_THREAD)

    def submit(self, task: Task) -> Any:
        try:
            return self.pool.submit(execute_received, task)
        except (futures.BrokenExecutor, BrokenPipeError):
            raise _died() from None

    def finished(self, pending: Collection[Any]) -> dict[Any, TaskOutcome]:
        try:
            return super().finished(pending)
        except futures.BrokenExecutor:
            raise _died() from None

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)


def _died() -> RecbiasError:
    return RecbiasError(f"a worker died, perhaps for lack of memory (try fewer --jobs). {RESUME}")


def _start(workload: Workload, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    tqdm.set_lock(threading.RLock())  # implicit's progress bars would make a semaphore that a kill leaks
    received[""] = workload
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Even after kill -9, no worker stays behind."""
    while psutil.pid_exists(parent) and (os.name == "nt" or os.getppid() == parent):
        time.sleep(0.2)
    os._exit(1)
