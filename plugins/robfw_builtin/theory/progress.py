"""Telling the user how far a long calculation has got, since a run's own display counts it as one trial."""

import logging
import time

_QUIET_SECONDS = 20.0  # before the first notice, and between two


class Progress:
    def __init__(self, subject: str) -> None:
        self._subject, self._told = subject, time.monotonic()

    def at(self, stage: str) -> None:
        if time.monotonic() - self._told >= _QUIET_SECONDS:
            self._told = time.monotonic()
            logging.getLogger("robfw").info("Still finding %s: %s.", self._subject, stage)
