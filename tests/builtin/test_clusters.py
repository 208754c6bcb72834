"""The source `clusters`, and the overlap of clusters."""

import re

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris

import robfw
from robfw_builtin.distributions.overlap import normal_overlap
from robfw_builtin.numerics.quadratic_forms import chance_positive
from robfw_builtin.theory.nodes import nodes
from support.bayes import counted_overlaps, log_density


def clusters(n=10, **settings):
    return robfw.data_source("clusters", n=n, **settings)


def truth(seed=0, **settings):
    return clusters(**settings).draw(np.random.default_rng(seed)).parameters


def test_the_overlaps_of_iris_are_the_published_ones_in_any_units():
    x, species = load_iris(return_X_y=True)
    for rows in x, x * [1e-9, 1, 1e9, 5] + [0, 1e6, 0, 0]:
        groups = [rows[species == each] for each in range(3)]
        overlap = normal_overlap([each.mean(axis=0) for each in groups], [np.cov(each.T) for each in groups])
        assert (overlap.mean, overlap.max) == pytest.approx((0.0164393, 0.0493176), abs=1e-7)


@pytest.mark.parametrize("columns", [1, 2, 10, 100])
def test_quadratic_forms_agree_with_the_noncentral_chi_square_far_into_both_tails(columns):
    rng = np.random.default_rng(columns)
    scale = rng.choice([-1, 1], 40) * 10 ** rng.uniform(-3, 3, 40)
    shift = 10 ** rng.uniform(-3, 2, 40) * (rng.random(40) < 0.8)
    law = stats.ncx2(columns, columns * shift**2)
    cut = law.ppf(rng.choice([1e-3, 0.2, 0.5, 0.9, 1 - 1e-9], 40))
    squares, linear = (np.tile(each[:, None], columns) for each in (scale, scale * shift))
    found = chance_positive(squares, linear, scale * (columns * shift**2 - cut))
    assert found == pytest.approx(np.where(scale > 0, law.sf(cut), law.cdf(cut)), rel=1e-7)


def test_overlap_has_its_closed_forms():
    odds = np.log(3) / 12
    found = normal_overlap([0, 12], [1, 1], [3, 1]).misclassification
    assert [found[0, 1], found[1, 0]] == pytest.approx(stats.norm.sf([6 + odds, 6 - odds]), rel=1e-9, abs=0)
    # With one centre, the narrow cluster has a disc. If it is rare enough, it has nothing.
    disc, pair = 2 * np.log(4) / 0.75, (np.zeros((2, 2)), [np.eye(2), 4 * np.eye(2)])
    assert normal_overlap(*pair).max == pytest.approx(np.exp(-disc / 2) + 1 - np.exp(-disc / 8))
    for weights in [1, 4], [1, 9]:
        assert normal_overlap(*pair, weights).misclassification == pytest.approx(np.array([[0, 1], [0, 0]]))
    assert normal_overlap(np.ones((2, 2)), [[[3, 1], [1, 2]]] * 2).max == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [1]), "two clusters or more"),
        (([0, np.nan], [1, 1]), "means should be finite"),
        (([[0, 0], [1]], [1, 1]), "means should be an array"),
        ((np.eye(2), np.eye(2)), "shape"),
        (([0, 1], [1, 0]), "positive definite"),
        ((np.eye(2), [[[1, 0.5], [0, 1]]] * 2), "symmetric"),
        (([0, 1], [1, 1], [1, 0]), "2 positive numbers"),
    ],
)
def test_what_are_no_normal_clusters_is_refused(arguments, message):
    with pytest.raises(robfw.InputError, match=message):
        normal_overlap(*arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 3, "columns": 3, "balance": 0.4, "eccentricity": 0.9, "noise_columns": 1},
        {"k": 3, "scale_ratio": 0.5, "eccentricity": 0.8, "overlap_of": "max"},
        {"k": 2, "columns": 3, "balance": 0.5, "eccentricity": 0.9, "skew": 0.8, "df": 4, "noise_columns": 1},
    ],
)
def test_the_bayes_rule_errs_on_the_draws_as_often_as_was_asked(settings):
    source = clusters(n=20_000, overlap=0.3, **settings)
    counted = counted_overlaps(source, 40, np.random.default_rng(0)).mean(axis=0)
    assert getattr(counted, source.overlap_of)() == pytest.approx(0.3, rel=0.01)
    assert getattr(source.true_overlap(), source.overlap_of) == pytest.approx(0.3, rel=0.002)


@pytest.mark.parametrize(("df", "columns", "overlap"), [(1, 1, 0.01), (3, 8, 1e-5), (30, 3, 1e-9)])
def test_two_round_t_clusters_overlap_as_their_margins_do(df, columns, overlap):
    separation = clusters(k=2, columns=columns, df=df, overlap=overlap).true_separation()
    assert 2 * stats.t.sf(separation / 2, df) == pytest.approx(overlap, rel=0.01)


@pytest.mark.parametrize("settings", [{"skew": 0.9}, {"skew": 0.3, "df": 20, "scale_ratio": 3}])
def test_a_tiny_overlap_of_skewed_clusters_is_that_on_a_fine_grid(settings):
    source = clusters(k=2, columns=1, overlap=1e-7, balance=0.2, **settings)
    sample, x = source.draw(np.random.default_rng(0)), np.linspace(-99, 99, 200_000)[:, None]
    one, other = (
        np.exp(log_density(x, center, scatter, source.skew, source.df, np.ones(1)))
        for center, scatter in zip(sample.centers, sample.parameters["scatters"], strict=True)
    )
    one, other = one / one.sum(), other / other.sum()
    assert np.where(one > 0.2 * other, other, one).sum() == pytest.approx(1e-7, rel=0.01)


def test_an_overlap_out_of_reach_is_refused_with_a_range_that_is_right():
    settings = {"columns": 10, "eccentricity": 0.99}
    with pytest.raises(ValueError, match="cannot be reached") as refusal:
        clusters(overlap=0.5, **settings)
    greatest = float(re.search(r"between 0 and (\S+)\. ", str(refusal.value))[1])
    assert greatest == pytest.approx(clusters(separation=0, **settings).true_overlap().mean, rel=0.01)
    assert clusters(overlap=0.98 * greatest, **settings).true_separation() > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "set separation or overlap"),
        ({"separation": 1, "overlap": 0.1}, "Keep one"),
        ({"k": 1, "overlap": 0.1}, "two clusters"),
        ({"separation": 1, "skew": 0.5, "df": 2}, "df above 2"),
        ({"k": 50, "columns": 500, "overlap": 0.1}, "Set separation instead"),
        ({"k": 2, "df": 0.5, "overlap": 1e-9}, "tails are too heavy"),
        ({"k": 2, "df": 5, "scale_ratio": 0.1, "overlap": 0.9}, "between 0 and 0.1"),
    ],
)
def test_settings_that_give_no_design_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        clusters(**settings)


@pytest.mark.parametrize(("k", "columns"), [(2, 1), (5, 1), (3, 2), (7, 2), (4, 9), (20, 3)])
def test_each_centre_is_at_the_separation_from_its_nearest(k, columns):
    distances = squareform(pdist(truth(k=k, columns=columns, separation=5)["centers"]))
    assert np.sort(distances)[:, 1] == pytest.approx(np.full(k, 5))
    if k <= columns + 1:
        assert distances.max() == pytest.approx(5)


def test_a_factor_changes_only_what_it_names():
    base = {"k": 4, "columns": 3, "eccentricity": 0.8, "balance": 0.25, "scale_ratio": 0.5}
    first, other = truth(overlap=0.02, **base), truth(1, n=77, noise_columns=2, overlap=0.02, **base)
    assert np.array_equal(other["centers"], np.pad(first["centers"], [(0, 0), (0, 2)]))
    assert np.array_equal(other["scatters"][:, :3, :3], first["scatters"])
    assert np.array_equal(truth(overlap=0.2, **base)["scatters"], first["scatters"])
    assert np.array_equal(
        truth(separation=4, **base)["centers"], truth(k=4, columns=3, separation=4, skew=0.5, df=3)["centers"]
    )
    values = np.linalg.eigvalsh(first["scatters"])
    assert np.sqrt(1 - values[:, 0] / values[:, -1]) == pytest.approx(np.full(4, 0.8))
    assert values[-1] / values[0] == pytest.approx(np.full(3, 0.25))
    assert first["weights"][-1] / first["weights"][0] == pytest.approx(0.25)


@pytest.mark.parametrize("df", [None, 12])
def test_a_skewed_clusters_draws_nodes_and_density_have_its_true_parameters(df):
    source = clusters(n=200_000, k=1, eccentricity=0.9, skew=0.7, df=df, noise_columns=1, noise_scale=2)
    sample, (part,) = source.draw(np.random.default_rng(0)), source.population().parts
    scatter = sample.parameters["scatters"][0]
    covariance = scatter * np.where(np.arange(3) < 2, df / (df - 2) if df else 1, 1)
    points, weights = nodes(part, 4096, 0)
    for x, mass in (sample.x, None), (points, weights):
        assert np.average(x, axis=0, weights=mass) == pytest.approx(np.zeros(3), abs=0.015)
        assert np.cov(x.T, aweights=mass, ddof=0) == pytest.approx(covariance, abs=0.04)
    longest = np.linalg.eigh(scatter[:2, :2])[1][:, 1]
    longest *= np.sign(stats.skew(sample.x[:, :2] @ longest))
    x = sample.x[:50]
    expected = log_density(x[:, :2], np.zeros(2), scatter[:2, :2], 0.7, df, longest) - x[:, 2] ** 2 / 8
    assert np.ptp(part.log_density(x) - expected) < 1e-6
