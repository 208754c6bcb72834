import numpy as np
import pytest

import robfw
from robfw_builtin.measures.breakdown.point import first_count
from support.fitting import trial_of

OUTLIERS = robfw.contamination("outliers")
TRIMMED = robfw.estimator("trimmed_kmeans", k=2, alpha=0.1)


class Median(robfw.Estimator):
    name = "median"
    fails_at: int | None = None

    def fit(self, x, rng):
        if len(x) == self.fails_at:
            raise ArithmeticError("singular")
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=np.median(x, axis=0, keepdims=True))


class MedianAndVariance(robfw.Estimator):
    name = "median_and_variance"

    def fit(self, x, rng):
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=[np.median(x)], scatters=[[[x.var()]]])


class SplitAtMean(robfw.Estimator):
    name = "split_at_mean"

    def fit(self, x, rng):
        return robfw.Fit(labels=x[:, 0] > x.mean())


def breakdown(data, contamination, estimator, **settings):
    return robfw.measure("breakdown_point", **settings).evaluate(trial_of(data, contamination, estimator))


@pytest.mark.parametrize("criterion", ["parameter", "classification"])
@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize(("estimator", "count"), [(robfw.estimator("kmeans", k=2), 1), (TRIMMED, 6)])
def test_data_a_breaks_with_one_point_more_than_is_trimmed(data_a, estimator, count, mode, criterion):
    values = breakdown(data_a, OUTLIERS.replace(mode=mode), estimator, criterion=criterion).values
    assert values == {"count": count, "point": count / (50 + count * (mode == "add")), "censored": 0}


@pytest.mark.parametrize(("mode", "count"), [("add", 50), ("replace", 25)])
def test_the_median_breaks_at_one_half(data_a, mode, count):
    values = breakdown(data_a, OUTLIERS.replace(mode=mode), Median()).values
    assert (values["count"], values["point"]) == (count, 0.5)


def test_a_scale_that_explodes_is_a_breakdown(data_a):
    assert breakdown(data_a, OUTLIERS, MedianAndVariance()).values["count"] == 1


def test_no_breakdown_by_max_count_is_censored(data_a):
    result = breakdown(data_a, OUTLIERS, TRIMMED, max_count=5)
    assert result.values == {"count": None, "point": None, "censored": 1}
    assert result.details == {"max_count": 5, "exhaustive": True}


def test_a_fit_that_raises_at_one_count_only_is_found_with_its_cause(data_a):
    result = breakdown(data_a, OUTLIERS, Median(fails_at=63))
    assert result.values["count"] == 13
    assert "ArithmeticError: singular" in result.details["cause"]


def test_a_clean_fit_that_raises_is_a_failure_and_no_breakdown(data_a):
    with pytest.raises(robfw.PluginError, match="singular"):
        breakdown(data_a, OUTLIERS, Median(fails_at=50))


def test_two_components_need_the_spread_layout():
    data, estimator = (
        robfw.data_source("normal_quantiles", means=[0, 9, 18], sizes=9),
        robfw.estimator("kmeans", k=3),
    )
    either = breakdown(data, OUTLIERS, estimator, components=2)
    assert either.details["settings"] == {"count": 2, "layout": "spread"}
    assert (
        breakdown(data, OUTLIERS.replace(layout="together"), estimator, components=2).values["censored"] == 1
    )


def test_replacement_is_bounded_by_the_smallest_cluster():
    """Remark 4.15. Random replacement would seldom hit all four rows."""
    data = robfw.data_source("normal_quantiles", means=[0, 50], variances=[1, 1e-6], sizes=[96, 4])
    estimator = robfw.estimator("kmeans", k=2)
    hidden = robfw.contamination("point_mass", at=0, mode="replace")
    result = breakdown(data, hidden, estimator, criterion="classification")
    assert result.details["settings"] == {"count": 4, "rows": (96, 97, 98, 99)}


def test_the_details_reproduce_the_breakdown():
    data, noise = (
        robfw.data_source("normal", n=40, means=[0, 6]),
        robfw.contamination("uniform_noise", low=9, high=60),
    )
    settings = breakdown(data, noise, TRIMMED, criterion="classification").details["settings"]
    dissolved = [
        robfw.measure("cluster_similarity").evaluate(trial_of(data, noise.replace(count=count), TRIMMED))[
            "dissolved"
        ]
        for count in range(1, settings["count"] + 1)
    ]
    assert dissolved[-1] and not any(dissolved[:-1])


def test_labels_alone_are_enough_for_classification_only(data_a):
    assert breakdown(data_a, OUTLIERS, SplitAtMean(), criterion="classification").values["count"] == 1
    with pytest.raises(robfw.NotApplicable, match="no centres"):
        breakdown(data_a, OUTLIERS, SplitAtMean())


@pytest.mark.parametrize("scan", [1, 7, 300])
def test_strides_and_bisection_find_every_monotone_threshold(scan):
    for threshold in range(1, 303):
        found = first_count(
            lambda count, threshold=threshold: "broken" if count >= threshold else None, scan, 300
        )
        assert found == ((threshold, "broken") if threshold <= 300 else None)


def test_each_cluster_has_its_own_count():
    """Trimming gives up the small cluster first. Merged with that, the large ones still have a match."""
    data = robfw.data_source("normal_quantiles", means=[0, 30, 38], sizes=[20, 20, 8])
    estimator = robfw.estimator("trimmed_kmeans", k=3, alpha=0.05)
    spread = OUTLIERS.replace(layout="spread")
    values = breakdown(data, spread, estimator, criterion="classification", cluster="each").values
    assert [values[name] for name in ("count", "count[0]", "count[1]", "count[2]")] == [3, 4, 4, 3]
    assert breakdown(data, spread, estimator, criterion="classification", cluster=1).values["count"] == 4
    with pytest.raises(robfw.NotApplicable, match="no cluster 3"):
        breakdown(data, spread, estimator, criterion="classification", cluster=3)
