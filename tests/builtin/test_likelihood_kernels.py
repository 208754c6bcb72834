"""The kernels of EM and of its starts, against a few plain lines of NumPy."""

import itertools
from functools import partial

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from robfw_builtin.estimators.model_based.em.constraints import constrain
from robfw_builtin.estimators.model_based.em.expectation import expect, make_workspace
from robfw_builtin.estimators.model_based.em.maximisation import maximise
from robfw_builtin.estimators.model_based.em.model import (
    CENTER,
    EIGENVALUES,
    NORMAL,
    SCATTER,
    WEIGHT,
    Problem,
)
from robfw_builtin.estimators.model_based.em.squarem import Stopping, evaluate, local_maximum, run_em
from robfw_builtin.estimators.model_based.equations.restriction import Restriction
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.search import groups, moves
from robfw_builtin.estimators.model_based.tuning.separation import separate_groups
from robfw_builtin.numerics.elementary import exp_nonpositive, log_one_plus

seeds = st.integers(0, 10**6)


@numba.njit
def _both(x):
    return [exp_nonpositive(-each) for each in x], [log_one_plus(each) for each in x]


@numba.njit
def _plain_steps(problem, model, steps):
    work, values = make_workspace(problem, len(model) - 1), np.empty(steps)
    constrain(problem, model, work.gram, work.eigen_scratch, True)
    for step in range(steps):
        values[step] = expect(problem, model, work)
        maximise(problem, model, work)
    return values


def model_of(weights, centers, scatters):
    """The last weight is the noise's."""
    k, p = centers.shape
    model = np.zeros((k + 1, SCATTER + 2 * p, p))
    model[:, WEIGHT, 0], model[:k, CENTER], model[:k, SCATTER : SCATTER + p] = weights, centers, scatters
    return model


def parts_of(model):
    return model[:, WEIGHT, 0], model[:-1, CENTER], model[:-1, SCATTER : SCATTER + model.shape[2]]


def two_clusters(p, df=0.0, **settings):
    """A problem, its rows, and a start near its maximum."""
    rng = np.random.default_rng(p)
    x = rng.normal(size=(70, p)) * np.repeat([[1], [2]], 35, axis=0) + np.repeat([[0], [2.5]], 35, axis=0)
    problem = Frame(x, Family("t" if df else "normal", df, p), np.full(p, 1e-3), **settings).problem
    x, weights = problem.columns.T, [0.4, 0.5, 0.1] if "log_noise" in settings else [0.4, 0.6, 0.0]
    scatters = np.array([np.cov(x.T).reshape(p, p) / 2] * 2)
    return problem, x, (np.array(weights), np.array([x[:40].mean(axis=0), x[40:].mean(axis=0)]), scatters)


def joint_densities(problem, x, weights, centers, scatters):
    law = stats.multivariate_normal if not problem.shape else partial(stats.multivariate_t, df=problem.shape)
    densities = [law(*each).pdf(x) for each in zip(centers, scatters, strict=True)]
    return weights[:, None] * [*densities, np.full(len(x), np.exp(problem.log_noise))]


def em_step(problem, x, weights, centers, scatters):
    joint, df = joint_densities(problem, x, weights, centers, scatters), problem.shape
    p_ij, offsets = joint / joint.sum(axis=0), x - centers[:, None]
    squares = (offsets @ np.linalg.inv(scatters) * offsets).sum(axis=2)
    w = p_ij[:-1] * ((df + x.shape[1]) / (df + squares) if df else 1)
    centers = w @ x / w.sum(axis=1, keepdims=True)
    offsets = x - centers[:, None]
    return (
        p_ij.mean(axis=1),
        centers,
        offsets.mT * w[:, None] @ offsets / p_ij[:-1].sum(axis=1)[:, None, None],
    )


@pytest.mark.parametrize("p", [1, 2, 5])
@pytest.mark.parametrize("settings", [{}, {"df": 3.0}, {"log_noise": -9.0}])
def test_the_e_step_and_an_iteration_of_squarem_equal_numpys(p, settings):
    problem, x, theta = two_clusters(p, **settings)
    joint, here = joint_densities(problem, x, *theta), evaluate(problem, model_of(*theta))
    assert here.value == pytest.approx(np.log(joint.sum(axis=0)).sum())
    np.testing.assert_allclose(here.memberships, joint / joint.sum(axis=0), atol=1e-12)

    def value(theta):
        return np.log(joint_densities(problem, x, *theta).sum(axis=0)).sum()

    def norm(weights, centers, scatters):
        variances, used = second[2].trace(0, 1, 2) / p, second[0] > 0
        own = (centers**2).sum(axis=1) / variances + (scatters**2).sum(axis=(1, 2)) / variances**2
        return np.sqrt((weights[used] ** 2 / second[0][used]).sum() + second[0][:-1] @ own)

    first = em_step(problem, x, *theta)
    second = em_step(problem, x, *first)
    r = [b - a for a, b in zip(theta, first, strict=True)]
    v = [c - b - step for b, c, step in zip(first, second, r, strict=True)]
    s = min(norm(*r) / norm(*v), 2.0)
    far = [a + 2 * s * step + s * s * bend for a, step, bend in zip(theta, r, v, strict=True)]
    far[0] = (weights := np.maximum(far[0], 0.01 * second[0])) / weights.sum()
    expected = em_step(problem, x, *far) if s > 1 and value(far) >= value(first) else second
    ours = local_maximum(problem, model_of(*theta), Stopping(1, 0.0))
    for one, other in zip(parts_of(ours.model), expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-8)


@pytest.mark.parametrize("apart", [0.0, 30.0, 1e4, 1e100])
@pytest.mark.parametrize("p", [1, 2, 5])
def test_a_tied_step_equals_numpys_however_far_a_point_mass_lies(p, apart):
    _, x, (_, centers, scatters) = two_clusters(p)
    x, centers = np.vstack([x, np.full((2, p), apart)]), np.vstack([centers, np.full(p, apart)])
    weights, scatters = np.array([0.4, 0.5, 0.1, 0.0]), scatters[[0, 0, 0]]
    problem = Problem(x.T.copy(), NORMAL, 0.0, Family("normal", 0.0, p).log_peak, 1e-6, tied=True)
    joint = joint_densities(problem, x, weights, centers, scatters)
    start = model_of(weights, centers, scatters)
    assert evaluate(problem, start).value == pytest.approx(np.log(joint.sum(axis=0)).sum(), rel=1e-12)
    weights, centers, free = em_step(problem, x, weights, centers, scatters)
    expected = weights, centers, [np.tensordot(weights[:-1], free, 1)] * 3
    one_step = Stopping(1, np.inf)  # every gain is within this tolerance, so nothing is extrapolated
    for one, other in zip(parts_of(local_maximum(problem, start, one_step).model), expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-10)


@pytest.mark.parametrize(("floor", "ceiling"), [(1e-9, np.inf), (0.5, np.inf), (1e-9, 2.0), (0.5, 2.0)])
def test_the_quick_factorisations_of_many_scatters_clip_as_numpy_does(floor, ceiling):
    rng, k, p = np.random.default_rng(0), 11, 4
    x, roots = rng.normal(size=(40, p)), rng.normal(size=(k, p, 6)) / 2
    weights, centers, scatters = np.append(np.full(k, 1 / k), 0.0), x[:k], roots @ roots.mT
    problem = Problem(x.T.copy(), NORMAL, 0.0, Family("normal", 0.0, p).log_peak, floor, ceiling=ceiling)
    values, axes = np.linalg.eigh(scatters)
    clipped = axes * values.clip(floor, ceiling)[:, None] @ axes.mT
    models = model_of(weights, centers, scatters)[None]
    value = np.log(joint_densities(problem, x, weights, centers, clipped).sum(axis=0)).sum()
    assert run_em(problem, models, Stopping(0, 0.0))[0] == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(parts_of(models[0])[2], clipped, atol=1e-12)


@pytest.mark.parametrize("p", [1, 2, 5])
def test_a_concentration_step_equals_numpys(p):
    problem, x, (weights, centers, _) = two_clusters(p, ratio=1.5, kept=60)
    theta = weights, centers, np.array([x.var() * np.eye(p)] * 2)
    joint = joint_densities(problem, x, *theta)
    labels = np.where(joint.max(axis=0) >= np.sort(joint.max(axis=0))[10], joint.argmax(axis=0), -1)
    clusters = [x[labels == j] for j in range(2)]
    shares = np.array([len(each) / 60 for each in clusters])
    free = np.array([np.cov(each.T, bias=True).reshape(p, p) for each in clusters])
    weights, centers, scatters = parts_of(local_maximum(problem, model_of(*theta), Stopping(1, 0.0)).model)
    np.testing.assert_allclose(weights[:2], shares)
    np.testing.assert_allclose(centers, [each.mean(axis=0) for each in clusters])
    restricted = Restriction(floors=np.ones(p), ratio=1.5).applied(free, shares)
    np.testing.assert_allclose(scatters / x.var(), restricted / x.var(), atol=1e-12)


def test_splits_and_merges_keep_the_mixtures_mean_and_covariance():
    def moments(model):
        weights, centers, scatters = parts_of(model)
        products = scatters + centers[:, :, None] * centers[:, None]
        return [weights.sum(), *weights[:-1] @ centers, *np.tensordot(weights[:-1], products, 1).ravel()]

    problem, _, theta = two_clusters(3)
    model = evaluate(problem, model_of(*theta)).model
    draws = np.random.default_rng(0).random((3, 4))
    splits = moves.grown(model, np.empty((0, *model.shape[1:])), np.array([[0, 0], [1, 1], [1, 2]]), draws)
    assert all(not np.allclose(each[j], each[2]) for each, j in zip(splits, [0, 1, 1], strict=True))
    for start in [*splits, *moves.shrunk(model, np.array([[1, 0]]))]:
        np.testing.assert_allclose(moments(start), moments(model))


def test_the_moments_and_volumes_of_groups_equal_numpys():
    x = np.random.default_rng(0).normal(1e6, 1, (30, 3))
    columns, rows = np.ascontiguousarray(x.T), np.arange(24)
    blocks = groups.group_moments(columns, rows, rows % 2, 3)
    expected = (
        [0.4, 0.4, 0],
        [x[j:24:2].mean(axis=0) for j in (0, 1)],
        [np.cov(x[j:24:2].T, bias=True) for j in (0, 1)],
    )
    for one, other in zip(parts_of(blocks), expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-8)
    volumes = groups.log_volumes(columns, rows[None], 0.01)[0]
    for size in 2, 8, 24:
        scatter = np.e * np.cov(x[:size].T, bias=True) + 0.01 * np.eye(3)
        assert volumes[size - 1] == pytest.approx(np.linalg.slogdet(scatter)[1] / 2)


@pytest.mark.parametrize("seed", range(5))
def test_separate_groups_equal_a_plain_recursion(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.normal(size=60) + 5 * rng.integers(4, size=60))

    def sizes_and_gain(rows):
        if (n := len(rows)) < 6:
            return [n], 0.0
        within, cut = min((i * rows[:i].var() + (n - i) * rows[i:].var(), i) for i in range(1, n))
        gain = n / 2 * np.log(n * rows.var() / within) - n * stats.entropy([cut, n - cut])
        (left, one), (right, other) = sizes_and_gain(rows[:cut]), sizes_and_gain(rows[cut:])
        gain += one + other - 1.5 * np.log(60) - 1
        return (left + right, gain) if gain > 0 else ([n], 0.0)

    labels = separate_groups(x[None], np.arange(60)[None], np.zeros(1))
    assert [len(list(run)) for _, run in itertools.groupby(labels)] == sizes_and_gain(x)[0]


def test_exp_and_log_equal_the_c_librarys():
    x = np.concatenate([[0.0], np.geomspace(1e-300, 1e300, 20_000), np.linspace(0, 720, 20_000)])
    exps, logs = _both(x)
    np.testing.assert_allclose(exps, np.where(x < 700, np.exp(-x), 0), rtol=1e-15)
    np.testing.assert_allclose(logs, np.log1p(x), rtol=1e-15)


@given(seeds, st.integers(1, 4), st.integers(1, 4), st.sampled_from([1.0, 4.0, 100.0]))
def test_the_ratio_constraint_equals_a_numerical_optimum(seed, k, p, ratio):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(k, p, p)) * rng.lognormal(0, 2, (k, p, 1)) * (rng.random((k, 1, p)) > 0.2)
    roots[0, 0, 0] = 1
    scatters, weights = roots @ roots.transpose(0, 2, 1), rng.dirichlet(np.ones(k))
    model = np.zeros((1, k + 1, SCATTER + 2 * p, p))
    model[0, :k, WEIGHT, 0], model[0, :k, SCATTER : SCATTER + p] = weights, scatters
    problem = Frame(np.zeros((3, p)), Family("normal", 0, p), np.ones(p), ratio=ratio).problem
    model[0] = evaluate(problem, model[0]).model
    constrained = model[0, :k, SCATTER : SCATTER + p]
    ours = weights @ (
        np.linalg.slogdet(constrained)[1] + np.linalg.solve(constrained, scatters).trace(0, 1, 2)
    )

    def loss(log_low):
        values = np.linalg.eigvalsh(scatters)
        clipped = np.clip(values, np.exp(log_low), ratio * np.exp(log_low))
        return weights @ (np.log(clipped) + values / clipped).sum(axis=1)

    assert np.ptp(np.log(model[0, :k, EIGENVALUES])) <= np.log(ratio) + 1e-12
    assert ours == pytest.approx(
        optimize.minimize_scalar(loss, bounds=(-30, 30), options={"xatol": 1e-9}).fun, abs=1e-7
    )


@given(
    seeds,
    st.integers(1, 5),
    st.sampled_from([("normal", 0.0), ("t", 2.0), ("huber", 2.0), ("t", 0.0), ("contaminated", 0.0)]),
    st.sampled_from(
        [
            {},
            {"log_noise": -6.0},
            {"ceiling": 15.0},
            {"ratio": 9.0},
            {"ratio": 9.0, "kept": 50},
            {"ratio": 2.0, "kept": 50, "by_determinant": True},
        ]
    ),
    st.sampled_from(["full", "tied", "diagonal", "tied_diagonal", "spherical"]),
)
def test_no_step_lowers_the_likelihood_and_em_ends_at_a_fixed_point(seed, p, family, settings, covariance):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, size=(60, p)) + 5 * rng.integers(2, size=(60, 1))
    problem = Frame(x, Family(*family, p), np.full(p, 0.1), covariance=covariance, **settings).problem
    model = groups.random_partitions(problem.columns, 3, 1, rng)
    if "log_noise" in settings:
        model[0, :, WEIGHT, 0] = 0.25
    values = _plain_steps(problem, model[0].copy(), 30)
    assert np.diff(values).min() > -1e-9
    assert run_em(problem, model, Stopping(3000, 0.0))[0] >= values[1] - 1e-9
    shares = evaluate(problem, model[0]).memberships
    np.testing.assert_allclose(
        shares[:3].sum(axis=1) / settings.get("kept", 60), model[0, :3, WEIGHT, 0], atol=1e-5
    )
    if family[0] == "normal":
        np.testing.assert_allclose(
            shares[:3] @ problem.columns.T, shares[:3].sum(axis=1)[:, None] * model[0, :3, CENTER], atol=1e-2
        )


@given(seeds, st.integers(1, 3), st.integers(1, 120))
def test_neighbourhoods_equal_sorted_distances(seed, p, n):
    x = np.random.default_rng(seed).normal(size=(n, p)).round(1)
    x = x[np.argsort(x[:, 0])]
    rows = groups.neighbours(np.ascontiguousarray(x.T), np.arange(n))
    distances = np.square(x[:, None] - x).sum(axis=2)
    np.testing.assert_allclose(np.take_along_axis(distances, rows, 1), np.sort(distances)[:, : rows.shape[1]])
