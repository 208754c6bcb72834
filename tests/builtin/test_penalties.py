import math

import numpy as np
import pytest
from scipy import optimize, stats

import robfw
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans import GeneralizedTrimmedKMeans
from robfw_builtin.settings import kept_count
from support.fitting import three_blobs
from support.oracles import enumerated_penalty

PENALTIES = {
    "median": ({"power": 1}, lambda d, p: d),
    "power 1.3": ({"power": 1.3}, lambda d, p: d**1.3),
    "power 4": ({"power": 4}, lambda d, p: d**4),
    "huber": ({"penalty": "huber", "corner": 0.8}, lambda d, p: np.where(d < 0.8, d * d / 2, 0.8 * d - 0.32)),
    "t": ({"penalty": "student_t", "df": 2}, lambda d, p: (2 + p) / 2 * np.log1p(d * d / 2)),
}
each_penalty = pytest.mark.parametrize("name", PENALTIES)


def estimator(name, **settings):
    return robfw.estimator("trimmed_kmeans", **PENALTIES[name][0] | settings)


@each_penalty
def test_tiny_samples_equal_enumeration(name):
    rng = np.random.default_rng(1)
    for case in range(16):
        n, k, alpha = rng.integers(5, 8), rng.integers(1, 4), rng.choice([0, 0.2, 0.4])
        x = (2 * rng.standard_t(3, size=n)).round(8 if case % 2 else 0)
        if len(set(x)) >= k:
            best = enumerated_penalty(x, k, kept_count(n, alpha), lambda d: PENALTIES[name][1](d, 1))
            assert estimator(name, k=k, alpha=alpha).fit(x).objective == pytest.approx(
                best, rel=1e-8, abs=1e-12
            )


@each_penalty
@pytest.mark.parametrize("units", [[1, 1], [1, 1, 1, 1], [1, 1e-5]])
def test_no_other_centre_serves_a_cluster_better(name, units):
    p = len(units)
    x = np.random.default_rng(p).standard_t(3, size=(120, p)).round(1) * units
    fit = estimator(name, k=3, alpha=0.1).fit(x)
    distances, kept = np.linalg.norm(x[:, None] - fit.centers, axis=2), fit.labels >= 0
    own = distances[kept, fit.labels[kept]]
    assert fit.converged and kept.sum() == 108
    np.testing.assert_allclose(own, distances[kept].min(axis=1), atol=1e-9)
    assert distances[~kept].min() >= fit.radius - 1e-9
    assert (fit.objective, fit.radius) == pytest.approx((PENALTIES[name][1](own, p).mean(), own.max()))
    for j, center in enumerate(fit.centers):

        def total(at, members=x[fit.labels == j]):
            return PENALTIES[name][1](np.linalg.norm(members - at, axis=1), p).sum()

        polished = optimize.minimize(total, center, method="Nelder-Mead", options={"xatol": 1e-7})
        assert total(center) <= polished.fun * (1 + 1e-11)


def test_the_t_penalty_is_minus_the_log_density_from_its_peak():
    x, density = three_blobs(), stats.multivariate_t([0, 0], 0.25 * np.eye(2), df=5).logpdf
    fit = estimator("t", k=3, alpha=0, df=5, scale=0.5).fit(x)
    assert fit.objective == pytest.approx(np.mean(density([0, 0]) - density(x - fit.centers[fit.labels])))


def test_a_spatial_median_rests_exactly_on_a_row():
    x = [[0.1, 0.2], [1.1, 0.3], [-2.0, 0.4]]  # the angle at the first is over 120 degrees
    assert estimator("median", k=1, alpha=0).fit(x).centers.tolist() == [[0.1, 0.2]]
    assert estimator("median", k=1, alpha=0).fit([1, 2, 4, 9]).centers.tolist() == [[3]]


@each_penalty
@pytest.mark.parametrize("copies", [1, 3])
def test_gross_outliers_are_trimmed_or_isolated_and_leave_the_rest_exact(name, copies):
    alone = estimator(name, k=3, alpha=0).fit(three_blobs())
    x = np.vstack([three_blobs(), np.full((copies, 2), 1e100 / 3)])
    trimmed = estimator(name, k=3, alpha=copies / len(x)).fit(x)
    isolated = estimator(name, k=4, alpha=0).fit(x)
    np.testing.assert_allclose(trimmed.centers, alone.centers, atol=1e-9)
    np.testing.assert_allclose(isolated.centers[:3], alone.centers, atol=1e-9)
    assert isolated.centers[3].tolist() == [1e100 / 3] * 2
    assert isolated.objective * len(x) == pytest.approx(alone.objective * 90)


@pytest.mark.parametrize("name", ["median", "huber", "t"])
def test_a_bounded_slope_resists_a_kept_outlier_however_far(name):
    near, far = (
        estimator(name, k=1, alpha=0).fit(np.vstack([np.full((4, 2), place), three_blobs()[::3]])).centers
        for place in (1e10, 1e100)
    )
    np.testing.assert_allclose(far, near, atol=1e-8)
    assert np.abs(far).max() < 1


@each_penalty
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e120, 0)])
def test_fit_follows_a_shift_or_a_change_of_units(name, scale, shift):
    plain = estimator(name, k=3, alpha=0.1).fit(three_blobs())
    units = {"scale": scale} if name in ("huber", "t") else {}
    moved = estimator(name, k=3, alpha=0.1, **units).fit(three_blobs() * scale + shift)
    np.testing.assert_array_equal(moved.labels, plain.labels)
    np.testing.assert_allclose((moved.centers - shift) / scale, plain.centers, atol=1e-6)


@each_penalty
@pytest.mark.parametrize("solver", ["concentration", "annealing"])
def test_degenerate_shapes(name, solver):
    assert estimator(name, k=1, solver=solver).fit([[1.0, 2.0]]).centers.tolist() == [[1, 2]]
    assert estimator(name, k=2, alpha=0.1, solver=solver).fit([0.0] * 95 + [1, 2, 3, 4, 5]).objective == 0
    with pytest.raises(robfw.InputError, match="2 distinct rows"):
        estimator(name, k=3, solver=solver).fit([1, 1, 2, 2, 2])


@each_penalty
def test_merit_ranks_a_refit_from_a_poor_start_below_the_optimum(name):
    chosen = estimator(name, k=3, alpha=0.4)
    best = chosen.replace(effort=2).fit(three_blobs())
    poor = chosen.refit(three_blobs(), robfw.Fit(labels=[0], centers=[[0, 1], [0, -1], [1, 0]]))
    assert (
        chosen.merit(poor)
        < chosen.merit(best)
        == pytest.approx(chosen.merit(chosen.refit(three_blobs(), best)))
    )


@pytest.mark.parametrize("settings", [{}, {"power": 1}, {"penalty": "huber", "scale": 0.3}])
def test_annealing_reaches_the_default_solvers_objective_on_the_geyser(geyser, settings):
    default = robfw.estimator("trimmed_kmeans", k=3, alpha=0.08, **settings)
    for seed in range(2):
        annealed = default.replace(solver="annealing").fit(geyser, seed)
        assert annealed.objective == pytest.approx(default.fit(geyser).objective, rel=1e-9)
        assert np.sum(annealed.labels >= 0) == 250


def test_only_a_power_above_one_is_said_to_be_dragged_away():
    x, rng = three_blobs(), np.random.default_rng(0)
    fit = estimator("median", k=1).fit(x)
    question = robfw.BreakdownQuestion(x=x, fit=fit, criterion="parameter", mode="replace", left=0)
    assert estimator("power 1.3", k=1, alpha=0.1).breakdown_bounds(question, rng).upper.count == 10
    for name in ("median", "huber", "t"):  # it takes a majority of the 90 rows
        assert estimator(name, k=1, alpha=0.1).breakdown_bounds(question, rng).upper.count == 46


def test_a_setting_that_has_no_effect_is_refused():
    with pytest.raises(robfw.InputError, match="df has no effect"):
        robfw.estimator("trimmed_kmeans", k=2, df=5)


@pytest.mark.parametrize(
    ("value", "slope", "cause"),
    [
        (lambda d: d * d, lambda d: d, "not the derivative"),
        (lambda d: math.exp(d), lambda d: math.exp(d), "the value 0"),
        (lambda d: stats.norm.cdf(d), lambda d: d, "cannot compile"),
    ],
)
def test_a_faulty_penalty_is_refused(value, slope, cause):
    class Faulty(GeneralizedTrimmedKMeans):
        def make_penalty(self, columns):
            return Penalty(value=value, slope=slope)

    with pytest.raises(robfw.InputError, match=cause):
        Faulty(k=1).fit(three_blobs())


def test_a_local_penalty_runs_in_workers_and_an_edit_to_it_is_recomputed(project):
    plugin = """
        import robfw
        from robfw_builtin.estimators.penalties import Penalty
        from robfw_builtin.estimators.trimmed_kmeans import GeneralizedTrimmedKMeans

        class Mine(GeneralizedTrimmedKMeans):
            name = "mine"

            def make_penalty(self, columns):
                return Penalty(value=lambda d: FACTOR * d * d, slope=lambda d: 2 * FACTOR * d)

        @robfw.hookimpl
        def robfw_estimators():
            return [Mine]
    """
    study = """
        plugins = ["mine.py"]
        data = [{use = "normal_quantiles", means = [0, 5], sizes = 25}]
        estimator = [{use = "mine", k = 2}]
        measure = [{use = "estimates"}]
    """
    x = robfw.data_source("normal_quantiles", means=[0, 5], sizes=25).draw(None).x
    squared = robfw.estimator("trimmed_kmeans", k=2).fit(x).objective
    for factor in (1, 3):
        project.write("mine.py", plugin.replace("FACTOR", str(factor)))
        project.run("replicates = 1\n" + study)
        stored = project.rows("select value from results where quantity = 'objective'")
        assert stored == [(pytest.approx(factor * squared),)]
