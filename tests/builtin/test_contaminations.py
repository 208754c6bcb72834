import numpy as np
import pytest
from scipy import stats

import robfw

SCHEMES = {
    "outliers": {},
    "point_mass": {"at": 9},
    "inliers": {},
    "uniform_noise": {},
    "heavy_tails": {"df": 2},
    "cellwise": {},
    "vertical_outliers": {},
    "leverage_points": {},
    "points": {"at": [[9, j] for j in range(8)]},
}
CLEAN = robfw.data_source("normal", n=60, means=[[0, 0], [9, 0]]).draw(np.random.default_rng(0))


def spoil(name, clean=CLEAN, seed=0, **settings):
    return robfw.contamination(name, **settings).apply(clean, np.random.default_rng(seed))


def foreign(sample):
    return sample.x[sample.origin < 0]


@pytest.mark.parametrize("name", SCHEMES)
@pytest.mark.parametrize(("mode", "rows"), [("add", 65), ("replace", 60)])
def test_every_scheme_marks_its_rows_and_keeps_the_others(name, mode, rows):
    sample = spoil(name, count=5, mode=mode, **SCHEMES[name])
    own = sample.origin >= 0
    assert (len(sample.x), np.sum(~own)) == (rows, 5)
    np.testing.assert_array_equal(sample.x[own], CLEAN.x[sample.origin[own]])
    np.testing.assert_array_equal(sample.labels, np.where(own, CLEAN.labels[sample.origin], -1))


@pytest.mark.parametrize("mode", ["add", "replace"])
def test_a_fraction_is_the_largest_count_within_that_share(mode):
    for n in 1, 19, 57, 90, 95, 100:
        clean = robfw.Sample(x=np.arange(n))
        for percent in range(0, 96):
            counts = range(n + 1) if mode == "replace" else range(20 * n)
            expected = max(g for g in counts if 100 * g <= percent * (n + g * (mode == "add")))
            assert len(foreign(spoil("outliers", clean, fraction=percent / 100, mode=mode))) == expected


@pytest.mark.parametrize(("mode", "law"), [("replace", stats.binom(60, 0.2)), ("add", stats.nbinom(60, 0.8))])
def test_a_probability_gives_a_random_count(mode, law):
    counts = [len(foreign(spoil("outliers", seed=seed, probability=0.2, mode=mode))) for seed in range(1000)]
    assert np.mean(counts) == pytest.approx(law.mean(), abs=4 * law.std() / 1000**0.5)
    assert np.var(counts) == pytest.approx(law.var(), rel=0.2)


def test_outliers_lie_along_the_first_axis_from_the_median():
    offsets = {
        layout: foreign(spoil("outliers", count=2, distance=50, layout=layout)) - np.median(CLEAN.x, axis=0)
        for layout in (None, "spread")
    }
    np.testing.assert_allclose(offsets[None], [[50, 0], [50, 0]])
    np.testing.assert_allclose(offsets["spread"], [[50, 0], [100, 0]])


def test_inliers_include_their_ends_and_default_to_the_narrowest_gap():
    assert foreign(spoil("inliers", count=3, between=[1, [3, 5]])).tolist() == [[1, 1], [2, 3], [3, 5]]
    assert foreign(spoil("inliers", count=1, between=[1, 2])).tolist() == [[1.5, 1.5]]
    three = robfw.Sample(x=[0, 1, 10, 11, 14, 15], labels=[0, 0, 1, 1, 2, 2])
    assert foreign(spoil("inliers", three, count=4))[:, 0].tolist() == [11, 12, 13, 14]


def test_random_schemes_follow_their_laws():
    box = foreign(spoil("uniform_noise", count=3000, low=[0, -5], high=5))
    assert stats.kstest(box[:, 1], stats.uniform(-5, 10).cdf).pvalue > 0.01
    wide = foreign(spoil("uniform_noise", count=3000))
    np.testing.assert_allclose(np.ptp(wide, axis=0), 2 * np.ptp(CLEAN.x, axis=0), rtol=0.01)
    tails = foreign(spoil("heavy_tails", count=3000, at=1, scale=4, df=2))
    assert stats.kstest(tails[:, 0], stats.t(2, 1, 4).cdf).pvalue > 0.01


def test_cellwise_shifts_one_cell_of_each_replaced_row():
    change = spoil("cellwise", count=20, mode="replace", shift=7).x - CLEAN.x
    assert sorted(np.count_nonzero(change, axis=1)) == [0] * 40 + [1] * 20
    np.testing.assert_allclose(change[change != 0], 7)


def test_outliers_take_any_direction():
    offsets = foreign(spoil("outliers", count=1, distance=50, direction=[3, -4])) - np.median(CLEAN.x, axis=0)
    np.testing.assert_allclose(offsets, [[30, -40]])


@pytest.mark.parametrize(
    ("name", "settings", "mean"),
    [
        ("vertical_outliers", {"shift": 10}, [0, 0, 3 + 0.2 * 10]),
        ("leverage_points", {"leverage": 5, "slope": -2, "carrier": 1}, [0, 0.2 * 5, 0.8 * 3 - 0.2 * 10]),
    ],
)
def test_a_regressions_outliers_have_the_population_that_their_samples_show(name, settings, mean):
    source = robfw.data_source("linear_model", n=20_000, intercept=3, slopes=[1, 2])
    scheme = robfw.contamination(name, fraction=0.2, **settings)
    population = scheme.population(source.population(), source.n)
    np.testing.assert_allclose(population.weights @ [part.center for part in population.parts], mean)
    sample = scheme.apply(source.draw(np.random.default_rng(0)), np.random.default_rng(1))
    np.testing.assert_allclose(sample.x.mean(axis=0), mean, atol=4 * np.sqrt(6 / source.n))


def test_points_replays_its_rows_and_rows_aims_a_replacement():
    assert foreign(spoil("points", at=[[1, 2], 3])).tolist() == [[1, 2], [3, 3]]
    assert np.flatnonzero(spoil("points", at=[1, 2], mode="replace", rows=[7, 4, 9]).origin < 0).tolist() == [
        4,
        7,
    ]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("outliers", {"count": 1, "fraction": 0.1}, "Keep one"),
        ("outliers", {"fraction": 1}, "cannot be reached"),
        ("outliers", {"fraction": 0.99999999}, "limit"),
        ("outliers", {"count": 61, "mode": "replace"}, "60 rows"),
        ("point_mass", {"count": 1, "at": [1, 2, 3]}, "3 coordinates"),
        ("uniform_noise", {"count": 1, "low": 2, "high": 1}, "should not exceed"),
        ("outliers", {"count": 1, "direction": [0, 0]}, "should not be 0"),
        ("leverage_points", {"count": 1, "carrier": 1}, "carriers 0 to 0"),
        ("leverage_points", {"count": 1, "slope": 1e101}, "at most 1e"),
        ("points", {"count": 3, "at": [1]}, "at has 1"),
    ],
)
def test_impossible_settings_are_refused(name, settings, cause):
    with pytest.raises(ValueError, match=cause):
        spoil(name, **settings)
