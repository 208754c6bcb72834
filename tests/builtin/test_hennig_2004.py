"""The experiment files for Hennig (2004), against figures recomputed independently of robfw."""

import json
import math

import pytest

import robfw
from robfw_builtin.estimators.model_based.mixture.bounds import bic_margin, improper_noise_guarantee
from support.hennig import IMPROPER, A
from support.project import ROOT, Project


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("paper"))
    for file in (ROOT / "experiments").glob("hennig_2004*.toml"):
        assert robfw.run(file, project.store, jobs=1, quiet=True).failed == 0
    return project


def value(paper, example, quantity, **levels):
    where = "".join(f" AND {factor} = ?" for factor in levels)
    sql = f"SELECT DISTINCT value FROM results WHERE experiment = ? AND quantity = ?{where}"
    [(found,)] = paper.rows(sql, f"hennig_2004_{example}", quantity, *levels.values())
    return found


@pytest.mark.parametrize(
    ("estimator", "log_likelihood", "threshold"),
    [
        ("normal", -99.6446, 15.13),
        ("t3", -102.2476, 791.4),
        ("t1", -108.3111, 3.786e6),
        ("range_noise", -99.3463, 3.319e7),
    ],
)
def test_example_4_8(paper, estimator, log_likelihood, threshold):
    assert round(value(paper, "fits", "objective", data="A", estimator=estimator), 4) == log_likelihood
    assert value(paper, "fixed_k", "threshold", estimator=estimator) == pytest.approx(threshold, rel=5e-4)


@pytest.mark.parametrize(
    ("data", "at", "one_component", "lower", "count"),
    [("A", 50, -119.7322, 2, 3), ("B", 500, -177.0133, 8, 11)],
)
def test_example_4_12(paper, data, at, one_component, lower, count):
    assert round(value(paper, "fits", "objective", data=data, estimator="improper_noise"), 4) == one_component
    assert value(paper, "improper_noise", "lower", data=data) == lower / (50 + lower)
    assert value(paper, "improper_noise", "count", data=data, contamination=f"point_mass(at={at})") == count
    assert value(paper, "improper_noise", "censored", data=data, contamination="spread_outliers") == 1


def test_the_right_side_of_4_9():
    mixture = robfw.estimator("mixture", k=2, min_scale=0.025, **IMPROPER)
    sides = [improper_noise_guarantee(mixture, A[:, None], mixture.fit(A), g) for g in (1, 2)]
    assert sides == pytest.approx([-111.679, -122.347], abs=5e-4)


def test_the_difference_in_4_11():
    maxima = {k: robfw.estimator("mixture", k=k, min_scale=0.025).fit(A).objective for k in (1, 2)}
    assert [bic_margin(maxima, 1, 50, g) for g in (1, 2)] == pytest.approx([3.370, -7.557], abs=5e-4)


@pytest.mark.parametrize(
    ("data", "estimator", "lower"),
    [
        ("A", "normal", 2),
        ("B", "normal", 12),
        ("far(variances=1e-06)", "normal", 58),
        ("far(variances=0.001)", "normal", 56),
        ("A", "t1", 3),
        ("B", "t1", 13),
    ],
)
def test_the_lower_bounds_of_example_4_14(paper, data, estimator, lower):
    assert value(paper, "bic", "lower_count", data=data, estimator=estimator) == lower


def test_the_inliers_and_outliers_of_example_4_14(paper):
    assert value(paper, "bic", "count", estimator="normal") == 13
    assert [value(paper, "bic", "k", estimator=each) for each in ("normal", "t1")] == [1, 3]
    assert round(value(paper, "bic", "upper_count", data="A", estimator="normal"), -2) == 654_500


def test_example_4_17(paper):
    estimators = "normal", "t1", "range_noise"
    ks = [value(paper, "small_cluster", "k", contamination="none", estimator=each) for each in estimators]
    assert ks == [2, 1, 1]
    assert value(paper, "small_cluster", "count", contamination="inliers") == 12
    assert value(paper, "small_cluster", "lower_count") == 2


def test_remark_4_18(paper):
    def copies(quantity, **levels):
        return value(paper, "small_cluster", quantity, contamination="copies", **levels)

    assert (copies("k"), copies("min_gamma"), round(copies("objective"), 4)) == (5, 4 / 7, -78.1381)
    assert copies("count", measure="breakdown_point(criterion=classification)") == 6
    assert copies("censored", measure="breakdown_point(criterion=parameter)") == 1


def test_appendix_a_1(paper):
    floor, density = (
        value(paper, "fits", each, data="A", estimator="calibrated")
        for each in ("min_scale", "noise_density")
    )
    assert (round(floor / 5, 5), round(density, 6)) == (0.00499, 0.011689)


def test_the_named_queries_show_the_figures(paper, command):
    def named(query):
        status, output, _ = command("query", query, "--store", str(paper.store), "--format", "json")
        assert status == 0
        return json.loads(output)

    [b] = [row for row in named("brackets") if (row["data"], row["estimator"]) == ("B", "improper_noise")]
    assert (b["lower_count"], b["scheme_count"], b["best_scheme"]) == (8, 11, "point_mass(at=500)")
    assert [math.floor(math.log10(row["threshold"])) for row in named("thresholds")] == [1, 7, 6, 2]
    assert {"Theorem 4.4", "Remark 4.6", "Theorem 4.11", "Theorem 4.13"} < {
        row["theorem"] for row in named("theorems")
    }
