"""A plain function as an estimator."""

import numpy as np
import pytest
from scipy import stats

import robfw

X = np.random.default_rng(0).standard_normal((41, 3))
STUDY = """
data = [{use = "normal", n = 21, means = [0]}]
estimator = [{use = "python", function = "%s"}]
measure = [{use = "estimates"}]
"""
CENTER = "select value from results where quantity = 'center[0,0]'"


def test_a_number_or_an_array_is_the_parameter_of_interest():
    median = robfw.estimator("python", function="numpy:median", params={"axis": 0})
    assert median.fit(X).centers.tolist() == [np.median(X, axis=0).tolist()]
    assert robfw.estimator(lambda x: np.cov(x.T)).fit(X).scatters[0] == pytest.approx(np.cov(X.T))
    assert robfw.estimator(np.std, parameter="scale").fit(X[:, 0]).parameters == {"scale": X[:, 0].std()}
    fit = robfw.estimator(lambda x: [-1, 1], problem="clustering").fit(X[:, 0])
    assert fit.labels.tolist() == (X[:, 0] > 0).tolist()


def test_one_number_for_several_columns_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"one number.*axis = 0"):
        robfw.estimator(np.median).fit(X)


@pytest.mark.parametrize("middle", [lambda x: np.sort(x)[len(x) // 2], lambda x: np.median(x[:, 0])])
def test_one_column_comes_in_the_form_that_the_function_is_written_for(middle):
    assert robfw.estimator(middle).fit(X[:, 0]).centers == np.median(X[:, 0])


@pytest.mark.parametrize(
    "line",
    [
        lambda x, y: np.polyfit(x[:, 0], y, 1)[::-1],
        lambda x, y: (np.polyfit(x[:, 0], y, 1)[1], np.polyfit(x[:, 0], y, 1)[:1]),
        lambda x, y: stats.linregress(x[:, 0], y),
    ],
)
def test_a_function_of_two_arguments_is_a_regression(line):
    found, own = robfw.estimator(line).fit(X[:, :2]), robfw.estimator("least_squares").fit(X[:, :2])
    for name in "intercept", "slope":
        assert found.parameters[name] == pytest.approx(own.parameters[name])


@pytest.mark.parametrize("name", ["median", "numpy:middle", "nompy:median", "numpy:pi", "none.py:fit"])
def test_a_wrong_name_is_refused(name):
    with pytest.raises(robfw.InputError, match="function"):
        robfw.estimator("python", function=name)


def test_editing_the_file_or_its_helper_outdates_the_results(project):
    project.write("helper.py", "SHIFT = 1")
    file = project.write("mine.py", "import helper\ndef fit(x): return helper.SHIFT\ndef other(x): return 7")
    assert project.run(STUDY % f"{file}:fit").computed == 1 and project.rows(CENTER) == [(1,)]
    assert project.run().computed == 0
    assert str(project.folder) not in project.rows("select text from runs")[0][0]
    project.write("helper.py", "SHIFT = 2")
    assert project.run().computed == 1 and project.rows(CENTER) == [(2,)]
    project.write("mine.py", file.read_text().replace("SHIFT", "SHIFT + 1"))
    assert project.run().computed == 1 and project.rows(CENTER) == [(3,)]
    assert project.run(STUDY % "mine.py:other").computed == 1 and project.rows(CENTER) == [(7,)]


def test_naming_a_function_needs_trust(project, tmp_path_factory, monkeypatch):
    results = project.run(STUDY % "numpy:median")
    [(trial,)] = project.rows("select distinct trial from results")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("stranger")))
    with pytest.raises(robfw.InputError, match="the setting function of python"):
        results.trial(trial)


def test_a_run_takes_functions_and_none_hides_a_built_in(project):
    def run(shift):
        def shifted(x):
            return np.median(x) + shift

        tables = [shifted, np.median, "median", {"use": "python", "function": np.max, "label": "top"}]
        study = {
            "data": {"use": "normal", "n": 21, "means": [0]},
            "estimator": tables,
            "measure": "estimates",
        }
        computed = robfw.run(study, project.store, jobs=1, quiet=True).computed
        return computed, dict(project.rows(CENTER.replace("value", "estimator, value")))

    (_, first), (computed, second) = run(1.0), run(2.0)
    assert first["shifted"] - 1 == pytest.approx(first["median"]) == first["median_function"] < first["top"]
    assert computed == 1 and second["shifted"] == pytest.approx(first["shifted"] + 1)


def test_a_combination_takes_a_function():
    data, clean = robfw.data_source("normal", n=9, means=[0]), robfw.contamination("none")
    trial = robfw.Combination(data=data, contamination=clean, estimator=np.max).trial()
    assert trial.fit.centers == trial.sample.x.max()


@pytest.mark.parametrize("x", [X, X[:, :1]])
def test_a_dict_may_hold_a_plain_centre_and_scatter(x):
    fit = robfw.estimator(lambda x: {"centers": x.mean(axis=0), "scatters": np.cov(x.T)}).fit(x)
    assert fit.centers[0] == pytest.approx(x.mean(axis=0))
    assert fit.scatters[0] == pytest.approx(np.atleast_2d(np.cov(x.T)))


@pytest.mark.parametrize("kind", [bool, float, int])
def test_whole_numbers_for_each_row_are_labels(kind):
    fit = robfw.estimator(lambda x: (x > 0).astype(kind), problem="clustering").fit(X[:, 0])
    assert fit.centers is None and fit.labels.tolist() == (X[:, 0] > 0).tolist()


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (lambda x: (x.mean(axis=0), x.std(axis=0)), {}, "go in a dict"),
        (lambda x: (x.mean(axis=0), np.cov(x.T)), {}, "go in a dict"),
        (lambda x, y: (np.ones(1), 0.0), {}, "intercept should come first"),
        (np.median, {"params": {"axes": 0}}, "params: .* 'axes'"),
        (lambda x: 0, {"problem": "regression"}, "called with X, y"),
    ],
)
def test_what_could_be_misread_is_refused(function, settings, message):
    with pytest.raises(ValueError, match=message):
        robfw.estimator(function, **settings).fit(X[:, :2])
