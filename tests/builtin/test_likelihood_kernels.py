import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.likelihood import groups
from robfw_builtin.estimators.likelihood.climb import Pace, climb, examine
from robfw_builtin.estimators.likelihood.constraints import constrain
from robfw_builtin.estimators.likelihood.expectation import expect, make_workspace
from robfw_builtin.estimators.likelihood.frame import Frame
from robfw_builtin.estimators.likelihood.maximisation import maximise
from robfw_builtin.estimators.likelihood.model import CENTER, EIGENVALUES, SCATTER, WEIGHT
from robfw_builtin.numerics.elementary import exp_nonpositive, log_one_plus

seeds = st.integers(0, 10**6)


@numba.njit
def _both(x):
    return [exp_nonpositive(-each) for each in x], [log_one_plus(each) for each in x]


@numba.njit
def _plain_steps(problem, model, steps):
    work, values = make_workspace(problem, len(model) - 1), np.empty(steps)
    constrain(problem, model, work.gram, work.room, True)
    for step in range(steps):
        values[step] = expect(problem, model, work)
        maximise(problem, model, work)
    return values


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
    model[0] = examine(problem, model[0]).model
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
def test_no_step_lowers_the_likelihood_and_a_climb_ends_at_a_fixed_point(
    seed, p, family, settings, covariance
):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, size=(60, p)) + 5 * rng.integers(2, size=(60, 1))
    problem = Frame(x, Family(*family, p), np.full(p, 0.1), covariance=covariance, **settings).problem
    model = groups.random_partitions(problem.columns, 3, 1, rng)
    if "log_noise" in settings:
        model[0, :, WEIGHT, 0] = 0.25
    values = _plain_steps(problem, model[0].copy(), 30)
    assert np.diff(values).min() > -1e-9
    assert climb(problem, model, Pace(3000, 0.0, np.inf))[0] >= values[1] - 1e-9
    shares = examine(problem, model[0]).memberships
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
