import itertools

import numpy as np
import pytest
from scipy import optimize, stats

import robfw
from robfw_builtin.estimators.model_based.tclust.figures import draw_objectives


def tclust(**settings):
    return robfw.estimator("tclust", **settings)


def test_geyser_objective_is_that_of_rs_tclust(geyser):
    for seed in range(20):
        fit = tclust(k=3, alpha=0.082).fit(geyser, seed)
        assert (np.sum(fit.labels >= 0), fit.objective) == (249, pytest.approx(-373.295994, abs=5e-7))


def test_m5_fit_is_consistent_and_keeps_its_ratio():
    sample = robfw.data_source("m5").draw(np.random.default_rng(1))
    fit = tclust(k=3, alpha=0.1, eigenvalue_ratio=20).fit(sample.x)
    laws = map(stats.multivariate_normal, fit.centers, fit.scatters)
    terms = np.column_stack([law.logpdf(sample.x) for law in laws]) + np.log(fit.weights / 0.9)
    kept = np.argsort(-terms.max(axis=1))[:1800]
    assert fit.objective == pytest.approx(terms.max(axis=1)[kept].sum())
    np.testing.assert_array_equal(fit.labels[kept], terms.argmax(axis=1)[kept])
    assert np.exp(np.ptp(np.log(np.linalg.eigvalsh(fit.scatters)))) == pytest.approx(20)
    np.testing.assert_allclose(fit.centers, sorted(sample.centers.tolist()), atol=0.8)


@pytest.mark.parametrize("seed", range(10))
def test_tiny_samples_with_equal_variances_equal_enumeration(seed):
    x = np.random.default_rng(seed).standard_t(2, size=(8, 2))
    best = -np.inf
    for labels in map(np.array, itertools.product([-1, 0, 1], repeat=8)):
        if np.sum(labels < 0) == 1:
            groups = [x[labels == j] for j in (0, 1) if j in labels]
            variance = sum(np.square(group - group.mean(axis=0)).sum() for group in groups) / 14
            mixing = sum(len(group) * np.log(len(group) / 7) for group in groups)
            best = max(best, mixing - 7 * (np.log(2 * np.pi * variance) + 1))
    assert tclust(k=2, alpha=0.125, eigenvalue_ratio=1).fit(x).objective == pytest.approx(best)


def test_trimmed_outliers_and_units_change_nothing(geyser):
    plain = tclust(k=3, alpha=0.082).fit(geyser)
    spoilt = np.vstack([geyser * 1e-9, np.full((3, 2), 1e100)])
    fit = tclust(k=3, alpha=25 / 274).fit(spoilt)
    np.testing.assert_array_equal(fit.labels[:271], plain.labels)
    np.testing.assert_allclose(fit.scatters * 1e18, plain.scatters)


def test_kept_rows_on_k_points_are_refused():
    with pytest.raises(robfw.InputError, match="unbounded"):
        tclust(k=2, alpha=0.2).fit([0] * 5 + [1] * 4 + [7])


def test_m5_has_its_design():
    sample = robfw.data_source("m5").draw(np.random.default_rng(0))
    assert np.bincount(sample.labels + 1).tolist() == [200, 360, 720, 720]
    noise = sample.x[sample.labels < 0]
    for label, covariance in enumerate([np.eye(2), np.diag([45, 30]), [[15, -10], [-10, 15]]]):
        np.testing.assert_allclose(
            np.cov(sample.x[sample.labels == label].T), covariance, rtol=0.2, atol=0.1 * np.max(covariance)
        )
        offsets = noise - [[0, 8], [8, 0], [-8, -8]][label]
        assert (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1).min() > stats.chi2.ppf(0.975, 2)


@pytest.mark.parametrize(
    ("settings", "bic"),
    [
        ({"eigenvalue_ratio": 50}, 1278.35129),
        ({"eigenvalue_ratio": 5, "restriction": "determinant"}, 1275.522559),
    ],
)
def test_the_banknotes_have_rs_objective_and_bic(banknotes, settings, bic):
    fit = tclust(k=2, alpha=0.1, **settings).fit(banknotes)
    assert (fit.objective, fit.extras["bic"]) == pytest.approx((-496.940557, -bic), abs=1e-5)


def test_the_bic_is_the_best_over_fixed_k(geyser):
    fixed = [tclust(k=k, alpha=0.082).fit(geyser).extras["bic"] for k in range(1, 7)]
    estimator = tclust(k="bic", alpha=0.082)
    assert estimator.fit(geyser).extras["bic"] == pytest.approx(max(fixed))
    assert estimator.frozen_at(geyser).k == 1 + np.argmax(fixed)


@pytest.mark.parametrize("ratio", [1, 3])
def test_the_determinant_restriction_equals_a_numerical_optimum_for_its_partition(geyser, ratio):
    fit = tclust(k=3, alpha=0.082, restriction="determinant", eigenvalue_ratio=ratio).fit(geyser)
    groups = [geyser[fit.labels == j] for j in range(3)]
    sizes = np.array([len(group) for group in groups])
    free = np.log([np.linalg.det(np.cov(group.T, bias=True)) for group in groups])

    def loss(low):
        held = free.clip(low, low + np.log(ratio))
        return sizes @ (held / 2 + np.exp((free - held) / 2) + np.log(2 * np.pi) - np.log(sizes / 249))

    assert fit.objective == pytest.approx(-optimize.minimize_scalar(loss, bounds=(-20, 5)).fun)
    assert np.exp(np.ptp(np.linalg.slogdet(fit.scatters)[1])) == pytest.approx(ratio)


def test_the_determinant_restriction_follows_any_linear_map(geyser):
    estimator = tclust(k=3, alpha=0.082, restriction="determinant", eigenvalue_ratio=2)
    mapped = estimator.fit(geyser @ [[1e4, 2e-4], [3e3, 1.6e-4]])  # of determinant 1
    assert mapped.objective == pytest.approx(estimator.fit(geyser).objective)


def test_a_report_draws_the_objective_over_k_and_alpha(project):
    results = project.run(
        """
        replicates = 1
        data = [{use = "normal", n = 60, means = [[0, 0], [6, 0]]}]
        estimator = [{use = "tclust", vary.k = [1, 2, 3], vary.alpha = [0, 0.1]}]
        measure = [{use = "estimates"}]
        """
    )
    [experiment] = results.query("select distinct experiment from summary")["experiment"]
    canvas = robfw.Canvas(experiment, lambda sql, given: results.query(sql, given), {}, {})
    draw_objectives(canvas)
    [axes] = canvas.drawings[0].figure.axes
    stored = results.query("select mean from summary where quantity = 'objective'")
    assert [line.get_label() for line in axes.lines] == ["k = 1", "k = 2", "k = 3"]
    assert sorted(y for line in axes.lines for y in line.get_ydata()) == sorted(stored["mean"])
