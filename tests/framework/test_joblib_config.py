"""A run follows joblib.parallel_config."""

import os

import joblib
import pytest
from distributed import Client

import robfw
from robfw.runner.compute import jobs_and_client

PLUGIN = """
import os, robfw

class Where(robfw.Measure):
    name = "where"

    def evaluate(self, trial):
        return {"process": os.getpid(), "on_cluster": "ON_CLUSTER" in os.environ}

@robfw.hookimpl
def robfw_measures():
    return [Where]
"""
STUDY = """
replicates = 200
plugins = ["where.py"]
data = [{ use = "normal", n = 5 }]
estimator = [{ use = "mean" }]
measure = [{ use = "where" }]
"""


def values(project, quantity):
    return {row[0] for row in project.rows("select value from results where quantity = ?", quantity)}


@pytest.mark.parametrize(
    ("config", "given", "expected"),
    [
        ({}, None, None),
        ({"backend": "loky"}, None, None),
        ({"backend": "sequential"}, None, 1),
        ({"n_jobs": 3}, None, 3),
        ({"n_jobs": 3}, 5, 5),
        ({"n_jobs": -1}, None, joblib.effective_n_jobs(-1)),
        ({}, -2, joblib.effective_n_jobs(-2)),
    ],
)
def test_the_jobs_are_those_given_or_else_joblibs(config, given, expected):
    with joblib.parallel_config(**config):
        assert jobs_and_client(given) == (expected, None)


def test_no_jobs_are_refused():
    with pytest.raises(robfw.InputError, match="must not be 0"):
        jobs_and_client(0)


def test_one_configured_job_is_one_worker_process(project):
    project.write("where.py", PLUGIN)
    with joblib.parallel_config(n_jobs=1):
        project.run(STUDY, jobs=None)
    (process,) = values(project, "process")
    assert process != os.getpid()


@pytest.mark.fresh_workers
def test_the_dask_backend_runs_the_trials_on_its_clients_cluster_and_leaves_that_usable(project):
    project.write("where.py", PLUGIN)
    cluster = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster, env={"ON_CLUSTER": "1"}, local_directory=project.folder) as client:
        os.environ.pop("ON_CLUSTER", None)
        with joblib.parallel_config(backend="dask"):
            project.run(STUDY, jobs=None)
        assert client.submit(abs, -1).result() == 1
    assert values(project, "on_cluster") == {1}
