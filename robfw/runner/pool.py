"""Worker processes that can die without taking a run with them.

joblib's own processes cannot do this job: when one dies the whole call is lost, none can be given a time
limit, and with one job there is none. So joblib schedules `WorkerPool.run`, which minds one process.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from robfw.runner.errors import RunError
from robfw.runner.process import Died, WorkerProcess
from robfw.runner.task import Outcome, Setup, Task, TaskResult, TrialReport


class _Closed(Exception):
    """The pool has been closed."""


class WorkerPool:
    """Starts a worker for each thread that calls `run` at the same time. `close` ends them all."""

    def __init__(self, setup: Setup, notify: Callable[[str], None]) -> None:
        self._setup = setup
        self._notify = notify
        self._lock = threading.Lock()
        self._idle: list[WorkerProcess] = []
        self._busy: set[WorkerProcess] = set()
        self._closed = False

    def run(self, task: Task) -> TaskResult:
        """Run the task until it ends or its worker dies. A trial that ends its worker costs only itself."""
        reports: list[TrialReport] = []
        forgiven = False
        while True:
            try:
                with self._worker() as worker:
                    for report in worker.run(task):
                        reports.append(report)
            except _Closed:
                pass
            except Died as death:
                if self._closed or len(reports) == len(task.replicates):
                    pass
                elif death.from_outside and (reports or not forgiven):
                    # A batch system or a user may have sent the signal, so the trial gets a second chance.
                    forgiven = True
                    if not reports:
                        continue
                elif worker.borrowing is not None:
                    task = replace(task, lethal=task.lethal | {worker.borrowing})
                elif not worker.started:
                    cause = death.last_words.strip().rpartition("\n")[2]
                    raise RunError(f"a worker could not start: {cause or death}.") from None
                else:
                    # A death during set-up would only repeat, so it stands for the whole task.
                    reports += [self._casualty(task, death)] * (1 if worker.set_up else len(task.replicates))
            return TaskResult(task, reports)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    @contextlib.contextmanager
    def _worker(self) -> Iterator[WorkerProcess]:
        with self._lock:
            if self._closed:
                raise _Closed
            try:
                worker = self._idle.pop() if self._idle else WorkerProcess(self._setup, self._notify)
            except OSError as error:
                raise RunError(f"a worker could not start: {error.strerror}.") from error
            self._busy.add(worker)
        sound = False
        try:
            yield worker
            sound = True
        finally:
            with self._lock:
                self._busy.remove(worker)
                if sound and not self._closed:
                    self._idle.append(worker)
                else:
                    worker.close()

    def _casualty(self, task: Task, death: Died) -> TrialReport:
        outcome = Outcome("crash", message=str(death), traceback=death.last_words or None)
        if death.timed_out:
            message = f"the trial took longer than timeout = {self._setup.timeout:g} seconds"
            outcome = outcome._replace(status="timeout", message=message)
        outcomes: list[Any] = [tuple(outcome)] * len(task.measures)
        return None, 0.0, outcomes, []
