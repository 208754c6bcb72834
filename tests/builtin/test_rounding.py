"""Breakdown counts do not measure an estimator's arithmetic."""

import warnings

import numpy as np
import pytest

import robfw
from robfw_builtin.measures.breakdown.rounding import NEAR, Distances
from support.fitting import trial_of

REPLACING = robfw.contamination("outliers", mode="replace")
CLOUD = robfw.data_source("normal", n=21, means=[[50, -30]])
POINT = robfw.measure("breakdown_point")


class CentredMedian(robfw.Estimator):
    """The median in exact arithmetic. One far row drags the mean to where the clean rows are lost."""

    name = "centred_median"
    problem = "location"

    def fit(self, x, rng):
        offsets = x - x.mean(axis=0)
        center = np.median(offsets, axis=0)
        scale = np.median(np.abs(offsets - center), axis=0)
        return robfw.Fit(centers=[x.mean(axis=0) + center], parameters={"scale": scale})


class Overflowing(robfw.Estimator):
    name = "overflowing"
    problem = "location"
    robust: bool = True

    def fit(self, x, rng):
        with np.errstate(over="raise"):
            _ = x**4
        return robfw.Fit(centers=[np.median(x, axis=0) if self.robust else x.mean(axis=0)])


class Slow(robfw.Estimator):
    """It diverges as the fifth root of the distance, so only extreme rows carry it past the rule."""

    name = "slow"
    problem = "location"

    def fit(self, x, rng):
        center = np.median(x, axis=0)
        return robfw.Fit(centers=[center + np.mean(np.sign(x - center) * np.abs(x - center) ** 0.2, axis=0)])


class CentredTrimmedKMeans(robfw.Estimator):
    name = "centred_trimmed_kmeans"

    def fit(self, x, rng):
        fit = robfw.estimator("trimmed_kmeans", k=2, alpha=0.1).fit(x - x.mean(axis=0), rng)
        return robfw.Fit(labels=fit.labels, centers=fit.centers + x.mean(axis=0))


class CentredSlope(robfw.Estimator):
    """Siegel's repeated median, of centred columns."""

    name = "centred_slope"
    problem = "regression"
    centred: bool = True

    def fit(self, x, rng):
        shift = x.mean(axis=0) * self.centred
        carrier, response = (x - shift).T
        runs, rises = carrier - carrier[:, None], response - response[:, None]
        slopes = [np.median(rise[run != 0] / run[run != 0]) for run, rise in zip(runs, rises, strict=True)]
        slope = np.median(slopes)
        intercept = np.median(response - slope * carrier) + shift[1] - slope * shift[0]
        return robfw.Fit(parameters={"intercept": intercept, "slope": [slope]})


@pytest.mark.parametrize("measure", [POINT, robfw.measure("worst_case_breakdown", budget=10)], ids=repr)
def test_the_median_keeps_its_count_and_the_break_by_rounding_is_stored_apart(measure):
    found = measure.evaluate(trial_of(CLOUD, REPLACING, Overflowing()))
    assert (found.values["count"], found.values["rounding_count"]) == (11, 1)
    assert "overflow" in found.details["rounding_cause"] and "diverged" in found.details["cause"]


def test_a_scale_that_is_lost_in_rounding_has_not_imploded():
    found = POINT.evaluate(trial_of(CLOUD, REPLACING, CentredMedian()))
    assert found.values["count"] >= 10 and found.values["rounding_count"] == 1


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e6], [1e6, 1e-6]])
@pytest.mark.parametrize("estimator", [Overflowing(robust=False), Slow()], ids=repr)
def test_a_fit_on_its_way_to_infinity_has_broken_whatever_happens_far_out(estimator, units):
    data = CLOUD.replace(n=2000, covariances=np.diag(np.square(units)))
    found = POINT.evaluate(trial_of(data, REPLACING, estimator))
    assert found.values == {"count": 1, "point": 1 / 2000, "censored": 0}
    assert found.details["cause"] == "the centre diverged"


class Lasso(robfw.Estimator):
    name = "lasso"
    problem = "regression"

    def fit(self, x, rng):
        carrier, response = x.T
        product = np.mean(carrier * response)
        slope = np.sign(product) * max(abs(product) - 1, 0) / np.mean(carrier**2)
        return robfw.Fit(parameters={"slope": [slope]})


def test_a_penalty_that_holds_a_fit_still_on_small_numbers_is_not_taken_for_rounding():
    data = CLOUD.replace(means=[[0, 0]], covariances=np.eye(2) * 1e-12)
    found = POINT.evaluate(trial_of(data, robfw.contamination("vertical_outliers"), Lasso()))
    assert found.values == {"count": 1, "point": 1 / 21, "censored": 0}


def test_clusters_that_are_lost_in_rounding_have_not_broken(data_a):
    found = POINT.evaluate(trial_of(data_a, REPLACING, CentredTrimmedKMeans()))
    assert (found.values["count"], found.values["rounding_count"]) == (6, 1)


class PlainCauchyMixture(robfw.Estimator):
    """Two components of unit scale, by EM from each pair of five quantiles."""

    name = "plain_cauchy_mixture"

    def fit(self, x, rng):
        places = np.quantile(x, [0, 0.25, 0.5, 0.75, 1], method="nearest")
        centers = np.stack([places[each] for each in np.triu_indices(5, 1)], axis=1)[:, None]
        shares = np.full_like(centers, 0.5)
        for _ in range(30):
            kernels = 1 / (1 + (x - centers) ** 2)
            densities = (shares * kernels).sum(axis=2, keepdims=True)
            memberships = shares * kernels / densities
            weights = memberships * kernels
            centers = centers + (weights * (x - centers)).sum(axis=1, keepdims=True) / weights.sum(1)[:, None]
            shares = memberships.mean(axis=1, keepdims=True)
        best = np.log(densities).sum(axis=(1, 2)).argmax()
        return robfw.Fit(labels=memberships[best].argmax(axis=1), centers=centers[best, 0])


@pytest.mark.parametrize("criterion", ["parameter", "classification"])
def test_one_extreme_row_still_breaks_a_t_mixture_that_holds_nearer(data_a, criterion):
    """Theorem 4.4 of Hennig (2004)."""
    measure, one = POINT.replace(criterion=criterion, max_count=1), robfw.contamination("outliers")
    trial = trial_of(data_a, one, PlainCauchyMixture())
    assert measure.evaluate(trial.with_contamination(one.replace(distance=1e5))).values["censored"]
    assert measure.evaluate(trial).values == {"count": 1, "point": 1 / 51, "censored": 0}


@pytest.mark.parametrize("scheme", ["leverage_points", "vertical_outliers", "outliers"])
def test_a_regression_gets_the_count_of_its_careful_twin(scheme):
    data = robfw.data_source("linear_model", n=21, slopes=[2], intercept=5)
    spoil = robfw.contamination(scheme, mode="replace")
    with warnings.catch_warnings(action="ignore"):  # of medians of nothing
        careful, careless = (
            POINT.evaluate(trial_of(data, spoil, CentredSlope(centred=each))).values for each in (False, True)
        )
    assert careless["count"] == careful["count"] >= 10 and "rounding_count" not in careful
    assert scheme == "vertical_outliers" or careless["rounding_count"] < 10


def test_a_threshold_is_not_where_the_arithmetic_fails():
    measure = robfw.measure("breakdown_threshold", setting="distance", between=[1, 1e100])
    found = measure.evaluate(trial_of(CLOUD, REPLACING.replace(count=1), Overflowing())).values
    assert found["censored"] and 1e77 < found["rounding_threshold"] <= 1e78  # the fourth root of 1.8e308


@pytest.mark.parametrize("estimator", [Overflowing(), CentredMedian()], ids=repr)
def test_the_medians_maximum_bias_is_finite(estimator):
    data = robfw.data_source("normal", n=21, means=[50])
    measure = robfw.measure("max_bias", fraction=0.1, max_rows=4000, points=1)
    found = measure.evaluate(trial_of(data, REPLACING, estimator).combination)
    assert found.values["max_bias"] == pytest.approx(0.1397, rel=0.02) and found.details["rounding_cause"]


def test_rows_that_are_moved_nearer_keep_their_direction_and_layout_and_near_ones_stay():
    x = np.random.default_rng(0).normal(size=(30, 2))
    distances, steps = Distances(x), np.arange(1.0, 6)[:, None]
    rows = distances.moved_nearer(np.vstack([x, 1e100 * steps * [3, -1]]), NEAR, by_cell=False)
    offsets = rows[30:] - distances.middle
    assert np.array_equal(rows[:30], x) and offsets == pytest.approx(steps * [3, -1] * offsets[0, 0] / 3)
    assert offsets[0, 0] == pytest.approx(NEAR * distances.radii[0])


def test_only_the_clean_fit_warns_of_an_exact_fit():
    ties = robfw.contamination("point_mass", at=0, mode="replace")
    with warnings.catch_warnings(action="error"):
        found = POINT.evaluate(trial_of(CLOUD, ties, robfw.estimator("mcd")))
        bias = robfw.measure("max_bias", fraction=0.6, max_rows=4000).evaluate(
            trial_of(CLOUD, ties, robfw.estimator("mcd")).combination
        )
    assert found.details["cause"] == "a scale imploded" and "failed" not in bias.details["cause"]

    class Tied(robfw.DataSource):
        name = "tied"

        def draw(self, rng):
            return robfw.Sample(x=np.column_stack([np.arange(12) > 9, rng.normal(size=12)]))

    with pytest.warns(robfw.ExactFitWarning) as caught:
        POINT.evaluate(trial_of(Tied(), REPLACING, robfw.estimator("mcd")))
    assert len(caught) == 1


@pytest.mark.r
@pytest.mark.parametrize(
    ("ours", "theirs", "scheme"),
    [
        ("mm_regression", "lmrob", robfw.contamination("leverage_points")),
        ("mm_regression", "lmrob", robfw.contamination("leverage_points", mode="replace")),
        ("mm_regression", "lmrob", REPLACING),
        ("lts", "ltsReg", robfw.contamination("leverage_points", mode="replace")),
        ("mcd", "covMcd", REPLACING),
    ],
)
def test_robustbase_gets_our_counts_within_two_rows(ours, theirs, scheme):
    data = robfw.data_source("linear_model", n=40, slopes=[2, -1])
    with warnings.catch_warnings(action="ignore"):  # R's, of rows on which it does not converge
        own, other = (
            POINT.evaluate(trial_of(data, scheme, each)).values["count"]
            for each in (robfw.estimator(ours), robfw.estimator("r", function=f"robustbase::{theirs}"))
        )
    assert own >= 18 and abs(own - other) <= 2
