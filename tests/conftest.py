import functools
import sys

import numpy as np
import pytest
from hypothesis import settings

import robfw
from robfw import cli
from robfw.runner import process
from support import forked_workers, long_study
from support.project import ROOT, Project

settings.register_profile("robfw", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("robfw")


@pytest.fixture(scope="session", autouse=True)
def user_state(tmp_path_factory):
    """Keeps the tests' key and folders out of the real user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Tests kill processes, which loses nothing that the system has yet to write. Only a power cut would."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("robfw.store.connect.SYNCHRONOUS", "OFF")
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled(worker_id):
    """Parallel test processes begin on different kernels, and then load each other's."""
    estimators = [robfw.estimator("mixture"), robfw.estimator("kmeans", k=1)]
    estimators.append(robfw.estimator("trimmed_kmeans", k=1, power=1))
    for estimator in {"master": [], "gw0": estimators}.get(worker_id, estimators[::-1]):
        estimator.prepare()


@pytest.fixture(scope="session", autouse=True)
def start_fresh_worker():
    """Has all runs fork their workers, and gives the function that it has replaced."""
    fresh = process.start_worker
    with forked_workers.serving() as address, pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "start_worker", functools.partial(forked_workers.ForkedWorker, address))
        yield fresh


@pytest.fixture(autouse=True)
def fresh_workers_if_marked(request, start_fresh_worker, monkeypatch):
    if request.node.get_closest_marker("fresh_workers"):
        monkeypatch.setattr(process, "start_worker", start_fresh_worker)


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


@pytest.fixture
def few_resamples(monkeypatch):
    """Has an audit test stability on its least number of resamples."""
    monkeypatch.setattr("robfw_builtin.audit.experiment._MOST_FITS", 1)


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
