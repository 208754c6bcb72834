"""robfw's measures on the problem `proportion`, against what can be worked out by hand."""

import math

import pytest

import robfw


def combination(estimator, contamination="none", **settings):
    return robfw.Combination(
        data=robfw.data_source("line", n=21),
        contamination=robfw.contamination(contamination, **settings),
        estimator=robfw.estimator(estimator),
    )


@pytest.mark.parametrize(("estimator", "count"), [("least_squares_slope", 1), ("median_slope", 21)])
def test_breakdown(estimator, count):
    trial = combination(estimator, "point_mass", at=[1, -1e100]).trial()
    assert robfw.measure("breakdown_point").evaluate(trial).values["count"] == count
    adversary = robfw.measure("worst_case_breakdown", budget=100)
    assert adversary.evaluate(combination(estimator).trial()).values["count"] == count


def test_the_problems_own_criterion():
    trial = combination("least_squares_slope", "point_mass", at=[1, -10]).trial()
    found = robfw.measure("breakdown_point", criterion="sign").evaluate(trial)
    assert found.values["count"] == math.ceil(trial.clean.x.prod(axis=1).sum() / 10)


def test_bias():
    found = robfw.measure("asymptotic_variance").evaluate(
        combination("least_squares_slope", "point_mass", at=[1, 12], fraction=0.1)
    )
    assert found["estimand[slope]"] - found["truth[slope]"] == pytest.approx(0.1 * (12 - 2), rel=1e-3)


@pytest.mark.parametrize(
    ("estimator", "variance", "sensitivity", "at_point"),
    [
        ("least_squares_slope", 1, math.inf, 3 * (10 - 2 * 3)),
        ("median_slope", math.pi**2 / 4, math.pi / 2, math.pi / 2),
    ],
)
def test_variance_and_influence(estimator, variance, sensitivity, at_point):
    clean = combination(estimator)
    found = robfw.measure("asymptotic_variance").evaluate(clean)
    assert found["asymptotic[slope; slope]"] == pytest.approx(variance, rel=0.01)
    influence = robfw.measure("influence", at=[[3, 10]]).evaluate(clean)
    assert influence.details["curves"]["slope"][0] == pytest.approx(at_point, rel=0.01)
    assert influence.values["gross_error_sensitivity"] == pytest.approx(sensitivity, rel=0.01)
