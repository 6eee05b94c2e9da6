"""Workers on a Dask cluster. Results come back to this process, which alone writes the cache."""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, wait

from recbias_cli.messages import RESUME, InputError, RecbiasError, log
from recbias_cli.running.cache import code_digest
from recbias_cli.running.tasks import Task
from recbias_cli.running.workers import TaskOutcome, Workers, execute_received, received
from recbias_cli.threads import ahead

TIMEOUT = 10  # seconds to reach the scheduler
PATIENCE = 60  # seconds without any worker


class Delivery(WorkerPlugin):  # type: ignore[misc]
    """Hands the data to each worker once, also to those that join later."""

    def __init__(self, data: object) -> None:
        self.name = f"recbias-{uuid.uuid4().hex}"
        self.data = data

    def setup(self, worker: Any) -> None:
        received[self.name] = self.data

    def teardown(self, worker: Any) -> None:
        received.pop(self.name, None)


def _checked(digest: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if digest != code_digest():
        raise InputError("a worker has other versions of recbias or its libraries; install the same everywhere")
    return function(*arguments)


def _apply_received(piece: object, run: str) -> Any:
    return received[run](piece)


def _connect(address: str) -> Any:
    try:
        return Client(address, timeout=TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None


def memory_per_task(address: str) -> float:
    """The bytes that any of the cluster's present workers can give one task."""
    with _connect(address) as client:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return float(min((one["memory_limit"] / one["nthreads"] for one in workers if one["memory_limit"]), default="inf"))


class Cluster(Workers):
    def __init__(self, data: object, address: str) -> None:
        self.client = _connect(address)
        self.delivery = Delivery(data)
        try:
            self._count_slots()
            self.client.register_plugin(self.delivery)
        except Exception as error:
            self.close()
            raise RecbiasError(f"cannot use the cluster (is recbias installed on it?): {error}") from None

    def submit(self, task: Task) -> Any:
        return self._submit(execute_received, task)

    def _submit(self, function: Callable[[Any, str], Any], argument: object) -> Any:
        return self.client.submit(partial(_checked, code_digest(), function, argument), self.delivery.name, pure=False)

    def map(self, pieces: Iterable[object]) -> Iterator[Any]:
        """The outcomes, in order, of the function that was delivered as the data."""
        for future in ahead((self._submit(_apply_received, piece) for piece in pieces), 2 * self.slots):
            yield self.finished([future])[future]

    def finished(self, pending: Collection[Any]) -> dict[Any, TaskOutcome]:
        """Dask reruns the task of a worker that dies, up to three times."""
        try:
            while True:
                with suppress(TimeoutError), self.client.as_current():
                    self._count_slots()
                    done = wait(list(pending), timeout=TIMEOUT, return_when="FIRST_COMPLETED").done
                    return {future: future.result(timeout=TIMEOUT) for future in done}
        except RecbiasError:
            raise
        except KilledWorker:
            raise RecbiasError(f"a task killed several workers, perhaps for lack of memory. {RESUME}") from None
        except Exception as error:
            raise RecbiasError(f"the cluster failed ({type(error).__name__}: {error}). {RESUME}") from None

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            if self.client.status == "running":
                self.client.unregister_worker_plugin(self.delivery.name)
        self.client.close()

    def _count_slots(self) -> None:
        if not self.client.nthreads():
            log.warning(f"Waiting up to {PATIENCE} s for a Dask worker")
            try:
                self.client.wait_for_workers(1, timeout=PATIENCE)
            except TimeoutError:
                raise RecbiasError(f"the cluster has no worker. {RESUME}") from None
        self.slots = max(1, sum(self.client.nthreads().values()))
