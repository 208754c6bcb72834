"""Workers that are forked from a warm server, since a new Python's imports take longer than most studies.

Each is a process of its own, with the run's folder, environment and path. It differs from a fresh one in that
the libraries and the built-in plugins are loaded already, and in that the run is not its parent.
"""

import contextlib
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Client
from multiprocessing.reduction import send_handle
from pathlib import Path

from robfw.runner.process import WORKER_ENVIRONMENT

_POLL_SECONDS = 0.002


@contextlib.contextmanager
def serving():
    """Starts the server and gives its address. Requests wait there until it has warmed up."""
    with tempfile.TemporaryDirectory() as folder:  # pytest's own may be too long for a socket's name
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address := f"{folder}/workers")
            listener.listen()
            server = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("worker_server.py"), str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | WORKER_ENVIRONMENT,
            )
        with server:
            try:
                yield address
            finally:
                server.kill()


class ForkedWorker:
    """As much of a `subprocess.Popen` as the runner uses."""

    def __init__(self, address, environment, process_group):
        self._address, self._status, self._lock = address, None, threading.RLock()
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        try:
            request = "fork", Path.cwd(), environment, process_group
            self.pid = self._ask(request, streams=[its_input, its_output, 2])
        finally:
            os.close(its_input)
            os.close(its_output)

    def poll(self):
        with self._lock:
            if self._status is None:
                self._status = self._ask(("status", self.pid))
            return self._status

    def wait(self, timeout=math.inf):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("worker", timeout)
            time.sleep(_POLL_SECONDS)
        return self._status

    def send_signal(self, number):
        with self._lock:  # its id stays its own until its status is taken
            if self._status is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        try:
            self.stdin.close()
        finally:
            self.wait()

    def _ask(self, request, streams=()):
        with Client(self._address) as connection:
            connection.send(request)
            for descriptor in streams:
                send_handle(connection, descriptor, None)
            return connection.recv()
