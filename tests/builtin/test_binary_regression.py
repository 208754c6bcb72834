"""Logistic regression and its problem, against statsmodels, linear programming and published variances."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from statsmodels.discrete.discrete_model import Logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.sandwich_covariance import cov_cluster

import robfw
from robfw_builtin.inference import covariance_of
from support.fitting import trial_of
from support.logistic import Logistic as Mallows

LOGISTIC, NONE = robfw.estimator("logistic"), robfw.contamination("none")
ONE = robfw.data_source("logistic_model", n=60)
THREE = robfw.data_source("logistic_model", n=100, intercept=-1, slopes=[1, -1, 0.5])
X = THREE.draw(np.random.default_rng(0)).x


def coefficients(fit):
    return np.append(fit.parameters.get("intercept", []), fit.parameters["slope"])


def glm(x, **options):
    return GLM(x[:, -1], np.insert(x[:, :-1], 0, 1, axis=1), Binomial()).fit(tol=1e-13, **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [None, 1 + np.arange(569) % 4])
def test_fit_and_errors_are_those_of_statsmodels_with_each_row_repeated_by_its_weight(intercept, weights):
    tumours = load_breast_cancer()
    x, groups = np.column_stack([tumours.data[:, :8], tumours.target]), np.arange(569) % 23
    rows = np.repeat(np.arange(569), 1 if weights is None else weights)
    model = Logit(x[rows, -1], np.column_stack([np.ones((569, int(intercept))), x[:, :-1]])[rows])
    estimator = LOGISTIC.replace(intercept=intercept)
    fit, expected = estimator.fit(x, weights=weights), model.fit(disp=0)
    np.testing.assert_allclose(coefficients(fit), expected.params, rtol=1e-8)
    assert fit.objective == pytest.approx(expected.llf)

    def ours(errors, groups=None):
        return covariance_of(estimator, robfw.Sample(x=x, row_weights=weights, groups=groups), fit, errors)

    def clustered(by):
        return cov_cluster(expected, by, use_correction=False)

    np.testing.assert_allclose(ours("auto").matrix, expected.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(ours("sandwich").matrix, clustered(rows), rtol=1e-6)
    correction = 23 / 22 * 568 / (569 - 8 - intercept)
    np.testing.assert_allclose(ours("auto", groups).matrix, correction * clustered(groups[rows]), rtol=1e-6)


def test_it_refuses_just_the_samples_that_a_linear_programme_finds_separated():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(150):
        n, p = rng.integers(6, 20), rng.integers(1, 4)
        carriers = np.round(rng.normal(size=(n, p)) * rng.choice([0.7, 3, 1e6]))
        x = np.column_stack([carriers, rng.random(n) < expit(2 * np.sign(carriers[:, 0]))])
        design = np.column_stack([np.ones(n), carriers / np.abs(carriers).max()]) * (2 * x[:, -1:] - 1)
        if np.linalg.matrix_rank(design) <= p:
            continue
        verdicts.append(linprog(-design.sum(axis=0), -design, np.zeros(n), bounds=(-1, 1)).fun < -1e-7)
        if verdicts[-1]:
            with pytest.raises(robfw.InputError, match=r"separated|in every row"):
                LOGISTIC.fit(x)
        else:
            np.testing.assert_allclose(coefficients(LOGISTIC.fit(x)), glm(x).params, rtol=1e-6, atol=1e-12)
    assert 0.2 < np.mean(verdicts) < 0.8


def test_refusals_name_the_column():
    rare, names = X[:, -1] * (np.arange(100) < 12), ["a", "b", "c", "rare", "y"]
    with pytest.raises(robfw.InputError, match=f"separated: column 'rare' tells {rare.sum():g} of the 100"):
        LOGISTIC.fit(np.insert(X, 3, rare, axis=1), columns=names)
    with pytest.raises(robfw.InputError, match="collinear: column 'rare'"):
        LOGISTIC.fit(np.insert(X, 3, 1 + X[:, 0] - X[:, 2], axis=1), columns=names)
    with pytest.raises(robfw.InputError, match="must be 0 or 1, and column 'y' is 2"):
        LOGISTIC.fit(X * 2, columns=names[1:])


@pytest.mark.parametrize("count", [1, 7])
def test_a_gross_row_changes_nothing_on_its_right_side_and_is_a_constraint_on_its_wrong_one(count):
    def fit(response):
        return coefficients(LOGISTIC.fit(np.vstack([X, [[1e100, -1e100, 0, response]] * count])))

    np.testing.assert_allclose(fit(1), glm(X).params, rtol=1e-7)
    tied = glm(np.column_stack([X[:, 0] + X[:, 1], X[:, 2:]])).params  # the first two slopes are equal
    np.testing.assert_allclose(fit(0), tied[[0, 1, 1, 2]], atol=1e-6)


def test_a_column_that_is_mostly_rounding_noise_keeps_its_slope():
    x = X * np.where(np.arange(100)[:, None] < 70, [1e-15, 1, 1, 1], 1)
    np.testing.assert_allclose(coefficients(LOGISTIC.fit(x)), glm(x).params, rtol=1e-8)


def test_the_asymptotic_variances_are_the_inverse_of_the_information():
    found = robfw.measure("asymptotic_variance").evaluate(trial_of(ONE, NONE, LOGISTIC).combination)
    variances = [found[f"asymptotic[{name}; {name}]"] for name in ("intercept", "slope[0]")]
    assert variances == pytest.approx([4.8398, 6.9336], rel=1e-4)


def test_the_limit_under_flipped_labels_is_that_of_a_large_sample():
    flips = robfw.contamination("flipped_labels", probability=0.15)
    trial = trial_of(ONE.replace(n=100_000, intercept=-1), flips, LOGISTIC)
    found = robfw.measure("asymptotic_variance").evaluate(trial.combination)
    expected = glm(trial.sample.x, cov_type="HC0")
    assert found["estimand[slope[0]]"] == pytest.approx(expected.params[1], abs=3 * expected.bse[1])
    assert found["slope_variance"] == pytest.approx(100_000 * expected.bse[1] ** 2, rel=0.03)


@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize("scheme", ["outliers", "misclassified_points"])
@pytest.mark.parametrize("data", [ONE, THREE])
def test_one_row_makes_maximum_likelihood_implode(data, scheme, mode):
    trial = trial_of(data, robfw.contamination(scheme, mode=mode), LOGISTIC)
    found = robfw.measure("breakdown_point").evaluate(trial)
    assert found.values["count"] == 1 and found.details["cause"] == "the slopes imploded"
    if scheme == "misclassified_points":
        spoilt = trial.with_contamination(trial.contamination.with_count(1))
        assert np.abs(spoilt.fit.parameters["slope"]).max() < 1e-6


def test_far_rows_make_its_bias_infinite_and_leave_a_weighted_fit_standing():
    bias = robfw.measure("max_bias", fraction=0.01, max_rows=4000)
    assert bias.evaluate(trial_of(ONE, NONE, LOGISTIC).combination).values["max_bias"] == math.inf

    class Weighted(Mallows):
        problem = "binary_regression"

    trial = trial_of(ONE, robfw.contamination("outliers"), Weighted(reach=2))
    assert robfw.measure("breakdown_point", max_count=5).evaluate(trial).values["censored"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [LOGISTIC, robfw.estimator("statsmodels", model="Logit")])
def test_it_explodes_when_the_rows_that_overlap_are_replaced(estimator):
    trial = trial_of(ONE.replace(n=30), robfw.contamination("outliers", mode="replace"), estimator)
    carrier, response = trial.clean.x.T
    overlap = min(np.sum((carrier >= cut) != response) for cut in [*carrier, math.inf])
    adversary = robfw.measure("worst_case_breakdown", criterion="explosion", scan=0, budget=5)
    assert adversary.evaluate(trial).values["count"] == overlap


def test_a_misclassified_point_is_at_its_mahalanobis_distance():
    scheme = robfw.contamination("misclassified_points", count=1, distance=6)
    x = X * [1, 100, 0.01, 1]
    row = scheme.apply(robfw.Sample(x=x), np.random.default_rng(0)).x[-1]
    offset = (row - np.median(x, axis=0))[:-1]
    assert row[-1] == 0 and offset @ np.linalg.solve(np.cov(x.T, bias=True)[:3, :3], offset) == pytest.approx(
        36
    )
