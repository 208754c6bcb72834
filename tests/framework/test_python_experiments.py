"""Experiments built in Python, with classes from a notebook or script."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import robfw

CELL = """
import functools
import numpy as np
import robfw

OFFSETS = np.array([1.0, 2.0])

@functools.cache
def offset():
    return OFFSETS[0]

@functools.partial
def location(x):
    return np.median(x, axis=0, keepdims=True) + offset() if "a" in {"a", "b", "c"} else None

class Median(robfw.Estimator):
    name = "median"
    shift: float = 0.0

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x), int), centers=location(x) + self.shift)

study = {
    "name": "built",
    "replicates": 3,
    "data": robfw.data_source("normal_quantiles", means=[10], sizes=5),
    "estimator": [{"use": Median, "vary": {"shift": np.array([0, 100])}}, Median(shift=7)],
    "measure": ["estimates"],
}
"""
CENTRES = "select estimator, mean from summary where quantity = 'center[0,0]' order by mean"


@pytest.fixture
def notebook(project):
    """Runs cells in one namespace that no file holds, and then the study."""
    names = {"__name__": "__main__"}

    def run(cell):
        exec(cell, names)
        return robfw.run(names["study"], project.store, jobs=2, quiet=True)

    return run


def test_a_notebook_recomputes_only_when_what_the_class_uses_changes(project, notebook):
    assert notebook(CELL).computed == 9
    assert project.rows(CENTRES) == [("median(shift=0)", 11), ("median", 18), ("median(shift=100)", 111)]
    assert notebook(f"unrelated = 1\n\n{CELL}").computed == 0
    assert notebook("OFFSETS[0] = 3").computed == 9
    [(trial,), *_] = project.rows("select trial from results where estimator = 'median'")
    assert robfw.Results(project.store).trial(trial).fit.centers.item() == 20
    assert notebook("location = lambda x: x[:1] * 0 + 1").computed == 9  # replaying left the class alone
    assert [mean for _, mean in project.rows(CENTRES)] == [1, 8, 101]


def test_a_script_needs_no_main_guard_follows_a_file_beside_it_and_may_be_edited_around_its_classes(project):
    cell = CELL.replace("OFFSETS[0]", "OFFSETS[0] + np.loadtxt(__file__ + '.txt')")
    for beside, ending, computed in (0, "", 9), (0, "\nprint(end='')", 0), (5, "", 9):
        project.write("script.py.txt", str(beside))
        text = f"import sys\n{cell}\nprint(robfw.run(study, sys.argv[1], jobs=1).computed){ending}"
        command = [sys.executable, project.write("script.py", text), project.store]
        assert subprocess.check_output(command, cwd=os.sep, text=True) == f"{computed}\n"
        assert project.rows(CENTRES)[0] == ("median(shift=0)", 11 + beside)


def test_a_dict_and_a_file_are_the_same_experiment(project):
    project.run(
        'data = [{use = "normal", n = 9}]\n'
        'estimator = [{use = "kmeans", k = 1}]\nmeasure = [{use = "estimates"}]'
    )
    kmeans = robfw.estimator("kmeans", k=1)
    built = {
        "data": {"use": "normal", "n": np.int64(9), "weights": None},
        "estimator": kmeans,
        "measure": "estimates",
    }
    assert robfw.run(built, project.store, quiet=True).computed == 0


def test_what_cannot_run_is_refused_with_its_cause(project):
    lock = threading.Lock()

    class Locked(robfw.Estimator):
        name = "locked"

        def fit(self, x, rng):
            return lock

    study = {"data": {"use": "normal", "n": 9}, "estimator": Locked, "measure": "estimates"}
    for change, words in (
        ({}, "Locked uses something that cannot be sent to a worker.*lock"),
        ({"measure": Locked}, "Locked is not a measure plugin"),
        ({"estimator": {"use": "kmeans", "k": len}}, "k holds <built-in"),
        ({"estimator": {"use": "kmeans", "k": [1, 2]}}, "vary.k"),
    ):
        with pytest.raises(robfw.InputError, match=words):
            robfw.run(study | change, project.store)
    assert not project.store.exists()


def test_a_setting_of_none_is_a_value_and_not_the_default(project):
    class Capped(robfw.Estimator):
        name = "capped"
        cap: float | None = 1.0
        options: dict[str, float | None] = {"floor": 0.0}  # noqa: RUF012

        def fit(self, x, rng):
            floor = 100 if self.options["floor"] is None else 0
            return robfw.Fit(
                labels=np.zeros(len(x)), objective=floor + (10 if self.cap is None else self.cap)
            )

    estimators = [
        {"use": Capped, "label": None, "vary": {"cap": [None, 2]}},
        {"use": Capped(cap=None), "label": "instance"},
        {"use": Capped, "label": "nested", "options": {"floor": None}},
        {"use": Capped, "label": "as_in_toml", "cap": {"none": True}},
    ]
    study = {"timeout": None, "data": {"use": "normal", "n": 3}, "measure": "estimates"}
    robfw.run(study | {"estimator": estimators}, project.store, jobs=1, quiet=True)
    assert dict(project.rows("select estimator, value from results where quantity = 'objective'")) == {
        "capped(cap=null)": 10,
        "capped(cap=2)": 2,
        "instance": 10,
        "nested": 101,
        "as_in_toml": 10,
    }
    with pytest.raises(robfw.InputError, match="alpha = null: should be a valid number"):
        robfw.run(study | {"estimator": {"use": "trimmed_kmeans", "k": 1, "alpha": None}}, project.store)
