"""The limit law of a psi that jumps, in many columns, against closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.numerics.sphere import over_sphere
from robfw_builtin.theory.limit import limit_law
from support.piecewise import ColumnQuantiles, SkippedMean, SkippedSlopes


def standard(p):
    return robfw.data_source("normal", n=100, means=[[0] * p])


@pytest.mark.parametrize("p", [4, 7, 10, 20])
def test_a_rule_on_the_sphere_has_its_fourth_moments(p):
    points, weights = over_sphere(1, p, seed=p)
    along = points @ np.random.default_rng(0).dirichlet(np.ones(p), size=5).T ** 0.5
    assert np.average(along**4, axis=0, weights=weights) == pytest.approx(3 / (p * (p + 2)), rel=1e-12)


@pytest.mark.parametrize(
    ("estimator", "data", "variance"),
    [
        (ColumnQuantiles(), standard(6), math.pi / 2),
        (
            SkippedMean(radius=stats.chi.median(10)),
            standard(10),
            1 / stats.chi2.cdf(stats.chi2.median(10), 12),
        ),
        (SkippedSlopes(), robfw.data_source("linear_model", n=100, slopes=[2] * 9), 14.0201),
    ],
)
def test_jumps_at_planes_and_ellipsoids_cost_no_accuracy(estimator, data, variance):
    found = limit_law(estimator, data.population())
    assert found.covariance == pytest.approx(variance * np.eye(len(found.names)), abs=0.002 * variance)


def test_a_boundary_that_is_not_quadratic_is_refused():
    class Cubic(ColumnQuantiles):
        def estimating_function(self, columns):
            function = super().estimating_function(columns)
            function.boundaries = lambda x, theta: (x - theta) ** 3
            return function

    with pytest.raises(robfw.InputError, match="linear or quadratic"):
        limit_law(Cubic(), standard(1).population())
