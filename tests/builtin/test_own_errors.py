"""Standard errors and covariances that an estimator supplies itself."""

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.inference import uncertainty

X = np.random.default_rng(0).normal(size=(12, 2))
TEXTBOOK = stats.linregress(*X.T)


class Line(robfw.Estimator):
    name = "line"
    problem = "regression"

    def fit(self, x, rng):
        slope, intercept = np.polyfit(*x.T, 1)
        return robfw.Fit(parameters={"intercept": intercept, "slope": [slope]})


class WithCovariance(Line):
    def sampling_covariance(self, x, fit):
        return robfw.Covariance(["slope[0]", "intercept"], np.polyfit(*x.T, 1, cov=True)[1], len(x) - 2)


class WithErrors(Line):
    def fit(self, x, rng):
        errors = {"slope": [stats.linregress(*x.T).stderr], "intercept": None if x[0, 0] > 0 else 1.0}
        return robfw.Fit(parameters=super().fit(x, rng).parameters, standard_errors=errors)


def test_a_supplied_covariance_gives_the_textbooks_t_intervals_and_f_region():
    found = uncertainty(WithCovariance(), X)
    errors = dict(zip(found.names, found.standard_errors, strict=True))
    assert found.method == "estimator"
    assert errors == pytest.approx({"intercept": TEXTBOOK.intercept_stderr, "slope[0]": TEXTBOOK.stderr})
    interval = found.intervals(0.9)[found.names.index("slope[0]")]
    assert interval == pytest.approx(stats.t.interval(0.9, 10, TEXTBOOK.slope, TEXTBOOK.stderr))
    size = len((region := found.region()).center)
    assert region.radius**2 == pytest.approx(size * stats.f.ppf(0.95, size, 10))
    assert uncertainty(WithCovariance(), X, method="bootstrap", resamples=400).method == "bootstrap"


def test_a_fits_standard_errors_give_normal_intervals_and_may_be_undefined():
    found = uncertainty(WithErrors(), X)
    intervals = dict(zip(found.names, found.intervals(), strict=True))
    assert intervals["slope[0]"] == pytest.approx(stats.norm.interval(0.95, TEXTBOOK.slope, TEXTBOOK.stderr))
    assert np.isnan(intervals["intercept"]).all()


def test_a_setting_may_have_the_name_of_the_optional_method():
    class Older(Line):
        sampling_covariance: str = "full"

    assert uncertainty(Older(), np.random.default_rng(1).normal(size=(200, 2))).method == "bootstrap"


def test_an_undefined_standard_error_costs_a_study_nothing_else(tmp_path):
    study = {
        "name": "errors",
        "replicates": 12,
        "data": [{"use": "linear_model", "n": 20, "slopes": [1.0]}],
        "estimator": [WithErrors()],
        "measure": [{"use": "estimates"}],
    }
    results = robfw.run(study, store=tmp_path / "results.sqlite", jobs=1)
    counts = dict(results.query("select quantity, count(value) from results group by quantity").values)
    assert counts["slope[0]"] == counts["standard_error[slope[0]]"] == 12
    assert 0 < counts["standard_error[intercept]"] < 12


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"slopes": [1]}, "Did you mean 'slope'"),
        ({"slope": [1, 2]}, r"shape \(1,\)"),
        ({"slope": [-1]}, "negative"),
    ],
)
def test_errors_that_fit_no_parameter_are_refused(errors, message):
    with pytest.raises(robfw.InputError, match=message):
        robfw.Fit(parameters={"slope": [2.0]}, standard_errors=errors)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((["a"], np.eye(2)), "has 1 names"), ((["a"], -1), "negative variance"), ((["a"], 1, 0), "positive")],
)
def test_an_impossible_covariance_is_refused(arguments, message):
    with pytest.raises(robfw.InputError, match=message):
        robfw.Covariance(*arguments)
