"""The time that importing and preparing a plugin may take, and keeping it out of the time of a fit."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator

from robfw.machine.numba_import import when_numba_compiles

_LEAST_SECONDS = 60.0
_TIMEOUTS = 10

listeners: list[Callable[[bool], None]] = []
"""Told True when an untimed block begins, and False when it ends."""

_warm_ups = 0


def setup_limit(timeout: float | None) -> float | None:
    """Generous, since set-up may rightly be far slower than a trial. It is there to end a hang."""
    return timeout and max(_LEAST_SECONDS, _TIMEOUTS * timeout)


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """Lift the time limit of `prepare` for slow work that is sure to end, such as compiling."""
    warming_up()
    for listener in listeners:
        listener(True)
    try:
        yield
    finally:
        for listener in listeners:
            listener(False)


def warming_up() -> None:
    """Say that the fit in progress does work that later ones are spared, so that its time is not recorded."""
    global _warm_ups
    _warm_ups += 1


class Stopwatch:
    """Times a fit, unless it imports a module, has Numba compile or load a function, or is `warming_up`."""

    def __init__(self) -> None:
        _listen_to_numba()
        self._set_up = _warm_ups, len(sys.modules)
        self._started = time.perf_counter()

    def seconds(self) -> float | None:
        seconds = time.perf_counter() - self._started
        return seconds if self._set_up == (_warm_ups, len(sys.modules)) else None


@functools.cache
def _listen_to_numba() -> None:
    when_numba_compiles(warming_up)
