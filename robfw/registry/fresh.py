"""Importing the user's code in a new process, to see what a worker would get or whether it would hang."""

import contextlib
import faulthandler
import importlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from robfw.identity.modules import attribute_fingerprints, ignore_users_bytecode
from robfw.identity.ownership import SHIPPED, is_tracked
from robfw.isolation.setup_time import setup_limit
from robfw.plugin.errors import InputError
from robfw.registry.local import LocalCode
from robfw.registry.registry import Registry

_GRACE_SECONDS = 30  # for the process to start, and to say where it hangs


def python_path() -> dict[str, str]:
    """The environment in which another Python finds the modules that this one would."""
    return {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}


def require_timely_import(local: LocalCode, timeout: float | None) -> None:
    """Nothing could end an import that hangs in this process. Its other faults show when it is made here."""
    if not (limit := setup_limit(timeout)):
        return
    if not local.files and all(
        each.module.partition(".")[0] in SHIPPED for each in entry_points(group="robfw")
    ):
        return
    _, messages = _in_new_process(_import_plugins, local, limit)
    if "Timeout (" in messages:
        frames = re.finditer(r'File "([^<].*)", line \d+', messages.rpartition("Timeout (")[2])
        where = next((f", at {each[0]}" for each in frames if is_tracked(Path(each[1]))), "")
        raise InputError(f"importing them took longer than the {limit:g} seconds that timeout allows{where}")


def fresh_fingerprints(modules: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each module that can be imported, the hashes of the attributes that its file gives it."""
    found, _ = _in_new_process(_fingerprints, modules, None)
    return found or {}


def _import_plugins(local: LocalCode) -> None:
    Registry(local, installed=False)  # in a worker's order
    Registry()


def _fingerprints(names: Sequence[str]) -> dict[str, dict[str, str]]:
    modules = {}
    for name in names:
        with contextlib.suppress(Exception, SystemExit):  # a worker will report it
            modules[name] = importlib.import_module(name)
    return {name: attribute_fingerprints(module) for name, module in modules.items()}


def _in_new_process(function: Callable[[Any], Any], argument: Any, limit: float | None) -> tuple[Any, str]:
    """What the function returned, or None if it failed, and what it printed."""
    # Files, since a child that the code starts would keep a pipe open.
    with tempfile.TemporaryDirectory(prefix="robfw-", ignore_cleanup_errors=True) as scratch:
        request, answer, messages = (Path(scratch, name) for name in ("request", "answer", "messages"))
        request.write_bytes(pickle.dumps((function, argument, limit)))
        with messages.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, request, answer],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | python_path(),
                start_new_session=True,
            )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(limit and limit + _GRACE_SECONDS)
        finally:
            with contextlib.suppress(OSError):
                process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        returned = pickle.loads(answer.read_bytes()) if answer.exists() else None
        return returned, messages.read_text(errors="replace")


def _serve(request: str, answer: str) -> None:
    function, argument, limit = pickle.loads(Path(request).read_bytes())
    if limit:  # a C thread, so it also ends compiled code that holds the GIL
        faulthandler.dump_traceback_later(limit, exit=True)
    ignore_users_bytecode()
    with contextlib.suppress(Exception):
        Path(answer).write_bytes(pickle.dumps(function(argument)))
    os._exit(0)  # without waiting for any thread that the code has started


if __name__ == "__main__":
    _serve(*sys.argv[1:])
