import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import robfw
from adversary import bic_lead_of_one_component
from brackets import random_bracket
from robfw_builtin.measures.backdrop import Backdrop
from robfw_builtin.measures.breakdown.figures import _draw_points
from robfw_builtin.measures.sketch import sketch
from support.fitting import trial_of

NONE = robfw.contamination("none")
BIC = robfw.estimator("mixture", min_scale=0.025, effort=0.1)


class Linkage(robfw.Estimator):
    """Single linkage in one column, cut at gaps of more than 1. It gives labels only."""

    name = "linkage"

    def fit(self, x, rng):
        order = np.argsort(x[:, 0])
        labels = np.empty(len(x), dtype=int)
        labels[order] = np.append(0, np.cumsum(np.diff(x[order, 0]) > 1))
        return robfw.Fit(labels=labels)


class Careless(robfw.Estimator):
    """Its optimum always has the two clean clusters, but its short search misses it once a row is added."""

    name = "careless"
    miss: float
    can_do_better: bool = False

    def fit(self, x, rng):
        missed = len(x) > 50 and rng.random() < self.miss
        return robfw.Fit(labels=(x[:, 0] > 2.5) & (not missed))

    def more_thorough(self):
        return self.replace(miss=0) if self.can_do_better else None


def worst_case(data, estimator, **settings):
    return robfw.measure("worst_case_breakdown", **settings).evaluate(trial_of(data, NONE, estimator))


def test_it_beats_the_paper_with_a_witness_that_brute_force_confirms(data_a):
    """The paper needs 13. benchmarks/adversary.py has its other data, and more seeds."""
    result = worst_case(data_a, BIC, budget=500)
    assert result.values["count"] == len(result.details["witness"]) <= 7
    x = np.append(data_a.draw(None).x, result.details["witness"])
    assert bic_lead_of_one_component(x, 0.025, starts=200, most=3) > 0


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 6, 8, 21])
def test_it_lies_between_the_lower_bound_and_the_standard_schemes(seed):
    bracket = random_bracket(seed, budget=25, max_count=10)
    assert (
        bracket.lower
        <= bracket.adversary
        <= min(bracket.standard, np.inf if bracket.upper > 10 else bracket.upper)
    )


def test_from_labels_alone_it_finds_the_shortest_bridge():
    data = robfw.data_source("normal_quantiles", means=[0, 6.9], sizes=25)
    gap = np.diff(data.draw(None).x[:, 0]).max()
    result = worst_case(data, Linkage(), criterion="classification", budget=600)
    assert result.values["count"] == np.ceil(gap) - 1 < result.details["standard_count"]


@pytest.mark.parametrize("estimator", [Careless(miss=1, can_do_better=True), Careless(miss=0.2)])
def test_an_optimisers_slip_is_no_witness(data_a, estimator):
    result = worst_case(data_a, estimator, criterion="classification", budget=50, max_count=3)
    assert result.values == {"count": None, "point": None, "censored": 1}


def test_each_cluster_can_be_attacked_on_its_own():
    data = robfw.data_source("normal_quantiles", means=[0, 6, 12.5], sizes=[40, 10, 6])
    gaps = np.sort(np.diff(data.draw(None).x[:, 0]))[-2:]
    assert np.ceil(gaps).tolist() == [3, 5]
    # A cluster dissolves only when it is joined to one that is at least as large, so the first never can.
    values = worst_case(
        data, Linkage(), criterion="classification", cluster="each", budget=900, max_count=12
    ).values
    assert [values[f"count[{j}]"] for j in range(3)] == [None, 2, 4]
    assert values["count"] == 2


STUDY = """
    replicates = 1
    data = [{{use = "normal_quantiles", means = [0, 8], sizes = 12}}]
    contamination = [{}]
    estimator = [{{use = "mixture", k = 2, noise = "improper", effort = 0.1}}]
    measure = [{{use = "breakdown_point"}}, {}]
"""


def test_a_stored_witness_replays_and_the_view_brackets_it(project, command):
    project.run(
        STUDY.format(
            '{use = "outliers", vary.mode = ["add", "replace"]}',
            '{use = "worst_case_breakdown", budget = 40}, {use = "breakdown_bound"}',
        )
    )
    added, replaced = project.rows(
        """SELECT lower_count, adversary_count, min_count FROM breakdown
        WHERE measure = 'breakdown_point' ORDER BY contamination"""
    )
    assert 1 < added[0] <= added[1] <= added[2]
    assert replaced[0] is None and replaced[1] <= replaced[2]

    stored = json.loads(command("query", "witnesses", "--format", "json")[1])
    modes = [
        f', mode = "replace", rows = {rows}' if (rows := each["replaced_rows"]) else "" for each in stored
    ]
    tables = (
        f'{{use = "points", label = "{"replace" if mode else "add"}", at = {each["witness"]}{mode}}}'
        for each, mode in zip(stored, modes, strict=True)
    )
    project.run(STUDY.format(", ".join(tables), ""))
    assert project.rows("SELECT min_count FROM breakdown ORDER BY mode") == [(added[1],), (replaced[1],)]


def test_the_view_keeps_each_question_apart(project):
    project.run("""
        replicates = 2
        data = [{use = "normal_quantiles", means = [0, 9, 18], sizes = [12, 10, 8]}]
        contamination = [{use = "outliers"}]
        estimator = [{use = "trimmed_kmeans", k = 3, alpha = 0.1}]
        measure = [
            {use = "breakdown_point", vary.components = [1, 2], criterion = "classification"},
            {use = "breakdown_bound", vary.components = [1, 2], criterion = "classification"},
            {use = "breakdown_point", label = "one", criterion = "classification", cluster = 1},
            {use = "breakdown_point", label = "other"},
        ]
    """)
    assert project.rows(
        """SELECT criterion, components, cluster, upper_count, min_count FROM breakdown
        WHERE measure_label <> 'breakdown_bound' ORDER BY measure"""
    ) == [
        ("classification", 1, None, 4, 4),
        ("classification", 2, None, 5, 5),
        ("classification", 1, 1, None, 5),
        ("parameter", 1, None, None, 4),
    ]


def test_merging_breaks_the_larger_cluster_too_and_every_witness_counts_for_every_cluster():
    data = robfw.data_source("normal_quantiles", means=[0, 6, 12.5], sizes=[40, 10, 6])  # gaps of 3 and 5
    values = worst_case(data, Linkage(), criterion="merging", cluster="each", budget=900).values
    assert [values[f"count[{j}]"] for j in range(3)] == [2, 2, 4]
    for seed in range(3):  # however little is found, one set merges two clusters
        trial = trial_of(data, NONE, Linkage()).combination.trial(seed)
        measure = robfw.measure(
            "worst_case_breakdown", criterion="classification_or_merging", cluster="each", budget=8, scan=0
        )
        values = measure.evaluate(trial).values
        counts = sorted(values[f"count[{j}]"] or 99 for j in range(3))
        assert counts[0] == counts[1] < 99


@pytest.mark.parametrize("scan", [0, 5])
def test_points_within_range_stay_there_and_need_to_be_more(scan):
    data = robfw.data_source("normal_quantiles", means=[0, 5, 30], sizes=20)
    x, kmeans = data.draw(None).x, robfw.estimator("kmeans", k=3)
    settings = {"criterion": "merging", "budget": 30, "scan": scan}
    inside = worst_case(data, kmeans, within_range=True, **settings).details["witness"]
    assert x.min() <= inside.min() and inside.max() <= x.max()
    assert len(set(kmeans.fit(np.vstack([x, inside])).labels[:40])) == 1
    assert worst_case(data, kmeans, **settings).values["count"] == 1 < len(inside)


def test_a_witness_that_is_far_off_in_an_unseen_column_is_drawn_as_such():
    data = robfw.data_source("normal", n=60, means=[[0, 0, 0], [9, 9, 0]])
    sample, axes = data.draw(np.random.default_rng(0)), Figure().add_subplot()
    backdrop = Backdrop.of(sketch(data, sample.x, sample.labels))
    _draw_points(axes, backdrop, [[4, 4, 1e100], [5, 5, 0]], "red")
    assert [line.get_marker() for line in axes.lines] == ["D", "o"]
    assert [each.get_text() for each in axes.texts] == ["at column 2 = 1e+100", ""]
