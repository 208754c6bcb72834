"""The progress bar and messages of a run or a report, on standard error."""

import time
from importlib.util import find_spec
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


class Display:
    """Where no bar can be drawn, as in a batch job's log, it prints a line now and then."""

    def __init__(self, *, quiet: bool, unit: str = "trials", log_seconds: float = 30) -> None:
        self._log_seconds, self._tells_time_left = log_seconds, True
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._live = (
            bool(find_spec("ipywidgets")) if self._console.is_jupyter else self._console.is_terminal
        )  # Rich needs that package to draw in a notebook
        self._progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.description} in"),
            TimeElapsedColumn(),
            TextColumn("and"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self._console,
            transient=True,
            disable=quiet or not self._live,
            speed_estimate_period=600,
        )
        self._task = self._progress.add_task(unit)
        self._total = 0
        self._said: set[str] = set()
        self._logged = time.monotonic()

    def say(self, message: str) -> None:
        """Print a message, unless another worker has already sent the same."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(message, soft_wrap=True)

    def expect(self, count: int) -> None:
        """Add these to the total."""
        self._total += count
        self._progress.update(self._task, total=self._total)

    def count_as(self, unit: str) -> None:
        self._progress.update(self._task, description=unit)

    def omit_time_left(self) -> None:
        """For work whose parts are so unlike that the finished ones say nothing of the rest."""
        self._tells_time_left, self._progress.columns = False, self._progress.columns[:4]

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, count: int) -> None:
        self._progress.advance(self._task, count)
        if not self._live and time.monotonic() - self._logged > self._log_seconds:
            self._logged = time.monotonic()
            task = self._progress.tasks[0]
            left = (
                f", {TimeRemainingColumn().render(task)} left"
                if task.time_remaining and self._tells_time_left
                else ""
            )
            elapsed = TimeElapsedColumn().render(task)
            self.say(f"{task.completed:,}/{task.total:,} {task.description} in {elapsed}{left}")
