"""Exact fits in one column, and certificates in several. The benchmarks of these names run many more."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_iris

import robfw
from certificates import enumerated_total, from_a_bad_fit, tiny_problem, varied_problem
from one_column import plain_optimum, problem, total_of_labels
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans import GeneralizedTrimmedKMeans
from robfw_builtin.estimators.trimmed_kmeans.fit import problem as kmeans_problem
from robfw_builtin.estimators.trimmed_kmeans.proofs.boxes import limit_gain
from robfw_builtin.estimators.trimmed_kmeans.proofs.gains import CostFunction
from robfw_builtin.settings import kept_count
from support.fitting import three_blobs
from support.oracles import enumerated_penalty


def estimator(k, alpha, **settings):
    return robfw.estimator("trimmed_kmeans", k=k, alpha=alpha, **settings)


def test_one_column_equals_a_plain_programme_whatever_the_effort_or_start():
    for seed in range(180):
        x, k, alpha = problem(seed, most_rows=70)
        kept, chosen = kept_count(len(x), alpha), estimator(k, alpha, effort=1e-6)
        optimum, fit = plain_optimum(x, k, kept), chosen.fit(x)
        assert np.sum(fit.labels >= 0) == kept
        assert total_of_labels(x, fit) == pytest.approx(optimum, rel=1e-10, abs=0)
        assert optimum * (1 - 1e-10) <= fit.extras["lower_bound"] * kept <= optimum
        assert 0 <= fit.extras["gap"] < 1e-10
        assert chosen.refit(x[:, None], robfw.Fit(centers=np.zeros(k))).objective == fit.objective


def test_a_column_past_the_limit_of_work_is_searched_and_claims_no_bound(monkeypatch):
    x = three_blobs()[:, 0]
    exact = estimator(2, 0.1).fit(x)
    monkeypatch.setattr(kmeans_problem, "_EXACT_STEPS", 1000)
    assert set(estimator(2, 0.1).fit(x).extras) == {"searches", "times_reached"}
    bound = estimator(2, 0.1, certify=True).fit(x).extras["lower_bound"]
    assert exact.objective * (1 - 1e-6) < bound < exact.objective


def test_the_gap_closes_on_the_geyser_and_iris_and_the_fit_stays(geyser):
    for x, alpha in (geyser, 0.082), (load_iris().data, 0.1):
        fit = estimator(3, alpha, certify=True).fit(x)
        assert 0 < fit.extras["gap"] < 1e-6
        assert fit.extras["lower_bound"] == pytest.approx(fit.objective * (1 - fit.extras["gap"]), rel=1e-12)
        np.testing.assert_array_equal(fit.labels, estimator(3, alpha).fit(x).labels)


def test_a_tenth_of_the_budget_closes_most_small_varied_problems():
    problems = map(varied_problem, range(1000, 1010))  # none of them is in the benchmark
    fits = [estimator(k, alpha, certify=True, proof_budget=0.1).fit(x[:120]) for x, k, alpha in problems]
    assert sum(fit.extras["gap"] < 1e-3 for fit in fits) > len(fits) / 2


def test_branching_closes_a_gap_that_no_prices_can():
    # Half of each edge of two pentagons serves every row with five centres. No real solution is as cheap.
    angles = 2 * np.pi * np.arange(5) / 5
    ring, edge = np.column_stack([np.cos(angles), np.sin(angles)]), (2 * np.sin(np.pi / 5)) ** 2 / 2
    optimum = enumerated_total(ring, 2, 5) + enumerated_total(ring, 3, 5)
    bound = 10 * estimator(5, 0, certify=True).fit(np.vstack([ring, ring + 9])).extras["lower_bound"]
    assert 1.05 * 5 * edge < optimum * (1 - 1e-6) < bound <= optimum


def test_from_a_bad_fit_the_bound_stays_below_enumeration_and_the_optimum_is_taken():
    for seed in range(12):
        x, k, kept = tiny_problem(seed)
        optimum, (fit, unaided) = enumerated_total(x, k, kept), from_a_bad_fit(x, k, kept)
        assert unaided <= optimum
        assert optimum * (1 - 1e-6) <= fit.extras["lower_bound"] * kept <= optimum
        assert fit.objective * kept == pytest.approx(optimum, rel=1e-6, abs=0)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_limit_on_a_gain_equals_that_of_the_best_subset_in_the_region(shift):
    rng = np.random.default_rng(0)
    subsets = np.array(list(itertools.product([0, 1], repeat=9)))[1:]
    for _ in range(60):
        x, prices = rng.normal(size=(9, rng.integers(1, 5))) + shift, rng.exponential(3, 9)
        region = np.sort(rng.normal(0, 2, (2, x.shape[1])), axis=0) + shift
        centers = (subsets @ (x - shift) / subsets.sum(axis=1)[:, None]).clip(*(region - shift))
        best = (subsets * (prices - np.square(x - shift - centers[:, None]).sum(axis=2))).sum(axis=1).max()
        limit = limit_gain(x.T.copy(), CostFunction(0, 0, 1.0, 1.0, 0.0), prices, region, 0.0, 1e-9, 1e9)[0]
        assert max(best, 0) - 1e-12 <= limit <= max(best, 0) + 1e-6


@pytest.mark.parametrize("settings", [{"power": 1}, {"power": 4}, {"penalty": "student_t", "scale": 0.3}])
def test_other_penalties_are_bounded_by_enumeration_on_a_slanted_line(settings):
    for seed in range(3):
        line, chosen = (
            np.random.default_rng(seed).standard_t(3, 7),
            estimator(2, 0.2, certify=True, **settings),
        )
        optimum = enumerated_penalty(line, 2, 6, chosen.make_penalty(2).values)
        bound = chosen.replace(effort=1e-6).fit(np.outer(line, [0.6, 0.8])).extras["lower_bound"]
        assert optimum * (1 - 1e-6) < bound <= optimum


def test_a_small_budget_leaves_a_gap_that_is_the_same_every_time():
    x = np.random.default_rng(0).normal(size=(200, 3))
    first, again, none = (estimator(4, 0.1, certify=True, proof_budget=b).fit(x) for b in (3e-3, 3e-3, 0))
    assert 1e-4 < first.extras["gap"] == again.extras["gap"] < 1
    assert (none.extras["lower_bound"], none.extras["gap"]) == (0, 1)


@pytest.mark.parametrize("scale", [1e-200, 1e148])
def test_the_gap_closes_in_any_units(scale):
    assert 0 < robfw.estimator("kmeans", k=3, certify=True).fit(three_blobs() * scale).extras["gap"] < 1e-6


def test_nothing_is_claimed_where_the_squares_underflow():
    x = np.vstack([three_blobs() * 1e-160, [1e150, 0]])
    assert estimator(3, 0.1, certify=True).fit(x).extras["lower_bound"] == 0


@pytest.mark.parametrize(("declared", "cause"), [(False, "certify needs"), (True, "too steep")])
def test_a_penalty_that_the_proof_does_not_cover_is_refused(declared, cause):
    class Cubic(GeneralizedTrimmedKMeans):
        name = "cubic"

        def make_penalty(self, columns):
            return Penalty(
                value=lambda d: d + d**3, slope=lambda d: 1 + 3 * d * d, concave_in_square=declared
            )

    with pytest.raises(robfw.InputError, match=cause):
        Cubic(k=2, certify=True).fit(three_blobs())


def test_a_plain_fit_and_a_bound_in_one_column_load_no_certifier():
    code = (
        "import sys, robfw\n"
        "data, scheme = robfw.data_source('normal', n=30), robfw.contamination('outliers')\n"
        "chosen = robfw.estimator('trimmed_kmeans', k=2, alpha=0.3)\n"
        "chosen.prepare(), chosen.fit([[0, 1], [2, 3], [4, 4]])\n"
        "both = robfw.Combination(data=data, contamination=scheme, estimator=chosen)\n"
        "robfw.measure('breakdown_bound').evaluate(both.trial())\n"
        "print([name for name in sys.modules if name.endswith(('.boxes', '.one_column'))])"
    )
    assert "one_column" in (loaded := subprocess.check_output([sys.executable, "-c", code], text=True))
    assert "boxes" not in loaded
