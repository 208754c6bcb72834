"""Standard errors, confidence regions and tolerance zones from one sample."""

import math

import numpy as np
import pytest
from scipy import stats

import robfw
from guarantees import GEYSER, coverage_rates
from robfw_builtin.inference import tolerance_zone, uncertainty
from robfw_builtin.inference.zones import papers_alpha
from support.fitting import trial_of
from support.project import ROOT

CLEAN = robfw.contamination("none")
MEAN = robfw.estimator("kmeans", k=1)
THREE = robfw.estimator("trimmed_kmeans", k=3, alpha=0.08)
ROWS = np.random.default_rng(0).normal(size=(80, 2)) @ [[1, 0.5], [0, 2]]


def test_the_mean_has_its_textbook_errors_and_hotellings_region():
    found = uncertainty(MEAN, ROWS)
    np.testing.assert_allclose(found.covariance, np.cov(ROWS.T, ddof=0) / 80)
    interval = stats.t.interval(0.9, 79, ROWS[:, 1].mean(), stats.sem(ROWS[:, 1], ddof=0))
    assert found.intervals(0.9)[1] == pytest.approx(interval)
    region = found.region(0)
    assert region.radius**2 == pytest.approx(2 * 79 / 78 * stats.f.ppf(0.95, 2, 78))
    edge = region.radius * np.linalg.cholesky(found.covariance)[:, 0]
    assert region.contains(found.estimates + np.outer([0.99, 1.01], edge)).tolist() == [True, False]
    resampled = uncertainty(MEAN.replace(effort=0.01), ROWS, method="bootstrap", resamples=400)
    assert resampled.standard_errors == pytest.approx(found.standard_errors, rel=0.12)


@pytest.mark.parametrize(
    ("power", "variances"),
    [(2, [6.7177, 4.8653, 6.7177, 4.8653, 1.1167]), (1, [7.8281, 5.6138, 7.8281, 5.6138, 1.1609])],
)
def test_the_sandwich_of_a_large_sample_nears_the_papers_matrix(power, variances):
    x = robfw.data_source("normal", n=40_000, means=[[-1.5, 0], [1.5, 0]]).draw(np.random.default_rng(0)).x
    estimator = robfw.estimator("trimmed_kmeans", k=2, alpha=0.2, power=power, effort=0.1)
    found = uncertainty(estimator, x, method="sandwich")
    assert len(x) * np.diag(found.covariance) == pytest.approx(variances, rel=0.15)


def test_intervals_and_regions_cover_at_their_rate():
    rates = coverage_rates(robfw.data_source("normal", **GEYSER), THREE.replace(effort=0.2), 120)
    assert rates.mean(axis=0)[:2] == pytest.approx([0.95, 0.95], abs=0.03)


def test_heavy_trimming_gets_the_bootstrap():
    estimator = robfw.estimator("trimmed_kmeans", k=1, alpha=0.5, effort=0.1)
    x = stats.norm.ppf(np.arange(1, 400) / 400)
    assert uncertainty(estimator, x, resamples=50).method == "bootstrap"


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (1e120, 0)])
def test_errors_follow_the_units_and_ignore_trimmed_outliers(geyser, scale, shift):
    plain = uncertainty(THREE, np.vstack([geyser, [[50, 50]] * 3]))
    moved = uncertainty(THREE, np.vstack([geyser * scale + shift, [[1e140, 1e140]] * 3]))
    assert plain.method == moved.method == "sandwich"
    np.testing.assert_allclose(moved.standard_errors / scale, plain.standard_errors, rtol=1e-4)


def test_resamples_that_break_down_are_not_passed_off_as_normal():
    x = np.vstack([ROWS, [[1e4, 0]] * 5])
    with pytest.warns(UserWarning, match="more outliers than are trimmed"):
        uncertainty(robfw.estimator("trimmed_kmeans", k=1, alpha=0.1), x, method="bootstrap", resamples=60)


def test_discrete_data_get_a_warning():
    with pytest.warns(UserWarning, match="assume a density"):
        uncertainty(MEAN, ROWS[:, 0].round())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: uncertainty(3, MEAN), "an estimator is given as"),
        (lambda: uncertainty(MEAN, ROWS, method="jackknife"), "method must be"),
        (lambda: uncertainty(MEAN, ROWS).intervals(95), "between 0 and 1"),
        (lambda: uncertainty(MEAN, ROWS).region(1), "from 0 to 0"),
        (lambda: uncertainty(MEAN, ROWS * [1, 0]).region(0), "singular"),
        (lambda: uncertainty(MEAN.replace(k=2), np.vstack([ROWS, [1e9, 0]])), "cluster 1 has too few"),
        (lambda: tolerance_zone(MEAN, ROWS[:30]), "needs 37 rows"),
        (lambda: tolerance_zone(MEAN, ROWS, rule="paper"), "sets alpha"),
        (lambda: tolerance_zone(MEAN, ROWS, coverage=90), "between 0 and 1"),
        (lambda: tolerance_zone(MEAN, ROWS).contains([1, 2, 3]), "2 coordinates"),
        (lambda: tolerance_zone(MEAN, ROWS).contains([math.nan, 0]), "finite"),
    ],
)
def test_bad_input_gets_one_clear_message(call, cause):
    with pytest.raises((robfw.InputError, robfw.NotApplicable), match=cause):
        call()


def test_the_papers_rule_and_its_geyser_zone(geyser):
    assert papers_alpha(271, 0.9, 0.95) == pytest.approx(0.0739, abs=5e-5)
    zone = tolerance_zone(THREE, geyser, rule="fitted")
    assert zone.guarantee is None and zone.contains(geyser).sum() == 250
    assert zone.contains([4.3, 4.1]) is True
    assert not zone.contains(geyser[(geyser < 2.6).all(axis=1)]).any()  # the six short pairs


@pytest.mark.parametrize("n", [37, 90])
def test_the_default_zone_has_exactly_the_guarantee_that_it_states(n):
    rng, quick, covered = np.random.default_rng(n), MEAN.replace(effort=0.01), []
    for _ in range(1000):
        zone = tolerance_zone(quick, rng.exponential(size=n), rng=rng)
        covered.append(np.ptp(stats.expon.cdf(zone.centers[0] + [-zone.radius, zone.radius])))
    assert 0.95 <= zone.guarantee == pytest.approx(np.mean(np.array(covered) >= 0.9), abs=0.02)


def test_the_papers_zone_falls_short_at_its_own_sample_size():
    measure, data = robfw.measure("tolerance_coverage", rule="fitted"), robfw.data_source("normal", **GEYSER)
    found = [measure.evaluate(trial_of(data, CLEAN, THREE.replace(effort=0.2), each)) for each in range(50)]
    assert np.mean([each.values["attained"] for each in found]) < 0.9


@pytest.mark.parametrize(
    ("scheme", "settings", "method"),
    [
        ("heavy_tails", {"at": 1, "scale": 3, "df": 2}, "density"),
        ("point_mass", {"at": 0}, "density"),
        ("outliers", {}, "fresh samples"),
    ],
)
@pytest.mark.parametrize("p", [1, 2, 4])
def test_coverage_equals_the_share_of_a_large_sample(scheme, settings, method, p):
    data = robfw.data_source("student_t", n=1900, df=3, means=[[0] * p, [2] * p])
    scheme = robfw.contamination(scheme, fraction=0.05, **settings)
    estimator = robfw.estimator("trimmed_kmeans", k=2, alpha=0.2, effort=0.1)
    found = robfw.measure("tolerance_coverage").evaluate(trial_of(data, scheme, estimator))
    x = trial_of(data.replace(n=190_000), scheme, estimator).sample.x
    inside = (
        np.linalg.norm(x[:, None] - found.details["centers"], axis=2).min(axis=1) <= found.details["radius"]
    )
    assert found.details["method"] == method
    assert found.values["coverage"] == pytest.approx(inside.mean(), abs=0.003)


def test_a_point_mass_that_sets_the_radius_is_covered():
    data = robfw.data_source("normal", n=200, means=[[0, 0]])
    scheme, measure = (
        robfw.contamination("point_mass", at=[7.1, 3.3], fraction=0.2),
        robfw.measure("tolerance_coverage"),
    )
    estimator = robfw.estimator("trimmed_kmeans", k=1, alpha=0.4, effort=0.05)
    for replicate in range(20):
        assert measure.evaluate(trial_of(data, scheme, estimator, replicate)).values["coverage"] > 0.999


def test_one_fixed_data_set_has_a_zone_and_no_coverage():
    data = robfw.data_source("csv", path=str(ROOT / "experiments/data/faithful_lagged.csv"))
    values = robfw.measure("tolerance_coverage").evaluate(trial_of(data, CLEAN, THREE)).values
    assert values["coverage"] is None and values["attained"] is None and values["sample_coverage"] > 0.9


class Scores(robfw.EstimatingFunction):
    names = ("center[0,0]",)

    def __init__(self, kind):
        self.kind = kind

    def psi(self, x, theta):
        residuals = x - theta
        return {
            "huber": residuals.clip(-1, 1),
            "notched": residuals.clip(-1, 1) + 0.05 * np.sign(residuals),
            "sign": np.sign(residuals),
            "skipped": residuals * (np.abs(residuals) < 1.5),
        }[self.kind]


class MLocation(robfw.Estimator):
    name = "m_location"
    problem = "location"
    kind: str = "huber"
    bias: float = 0.0

    def fit(self, x, rng):
        center = np.median(x, axis=0)
        for _ in range(60 * (self.kind != "sign")):
            center = center + Scores(self.kind).psi(x, center).mean(axis=0)
        return robfw.Fit(centers=center + self.bias)

    def estimating_function(self, columns):
        return Scores(self.kind)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_a_strangers_continuous_psi_gets_hubers_standard_error(shift):
    x = np.append(ROWS[:, 0], 1e100) + shift
    found = uncertainty(MLocation(), x)
    residuals = x - found.estimates[0]
    expected = np.linalg.norm(residuals.clip(-1, 1)) / np.sum(np.abs(residuals) < 1)
    assert (found.method, found.standard_errors[0]) == ("sandwich", pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (MLocation(kind="sign"), "psi jumps"),
        (MLocation(kind="skipped"), "psi jumps"),
        (MLocation(kind="notched"), "psi jumps"),
        (MLocation(bias=0.2), "does not solve"),
    ],
)
def test_the_sandwich_is_refused_where_it_would_be_wrong(estimator, cause):
    with pytest.raises(robfw.NotApplicable, match=cause):
        uncertainty(estimator, ROWS[:, 0], method="sandwich")
    assert uncertainty(estimator, ROWS[:, 0], resamples=40).method == "bootstrap"


def test_the_sandwich_of_a_mixture_of_distant_clusters_is_that_of_their_means():
    x = np.vstack([ROWS, 3 * ROWS[:50] + 200])
    found = uncertainty(robfw.estimator("mixture", k=2, min_scale=0.01), x, method="sandwich")
    assert found.standard_errors == pytest.approx(
        np.append(stats.sem(x[:80], ddof=0), stats.sem(x[80:], ddof=0)), rel=1e-4
    )
