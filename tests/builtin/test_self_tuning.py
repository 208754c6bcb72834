"""The default fits on designs with known classes, and what they choose. No rule was tuned to them."""

import functools

import numpy as np
import pytest
from scipy import stats

import robfw
from defaults import error
from labelled_sets import Design, around, box, cloud, digits

NOISY = robfw.estimator("mixture", noise="improper")
AUTO = robfw.estimator("tclust", k="bic", alpha="auto")

TWO, THREE = [[0], [8]], [[0, 0], [8, 1], [2, 9]]
DESIGNS = {
    "clean and wide": Design(160, 16, THREE),
    "one column": Design(120, 1, [[0], [7], [18]], [0.8, 1, 1.6]),
    "far apart": Design(150, 3, [[0], [80]]),
    "correlated": Design(180, 5, [[0], [5]], correlation=0.9),
    "wide beside tight": Design(240, 3, [[0, 0], [70, 70]], [1, 7], [0.85, 0.15]),
    "uniform noise": Design(600, 2, THREE, [(1, 1), (0.8, 1.3), (1.4, 0.9)], noise=(0.25, box(-14, 24))),
    "noise in two columns": Design(600, 7, THREE, noise=(0.15, box(-14, 24, 2))),
    "noise in many columns": Design(360, 14, TWO, noise=(0.2, around(0.15))),
    "noise to one side": Design(400, 3, TWO, noise=(0.15, box(14, 45))),
    "heavy noise": Design(500, 4, THREE, noise=(0.35, around(0.4))),
    "small cluster": Design(600, 3, THREE, [1, 0.8, 0.4], [0.75, 0.19, 0.06], noise=(0.06, around(0.6))),
    "far cloud": Design(300, 2, THREE, noise=(0.05, cloud(-45, 1.5))),
    "codes for gaps": Design(250, 3, TWO, noise=(0.04, cloud(-999, 0))),
    "elongated": Design(300, 6, THREE, elongation=5),
    "unequal spreads": Design(210, 9, [[0, 0], [12, 0], [0, 12]], [0.4, 1, 2.5]),
    "t(4)": Design(450, 2, THREE, df=4),
    "skewed": Design(450, 3, THREE, skew=0.45),
}
MAY_BE_A_CLUSTER = ["noise to one side", "far cloud", "codes for gaps"]  # the manual says so of such noise


def drawn(name, seed=100):
    return DESIGNS[name](np.random.default_rng(seed))


@functools.cache
def default_fit(name):
    return NOISY.fit(drawn(name)[0])


def supervised_error(x, truth):
    """Of quadratic discriminant analysis, which is told every row's class."""
    classes, ridge = np.unique(truth), 1e-6 * np.eye(x.shape[1])
    scores = [
        np.log(len(rows)) + stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T) + ridge).logpdf(x)
        for rows in (x[truth == each] for each in classes)
    ]
    return np.mean(classes[np.argmax(scores, axis=0)] != truth)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_default_finds_k_and_errs_little_more_than_a_rule_that_knows_the_classes(name):
    x, truth = drawn(name)
    k = truth.max() + 1
    assert error(truth, NOISY.replace(k=k).fit(x).labels) < supervised_error(x, truth) + 0.04
    assert name in MAY_BE_A_CLUSTER or default_fit(name).k == k


def test_the_default_tells_handwritten_digits_apart():
    x, truth = digits([3, 4, 6], 8, np.random.default_rng(0))
    assert error(truth, NOISY.replace(k=3).fit(x).labels) < supervised_error(x, truth) + 0.04


def test_the_second_forgers_notes_are_a_cluster(banknotes):
    assert sorted(np.bincount(NOISY.fit(banknotes).labels)) == [16, 85, 99]


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_mixture_parts_few_rows_in_many_columns(seed):
    x, truth = drawn("clean and wide", seed)
    assert error(truth, robfw.estimator("mixture", k=3).fit(x).labels) < 0.05


def test_the_plain_bic_finds_clusters_of_unlike_spread():
    x, truth = drawn("unequal spreads")
    assert error(truth, robfw.estimator("mixture").fit(x).labels) < 0.01


@pytest.mark.parametrize("seed", range(2))
def test_heavy_noise_in_two_columns_of_nine_takes_no_component(seed):
    design = Design(800, 9, THREE, noise=(0.4, box(-14, 24, 2)))
    x, truth = design(np.random.default_rng(seed))
    assert error(truth, NOISY.replace(k=3).fit(x).labels) < supervised_error(x, truth) + 0.04


def test_a_flat_cluster_beside_a_tight_one_is_not_noise_when_k_counts_it():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [300, 150])
    x = np.vstack([rng.lognormal(0, 0.4, (300, 6)), rng.uniform(1, 12, (150, 6))])
    assert error(truth, NOISY.replace(k=2).fit(x).labels) < 0.05


def test_the_density_is_that_of_uniform_noise():
    x, _ = drawn("uniform noise")
    assert NOISY.replace(k=3).fit(x).extras["noise_density"] == pytest.approx(1 / 38**2, rel=0.05)


@pytest.mark.parametrize("name", ["t(4)", "skewed"])
def test_heavy_and_skewed_tails_are_not_noise(name):
    assert np.mean(default_fit(name).labels < 0) < 0.04


@pytest.mark.parametrize("at", [40, 9999, 1e100])
@pytest.mark.parametrize("columns", [1, 3, 25])
def test_a_tight_group_of_outliers_is_noise_when_k_leaves_it_no_component(columns, at):
    x, truth = Design(300, columns, [[0], [7]], noise=(0.04, cloud(at, 0)))(np.random.default_rng(0))
    assert error(truth, NOISY.replace(k=2).fit(x).labels) < 0.02


def test_clean_clusters_seldom_have_noise_and_a_row_at_eight_deviations_is_noise():
    alarms, estimator = 0, NOISY.replace(k=2)
    for seed in range(40):
        x, _ = Design(120, 1 + seed % 4, [[0], [7]])(np.random.default_rng(seed))
        alarms += estimator.fit(x).labels.min() < 0
        assert estimator.fit(np.vstack([x, -8 * np.eye(x.shape[1])[0]])).labels[-1] == -1
    assert alarms <= 2


def test_a_cluster_that_the_pilots_subsample_misses_is_found():
    x, truth = Design(30_000, 2, [[0, 0], [7, 0], [3, 12]], shares=[0.5, 0.4992, 0.0008])(
        np.random.default_rng(0)
    )
    labels = NOISY.replace(k=3).fit(x).labels
    assert np.sum(labels == labels[truth == 2][0]) == np.sum(truth == 2)


@pytest.mark.parametrize("name", ["uniform noise", "noise in many columns", "correlated"])
def test_the_tuning_follows_each_columns_units(name):
    x, _ = drawn(name)
    units = np.geomspace(1e-3, 1e4, x.shape[1])
    plain, moved = default_fit(name), NOISY.fit(x * units + 50 * units)
    np.testing.assert_array_equal(moved.labels, plain.labels)
    assert moved.extras["noise_density"] * units.prod() == pytest.approx(
        plain.extras["noise_density"], rel=1e-4
    )


@pytest.mark.parametrize("name", ["uniform noise", "noise in many columns", "clean and wide", "far cloud"])
def test_the_frozen_estimator_gives_the_same_fit_and_chooses_nothing(name):
    x, _ = drawn(name)
    fit, frozen = default_fit(name), NOISY.frozen_at(x)
    assert (frozen.k, frozen.noise_density) == (fit.extras["chosen_k"], fit.extras["noise_density"])
    assert frozen.fit(x, 7).objective == pytest.approx(fit.objective)
    assert frozen.frozen_at(x[::2]) is None


def test_a_fit_that_passes_over_a_higher_maximum_says_so_and_is_not_frozen():
    """Merging the two tight clusters frees a component for the outliers, within any bounds on the scales."""
    design = Design(400, 2, [[0, 0], [6, 0], [0, 60]], [1, 1, 8], noise=(0.05, cloud(-900, 0)))
    (x, truth), estimator = design(np.random.default_rng(0)), NOISY.replace(k=3)
    fit = estimator.fit(x)
    assert error(truth, fit.labels) < 0.01 and not fit.extras["global_maximum"]
    with pytest.raises(robfw.NotApplicable, match="no fixed tuning"):
        estimator.frozen_at(x)


@pytest.mark.parametrize(
    "given",
    [{"min_scale": 0.5}, {"noise_density": 1e-15}, {"min_scale_ratio": 0.5}, {"max_cluster_scale": 5}],
)
def test_a_given_floor_ratio_or_density_keeps_the_scatters_free(given):
    fit = NOISY.replace(k=2, **given).fit(drawn("correlated")[0])
    assert not np.allclose(*fit.scatters) and fit.scatters[:, 0, 1].all()


@pytest.mark.parametrize("name", ["uniform noise", "heavy noise", "small cluster"])
def test_tclust_finds_k_and_the_noise(name):
    x, truth = drawn(name)
    fit, frozen = AUTO.fit(x), AUTO.frozen_at(x)
    assert fit.k == 3 and error(truth, fit.labels) < 0.05
    assert fit.extras["alpha"] == np.mean(fit.labels < 0) == pytest.approx(np.mean(truth < 0), abs=0.03)
    assert (frozen.k, frozen.alpha) == (3, fit.extras["alpha"])
    np.testing.assert_array_equal(AUTO.fit(x * 1e-6).labels, fit.labels)


@pytest.mark.parametrize("name", ["clean and wide", "far apart", "elongated"])
def test_tclust_trims_next_to_nothing_of_clean_clusters(name):
    x, truth = drawn(name)
    fit = AUTO.fit(x)
    assert fit.k == truth.max() + 1 and fit.extras["alpha"] < 0.03


@pytest.mark.parametrize("estimator", [NOISY, AUTO, AUTO.replace(alpha=0.3)])
def test_a_limit_on_k_that_binds_is_not_silent(estimator):
    with pytest.warns(UserWarning, match="more than max_k = 2"):
        fit = estimator.replace(max_k=2).fit(drawn("uniform noise")[0])
    assert (fit.k, fit.extras["limited_by_max_k"]) == (2, 1)


@pytest.mark.parametrize("noise", ["none", "improper"])
def test_with_more_columns_than_rows_no_chance_pattern_is_a_cluster(noise):
    truth = np.arange(20) % 2
    x = np.random.default_rng(0).normal(size=(20, 30)) + 3 * truth[:, None]
    labels = robfw.estimator("mixture", noise=noise).fit(x).labels
    assert labels.tolist() in (truth.tolist(), (1 - truth).tolist())
