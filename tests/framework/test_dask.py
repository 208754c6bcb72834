"""Runs on a real Dask scheduler and workers, all on loopback."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from robfw.study import Study
from support.long_study import have_ended, hung_processes, set_up, wait_until

# Dask then treats one death as it otherwise would four.
GIVE_UP_AT_ONCE = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self._file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", **GIVE_UP_AT_ONCE)
        wait_until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        self.address = json.loads(self._file.read_text())["address"]

    def add_worker(self, threads=1, **environment):
        options = ["--nthreads", str(threads), "--no-nanny", "--local-directory", str(self.folder)]
        return self._start("worker", *options, **environment)

    def _start(self, role, *options, **environment):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [
            sys.executable,
            "-m",
            "dask",
            role,
            *loopback,
            "--scheduler-file",
            str(self._file),
            *options,
        ]
        environment = os.environ | {"TMPDIR": str(self.folder)} | environment
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment))
        return self.processes[-1]


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_a_cluster_with_none_of_the_files_gives_the_same_rows_though_a_worker_dies(
    project, cluster, undisturbed
):
    study = Study(set_up(project).file, project.store)
    for path in list(project.folder.iterdir()):
        path.unlink()
    doomed = cluster.add_worker(PAUSE="0.02")
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(study.run, jobs=None, scheduler=cluster.address, quiet=True)
        try:
            wait_until(lambda: run.done() or project.count())
            assert not run.done(), run.result()
            doomed.kill()
            cluster.add_worker(threads=2)
            run.result(timeout=120)
        finally:
            cluster.scheduler.kill()  # which ends the run, should the test have failed
    assert project.contents() == undisturbed


def test_a_killed_run_frees_the_cluster_and_a_lost_scheduler_ends_the_run(project, cluster):
    set_up(project)
    worker = cluster.add_worker(PAUSE="0.02", HANG_IF=str(project.folder / "hang"))
    with project.start("run", "study.toml", "--scheduler", cluster.address) as process:
        try:
            hung = hung_processes(project)
        finally:
            process.kill()
    wait_until(lambda: have_ended(hung))
    assert worker.poll() is None

    (project.folder / "hang").unlink()
    with project.start("run", "study.toml", "--scheduler", cluster.address, "--jobs", "2") as process:
        try:
            wait_until(project.count)
        finally:
            cluster.scheduler.kill()
        _, messages = process.communicate()
    assert process.returncode == 1
    assert "Finished work is stored" in messages and "Traceback" not in messages


def test_an_address_with_no_scheduler_is_bad_input(project, command, monkeypatch):
    set_up(project)
    monkeypatch.setattr("robfw.runner.cluster._CONNECT_SECONDS", 0.1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        status, _, message = command("run", "study.toml", "--scheduler", address)
    assert (status, f"cannot reach a Dask scheduler at {address}" in message) == (2, True)
    assert not project.store.exists()
