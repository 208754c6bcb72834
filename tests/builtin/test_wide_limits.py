"""Limit laws in many columns: closed forms, the short rules behind them, what is stored, and the limits."""

import logging

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.theory import progress
from robfw_builtin.theory.function import theta_of
from robfw_builtin.theory.limit import limit_law
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.polynomials import condensed


def at_the_normal(name, columns, **settings):
    data = robfw.data_source("normal", n=100, means=[[0] * columns])
    estimator = robfw.estimator(name, **settings)
    return robfw.Combination(data=data, contamination=robfw.contamination("none"), estimator=estimator)


def test_the_raw_mcd_has_the_variances_of_croux_and_haesbroeck():
    p, estimator = 7, robfw.estimator("mcd", alpha=0.25, reweight=False, effort=0.1)
    scales = 10.0 ** np.arange(p)
    found = limit_law(estimator, robfw.Population([Elliptical(scales, np.diag(scales**2))]))
    variances = dict(zip(found.names, np.diag(found.covariance), strict=True))
    center, off_diagonal = 1 / stats.chi2.cdf(stats.chi2.ppf(0.75, p), [p + 2, p + 4])
    assert variances["center[0,3]"] == pytest.approx(center * 1e6, rel=1e-4)
    assert variances["scatter[0,1,2]"] == pytest.approx(off_diagonal * 1e6, rel=1e-4)


def test_the_moments_of_a_correlated_t_have_their_exact_covariance():
    df, shape = 6, 0.5 + 0.5 * np.eye(10)
    found = limit_law(robfw.estimator("mean"), robfw.Population([Elliptical(np.ones(10), shape, df)]))
    s, kurtosis = shape * df / (df - 2), (df - 2) / (df - 4)
    expected = kurtosis * (np.outer(np.diag(s), np.diag(s)) + 2 * s**2) - s**2
    assert found.covariance[:10, :10] == pytest.approx(s)
    assert np.diag(found.covariance)[10:] == pytest.approx(expected[np.triu_indices(10)])


def test_a_t_has_nodes_where_scipy_cannot_invert_its_tail():
    points, weights = nodes(Elliptical(np.zeros(5), np.eye(5), 10), 1 << 15, 0)
    assert weights @ points**2 == pytest.approx(10 / 8, rel=1e-3)


@pytest.mark.parametrize("count", [3, 7])
def test_a_condensed_rule_keeps_its_moments_even_where_it_cannot_be_shortened(count):
    places = np.array([np.linspace(0, 5, 24), np.geomspace(1, 1e20, 24), np.ones(24), np.arange(24.0)])
    masses = np.array([np.exp(-(places[0] ** 2) / 2), 1 / places[1], np.ones(24), np.zeros(24)])
    few, weights = condensed(places, masses, count)
    assert np.count_nonzero(weights[0]) == count
    for power in range(2 * count):
        expected = (masses * places**power).sum(axis=1)
        assert (weights * few**power).sum(axis=1) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("mcd", {}), ("mcd", {"reweight": False}), ("m_location", {"loss": "biweight"}), ("trimmed_mean", {})],
)
def test_a_slope_is_the_derivative_of_the_pieces(name, settings):
    rng, estimator = np.random.default_rng(0), robfw.estimator(name, **settings)
    x, weights = rng.exponential(size=(60, 3)), rng.random(60)
    function, fit = estimator.estimating_function(3).tuned_to(x), estimator.fit(x)
    theta = theta_of(function, fit) + 0.01 * rng.random(len(function.names))
    above = function.boundaries(x, theta) > 0
    rises = [
        weights @ (function.piece(x, theta + step, above) - function.piece(x, theta - step, above)) / 2e-5
        for step in 1e-5 * np.eye(len(theta))
    ]
    assert function.slope(x, weights, theta) == pytest.approx(np.transpose(rises), abs=1e-3)


def test_many_parameters_keep_their_variances_and_the_covariances_of_interest():
    combination = at_the_normal("mean", 13)
    some, every = (
        robfw.measure("asymptotic_variance", all_pairs=each).evaluate(combination) for each in (False, True)
    )
    counts = [sum(name.startswith("asymptotic[") for name in each) for each in (some, every)]
    assert counts == [13 * 14 // 2 + 91, 104 * 105 // 2]
    assert some.items() <= every.items()
    assert some["asymptotic[scatter[0,3,3]; scatter[0,3,3]]"] == pytest.approx(2)
    assert some["asymptotic[center[0,1]; center[0,2]]"] == pytest.approx(0)


def test_a_simulation_stores_the_same_pairs_as_the_theory():
    combination, measure = at_the_normal("mean", 13), robfw.measure("monte_carlo_variance")
    rows = [measure.collect(combination.trial(replicate)) for replicate in range(4)]
    some, every = measure.combine(rows), measure.replace(all_pairs=True).combine(rows)
    theory = robfw.measure("asymptotic_variance").evaluate(combination)
    assert {name.removeprefix("monte_carlo") for name in some if name.startswith("monte_carlo[")} == {
        name.removeprefix("asymptotic") for name in theory if name.startswith("asymptotic[")
    }
    assert some == pytest.approx({name: every[name] for name in some})


@pytest.mark.parametrize("measure", ["asymptotic_variance", "influence"])
@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [("mcd", 21, "500 equations, and mcd has 505 in 21"), ("median", 101, "at most 100 columns")],
)
def test_a_size_past_the_limits_is_refused_before_any_work(measure, name, columns, message):
    with pytest.raises(robfw.NotApplicable, match=message):
        robfw.measure(measure, refits=True).check(at_the_normal(name, columns))


def test_only_a_long_calculation_says_how_far_it_is(caplog, monkeypatch):
    population = robfw.Population([Elliptical(np.zeros(1), np.eye(1))])
    with caplog.at_level(logging.INFO, "robfw"):
        monkeypatch.setattr(progress, "_QUIET_SECONDS", np.inf)
        limit_law(robfw.estimator("mean"), population)
        assert "Still" not in caplog.text
        monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
        limit_law(robfw.estimator("mean"), population)
    for stage in "fitting sample 14 of 14", "solving from sample 1 of 14", "integration 9 of 9":
        assert stage in caplog.text
