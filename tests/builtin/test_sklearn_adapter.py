"""What the `sklearn` estimator makes of a fitted model."""

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.mixture import BayesianGaussianMixture

import robfw

X = np.random.default_rng(0).standard_normal((120, 2)) + np.repeat([[0, 0], [12, 0]], 60, axis=0)


def test_a_mixtures_spare_components_are_not_counted():
    params = {"n_components": 6, "weight_concentration_prior": 1e-3, "max_iter": 1000, "random_state": 0}
    fit = robfw.estimator("sklearn", estimator="sklearn.mixture.BayesianGaussianMixture", params=params).fit(
        X
    )
    model = BayesianGaussianMixture(**params)
    labels = model.fit_predict(X)
    assert fit.k == len(set(labels)) == 2 < labels.max() + 1
    np.testing.assert_array_equal(fit.centers[fit.labels], model.means_[labels])
    np.testing.assert_array_equal(fit.scatters[fit.labels], model.covariances_[labels])
    np.testing.assert_array_equal(fit.memberships.argmax(axis=1), fit.labels)
    assert fit.weights == pytest.approx([0.5, 0.5], abs=0.02) and fit.weights.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_centres_beyond_the_distinct_rows_are_not_counted():
    fit = robfw.estimator("sklearn", estimator="sklearn.cluster.KMeans", k=4).fit([0, 0, 0, 5, 5])
    assert fit.k == 2 and fit.centers[fit.labels, 0].tolist() == [0, 0, 0, 5, 5]


@pytest.mark.parametrize(("kind", "attribute"), [("centroid", "centroids_"), ("medoid", "medoids_")])
def test_hdbscan_keeps_its_centres(kind, attribute):
    params = {"store_centers": kind, "min_cluster_size": 20, "copy": True}
    fit = robfw.estimator("sklearn", estimator="sklearn.cluster.HDBSCAN", params=params).fit(X)
    np.testing.assert_array_equal(fit.centers, getattr(HDBSCAN(**params).fit(X), attribute))
    assert fit.k == 2


def test_none_reaches_a_model_from_a_file(project):
    project.run(
        """
        data = [{use = "normal", n = 60, means = [0, 50, 100]}]
        measure = [{use = "estimates"}]

        [[estimator]]
        use = "sklearn"
        estimator = "sklearn.cluster.AgglomerativeClustering"
        params = {n_clusters = {none = true}, distance_threshold = 20}
        """
    )
    assert project.rows("select value from results where quantity = 'k'") == [(3,)]
