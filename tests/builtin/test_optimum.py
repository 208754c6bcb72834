"""What the search for `mixture` and `tclust` promises: the optimum, in any order and with any effort."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine

import robfw

WINE, IRIS = load_wine().data, load_iris().data
METHODS = {
    "tclust": ("tclust", {"k": 5}),
    "determinant": ("tclust", {"k": 3, "restriction": "determinant"}),
    "tclust's BIC": ("tclust", {"k": "bic", "max_k": 3}),
    "ratio": ("mixture", {"k": 4, "min_scale_ratio": 0.1}),
    "tied": ("mixture", {"k": 4, "covariance": "tied"}),
    "BIC": ("mixture", {"covariance": "diagonal", "max_k": 3}),
    "noise": ("mixture", {"k": 2, "noise": "improper"}),
    "tails": ("mixture", {"k": 2, "family": "t", "df": "auto"}),
}
pytestmark = pytest.mark.filterwarnings("ignore:the BIC would choose more")


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def method(key, **more):
    name, settings = METHODS[key]
    return robfw.estimator(name, **settings, **more)


@pytest.mark.parametrize(
    ("data", "name", "settings", "best"),
    [
        ("banknotes", "tclust", {"k": 3, "alpha": 0.1}, -957.137715),
        ("banknotes", "tclust", {"k": 5, "alpha": 0.1}, -898.246372),
        ("wine", "mixture", {"k": 3, "min_scale_ratio": 0.1}, -2044.881914),
        ("wine", "tclust", {"k": 3}, -1916.675399),
    ],
)
def test_the_best_known_optima_of_real_data_are_reached(banknotes, data, name, settings, best):
    x = standardised(WINE if data == "wine" else banknotes)
    values = [robfw.estimator(name, **settings).fit(x, seed).objective for seed in range(4)]
    assert sorted(values)[1:] == pytest.approx([best] * 3, abs=1e-5)


@pytest.mark.parametrize("key", METHODS)
def test_the_order_of_rows_and_columns_changes_no_bit(key):
    x, rng = IRIS[::2], np.random.default_rng(0)
    rows, columns = rng.permutation(len(x)), [2, 0, 3, 1]
    one, other = (method(key, effort=0.3).fit(each, 3) for each in (x, x[rows][:, columns]))
    assert one.objective == other.objective
    match = [np.flatnonzero((other.centers == center[columns]).all(axis=1))[0] for center in one.centers]
    assert np.array_equal(np.append(match, -1)[one.labels[rows]], other.labels)
    assert np.array_equal(one.memberships[rows], other.memberships[:, match])
    assert np.array_equal(one.scatters[:, columns][:, :, columns], other.scatters[match])
    assert all(one.extras.get(f"df[{j}]") == other.extras.get(f"df[{each}]") for j, each in enumerate(match))
    assert other.centers.tolist() == sorted(other.centers.tolist())


def test_a_floor_for_each_column_goes_with_its_column():
    x, floors = np.random.default_rng(0).lognormal(0, [0.5, 0.01, 0.1], (50, 3)), [10.0, 30.0, 20.0]
    for columns in map(list, itertools.permutations(range(3))):
        estimator = robfw.estimator("mixture", k=1, min_scale=np.take(floors, columns).tolist())
        assert np.sqrt(np.diag(estimator.fit(x[:, columns]).scatters[0])) == pytest.approx(
            estimator.min_scale
        )


@pytest.mark.parametrize("key", METHODS)
def test_more_effort_is_never_worse(key):
    x = np.random.default_rng(1).exponential(size=(50, 3))
    for seed in range(2):
        estimators = [method(key, effort=effort) for effort in (0.01, 0.2, 0.5, 2)]
        fits = [each.fit(x, seed) for each in estimators]
        assert (np.diff([each.merit(fit) for each, fit in zip(estimators, fits, strict=True)]) >= -1e-9).all()
        assert (
            fits[0].extras["searches"] < fits[-1].extras["searches"] or not fits[0].extras["global_maximum"]
        )


@pytest.mark.parametrize(("name", "settings"), [("tclust", {}), ("mixture", {"min_scale_ratio": 0.1})])
def test_a_fit_shows_whether_its_value_recurred(name, settings):
    plain = robfw.estimator(name, k=2, **settings).fit(IRIS).extras
    noise = np.random.default_rng(0).normal(size=(100, 12))
    rugged = robfw.estimator(name, k=5, effort=0.3, **settings).fit(noise).extras
    assert 4 <= plain["times_reached"] <= plain["searches"]
    assert rugged["times_reached"] == 1 < rugged["searches"]


@pytest.mark.parametrize("effort", [1, 1.5, 2, 4])
def test_effort_multiplies_how_often_the_best_must_recur(effort):
    extras = robfw.estimator("tclust", k=2, effort=effort).fit(IRIS).extras
    assert extras["times_reached"] == 4 * effort


@pytest.mark.parametrize("name", ["tclust", "mixture"])
def test_a_refit_is_one_search(name):
    estimator = robfw.estimator(name, k=2)
    extras = estimator.refit(IRIS[1:], estimator.fit(IRIS)).extras
    assert extras["searches"] == extras["times_reached"] == 1
