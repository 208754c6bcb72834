"""The classical estimators' covariances, precision weights, and `covariance_of` for any estimator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robfw
from robfw_builtin.inference import covariance_of, robustness_weights, uncertainty
from support.r import directly

TABLES = Path(__file__).parent / "tables"
REGRESSIONS = ["least_squares", "m_regression", "lts", "s_regression", "mm_regression"]
LEAST_SQUARES, MM = robfw.estimator("least_squares"), robfw.estimator("mm_regression")

RNG = np.random.default_rng(0)
ROWS = RNG.standard_t(5, size=(60, 4))
WEIGHTS, GROUPS = RNG.uniform(0.3, 3, 60), RNG.integers(9, size=60)
CARRIERS = np.column_stack([np.ones(60), ROWS[:, :-1]])


def errors_of(estimator, x, errors="auto", **of_rows):
    sample = robfw.Sample(x=x, **of_rows)
    return covariance_of(estimator, sample, estimator.fit(sample), errors)


def coefficients(fit):
    return np.append(fit.parameters.get("intercept", []), fit.parameters["slope"])


@pytest.mark.parametrize(
    ("errors", "kind"),
    [("auto", "nonrobust"), ("sandwich", "HC0"), ("hc1", "HC1"), ("hc3", "HC3"), ("auto", "cluster")],
)
def test_weighted_least_squares_has_statsmodels_covariance(errors, kind):
    groups = {"groups": GROUPS} if kind == "cluster" else {}
    model = pytest.importorskip("statsmodels.regression.linear_model").WLS(ROWS[:, -1], CARRIERS, WEIGHTS)
    found = errors_of(LEAST_SQUARES, ROWS, errors, row_weights=WEIGHTS, **groups)
    np.testing.assert_allclose(found.matrix[:4, :4], model.fit(cov_type=kind, cov_kwds=groups).cov_params())
    np.testing.assert_allclose(found.degrees_of_freedom[:4], 8 if groups else 56)


def test_hc3_with_groups_is_the_jackknife_over_them():
    whole = coefficients(LEAST_SQUARES.fit(ROWS))
    changes = np.array([coefficients(LEAST_SQUARES.fit(ROWS[g != GROUPS])) - whole for g in range(9)])
    np.testing.assert_allclose(
        errors_of(LEAST_SQUARES, ROWS, "hc3", groups=GROUPS).matrix[:4, :4], changes.T @ changes
    )


def test_mm_has_lmrobs_recorded_sandwich_and_a_default_nearer_the_truth():
    twenty, six = (pd.read_csv(TABLES / f"{name}.csv") for name in ("twenty_rows", "six_groups"))
    lmrob = [0.089275, 0.12096, 0.16516, 0.093461]
    np.testing.assert_allclose(errors_of(MM, twenty, "sandwich").standard_errors[1:5], lmrob, rtol=1e-3)
    assert errors_of(MM, six, "sandwich").standard_errors[-2] == pytest.approx(0.16432, rel=1e-3)
    assert np.mean(lmrob) < errors_of(MM, twenty).standard_errors[1:5].mean() < 2 * 0.28


@pytest.mark.r
def test_weighted_mm_is_lmrobs_with_zero_weights_too(tmp_path):
    weights = WEIGHTS * (np.arange(60) > 4)
    code = "set.seed(1); coef(summary(robustbase::lmrob(x[, 4] ~ x[, -4], weights = w[, 1])))[, 1:2]"
    theirs = directly(code, tmp_path, x=ROWS, w=weights[:, None]).reshape(2, 4)
    np.testing.assert_allclose(coefficients(MM.fit(ROWS, weights=weights)), theirs[0], atol=1e-4)
    found = errors_of(MM, ROWS, "sandwich", row_weights=weights)
    np.testing.assert_allclose(found.standard_errors[:4], theirs[1], rtol=1e-3)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_weights_scale_the_rows_and_a_weight_of_0_drops_one(name):
    estimator, weights = robfw.estimator(name), WEIGHTS * (np.arange(60) > 4)
    scaled = (np.column_stack([CARRIERS, ROWS[:, -1]]) * np.sqrt(weights)[:, None])[5:]
    plain = estimator.replace(intercept=False)
    fit, other = estimator.fit(ROWS, weights=weights), plain.fit(scaled)
    np.testing.assert_allclose(coefficients(fit), coefficients(other), atol=1e-6)
    assert fit.labels is None or fit.labels.tolist() == [0] * 5 + other.labels.tolist()
    robustness = robustness_weights(estimator, robfw.Sample(x=ROWS, row_weights=weights), fit)
    others = robustness_weights(plain, robfw.Sample(x=scaled), other)
    np.testing.assert_allclose(robustness, [0] * 5 + others.tolist(), atol=1e-5)
    found, expected = errors_of(estimator, ROWS, row_weights=weights), errors_of(plain, scaled)
    np.testing.assert_allclose(found.standard_errors, expected.standard_errors, rtol=1e-4)
    np.testing.assert_allclose(found.degrees_of_freedom, expected.degrees_of_freedom, rtol=1e-4)


@pytest.mark.parametrize("name", ["lts", "s_regression", "mm_regression", "mcd", "median", "m_location"])
def test_errors_follow_the_units_and_ignore_how_far_out_a_rejected_row_is(name):
    estimator, units = robfw.estimator(name), np.array([1e-6, 1, 1e5, 1e-3])
    near = errors_of(estimator, np.vstack([ROWS, [[1e4, 2e4, 1e4, 1e8]]]))
    far = errors_of(estimator, np.vstack([(ROWS + 1e6) * units, [[1e100, 2e100, 1e100, 1e140]]]))
    own, factors = (slice(1, 4), units[-1] / units[:-1]) if "intercept" in near.names else (slice(4), units)
    np.testing.assert_allclose(far.standard_errors[own], near.standard_errors[own] * factors, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "parameter", "efficiency"),
    [
        ("median", {}, "center[0,0]", 0.6366),
        ("median", {}, "scale[0]", 2 * 0.3675),
        ("trimmed_mean", {"trim": 0.2}, "center[0,0]", 0.8736),
        ("m_location", {}, "center[0,0]", 0.95),
        ("mcd", {"alpha": 0.25, "reweight": False}, "center[0,0]", 0.4034),
        ("mcd", {"alpha": 0.25, "reweight": False}, "scatter[0,0,0]", 0.262 / 2),
        ("least_squares", {}, "scale", 2),
        ("m_regression", {}, "slope[0]", 0.95),
        ("lts", {"alpha": 0.25, "reweight": False}, "slope[0]", 0.2764),
        ("s_regression", {}, "slope[0]", 0.2868),
        ("mm_regression", {}, "slope[0]", 0.95),
    ],
)
def test_a_large_normal_sample_gives_the_textbooks_variance(name, settings, parameter, efficiency):
    x = np.random.default_rng(1).normal(size=(40_000, 2))
    found = errors_of(robfw.estimator(name, **settings), x).select([parameter])
    assert len(x) * found.matrix.item() == pytest.approx(1 / efficiency, rel=0.1)


def test_the_mean_has_students_interval_and_hotellings_region():
    found = uncertainty("mean", ROWS)
    np.testing.assert_allclose(found.intervals()[0], stats.ttest_1samp(ROWS[:, 0], 0).confidence_interval())
    assert found.region().radius ** 2 == pytest.approx(4 * 59 / 56 * stats.f.ppf(0.95, 4, 56))


def test_with_unequal_variances_the_default_tends_to_the_sandwich():
    x = np.random.default_rng(2).normal(size=(5000, 2))
    x[:, 1] *= x[:, 0]
    fit = MM.fit(sample := robfw.Sample(x=x))
    default, sandwich = (
        covariance_of(MM, sample, fit, kind).standard_errors for kind in ("auto", "sandwich")
    )
    np.testing.assert_allclose(default, sandwich, rtol=0.03)


@pytest.mark.filterwarnings("ignore::robfw.ExactFitWarning")
@pytest.mark.parametrize("ties", [29, 31, 45])
def test_a_fit_that_follows_tied_responses_has_no_errors(ties):
    x = ROWS.copy()
    x[:, -1] = np.where(np.arange(60) < ties, 0, 10 * np.exp(x[:, -1]))
    found = errors_of(MM, x)
    assert np.isnan(found.matrix).all()
    assert f"is 0 in {ties} of the 60 rows" in found.undefined["slope[0]"]
    assert not errors_of(LEAST_SQUARES, x).undefined


@pytest.mark.parametrize("name", ["m_regression", "lts", "mm_regression"])
def test_only_the_level_whose_rows_disagree_lacks_an_error(name):
    level = np.repeat([1, 2, 3, 0], [2, 1, 12, 45])
    x = np.column_stack([level[:, None] == [1, 2, 3], ROWS[:, 2:]])
    x[0, -1] += 1000
    found = errors_of(estimator := robfw.estimator(name), x)
    assert list(found.undefined) == ["slope[0]"] and "merge their level" in found.undefined["slope[0]"]
    assert robustness_weights(estimator, robfw.Sample(x=x), estimator.fit(x))[:2].min() < 0.1


def test_a_dummy_for_a_group_has_no_clustered_error():
    x = np.column_stack([GROUPS == 0, ROWS[:, 2:]])
    assert list(errors_of(MM, x, groups=GROUPS).undefined) == ["slope[0]"]


def test_least_squares_has_no_error_that_is_only_rounding():
    x = np.column_stack([GROUPS < 4, ROWS[:, -1]])
    assert "single groups" in errors_of(LEAST_SQUARES, x, groups=GROUPS < 4).undefined["slope[0]"]
    with pytest.warns(robfw.ExactFitWarning):
        found = errors_of(LEAST_SQUARES, np.column_stack([ROWS, ROWS @ [0.1, 0.2, 0.3, 7]]))
    assert "follows from the predictors" in found.undefined["slope[0]"]


class Bare(robfw.Estimator):
    name = "bare"
    problem = "regression"
    accepts = ("groups",)

    def fit(self, x, rng, groups):
        return LEAST_SQUARES.fit(x)


class NormalEquations(robfw.EstimatingFunction):
    names = ("intercept", "slope[0]", "slope[1]", "slope[2]")

    def psi(self, x, theta):
        carriers = np.column_stack([np.ones(len(x)), x[:, :-1]])
        return carriers * (x[:, -1] - carriers @ theta)[:, None]


class WithEquations(Bare):
    def estimating_function(self, columns):
        return NormalEquations()


def test_a_strangers_equations_give_the_same_clustered_errors():
    found, expected = (
        errors_of(each, ROWS, "sandwich", groups=GROUPS) for each in (WithEquations(), LEAST_SQUARES)
    )
    np.testing.assert_allclose(found.matrix, expected.select(found.names).matrix, rtol=1e-6)
    assert (found.degrees_of_freedom == 8).all()


def test_a_bootstrap_resamples_whole_groups():
    found = errors_of(Bare(), np.repeat(ROWS, 9, axis=0), groups=np.repeat(np.arange(60), 9))
    expected = errors_of(LEAST_SQUARES, ROWS, "hc1").standard_errors[:4]
    np.testing.assert_allclose(found.standard_errors[:4], expected, rtol=0.25)


def test_a_bootstrap_keeps_every_level():
    x = np.column_stack([np.arange(60) < 2, ROWS[:, 2:]])
    assert np.isfinite(uncertainty(LEAST_SQUARES, x, method="bootstrap", resamples=40).standard_errors).all()
    with pytest.raises(robfw.NotApplicable, match="Merge its small levels"):
        uncertainty(
            LEAST_SQUARES, np.column_stack([np.eye(60)[:, :20], ROWS]), method="bootstrap", resamples=20
        )


@pytest.mark.parametrize(
    ("estimator", "errors", "groups", "message"),
    [
        (MM, "hc2", None, "errors must be"),
        (MM, "hc1", None, "is for least squares"),
        (MM, "auto", np.zeros(60), "at least two groups"),
        (Bare(), "sandwich", None, "gives no estimating function"),
        (WithEquations(), "hc3", None, 'has no errors="hc3"'),
    ],
)
def test_errors_that_cannot_be_had_are_refused(estimator, errors, groups, message):
    with pytest.raises((robfw.InputError, robfw.NotApplicable), match=message):
        errors_of(estimator, ROWS, errors, groups=groups)
