import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robfw
from robfw_builtin.problems.partitions import Similarity
from support.fitting import trial_of
from support.oracles import least_misclassification, pair_counting_rand

CLEAN = robfw.contamination("none")
labellings = st.integers(2, 14).flatmap(
    lambda n: st.tuples(*[st.lists(st.integers(-1, 3), min_size=n, max_size=n)] * 2)
)


class Given(robfw.DataSource):
    name = "given"
    labels: list[int] | None = None
    centers: list[float] | None = None

    def draw(self, rng):
        return robfw.Sample(x=np.arange(len(self.labels or "xx")), labels=self.labels, centers=self.centers)


class Answer(robfw.Estimator):
    name = "answer"
    labels: list[int]
    centers: list[float] | None = None

    def fit(self, x, rng):
        return robfw.Fit(labels=self.labels, centers=self.centers)


class Shuffled(robfw.Estimator):
    """k-means, with its clusters in a random order."""

    name = "shuffled"
    k: int

    def fit(self, x, rng):
        fit, order = robfw.estimator("kmeans", k=self.k).fit(x), rng.permutation(self.k)
        return robfw.Fit(labels=np.argsort(order)[fit.labels], centers=fit.centers[order])


class Unlabelled(robfw.DataSource):
    name = "unlabelled"

    def draw(self, rng):
        return robfw.Sample(x=rng.normal(size=(80, 2)) + np.tile([[0, -6], [0, 6]], (40, 1)))


def evaluate(name, *plugins):
    return robfw.measure(name).evaluate(trial_of(*plugins))


@given(labellings)
def test_accuracy_equals_brute_force(pair):
    truth, labels = pair
    values = evaluate("accuracy", Given(labels=truth), CLEAN, Answer(labels=labels))
    assert values["adjusted_rand"] == pytest.approx(pair_counting_rand(truth, labels))
    assert values["misclassification"] == pytest.approx(least_misclassification(truth, labels))


def test_accuracy_of_a_worked_example():
    truth, labels = [0, 0, 0, 1, 1, 1, -1, -1], [1, 1, -1, 0, 0, 1, -1, 0]
    values = evaluate(
        "accuracy", Given(labels=truth, centers=[0, 5]), CLEAN, Answer(labels=labels, centers=[7, 1])
    )
    del values["adjusted_rand"]
    assert values == {
        "misclassification": 3 / 8,
        "misclassification_kept": 1 / 5,
        "clean_trimmed": 1 / 6,
        "outlier_precision": 1 / 2,
        "outlier_recall": 1 / 2,
        "center_squared_error": 5,
    }


def test_accuracy_is_undefined_or_skipped_where_it_has_no_meaning():
    values = evaluate(
        "accuracy", Given(labels=[0, 1], centers=[0, 1]), CLEAN, Answer(labels=[0, 0], centers=[0])
    )
    assert values["outlier_recall"] is values["outlier_precision"] is values["center_squared_error"] is None
    with pytest.raises(robfw.NotApplicable, match="no true labels"):
        evaluate("accuracy", Given(), CLEAN, Answer(labels=[0, 0]))


@given(labellings, st.integers(0, 3))
def test_similarity_equals_the_definition_on_sets(pair, replaced):
    before, after = pair
    rows = [row for row in range(replaced, len(before)) if before[row] >= 0]
    origin = np.where(np.arange(len(before)) < replaced, -1, np.arange(len(before)))
    similarity = Similarity.of(np.array(before), origin, np.array(after))
    assert similarity.clusters.tolist() == sorted(set(before) - {-1})
    for index, label in enumerate(similarity.clusters):
        cluster = {row for row in rows if before[row] == label}
        others = [other for each in range(4) if (other := {row for row in rows if after[row] == each})]
        gamma = max((Fraction(2 * len(cluster & d), len(cluster) + len(d)) for d in others), default=0)
        assert similarity.gamma()[index] == pytest.approx(float(gamma))
        assert similarity.jaccard()[index] == pytest.approx(float(gamma / (2 - gamma)))
        assert similarity.dissolved()[index] == (gamma <= Fraction(2, 3))


@pytest.mark.parametrize(
    ("data", "k"),
    [
        (robfw.data_source("normal", n=80, means=[[0, 6], [0, -6]]), 2),
        (robfw.data_source("normal", n=120, means=[[0, 6], [0, -6], [0, -7]]), 2),
        (Unlabelled(), 2),
    ],
)
def test_cluster_numbers_do_not_switch_between_replicates(data, k):
    combination = robfw.Combination(data=data, contamination=CLEAN, estimator=Shuffled(k=k))
    estimates = [robfw.measure("estimates").evaluate(combination.trial(each)) for each in range(12)]
    for j in range(k):
        assert np.ptp([each[f"center[{j},1]"] for each in estimates]) < 2
    if data.name == "normal":
        assert estimates[0]["center[0,1]"] > 0


@pytest.mark.parametrize("distance", [1e100, 1e3, -1e100])
def test_a_centre_that_goes_to_an_outlier_does_not_renumber_the_sound_ones(distance):
    data = robfw.data_source("normal_quantiles", means=[0, 4, 50], sizes=25)
    plugins = (
        data,
        robfw.contamination("outliers", count=1, distance=distance),
        robfw.estimator("kmeans", k=3),
    )
    assert evaluate("estimates", *plugins)["center[2,0]"] == pytest.approx(50)
    shifts = evaluate("displacement", *plugins)
    assert shifts["shift[2]"] == pytest.approx(0, abs=1e-12)
    assert shifts["max_shift"] == pytest.approx(abs(distance), rel=0.01)


def test_displacement_of_a_mean_has_its_closed_form():
    data = robfw.data_source("normal", n=9, means=[[0, 0]])
    trial = trial_of(
        data, robfw.contamination("point_mass", count=1, at=[30, 40]), robfw.estimator("kmeans", k=1)
    )
    expected = math.dist(trial.clean.x.mean(axis=0), [30, 40]) / 10
    assert robfw.measure("displacement").evaluate(trial)["max_shift"] == pytest.approx(expected)


def test_merged_clusters_have_gamma_two_thirds(data_a):
    plugins = data_a, robfw.contamination("outliers", count=1), robfw.estimator("kmeans", k=2)
    values = evaluate("cluster_similarity", *plugins)
    assert (values["gamma[0]"], values["jaccard[1]"], values["dissolved"]) == (2 / 3, 1 / 2, 2)
