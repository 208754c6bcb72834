"""From a function to its page."""

import math
import tomllib

import numpy as np
import pytest

import robfw
from robfw_builtin.profile import profile
from robfw_builtin.profile.experiment import prepare_folder
from robfw_builtin.profile.subject import subject_of


def written(given, settings=None, output=None):
    folder, _ = prepare_folder(subject_of(given, settings or {}), None, None, output)
    return folder / "profile.toml"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("middle.py", "import numpy as np\ndef fit(x):\n    return np.median(x)\n")


def test_an_edited_profile_of_a_function_has_the_medians_textbook_values():
    study = tomllib.loads((file := written("middle.py")).read_text())
    study["estimator"] = study["estimator"][:2]
    study["measure"][-1]["vary"]["fraction"] = [0.1]
    for measure in study["measure"][2:4]:
        measure["max_rows"] = 2048
    file.write_text(robfw.as_toml(study))
    own = profile(str(file), jobs=1, quiet=True).table.loc["middle"]
    wanted = {"efficiency": 2 / math.pi, "gross_error_sensitivity": 1.2533, "max_bias_0.1": 0.1397}
    assert dict(own[list(wanted)]) == pytest.approx(wanted, rel=0.03) and own["breakdown_point"] == 0.5
    assert file.with_suffix(".html").read_text().count("<img") == 2


def test_no_file_of_the_users_is_overwritten():
    file = written("middle.py:fit")
    assert written("middle.py:fit") == file
    file.write_text("# mine")
    assert written("middle.py:fit").parent.name == "middle_profile_2"
    with pytest.raises(robfw.InputError, match="another experiment"):
        written("middle.py:fit", output=file.parent)
    assert file.read_text() == "# mine"


@pytest.mark.parametrize(
    ("given", "settings", "baseline", "parameters"),
    [
        ("numpy:std", {}, "mean", ["scale", "scatters"]),
        ("numpy:cov", {"params": {"rowvar": False}}, "mean", ["scale", "scatters"]),
        ("numpy:mean", {}, "mean", None),
        ("least_squares", {}, "least_squares", None),
        ("kmeans", {}, "kmeans", None),
        ("logistic", {}, "logistic", None),
        ("pca", {}, "pca", None),
    ],
)
def test_the_file_is_a_valid_experiment_for_the_problem(command, given, settings, baseline, parameters):
    study = tomllib.loads((file := written(given, settings)).read_text())
    assert (study["baseline"], study["measure"][-1].get("parameters")) == (baseline, parameters)
    assert command("run", str(file), "--dry-run")[0] == 0


def test_a_fit_that_holds_all_pairs_gets_smaller_samples():
    file = written(lambda x: np.median(x[:, None] + x) / 2)
    assert tomllib.loads(file.read_text())["measure"][2]["max_rows"] == 2048


@pytest.mark.parametrize(
    "options",
    [
        *(["--problem", each] for each in ("location", "regression", "binary_regression", "subspace")),
        ["--kind", "problem"],
    ],
)
def test_each_template_makes_a_study_and_a_profile(command, options):
    assert command("new", "plugin", "idea", *options)[0] == 0
    for file in "idea_study.toml", str(written("idea.py")):
        assert command("run", file, "--dry-run")[0] == 0


def test_the_search_for_bias_finds_the_edge_of_rejection():
    table = tomllib.loads(written("middle.py").read_text())["measure"][-1]
    settings = {key: each for key, each in table.items() if key not in ("use", "vary")}
    data, clean = robfw.data_source("normal", n=100, means=[0]), robfw.contamination("none")
    combination = robfw.Combination(data=data, contamination=clean, estimator=robfw.estimator("mcd"))
    found = robfw.measure("max_bias", fraction=0.1, **settings).evaluate(combination)
    assert found.values["max_bias"] == pytest.approx(
        0.255, rel=0.03
    )  # by a scan of one point, which peaks at 2.52
