"""Subsamples and threads change no result that matters."""

import itertools

import numba
import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.estimators.model_based.em import squarem
from robfw_builtin.estimators.model_based.search import subsample
from robfw_builtin.numerics.threads import LARGE_ROWS

MEANS = np.array([[0.0, 0, 0], [9, 0, 0], [0, 14, 0]])
METHODS = {
    "trimmed_kmeans": {"name": "trimmed_kmeans", "alpha": 0.1},
    "medians": {"name": "trimmed_kmeans", "alpha": 0.1, "power": 1},
    "tclust": {"name": "tclust", "alpha": 0.1},
    "mixture": {"name": "mixture"},
}


def method(key, k):
    settings = dict(METHODS[key])
    return robfw.estimator(settings.pop("name"), k=k, **settings)


@pytest.fixture(scope="module")
def large():
    return robfw.data_source("normal", n=LARGE_ROWS + 7, means=MEANS).draw(np.random.default_rng(0))


@pytest.mark.parametrize("key", METHODS)
def test_any_number_of_threads_gives_the_same_bits_and_the_true_centres(large, monkeypatch, key):
    fits = []
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        fits.append(method(key, 3).fit(large.x, 5))
    for part in "labels", "centers", "objective":
        np.testing.assert_array_equal(*(getattr(each, part) for each in fits))
    assert np.linalg.norm(fits[0].centers[:, None] - MEANS, axis=2).min(axis=0).max() < 0.08


@pytest.mark.parametrize("key", ["trimmed_kmeans", "tclust"])
def test_one_outlier_more_than_is_trimmed_takes_a_cluster_from_the_nearest_pair(large, key):
    for outliers, broken in (2000, False), (2001, True):
        x = large.x[:LARGE_ROWS].copy()
        x[:outliers] = 1e100 * np.arange(1, outliers + 1)[:, None]
        fit = method(key, 3).fit(x)
        assert (fit.centers.max() > 1e99) == broken
        first, second, third = (
            np.median(fit.labels[2001:][large.labels[2001:LARGE_ROWS] == j]) for j in range(3)
        )
        assert (first == second) == broken and third not in (first, second)


@pytest.mark.parametrize("name", ["kmeans", "mixture"])
def test_a_lone_outlier_that_no_subsample_holds_gets_its_cluster(large, name):
    fit = robfw.estimator(name, k=4).fit(large.add([[1e5, 0, 0]]).x)
    assert np.sum(fit.labels == fit.labels[-1]) == 1


@pytest.mark.parametrize("huge", [LARGE_ROWS, 10**9])
def test_a_mixture_is_a_fixed_point_of_em_on_all_rows(large, monkeypatch, huge):
    monkeypatch.setattr(subsample, "HUGE_ROWS", huge)
    fit = method("mixture", 3).fit(large.x)
    parts = zip(fit.weights, fit.centers, fit.scatters, strict=True)
    joint = np.array(
        [weight * stats.multivariate_normal(at, scatter).pdf(large.x) for weight, at, scatter in parts]
    )
    assert fit.objective == pytest.approx(np.log(joint.sum(axis=0)).sum(), rel=1e-12)
    for shares, scatter in zip(joint / joint.sum(axis=0), fit.scatters, strict=True):
        np.testing.assert_allclose(np.cov(large.x.T, aweights=shares, bias=True), scatter, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("tclust", {"alpha": 0.3}), ("mixture", {"family": "t", "df": 4, "noise": "range"}), ("mixture", {})],
)
def test_a_run_of_em_whose_rows_are_shared_out_ends_where_a_whole_one_does(
    large, monkeypatch, name, settings
):
    x, estimator = large.x[:3001].round(), robfw.estimator(name, k=3, **settings)  # rows tie at the cutoff
    start = estimator.fit(x[:200])
    whole, fits = estimator.refit(x, start), []
    monkeypatch.setattr(squarem, "HUGE_ROWS", 1000)
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        fits.append(estimator.refit(x, start))
    assert np.array_equal(fits[0].memberships, fits[1].memberships) and fits[0].objective == fits[1].objective
    assert np.array_equal(fits[0].labels, whole.labels)
    assert fits[0].objective == pytest.approx(whole.objective, abs=1e-7)


def test_a_part_that_fails_leaves_no_other_waiting(large, monkeypatch):
    iterate_all, calls = squarem._iterate_all, itertools.count()

    def failing_once(*arguments):
        if next(calls) == 2:
            raise MemoryError
        return iterate_all(*arguments)

    estimator = robfw.estimator("tclust", k=3)
    start = estimator.fit(large.x[:200])
    monkeypatch.setattr(squarem, "HUGE_ROWS", 1000)
    monkeypatch.setattr(squarem, "_iterate_all", failing_once)
    with pytest.raises(MemoryError):
        estimator.refit(large.x[:2000], start)


def test_the_bic_finds_in_stages_what_no_subsample_shows(large):
    """A cluster of 12 rows, two that only many rows tell apart, and three outliers that one plane holds."""
    rng = np.random.default_rng(1)
    x = large.x.copy()
    x[large.labels == 0, 2] += 1.1 * rng.choice([-1, 1], np.sum(large.labels == 0))
    x[:12], x[12:15] = rng.normal([30, 30, 0], 0.5, (12, 3)), 1e4 * np.eye(3)
    for seed in range(2):
        fit = robfw.estimator("mixture", effort=0.25).fit(x, seed)  # one search, where the default has four
        assert fit.k == 6 and np.bincount(fit.labels)[fit.labels[:15]].tolist() == [12] * 12 + [3] * 3


def test_max_k_holds_the_stages_back_and_says_so(large):
    with pytest.warns(UserWarning, match="more than max_k"):
        fit = robfw.estimator("mixture", max_k=2).fit(large.x[:5000])
    assert fit.k == 2 and fit.extras["limited_by_max_k"]
