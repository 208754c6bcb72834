import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import robfw
from mixture_oracle import log_likelihood, random_case
from robfw_builtin.estimators.model_based.families import Family
from support.fitting import mixture
from support.hennig import IMPROPER, RANGE, T1, T3, A, B, C, quantiles
from support.project import ROOT

HUBER = {"family": "huber"}
# From mixture_oracle.brute_force(*random_case(seed), starts=600), which takes a second for each seed.
BRUTE_FORCE = np.concatenate(
    [
        [-1025.40775, -98.0408411, 21.741283, -91.6336881, -76.4079776, -198.0060907],
        [-74.554464, -107.4339759, -85.8031968, -118.173838, -136.9156246, -122.4529285],
    ]
)
INLIERS = np.append(A, np.linspace(1.8, 3.2, 13))


def blobs(n=80, p=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p)) + 9 * (np.arange(n) % 2)[:, None]


@pytest.mark.parametrize(
    ("x", "settings", "k", "objective"),
    [
        (A, {"k": 2}, 2, -99.6446),
        (A, {"k": 2} | T3, 2, -102.2476),
        (A, {"k": 2} | T1, 2, -108.3111),
        (A, {"k": 2} | RANGE, 2, -99.3463),
        (A, {"k": 1} | IMPROPER, 1, -119.7322),
        (B, {"k": 1} | IMPROPER, 1, -177.0133),
        (A, {}, 2, -99.6446),
        (INLIERS, {}, 1, None),
        (INLIERS, T1, 3, None),
        (C, {}, 2, None),
        (C, T1, 1, None),
        (C, RANGE, 1, None),
        (np.append(C, np.linspace(1.55, 3.55, 12)), {}, 1, None),
        (np.append(C, np.repeat(C[[45, 48, 49]], 2)), {}, 5, -78.1381),
    ],
)
def test_hennigs_examples_for_twenty_seeds(x, settings, k, objective):
    for seed in range(20):
        fit = mixture(min_scale=0.025, **settings).fit(x, seed)
        assert (fit.k, fit.converged) == (k, True)
        assert objective is None or fit.objective == pytest.approx(objective, abs=5e-5)


def test_range_noise_on_data_a_takes_four_points():
    fit = mixture(k=2, min_scale=0.025, **RANGE).fit(A)
    assert (1 - fit.weights.sum(), np.sum(fit.labels < 0)) == (pytest.approx(0.198, abs=5e-4), 4)


def test_calibration_gives_the_figures_of_appendix_a1():
    extras = mixture(k=2, noise="improper", max_cluster_scale=5).fit(A).extras
    assert extras["min_scale"] / 5 == pytest.approx(0.00499, abs=5e-6)
    assert extras["noise_density"] == pytest.approx(0.011689, abs=5e-7)


@pytest.mark.parametrize("seed", range(len(BRUTE_FORCE)))
def test_default_search_is_as_good_as_brute_force(seed):
    x, settings = random_case(seed)
    assert mixture(**settings).fit(x).objective >= BRUTE_FORCE[seed] - 1e-6


@given(st.integers(0, 10**6))
def test_objective_is_the_likelihood_of_the_parameters_returned(seed):
    x, settings = random_case(seed)
    fit = mixture(**settings).fit(x)
    scales, noise = np.sqrt(fit.scatters.ravel()), fit.extras.get("noise_weight", 0)
    expected = log_likelihood(x, settings, fit.weights, fit.centers.ravel(), scales, noise)
    assert fit.objective == pytest.approx(expected, rel=1e-10)
    assert scales.min() >= settings["min_scale"] * (1 - 1e-12)
    assert fit.weights.sum() + noise == pytest.approx(1)
    np.testing.assert_allclose(fit.memberships.mean(axis=0), fit.weights, atol=1e-4)  # (2.16)


@pytest.mark.filterwarnings("ignore:too few rows")
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 3), st.booleans(), st.booleans())
def test_multivariate_fits_keep_their_constraint_and_equal_scipys_densities(seed, p, k, is_t, by_ratio):
    rng = np.random.default_rng(seed)
    x = (blobs(rng.integers(4, 60), p, seed) @ rng.normal(size=(p, p))).round(seed % 3)
    settings = ({"min_scale_ratio": 0.3} if by_ratio else {"min_scale": 0.2}) | (T3 if is_t else {})
    try:
        fit = mixture(k=k, effort=0.1, **settings).fit(x)
    except robfw.InputError as error:
        assert "unbounded" in str(error) or "distinct" in str(error)
        assume(False)
    laws = [
        stats.multivariate_t(center, scatter, df=3) if is_t else stats.multivariate_normal(center, scatter)
        for center, scatter in zip(fit.centers, fit.scatters, strict=True)
    ]
    terms = np.column_stack([law.logpdf(x) for law in laws])
    assert fit.objective == pytest.approx(special.logsumexp(terms, b=fit.weights, axis=1).sum())
    np.testing.assert_array_equal(
        fit.labels, (fit.weights * np.exp(terms - terms.max(axis=1)[:, None])).argmax(axis=1)
    )
    scales = np.sqrt(np.linalg.eigvalsh(fit.scatters))
    assert scales.min() >= (0.3 * scales.max() if by_ratio else 0.2) * (1 - 1e-9)


@pytest.mark.parametrize("name", ["normal", "t", "huber"])
@pytest.mark.parametrize("p", [1, 2, 5])
def test_each_family_is_a_density_with_its_stated_quantile(name, p):
    family = Family(name, 2.5, p)
    sphere = 2 * np.pi ** (p / 2) / special.gamma(p / 2)

    def mass(radius):
        return integrate.quad(
            lambda r: sphere * r ** (p - 1) * np.exp(family.log_peak - family.rho(r)), 0, radius
        )[0]

    assert (mass(np.inf), mass(family.radius_holding(0.95))) == pytest.approx((1, 0.95))


def test_bic_gives_forty_outliers_their_own_components():
    x = np.concatenate([quantiles(0, 120), quantiles(20, 120), quantiles(40, 120), 1e7 * np.arange(1, 41)])
    fit = mixture(min_scale=0.025).fit(x)
    assert np.bincount(fit.labels).tolist() == [120] * 3 + [1] * 40


def test_bic_finds_spikes_that_pay_only_together():
    """The rows of the far component are so spaced that a spike on any one of them loses."""
    clean, far = np.random.default_rng(0).normal(size=40), 100 + 14.375 * np.arange(14)
    spikes = len(far) * (stats.norm.logpdf(0, scale=0.025) - np.log(54))
    rest = stats.norm(clean.mean(), clean.std()).logpdf(clean).sum() + 40 * np.log(40 / 54)
    fit = mixture(min_scale=0.025, effort=0.1).fit(np.append(clean, far))
    assert fit.extras["bic"] >= 2 * (spikes + rest) - (3 * 15 - 1) * np.log(54) - 1e-6


def test_bic_finds_a_long_row_of_clusters():
    assert mixture().fit(np.concatenate([quantiles(6 * j, 30) for j in range(15)])).k == 15


def test_information_criteria_count_hennigs_parameters():
    for settings, parameters in ({}, 5), (RANGE, 6):
        fit = mixture(k=2, **settings).fit(A)
        assert fit.extras["bic"] == pytest.approx(2 * fit.objective - parameters * np.log(50))
    chosen = mixture(k="aic", min_scale=0.025).fit(INLIERS)
    fixed = [mixture(k=k, min_scale=0.025).fit(INLIERS).extras["aic"] for k in range(1, 8)]
    assert chosen.extras["aic"] == pytest.approx(max(fixed))


def test_a_cap_that_binds_is_not_silent():
    with pytest.warns(UserWarning, match="more than max_k = 2"):
        fit = mixture(max_k=2).fit(np.append(A, 1e6))
    assert (fit.k, fit.extras["limited_by_max_k"]) == (2, 1)
    assert mixture(max_k=2).fit(A).extras["limited_by_max_k"] == 0


def test_default_floor_comes_from_within_the_clusters():
    floor = mixture().fit(A).extras["min_scale"]
    for outliers in [1e100], [30] * 5, 1e7 * np.arange(1, 6):
        assert mixture(k=2).fit(np.append(A, outliers)).extras["min_scale"] == pytest.approx(floor, rel=0.2)
    assert mixture().fit(np.append(A, A * 1.2 + 1000)).k == 4
    assert mixture().fit(np.concatenate([quantiles(mean, 25) for mean in (0, 6, 1000, 1006)])).k == 4


def test_default_floor_spares_a_tight_cluster_and_a_narrow_ellipse():
    fit = mixture(k=2).fit(np.append(quantiles(0, 30, 0.01), quantiles(40, 70, 5)))
    assert fit.scatters[0, 0, 0] == pytest.approx(quantiles(0, 30, 0.01).var())
    x = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 1], [0, 0.01]]
    np.testing.assert_allclose(mixture(k=1).fit(x).scatters[0], np.cov(x.T, bias=True))


def test_whole_minutes_get_no_spikes():
    waiting = np.loadtxt(ROOT / "experiments/data/faithful.csv", delimiter=",", skiprows=1)[:, 1]
    assert mixture().fit(waiting).k == 2 < mixture(min_scale=0.005 * waiting.std()).fit(waiting).k


@pytest.mark.parametrize("p", [1, 2, 5])
def test_bic_picks_one_component_for_one_normal(p):
    chosen = [mixture().fit(np.random.default_rng([p, seed]).normal(size=(50, p))).k for seed in range(40)]
    assert chosen.count(1) >= 36


@pytest.mark.parametrize("settings", [{}, T3, HUBER, RANGE, {"noise": "improper"}])
@pytest.mark.parametrize(
    ("units", "shift"), [([1e-9, 1e-9], 0), ([1, 1], 1e9), ([1e-6, 3e7], 0), ([1e140, -1], 0)]
)
def test_default_fit_follows_each_columns_units(settings, units, shift):
    plain, moved = (mixture(k=2, **settings).fit(x) for x in (blobs(), blobs() * units + shift))
    np.testing.assert_array_equal(moved.labels, plain.labels)
    np.testing.assert_allclose((moved.centers - shift) / units, plain.centers, atol=1e-4)
    assert moved.objective + 80 * np.log(np.abs(units)).sum() == pytest.approx(plain.objective, abs=1e-4)


@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("settings", [{}, T1, HUBER])
@pytest.mark.parametrize(("unit", "place"), [(1, 1e100 / 3), (1e-9, -1e150)])
def test_isolated_outliers_leave_the_rest_exact(p, copies, settings, unit, place):
    """Lemma 4.3: the groups are fitted apart."""
    clean, estimator = blobs(p=p) * unit, mixture(k=2, min_scale=0.025 * unit, **settings)
    alone, fit = (
        estimator.fit(clean),
        estimator.replace(k=3).fit(np.vstack([clean, np.full((copies, p), place)])),
    )
    far = fit.labels[-1]
    assert fit.centers[far].tolist() == [place] * p
    np.testing.assert_allclose(fit.scatters[far], np.eye(p) * (0.025 * unit) ** 2)
    np.testing.assert_allclose(np.delete(fit.centers, far, axis=0) / unit, alone.centers / unit, atol=1e-5)
    assert not fit.extras["condition_capped"]


def test_a_t_component_is_exact_where_squared_distances_overflow():
    x = np.append(quantiles(0, 20) * 1e-9, 1e150)
    fit = mixture(k=1, min_scale=1e-11, **T3).fit(x)
    center, scale = fit.centers.item(), fit.scatters.item() ** 0.5
    far = stats.t.logpdf(1e100, 3) - 4 * np.log(1e50 / scale) - np.log(scale)
    assert fit.objective == pytest.approx(stats.t(3, center, scale).logpdf(x[:-1]).sum() + far)
    assert 1e-10 < scale < 1e-8


def test_a_scatter_that_spans_a_gross_outlier_is_capped_and_says_so():
    fit = mixture(k=1, min_scale=0.025).fit(np.vstack([blobs(), [[1e100, 1e100]]]))
    assert fit.extras["condition_capped"]
    assert np.linalg.cond(fit.scatters[0]) == pytest.approx(1e12, rel=0.01)


def test_degenerate_data():
    assert mixture().fit([[3.0, 4.0]]).centers.tolist() == [[3, 4]]
    assert mixture().fit([7] * 20).k == 1
    assert mixture().fit([0] * 30 + [1000] * 30).centers.tolist() == [[0], [1000]]
    with pytest.warns(UserWarning, match="too few rows"):
        assert mixture(k=2, **RANGE).fit(np.random.default_rng(0).normal(size=(4, 9))).k == 2
    padded = mixture().fit(np.column_stack([blobs(), np.full(80, 0.1)]))
    np.testing.assert_array_equal(padded.labels, np.arange(80) % 2)


@pytest.mark.parametrize(
    ("settings", "x", "cause"),
    [
        ({"k": 2, "min_scale_ratio": 0.1} | RANGE, [1, 1, 1, 2, 2, 3, 4, 5], "unbounded"),
        ({"max_scale_factor": 3}, A, "multiple of min_scale"),
        ({"max_noise": 0.2}, A, "no effect"),
        ({"min_scale_ratio": 0.1}, A, "no limit on k.*Lemma A.1"),
        ({"k": 2, "min_scale_ratio": 0.1}, [1, 1, 2, 2], "unbounded"),
        ({"k": 1, "min_scale_ratio": 0.1} | T1, [0, 0, 0, 1, 2], "unbounded"),
        ({"k": 3}, [1, 1, 2], "2 distinct rows"),
        ({"min_scale": 1, "max_cluster_scale": 5}, A, "Keep one"),
        ({"family": "t"}, A, "needs df"),
        ({"df": 3}, A, "no effect"),
        ({"k": "best"}, A, "'bic', 'aic' or 'icl'"),
    ],
)
def test_refusals_give_the_reason(settings, x, cause):
    with pytest.raises(robfw.InputError, match=cause):
        mixture(**settings).fit(x)


def test_a_criterion_looks_past_a_run_of_near_misses():
    """Two and three components fall just short of one, and four win."""
    x = np.append(A, [-4.37, 2.44, 2.45, 2.84, 9.42, 11.86])
    best = max(robfw.estimator("mixture", k=k, min_scale=0.025).fit(x).extras["bic"] for k in range(1, 8))
    for seed in range(5):
        fit = robfw.estimator("mixture", min_scale=0.025).fit(x, seed)
        assert (fit.k, fit.extras["bic"]) == (4, pytest.approx(best))


@pytest.mark.parametrize("strays", [0, 2, 10, 30])
def test_rows_off_the_grid_do_not_hide_the_rounding(strays):
    rng, truth = np.random.default_rng(strays), np.repeat([0, 1], 100)
    x = np.round(1.5 + 0.35 * (rng.normal(size=(200, 2)) + 8 * truth[:, None]))
    fit = robfw.estimator("mixture", k=2, noise="improper").fit(
        np.vstack([x, rng.uniform(1, 5, (strays, 2))])
    )
    assert fit.extras["min_scale"] == 0.5
    assert np.mean(fit.labels[:200] == truth) > 0.98


def test_two_values_are_a_code_beside_a_measurement_and_clusters_alone():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 100)
    code = rng.integers(2, size=200)
    fit = robfw.estimator("mixture", k=2).fit(np.column_stack([rng.normal(8.0 * truth), code]))
    np.testing.assert_array_equal(fit.labels, truth)
    np.testing.assert_array_equal(robfw.estimator("mixture").fit(code).labels, code)


def test_an_isolated_outlier_is_its_own_centre_to_the_last_digit():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = np.vstack([rng.normal(size=(30, 5)), 1e100 * rng.uniform(1, 2, (1, 5))])
        np.testing.assert_array_equal(robfw.estimator("mixture", k=2).fit(x).centers[1], x[-1])
