"""Nothing that someone else's store names is imported or evaluated without trust."""

import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel, ImportString

import robfw
from robfw.plugin.trust import settings_with_code
from robfw.registry.registry import Registry
from support.project import Project

MARKING = """
from pathlib import Path
from sklearn.cluster import KMeans

Path(__file__).with_name("mark").touch()

class Model(KMeans):
    pass
"""
STUDY = """
data = [{use = "normal", n = 9, means = [[0, 0]]}]
measure = [{use = "estimates"}]

[[estimator]]
label = "fit"
"""
SKLEARN = 'use = "sklearn"\n'
KMEANS = f'{SKLEARN}estimator = "sklearn.cluster.KMeans"\n'
RANSAC = f'{SKLEARN}estimator = "sklearn.linear_model.RANSACRegressor"\n'
THEIRS = '{estimator = "marking.Model"}'


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("honest"))
    project.run(f'{STUDY}use = "kmeans"\nk = 1')
    return project


@pytest.fixture
def received(honest, project, on_path):
    """Makes a store whose author has put in this estimator. Importing `marking` leaves a mark."""
    project.write("site/marking.py", MARKING)

    def receive(estimator, *statements):
        shutil.copy(honest.store, project.store)
        with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
            connection.execute("update robfw_runs set text = ?", [f"# as received{STUDY}{estimator}"])
            for each in statements:
                connection.execute(each)
        return robfw.Results(project.store), honest.rows("select trial from results")[0][0]

    return receive


def is_marked(project):
    return (project.folder / "site/mark").exists()


@pytest.mark.parametrize(
    "estimator",
    [
        f'{SKLEARN}estimator = "marking.Model"',
        f'{SKLEARN}estimator = "marking:Model"',
        f'{SKLEARN}estimator = "marking"',
        f'{SKLEARN}estimator = "sklearn_marking.Model"',
        f'{SKLEARN}estimator = "sklearn.base.np.testing.Model"',
        f'{SKLEARN}estimator = "sklearn.conftest"',
        f'{SKLEARN}vary.estimator = ["sklearn.cluster.KMeans", "marking.Model"]',
        f'{SKLEARN}vary.estimator = {{theirs = "marking.Model"}}',
        f'{SKLEARN}link.estimator = "data.name"',
        f'{KMEANS}steps = ["marking.Model"]',
        f"{KMEANS}steps = [{THEIRS}]",
        f'{KMEANS}steps = [{{estimator = "sklearn.feature_selection.RFE", params.estimator = {THEIRS}}}]',
        f"{RANSAC}params.estimator = {THEIRS}",
        f"{RANSAC}vary.params = [{{}}, {{estimator = {THEIRS}}}]",
        f'{SKLEARN}estimator = "sklearn.pipeline.Pipeline"\nparams.steps = [["a", {THEIRS}]]',
        f'{SKLEARN}estimator = "sklearn.cluster.OPTICS"\nparams.memory = "pickles"',
        'use = "r"\nfunction = "stats::kmeans"',
        'use = "r"\nscript = "fit.R"',
    ],
)
def test_code_that_a_store_names_needs_trust(project, received, estimator):
    results, trial = received(estimator)
    for call in results.trial, results.replay:
        with pytest.raises(robfw.InputError, match=r"the (setting|files).*--trust"):
            call(trial)
    assert not is_marked(project)


def test_reading_runs_nothing_and_trust_runs_it(project, received, command):
    params = json.dumps({"estimator": "marking.Model"})
    results, trial = received(
        f'{SKLEARN}estimator = "marking.Model"',
        f"update robfw_levels set plugin = 'sklearn', params = '{params}' where kind = 'estimator'",
    )
    for arguments in ("query", "means"), ("experiments",), ("table", "objective"), ("report",):
        assert command(*arguments)[0] == 0
    results.figure_names()
    assert command("replay", trial)[0] == 2 and not is_marked(project)
    assert command("query", "select load_extension('site/marking')")[0] == 2
    results.trial(trial, trust=True)
    assert is_marked(project)


@pytest.mark.parametrize(
    "estimator",
    [
        f'{KMEANS}k = 1\nsteps = ["sklearn.preprocessing.RobustScaler"]',
        f'{SKLEARN}estimator = "sklearn.cluster._kmeans:KMeans"\nk = 1',
        f'{SKLEARN}estimator = "sklearn.cluster.AgglomerativeClustering"\nparams.memory.none = true',
        f'{RANSAC}params.estimator = {{estimator = "sklearn.linear_model.Ridge"}}',
        f'{SKLEARN}estimator = "robfw_builtin.sklearn.TrimmedKMeans"',
    ],
)
def test_scikit_learns_own_and_an_installed_plugins_need_none(received, estimator):
    results, trial = received(estimator)
    assert results.trial(trial).estimator.name == "sklearn"


def test_a_store_cannot_have_a_module_of_the_session_imported_again(project, received):
    results, trial = received(
        'use = "kmeans"\nk = 1',
        "insert into robfw_inputs select run_id, plugin, token, 'values', 'marking', '' from robfw_revisions",
    )
    __import__("marking")
    (project.folder / "site/mark").unlink()
    results.trial(trial)
    assert not is_marked(project) and "marking" in sys.modules


class Options(BaseModel):
    formula: Annotated[str, robfw.Code()] = "x"


class Evaluating(robfw.Measure):
    name = "estimates"
    function: Annotated[str, robfw.Code(unless=lambda name: name.startswith("math:"))] | None = None
    imported: ImportString | None = None
    options: tuple[Options, ...] = ()
    size: int = 1

    def evaluate(self, trial):
        return {}


class Derived(Evaluating):
    function: str = "numpy:median"


@pytest.mark.parametrize("plugin", [Evaluating, Derived])
def test_a_plugin_declares_its_code_by_a_settings_type(plugin):
    given = {"function": "numpy:median", "imported": "os", "options": [{"formula": "x"}]}
    assert settings_with_code(plugin, given | {"size": 2}) == list(given)
    assert settings_with_code(plugin, {"function": "math:sqrt"}) == []
    assert settings_with_code(plugin, {"function": ["math:sqrt"]}) == ["function"]


def test_a_query_of_an_old_store_gives_an_installed_plugin_no_code(project, on_path, monkeypatch):
    """Format 1 kept no declarations, so a reader asks the plugins for them."""
    project.write("site/marking.py", MARKING)
    shutil.copy(Path(__file__).parent / "frozen/built_ins_1.sqlite", project.store)
    with contextlib.closing(sqlite3.connect(project.store)) as connection, connection:
        connection.execute("update robfw_levels set params = ?", [json.dumps({"imported": "marking"})])
    monkeypatch.setattr(Registry, "plugin", lambda *_: Evaluating)
    assert project.count("runs") and not is_marked(project)
