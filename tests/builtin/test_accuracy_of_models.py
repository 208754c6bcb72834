"""What `accuracy` says of scatters and of predictions."""

import math

import numpy as np
import pytest
from scipy.linalg import eigvalsh
from scipy.special import expit
from scipy.stats import multivariate_normal

import robfw
from support.fitting import trial_of

NONE, ACCURACY = robfw.contamination("none"), robfw.measure("accuracy")
TRUE = np.array([[4.0, 10.0], [10.0, 100.0]])
NORMAL = robfw.data_source("normal", n=12, means=[[0, 0]], covariances=TRUE)


class Covariance(robfw.Estimator):
    name = "covariance"
    problem = "location"

    def fit(self, x, rng):
        return robfw.Fit(scatters=[np.cov(x.T)])


def test_the_divergence_is_the_mean_log_ratio_of_the_two_normal_densities():
    trial = trial_of(NORMAL, NONE, Covariance())
    found, fitted = ACCURACY.evaluate(trial), trial.fit.scatters[0]
    # The log ratio is quadratic, so points with the right second moments give its mean exactly.
    points = math.sqrt(2) * np.linalg.cholesky(fitted).T
    ratios = multivariate_normal(cov=fitted).logpdf(points) - multivariate_normal(cov=TRUE).logpdf(points)
    least, greatest = eigvalsh(fitted, TRUE)
    assert (found["kl_divergence"], found["condition_number"]) == pytest.approx(
        (ratios.mean(), greatest / least)
    )


def test_a_singular_scatter_is_infinitely_wrong_and_a_gross_one_is_wrong_by_its_size():
    singular = ACCURACY.evaluate(trial_of(NORMAL.replace(n=2), NONE, Covariance()))
    assert singular["kl_divergence"] == singular["condition_number"] == math.inf
    trial = trial_of(NORMAL, robfw.contamination("point_mass", at=1e50, count=1), Covariance())
    expected = np.trace(np.linalg.solve(TRUE, trial.fit.scatters[0])) / 2
    assert ACCURACY.evaluate(trial)["kl_divergence"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source", "estimator", "link"),
    [("linear_model", "least_squares", np.asarray), ("logistic_model", "logistic", expit)],
)
def test_the_error_of_prediction_is_at_the_clean_carriers(source, estimator, link):
    data = robfw.data_source(source, n=50, intercept=1, slopes=[2, -1])
    trial = trial_of(
        data, robfw.contamination("point_mass", at=[9, 9, 0], count=2), robfw.estimator(estimator)
    )
    carriers, fitted = trial.clean.x[:, :2], trial.fit.parameters
    misses = link(fitted["intercept"] + carriers @ fitted["slope"]) - link(1 + carriers @ [2, -1])
    assert ACCURACY.evaluate(trial)["prediction_error"] == pytest.approx(np.mean(misses**2))
