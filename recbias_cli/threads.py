"""Threads within one task. Work is cut into the same pieces however many there are, so results stay the same."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Argument = TypeVar("Argument")
Answer = TypeVar("Answer")

_count = ContextVar("threads", default=1)


@cache
def cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries takes longer than a small task, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Let `in_threads` use so many, by default one per core. Libraries get one each: their sums depend on it."""
    token = _count.set(count or cores())
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            yield
    finally:
        _count.reset(token)


def in_threads(work: Callable[[Argument], Answer], pieces: Iterable[Argument]) -> list[Answer]:
    """`work` should spend its time in NumPy or in a kernel, which let other threads run."""
    pieces = list(pieces)
    if min(_count.get(), len(pieces)) < 2:
        return list(map(work, pieces))
    pool = ThreadPoolExecutor(_count.get())
    try:
        return list(pool.map(work, pieces))
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(futures: Iterable[Argument], count: int) -> Iterator[Argument]:
    """Each future, once so many later ones have been started."""
    started: deque[Argument] = deque()
    for future in futures:
        started.append(future)
        if len(started) > count:
            yield started.popleft()
    while started:
        yield started.popleft()
