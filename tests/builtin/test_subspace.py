"""Principal components and their problem, against SciPy, scikit-learn and Anderson's variances."""

import math

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

import robfw
from support.fitting import trial_of

NONE, OUTLIERS = robfw.contamination("none"), robfw.contamination("outliers")
AXIS, PLANE = robfw.estimator("pca"), robfw.estimator("pca", components=2)
SUBSPACE, WINE = robfw.problem_of(AXIS), load_wine().data
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]


def normal(*eigenvalues, n=50):
    covariance = TURN * eigenvalues @ TURN.T
    return robfw.data_source("normal", n=n, means=[[5] * 4], covariances=(covariance + covariance.T) / 2)


class Rewritten(robfw.Estimator):
    """The same plane, in a random basis that is not even orthonormal."""

    name = "rewritten"
    problem = "subspace"

    def fit(self, x, rng):
        return robfw.Fit(parameters={"basis": rng.normal(size=(2, 2)) @ PLANE.fit(x).parameters["basis"]})


class OfCorrelations(robfw.Estimator):
    name = "of_correlations"
    problem = "subspace"

    def fit(self, x, rng):
        return robfw.Fit(parameters={"basis": np.linalg.eigh(np.corrcoef(x.T))[1][:, -1]})


@pytest.mark.parametrize("x", [WINE, WINE[:6], WINE + 1e9, WINE * 1e-9], ids=["tall", "wide", "far", "small"])
def test_the_fit_is_that_of_scikit_learn(x):
    found, expected = AXIS.replace(components=5).fit(x).parameters, PCA(5, svd_solver="full").fit(x)
    np.testing.assert_allclose(found["basis"], expected.components_, atol=1e-6)
    np.testing.assert_allclose(found["eigenvalues"], expected.explained_variance_, rtol=1e-6)


@pytest.mark.parametrize("count", [1, 7])
def test_a_gross_outlier_leaves_the_second_axis_where_a_far_one_does(count):
    x = WINE[:, :4]
    far, gross = (np.vstack([x, np.tile(size * TURN[0], (count, 1))]) for size in (1e8, 1e100))
    expected = PCA(2, svd_solver="full").fit(far)
    np.testing.assert_allclose(PLANE.fit(gross).parameters["basis"], expected.components_, atol=1e-5)
    assert PLANE.fit(gross).parameters["eigenvalues"][1] == pytest.approx(
        expected.explained_variance_[1], 1e-4
    )


def test_columns_of_very_different_sizes_are_the_axes_in_order():
    x = np.random.default_rng(0).normal(size=(50, 5))
    one_far = np.vstack([x, 1e150 * np.eye(5)[0]])
    np.testing.assert_allclose(
        PLANE.replace(components=1).fit(one_far).parameters["basis"], np.eye(1, 5), atol=1e-12
    )
    found = PLANE.fit(x[:, :3] * [1e-60, 1e60, 1e90]).parameters
    np.testing.assert_allclose(found["basis"], np.eye(3)[:0:-1], atol=1e-12)
    variances = np.diag(np.linalg.cholesky(np.cov(x[:, 2:0:-1].T))) ** 2
    np.testing.assert_allclose(found["eigenvalues"], variances * [1e180, 1e120])


def test_the_discrepancy_is_the_greatest_principal_angle():
    for one, other in np.random.default_rng(0).normal(size=(5, 2, 3, 7)):
        found = SUBSPACE.discrepancy({"basis": one}, {"basis": other})
        assert found == pytest.approx(subspace_angles(one.T, other.T).max())
    assert SUBSPACE.discrepancy({"basis": np.array([-1, 1e-12])}, {"basis": np.eye(1, 2)}) == pytest.approx(
        1e-12
    )


@pytest.mark.parametrize("measure", ["accuracy", "estimates"])
def test_signs_and_rotations_of_a_basis_are_no_error(measure):
    data = normal(9, 9, 1, 1)
    found, expected = (
        robfw.measure(measure).evaluate(trial_of(data, NONE, each, 1)) for each in (Rewritten(), PLANE)
    )
    for name in {"accuracy": ["discrepancy", "basis_squared_error"], "estimates": []}[measure]:
        assert found[name] == pytest.approx(expected[name]) and 0 < found[name] < 0.2
    if measure == "estimates":
        assert found["basis[1,2]"] == pytest.approx(expected["basis[1,2]"])


def test_no_truth_is_claimed_for_a_subspace_that_the_population_leaves_open():
    trial = trial_of(normal(9, 9, 1, 1), NONE, AXIS)
    with pytest.raises(robfw.NotApplicable, match="true values"):
        robfw.measure("accuracy").evaluate(trial)
    with pytest.raises(robfw.NotApplicable, match=r"not unique|singular"):
        robfw.measure("asymptotic_variance").evaluate(trial.combination)


@pytest.mark.parametrize(("estimator", "values"), [(AXIS, (5, 2, 1, 0.5)), (PLANE, (4, 4, 2, 1))])
def test_the_asymptotic_variance_is_andersons(estimator, values):
    k = estimator.components
    found = robfw.measure("asymptotic_variance").evaluate(
        trial_of(normal(*values), NONE, estimator).combination
    )
    expected = sum(a * b / (a - b) ** 2 for a in values[:k] for b in values[k:])
    assert found["basis_variance"] == pytest.approx(expected, rel=0.002)
    assert found["estimand[basis[0,1]]"] == pytest.approx(found["truth[basis[0,1]]"], abs=1e-4)


def test_the_influence_is_critchleys():
    trial = trial_of(robfw.data_source("spiked_model", n=50, columns=2), NONE, AXIS)
    found = robfw.measure("influence").evaluate(trial.combination)
    expected = found.details["at"].prod(axis=1) / (4 - 1)
    np.testing.assert_allclose(found.details["curves"]["basis[0,1]"].astype(float), expected, atol=0.01)
    assert expected.max() > 5 and found.values["gross_error_sensitivity"] == math.inf


@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize("estimator", [AXIS, PLANE, OfCorrelations()], ids=repr)
def test_one_row_turns_a_classical_subspace_by_a_right_angle(estimator, mode):
    trial = trial_of(normal(9, 4, 1, 1), OUTLIERS.replace(mode=mode), estimator)
    found = robfw.measure("breakdown_point").evaluate(trial)
    spoilt = trial.with_contamination(trial.contamination.replace(**found.details["settings"]))
    bases = (np.atleast_2d(each.parameters["basis"]).T for each in (spoilt.fit, trial.clean_fit))
    assert found.values["count"] == 1 and subspace_angles(*bases).max() > 1.56


def test_orthogonal_outliers_swap_the_axes_once_they_outweigh_the_gap():
    scheme = robfw.contamination("orthogonal_outliers", distance=8, layout="together")
    trial = trial_of(robfw.data_source("spiked_model", n=400), scheme, AXIS)
    first, second, _ = np.linalg.eigvalsh(np.cov(trial.clean.x.T))[::-1]
    count = robfw.measure("breakdown_point").evaluate(trial).values["count"]
    assert count == pytest.approx(400 * (first - second) / (64 - first + second), rel=0.15)


def test_a_users_own_pca_and_subspace_take_precedence_over_the_built_ins(project):
    plugins = """
        import robfw

        class Own(robfw.Problem):
            name = "subspace"

            def of_interest(self, parameters):
                return ["axis"]

            def discrepancy(self, parameters, reference):
                return 7.0

            def example_sample(self, columns):
                return robfw.Sample(x=[1, 2], parameters={"axis": 1})

        class Pca(robfw.Estimator):
            name = "pca"
            problem = Own()

            def fit(self, x, rng):
                return robfw.Fit(parameters={"axis": x[0]})

        @robfw.hookimpl
        def robfw_estimators():
            return [Pca]
    """
    project.write("mine.py", plugins)
    project.run("""
        plugins = ["mine.py"]
        replicates = 1
        data = [{use = "spiked_model", n = 9}]
        estimator = [{use = "pca"}]
        measure = [{use = "displacement"}]
    """)
    assert (7.0,) in project.rows("select value from results")
