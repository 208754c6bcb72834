"""scikit-learn's methods in a study, and ours in its pipelines."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.cluster import DBSCAN
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import check_estimator

import robfw
from robfw_builtin.sklearn import MCD, LTSRegressor, MMRegressor, RobustMixture, TClust, TrimmedKMeans

CLASSES = [TrimmedKMeans, TClust, RobustMixture]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:too few rows")
@pytest.mark.filterwarnings("ignore::robfw.ExactFitWarning", "ignore:one value fills half")
@pytest.mark.parametrize("cls", [*CLASSES, MMRegressor, LTSRegressor, MCD])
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


@pytest.mark.parametrize(
    ("model", "count"),
    [(TrimmedKMeans(), "n_clusters"), (TClust(), "n_clusters"), (RobustMixture(), "n_components")],
)
def test_a_grid_search_prefers_the_geysers_three_clusters_to_fewer(model, count, geyser):
    search = GridSearchCV(model, {count: [1, 2, 3]}, cv=KFold(3), error_score="raise").fit(geyser)
    assert search.best_params_ == {count: 3}


def test_scores_on_the_fitted_rows_are_the_objectives(geyser):
    means, clusters = TrimmedKMeans(alpha=0.082).fit(geyser), TClust(alpha=0.082).fit(geyser)
    assert means.score(geyser) == pytest.approx(-0.19372320)
    assert 249 * clusters.score(geyser) == pytest.approx(-373.295994)


def test_tclusts_bic_is_that_of_rs_tclustic(banknotes):
    assert TClust(2, alpha=0.1, eigenvalue_ratio=50).fit(banknotes).bic(banknotes) == pytest.approx(
        1278.35129
    )


@pytest.mark.parametrize("theirs", ["full", "tied", "diag", "spherical"])
def test_the_mixtures_criteria_are_scikit_learns(geyser, theirs):
    ours = RobustMixture(3, noise="none", covariance=theirs.replace("diag", "diagonal")).fit(geyser)
    precisions = np.linalg.inv(ours.covariances_)
    diagonals = np.diagonal(precisions, axis1=1, axis2=2)
    forms = {"full": precisions, "tied": precisions[0], "diag": diagonals, "spherical": diagonals[:, 0]}
    start = {"means_init": ours.means_, "weights_init": ours.weights_, "precisions_init": forms[theirs]}
    peer = GaussianMixture(3, covariance_type=theirs, reg_covar=0, tol=1e-12, **start).fit(geyser)
    assert (ours.bic(geyser), ours.aic(geyser)) == pytest.approx((peer.bic(geyser), peer.aic(geyser)))


@pytest.mark.parametrize(
    "model",
    [
        RobustMixture(3, noise="none", family="contaminated"),
        RobustMixture(3, noise="none", family="t", df="auto", outlier_quantile=0.999),
        RobustMixture(3, noise_density="otrimle", min_scale_ratio=0.2, max_noise=0.3),
        TClust("bic", alpha="auto", restriction="determinant"),
    ],
)
def test_tuned_models_predict_their_own_labels(model, geyser):
    x = np.vstack([geyser, [[9, -2]]])
    labels = model.fit_predict(x)
    assert labels[-1] == -1
    np.testing.assert_array_equal(model.predict(x), labels)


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
        ({"estimator": "sklearn.ensemble.IsolationForest"}, "not a scikit-learn clusterer"),
        ({"estimator": "sklearn.cluster.KMeans", "params": {"clusters": 2}}, "'clusters'"),
        ({"estimator": "sklearn.cluster.KMeans", "params": {"n_clusters": 0}}, "'n_clusters'"),
        ({"estimator": "sklearn.cluster.DBSCAN", "k": 2}, "no number of clusters"),
    ],
)
def test_wrong_settings_are_refused_before_any_fit(settings, words):
    with pytest.raises(robfw.InputError, match=words):
        robfw.estimator("sklearn", **settings)


@pytest.mark.parametrize("cls", [MMRegressor, LTSRegressor])
def test_a_regressor_takes_a_dummy_for_every_level_and_resists_outliers(cls):
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(pd.DataFrame({"dose": rng.normal(size=200), "site": rng.choice(["a", "b"], 200)}))
    truth = 1 + 2 * frame["dose"] + 3 * frame["site_a"]
    model = cls().fit(frame, truth + rng.normal(0, 0.1, 200) + 50 * (np.arange(200) < 40))
    assert list(model.feature_names_in_) == ["dose", "site_a", "site_b"] and model.outliers_[:40].all()
    np.testing.assert_allclose(model.predict(frame), truth, atol=0.1)


def test_mcd_flags_what_the_plugin_does():
    x = np.random.default_rng(0).standard_t(3, size=(200, 3))
    np.testing.assert_array_equal(MCD().fit_predict(x), 2 * robfw.estimator("mcd").fit(x).labels + 1)


def test_mcd_calls_no_class_outliers_even_if_it_lies_apart():
    rng = np.random.default_rng(0)
    is_rare = np.arange(600) < 150
    x = np.column_stack([is_rare, rng.normal(size=(600, 2)) + np.outer(is_rare, [8, 0])])
    model = MCD().fit(np.vstack([x, [[0, 8, 0]] * 10]))
    assert model.support_[:150].mean() > 0.9 and not model.support_[600:].any()
    np.testing.assert_allclose(model.location_, x.mean(axis=0), atol=0.15)
    np.testing.assert_allclose(model.covariance_, np.cov(x.T), rtol=0.15, atol=0.15)
