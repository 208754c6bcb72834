"""Each kernel of trimmed k-means against a few plain lines of NumPy.

The dynamic programme and the branch and bound are held to enumeration in test_exact_optima.py.
"""

import itertools

import numba
import numpy as np
import pytest
from scipy import optimize, special

import robfw
from robfw_builtin.estimators.trimmed_kmeans.fit import annealing, assignment, lloyd, local_search, means
from robfw_builtin.estimators.trimmed_kmeans.proofs.gains import CostFunction, climb, soft_greatest_gain


def rows(n, p, seed=0):
    return np.random.default_rng(seed).standard_t(4, (n, p))


def assigned(x, centers, kept):
    squares = np.square(x[:, None] - centers).sum(axis=2)
    labels, costs = squares.argmin(axis=1), squares.min(axis=1)
    labels[np.argsort(costs, kind="stable")[kept:]] = -1
    return labels, costs


def means_of(x, labels, k):
    return np.array([x[labels == j].mean(axis=0) for j in range(k)])


def within(x, labels):
    return sum(x[labels == j].var(axis=0).sum() * np.sum(labels == j) for j in set(labels) - {-1})


@numba.njit
def _parts(columns, centers, kept, steps, relabellings, rng):
    """All in one function, which compiles once."""
    work = assignment.make_workspace(columns, len(centers), kept)
    total = lloyd.concentrate(work, None, centers, steps)
    drawn = [local_search.draw_row(work, rule, rng) for rule in range(4)]
    if len(relabellings):
        means.move_to_means(work, centers)
        for row, label in relabellings:
            means.relabel(work, centers, row, label)
        total = means.within_squares(work)
    return work.labels, total, drawn


def parts(x, centers, kept, steps=0, relabellings=(), seed=0):
    relabellings = np.array(relabellings, dtype=np.int64).reshape(-1, 2)
    return _parts(x.T.copy(), centers, kept, steps, relabellings, np.random.default_rng(seed))


@pytest.mark.parametrize(("n", "p", "kept"), [(20, 1, 20), (33, 2, 25), (1001, 5, 900)])
@pytest.mark.parametrize("steps", [0, 1, 7])
def test_concentration_steps_equal_trimmed_lloyd(n, p, kept, steps):
    x = rows(n, p)
    ours, plain = x[:3].copy(), x[:3]
    labels, total, _ = parts(x, ours, kept, steps)
    for _ in range(steps):
        plain = means_of(x, assigned(x, plain, kept)[0], 3)
    plain_labels, costs = assigned(x, plain, kept)
    np.testing.assert_allclose(ours, plain, atol=1e-12)
    np.testing.assert_array_equal(labels, plain_labels)
    assert total == pytest.approx(costs[labels >= 0].sum(), rel=1e-12)


def test_rows_are_drawn_by_inverting_their_cumulative_weights():
    x = rows(101, 2)
    labels, costs = assigned(x, x[:3], 80)
    sums = np.cumsum([np.ones(101), costs, costs * (labels >= 0), labels < 0], axis=1)
    for seed in range(50):
        targets = np.random.default_rng(seed).random(4) * sums[:, -1]
        assert parts(x, x[:3].copy(), 80, seed=seed)[2] == (sums <= targets[:, None]).sum(axis=1).tolist()


def test_statistics_kept_up_row_by_row_equal_those_taken_afresh():
    x, rng = rows(300, 3), np.random.default_rng(1)
    centers, changes = x[:3].copy(), np.column_stack([rng.integers(300, size=500), rng.integers(-1, 3, 500)])
    labels, total, _ = parts(x, centers, 270, 2, changes)
    assert all(labels[row] == label for row, label in dict(changes.tolist()).items())
    np.testing.assert_allclose(centers, means_of(x, labels, 3), atol=1e-13)
    assert total == pytest.approx(within(x, labels), rel=1e-12)


def test_statistics_that_an_outlier_has_passed_through_are_marked_as_spoilt():
    x = np.vstack([rows(50, 2), [1e100, 0]])
    assert parts(x, x[:1].copy(), 50, 2, [(50, 0), (50, -1)])[1] == np.inf


@pytest.mark.parametrize("seed", range(5))
def test_hartigans_method_ends_where_no_transfer_of_one_row_gains(seed):
    x = rows(40, 6, seed).round(1)
    labels = robfw.estimator("trimmed_kmeans", k=4, alpha=0.1).refit(x, robfw.Fit(centers=x[:4])).labels
    others = [np.where(np.arange(40) == i, j, labels) for i in np.flatnonzero(labels >= 0) for j in range(4)]
    assert min(within(x, each) for each in others) == pytest.approx(within(x, labels), rel=1e-12)


@pytest.mark.parametrize("power", [2, 1.9])
def test_a_swap_gains_where_concentration_steps_are_stuck(power):
    x, start = np.array([[0, 0], [1, 0], [1.9, 0]]), np.array([[0.5, 0]])
    assert means_of(x, assigned(x, start, 2)[0], 1).tolist() == start.tolist()
    fit = robfw.estimator("trimmed_kmeans", k=1, alpha=1 / 3, power=power).refit(x, robfw.Fit(centers=start))
    assert fit.labels.tolist() == [-1, 0, 0]


def test_perturbations_leave_a_local_optimum_that_a_descent_cannot():
    x = np.repeat([[0.0, 0], [10, 0], [20, 0]], 20, axis=0) + rows(60, 2) / 10
    totals = [
        local_search.local_searches(x.T.copy(), None, 60, x[None, [0, 1, 30]], True, moves, 0.0, rng)[1][0]
        for moves, rng in itertools.product([0, 8], [np.random.default_rng(0)])
    ]
    assert totals[0] > 100 * totals[1] == pytest.approx(100 * within(x, np.arange(60) // 20))


@pytest.mark.parametrize(
    ("settings", "weight"),
    [
        ({"power": 1}, lambda d: 1 / d),
        ({"power": 1.5}, lambda d: d**-0.5),
        ({"penalty": "huber", "corner": 0.8}, lambda d: np.minimum(1, 0.8 / d)),
    ],
)
def test_a_phi_mean_is_the_limit_of_weiszfelds_iteration(settings, weight):
    x = rows(60, 3) * [1, 1, 0.1]
    center = x.mean(axis=0)
    for _ in range(1000):
        center = np.average(x, axis=0, weights=weight(np.linalg.norm(x - center, axis=1)))
    fit = robfw.estimator("trimmed_kmeans", k=1, alpha=0, **settings).refit(x, robfw.Fit(centers=x[:1]))
    np.testing.assert_allclose(fit.centers[0], center, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_annealing_equals_metropolis_sweeps_on_the_same_random_numbers(seed):
    (n, k, kept), ours = (80, 2, 70), np.empty((1, 2, 3))
    x, rng = rows(n, 3), np.random.default_rng(seed)
    annealing.anneal(x.T.copy(), None, kept, ours, np.random.default_rng(seed))

    groups = np.array([int(rng.random() * k) if rng.random() * n < kept else k for _ in range(n)])
    centers, hot, starts_at_rows = (
        x[(rng.random(k) * n).astype(int)],
        0.02 ** rng.random(),
        rng.random() < 0.5,
    )
    for sweep in range(100):
        centers = means_of(x, groups, k) if sweep or not starts_at_rows else centers
        heat = hot * (0.02 / hot) ** (sweep / 100)
        costs = np.sort(assigned(x, centers, kept)[1])[:kept]
        energies = np.column_stack([np.square(x[:, None] - centers).sum(axis=2), np.full(n, costs[-1])])
        for _ in range(1 if sweep else 4 * k):
            offers = (groups + 1 + (rng.random(n) * k).astype(int)) % (k + 1)
            rises = energies[np.arange(n), offers] - energies[np.arange(n), groups]
            is_taken = np.exp(-rises.clip(0) / (costs.mean() * heat)) > 1 - rng.random(n)
            groups = np.where(is_taken, offers, groups)
    np.testing.assert_allclose(ours[0], centers, atol=1e-12)


def test_climbing_in_gain_equals_mean_shift():
    x, prices = rows(200, 2), np.random.default_rng(1).exponential(2, 200)
    ours, plain = x[:1].copy(), x[0]
    box = np.array([x.min(axis=0), x.max(axis=0)])
    costs, _ = climb(x.T.copy(), CostFunction(0, 0, 1.0, 1.0, 0.0), prices, box, ours, 3)
    for _ in range(3):
        plain = x[np.square(x - plain).sum(axis=1) < prices].mean(axis=0)
    np.testing.assert_allclose(ours[0], plain, atol=1e-12)
    np.testing.assert_allclose(costs[0], np.square(x - plain).sum(axis=1), atol=1e-12)


def test_the_smoothed_greatest_gain_is_a_log_sum_exp_with_that_gradient():
    rng, width = np.random.default_rng(0), 0.5
    costs, prices = rng.exponential(size=(6, 12)), rng.exponential(size=12)

    def plain(prices):
        gains = special.huber(width, np.maximum(prices - costs + width / 2, 0)).sum(axis=1) / width
        return width * special.logsumexp(gains / width)

    value, gradient, _ = soft_greatest_gain(costs, prices, width)
    assert value == pytest.approx(plain(prices), rel=1e-12)
    np.testing.assert_allclose(gradient, optimize.approx_fprime(prices, plain), atol=1e-5)
