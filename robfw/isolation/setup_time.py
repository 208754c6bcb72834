"""The time that importing and preparing a plugin may take."""

import contextlib
from collections.abc import Callable, Iterator

_LEAST_SECONDS = 60.0
_TIMEOUTS = 10

listeners: list[Callable[[bool], None]] = []
"""Told True when an untimed block begins, and False when it ends."""


def setup_limit(timeout: float | None) -> float | None:
    """Generous, since set-up may rightly be far slower than a trial. It is there to end a hang."""
    return timeout and max(_LEAST_SECONDS, _TIMEOUTS * timeout)


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """Lift the time limit of `prepare` for slow work that is sure to end, such as compiling."""
    for listener in listeners:
        listener(True)
    try:
        yield
    finally:
        for listener in listeners:
            listener(False)
