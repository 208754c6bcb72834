"""A worker process. It reads pickled tasks on standard input and answers trial by trial.

It sends a `logging.LogRecord` for a notice, an `InputError` if the run cannot go on, `None` when a
task's plugins are set up, and then a `TrialReport` for each replicate. `Borrowing` brackets
the reference fit, so that a death there is not laid at the door of the trial that asked for it.
"""

import ctypes
import faulthandler
import logging.handlers
import os
import pickle
import signal
import sys
from pathlib import Path
from typing import BinaryIO

from robfw.plugin.errors import InputError
from robfw.runner.execute import Executor
from robfw.runner.task import Borrowing, Task

_SIGNAL_ON_PARENT_DEATH = 1


class _Outbox:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe

    def put_nowait(self, message: object) -> None:
        self._pipe.write(pickle.dumps(message))
        self._pipe.flush()


def serve(inbox: BinaryIO, outbox: _Outbox, last_words: BinaryIO) -> None:
    def start_clock() -> None:
        if task.timeout:  # this watchdog is a C thread, so it also ends compiled code that holds the GIL
            faulthandler.dump_traceback_later(task.timeout, exit=True, file=last_words)

    def on_reference(replicate: int | None) -> None:
        outbox.put_nowait(Borrowing(replicate))
        start_clock()

    local, contents = pickle.load(inbox)
    executor = Executor(local, contents, on_reference)
    while True:
        task: Task = pickle.load(inbox)
        trials = executor.trials(task)
        outbox.put_nowait(None)
        for _ in task.replicates:
            start_clock()
            report = next(trials)
            faulthandler.cancel_dump_traceback_later()
            outbox.put_nowait(report)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt does
    if sys.platform == "linux":  # elsewhere an orphan ends with its trial, when it finds its pipe closed
        ctypes.CDLL(None).prctl(_SIGNAL_ON_PARENT_DEATH, signal.SIGKILL)
    # Keep the pipes for ourselves. A plugin reads nothing, and what it prints goes to standard error.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), _Outbox(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    notices = logging.getLogger("robfw")
    notices.setLevel(logging.INFO)
    notices.propagate = False
    notices.addHandler(logging.handlers.QueueHandler(outbox))  # type: ignore[arg-type]
    with Path(sys.argv[1]).open("wb") as last_words:
        faulthandler.enable(last_words)
        try:
            serve(inbox, outbox, last_words)
        except InputError as error:
            outbox.put_nowait(InputError(str(error)))
        except (EOFError, BrokenPipeError):
            os._exit(0)  # the parent has gone


if __name__ == "__main__":
    main()
