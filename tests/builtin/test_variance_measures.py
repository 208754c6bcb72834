"""The measures that refit samples, and the views, queries and figures on top of them."""

import json

import numpy as np
import pytest

import robfw
from robfw_builtin.hooks import robfw_figures
from support.fitting import trial_of
from support.project import Project

CLEAN = robfw.contamination("none")
TWO = robfw.data_source("normal", n=60, means=[[-4, 0], [4, 0]])


def simulated(estimator, data=TWO, contamination=CLEAN, replicates=40):
    combination = robfw.Combination(data=data, contamination=contamination, estimator=estimator)
    measure = robfw.measure("monte_carlo_variance")
    rows = [measure.collect(combination.trial(each)) for each in range(replicates)]
    return measure.combine(json.loads(json.dumps(rows, default=np.ndarray.tolist))), combination


class Halves(robfw.Estimator):
    """The means on each side of 0, in a random order, and now and then with a third centre."""

    name = "halves"
    third: float = 0.0

    def fit(self, x, rng):
        labels = (x[:, 0] > 0) ^ (rng.random() < 0.5)
        centers = [x[labels == j].mean(axis=0) for j in (0, 1)] + [x[0]] * (rng.random() < self.third)
        return robfw.Fit(labels=labels, centers=centers)


def test_the_simulated_covariance_is_numpys_once_labels_are_matched():
    found, combination = simulated(Halves(third=0.2))
    fits = [combination.trial(each).fit.centers for each in range(40)]
    left = np.array([each[each[:, 0].argmin()] for each in fits if len(each) == 2])
    assert found["other_k"] == 40 - len(left) > 0
    assert found["monte_carlo_mean[center[0,0]]"] == pytest.approx(left[:, 0].mean())
    assert found["monte_carlo[center[0,0]; center[0,1]]"] == pytest.approx(60 * np.cov(left.T)[0, 1])
    products = 60 * np.prod(left - left.mean(axis=0), axis=1)
    error = products.std(ddof=1) / np.sqrt(len(left))
    assert found["monte_carlo_se[center[0,0]; center[0,1]]"] == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("at", [[0, 200], [0, 1e100]])
def test_a_centre_midway_between_the_true_ones_has_one_number_in_simulation_and_theory(at):
    scheme = robfw.contamination("point_mass", at=at, count=3)
    found, combination = simulated(robfw.estimator("kmeans", k=2), contamination=scheme)
    theory = robfw.measure("asymptotic_variance").evaluate(combination)
    for name in ("center[0,1]", "center[1,1]"):
        assert found[f"monte_carlo_mean[{name}]"] == pytest.approx(theory[f"estimand[{name}]"], abs=0.1)
    assert theory["center_variance"] == pytest.approx((17 + 1) * 63 / 60, rel=1e-3)
    assert found["center_variance"] == pytest.approx(18.9, abs=3 * found["center_variance_se"])
    assert found["center_variance_se"] < 6


def test_the_means_sensitivity_curve_is_the_distance_from_it():
    trial = trial_of(TWO, CLEAN, robfw.estimator("kmeans", k=1))
    found = robfw.measure("sensitivity_curve", between=[[0, -3], [0, 9]], points=4).evaluate(trial)
    offsets = found.details["at"] - trial.sample.x.mean(axis=0)
    assert found.details["position"].tolist() == [-3, 1, 5, 9]
    np.testing.assert_allclose(found.details["curves"]["center[0,1]"].astype(float), offsets[:, 1])
    assert found.values["gross_error_sensitivity"] == pytest.approx(np.linalg.norm(offsets[-1]))


def test_a_sensitivity_curve_follows_its_cluster_when_labels_switch():
    trial = trial_of(TWO, CLEAN, Halves())
    curves = (
        robfw.measure("sensitivity_curve", between=[[1, 0], [9, 0]], points=9)
        .evaluate(trial)
        .details["curves"]
    )
    right = trial.sample.x[trial.sample.x[:, 0] > 0, 0]
    assert curves["center[0,0]"].tolist() == [0] * 9
    assert curves["center[1,0]"].tolist() == pytest.approx(
        61 * (np.arange(1, 10) - right.mean()) / (len(right) + 1)
    )


@pytest.mark.parametrize(
    ("settings", "cause"), [({"at": [1], "points": 5}, "Keep one"), ({"between": [1, 1]}, "different ends")]
)
def test_a_faulty_grid_is_refused(settings, cause):
    with pytest.raises(robfw.InputError, match=cause):
        robfw.measure("influence", **settings)


STUDY = """
    replicates = 4
    data = [{use = "normal", n = 40, means = [0]}]
    contamination = [{use = "none"}, {use = "point_mass", label = "mass", at = 10, fraction = 0.2}]
    estimator = [
        {use = "kmeans", label = "mean", k = 1, effort = 0.05},
        {use = "trimmed_kmeans", label = "half", k = 1, alpha = 0.5, effort = 0.05},
        {use = "sklearn", estimator = "sklearn.mixture.GaussianMixture", k = 1},
    ]
    measure = [
        {use = "asymptotic_variance"},
        {use = "asymptotic_variance", label = "again", tolerance = 0.05},
        {use = "monte_carlo_variance"},
        {use = "influence", between = [-3, 3], points = 13},
        {use = "sensitivity_curve", at = [-3, 3]},
        {use = "tolerance_coverage"},
        {use = "breakdown_point"},
        {use = "estimates"},
    ]
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("study"))
    assert project.run(STUDY).failed == 0
    return project


def named(study, query, *keys):
    """A named query's rows, by contamination, estimator and these further columns."""
    rows = robfw.Results(study.store).query(query).to_dict("records")
    return {tuple(row[key] for key in ("contamination", "estimator", *keys)): row for row in rows}


def test_the_view_has_each_pair_in_both_orders_or_a_reason(study):
    view = (
        robfw.Results(study.store)
        .query("select * from variances")
        .set_index(["contamination", "estimator", "parameter", "other"])
    )
    assert view.index.is_unique and (view["replicates"] == 4).all() and (view["failed"] == 0).all()
    half = view.loc["none"].loc["half"]
    assert half.loc[("center[0,0]", "center[0,0]"), "asymptotic"] == pytest.approx(14.0201, abs=1e-3)
    one, other = half.loc[("center[0,0]", "radius")], half.loc[("radius", "center[0,0]")]
    assert (one["monte_carlo"], one["asymptotic"]) == (other["monte_carlo"], other["asymptotic"])
    assert (one["estimand"], other["estimand"]) == pytest.approx((0, 0.6745), abs=1e-4)
    without = view.loc["none"].loc["sklearn"]
    assert without["asymptotic"].isna().all() and without["reason"].str.contains("estimating function").all()


def test_the_bias_query_has_the_shift_of_the_mean(study):
    bias = named(study, "bias", "parameter")["mass", "mean", "center[0,0]"]
    assert (bias["bias"], bias["contamination_bias"]) == pytest.approx((2, 2), abs=1e-4)
    ((mean, mcse),) = study.rows(
        "select mean, mcse from summary where (contamination, estimator, quantity) = (?, ?, ?)",
        *("mass", "mean", "center[0,0]"),
    )
    assert (bias["monte_carlo_bias"], bias["mcse"]) == pytest.approx((mean, mcse))


def test_a_fixed_share_of_bad_rows_adds_no_variance_to_the_mean(study):
    assert named(study, "variances", "parameter")["mass", "mean", "center[0,0]"][
        "asymptotic"
    ] == pytest.approx(0.8, rel=1e-4)


def test_the_efficiency_queries_agree_with_the_limit_laws(study):
    efficiency = named(study, "efficiency")
    assert efficiency["none", "half"]["efficiency"] == pytest.approx(1 / 14.0201, rel=1e-4)
    assert efficiency["mass", "mean"]["squared_bias"] == pytest.approx(4, rel=1e-4)
    pairs = named(study, "relative_efficiency", "baseline")
    assert pairs["none", "mean", "half"]["efficiency"] == pytest.approx(14.0201, rel=1e-4)
    assert (
        named(study, "efficiency_breakdown")["none", "half"]["efficiency"]
        == efficiency["none", "half"]["efficiency"]
    )


def test_the_curves_query_has_the_means_straight_line(study):
    curves = named(study, "curves", "measure", "parameter", "position")
    assert curves["none", "mean", "influence", "center[0,0]", 3]["value"] == pytest.approx(3, rel=1e-4)
    assert curves["none", "mean", "sensitivity_curve", "center[0,0]", 3]["replicates"] == 4


def test_the_figures_draw_the_stored_numbers(study):
    results, efficiency, drawn = robfw.Results(study.store), named(study, "efficiency"), {}
    for name, draw in robfw_figures().items():
        levels = {"contamination": ["mass", "none"], "estimator": ["mean", "half", "sklearn"]}
        styles = {each: {"color": "black", "marker": "o", "linestyle": "-"} for each in levels["estimator"]}
        draw(canvas := robfw.Canvas("study", results.query, levels, styles))
        drawn[name] = [axes for each in canvas.drawings for axes in each.figure.axes]
    assert [len(drawn[name]) for name in ("variances", "efficiency", "influence", "zones")] == [2, 2, 4, 6]
    assert max(drawn["variances"][1].lines[-1].get_xdata()) == pytest.approx(
        efficiency["none", "half"]["asymptotic"]
    )
    (line,) = [
        each
        for each in drawn["influence"][2].lines
        if each.get_label() == "mean" and len(each.get_xdata()) > 2
    ]
    np.testing.assert_allclose(line.get_ydata(), line.get_xdata(), atol=1e-3)


def test_a_variance_lost_to_rounding_is_no_number_and_no_rival(project):
    project.run(
        """
        replicates = 8
        data = [{use = "normal", n = 40}]
        contamination = [{use = "outliers", count = 2}]
        estimator = [{use = "kmeans", k = 1}, {use = "trimmed_kmeans", k = 1, alpha = 0.1}]
        measure = [{use = "monte_carlo_variance"}]
        """
    )
    assert project.rows("select estimator from failures where message like '%rounding hides%'") == [
        ("kmeans",)
    ]
    sql = "select estimator, monte_carlo_efficiency from efficiencies where monte_carlo is not null"
    assert project.rows(sql) == [("trimmed_kmeans", 1)]
