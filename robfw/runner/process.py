"""The parent's end of one worker process."""

import contextlib
import io
import logging
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from robfw.design.reference import PluginKey
from robfw.identity.inputs import Use
from robfw.identity.probes import Observation, Probe
from robfw.isolation.programs import Death
from robfw.isolation.setup_time import setup_limit
from robfw.registry.fresh import python_path
from robfw.runner.task import Borrowing, Discover, Preparing, Repeat, Setup, Task, TrialReport, Untimed
from robfw.runner.watchdog import Watchdog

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
WORKER_ENVIRONMENT = _ONE_THREAD | {"PYTHONHASHSEED": "0"}
# The guard leads the worker's process group. However the parent ends, the guard's input closes, and it then
# ends the worker, even one hung in compiled code, with all that the plugins have started. It also removes the
# worker's temporary folder, which may hold copies of the user's data.
_GUARD = ["/bin/sh", "-c", """trap '' HUP INT TERM; read _; rm -rf -- "$1"; kill -s KILL 0""", "robfw-guard"]
_SHORTEST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.001, 0.03
_NAPS_IN_TIMEOUT = 50  # at least, since a trial's clock runs until its report is read
_PIPE_BYTES = 2**14  # what a pipe holds on any system
_GRACE_SECONDS = 0.5
_PROBE_SECONDS = 30  # for a probe's set-up, and for its step. A run with nothing to do must not hang.
_SENT_SIGNALS = [each for each in signal.Signals if each.name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGINT")]


class Died(Exception):
    """The worker has ended, or a program that it needs. `last_words` is its traceback, if it left one."""

    def __init__(self, death: Death, *, timed_out: bool) -> None:
        super().__init__(str(death))
        _, code, self.last_words = death
        self.timed_out = timed_out
        self.sent_signal = -code if not timed_out and -code in _SENT_SIGNALS else None  # perhaps from outside


class _Pipe(io.FileIO):
    """Waking for each report of a quick trial would cost as much as the trial, so a nap lets them gather."""

    _due = _reports = _bytes = 0
    _seconds = 0.0

    def __init__(self, descriptor: int, timeout: float | None) -> None:
        super().__init__(descriptor, closefd=False)
        self._longest_nap = min(_LONGEST_NAP_SECONDS, (timeout or math.inf) / _NAPS_IN_TIMEOUT)

    def expect(self, reports: int) -> None:
        self._due, self._reports, self._bytes = reports, 0, 0

    def note(self, report: TrialReport) -> None:
        self._reports += 1
        self._seconds = report[1]

    def readinto(self, buffer: Any) -> Any:
        if self._reports and self._bytes:
            # The worker must not be kept waiting, at the end of its task or by a full pipe.
            trials = min((self._due - self._reports) / 2, _PIPE_BYTES * self._reports / self._bytes)
            nap = min(trials * self._seconds, self._longest_nap)
            if nap >= _SHORTEST_NAP_SECONDS:
                time.sleep(nap)
        count = super().readinto(buffer)
        self._bytes += count or 0
        return count


def start_worker(environment: dict[str, str], process_group: int | None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "robfw.runner.worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        process_group=process_group,
    )


class WorkerProcess:
    """`started`, `preparing`, `set_up` and `borrowing` tell how far it had come, should it die."""

    def __init__(self, setup: Setup, notify: Callable[[str], None]) -> None:
        self.started = False
        self.preparing: PluginKey | None = None
        self.set_up = False
        self.borrowing: int | None = None
        self.uses: set[Use] = set()
        self.probes: list[Probe] = []  # of the present task
        self._untimed_blocks = 0
        self._setup, self._has_setup = setup, False
        self._notify = notify
        self._scratch = tempfile.mkdtemp(prefix="robfw-")  # a killed worker cannot tidy up for itself
        self._guard = None
        if sys.platform != "win32":  # where an orphan ends with its trial, when it finds its pipe closed
            silent = subprocess.DEVNULL
            self._guard = subprocess.Popen(
                [*_GUARD, self._scratch], stdin=subprocess.PIPE, stdout=silent, stderr=silent, process_group=0
            )
        environment = os.environ | WORKER_ENVIRONMENT | python_path() | {"TMPDIR": self._scratch}
        self._process = start_worker(environment, self._guard.pid if self._guard else None)
        assert self._process.stdout
        self._pipe = _Pipe(self._process.stdout.fileno(), setup.timeout)
        self._answers = io.BufferedReader(self._pipe, 2**16)
        self._watchdog = Watchdog(setup.timeout, self._end_overdue)
        self._setup_watchdog = Watchdog(setup_limit(setup.timeout), self._end_overdue)

    def run(self, task: Task) -> Iterator[TrialReport]:
        self._begin()
        if not self.started:
            self._ask(Discover())
            self.started = True
        self._ask(task)
        self.set_up = True
        self._pipe.expect(len(task.replicates))
        self._watchdog.restart()
        while report := self._receive():
            self._watchdog.restart()
            self._pipe.note(report)
            yield report
        self._watchdog.stop()
        self._pipe.expect(0)

    def repeat(self, request: Repeat) -> Observation:
        self._begin()
        usual, self._setup_watchdog = self._setup_watchdog, Watchdog(_PROBE_SECONDS, self._end_overdue)
        try:
            self._ask(request)
            self.set_up = True
            self._watchdog.restart()
            self._setup_watchdog.restart()
            observation: Observation = self._receive()
            self._watchdog.stop()
            return observation
        finally:
            self._setup_watchdog.close()
            self._setup_watchdog = usual

    def kill(self) -> None:
        """End the process. Any thread may call this, while `close` is for the one that reads."""
        self._process.kill()
        if self._guard and self._guard.stdin:
            self._guard.stdin.close()
            self._guard.wait()

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:  # closes the pipes and waits
            self.kill()
        self._watchdog.close()
        self._setup_watchdog.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _begin(self) -> None:
        self.set_up, self.preparing, self.probes = False, None, []
        if not self._has_setup:
            self._ask(self._setup)
            self._has_setup = True

    def _end_overdue(self) -> None:
        self._process.terminate()  # which makes it write its traceback first
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        self.kill()

    def _ask(self, message: object) -> None:
        assert self._process.stdin
        self._setup_watchdog.restart()
        with contextlib.suppress(OSError):  # a dead worker shows when its answer is read
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()
        self._receive()
        self._setup_watchdog.stop()

    def _receive(self) -> Any:
        while self._answers.peek().startswith(pickle.PROTO):
            try:
                message = pickle.load(self._answers)
            except (EOFError, pickle.UnpicklingError):
                break
            if type(message) is tuple:  # a report, which is by far the commonest
                return message
            if isinstance(message, Use):
                self.uses.add(message)
            elif isinstance(message, Probe):
                self.probes.append(message)
            elif isinstance(message, Preparing):
                self.preparing = message.plugin
                self._setup_watchdog.restart()
            elif isinstance(message, Untimed):
                self._untimed_blocks += 1 if message.begins else -1
                is_timed = not self._untimed_blocks and not self.set_up
                self._setup_watchdog.restart() if is_timed else self._setup_watchdog.stop()
            elif isinstance(message, Borrowing):
                self.borrowing = message.replicate
                self._watchdog.restart()
            elif isinstance(message, Death):
                raise Died(message, timed_out=False)
            elif isinstance(message, logging.LogRecord):
                self._notify(message.getMessage())
            elif isinstance(message, Exception):
                raise message
            else:
                return message
        timed_out = self._watchdog.overdue or self._setup_watchdog.overdue
        self._watchdog.stop()
        self._setup_watchdog.stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(30)  # for its own exit status, which writing a core dump can delay
        self.kill()
        last_words = self._answers.read().decode(errors="replace")
        raise Died(Death("the worker process", self._process.wait(), last_words), timed_out=timed_out)
