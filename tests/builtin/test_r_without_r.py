"""What the estimator `r` does where there is no R."""

import numpy as np
import pytest

import robfw
from robfw_builtin.estimators.adapters.r import calls
from robfw_builtin.estimators.adapters.r.fits import as_fit
from robfw_builtin.estimators.adapters.r.process import find_rscript

STUDY = """
    data = [{use = "normal", n = 9}]
    estimator = [{use = "r", function = "tclust::tclust", k = 2}]
    measure = [{use = "estimates"}]
"""


@pytest.fixture(autouse=True)
def no_r(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in "RSCRIPT", "R_HOME", "PROGRAMFILES":
        monkeypatch.delenv(variable, raising=False)


def test_a_missing_r_is_refused_before_the_run_with_how_to_install_it(project, command, monkeypatch):
    project.write("study.toml", STUDY)
    status, _, message = command("run", "study.toml")
    assert status == 2 and "conda install" in message and "RSCRIPT" in message
    assert not project.store.exists()
    assert "tclust::tclust" in command("plugins", "r")[1]
    monkeypatch.setenv("RSCRIPT", "no such Rscript")
    with pytest.raises(robfw.InputError, match="RSCRIPT is no such Rscript"):
        robfw.estimator("r", function="kmeans", k=2)


def test_the_newest_r_under_program_files_is_found(project, monkeypatch):
    for version in "4.9.1", "4.10.0":
        project.write(f"Program Files/R/R-{version}/bin/Rscript", "").chmod(0o755)
    monkeypatch.setenv("PROGRAMFILES", str(project.folder / "Program Files"))
    assert "R-4.10.0" in find_rscript()
    with pytest.raises(robfw.InputError, match="cannot be started"):  # since it is an empty file
        robfw.estimator("r", function="kmeans", k=2)


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({}, "either function"),
        ({"function": "kmeans", "script": __file__}, "either function"),
        ({"function": "function(x) kmeans(x, 2)"}, "a package and a function"),
        ({"function": "stats::kmeans\n"}, "a package and a function"),
        ({"function": "kmeans", "params": {"centers": {2}}}, "only numbers, text"),
        ({"function": "kmeans", "params": {"algorithm": "a\0"}}, "cannot take"),
    ],
)
def test_wrong_settings_are_refused(settings, refusal):
    with pytest.raises(robfw.InputError, match=refusal):
        robfw.estimator("r", **settings)


def test_dotted_names_that_toml_took_apart_are_joined_and_true_tables_stay():
    formals = [["x", "k", "restr", "restr.fact", "drop.empty.clust", "control"]]
    params = {"restr": {"fact": 5}, "drop": {"empty": {"clust": False}}, "control": {"tol": 1}}
    expected = {"restr.fact": 5, "drop.empty.clust": False, "control": {"tol": 1}, "k": 3}
    assert calls.arguments("f", calls.Method(), formals, params, 3) == expected


@pytest.mark.parametrize(
    ("result", "problem", "refusal"),
    [
        ({"labels": [-1, 0, 1]}, "clustering", "Count clusters from 1"),
        ({"labels": [0.5, 1, 1]}, "clustering", "whole numbers"),
        ({"centers": np.zeros((2, 3))}, "clustering", "k x 2"),
        ({"centers": np.zeros((3, 2)), "scatters": np.zeros((3, 2, 2))}, "clustering", "2 x 2 x k"),
        ({"slope": [1.0]}, "clustering", 'problem <- "regression"'),
        ({"slope": [1.0, 2.0]}, "regression", "2 slopes for 1 carriers"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(result, problem, refusal):
    with pytest.raises(ValueError, match=refusal):
        as_fit({name: np.array(each, float) for name, each in result.items()}, np.zeros((3, 2)), problem, 0)


def test_outside_a_run_the_death_of_a_program_is_an_exception():
    with pytest.raises(ChildProcessError, match="Octave exited with 3\nout of memory"):
        robfw.program_died("Octave", 3, "out of memory")
