"""Using every core for one large fit. The work is cut up by its size alone, so cores change no result."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np

from robfw import Floats

Result = TypeVar("Result")

PARTS = 8  # of many rows, for the threads
LARGE_ROWS = 20_000  # from which one start costs far more than handing it to a thread
HUGE_ROWS = 200_000  # among so many, maxima that differ in a few rows' labels agree to about eight digits


def is_large(columns: Floats) -> bool:
    return bool(columns.shape[1] >= LARGE_ROWS)


def thread_count() -> int:
    """One for each core, unless NUMBA_NUM_THREADS is set, as it is in robfw's workers and joblib's."""
    import numba  # here, since listing the plugins loads this module

    return int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(tasks: Iterable[Callable[[], Result]]) -> list[Result]:
    """The tasks' results, in order."""
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def parts_of(n: int) -> list[slice]:
    size = -(-n // PARTS)
    return [slice(first, first + size) for first in range(0, n, size)]


def by_parts(function: Callable[[slice], np.ndarray], n: int) -> np.ndarray:
    """An array with an entry for each of n rows, from a function that gives those of some rows."""
    if n < HUGE_ROWS:
        return function(slice(None))
    sample = function(slice(1))
    result = np.empty((n, *sample.shape[1:]), sample.dtype)
    in_parallel(partial(lambda rows: np.copyto(result[rows], function(rows)), rows) for rows in parts_of(n))
    return result
