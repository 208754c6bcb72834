"""The default fits on designs with known classes, and what they choose."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine

import robfw
from defaults import error
from labelled_sets import HELD_OUT, TUNING, Design, box, cloud

NOISY = robfw.estimator("mixture", noise="improper")
AUTO = robfw.estimator("tclust", k="bic", alpha="auto")

# The least error of R's Mclust, tclust and otrimle.
PEERS = {
    "clean 200 x 20": 0.0,
    "30% noise 1000 x 2": 0.07,
    "10% noise in two columns of 2000 x 20": 0.02,
    "wide beside tight 300 x 2": 0.0,
    "correlated 200 x 6": 0.05,
    "far apart 200 x 2": 0.0,
}


def drawn(name, seed=100):
    return (TUNING | HELD_OUT)[name](np.random.default_rng(seed))


@pytest.mark.parametrize("name", PEERS)
def test_the_default_is_close_to_the_best_peer_and_finds_k(name):
    x, truth = drawn(name)
    assert error(truth, NOISY.replace(k=truth.max() + 1).fit(x).labels) < PEERS[name] + 0.05
    assert NOISY.fit(x).k == truth.max() + 1


@pytest.mark.parametrize(
    "name",
    ["clean 90 x 1", "noise to one side 500 x 2", "tight beside wide 600 x 8", "missing-value codes 300 x 4"],
)
def test_the_default_finds_the_classes_of_designs_that_it_was_not_tuned_on(name):
    """Their classes are at least six standard deviations apart, so the best rule errs on under 1%."""
    x, truth = drawn(name)
    fit = NOISY.replace(k=truth.max() + 1).fit(x)
    assert error(truth, fit.labels) < 0.05


@pytest.mark.parametrize(("load", "mclust"), [(load_iris, 0.033), (load_wine, 0.011)])
def test_the_default_is_close_to_mclust_on_real_data(load, mclust):
    x, truth = load(return_X_y=True)
    assert error(truth, NOISY.replace(k=3).fit(x).labels) < mclust + 0.05


def test_the_second_forgers_notes_are_a_cluster(banknotes):
    assert sorted(np.bincount(NOISY.fit(banknotes).labels)) == [16, 85, 99]


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_mixture_parts_200_rows_in_20_columns(seed):
    x, truth = drawn("clean 200 x 20", seed)
    assert error(truth, robfw.estimator("mixture", k=3).fit(x).labels) < 0.05


def test_the_plain_bic_finds_clusters_of_unlike_spread_in_15_columns():
    x, truth = drawn("unequal spreads 300 x 15")
    assert error(truth, robfw.estimator("mixture").fit(x).labels) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_heavy_noise_in_two_columns_of_ten_takes_no_component(seed):
    design = Design(1000, 10, [[0, 0], [7, 0], [3, 7]], noise=(0.4, box(-15, 22, 2)))
    x, truth = design(np.random.default_rng(seed))
    assert error(truth, NOISY.replace(k=3).fit(x).labels) < 0.1


def test_a_flat_cluster_beside_a_tight_one_is_not_noise_when_k_counts_it():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [300, 150])
    x = np.vstack([rng.lognormal(0, 0.4, (300, 6)), rng.uniform(1, 12, (150, 6))])
    assert error(truth, NOISY.replace(k=2).fit(x).labels) < 0.05


def test_the_density_is_that_of_uniform_noise():
    x, _ = drawn("30% noise 1000 x 2")
    assert NOISY.replace(k=3).fit(x).extras["noise_density"] == pytest.approx(1 / 37**2, rel=0.05)


@pytest.mark.parametrize("name", ["t(3) 500 x 3", "skewed 600 x 4"])
def test_heavy_and_skewed_tails_are_neither_noise_nor_clusters(name):
    x, truth = drawn(name)
    fit = NOISY.fit(x)
    assert fit.k == truth.max() + 1 and np.mean(fit.labels < 0) < 0.04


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


@pytest.mark.parametrize("name", ["30% noise 1000 x 2", "20% noise 600 x 30", "correlated 200 x 6"])
def test_the_tuning_follows_each_columns_units(name):
    x, _ = drawn(name)
    units = np.geomspace(1e-3, 1e4, x.shape[1])
    plain, moved = NOISY.fit(x), NOISY.fit(x * units + 50 * units)
    np.testing.assert_array_equal(moved.labels, plain.labels)
    assert moved.extras["noise_density"] * units.prod() == pytest.approx(
        plain.extras["noise_density"], rel=1e-4
    )


@pytest.mark.parametrize(
    "name", ["30% noise 1000 x 2", "20% noise 600 x 30", "clean 200 x 20", "far cloud 400 x 3"]
)
def test_the_frozen_estimator_gives_the_same_fit_and_chooses_nothing(name):
    x, _ = drawn(name)
    fit, frozen = NOISY.fit(x), NOISY.frozen_at(x)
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
    fit = NOISY.replace(k=2, **given).fit(drawn("correlated 200 x 6")[0])
    assert not np.allclose(*fit.scatters) and fit.scatters[:, 0, 1].all()


@pytest.mark.parametrize(
    "name", ["30% noise 1000 x 2", "40% noise 800 x 5", "small cluster, 5% noise 1000 x 4"]
)
def test_tclust_finds_k_and_the_noise(name):
    x, truth = drawn(name)
    fit, frozen = AUTO.fit(x), AUTO.frozen_at(x)
    assert fit.k == 3 and error(truth, fit.labels) < 0.05
    assert fit.extras["alpha"] == np.mean(fit.labels < 0) == pytest.approx(np.mean(truth < 0), abs=0.03)
    assert (frozen.k, frozen.alpha) == (3, fit.extras["alpha"])
    np.testing.assert_array_equal(AUTO.fit(x * 1e-6).labels, fit.labels)


@pytest.mark.parametrize("name", ["clean 200 x 20", "far apart 200 x 2", "elongated 400 x 10"])
def test_tclust_trims_next_to_nothing_of_clean_clusters(name):
    x, truth = drawn(name)
    fit = AUTO.fit(x)
    assert fit.k == truth.max() + 1 and fit.extras["alpha"] < 0.03


@pytest.mark.parametrize("estimator", [NOISY, AUTO, AUTO.replace(alpha=0.3)])
def test_a_limit_on_k_that_binds_is_not_silent(estimator):
    with pytest.warns(UserWarning, match="more than max_k = 2"):
        fit = estimator.replace(max_k=2).fit(drawn("30% noise 1000 x 2")[0])
    assert (fit.k, fit.extras["limited_by_max_k"]) == (2, 1)


@pytest.mark.parametrize("noise", ["none", "improper"])
def test_with_more_columns_than_rows_no_chance_pattern_is_a_cluster(noise):
    truth = np.arange(20) % 2
    x = np.random.default_rng(0).normal(size=(20, 30)) + 3 * truth[:, None]
    labels = robfw.estimator("mixture", noise=noise).fit(x).labels
    assert labels.tolist() in (truth.tolist(), (1 - truth).tolist())
