"""What is computed, and what is taken from the store."""

import shutil
from collections import Counter

import pytest

from robfw.runner import process
from robfw.runner.pool import WorkerPool
from support.project import Project

PLUGIN = """
import os
import numpy as np
import robfw
{imports}

class Method(robfw.Estimator):
    name = "{name}"
    shift: float = 0.0

    def fit(self, x, rng):
        with open(os.environ["FIT_LOG"], "a") as log:
            log.write("{name}\\n")
        return robfw.Fit(labels=np.zeros(len(x)), objective=x.mean() + self.shift + {offset} + rng.random())

@robfw.hookimpl
def robfw_estimators():
    return [Method]
"""
MEASURES = """
import robfw

class Objective(robfw.Measure):
    name = "objective"
    times: float = 1.0

    def evaluate(self, trial):
        return {"objective": trial.fit.objective * self.times, "draw": trial.rng.random()}

@robfw.hookimpl
def robfw_measures():
    return [Objective]
"""
STUDY = """
replicates = 4
plugins = ["plain.py", "helped.py", "measures.py"]
data = [{use = "csv", path = "x.csv", n = 9}]
estimator = [{use = "plain"}, {use = "helped", vary.shift = [0.0]}]
measure = [{use = "objective"}, {use = "objective", label = "double", times = 2}]
"""
EVERYTHING = "select * from results order by data, contamination, estimator, measure, replicate, quantity"


@pytest.fixture
def fits(project, monkeypatch):
    """Sets the study up. Each call returns the fits that trials have made since the last, by estimator."""
    log = project.write("fits.log", "")
    monkeypatch.setenv("FIT_LOG", str(log))
    project.write("plain.py", PLUGIN.format(name="plain", imports="", offset=0))
    project.write(
        "helped.py", PLUGIN.format(name="helped", imports="import helper", offset="helper.offset()")
    )
    project.write("helper.py", "def offset():\n    from deep import OFFSET\n    return OFFSET")
    project.write("deep.py", "OFFSET = 1")
    project.write("measures.py", MEASURES)
    project.write("x.csv", "x\n1\n2\n4\n8\n")
    project.write("study.toml", STUDY)

    repeat = WorkerPool.repeat

    def repeat_unlogged(*arguments):
        before = log.read_text()
        observations = repeat(*arguments)
        log.write_text(before)
        return observations

    monkeypatch.setattr(WorkerPool, "repeat", repeat_unlogged)

    def since_last():
        made = Counter(log.read_text().split())
        log.write_text("")
        return made

    return since_last


def test_only_the_new_part_is_computed_and_it_equals_a_fresh_run(project, fits):
    assert (project.run().computed, fits()) == (8, {"plain": 4, "helped": 4})
    assert (project.run().computed, fits()) == (0, {})

    study = STUDY.replace("[0.0]", "[0.0, 1.0]")
    project.run(study)
    assert fits() == {"helped": 4}

    study = study.replace("replicates = 4", "replicates = 6")
    project.run(study)
    assert fits() == {"plain": 2, "helped": 4}

    study = study.replace("times = 2}", 'times = 2}, {use = "objective", label = "triple", times = 3}')
    project.run(study)
    assert project.rows("select count(*) from robfw_outcomes where run_id = 5") == [(18,)]

    piecemeal = (
        project.rows(EVERYTHING),
        project.rows("select * from summary order by estimator, measure, quantity"),
    )
    project.store.unlink()
    project.run(jobs=2)
    assert piecemeal == (
        project.rows(EVERYTHING),
        project.rows("select * from summary order by estimator, measure, quantity"),
    )


def test_editing_a_helper_recomputes_only_its_user_and_undoing_it_nothing(project, fits, command):
    means = (
        "select mean from summary where measure = 'objective' and quantity = 'objective' order by estimator"
    )
    project.run()
    (helped,), (plain,) = before = project.rows(means)
    fits()

    project.write("deep.py", "OFFSET = 3")
    assert (
        "8 results: the code of estimator helped(shift=0.0) changed"
        in command("run", "study.toml", "--dry-run")[1]
    )
    project.run()
    assert fits() == {"helped": 4}
    assert project.rows(means) == [(pytest.approx(helped + 2),), (plain,)]

    project.write("deep.py", "OFFSET = 1")
    project.run()
    assert (fits(), project.rows(means)) == ({}, before)

    project.write("plain.py", PLUGIN.format(name="plain", imports="", offset=5))
    project.run()
    assert fits() == {"plain": 4}


def test_moving_relabelling_and_shrinking_compute_nothing(project, fits, tmp_path_factory):
    project.run()
    moved = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("else where") / "copy"))
    (moved.folder / "x.csv").rename(moved.folder / "y.csv")
    study = STUDY.replace("x.csv", "y.csv").replace('"plain"}', '"plain", label = "renamed"}')
    assert moved.run(study.replace("replicates = 4", "replicates = 3")).computed == 0
    assert moved.rows("select distinct estimator, replicates from summary order by 1") == [
        ("helped(shift=0.0)", 3),
        ("renamed", 3),
    ]
    assert moved.rows("select max(replicate) from results") == [(2,)]


def test_dry_run_says_why_results_are_stale(project, fits, command):
    project.run()
    for old, new, reason in [
        ("replicates", "seed = 5\nreplicates", "16 results: the seed changed from 0 to 5"),
        ("times = 2", "times = 4", "8 results: the setting times of measure double changed from 2.0 to 4.0"),
        ('{use = "plain"}, ', "", "8 results: estimator plain is no longer in the design"),
    ]:
        project.write("study.toml", STUDY.replace(old, new))
        assert reason in command("run", "study.toml", "--dry-run")[1]
    project.write("study.toml", STUDY)
    project.write("x.csv", "x\n1\n2\n")
    assert "the content of the file x.csv of data csv changed" in command("run", "study.toml", "--dry-run")[1]


def test_a_fingerprint_of_ones_own_decides_what_is_stale(project, fits):
    pinned = PLUGIN.replace("    def fit", "    def fingerprint(self):\n        return 'v1'\n\n    def fit")
    project.write("plain.py", pinned.format(name="plain", imports="", offset=0))
    project.run()
    project.write("plain.py", pinned.format(name="plain", imports="# a comment", offset=0))
    assert project.run().computed == 0


def test_results_are_identical_for_any_jobs_and_any_order_of_the_tables(
    project, monkeypatch, start_fresh_worker
):
    tables = [
        '[[data]]\nuse = "normal"\nn = 30\nmeans = [0, 5]',
        '[[data]]\nuse = "student_t"\nn = 30\nmeans = [0, 5]\ndf = 3',
        '[[contamination]]\nuse = "uniform_noise"\nprobability = 0.1',
        '[[contamination]]\nuse = "heavy_tails"\ncount = 3\nmode = "replace"',
        '[[estimator]]\nuse = "kmeans"\nk = 5\neffort = 0.01',
        '[[estimator]]\nuse = "trimmed_kmeans"\nk = 2',
        '[[measure]]\nuse = "estimates"',
        '[[measure]]\nuse = "breakdown_point"\ncriterion = "classification"\nmax_count = 4',
    ]
    stored = []
    for jobs, order, start in (1, tables, start_fresh_worker), (3, tables[::-1], process.start_worker):
        monkeypatch.setattr(process, "start_worker", start)
        project.store.unlink(missing_ok=True)
        assert project.run("\n".join(["replicates = 5", *order]), jobs=jobs).failed == 0
        stored.append(project.rows(EVERYTHING))
        # A fit that loads a kernel is not timed, so `prepare` must have reached them all.
        assert project.rows("select * from timings where fit_seconds is null") == []
    assert len(stored[0]) > 500
    assert stored[0] == stored[1]
