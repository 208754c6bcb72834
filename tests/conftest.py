import contextlib
import sqlite3
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import robfw
from framework import long_study
from robfw import cli
from robfw.store.connect import holds_store
from robfw.store.query import run_query

ROOT = Path(__file__).parent.parent

settings.register_profile("robfw", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("robfw")


class Project:
    """A user's folder, with an experiment file and a store."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "study.toml"
        self.store = folder / "results.sqlite"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def run(self, text=None, **options):
        if text is not None:
            self.write(self.file.name, text)
        return robfw.run(self.file, self.store, **{"jobs": 1, "quiet": True} | options)

    def rows(self, sql, *parameters):
        frame = robfw.Results(self.store).query(sql, parameters)
        return [tuple(row) for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False)]

    def contents(self):
        """All that the views say of the results, in a fixed order and without this folder's name."""
        views = ("results", "summary", "failures", "warnings", "precision")
        with contextlib.closing(sqlite3.connect(self.store)) as connection:
            assert connection.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert connection.execute("pragma foreign_key_check").fetchall() == []
            return {
                view: sorted(
                    repr(row).replace(str(self.folder), "")
                    for row in connection.execute(f"select * from {view}")
                )
                for view in views
            }

    def count(self, view="results"):
        """The rows in a view so far, while a run may be starting or writing."""
        return (
            run_query(self.store, f"select count(*) from {view}").rows[0][0] if holds_store(self.store) else 0
        )

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "robfw", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | options)


@pytest.fixture(scope="session", autouse=True)
def user_state(tmp_path_factory):
    """Keeps the tests' key and folders out of the real user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled(worker_id):
    """Parallel test processes begin on different kernels, and then load each other's."""
    estimators = [robfw.estimator("mixture"), robfw.estimator("kmeans", k=1)]
    estimators.append(robfw.estimator("trimmed_kmeans", k=1, power=1))
    for estimator in {"master": [], "gw0": estimators}.get(worker_id, estimators[::-1]):
        estimator.prepare()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def on_path(project, monkeypatch):
    """Puts the project's folder `site` on the path, and afterwards forgets the modules from there."""
    site = project.folder / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(site)):
            del sys.modules[name]


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Runs the command line in the project's folder, and returns (exit status, output, messages)."""
    monkeypatch.chdir(project.folder)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["robfw", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def banknotes():
    return np.loadtxt(ROOT / "experiments/data/banknotes.csv", delimiter=",", skiprows=1, usecols=range(6))


@pytest.fixture(scope="session")
def geyser():
    return np.loadtxt(ROOT / "experiments/data/faithful_lagged.csv", delimiter=",", skiprows=1)


@pytest.fixture(scope="session")
def data_a():
    """Hennig's standard example."""
    return robfw.data_source("normal_quantiles", means=[0, 5], sizes=[25, 25])


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The rows of the long study, from one job."""
    project = Project(tmp_path_factory.mktemp("undisturbed"))
    long_study.set_up(project).run()
    contents = project.contents()
    assert all(contents.values())
    return contents


def trial_of(data, contamination, estimator, replicate=0):
    return robfw.Combination(data=data, contamination=contamination, estimator=estimator).trial(replicate)
