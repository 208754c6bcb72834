"""Variance and influence from fits alone, against closed forms. benchmarks/refits.py has the sweep."""

import math

import numpy as np
import pytest

import robfw

NORMAL, CLEAN = robfw.data_source("normal", n=100, means=[0]), robfw.contamination("none")


def measured(estimator, data=NORMAL, contamination=CLEAN, measure="asymptotic_variance", **settings):
    combination = robfw.Combination(data=data, contamination=contamination, estimator=estimator)
    settings = {"refits": True, "max_rows": 2048, "effort": 0.5} | settings
    return robfw.measure(measure, **settings).evaluate(combination)


def assert_covers(found, name, truth, within):
    pair = f"[{name}; {name}]"
    assert abs(found["asymptotic" + pair] - truth) <= found["asymptotic_error" + pair] <= within * truth


def test_the_skip_names_refits_and_an_estimating_function_comes_first():
    with pytest.raises(robfw.NotApplicable, match="refits = true"):
        measured(np.median, refits=False)
    assert measured("median")["by_refits"] == 0


def test_the_median_has_half_pi():
    assert_covers(found := measured(np.median), "center[0,0]", math.pi / 2, 0.15)
    assert found["by_refits"] == 1


@pytest.mark.parametrize(
    ("settings", "truth"),
    [
        ({"at": 1e6, "fraction": 0.2}, 0.8),
        ({"at": 10, "count": 25}, 0.8),
        ({"at": 10, "probability": 0.2}, 16.8),
    ],
)
def test_the_variance_follows_how_bad_rows_are_sampled(settings, truth):
    found = measured(np.mean, contamination=robfw.contamination("point_mass", **settings))
    assert_covers(found, "center[0,0]", truth, 0.05)


def test_a_parameter_without_its_moments_is_left_out_or_refused():
    def both(x):
        return {"centers": [x.mean()], "scale": x.std()}

    found = measured(both, data := robfw.data_source("student_t", n=100, means=[0], df=4))
    assert_covers(found, "center[0,0]", 2, 0.1)
    assert "estimand[scale]" not in found
    with pytest.raises(robfw.NotApplicable, match="moments of order 2"):
        measured(both, data.replace(df=2))


def test_a_binary_response_has_its_binomial_variance():
    data = robfw.data_source("logistic_model", n=100, intercept=0, slopes=[1])
    share = robfw.estimator(lambda x, y: [y.mean()], problem="binary_regression")
    assert_covers(measured(share, data), "slope[0]", 0.25, 0.03)


def test_labels_may_switch_between_fits():
    def halves(x, rng):
        return rng.permutation([x[x < 0].mean(), x[x > 0].mean()])

    data = robfw.data_source("normal", n=100, means=[-8, 8])
    found = measured(robfw.estimator(halves, problem="clustering"), data)
    assert_covers(found, "center[0,0]", 2, 0.05)
    assert found["estimand[center[0,0]]"] == pytest.approx(-8, abs=0.01)


def shortest_half(x):
    x, half = np.sort(x), len(x) // 2
    return x[(first := (x[half:] - x[: len(x) - half]).argmin())] / 2 + x[first + half] / 2


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (shortest_half, "no root-n limit"),
        (lambda x: np.mean(x) if len(x) < 1000 else np.median(x), "changes with n"),
        (lambda x, rng: rng.choice(x, len(x) // 2, replace=False).mean(), "own randomness"),
        (lambda x: x[:300].mean(), "rows' order"),
        (lambda x: np.round(x.mean(), 1), "tolerance"),
        (lambda x: np.round(x.mean()), "never moves"),
        (lambda x: x.mean() + 1e16, "rounding"),
    ],
)
def test_no_number_is_given_without_a_root_n_limit(function, reason):
    with pytest.raises(robfw.NotApplicable, match=reason):
        measured(function)


def test_the_influence_is_that_of_the_estimating_function():
    huber, grid = robfw.estimator("m_location"), {"measure": "influence", "at": [-4, -1, 0.5, 2]}
    exact, found = measured(huber, **grid), measured(lambda x: huber.fit(x), **grid)
    gaps = np.abs(found.details["curves"]["center[0,0]"] - exact.details["curves"]["center[0,0]"])
    assert (gaps <= found.details["curve_errors"]["center[0,0]"]).all() and gaps.max() < 0.03
    greatest = [each.values["gross_error_sensitivity"] for each in (exact, found)]
    assert greatest[1] == pytest.approx(greatest[0], rel=0.02)


def test_an_influence_is_unbounded_far_out_or_along_a_ridge():
    def rejecting(x, y):
        weights = np.ones(len(y))
        for _ in range(8):
            slope = (weights * x[:, 0]) @ y / (weights @ x[:, 0] ** 2) if weights.min() < 1 else 1.0
            weights = np.exp(-np.square((y - slope * x[:, 0]) / 3))
        return [slope]

    for function, data in (np.mean, NORMAL), (rejecting, robfw.data_source("linear_model", n=100)):
        found = measured(function, data, measure="influence", points=5)
        assert found.values["gross_error_sensitivity"] == math.inf


def test_there_is_no_influence_if_the_larger_share_breaks_the_estimator():
    def lightly_trimmed(x):
        return np.sort(x)[len(x) // 100 : -(len(x) // 100)].mean()

    with pytest.raises(robfw.NotApplicable, match="breaks the estimator"):
        measured(lightly_trimmed, measure="influence", points=3)
