"""The search among partitions, against plain NumPy and enumeration."""

import itertools

import numba
import numpy as np
import pytest
from scipy import optimize

import robfw
from robfw_builtin.estimators.model_based.em.model import NORMAL, Problem
from robfw_builtin.estimators.model_based.partitions.clusters import fit_clusters
from robfw_builtin.estimators.model_based.partitions.gains import fill_gains
from robfw_builtin.estimators.model_based.partitions.search import PartitionSearch


def log_likelihood(x, labels, ratio=np.inf, floor=0.0):
    """The classification log-likelihood less its constant, with the best interval found numerically."""
    groups = [x[labels == j] for j in np.unique(labels[labels >= 0])]
    sizes = np.array([len(each) for each in groups])
    values = np.array([np.linalg.eigvalsh(np.cov(each.T, bias=True)) for each in groups]).clip(0)

    def cost(log_low):
        allowed = values.clip(np.exp(log_low), ratio * np.exp(log_low))
        return sizes @ ((np.log(allowed) + values / allowed).sum(axis=1) / 2 - np.log(sizes))

    if ratio == np.inf:
        return -cost(np.log(floor))
    return -optimize.minimize_scalar(cost, bounds=(-15, 15), options={"xatol": 1e-9}).fun


def search_of(x, k, kept, floor, ratio, rng):
    return PartitionSearch(Problem(x.T.copy(), NORMAL, 0.0, 0.0, floor, ratio=ratio, kept=kept), k, kept, rng)


@numba.njit
def gains_of(work, labels, k):
    fit_clusters(work.clusters, work.rows, labels, k)
    fill_gains(work.clusters, work.gains, work.columns, labels, k)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(40, 2, 3), (61, 5, 9), (33, 11, 4), (30, 17, 2), (12, 40, 3), (70, 3, 17)]
)
@pytest.mark.parametrize(("ratio", "floor"), [(12.0, 1e-20), (1.0, 1e-20), (np.inf, 0.01)])
def test_a_partitions_value_is_its_likelihood(n, p, k, ratio, floor):
    rng = np.random.default_rng(n)
    x = (rng.normal(size=(n, p)) @ rng.normal(size=(p, p))).round(1)
    x[:, 0] = x[:, 0] > 0  # so that some clusters are flat, and their matrices split
    value, labels = search_of(x, k, n - 3, floor, ratio, rng).start()
    assert np.sum(labels >= 0) == n - 3 and labels.max() < k
    assert value == pytest.approx(log_likelihood(x, labels, ratio, floor), abs=1e-6)


@pytest.mark.parametrize(
    ("size", "ratio", "floor", "error"),
    [(20, np.inf, 1e-9, 1e-5), (4, np.inf, 1e-9, 1e-2), (25, 3.0, 1e-9, 0.4)],
)
def test_the_gains_foretell_the_change_in_likelihood(size, ratio, floor, error):
    """They are exact where nothing is clipped, and for clusters with fewer rows than columns."""
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=(2 * size + 5, 5)) * [1, 1, 2, 2, 3], 2 * size + 5
    work = search_of(x, 2, 2 * size, floor, ratio, rng)._work
    labels = np.full(len(work.costs), -1)
    labels[: 2 * size] = np.arange(2 * size) % 2
    gains_of(work, labels, 2)
    for i, j in itertools.product([0, 2, n - 2, n - 1], [0]):
        inside, outside = labels[:n].copy(), labels[:n].copy()
        inside[i], outside[i] = j, -1
        gain = log_likelihood(x, inside, ratio, floor) - log_likelihood(x, outside, ratio, floor)
        assert work.gains.table[j, i] == pytest.approx(gain, abs=error)


@pytest.mark.parametrize("seed", range(4))
def test_tclust_equals_enumeration_in_two_columns(seed):
    x, best = np.random.default_rng(seed).standard_t(3, size=(7, 2)), -np.inf
    for trimmed, rest in itertools.product(range(7), itertools.product([0, 1], repeat=5)):
        best = max(best, log_likelihood(x, np.insert([0, *rest], trimmed, -1), 12.0))
    fit = robfw.estimator("tclust", k=2, alpha=0.15).fit(x, seed)
    assert fit.objective == pytest.approx(best - 6 * np.log(6 * 2 * np.pi), abs=1e-6)


@pytest.mark.parametrize("restriction", ["eigenvalues", "determinant"])
@pytest.mark.parametrize("seed", range(3))
def test_far_rows_that_cannot_be_trimmed_each_take_a_cluster(restriction, seed):
    """If two shared one, its spread would widen every other."""
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=200), 1e100 * (1 + 0.01 * rng.normal(size=3)))
    fit = robfw.estimator("tclust", k=5, alpha=0.0, restriction=restriction).fit(x, seed)
    assert np.bincount(fit.labels)[fit.labels[-3:]].tolist() == [1, 1, 1]
