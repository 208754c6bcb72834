"""Each kernel of the classical estimators, against a few plain lines of NumPy."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize

from robfw_builtin.estimators.classical.losses import Biweight, Huber
from robfw_builtin.estimators.classical.regression.irls import reweight
from robfw_builtin.estimators.classical.subsets.candidates import Coverage, SearchSample
from robfw_builtin.estimators.classical.subsets.design import Design
from robfw_builtin.estimators.classical.subsets.lockstep import Plan, in_lockstep
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights

pytestmark = pytest.mark.parametrize("seed", range(3))


def rows(seed, n=50):
    return np.random.default_rng(seed).standard_t(3, (n, 4)) * [1, 10, 0.1, 3] + 5


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x[:, :-1]])


def residuals(x, weights):
    roots = np.sqrt(weights)
    return x[:, -1] - with_ones(x) @ np.linalg.lstsq(with_ones(x) * roots[:, None], x[:, -1] * roots)[0]


def squared_distances(x, weights):
    offsets = x - np.average(x, axis=0, weights=weights)
    return np.sum(offsets @ np.linalg.inv(np.cov(x.T, aweights=weights, ddof=0)) * offsets, axis=1)


def stepped(x, start, coverage, response, **options):
    sample = SearchSample(Design(x, intercept=True, response=response).work, coverage)
    weights = zero_weights(sample.work, 1)
    weights[0, : len(x)] = start
    sample.improve(weights, **options)
    return weights[0, : len(x)]


@pytest.mark.parametrize("min_pivot_ratio", [1e-6, np.inf], ids=["normal equations", "elimination"])
def test_weighted_least_squares_is_lstsq_and_distances_are_mahalanobis(seed, min_pivot_ratio):
    x, weights = rows(seed), np.random.default_rng(seed).random(50)
    regression, scatter = (Design(x, intercept=True, response=each) for each in (True, False))
    for design in regression, scatter:
        design.work = design.work._replace(min_pivot_ratio=min_pivot_ratio)
    plane, ellipsoid = regression.regression(weights), scatter.ellipsoid(weights)
    assert x[:, -1] - plane.intercept - x[:, :-1] @ plane.slopes == pytest.approx(residuals(x, weights))
    assert plane.abs_residuals == pytest.approx(np.abs(residuals(x, weights)))
    assert ellipsoid.distances**2 == pytest.approx(squared_distances(x, weights))
    assert ellipsoid.log_determinant == pytest.approx(
        np.linalg.slogdet(np.cov(x.T, aweights=weights, ddof=0))[1]
    )


@pytest.mark.parametrize("response", [False, True], ids=["mcd", "lts"])
def test_a_c_step_keeps_the_h_rows_nearest_to_the_fit(seed, response):
    x, start = rows(seed), 1.0 * (np.arange(50) < 9)
    costs = residuals(x, start) ** 2 if response else squared_distances(x, start)
    assert np.array_equal(stepped(x, start, Coverage(27), response, steps=1), costs <= np.sort(costs)[26])


def test_an_i_step_gives_the_biweights_at_the_m_scale(seed):
    x, start = rows(seed), np.ones(50)
    r = residuals(x, start)
    scale = optimize.brentq(lambda s: np.sum((1 - (r / s) ** 2).clip(0) ** 3) - 27.5, 1e-3, 1e3)
    found = stepped(x, start, Coverage(27.5, biweight=True), True, steps=1)
    assert found == pytest.approx((1 - (r / scale) ** 2).clip(0) ** 2, abs=1e-6)


KINDS = {
    "mcd": (False, Coverage(27)),
    "lts": (True, Coverage(27)),
    "s": (True, Coverage(27.5, biweight=True)),
}


def sample_and_starts(x, response, coverage, rng):
    sample = SearchSample(Design(x, intercept=True, response=response).work, coverage)
    starts = zero_weights(sample.work, 8)
    starts[:, : len(x)] = rng.random((8, len(x))) < 0.7
    return sample, starts


@pytest.mark.parametrize("n", [49, 50])
@pytest.mark.parametrize("dummies", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_step_in_lockstep_is_that_of_each_candidate_by_itself(seed, kind, dummies, n):
    x, rng = rows(seed, n), np.random.default_rng(seed)
    x = np.column_stack([np.eye(3)[np.arange(n) % 3, 1:], x]) if dummies else x
    sample, starts = sample_and_starts(x, *KINDS[kind], rng)
    ends = in_lockstep(sample, starts, Plan(0, False, 1), rng)
    assert ends.objectives == pytest.approx(sample.improve(starts, steps=1), abs=2e-3)  # it is a rough step
    assert np.abs(ends.weights - starts).mean() < 0.005


@pytest.mark.parametrize("kind", KINDS)
def test_searches_in_lockstep_end_at_local_optima(seed, kind):
    rng = np.random.default_rng(seed)
    sample, starts = sample_and_starts(rows(seed), *KINDS[kind], rng)
    ends = in_lockstep(sample, starts, Plan(2, True, 2, 1e-10), rng)
    unfinished = np.subtract(ends.objectives, sample.improve(ends.weights))
    behind = np.subtract(ends.objectives, min(ends.objectives)) * (kind == "s")  # those stop sooner
    assert np.all(np.abs(unfinished) <= 1e-8 + behind / 2)


def test_a_singular_start_is_completed_by_the_other_rows(seed):
    x, rng = rows(seed), np.random.default_rng(seed)
    x[:, 0] = np.arange(50) == 0
    x[0, -1] = 1000
    sample, starts = sample_and_starts(x, True, Coverage(27), rng)
    starts[:, 0] = 0
    assert in_lockstep(sample, starts, Plan(0, False, 1), rng).weights[:, 0].all()


@pytest.mark.parametrize("response", [False, True], ids=["mcd", "lts"])
def test_swaps_reach_the_best_of_all_subsets_where_c_steps_stall(seed, response):
    x, rng = rows(seed, 13), np.random.default_rng(seed)
    z = np.column_stack([np.ones(13), x])[list(itertools.combinations(range(13), 8))]
    grams = z.swapaxes(1, 2) @ z
    values = np.linalg.det(grams) / (np.linalg.det(grams[:, :-1, :-1]) if response else 1)
    best = set(list(itertools.combinations(range(13), 8))[values.argmin()])
    sample, starts = sample_and_starts(x, response, Coverage(8), rng)
    plain, swapped = (in_lockstep(sample, starts, Plan(0, False, 1, 1e-9, each, 3), rng) for each in (0, 20))
    hits = [sum(set(np.flatnonzero(each)) == best for each in ends.weights) for ends in (plain, swapped)]
    assert hits[0] < hits[1]
    assert np.all(np.subtract(swapped.objectives, plain.objectives) < 1e-9)


def test_informed_starts_find_the_clean_rows_with_no_random_one(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 15))
    x[:90] += 30
    sample = SearchSample(Design(x, intercept=True, response=False).work, Coverage(158))
    ends = in_lockstep(sample, zero_weights(sample.work, 0), Plan(0, True, 3, math.inf), rng)
    assert not ends.best()[0, :90].any()


@pytest.mark.parametrize("loss", [Huber(1.3), Biweight(4.0)], ids=["huber", "biweight"])
@pytest.mark.parametrize("n", [49, 50])
def test_irls_takes_the_textbooks_steps(seed, loss, n):
    x = rows(seed, n)
    design, expected = Design(x, intercept=True, response=True), np.ones(n)
    found, start = zero_weights(design.work, 1)[0], np.abs(residuals(x, expected)) / design.units[-1]
    settings = loss.corner, isinstance(loss, Biweight), 0.0, 3
    reweight(design.work, start, start.view(np.int64), *settings, found, np.full((3, n), np.nan))
    for _ in range(3):
        sizes = np.abs(residuals(x, expected))
        expected = loss.weight(sizes / (np.median(sizes) / 0.6744897501960817))
    assert found[:n] == pytest.approx(expected)
