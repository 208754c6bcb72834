"""A study with every kind of result, which the environment can slow down or hang without changing one."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import time

import psutil

from robfw import cli
from robfw.runner import process as workers
from robfw.store import connect

FORKS = multiprocessing.get_context("forkserver")  # spares each run the time of its imports
FORKS.set_forkserver_preload(
    ["robfw.cli", "robfw.study", "robfw_builtin.hooks", "pandas", "pytest", "psutil"]
)

PLUGINS = """
import os, re, subprocess, sys, time, warnings
from pathlib import Path
import numpy as np
import robfw
import helper

class Scaled(robfw.DataSource):
    name = "scaled"
    path: Path

    def draw(self, rng):
        return robfw.Sample(x=np.loadtxt(self.path) * rng.standard_normal())

class Mean(robfw.Estimator):
    name = "mean"
    shift: float = 0.0

    def fit(self, x, rng):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        if (signal := Path(os.environ.get("HANG_IF", "/nonexistent"))).exists():
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
            signal.with_name(f"hung-{os.getpid()}-{child.pid}").touch()
            re.match("(a+)+b", "a" * 99)
        if rng.random() < 0.05:
            raise ValueError("no luck")
        if rng.random() < 0.05:
            warnings.warn("take care")
        objective = helper.middle(x) + self.shift * rng.random() + np.random.random() / 10
        return robfw.Fit(labels=np.zeros(len(x)), objective=objective)

class Objective(robfw.Measure):
    name = "objective"

    def evaluate(self, trial):
        return {"objective": trial.fit.objective, "draw": trial.rng.random()}

class Total(robfw.AggregateMeasure):
    name = "total"

    def collect(self, trial):
        return trial.fit.objective

    def combine(self, rows):
        return {"total": sum(rows)}

@robfw.hookimpl
def robfw_data_sources():
    return [Scaled]

@robfw.hookimpl
def robfw_estimators():
    return [Mean]

@robfw.hookimpl
def robfw_measures():
    return [Objective, Total]
"""
STUDY = """
replicates = 400
plugins = ["plugins.py"]
data = [{use = "csv", path = "x.csv", n = 4}, {use = "scaled", path = "x.txt"}]
estimator = [{use = "mean", vary.shift = [0, 9]}]
measure = [{use = "objective"}, {use = "total"}]
precision = [{quantity = "objective", mcse = 0.1}]
"""


def set_up(project):
    project.write("plugins.py", PLUGINS)
    project.write("helper.py", "def middle(x):\n    return x.mean()")
    project.write("x.csv", "x\n1\n2\n4\n8\n")
    project.write("x.txt", "1\n2\n")
    project.write("study.toml", STUDY)
    return project


def _command(folder, pause, file_size, start_worker):
    workers.start_worker = start_worker or workers.start_worker
    connect.SYNCHRONOUS = "OFF"  # as conftest.py has it
    os.chdir(folder)
    os.environ.update(PAUSE=str(pause), HANG_IF=str(folder / "hang"), TMPDIR=str(folder))
    os.dup2(os.open("messages", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
    sys.argv = ["robfw", "run", "study.toml", "--jobs", "2"]
    cli.main()


@contextlib.contextmanager
def running(study, pause=0.01, file_size=None, *, fresh_workers=False):
    """Only fresh workers are children of the run, and share its limits."""
    start_worker = None if fresh_workers else workers.start_worker
    process = FORKS.Process(target=_command, args=(study.folder, pause, file_size, start_worker))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def hung_processes(project):
    """Make the trials hang, and return a worker that does, with the child that its plugin has started."""
    project.write("hang", "")
    marker = wait_until(lambda: next(project.folder.glob("hung-*"), None))
    return [psutil.Process(int(pid)) for pid in marker.name.split("-")[1:]]


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
