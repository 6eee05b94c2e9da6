"""The array type, random streams by name, and decorators for compiled loops and remembered results."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, update_wrapper, wraps
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from recbias_cli.serving import ratio as ratio

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a scipy.sparse CSR array
Rng: TypeAlias = np.random.Generator
Function = TypeVar("Function", bound=Callable[..., Any])

BLOCK_CELLS = 4_000_000  # of one users x items block of scores
CACHE_LINE = 64  # bytes
LANES = 16  # numbers of single precision in a SIMD register


def stream(seed: int, *name: object) -> Rng:
    """The random stream with this name, independent of every other one."""
    return np.random.default_rng([seed, *hashlib.sha256(repr(name).encode()).digest()[:16]])


def blocks(rows: int, width: int, unit: int = 1) -> Iterator[slice]:
    """Slices of `rows` that each hold about BLOCK_CELLS cells, in multiples of `unit` rows."""
    step = unit * max(1, BLOCK_CELLS // max(1, width) // unit)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def stable_order(keys: Array) -> Array:
    """A stable argsort of whole numbers from 0. With its row packed into each key, a far faster plain sort does it."""
    bits = len(keys).bit_length()
    if not len(keys) or int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys.astype(np.int64) << bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def padded(width: int) -> int:
    """Rounded up to whole SIMD registers."""
    return math.ceil(width / LANES) * LANES


def aligned_zeros(shape: tuple[int, int], dtype: type[np.generic]) -> Array:
    """Zeros that start on a cache line, so that no SIMD load straddles two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, dtype=np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def mean_of(values: Array, axis: int | None = None) -> Array:
    """The mean of what is not NaN; NaN, without a warning, if nothing is."""
    return ratio(np.nansum(values, axis=axis), (~np.isnan(values)).sum(axis=axis))


def remembered(function: Function) -> Function:
    """Keep a function's results for as long as its first argument lives. They must not refer to that argument."""
    results: WeakKeyDictionary[object, dict[object, object]] = WeakKeyDictionary()

    @wraps(function)
    def remembering(owner: object, *arguments: object) -> object:
        known = results.setdefault(owner, {})
        if arguments not in known:
            known[arguments] = function(owner, *arguments)
        return known[arguments]

    return cast(Function, remembering)


class Kernel:
    """A function that Numba compiles when it is first called. A run that calls none is spared Numba's start-up."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.compiled(*arguments, **keywords)

    @cached_property
    def compiled(self) -> Any:
        import numba

        compiled = numba.njit(self.function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
        with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
            compiled.enable_caching()
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """By this, Numba lets one kernel call another."""
        return self.compiled._numba_type_


def kernel(function: Function) -> Function:
    """Compile a loop. Sums may be reordered for SIMD; NaN and infinity keep their meaning."""
    return cast(Function, Kernel(function))
