"""A worker process. It reads a pickled `Setup` and then tasks on standard input, and answers trial by trial.

It sends None when it has started, and in answer to `Discover`. For each task it sends None when the plugins
are set up, a `TrialReport` for each trial, and None at the end. For a `Repeat` it sends None and then an
`Observation`. At any time it may send a `logging.LogRecord` for a notice, a `Use`, a `Probe`, or an exception
if the run cannot go on. `Preparing` and `Untimed` steer the clock of the set-up. `Borrowing` brackets the
reference fit, so that a death there is not blamed on the trial that asked for it.
Whatever is no pickle is its last words: a traceback, as text. It also ends after sending a program's `Death`.
"""

import faulthandler
import gc
import logging.handlers
import os
import pickle
import signal
import sys
import time
import traceback
from typing import BinaryIO

from robfw.isolation import programs, setup_time
from robfw.plugin.errors import InputError, RunError
from robfw.runner.execute import Executor
from robfw.runner.task import Discover, Repeat, Task, Untimed

_LONGEST_TASK_SECONDS = 1.0  # results are stored when their task ends, so this bounds what a kill can lose
_OBJECTS_PER_COLLECTION = 20_000  # during set-up, whose imports would spend a sixth of their time on garbage
_USUAL_THRESHOLDS = gc.get_threshold()


class _Outbox:
    def __init__(self, pipe: BinaryIO) -> None:
        self.pipe = pipe

    def put_nowait(self, message: object) -> None:
        self.pipe.write(pickle.dumps(message))
        self.pipe.flush()


def serve(inbox: BinaryIO, outbox: _Outbox) -> None:
    setup_time.listeners.append(lambda begins: outbox.put_nowait(Untimed(begins)))
    programs.listeners.extend([outbox.put_nowait, lambda _: os._exit(1)])
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    executor = Executor(pickle.load(inbox), outbox.put_nowait)
    outbox.put_nowait(None)
    while inbox.peek():  # type: ignore[attr-defined]
        request: Discover | Repeat | Task = pickle.load(inbox)
        if isinstance(request, Discover):
            executor.discover()
            outbox.put_nowait(None)
        elif isinstance(request, Repeat):
            observe = executor.repeat(request)
            outbox.put_nowait(None)
            outbox.put_nowait(observe())
        else:
            _run(executor, request, outbox)


def _run(executor: Executor, task: Task, outbox: _Outbox) -> None:
    trials = executor.trials(task)
    gc.set_threshold(*_USUAL_THRESHOLDS)
    outbox.put_nowait(None)
    deadline = time.monotonic() + _LONGEST_TASK_SECONDS
    for report in trials:
        outbox.put_nowait(report)
        if time.monotonic() > deadline:
            break
    outbox.put_nowait(None)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt does
    # Keep the pipes for ourselves. A plugin reads nothing, and what it prints goes to standard error.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), _Outbox(os.fdopen(os.dup(1), "wb"))
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable(outbox.pipe)
    if sys.platform != "win32":
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # its own process group may still print to the terminal
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        faulthandler.register(signal.SIGTERM, outbox.pipe, chain=True)  # tells where a trial ran out of time
        # A plugin's forked child would hold the pipe open, and hide our death.
        os.register_at_fork(after_in_child=lambda: os.dup2(nowhere, outbox.pipe.fileno()))

    notices = logging.getLogger("robfw")
    notices.setLevel(logging.INFO)
    notices.propagate = False
    notices.addHandler(logging.handlers.QueueHandler(outbox))  # type: ignore[arg-type]
    try:
        serve(inbox, outbox)
    except InputError as error:
        outbox.put_nowait(InputError(str(error)))
    except RunError as error:
        outbox.put_nowait(error)
    except BrokenPipeError:
        os._exit(0)  # the parent has gone
    except BaseException:
        outbox.pipe.write(traceback.format_exc().encode(errors="backslashreplace"))
        outbox.pipe.flush()
        os._exit(1)


if __name__ == "__main__":
    main()
