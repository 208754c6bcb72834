"""The measure deletion_breakdown, and its place in the views."""

import itertools

import numpy as np
import pytest

import robfw
from robfw_builtin.problems.partitions import Similarity


def evaluate(data, estimator, **settings):
    trial = robfw.Combination(
        data=data, contamination=robfw.contamination("none"), estimator=estimator
    ).trial()
    return robfw.measure("deletion_breakdown", **settings).evaluate(trial), trial.sample


def test_a_cluster_dissolves_after_as_few_deletions_as_enumeration_finds():
    data, kmeans = (
        robfw.data_source("normal_quantiles", means=[0, 3.5], sizes=[7, 4]),
        robfw.estimator("kmeans", k=2),
    )
    result, sample = evaluate(data, kmeans, criterion="classification")
    labels = kmeans.fit(sample).labels

    def dissolves(rows):
        left = sample.delete(list(rows))
        return Similarity.of(labels, left.origin, kmeans.fit(left).labels).dissolved().any()

    fewest = next(
        size for size in range(1, 5) if any(map(dissolves, itertools.combinations(range(11), size)))
    )
    assert result.values["count"] == len(result.details["rows"]) == fewest < 4
    assert dissolves(result.details["rows"]) and result.values["lower_count"] is None


def test_a_small_cluster_goes_once_it_can_be_trimmed():
    data = robfw.data_source("normal_quantiles", means=[0, 30], sizes=[40, 12])
    result, _ = evaluate(data, robfw.estimator("trimmed_kmeans", k=2, alpha=0.15), criterion="classification")
    assert result.values["count"] <= 6 and min(result.details["rows"]) >= 40


def test_a_criterion_must_suit_the_estimator():
    data, kmeans = (
        robfw.data_source("normal_quantiles", means=[0, 9], sizes=[5, 5]),
        robfw.estimator("kmeans", k=2),
    )
    with pytest.raises(robfw.NotApplicable, match="classification"):
        evaluate(data, kmeans)
    with pytest.raises(robfw.NotApplicable, match="finds no clusters"):
        evaluate(data, robfw.estimator("mean"), criterion="classification")
    with pytest.raises(ValueError, match="no criterion 'signs'"):
        evaluate(data, kmeans, criterion="signs")


STUDY = """
replicates = 1
data = [{use = "linear_model", n = 20, slopes = [0.5, 0.1]}]
contamination = [{use = "none"}, {use = "vertical_outliers", count = 1, shift = 8}]
estimator = [{use = "least_squares"}, {use = "m_regression"}]
measure = [
    {use = "deletion_breakdown"},
    {use = "deletion_breakdown", label = "second", parameter = "slope[1]"},
]
"""


def test_the_view_keeps_each_parameter_and_contamination_apart(project):
    results = project.run(STUDY)
    view, sets = results.query("SELECT * FROM breakdown"), results.query("deletions")
    assert len(view) == len(sets) == 8 and set(view["mode"]) == {"delete"}
    exact = view[view.estimator == "least_squares"]
    assert (exact.lower_count == exact.min_count).all() and exact.min_count.nunique() > 1
    assert view[view.estimator == "m_regression"].lower_count.isna().all()
    assert np.array_equal(sets.deleted_rows.str.count(",") + 1, sets["count"])
