"""What an audit says on standard error while it works."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator

_LONGEST_SILENCE = 15.0  # seconds
_NOTICES = logging.getLogger("robfw")


def note_step(doing: str) -> None:
    """Name the step that begins. It is shown only if the user has waited long."""
    _NOTICES.debug(doing)


class _Listener(logging.Handler):
    doing = "working"

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            self.doing = record.getMessage()
        else:
            print(record.getMessage(), file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(*, quiet: bool) -> Iterator[None]:
    """Print notices, such as that of compiling, and now and then the step that is under way."""
    if quiet:
        yield
        return
    listener, is_done, started, level = _Listener(), threading.Event(), time.monotonic(), _NOTICES.level

    def remind() -> None:
        while not is_done.wait(_LONGEST_SILENCE):
            print(f"After {time.monotonic() - started:.0f} s: {listener.doing}.", file=sys.stderr, flush=True)

    _NOTICES.addHandler(listener)
    _NOTICES.setLevel(logging.DEBUG)
    (reminder := threading.Thread(target=remind, daemon=True)).start()
    try:
        yield
    finally:
        is_done.set()
        reminder.join()
        _NOTICES.removeHandler(listener)
        _NOTICES.setLevel(level)
