"""scikit-learn's methods in a study, and ours in its pipelines."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cluster import DBSCAN
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

import robfw
from robfw_builtin.sklearn import RobustMixture, TClust, TrimmedKMeans

CLASSES = [TrimmedKMeans, TClust, RobustMixture]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("cls", CLASSES)
def test_default_settings_pass_scikit_learns_checks(cls):
    results = check_estimator(cls())
    assert sum(each["status"] == "passed" for each in results) > 35


@pytest.mark.parametrize("cls", CLASSES)
def test_a_pipeline_on_a_data_frame_predicts_its_own_labels(cls, geyser):
    frame = pd.DataFrame(np.vstack([geyser, [[60, -60]]]), columns=["this", "next"])
    pipeline = make_pipeline(RobustScaler().set_output(transform="pandas"), cls(3))
    labels = pipeline.fit_predict(frame)
    assert list(pipeline[-1].feature_names_in_) == ["this", "next"]
    assert labels[-1] == -1 and set(labels) == {-1, 0, 1, 2}
    np.testing.assert_array_equal(pipeline.predict(frame), labels)


def test_the_mixtures_scores_are_scipys_densities(geyser):
    model = RobustMixture(2, family="t", df=4, noise="none").fit(geyser)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    density = sum(
        weight * stats.multivariate_t(mean, shape, df=4).pdf(geyser) for weight, mean, shape in parts
    )
    np.testing.assert_allclose(model.score_samples(geyser), np.log(density))
    assert model.objective_ == pytest.approx(np.log(density).sum())


@pytest.mark.parametrize("shape", ["full", "tied", "diag", "spherical"])
def test_any_covariance_type_becomes_full_scatters(geyser, shape):
    params = {"covariance_type": shape, "random_state": 1}
    fit = robfw.estimator("sklearn", estimator="sklearn.mixture.GaussianMixture", k=3, params=params).fit(
        geyser
    )
    parts = zip(fit.weights, fit.centers, fit.scatters, strict=True)
    density = sum(
        weight * stats.multivariate_normal(mean, scatter).pdf(geyser) for weight, mean, scatter in parts
    )
    assert fit.objective == pytest.approx(np.log(density).sum())
    np.testing.assert_array_equal(fit.labels, GaussianMixture(3, **params).fit_predict(geyser))


def test_a_clusterer_with_labels_only_runs_from_a_file_with_the_adversary(project, data_a):
    results = project.run(
        """
        data = [{use = "normal_quantiles", means = [0, 5], sizes = 25}]
        estimator = [{use = "sklearn", estimator = "sklearn.cluster.DBSCAN", params = {eps = 0.8}}]
        measure = [
            {use = "worst_case_breakdown", criterion = "classification", budget = 60, max_count = 8},
            {use = "stability", resamples = 3},
        ]
        """
    )
    assert results.failed == 0 and project.rows("select mean from summary where quantity = 'jaccard[1]'")
    [(details,)] = project.rows("select details from results where quantity = 'count'")
    x = data_a.draw(np.random.default_rng(0)).x
    assert DBSCAN(eps=0.8).fit_predict(x).max() == 1
    assert DBSCAN(eps=0.8).fit_predict(np.vstack([x, json.loads(details)["witness"]])).max() == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"estimator": "KMeans"}, "full name"),
        ({"estimator": "sklearn.linear_model.Ridge"}, "not a scikit-learn clusterer"),
        ({"estimator": "sklearn.cluster.KMeans", "params": {"clusters": 2}}, "'clusters'"),
        ({"estimator": "sklearn.cluster.KMeans", "params": {"n_clusters": 0}}, "'n_clusters'"),
        ({"estimator": "sklearn.cluster.DBSCAN", "k": 2}, "no number of clusters"),
    ],
)
def test_wrong_settings_are_refused_before_any_fit(settings, words):
    with pytest.raises(robfw.InputError, match=words):
        robfw.estimator("sklearn", **settings)
