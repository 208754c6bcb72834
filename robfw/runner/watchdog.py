"""The time limit, kept outside the worker, where no plugin can block it."""

import threading
import time
from collections.abc import Callable

_TICKS = 20  # in one limit, at least
_LONGEST_TICK_SECONDS = 0.1


class Watchdog:
    """Calls `on_overdue` if the clock runs for `seconds` without a restart. Restarting costs next to nothing.

    It counts its own ticks, so time for which the run was suspended is not held against a trial.
    """

    def __init__(self, seconds: float | None, on_overdue: Callable[[], None]) -> None:
        self._lap: object | None = None
        self._overdue_lap = object()
        self._closed = threading.Event()
        if seconds:
            threading.Thread(target=self._watch, args=(seconds, on_overdue), daemon=True).start()

    @property
    def overdue(self) -> bool:
        """Whether it fired since the last restart. A trial that ended just in time does not pass it on."""
        return self._lap is self._overdue_lap

    def restart(self) -> None:
        self._lap = object()

    def stop(self) -> None:
        self._lap = None

    def close(self) -> None:
        self._closed.set()

    def _watch(self, seconds: float, on_overdue: Callable[[], None]) -> None:
        tick = min(seconds / _TICKS, _LONGEST_TICK_SECONDS)
        lap, elapsed, before = None, 0.0, time.monotonic()
        while not self._closed.wait(tick):
            now = time.monotonic()
            elapsed, before = elapsed + min(now - before, 2 * tick), now
            if lap is None or lap is not self._lap:
                lap, elapsed = self._lap, 0.0
            elif elapsed >= seconds:
                self._overdue_lap = lap
                on_overdue()
                return
