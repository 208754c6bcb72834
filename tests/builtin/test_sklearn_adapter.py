"""What the `sklearn` estimator makes of a fitted model."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.cluster import HDBSCAN
from sklearn.covariance import MinCovDet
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


LINE = robfw.data_source("linear_model", n=80, intercept=3, slopes=[2, -1]).draw(np.random.default_rng(0)).x
SPOILT = LINE + np.outer(np.arange(80) < 8, [0, 0, 50])


def adapted(name, **settings):
    return robfw.estimator("sklearn", estimator=f"sklearn.{name}", **settings)


@pytest.mark.parametrize("name", ["RANSACRegressor", "TheilSenRegressor", "HuberRegressor"])
def test_a_regressor_gives_the_hyperplane_that_it_predicts_with(name):
    params = {} if name == "HuberRegressor" else {"random_state": 1}
    fit = adapted(f"linear_model.{name}", params=params).fit(SPOILT)
    model = getattr(linear_model, name)(**params).fit(SPOILT[:, :2], SPOILT[:, 2])
    predicted = fit.parameters["intercept"] + LINE[:, :2] @ fit.parameters["slope"]
    np.testing.assert_allclose(predicted, model.predict(LINE[:, :2]), rtol=1e-12)
    if name != "TheilSenRegressor":
        assert (fit.labels[:8] == -1).all() and (fit.labels[8:] == 0).mean() > 0.5


def test_a_pipelines_coefficients_are_in_the_datas_units():
    x = LINE * [1e-3, 1e4, 1] + [5, 0, 0]
    fit = adapted("linear_model.LinearRegression", steps=["sklearn.preprocessing.StandardScaler"]).fit(x)
    expected = np.linalg.lstsq(np.column_stack([np.ones(80), x[:, :2]]), x[:, 2])[0]
    np.testing.assert_allclose([fit.parameters["intercept"], *fit.parameters["slope"]], expected, rtol=1e-6)


def test_a_model_within_a_model_is_made_and_all_follow_the_seed():
    inner = {"estimator": "sklearn.linear_model.SGDRegressor", "params": {"fit_intercept": False}}
    ransac = adapted(
        "linear_model.RANSACRegressor", params={"estimator": inner, "min_samples": 40, "max_trials": 2}
    )
    first, again, other = (ransac.fit(LINE, seed).parameters for seed in (1, 1, 2))
    assert list(first) == ["slope"]
    assert first["slope"].tolist() == again["slope"].tolist() != other["slope"].tolist()


@pytest.mark.parametrize("name", ["linear_model.PoissonRegressor", "tree.DecisionTreeRegressor"])
def test_a_regressor_that_is_not_linear_has_no_slopes(name):
    with pytest.raises(robfw.NotApplicable, match="not linear"):
        adapted(name).fit(np.abs(LINE))


def test_a_covariance_estimator_is_one_of_location():
    estimator = adapted("covariance.MinCovDet", params={"random_state": 0})
    fit, model = estimator.fit(SPOILT), MinCovDet(random_state=0).fit(SPOILT)
    assert robfw.problem_of(estimator).name == "location"
    np.testing.assert_array_equal(fit.centers, [model.location_])
    np.testing.assert_array_equal(fit.scatters, [model.covariance_])
    np.testing.assert_array_equal(fit.labels == 0, model.support_)


def test_a_list_serves_where_scikit_learn_wants_a_tuple():
    step = {"estimator": "sklearn.preprocessing.RobustScaler", "params": {"quantile_range": [10, 90]}}
    fit = robfw.estimator("sklearn", estimator="sklearn.cluster.KMeans", k=2, steps=[step]).fit(X * [1, 0])
    assert np.bincount(fit.labels).tolist() == [60, 60]


def test_a_far_response_makes_no_curve_a_line_and_no_line_a_curve():
    x = X + np.array([0, 1e7])
    with pytest.raises(robfw.NotApplicable, match="not linear"):
        robfw.estimator("sklearn", estimator="sklearn.neighbors.KNeighborsRegressor").fit(x)
    line = robfw.estimator(
        "sklearn",
        estimator="sklearn.linear_model.LinearRegression",
        steps=["sklearn.preprocessing.StandardScaler"],
    )
    assert line.fit(x + 1e9).parameters["slope"] == pytest.approx(np.polyfit(*X.T, 1)[:1], abs=1e-6)
