"""The theorems of docs/measures/proofs.md. benchmarks/exact_counts.py runs many more problems."""

import itertools
import math

import numpy as np
import pytest

import robfw
from exact_counts import random_counts, witness_breaks
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans import GeneralizedTrimmedKMeans
from support.fitting import trial_of
from support.project import ROOT

GEYSER = robfw.data_source("csv", path=ROOT / "experiments/data/faithful_lagged.csv")
A, C = (robfw.data_source("normal_quantiles", means=[0, 5], sizes=sizes) for sizes in (25, [45, 5]))


class Given(robfw.DataSource):
    name = "given"
    rows: tuple[float, ...]

    def draw(self, rng):
        return robfw.Sample(x=self.rows)


class Welsch(GeneralizedTrimmedKMeans):
    name = "welsch"

    def make_penalty(self, columns):
        return Penalty(
            value=lambda d: -math.expm1(-d * d),
            slope=lambda d: 2 * d * math.exp(-d * d),
            concave_in_square=True,
        )


def trimmed(k, alpha, **settings):
    return robfw.estimator("trimmed_kmeans", k=k, alpha=alpha, **settings)


def measured(name, data, estimator, mode="add", **settings):
    trial = trial_of(data, robfw.contamination("outliers", mode=mode), estimator)
    return robfw.measure(name, **settings).evaluate(trial)


def bracket(*question, **settings):
    values = measured("breakdown_bound", *question, **settings).values
    return values["lower_count"], values["upper_count"]


def experiment(*question, **settings):
    return measured("breakdown_point", *question, **settings).values["count"]


@pytest.mark.parametrize(
    ("data", "k", "counts"), [(GEYSER, 3, [15, 31, 64, 42]), (C, 2, [3, 5, 7, 12]), (A, 2, [3, 6, 13, 22])]
)
def test_the_table_of_exact_counts(data, k, counts):
    for alpha, count in zip([0.05, 0.1, 0.2, 0.3], counts, strict=True):
        bound = measured("breakdown_bound", data, trimmed(k, alpha))
        assert bound.values["lower_count"] == bound.values["upper_count"] == count
        assert bound.details["optima"] == "proved"


@pytest.mark.parametrize(("seed", "power"), [(1, 2), (2, 1), (3, 2), (5, 2)])
def test_the_experiment_breaks_at_the_count_and_the_adversary_no_sooner(seed, power):
    counts = random_counts(seed, budget=10, rows=40, power=power)
    assert counts.lower == counts.upper == counts.experiment == counts.adversary
    assert counts.proved and counts.witness_breaks


@pytest.mark.parametrize(("mode", "components"), [("add", 2), ("replace", 1), ("replace", 2)])
def test_no_placement_on_a_grid_beats_the_lower_bound_and_the_witness_attains_the_upper(mode, components):
    rng, sharp = np.random.default_rng(components), 0
    for _ in range(6):
        x, k = rng.normal(size=14) + 5 * rng.integers(3, size=14), components + 1
        estimator = trimmed(k, rng.choice([0.3, 0.45]))
        trial = trial_of(Given(rows=x), robfw.contamination("outliers", mode=mode), estimator)
        bound = robfw.measure("breakdown_bound", components=components).evaluate(trial)
        assert witness_breaks(trial, bound, components)
        safe = bound.values["lower_count"] - 1
        sharp += bound.values["upper_count"] <= safe + 2
        for near, first in itertools.combinations_with_replacement(range(safe + 1), 2):
            bad = np.repeat([rng.choice(x), -1e9, 1e9], [near, first - near, safe - first])
            for _ in range(4 if mode == "replace" else 1):
                clean = x[np.argsort(np.abs(x - rng.choice(x)))[safe * (mode == "replace") :]]
                labels = estimator.fit(np.append(clean, bad)).labels[: len(clean)]
                assert len(set(labels) - {-1}) > k - components
    assert sharp >= 3


def test_equal_groups_break_two_components_before_scattered_outliers_do():
    data = robfw.data_source("normal_quantiles", means=[0, 6, 12], sizes=[40, 4, 4])
    trial = trial_of(data, robfw.contamination("outliers"), trimmed(3, 0.45))
    bound = robfw.measure("breakdown_bound", components=2).evaluate(trial)
    assert bound.values["upper_count"] < experiment(data, trial.estimator, components=2)
    assert len(bound.details["groups"]) == 2 and witness_breaks(trial, bound, 2)


def test_a_tie_parts_the_two_counts():
    # One centre keeps 3 rows for nothing and two keep 6. One added row makes h = 4, and six make it 7.
    data = Given(rows=[0, 0, 0, 5, 5, 5, 9])
    assert bracket(data, trimmed(2, 0.5)) == (1, 6)
    # The row at 50 is a cluster of its own, and one far row would serve as well.
    assert bracket(Given(rows=[0, 1, 3, 50]), trimmed(2, 0.2)) == (1, 2)


@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize(
    ("settings", "alpha"), [({}, 0.2), ({}, 0.7), ({"power": 1}, 0.2), ({"power": 1}, 0.7)]
)
def test_one_centre(settings, alpha, mode):
    data, estimator = robfw.data_source("normal", n=15), trimmed(1, alpha, **settings)
    lower, upper = bracket(data, estimator, mode)
    assert upper - 1 <= lower <= experiment(data, estimator, mode, max_count=20) <= upper


@pytest.mark.parametrize(("k", "alpha"), [(1, 0), (2, 0), (2, 0.1)])
def test_a_bounded_penalty_outlasts_the_trimming_count(k, alpha):
    data, estimator = robfw.data_source("normal_quantiles", means=[0, 5], sizes=12), Welsch(k=k, alpha=alpha)
    count = experiment(data, estimator)
    assert bracket(data, estimator) == (count, count)
    assert count > bracket(data, trimmed(k, alpha))[1]


@pytest.mark.parametrize("scale", [1e-200, 1e100])
def test_the_count_is_the_same_in_any_units(scale):
    assert bracket(Given(rows=C.draw(None).x[:, 0] * scale), trimmed(2, 0.3)) == (12, 12)


def test_a_searched_count_is_never_called_proved(project):
    project.run(f"""
        replicates = 1
        data = [{{use = "csv", path = "{ROOT.as_posix()}/experiments/data/faithful_lagged.csv"}}]
        contamination = [{{use = "outliers"}}]
        estimator = [{{use = "trimmed_kmeans", k = 3, vary = {{alpha = [0.05, 0.3], proof_budget = [0, 1]}}}}]
        measure = [{{use = "breakdown_bound"}}]
    """)
    assert project.rows(
        "SELECT lower_count, upper_count, lower_proved, upper_proved FROM breakdown ORDER BY estimator"
    ) == [(15, 15, 0, 1), (15, 15, 1, 1), (42, 42, 0, 0), (42, 42, 1, 1)]
    details = measured("breakdown_bound", GEYSER, trimmed(3, 0.3, proof_budget=0)).details
    assert details["optima"] == "searched" and "117" in details["note"]
