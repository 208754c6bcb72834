"""Keeping a plugin's forked child out of the code that called the plugin."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

Returned = TypeVar("Returned")


def call_plugin(function: Callable[..., Returned], *arguments: Any) -> Returned:
    """A child that comes back from the call ends there, or it would carry on as a second worker."""
    caller = os.getpid()
    try:
        returned = function(*arguments)
    except BaseException as error:
        if os.getpid() != caller:
            _end_child(error)
        raise
    if os.getpid() != caller:
        _end_child(SystemExit())
    return returned


def _end_child(error: BaseException) -> NoReturn:
    """With the status that Python would have given it."""
    code = (error.code or 0) if isinstance(error, SystemExit) else None
    with contextlib.suppress(Exception):
        if not isinstance(code, int):
            traceback.print_exception(error)
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(code if isinstance(code, int) else 1)
