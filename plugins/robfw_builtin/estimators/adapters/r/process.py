"""One Rscript: finding it, exchanging values with it, and seeing that it never outlives this process."""

import contextlib
import functools
import math
import os
import pkgutil
import queue
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import robfw
from robfw_builtin.estimators.adapters.r import wire

FileListener = Callable[[str, str], None]  # told a path, and whether it was "read", "written" or "listed"

_FILES = ("wire.R", "state.R", "needs.R", "files.R", "results.R", "server.R")
# As in a run's workers. On a busy machine, threads make a small tclust fit a hundred times as slow.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_POLL_SECONDS = 0.05
_LAST_LINES = 40  # of what R printed, to explain its death

# However this process ends, the guard's input closes. It then ends R, even one hung in compiled code, with
# all that R has started, and removes the folder that holds the last sample.
_POSIX_GUARD = """trap '' HUP INT TERM; read _; command -p rm -rf -- "$1"; kill -s KILL 0"""
_WINDOWS_GUARD = """
import shutil, subprocess, sys
if pid := sys.stdin.read().strip():
    subprocess.run(["taskkill", "/F", "/T", "/PID", pid])  # the tree, since R is a child of Rscript
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def find_rscript() -> str:
    if given := os.environ.get("RSCRIPT"):
        if found := shutil.which(given):
            return str(Path(found).absolute())
        raise ValueError(f"the environment variable RSCRIPT is {given}, and there is no such program")
    homes = [Path(home)] if (home := os.environ.get("R_HOME")) else []
    if programs := os.environ.get("PROGRAMFILES"):  # R's installer for Windows leaves the PATH alone
        installed = Path(programs).glob("R/R-*")
        homes += sorted(installed, key=lambda each: list(map(int, re.findall(r"\d+", each.name))))[::-1]
    for folder in None, *(home / "bin" for home in homes):
        if found := shutil.which("Rscript", path=folder):
            return str(Path(found).absolute())
    raise ValueError(
        "it needs R, and Rscript is not on the PATH. Install R from www.r-project.org, or with "
        "`conda install -c conda-forge r-base`. If you have it, set the environment variable RSCRIPT to "
        "the path of Rscript"
    )


@functools.cache
def server_code() -> bytes:
    """R's end of the bridge. It has an environment of its own, so that it and a script cannot mask names."""
    parts = [pkgutil.get_data(__package__, name) or b"" for name in _FILES]
    opening = b"local(envir = new.env(parent = baseenv()), {\nJIT_LEVEL <- compiler::enableJIT(0L)\n"
    return b"".join([opening, *parts, b"})\n"]).replace(b"\r\n", b"\n")


class RProcess:
    def __init__(self, rscript: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="robfw-r-"))
        self._secret = secrets.token_hex(16)
        (server := self._folder / "server.R").write_bytes(server_code())
        self._mailbox = (mailbox := self._folder / "mailbox").open("w+b", buffering=0)
        silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        # Ctrl-C is for Python to act on, so R and its guard are in a group of their own.
        group: dict[str, Any]
        if sys.platform == "win32":
            guard = [sys.executable, "-I", "-c", _WINDOWS_GUARD]
            group = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        else:
            guard, group = ["/bin/sh", "-c", _POSIX_GUARD, "robfw-guard"], {"process_group": 0}
        self._guard = subprocess.Popen(
            [*guard, self._folder], bufsize=0, stdin=subprocess.PIPE, **silent, **group
        )
        variables = {"ROBFW_MAILBOX": str(mailbox), "ROBFW_SECRET": self._secret}
        if sys.platform != "win32":
            group = {"process_group": self._guard.pid}
        try:
            self._r = subprocess.Popen(
                [rscript, "--no-site-file", "--no-init-file", server],  # a profile is no part of an identity
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_ONE_THREAD | os.environ | variables | {"TMPDIR": self._temporary_folder()},
                **group,
            )
        except OSError as error:
            self._mailbox.close()
            self._guard.communicate()
            raise ValueError(f"{rscript} cannot be started: {error.strerror}") from None
        if sys.platform == "win32" and self._guard.stdin:
            self._guard.stdin.write(b"%d\n" % self._r.pid)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._r.poll() is None

    def ask(
        self, request: dict[str, Any], seconds: float = math.inf, on_file: FileListener | None = None
    ) -> Any:
        """R's reply. What R prints meanwhile goes to standard error. Any exception leaves R ended."""
        assert self._r.stdin
        unwritten = memoryview(wire.encode(request))
        try:
            self._mailbox.seek(0)
            while unwritten:
                unwritten = unwritten[self._mailbox.write(unwritten) :]
            with contextlib.suppress(OSError):  # a dead R shows when its reply is awaited
                os.write(self._r.stdin.fileno(), b"\n")
            self._await_reply(seconds, on_file)
            self._mailbox.seek(0)
            return wire.decode(self._mailbox.read())
        except BaseException:
            self.close()
            raise

    def let_go(self) -> None:
        """Have the guard end R. Any thread may call this, while `close` is for the one that asks."""
        assert self._guard.stdin
        self._guard.stdin.close()

    def close(self) -> None:
        assert self._r.stdin
        self._mailbox.close()
        self.let_go()
        self._guard.wait()
        self._r.kill()  # in case the guard was killed first
        self._r.stdin.close()
        self._r.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self) -> None:
        """In a thread, since on Windows a read from a pipe can have no time limit, and ignores Ctrl-C."""
        assert self._r.stdout
        with self._r.stdout:
            for line in self._r.stdout:
                self._lines.put(line)

    def _await_reply(self, seconds: float, on_file: FileListener | None) -> None:
        printed: deque[str] = deque(maxlen=_LAST_LINES)
        deadline, code = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                # The end of its output would not tell of R's death: what it has started may hold that open.
                if code is not None:
                    robfw.program_died("R", code, "".join(printed))
                if (code := self._r.poll()) is not None:
                    self.close()  # and one more wait lets its last words arrive
                continue
            text, is_ours, news = line.decode(errors="replace").partition(self._secret)
            if text:
                printed.append(text)
                sys.stderr.write(text)
            if on_file and news.strip():
                how, path = news.split()
                on_file(os.fsdecode(bytes.fromhex(path)), how)
            elif is_ours:
                return
        raise TimeoutError(f"it took longer than {seconds:g} seconds")

    def _temporary_folder(self) -> str:
        """A killed R leaves its own behind, so it goes in ours. R refuses to start in one with a space."""
        return "/tmp" if " " in str(self._folder) and sys.platform != "win32" else str(self._folder)
