"""Covariance structures, estimated tails, the cap on the noise, OTRIMLE and the ICL."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn.datasets import load_iris

import robfw
from robfw_builtin.estimators.model_based.tuning.otrimle import otrimle_criterion
from support.fitting import mixture

IRIS = load_iris().data
OTRIMLE = {"k": 2, "noise": "improper", "min_scale_ratio": 20**-0.5}
SECOND_FORGER = np.array([111, 116, 138, 148, 160, 161, 162, 167, 168, 171, 180, 182, 187, 192, 194]) - 1


def two_clusters(rng, first, second, n=300):
    return np.vstack([rng.normal(size=(n, 3)) @ first, 15 + rng.normal(size=(n, 3)) @ second])


@pytest.mark.parametrize(
    ("covariance", "objective", "bic", "icl"),
    [
        ("full", -180.1854771, -580.8389072, -584.0454596),
        ("tied", -256.3540431, -632.9633333, -637.7944696),
        ("tied_diagonal", -361.4255220, -813.0424794, -820.7264255),
        ("spherical", -384.3140951, -853.8089901, -860.9007345),
    ],
)
def test_iris_has_mclusts_likelihood_and_criteria(covariance, objective, bic, icl):
    fit = mixture(k=3, covariance=covariance).fit(IRIS)
    assert (fit.objective, fit.extras["bic"]) == pytest.approx((objective, bic), abs=1e-5)
    assert fit.extras["icl"] == pytest.approx(icl, abs=2e-3)


def test_diagonal_scatters_beat_mclusts_and_are_the_weighted_variances():
    fit = mixture(k=3, covariance="diagonal").fit(IRIS)
    assert fit.objective > -307.1775716
    for shares, scatter in zip(fit.memberships.T, fit.scatters, strict=True):
        np.testing.assert_allclose(
            scatter, np.diag(np.diag(np.cov(IRIS.T, aweights=shares, bias=True))), atol=1e-6
        )


SKEW = np.array([[1, 0.9, 0], [0, 1, 0.9], [0, 0, 1]])


@pytest.mark.parametrize("noise", ["none", "improper"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.eye(3), 2 * np.eye(3), "spherical"),
        (np.diag([1, 2, 3]), np.diag([3, 1, 1]), "diagonal"),
        (SKEW, SKEW, "tied"),
        (SKEW, SKEW.T, "full"),
    ],
)
def test_auto_chooses_the_true_covariance_and_freezes_it(first, second, expected, noise):
    x, estimator = (
        two_clusters(np.random.default_rng(0), first, second),
        mixture(k=2, covariance="auto", noise=noise),
    )
    extras = estimator.fit(x).extras
    for name in "tied", "diagonal", "spherical":
        assert extras[f"covariance_{name}"] == (name == expected)
    assert estimator.frozen_at(x).covariance == expected


def test_a_tied_scatter_does_not_put_a_spike_on_every_row():
    x = np.random.default_rng(0).normal(size=(40, 12))
    assert mixture(covariance="tied_diagonal", min_scale=0.01).fit(x).k == 1


def test_estimated_df_beats_teigen_on_iris_and_equals_scipys_densities():
    fit = mixture(k=3, family="t", df="auto").fit(IRIS)
    parts = enumerate(zip(fit.centers, fit.scatters, strict=True))
    terms = [stats.multivariate_t(*each, df=fit.extras[f"df[{j}]"]).logpdf(IRIS) for j, each in parts]
    assert fit.objective == pytest.approx(special.logsumexp(terms, b=fit.weights[:, None], axis=0).sum())
    assert fit.objective > -179.74748


def test_one_t_is_scipys_maximum_likelihood_fit():
    x = 3 + 2 * np.random.default_rng(0).standard_t(4, 500)
    df, center, scale = stats.t.fit(x)
    estimator = mixture(k=1, family="t", df="auto")
    fit = estimator.fit(x)
    assert (fit.extras["df"], fit.centers.item(), fit.scatters.item()) == pytest.approx(
        (df, center, scale**2), rel=1e-3
    )
    assert estimator.frozen_at(x[:, None]).df == pytest.approx(df, rel=1e-3)


def test_stored_tails_follow_their_clusters_numbers(project):
    project.run(
        """
        replicates = 2
        data = [{use = "normal", n = 400, means = [30, 0]}]
        contamination = [{use = "points", at = [[23], [24], [36], [37], [38]]}]
        estimator = [{use = "mixture", k = 2, family = "t", df = "auto"}]
        measure = [{use = "estimates"}]
        """
    )
    means = dict(project.rows("select quantity, mean from summary"))
    assert means["center[0,0]"] > 25 and means["df[0]"] < 7 < means["df[1]"]


def test_the_contaminated_normal_equals_a_direct_optimum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400) * np.where(rng.random(400) < 0.15, 6, 1)

    def loss(theta):
        center, scale, share, inflation = theta
        parts = (
            (1 - share) * stats.norm.pdf(x, center, scale),
            share * stats.norm.pdf(x, center, scale * inflation**0.5),
        )
        return -np.log(sum(parts)).sum()

    best = optimize.minimize(
        loss, [0, 1, 0.1, 20], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}
    )
    fit = mixture(k=1, family="contaminated").fit(x)
    ours = (
        fit.centers.item(),
        fit.scatters.item() ** 0.5,
        fit.extras["bad_share[0]"],
        fit.extras["inflation[0]"],
    )
    assert ours == pytest.approx(best.x, rel=1e-3) and fit.objective == pytest.approx(-best.fun)
    assert (fit.labels[np.abs(x) > 5] == -1).all() and (fit.labels[np.abs(x) < 3] == 0).all()


def test_the_contaminated_normal_flags_a_gross_outlier_and_few_clean_rows():
    clean = np.random.default_rng(0).normal(size=(30, 40, 1))
    assert np.mean([mixture(k=1, family="contaminated").fit(x).labels < 0 for x in clean]) < 0.02
    fit = mixture(k=1, family="contaminated").fit(np.append(clean[0], 1e100))
    assert fit.labels[-1] == -1 and fit.centers.item() == pytest.approx(clean[0].mean())


def test_a_t_mixture_flags_rows_past_the_chi_squared_quantile_only_if_asked():
    plain, flagging = (mixture(k=3, family="t", df=4, outlier_quantile=q).fit(IRIS) for q in (None, 0.95))
    offsets = IRIS - plain.centers[plain.labels]
    squares = np.einsum("id,ide,ie->i", offsets, np.linalg.inv(plain.scatters)[plain.labels], offsets)
    assert plain.labels.min() == 0 > flagging.labels.min()
    np.testing.assert_array_equal(
        flagging.labels, np.where(squares > stats.chi2.ppf(0.95, 4), -1, plain.labels)
    )


def test_the_banknotes_have_otrimles_fit_at_its_density(banknotes):
    fit = mixture(noise_density=np.exp(-8), **OTRIMLE).fit(banknotes)
    assert fit.objective == pytest.approx(-726.0267, abs=5e-5)
    assert np.bincount(fit.labels + 1).tolist() == [19, 85, 96]
    assert otrimle_criterion(banknotes, fit) == pytest.approx(0.046474, abs=1e-5)


def test_the_otrimle_density_beats_rs_and_follows_the_units(banknotes):
    estimator = mixture(noise_density="otrimle", **OTRIMLE)
    fit, scaled = estimator.fit(banknotes), estimator.fit(1000 * banknotes)
    assert fit.extras["otrimle_criterion"] < 0.046474 and (fit.labels[SECOND_FORGER] == -1).all()
    assert scaled.extras["noise_density"] * 1e18 == pytest.approx(fit.extras["noise_density"], rel=1e-6)
    assert estimator.frozen_at(banknotes).fit(banknotes).objective == pytest.approx(fit.objective)


@given(st.integers(0, 10**6), st.sampled_from([None, 0.1, 0.3]))
def test_a_ratio_with_noise_keeps_both_the_cap_and_the_ratio(seed, cap):
    x = np.random.default_rng(seed).standard_t(3, size=(60, 2))
    estimator = mixture(k=2, noise="improper", noise_density=1.0, min_scale_ratio=0.3, max_noise=cap)
    fit = estimator.replace(effort=0.1).fit(x)
    laws = map(stats.multivariate_normal, fit.centers, fit.scatters)
    clusters, noise = fit.weights @ [law.pdf(x) for law in laws], fit.extras["noise_weight"]
    assert fit.objective == pytest.approx(np.log(clusters + noise).sum())
    assert np.mean(noise / (clusters + noise)) == pytest.approx(
        cap or 0.5
    )  # so dense a noise wants every row
    values = np.linalg.eigvalsh(fit.scatters)
    assert values.min() >= 0.09 * values.max() * (1 - 1e-9)


def test_a_given_floor_and_density_have_no_cap():
    x = np.append(np.linspace(-1, 1, 20), 1e3 * np.arange(1, 61))
    fit = mixture(k=1, noise="improper", noise_density=0.01, min_scale=0.1).fit(x)
    assert np.sum(fit.labels < 0) == 60


def test_the_icl_is_the_best_over_fixed_k_and_passes_over_an_overlap():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900) + np.repeat([0, 2.8, 12], 300)
    by_icl = mixture(k="icl").fit(x)
    assert (mixture(k="bic").fit(x).k, by_icl.k) == (3, 2)
    assert by_icl.extras["icl"] == pytest.approx(max(mixture(k=k).fit(x).extras["icl"] for k in range(1, 5)))


def test_the_ceiling_holds_the_scales():
    x = np.random.default_rng(0).normal(size=(100, 3)) * [1, 10, 100]
    fit = mixture(k=1, min_scale=[0.5, 0.5, 5], max_scale_factor=4).fit(x)
    free = np.linalg.eigvalsh(np.cov((x / [0.5, 0.5, 5]).T, bias=True))
    held = np.linalg.eigvalsh(fit.scatters[0] / np.outer([0.5, 0.5, 5], [0.5, 0.5, 5]))
    np.testing.assert_allclose(held, free.clip(1, 16))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("mixture", {"covariance": "full"}, "need 12 and have 10, so the bounds"),
        ("mixture", {}, "need 12 and have 10, so they were made"),
        ("tclust", {"alpha": 0}, "need 12 and have 10"),
    ],
)
def test_ten_rows_for_two_full_covariances_in_five_columns_warn(name, settings, words):
    with pytest.warns(UserWarning, match=words):
        robfw.estimator(name, k=2, **settings).fit(np.random.default_rng(0).normal(size=(10, 5)))


def test_a_full_component_with_fewer_rows_than_columns_warns():
    with pytest.warns(UserWarning, match="in 20 columns, so it may be a chance pattern"):
        mixture(k=3, covariance="full", effort=0.1).fit(np.random.default_rng(0).normal(size=(100, 20)))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"covariance": "tied"}, "tied scales"),
        ({"family": "contaminated"}, "contaminated"),
        ({"noise": "improper", "noise_density": 0.01, "min_scale_ratio": 0.1}, "cap on the noise"),
    ],
)
def test_no_theorem_is_claimed_for_what_the_paper_lacks(project, settings, words):
    study = {
        "data": {"use": "normal_quantiles", "means": [0, 5], "sizes": 25},
        "estimator": {"use": "mixture", "k": 2} | settings,
        "measure": "breakdown_bound",
    }
    robfw.run(study, project.store, jobs=1, quiet=True)
    [(message,)] = project.rows("select message from failures")
    assert words in message
