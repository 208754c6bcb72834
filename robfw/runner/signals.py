"""Putting off the signals that would end a run until its results are stored."""

import signal
import threading
from typing import Any, Self

_ENDING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Stopped(BaseException):
    """Unwinds a run that has been signalled."""


class DeferredSignals:
    """Notes the first signal, and on exit gives it to the handler that it was meant for.

    A second signal goes to that handler at once.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._received: int | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other thread gets signals
            for number in _ENDING:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._restore()
        if self._received:
            signal.raise_signal(self._received)
        if kind is Stopped:  # the program's own handler let it live, but the run is not complete
            raise KeyboardInterrupt from None

    def check(self) -> None:
        if self._received:
            raise Stopped

    def _note(self, number: int, _: object) -> None:
        self._received = number
        self._restore()

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
