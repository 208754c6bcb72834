"""Collecting a trial's warnings, each under the measures whose results it concerns."""

import inspect
import warnings
from typing import Self

from robfw.plugin.errors import describe
from robfw.plugin.trial import Trial
from robfw.runner.outcomes import storable


class TrialWarnings:
    """Set `measure` to the position of the one being taken. `heard` has pairs of position and message.

    A warning from a sample or a fit goes to all measures, since they share it. Any other goes to its own, and
    so leaves the views when that measure is edited.
    """

    def __init__(self, measures: int) -> None:
        self.measure = 0
        self.heard: set[tuple[int, str]] = set()
        self._measures = measures
        self._filters = warnings.catch_warnings(action="always")

    def __enter__(self) -> Self:
        self._filters.__enter__()
        warnings.showwarning = self._hear  # type: ignore[assignment]
        return self

    def __exit__(self, *_: object) -> None:
        self._filters.__exit__(None, None, None)  # which restores `showwarning` too

    def _hear(self, warning: Warning | str, *_: object, **__: object) -> None:
        message = storable(describe(warning) if isinstance(warning, Warning) else str(warning))
        concerned = range(self._measures) if _within_trial() else [self.measure]
        self.heard.update((measure, message) for measure in concerned)


def _within_trial() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != Trial.__module__:
        frame = frame.f_back
    return frame is not None
