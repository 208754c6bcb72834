import numpy as np
import pytest

import robfw
from support.fitting import trial_of

POINT = robfw.contamination("point_mass", at=0, count=1)
TWO_MEANS = robfw.estimator("kmeans", k=2)


class Sentry(robfw.Estimator):
    """Merges its two clusters when the last row lies in a window."""

    name = "sentry"
    low: float
    high: float = np.inf

    def fit(self, x, rng):
        tripped = len(x) > 50 and self.low <= x[-1, 0] <= self.high
        return robfw.Fit(labels=(np.arange(len(x)) >= 25) & (not tripped))


def threshold(data, contamination, estimator, setting, between, **settings):
    measure = robfw.measure("breakdown_threshold", setting=setting, between=between, **settings)
    return measure.evaluate(trial_of(data, contamination, estimator))


def sentry(data, between, **window):
    return threshold(data, POINT, Sentry(**window), "at", between, criterion="classification").values


def test_two_means_breaks_where_isolating_the_point_becomes_cheaper(data_a):
    x = data_a.draw(None).x[:, 0]
    alone = len(x) * x.var()

    def shared(at):
        return min(i * x[:i].var() + (51 - i) * np.append(x[i:], at).var() for i in range(1, 50))

    found = threshold(data_a, POINT, TWO_MEANS, "at", [8, 1e100]).values["threshold"]
    assert shared(found * (1 - 1e-5)) < alone < shared(found)


@pytest.mark.parametrize(
    ("between", "window", "expected"),
    [
        ([0, 1e150], {"low": 3e-2}, 3e-2),
        ([0, 1e150], {"low": 7e120}, 7e120),
        ([1, 1e12], {"low": 200, "high": 300}, 200),
        ([1e12, 1], {"low": 200, "high": 300}, 300),
        ([-1, -1e12], {"low": -300, "high": -200}, -200),
        ([-1e9, 1e9], {"low": 20, "high": 30}, 20),
        ([100, 101], {"low": 100.5, "high": 100.53}, 100.5),
    ],
)
def test_the_first_breakdown_is_found_at_any_scale_and_in_either_direction(data_a, between, window, expected):
    assert sentry(data_a, between, **window) == {
        "threshold": pytest.approx(expected, rel=2e-6),
        "censored": 0,
    }


def test_a_threshold_near_a_large_start_keeps_its_digits(data_a):
    found = sentry(data_a, [1e9, 1e12], low=1e9 + 15, high=1e9 + 25)["threshold"]
    assert found - 1e9 == pytest.approx(15, abs=1e-4)


def test_a_range_with_no_breakdown_is_censored(data_a):
    assert sentry(data_a, [1, 99], low=100) == {"threshold": None, "censored": 1}


def test_a_fit_that_is_broken_from_the_start_says_so(data_a):
    with pytest.warns(UserWarning, match="broken at the start"):
        assert sentry(data_a, [200, 300], low=100)["threshold"] == 200


def test_an_amount_takes_the_place_of_the_given_one(data_a):
    trimmed, outliers = (
        robfw.estimator("trimmed_kmeans", k=2, alpha=0.1),
        robfw.contamination("outliers", count=1),
    )
    assert threshold(data_a, outliers, trimmed, "count", [0, 500]).values["threshold"] == 6
    found = threshold(data_a, outliers, trimmed, "fraction", [0, 0.5]).values["threshold"]
    assert found == pytest.approx(6 / 56, rel=2e-6)


def test_a_random_scheme_draws_alike_at_every_value(data_a):
    noise = robfw.contamination("uniform_noise", low=0, high=1, count=1)
    draw = trial_of(data_a, noise, TWO_MEANS).sample.x[-1, 0]
    found = threshold(data_a, noise, Sentry(low=40), "high", [1, 1e6], criterion="classification")
    assert found.values["threshold"] == pytest.approx(40 / draw, rel=2e-6)


FILE = """
    replicates = 1
    data = [{{use = "normal_quantiles", means = [0, 5], sizes = 25}}]
    contamination = [{{use = "outliers", count = 1}}]
    estimator = [{{use = "kmeans", k = 2}}]
    measure = [{{use = "breakdown_threshold", setting = "{}", between = {}}}]
"""


@pytest.mark.parametrize(
    ("setting", "between", "message"),
    [
        ("at", [1, 9], "outliers has no setting 'at'"),
        ("layout", [1, 9], "refuses layout = 1"),
        ("fraction", [0, 2], "refuses fraction = 2"),
        ("distance", [3, 3], "two different values"),
    ],
)
def test_a_bad_search_is_refused_before_the_run(project, command, setting, between, message):
    project.write("study.toml", FILE.format(setting, between))
    status, _, messages = command("run", "study.toml")
    assert (status, project.store.exists()) == (2, False)
    assert message in messages
