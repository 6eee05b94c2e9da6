"""One function over many pieces, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from recbias_cli.progress import progress_bar
from recbias_cli.settings import Setup
from recbias_cli.threads import ahead, cores

Argument = TypeVar("Argument")
Answer = TypeVar("Answer")


def mapped(work: Callable[[Argument], Answer], pieces: Sequence[Argument], setup: Setup) -> Iterator[Answer]:
    """The outcomes in the pieces' order, so that sums do not depend on the workers. Few are held at a time."""
    with progress_bar(len(pieces), "piece", setup.quiet) as progress:
        if setup.scheduler:
            from recbias_cli.running.cluster import Cluster

            with closing(Cluster(work, setup.scheduler)) as cluster:
                progress.iterable = cluster.map(pieces)
                yield from progress
            return
        threads = setup.jobs or cores()
        pool = ThreadPoolExecutor(threads)
        try:
            progress.iterable = (one.result() for one in ahead((pool.submit(work, one) for one in pieces), threads))
            yield from progress
        finally:
            pool.shutdown(cancel_futures=True)
