import numpy as np
import pytest

import robfw
from support.fitting import trial_of

NONE = robfw.contamination("none")
KINDS = "bootstrap", "subset", "jitter", "noise"


class Cut(robfw.Estimator):
    name = "cut"
    at: float
    least_rows: int = 0

    def fit(self, x, rng):
        if len(x) < self.least_rows:
            raise ValueError("too few rows")
        return robfw.Fit(labels=x[:, 0] > self.at)


class Coin(robfw.Estimator):
    name = "coin"

    def fit(self, x, rng):
        return robfw.Fit(labels=rng.integers(2, size=len(x)))


def stability(data, estimator, contamination=NONE, **settings):
    return robfw.measure("stability", **settings).evaluate(trial_of(data, contamination, estimator)).values


def test_a_fixed_cut_in_a_gap_is_wholly_stable_even_for_a_cluster_that_resamples_often_miss():
    values = stability(robfw.data_source("normal_quantiles", means=[0, 50], sizes=[30, 1]), Cut(at=25))
    assert [values[f"{kind}[{j}]"] for kind in KINDS for j in (0, 1)] == [1] * 8
    assert (values["min_jaccard"], values["dissolved[1]"]) == (1, 0)


def test_two_random_halves_match_by_a_third():
    values = stability(robfw.data_source("normal", n=20_000), Coin(), resamples=3)
    assert [values[f"{kind}[0]"] for kind in KINDS] == pytest.approx([1 / 3] * 4, abs=0.012)
    assert values["dissolved[0]"] == 1


def test_jitter_moves_the_share_of_rows_that_its_size_implies():
    """A standard Normal and its copy with noise s differ in sign with probability atan(s) / pi."""
    data = robfw.data_source("normal_quantiles", means=[0], sizes=4000)
    half = data.draw(None).x[2000:]
    noise = 0.5 * np.quantile(np.abs(half - np.median(half)), 0.8) / 1.2816
    moved = np.arctan(noise) / np.pi
    values = stability(data, Cut(at=0), resampling=["jitter"], jitter=0.5)
    assert values["jitter[0]"] == pytest.approx((1 - moved) / (1 + moved), abs=0.005)


def test_it_tells_a_real_cluster_from_an_arbitrary_split():
    data = robfw.data_source("normal", n=150, means=[[0, 0], [12, 0]], weights=[0.2, 0.8])
    values = stability(data, robfw.estimator("kmeans", k=3), resampling=["bootstrap", "subset"], resamples=20)
    assert values["jaccard[0]"] > 0.95 > 0.85 > max(values["jaccard[1]"], values["jaccard[2]"])


def test_a_fit_that_raises_matches_nothing(data_a):
    with pytest.warns(UserWarning, match="too few rows"):
        values = stability(data_a, Cut(at=2.5, least_rows=40), resamples=4)
    assert (values["subset[0]"], values["bootstrap[0]"], values["failed_fits"]) == (0, 1, 4)


def test_a_contaminated_sample_is_resampled_and_compared_with_the_clean_fit(data_a):
    estimator, outliers = robfw.estimator("kmeans", k=2), robfw.contamination("outliers")
    settings = {"resampling": ["jitter"], "resamples": 3}
    assert stability(data_a, estimator, outliers.replace(count=1), **settings)["min_jaccard"] == 0.5
    assert stability(data_a, estimator, outliers, **settings)["min_jaccard"] == 1
