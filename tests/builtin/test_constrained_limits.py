"""The limit laws of TCLUST and of mixtures under constraints, against closed forms and the compiled fits."""

import numpy as np
import pytest
from scipy import optimize, stats

import robfw
from robfw_builtin.inference import uncertainty
from robfw_builtin.problems.parameters import named_parameters
from robfw_builtin.theory.expectation import Equations
from robfw_builtin.theory.limit import limit_law
from robfw_builtin.theory.population import population_of
from theory_and_simulation import CLEAN, HEAVY, TWO, WIDE, compare, mixture, tclust

ROWS = HEAVY.replace(n=400).draw(np.random.default_rng(0)).x * [1, 2]
SETTINGS = {
    "ratio": {"min_scale_ratio": 0.7},
    "floor and ceiling": {"min_scale": [1.5, 2.5], "max_scale_factor": 1.2},
    "tied": {"covariance": "tied", "family": "huber", "min_scale_ratio": 0.8},
    "diagonal": {"covariance": "diagonal", "family": "t", "df": 4},
    "tied diagonal": {"covariance": "tied_diagonal", "family": "t", "df": "auto"},
    "spherical": {"covariance": "spherical", "family": "contaminated"},
    "noise": {"noise": "improper", "noise_density": 0.001, "max_noise": 0.4},
    "noise cap": {"noise": "improper", "noise_density": 0.001, "max_noise": 0.04},
}


def normal(*variances):
    means, covariances = [[0] * len(variances)], [np.diag(variances).tolist()]
    return robfw.data_source("normal", n=100, means=means, covariances=covariances)


def limit(estimator, data, scheme=CLEAN):
    """The estimands and the variances, by name."""
    found = limit_law(estimator, population_of(data, scheme))
    return (dict(zip(found.names, each, strict=True)) for each in (found.estimand, np.diag(found.covariance)))


def differences(values, theta, units):
    return (
        np.column_stack([values(theta + step) - values(theta - step) for step in np.diag(1e-5 * units)])
        / 2e-5
    )


@pytest.mark.parametrize(
    ("p", "alpha", "location", "diagonal"),
    [(2, 0.25, 0.4034, 0.262), (10, 0.5, 0.3265, 0.205)],
)
def test_one_trimmed_cluster_has_the_efficiencies_of_the_mcd(p, alpha, location, diagonal):
    estimand, variance = limit(tclust(1, alpha=alpha), normal(*[1] * p))
    shrinkage = stats.chi2.cdf(stats.chi2.ppf(1 - alpha, p), p + 2) / (1 - alpha)
    assert estimand["scatter[0,1,1]"] == pytest.approx(shrinkage, rel=1e-5)
    assert 1 / variance["center[0,1]"] == pytest.approx(location, abs=5e-5)
    assert 2 * shrinkage**2 / variance["scatter[0,1,1]"] == pytest.approx(diagonal, abs=5e-4)
    assert (estimand["weight[0]"], variance["weight[0]"]) == (1 - alpha, 0)


@pytest.mark.parametrize(
    "estimator", [tclust(1, alpha=0, eigenvalue_ratio=4), mixture(min_scale_ratio=0.5).replace(k=1)]
)
def test_eigenvalues_that_tie_at_a_bound_have_their_closed_form(estimator):
    """Both small ones become (1 + 1 + 100 / 4) / 3, and the long axis turns as the sample's does."""
    estimand, variance = limit(estimator, normal(1, 1, 100))
    assert [estimand["scatter[0,0,0]"], estimand["scatter[0,2,2]"]] == pytest.approx([9, 36], rel=1e-3)
    assert [variance[f"scatter[0,{entry}]"] for entry in ("1,1", "0,2", "0,1")] == pytest.approx(
        [2 * (1 + 1 + 25**2) / 9, 100 * ((36 - 9) / (100 - 1)) ** 2, 0], rel=0.005, abs=1e-6
    )


@pytest.mark.parametrize(
    "estimator",
    [
        tclust(2, eigenvalue_ratio=2),
        tclust(2, eigenvalue_ratio=1.01, restriction="determinant"),
        tclust(2, alpha=0, eigenvalue_ratio=1),
        *(mixture(**each) for each in SETTINGS.values()),
    ],
)
def test_the_compiled_fit_is_a_root_of_the_equations(estimator):
    fit, function = estimator.fit(ROWS), estimator.estimating_function(2).tuned_to(ROWS)
    theta = function.start(fit)
    psi, fitted = function.psi(ROWS, theta), named_parameters(fit) | fit.extras
    assert (np.abs(psi.mean(axis=0)) < 1e-4 * function.units(theta)).all()
    assert function.report(theta) == pytest.approx(
        {name: fitted[name] for name in function.report(theta)}, rel=1e-4
    )


@pytest.mark.parametrize("settings", SETTINGS)
def test_a_mixtures_jacobian_is_the_derivative_of_its_psi(settings):
    estimator, rows = mixture(**SETTINGS[settings]), ROWS[::3]
    function = estimator.estimating_function(2).tuned_to(ROWS)
    theta = function.start(estimator.fit(ROWS))
    units = function.units(theta)
    expected = differences(lambda at: function.psi(rows, at).sum(axis=0), theta, units)
    assert function.slope(rows, np.ones(len(rows)), theta) * units == pytest.approx(
        expected, rel=1e-3, abs=1e-3
    )


def test_tclusts_surface_terms_are_the_derivative_where_one_cluster_surrounds_another():
    data = TWO.replace(n=500, means=[[0, 0], [1.5, 0]], covariances=[[[0.1, 0], [0, 0.1]], [[4, 1], [1, 3]]])
    estimator, x = tclust(2, eigenvalue_ratio=20), data.draw(np.random.default_rng(0)).x
    function = estimator.estimating_function(2).tuned_to(x)
    theta = function.start(estimator.fit(x))
    units, rule = function.units(theta), robfw.Rule(2048)
    equations = Equations(function, data.population(), units)
    expected = (
        differences(lambda at: equations.moments(at, rule, jacobian=False).mean, theta, 1000 * units) / 1000
    )
    found = equations.moments(theta, rule, jacobian=True).jacobian * units
    assert found / units[:, None] == pytest.approx(expected / units[:, None], abs=0.005)


def test_simulation_agrees_where_tclusts_constraint_binds():
    factors = {"data": TWO.replace(n=1500), "contamination": WIDE, "estimator": tclust(2, eigenvalue_ratio=3)}
    found = compare(robfw.Combination(**factors), replicates=100)
    assert found.worst_z < 4.5 and found.typical_z < 1.5 and found.worst_mean < 0.4


def test_a_fit_under_a_binding_noise_cap_is_the_constrained_maximum():
    x, density, cap = ROWS[:, 1], 0.02, 0.05

    def densities(at):
        return np.exp(at[2]) * density, (1 - np.exp(at[2])) * stats.norm.pdf(x, at[0], at[1])

    best = optimize.minimize(
        lambda at: -np.log(sum(densities(at))).mean(),
        [0, 3, -4],
        constraints={"type": "ineq", "fun": lambda at: cap - np.mean(densities(at)[0] / sum(densities(at)))},
        tol=1e-12,
    )
    fit = mixture(noise="improper", noise_density=density, max_noise=cap).replace(k=1).fit(x)
    assert fit.objective == pytest.approx(-len(x) * best.fun, abs=1e-5)


def test_a_floor_that_does_not_bind_is_harmless_however_unlike_the_units():
    units, shape = np.array([1, 1e9, 1e-6]), np.full((3, 3), 0.5) + 0.5 * np.eye(3)
    data = normal(1, 1, 1).replace(covariances=[(shape * units * units[:, None]).tolist()])
    _, variance = limit(mixture(min_scale=1e-8).replace(k=1), data)
    assert [variance[f"center[0,{d}]"] for d in range(3)] / units**2 == pytest.approx(1, rel=1e-3)


def test_what_a_floor_and_a_fixed_share_hold_has_no_variance():
    spike = robfw.contamination("point_mass", at=1e100, fraction=0.2)
    estimand, variance = limit(mixture(min_scale=0.1), normal(1), spike)
    assert [estimand["scatter[1,0,0]"], estimand["weight[1]"]] == pytest.approx([0.01, 0.2])
    fixed = dict.fromkeys(["center[1,0]", "scatter[1,0,0]", "weight[0]", "weight[1]"], 0)
    assert variance == pytest.approx({"center[0,0]": 1 / 0.8, "scatter[0,0,0]": 2 / 0.8} | fixed, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "data", "scheme", "reason"),
    [
        (tclust(1, eigenvalue_ratio=4), normal(1, 4), CLEAN, "eigenvalue_ratio is on the edge"),
        (mixture(min_scale=2.0).replace(k=1), normal(4), CLEAN, "floor .* is on the edge"),
        (tclust(2), normal(1), CLEAN, "weight of a component is 0"),
        (tclust("bic"), normal(1), CLEAN, "chooses k"),
        (tclust(1, alpha="auto"), normal(1), CLEAN, "alpha is chosen"),
        (mixture(covariance="auto"), normal(1), CLEAN, "covariance is chosen"),
        (tclust(1), normal(1), robfw.contamination("point_mass", at=50, fraction=0.1), "alpha equals"),
        (
            mixture().replace(k=1),
            normal(1),
            robfw.contamination("point_mass", at=1e9, fraction=0.1),
            "swamps the clean rows",
        ),
    ],
)
def test_where_there_is_no_normal_limit_the_reason_is_given(estimator, data, scheme, reason):
    with pytest.raises(robfw.NotApplicable, match=reason):
        limit(estimator, data, scheme)


@pytest.mark.parametrize(
    ("estimator", "data"), [(tclust(2, eigenvalue_ratio=3), TWO), (robfw.estimator("median"), normal(1, 9))]
)
def test_the_sandwich_of_a_large_sample_nears_the_limit(estimator, data):
    x = data.replace(n=30_000).draw(np.random.default_rng(0)).x
    found, (_, variance) = uncertainty(estimator, x, method="sandwich"), limit(estimator, data)
    assert len(x) * found.standard_errors**2 == pytest.approx(
        [variance[name] for name in found.names], rel=0.12
    )
