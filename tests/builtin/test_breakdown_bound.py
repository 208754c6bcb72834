import numpy as np
import pytest

import robfw
from support.fitting import trial_of
from support.hennig import IMPROPER, RANGE, T1, T3

OUTLIERS = robfw.contamination("outliers")


def clusters(*means, size=25):
    return robfw.data_source("normal_quantiles", means=means, sizes=size)


def mixture(**settings):
    return robfw.estimator("mixture", **{"min_scale": 0.025} | settings)


def bound(data, estimator, contamination=OUTLIERS, **settings):
    return robfw.measure("breakdown_bound", **settings).evaluate(trial_of(data, contamination, estimator))


def count(data, estimator, contamination=OUTLIERS, **settings):
    measure = robfw.measure("breakdown_point", **settings)
    return measure.evaluate(trial_of(data, contamination, estimator)).values["count"]


@pytest.mark.parametrize("criterion", ["parameter", "classification"])
@pytest.mark.parametrize("components", [1, 2])
@pytest.mark.parametrize(
    ("settings", "theorem"),
    [
        ({}, "Theorem 4.4"),
        (T3, "Theorem 4.4"),
        ({"family": "huber"}, "Theorem 4.4"),
        ({"min_scale": None, "min_scale_ratio": 0.1}, "Corollary 4.5"),
        (RANGE, "Corollary 4.7"),
    ],
)
def test_with_k_fixed_r_outliers_break_r_components(settings, theorem, components, criterion):
    data, estimator = clusters(0, 10, 20, size=[12, 10, 8]), mixture(k=3, **settings)
    result = bound(data, estimator, components=components, criterion=criterion)
    assert result.values["upper_count"] == components
    assert result.values["lower_count"] is None
    assert result.details["upper_theorem"].startswith(theorem)
    assert count(data, estimator, components=components, criterion=criterion) == components


def test_the_last_normal_component_goes_with_one_more_outlier(data_a):
    assert bound(data_a, mixture(k=2), components=2).values["upper_count"] == 2
    assert count(data_a, mixture(k=2), robfw.contamination("points", at=[1e8, 1e149]), components=2) is None
    few = clusters(0, 5, size=4)  # the second outlier must be about the first to the power n
    assert count(few, mixture(k=2), robfw.contamination("points", at=[1e9, 1e149]), components=2) == 2


@pytest.mark.parametrize(("settings", "lower"), [(T1, 20), (T3, 7)])
def test_one_t_component_resists_up_to_its_degrees_of_freedom(settings, lower):
    data, estimator = clusters(0, size=20), mixture(k=1, **settings)
    assert bound(data, estimator).values["lower_count"] == lower
    assert lower <= count(data, estimator, max_count=25) <= lower + 1


def test_range_noise_absorbs_the_outlier_that_would_break_a_lone_normal():
    data, estimator = clusters(0), mixture(k=1, **RANGE)
    assert count(data, estimator, max_count=1) is None
    with pytest.raises(robfw.NotApplicable, match=r"Remark 4\.6"):
        bound(data, estimator)


@pytest.mark.parametrize("mode", ["add", "replace"])
@pytest.mark.parametrize("name", ["trimmed_kmeans", "tclust"])
@pytest.mark.parametrize(("alpha", "components"), [(0.0, 1), (0.07, 1), (0.2, 2), (0.1, 3)])
def test_the_trimming_count_is_what_gross_outliers_need(name, mode, alpha, components):
    data = robfw.data_source("normal", n=45, means=[[0, 0], [9, 0], [0, 9]])
    estimator, scheme = robfw.estimator(name, k=3, alpha=alpha), OUTLIERS.replace(mode=mode, layout="spread")
    if components == 3:  # the last centre shares with the nearest outlier only if the others are far beyond
        scheme = robfw.contamination("points", at=[[10.0 ** (15 * i), 0] for i in range(1, 10)], mode=mode)
    upper = bound(data, estimator, scheme, components=components).values["upper_count"]
    assert upper == count(data, estimator, scheme, components=components)


def test_range_noise_has_a_lower_bound_only_if_its_clean_weight_is_zero(data_a):
    noisy, bare = bound(data_a, mixture(**RANGE)), bound(data_a, mixture())
    assert noisy.values["lower_count"] is None
    assert "destroys" in noisy.details["note"]
    assert noisy.values["upper_count"] == bare.values["upper_count"]
    assert bound(clusters(0, 50), mixture(**RANGE)).details["lower_theorem"] == "Theorem 4.16"


def test_the_gross_outliers_of_4_13_are_exactly_enough():
    data = clusters(0, 3.65, size=30)
    upper = int(bound(data, mixture(min_scale=0.2)).values["upper_count"])
    x = data.draw(None).x
    assert 1 < upper < 3000
    ks = [mixture(min_scale=0.2).fit(np.append(x, np.full(g, 1e100))).k for g in (upper - 1, upper)]
    assert ks == [3, 2]


def test_max_k_leaves_no_room_for_the_outliers_components():
    data, estimator = clusters(0, 50), mixture(max_k=4)
    values = bound(data, estimator).values
    with pytest.warns(UserWarning, match="max_k"):
        assert values["lower_count"] == values["upper_count"] == count(data, estimator) == 3


@pytest.mark.parametrize(
    ("estimator", "settings", "reason"),
    [
        (mixture(k="aic"), {}, "for the BIC"),
        (mixture(**IMPROPER), {}, "for the BIC"),
        (mixture(min_scale=None, min_scale_ratio=0.1, max_k=4), {}, "for the BIC"),
        (mixture(), {"criterion": "classification"}, "parameter breakdown"),
        (mixture(), {"components": 2}, "loss of all"),
        (mixture(k=2, family="huber"), {"components": 2}, "every component"),
        (mixture(k=2, family="t", df=0.5), {"components": 2}, "every component"),
        (mixture(), {"contamination": OUTLIERS.replace(mode="replace")}, "added points"),
        (robfw.estimator("kmeans", k=2), {"components": 2, "criterion": "classification"}, "last cluster"),
        (robfw.estimator("kmeans", k=2), {"criterion": "merging"}, "covers the criterion"),
        (robfw.estimator("tclust", k=2), {"criterion": "merging"}, "covers the criterion"),
        (mixture(k=2), {"criterion": "merging"}, "covers the criterion"),
    ],
)
def test_no_bound_is_given_outside_a_theorem(data_a, estimator, settings, reason):
    with pytest.raises(robfw.NotApplicable, match=reason):
        bound(data_a, estimator, **settings)


def test_the_theorems_are_for_one_column():
    with pytest.raises(robfw.NotApplicable, match="one column"):
        bound(robfw.data_source("normal", n=40, means=[[0, 0], [9, 9]]), mixture())


@pytest.mark.parametrize("tuning", [{}, {"max_cluster_scale": 5}])
def test_tuning_is_frozen_at_its_clean_values_and_reported(tuning):
    data, estimator = clusters(0, 50), robfw.estimator("mixture", k=2, noise="improper", **tuning)
    extras = estimator.fit(data.draw(None).x).extras
    frozen = {name: pytest.approx(extras[name]) for name in ("min_scale", "noise_density")}
    trial = trial_of(data, OUTLIERS, estimator)
    by_experiment, by_theorem = (
        robfw.measure(m).evaluate(trial) for m in ("breakdown_point", "breakdown_bound")
    )
    assert by_experiment.details["frozen"] == by_theorem.details["frozen"] == frozen
    assert by_experiment.values["count"] >= by_theorem.values["lower_count"] > 2
