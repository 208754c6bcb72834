"""A program that has loaded what a worker needs, and forks one for each request of `forked_workers.py`.

It ends when its standard input closes. As a script it is no module whose uses a worker would track.
"""

import contextlib
import gc
import importlib
import os
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle
from socket import socket

import numpy as np

import robfw
from robfw.identity.classes import code_fingerprint
from robfw.identity.environment import present_environment
from robfw.isolation.streams import Isolation
from robfw.registry.registry import Registry
from robfw.runner import worker
from robfw.runner.task import library_versions


def warm_up():
    numba, *_ = map(importlib.import_module, ["numba", "pandas", "scipy.optimize", "scipy.stats"])
    numba.njit(lambda: 0)()  # the first use of a kernel sets up the compiler
    for plugin, _ in Registry().listing():
        code_fingerprint(plugin)  # which parses each source once
    if "PYTEST_XDIST_WORKER" in os.environ:  # a whole suite, for which conftest.py has compiled these
        for name in "kmeans", "mixture":
            robfw.estimator(name, k=1).prepare()
    with Isolation():  # which loads the functions that seed Numba
        library_versions()
        present_environment()
    gc.freeze()


def become_worker(streams, folder, environment):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = dict.fromkeys([*environment["PYTHONPATH"].split(os.pathsep), *sys.path])
    importlib.invalidate_caches()
    tempfile.tempdir = None
    np.random.seed()  # noqa: NPY002 - or unseeded draws would pass for repeatable ones
    worker.main()


def fork_worker(listener, connection, folder, environment, group):
    streams = []
    try:
        for _ in range(3):
            streams.append(recv_handle(connection))
        if not (pid := os.fork()):
            try:
                listener.close()
                connection.close()
                become_worker(streams, folder, environment)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        os.setpgid(pid, group)
        return pid
    finally:
        for descriptor in streams:
            os.close(descriptor)


def exit_status(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def serve(listener):
    while sys.stdin not in wait([sys.stdin, listener]):
        # The tests kill runs at any moment, and so in the middle of a request too.
        with Connection(listener.accept()[0].detach()) as connection, contextlib.suppress(EOFError, OSError):
            kind, *arguments = connection.recv()
            connection.send(
                fork_worker(listener, connection, *arguments) if kind == "fork" else exit_status(*arguments)
            )


if __name__ == "__main__":
    requests = socket(fileno=int(sys.argv[1]))
    wait([sys.stdin, requests])  # many a test needs no worker
    warm_up()
    serve(requests)
