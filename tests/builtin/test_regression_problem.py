"""The problem `regression`, and the linear model."""

import numpy as np
import pytest
from scipy import stats

import robfw
import robfw.testing
from robfw_builtin.theory.nodes import nodes
from support.fitting import trial_of

MODEL = {"intercept": 3, "slopes": [2, -1], "scale": 0.5}
SOURCE = robfw.data_source("linear_model", n=30, **MODEL)


@pytest.mark.parametrize("df", [None, 7])
def test_the_linear_model_its_density_and_its_nodes_agree(df):
    source = robfw.data_source("linear_model", n=4000, df=df, **MODEL)
    law = stats.norm(scale=0.5) if df is None else stats.t(df, scale=0.5)
    sample, [part] = source.draw(np.random.default_rng(0)), source.population().parts
    errors = sample.x @ [-2, 1, 1] - 3
    assert stats.kstest(errors, law.cdf).pvalue > 0.01
    assert {name: each.tolist() for name, each in sample.parameters.items()} == {
        "intercept": 3,
        "slope": [2, -1],
        "scale": 0.5,
    }
    density = law.logpdf(errors) + stats.norm.logpdf(sample.x[:, :2]).sum(axis=1)
    assert np.ptp(part.log_density(sample.x) - density) < 1e-9
    points, weights = nodes(part, 4096, 0)
    standard = np.column_stack([points[:, :2], points @ [-2, 1, 1] - 3])
    third_of_random_error = 4096**-0.5 / 3
    moments = standard.T * weights @ standard
    np.testing.assert_allclose(moments, np.diag([1, 1, law.var()]), atol=third_of_random_error)


class Plane(robfw.Estimator):
    """Least squares, with a ridge penalty or a fault if asked for."""

    name = "plane"
    problem = "regression"
    penalty: float = 0
    centres: bool = True

    def fit(self, x, rng):
        mean = x.mean(axis=0)
        offsets = x - mean if self.centres else x
        sizes = np.abs(offsets[:, :-1]).max(axis=0).clip(min=1e-300)
        design = np.vstack([offsets[:, :-1], self.penalty * np.eye(len(sizes))]) / sizes
        slopes = np.linalg.lstsq(design, np.append(offsets[:, -1], 0 * sizes))[0] / sizes
        return robfw.Fit(parameters={"intercept": mean[-1] - mean[:-1] @ slopes, "slope": slopes})


@pytest.mark.parametrize(
    ("estimator", "faults"),
    [
        (Plane(), {}),
        (
            Plane(penalty=3),
            dict.fromkeys(["scaled by 1e-9", "regression equivariance", "affine equivariance"], "noted"),
        ),
        (Plane(centres=False), {"shifted by 1e9": "failed"}),
    ],
)
def test_the_checks_tell_which_equivariance_is_lacking(estimator, faults):
    verdicts = (check.verdict() for check in robfw.testing.checks_of(estimator))
    assert {each.check: each.status for each in verdicts if each.status != "passed"} == faults


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1e9, 1], [1e7, 1e7, 1e-7]])
@pytest.mark.parametrize(
    ("change", "cause"),
    [([1e4, 1e4, 1e4], None), ([1e8, 0, 0], "the intercept exploded"), ([0, 0, 1e8], "a slope exploded")],
)
def test_any_coefficient_can_explode_whatever_the_units(units, change, cause):
    clean = robfw.Sample(x=SOURCE.draw(np.random.default_rng(0)).x * units)
    before = Plane().fit(clean.x)
    lift, *tilt = units[-1] * np.array(change) / [1, *units[:2]]
    after = {"intercept": before.parameters["intercept"] + lift, "slope": before.parameters["slope"] + tilt}
    rule = robfw.problem_of(Plane()).criteria()["parameter"](clean, before)
    assert rule.cause(clean, robfw.Fit(parameters=after)) == cause


@pytest.mark.parametrize(
    ("scheme", "resisted"), [("outliers", False), ("leverage_points", False), ("vertical_outliers", True)]
)
def test_one_point_breaks_least_squares_and_an_m_estimate_only_with_leverage(scheme, resisted):
    def count(estimator):
        trial = trial_of(SOURCE, robfw.contamination(scheme), robfw.estimator(estimator))
        return robfw.measure("breakdown_point", max_count=2).evaluate(trial).values["count"]

    assert (count("least_squares"), count("m_regression")) == (1, None if resisted else 1)


def test_the_influence_of_a_redescending_fit_is_unbounded_along_its_own_hyperplane():
    combination = robfw.Combination(
        data=robfw.data_source("linear_model", n=50, slopes=[300], scale=0.1),
        contamination=robfw.contamination("none"),
        estimator=robfw.estimator("m_regression", loss="biweight", scale=0.1),
    )
    result = robfw.measure("influence").evaluate(combination)
    curve = np.array(result.details["curves"]["slope[0]"], dtype=float)
    assert result.values["gross_error_sensitivity"] == np.inf
    assert curve[0] == curve[-1] == 0 and np.count_nonzero(curve) > len(curve) / 2


def test_a_study_of_slopes_says_so_and_leaves_nuisance_parameters_out(project, command):
    study = """
        replicates = 5
        data = [{use = "linear_model", n = 30}]
        estimator = [{use = "lts"}]
        measure = [{use = "monte_carlo_variance"}, {use = "tolerance_coverage"}]
    """
    _, output, messages = command("run", str(project.write("study.toml", study)), "--jobs=1")
    assert "slope_variance" in output and "center" not in output
    assert "the problem regression has none" in messages
    assert project.rows("select distinct parameter, truth from variances order by 1") == [
        ("intercept", 0),
        ("scale", 1),
        ("slope[0]", 1),
    ]
