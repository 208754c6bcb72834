"""Noise to one side or outside the clusters, and cells that are spoiled independently."""

import numpy as np
import pytest
from scipy import stats

import robfw
from robfw_builtin.theory.nodes import nodes

DATA = robfw.data_source("normal", n=200, means=[[0, 0], [6, 0]], covariances=[[[1, 0.5], [0.5, 1]], 4])
CLEAN = DATA.draw(np.random.default_rng(0))


def noise(clean=CLEAN, **settings):
    scheme = robfw.contamination("uniform_noise", **{"count": 20_000} | settings)
    return scheme.apply(clean, np.random.default_rng(1)).x[len(clean.x) :]


def moments(population):
    parts = [nodes(part, 8192, 0) for part in population.parts]
    x = np.concatenate([points for points, _ in parts])
    mass = np.concatenate([share * own for share, (_, own) in zip(population.weights, parts, strict=True)])
    return np.average(x, axis=0, weights=mass), np.cov(x.T, aweights=mass, ddof=0)


def test_plain_noise_draws_the_numbers_of_numpys_uniform():
    expected = np.random.default_rng(1).uniform([-1, 0], [3, 5], (7, 2))
    assert np.array_equal(noise(count=7, low=[-1, 0], high=[3, 5]), expected)


@pytest.mark.parametrize(("side", "column"), [("high", 0), ("low", 1)])
def test_noise_to_one_side_begins_where_the_clean_rows_end(side, column):
    least, most = CLEAN.x.min(axis=0), CLEAN.x.max(axis=0)
    low, high = 1.5 * least - most / 2, 1.5 * most - least / 2
    (low if side == "high" else high)[column] = (most if side == "high" else least)[column]
    rows = noise(side=side, column=column)
    assert np.array([rows.min(axis=0), rows.max(axis=0)]) == pytest.approx(np.array([low, high]), abs=0.01)


@pytest.mark.parametrize("known", [True, False])
def test_noise_comes_up_to_each_ellipsoid_and_never_inside(known):
    clean = CLEAN if known else robfw.Sample(x=CLEAN.x, labels=CLEAN.labels)
    rows = noise(clean, outside=0.9)
    for label, (center, scatter) in enumerate([([0, 0], [[1, 0.5], [0.5, 1]]), ([6, 0], 4 * np.eye(2))]):
        if not known:
            center, scatter = (
                CLEAN.x[CLEAN.labels == label].mean(axis=0),
                np.cov(CLEAN.x[CLEAN.labels == label].T),
            )
        squares = np.einsum("id,de,ie->i", rows - center, np.linalg.inv(scatter), rows - center)
        assert 1 < squares.min() / stats.chi2.ppf(0.9, 2) < 1.02


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("uniform_noise", {"fraction": 0.5, "low": -4, "high": 7, "outside": 0.95}),
        ("uniform_noise", {"fraction": 0.5, "low": -4, "high": 5, "outside": 0.95, "side": "high"}),
        ("independent_cells", {"probability": 0.3, "shift": 4}),
    ],
)
def test_the_population_is_that_of_the_draws(name, settings, columns):
    data = robfw.data_source(
        "clusters", n=100_000, columns=columns, separation=2, eccentricity=0.9, balance=0.3
    )
    scheme, rng = robfw.contamination(name, **settings), np.random.default_rng(0)
    x = scheme.apply(data.draw(rng), rng).x
    mean, covariance = moments(scheme.population(data.population(), data.n))
    assert mean == pytest.approx(x.mean(axis=0), abs=0.03)
    assert covariance == pytest.approx(np.cov(x.T), abs=0.1)


def test_cells_are_spoiled_independently_and_their_rows_are_marked():
    clean = robfw.data_source("clusters", n=20_000, columns=5, separation=4).draw(np.random.default_rng(0))
    scheme = robfw.contamination("independent_cells", probability=0.2)
    sample = scheme.apply(clean, np.random.default_rng(1))
    spoiled = sample.x != clean.x
    np.testing.assert_allclose(sample.x - clean.x, spoiled * 10 * clean.x.std(axis=0))
    counts = np.bincount(spoiled.sum(axis=1), minlength=6)
    assert stats.chisquare(counts, 20_000 * stats.binom.pmf(range(6), 5, 0.2)).pvalue > 0.001
    assert np.array_equal(sample.labels, np.where(spoiled.any(axis=1), -1, clean.labels))


def test_what_cannot_be_done_is_explained():
    with pytest.raises(ValueError, match="almost no room"):
        noise(low=-0.1, high=0.1, outside=0.9)
    with pytest.raises(ValueError, match="columns 0 to 1"):
        robfw.contamination("uniform_noise", side="low", column=2).check(DATA)
    with pytest.raises(robfw.NotApplicable, match="more rows than columns"):
        noise(robfw.Sample(x=np.eye(2)), outside=0.9)
    with pytest.raises(robfw.NotApplicable, match="singular"):
        noise(robfw.Sample(x=CLEAN.x * [1, 0]), outside=0.9)
    holed = robfw.contamination("uniform_noise", fraction=0.1, low=-9, high=9, outside=0.9)
    with pytest.raises(robfw.NotApplicable, match="true scatters"):
        holed.population(robfw.data_source("linear_model", n=9).population(), 9)
    wide = robfw.data_source("clusters", n=9, k=1, columns=7).population()
    with pytest.raises(robfw.NotApplicable, match="at most 6 columns"):
        robfw.contamination("independent_cells", probability=0.1, shift=5).population(wide, 9)
