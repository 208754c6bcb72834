"""Worker processes that can die without taking a run with them.

joblib's own processes cannot do this job: when one dies the whole call is lost, none can be given a time
limit, and with one job there is none. So joblib schedules `WorkerPool.run`, which minds one process.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from robfw.design.reference import PluginKey
from robfw.identity.inputs import Use
from robfw.identity.probes import Observation, Probe
from robfw.isolation.setup_time import setup_limit
from robfw.machine.redaction import Redactor
from robfw.plugin.errors import InputError, RunError
from robfw.runner.outcomes import redacted
from robfw.runner.process import Died, WorkerProcess
from robfw.runner.task import Outcome, Repeat, Setup, Status, Task, TaskResult, TrialReport, settled_report

# A signal may come from outside, or from the trial's own use of memory. Tries are counted for each kind of
# signal, since a batch system sends SIGTERM and then SIGKILL. A set-up is longer, and so likelier to be hit.
_TRIES_OF_A_TRIAL, _TRIES_OF_A_SETUP = 2, 4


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
        self._hung: dict[PluginKey, Outcome] = {}  # so that each hang is waited out only once
        self._closed = False

    def run(self, task: Task) -> TaskResult:
        """Run the task until it ends or its worker dies. A trial that ends its worker costs only itself."""
        reports: list[TrialReport] = []
        uses: set[Use] = set()
        probes: list[Probe] = []
        signals: list[int] = []
        while True:
            try:
                with self._worker() as worker:
                    try:
                        for report in worker.run(replace(task, hung=dict(self._hung))):
                            reports.append(report)
                    finally:
                        uses |= worker.uses
                        probes += worker.probes
            except _Closed:
                pass
            except Died as death:
                tries = _TRIES_OF_A_TRIAL if worker.set_up else _TRIES_OF_A_SETUP
                if self._closed or len(reports) == len(task.replicates):
                    pass
                elif death.sent_signal and (reports or signals.count(death.sent_signal) + 1 < tries):
                    signals.append(death.sent_signal)
                    if not reports:
                        continue
                elif worker.borrowing is not None:
                    task = replace(task, lethal=task.lethal | {worker.borrowing})
                elif not worker.started:
                    cause = death.last_words.strip().rpartition("\n")[2]
                    late = f"importing the plugins took longer than {self._setup_limit()}"
                    raise RunError(
                        f"a worker could not start: {late if death.timed_out else cause or death}."
                    ) from None
                elif death.timed_out and worker.preparing and not worker.set_up:
                    late = f"{' '.join(worker.preparing[:2])}: prepare took longer than {self._setup_limit()}"
                    self._hung[worker.preparing] = self._outcome("timeout", late, death)
                    continue
                else:
                    # A death during set-up would only repeat, so it stands for the whole task.
                    reports += [self._casualty(task, death)] * (1 if worker.set_up else len(task.replicates))
            return TaskResult(task, reports, frozenset(uses), tuple(probes))

    def repeat(self, requests: Sequence[Repeat], fresh: bool) -> list[Observation]:
        """One after another. With `fresh` they begin in a new worker, which has nothing left from others."""
        observations: list[Observation] = []
        for request in requests:
            try:
                with self._worker(fresh=fresh and not observations) as worker:
                    observations.append(worker.repeat(request))
            except Died as death:
                cause = "it took too long" if death.timed_out else str(death)
                observations.append(Observation(failure=cause))
            except (_Closed, InputError, RunError) as error:  # which any trial will meet too, and report
                observations.append(Observation(failure=str(error)))
        return observations

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    @contextlib.contextmanager
    def _worker(self, *, fresh: bool = False) -> Iterator[WorkerProcess]:
        with self._lock:
            if self._closed:
                raise _Closed
            worker = self._idle.pop() if self._idle else None
            if worker and fresh:
                worker.close()  # so that there are no more workers than jobs
            try:
                worker = worker if worker and not fresh else WorkerProcess(self._setup, self._notify)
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
        outcome = self._outcome("crash", str(death), death)
        if death.timed_out:
            message = f"the trial took longer than timeout = {self._setup.timeout:g} seconds"
            outcome = self._outcome("timeout", message, death)
        return settled_report(outcome, len(task.measures))

    def _outcome(self, status: Status, message: str, death: Died) -> Outcome:
        outcome = Outcome(status, message=message, traceback=death.last_words or None)
        return redacted(outcome, Redactor(self._setup.files.folder))

    def _setup_limit(self) -> str:
        return f"the {setup_limit(self._setup.timeout):g} seconds that timeout allows"
