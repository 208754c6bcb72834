"""The R that this process keeps alive for each function or script.

Each has its own, since a script can attach packages and set their options, which would reach other methods.
"""

import atexit
import contextlib
import os
import threading
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import robfw
from robfw_builtin.estimators.adapters.r.process import FileListener, RProcess, find_rscript

_START_SECONDS = 120.0  # it is there to end a hang: settings are checked before any timeout is known
_MOST_ALIVE = 12  # each takes 60 MB or more, and a notebook makes a new one with each edit of a script


class RError(ValueError):
    """An error in R. Methods refuse data by one, as ours do by ValueError."""


class RWarning(UserWarning):
    pass


class Source(NamedTuple):
    """What R loads: functions of a package, of which the first is called, or else the text of a script."""

    name: str
    folder: str | None = None  # to work in, if this machine has it
    package: str | None = None
    functions: tuple[str, ...] = ()
    script: str | None = None


class Description(NamedTuple):
    """What R found on loading it."""

    arguments: list[list[str]]  # of each function
    problem: Any  # what a script has assigned to that name
    identity: str  # the versions of R and of each loaded package, and a hash of each file that is sourced
    stamps: dict[str, object]  # the time and size of each file that is sourced, or that installing changes


class Session:
    def __init__(self, source: Source, rscript: str) -> None:
        self._source, self._rscript = source, rscript
        self._lock = threading.RLock()
        self._process: RProcess | None = None
        self._warm: RProcess | None = None
        self._description: Description | None = None
        self.last_used = 0.0

    def description(self) -> Description:
        with self._lock:
            if self._description is None:
                self.start()
            assert self._description
            return self._description

    def refresh(self) -> None:
        """Start over if a package has been installed or a sourced file edited, as may be in a notebook."""
        with self._lock:
            if (known := self._description) and _have_changed(known.stamps):
                self.close()
                self._description = None

    def start(self) -> RProcess:
        with self._lock:
            self.last_used = time.monotonic()
            if not (self._process and self._process.is_alive and self._description):
                self.close()
                _make_room()
                self._process = RProcess(self._rscript)
                try:
                    self._description = self._load(self._process)
                except BaseException:
                    self.close()
                    raise
            return self._process

    def fit(self, request: dict[str, Any], on_file: FileListener) -> dict[str, Any]:
        with self._lock:
            process = self.start()
            if process is not self._warm:  # R loads and compiles a function at its first call
                robfw.warming_up()
                self._warm = process
            on_file("", "started")
            reply = process.ask(request, on_file=on_file)
            if reply["is_spent"]:  # the fit did what R could not undo
                self.close()
        for message in reply["warnings"]:
            warnings.warn(message, RWarning, stacklevel=4)
        if "error" not in reply:
            return dict(reply["value"])
        if reply["skipped"]:
            raise robfw.NotApplicable(_message(reply))
        error = RError(_message(reply))
        if reply["calls"]:
            error.add_note("\n  ".join(["R's calls, the innermost last:", *reply["calls"]]))
        raise error

    def close(self, *, wait: bool = True) -> None:
        if self._lock.acquire(blocking=wait):
            try:
                if process := self._process:
                    self._process = None
                    process.close()
            finally:
                self._lock.release()

    def let_go(self) -> None:
        """Unlike `close`, it does not wait for another thread's fit."""
        if self._process:
            self._process.let_go()

    @property
    def is_alive(self) -> bool:
        return self._process is not None

    def _load(self, process: RProcess) -> Description:
        name = self._source.name
        try:
            reply = process.ask(self._source._asdict(), _START_SECONDS)
        except (ChildProcessError, TimeoutError) as error:
            raise ValueError(f"R cannot load {name}: {error}") from None
        if missing := reply.get("missing"):
            raise ValueError(f"{name} needs {_how_to_install(missing, self._rscript)}")
        if "error" in reply:
            raise ValueError(f"R cannot load {name}: {_message(reply)}")
        found = reply["value"]
        versions = sorted(f"{package} {version}" for package, [version] in dict(found["packages"]).items())
        identity = ", ".join([*found["version"], *versions, *found["hashes"]])
        stamps = {path: _stamp(path) for path in (*found["installed"], *found["helpers"])}
        return Description(found["arguments"], found["problem"], identity, stamps)


_sessions: dict[object, Session] = {}


def session_of(source: Source) -> Session:
    """Which R it is, and where it looks for packages, may change between two runs from one notebook."""
    variables = ("RSCRIPT", "PATH", "R_HOME", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")
    key = (source, *map(os.environ.get, variables))
    return _sessions.get(key) or _sessions.setdefault(key, Session(source, find_rscript()))


@atexit.register
def close_all() -> None:
    for session in list(_sessions.values()):
        session.let_go()
        session.close()


def _disown() -> None:
    """A forked child starts its own, and must not keep its parent's guards waiting."""
    for session in _sessions.values():
        session.let_go()
    _inherited.extend(_sessions.values())  # were they freed, each would warn that its R is still running
    _sessions.clear()


_inherited: list[Session] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


def _make_room() -> None:
    alive = sorted((each for each in list(_sessions.values()) if each.is_alive), key=lambda s: -s.last_used)
    for session in alive[_MOST_ALIVE - 1 :]:
        session.close(wait=False)


def _have_changed(stamps: dict[str, object]) -> bool:
    return any(_stamp(path) != stamp for path, stamp in stamps.items())


def _stamp(path: str) -> object:
    with contextlib.suppress(OSError):
        status = Path(path).stat()
        return status.st_mtime_ns, status.st_size
    return None


def _message(reply: dict[str, Any]) -> str:
    return " ".join(reply["error"] or ["an error with no message"]).strip()


def _how_to_install(packages: list[str], rscript: str) -> str:
    in_r = "; ".join(f'install.packages("{name}")' for name in packages)
    in_conda = " ".join(f"r-{name.lower()}" for name in packages)
    return (
        f"{' and '.join(packages)}, which the R of {rscript} does not have. In that R, run {in_r}. "
        f"If it is conda's, run `conda install -c conda-forge {in_conda}`"
    )
