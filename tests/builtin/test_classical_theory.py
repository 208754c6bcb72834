"""The classical estimators under the general measures: efficiency and breakdown."""

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.theory.function import theta_of
from support.fitting import trial_of

RAW = {"reweight": False}
REGRESSIONS = ["least_squares", "m_regression", "lts", "s_regression", "mm_regression"]


def model(estimator, p, n=100):
    if estimator.problem == "regression":
        return robfw.data_source("linear_model", n=n, intercept=2, slopes=[1] * (p - 1))
    return robfw.data_source("normal", n=n, means=[[0] * p])


def limit(data, estimator):
    combination = robfw.Combination(data=data, contamination=robfw.contamination("none"), estimator=estimator)
    return robfw.measure("asymptotic_variance").evaluate(combination)


@pytest.mark.parametrize(
    ("name", "settings", "p", "variances"),
    [  # the reciprocals of the published efficiencies, times the variance of maximum likelihood
        ("mean", {}, 1, {"center[0,0]": 1, "scatter[0,0,0]": 2}),
        ("median", {}, 2, {"center[0,1]": 1 / 0.6366, "scale[1]": 0.5 / 0.3675}),
        ("trimmed_mean", {"trim": 0.2}, 1, {"center[0,0]": 1 / 0.8736}),
        ("m_location", {"loss": "biweight", "efficiency": 0.85}, 1, {"center[0,0]": 1 / 0.85}),
        ("mcd", RAW, 2, {"center[0,0]": 1 / 0.1534, "scatter[0,0,0]": 2 / 0.062}),
        ("least_squares", {}, 2, {"slope[0]": 1, "scale": 0.5}),
        ("m_regression", {}, 2, {"slope[0]": 1 / 0.95}),
        ("lts", RAW | {"alpha": 0.25}, 2, {"slope[0]": 1 / 0.2764}),
        ("s_regression", {}, 2, {"slope[0]": 1 / 0.2868}),
        ("mm_regression", {}, 2, {"intercept": 1 / 0.95}),
    ],
)
def test_the_limit_is_the_truth_with_the_published_efficiency(name, settings, p, variances):
    estimator = robfw.estimator(name, **settings)
    values = limit(model(estimator, p), estimator)
    for quantity, variance in variances.items():
        assert values[f"asymptotic[{quantity}; {quantity}]"] == pytest.approx(variance, rel=0.01)
    spread = next(key for key in values if key.startswith(("estimand[scale", "estimand[scatter")))
    assert values[spread] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in ["mean", "median", "trimmed_mean", "m_location", "mcd", *REGRESSIONS]]
    + [("m_regression", {"loss": "biweight", "scale": 2, "intercept": False}), ("lts", {"alpha": 0.01})],
)
def test_a_fit_of_skewed_rows_solves_its_estimating_equations(name, settings):
    x = np.random.default_rng(0).exponential(size=(20_000, 2)) @ [[1, 2], [0, 1]]
    estimator = robfw.estimator(name, **settings)
    function = estimator.estimating_function(2).tuned_to(x)
    psi = function.psi(x, theta_of(function, estimator.fit(x)))
    assert np.abs(psi.mean(axis=0) / psi.std(axis=0)).max() < 2e-3  # a standard error is 7e-3


@pytest.mark.parametrize(("name", "quantity"), [("mcd", "center[0,0]"), ("lts", "slope[0]")])
def test_a_reweighted_fit_has_the_variance_that_its_influence_function_gives(name, quantity):
    """At the Normal the influence is (u 1{|u| < c} + 2 c phi(c) times the raw one) / 0.975 (Lopuhaä 1999)."""
    estimator, radii = robfw.estimator(name, alpha=0.25), stats.norm.ppf([0.875, 0.9875])
    (raw, whole), pull = stats.chi2.cdf(radii**2, 3), 2 * radii[1] * stats.norm.pdf(radii[1])
    variance = limit(model(estimator, 1 + (name == "lts")), estimator)[f"asymptotic[{quantity}; {quantity}]"]
    assert variance == pytest.approx((whole + 2 * pull + pull**2 / raw) / 0.975**2, rel=0.005)


def test_the_means_jacobian_is_that_of_its_psi():
    rng, function = np.random.default_rng(0), robfw.estimator("mean").estimating_function(3)
    x, weights, theta = rng.normal(size=(7, 3)), rng.random(7), rng.normal(size=9)
    rises = [
        weights @ (function.psi(x, theta + step) - function.psi(x, theta - step)) / 2 for step in np.eye(9)
    ]
    assert function.slope(x, weights, theta) == pytest.approx(np.transpose(rises))


def test_the_mean_and_least_squares_have_a_variance_where_their_spread_has_none():
    mean = limit(robfw.data_source("student_t", n=100, means=[0], df=4), robfw.estimator("mean"))
    line = limit(robfw.data_source("linear_model", n=100, df=4), robfw.estimator("least_squares"))
    assert [mean["center_variance"], line["center_variance"]] == pytest.approx([2, 2], rel=0.01)


def test_huber_regression_is_as_precise_as_its_location_where_errors_have_no_variance():
    line = limit(robfw.data_source("linear_model", n=100, df=2), robfw.estimator("m_regression"))
    center = limit(robfw.data_source("student_t", n=100, means=[0], df=2), robfw.estimator("m_location"))
    assert line["center_variance"] == pytest.approx(center["center_variance"], rel=0.01)


def bounds(data, estimator, mode, **settings):
    trial = trial_of(data, robfw.contamination("outliers", mode=mode), estimator)
    return robfw.measure("breakdown_bound", **settings).evaluate(trial)


@pytest.mark.parametrize(
    ("name", "settings", "p", "criterion", "replaced", "added"),
    [  # of 13 rows
        ("mean", {}, 2, "parameter", 1, 1),
        ("median", {}, 1, "parameter", 7, 13),
        ("median", {}, 1, "scale", 6, 12),
        ("trimmed_mean", {"trim": 0.2}, 2, "parameter", 3, 4),
        ("m_location", {}, 1, "parameter", 7, 13),
        ("mcd", {}, 2, "parameter", 6, 11),
        ("mcd", {"alpha": 0.25}, 3, "parameter", 4, 5),
        ("least_squares", {}, 2, "parameter", 1, 1),
        ("m_regression", {}, 2, "parameter", 1, 1),
        ("lts", {}, 3, "parameter", 6, 11),
        ("lts", {}, 3, "scale", 5, 10),
        ("s_regression", {}, 2, "parameter", 6, 11),
        ("mm_regression", {"alpha": 0.25}, 2, "parameter", 3, 4),
    ],
)
def test_the_theorems_give_the_textbook_counts(name, settings, p, criterion, replaced, added):
    estimator = robfw.estimator(name, **settings)
    for mode, count in ("replace", replaced), ("add", added):
        values = bounds(model(estimator, p, 13), estimator, mode, criterion=criterion).values
        assert values["lower_count"] == values["upper_count"] == count


class Rows(robfw.DataSource):
    name = "given_rows"
    rows: tuple[tuple[float, ...], ...]

    def draw(self, rng):
        return robfw.Sample(x=self.rows)


def test_rows_on_a_line_lower_the_count_of_mcd_to_what_then_breaks_it():
    x, mcd = np.random.default_rng(0).normal(size=(15, 2)), robfw.estimator("mcd")
    x[:5, 1] = 0.3 * x[:5, 0] + 0.1
    values = bounds(Rows(rows=x), mcd, "replace").values
    assert values["lower_count"] == values["upper_count"] == 9 - 5
    x[-3:] = x[0]
    assert not mcd.fit(x).extras["exact_fit"]
    x[-4] = x[0]
    with pytest.warns(robfw.ExactFitWarning, match="in 9 of the 15 rows"):
        assert mcd.fit(x).extras["exact_fit"]


def test_general_position_is_called_assumed_if_unchecked_and_is_not_assumed_of_tied_rows():
    x, lts = np.random.default_rng(0).normal(size=(300, 5)), robfw.estimator("lts", effort=0.05)
    assert "assumed" in bounds(Rows(rows=x), lts, "replace").details["note"]
    tied = bounds(Rows(rows=x.round()), lts, "replace")
    assert "lie on one hyperplane" in tied.details["note"] and not tied.values["lower_count"]
