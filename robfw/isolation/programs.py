"""The death of a program that a plugin has started, which counts as the plugin's own."""

import signal
from collections.abc import Callable
from typing import NamedTuple, NoReturn


class Death(NamedTuple):
    program: str
    code: int  # as `subprocess` gives it, so negative for a signal
    last_words: str

    def __str__(self) -> str:
        if self.code < 0:
            return f"{self.program} was ended by signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"{self.program} exited with {self.code}"


listeners: list[Callable[[Death], None]] = []


def program_died(program: str, code: int, last_words: str = "") -> NoReturn:
    """Report that a program which the plugin needs has died.

    In a run the worker ends too. The trial is a `crash`, and the next has a new worker, whose `prepare` can
    start the program again.

    Parameters
    ----------
    program, code
        Its name for the message, and its `returncode`.
    last_words
        What it printed last, which is stored as the traceback.

    Raises
    ------
    ChildProcessError
        Outside a run.
    """
    death = Death(program, code, last_words)
    for listener in listeners:
        listener(death)
    raise ChildProcessError(f"{death}\n{last_words}".strip())
