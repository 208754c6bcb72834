"""Using every core for one large fit. The work is cut up by its size alone, so cores change no result."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from robfw import Floats

Result = TypeVar("Result")

LARGE_ROWS = 20_000
HUGE_ROWS = 200_000  # among so many, maxima that differ in a few rows' labels agree to about eight digits


def is_large(columns: Floats) -> bool:
    return bool(columns.shape[1] >= LARGE_ROWS)


def thread_count() -> int:
    """One for each core, unless NUMBA_NUM_THREADS is set, as it is in robfw's workers and joblib's."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(tasks: Iterable[Callable[[], Result]]) -> list[Result]:
    """The tasks' results, in order."""
    pool = ThreadPoolExecutor(thread_count())
    try:
        return list(pool.map(lambda task: task(), tasks))
    finally:
        pool.shutdown(cancel_futures=True)
