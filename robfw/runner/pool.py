"""Worker processes that can die without taking a run with them.

joblib's own processes cannot do this job: when one dies the whole call is lost, none can be given a time
limit, and with one job there is none. So joblib schedules `WorkerPool.run`, which minds one process.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from robfw.plugin.errors import InputError
from robfw.registry.local import LocalCode
from robfw.runner.task import Borrowing, Outcome, Status, Task, TrialReport

_ONE_THREAD = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
    ],
    "1",
)


class _Died(Exception):
    """The worker's process has ended."""


class _Worker:
    def __init__(self, last_words: Path, notify: Callable[[str], None]) -> None:
        self.ready = False
        self.borrowing: int | None = None
        self._last_words = last_words
        self._notify = notify
        search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "robfw.runner.worker", str(last_words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": search_path, "PYTHONHASHSEED": "0"},
        )

    def send(self, message: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # a dead worker shows when its answer is read
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def run(self, task: Task) -> Iterator[TrialReport]:
        self.ready = False
        self.send(task)
        self._receive()
        self.ready = True
        for _ in task.replicates:
            yield self._receive()

    def cause_of_death(self, timeout: float | None) -> tuple[Status, str, str | None]:
        """The status, message and traceback for the trial that was running."""
        self.close()
        dump = self._last_words.read_text(errors="replace") if self._last_words.exists() else ""
        if dump.startswith("Timeout"):
            return "timeout", f"the trial took longer than timeout = {timeout:g} seconds", dump
        code = self.process.returncode
        how = (
            f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        )
        return "crash", f"the worker process {how}", dump or None

    def close(self) -> None:
        with contextlib.suppress(OSError), self.process:  # closes the pipes and waits
            self.process.kill()

    def _receive(self) -> Any:
        assert self.process.stdout
        while True:
            try:
                message = pickle.load(self.process.stdout)
            except (EOFError, pickle.UnpicklingError):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(5)  # for its own exit status
                raise _Died from None
            if isinstance(message, InputError):
                raise message
            if isinstance(message, Borrowing):
                self.borrowing = message.replicate
            elif isinstance(message, logging.LogRecord):
                self._notify(message.getMessage())
            else:
                return message


class WorkerPool:
    """Starts a worker for each thread that calls `run` at the same time, and ends them all on exit."""

    def __init__(
        self, local: LocalCode, contents: Mapping[str, bytes], notify: Callable[[str], None]
    ) -> None:
        self._setup = (local, contents)
        self._notify = notify
        self._folder = tempfile.TemporaryDirectory(prefix="robfw-")
        self._lock = threading.Lock()
        self._started: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._closed = False
        self._lethal: dict[str, frozenset[int]] = {}
        self._starter = ThreadPoolExecutor(1)  # on Linux a worker dies with the thread that started it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        for worker in self._started:
            worker.process.kill()
        for worker in self._started:
            worker.close()
        self._starter.shutdown()
        self._folder.cleanup()

    def run(self, task: Task) -> list[TrialReport]:
        """A report for each of the task's replicates. A trial that ends its worker costs only itself."""
        reports: list[TrialReport] = []
        while remaining := task.replicates[len(reports) :]:
            worker = self._take()
            try:
                for report in worker.run(
                    replace(task, replicates=remaining, lethal=self._lethal.get(task.key, task.lethal))
                ):
                    reports.append(report)
            except _Died:
                if self._closed:
                    break
                status, message, dump = worker.cause_of_death(task.timeout)
                if worker.borrowing is not None:
                    self._lethal[task.key] = self._lethal.get(task.key, task.lethal) | {worker.borrowing}
                    continue
                outcomes = [Outcome(cell, status, message=message, traceback=dump) for cell in task.measures]
                # A death during set-up would only repeat, so it stands for all that remain.
                lost = task.replicates[len(reports) :][: 1 if worker.ready else None]
                reports += [TrialReport(task.key, replicate, None, 0.0, outcomes, []) for replicate in lost]
            else:
                self._idle.append(worker)
        return reports

    def _take(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise RuntimeError("the run has ended")
            if self._idle:
                return self._idle.pop()
            last_words = Path(self._folder.name) / str(len(self._started))
            worker = self._starter.submit(_Worker, last_words, self._notify).result()
            self._started.append(worker)
        worker.send(self._setup)
        return worker
