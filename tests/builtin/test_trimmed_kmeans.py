import itertools

import numba
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

import robfw
from robfw_builtin.estimators.trimmed_kmeans.fit import multistart, problem
from robfw_builtin.numerics import selection
from robfw_builtin.search.restarts import RECURRENCES
from robfw_builtin.settings import kept_count
from support.fitting import three_blobs
from support.oracles import enumerated_objective


def fit(x, k, alpha, rng=0):
    return robfw.estimator("trimmed_kmeans", k=k, alpha=alpha).fit(x, rng)


def rugged(n=120, seed=0):
    """Rounded rows with no clusters, and so with many local optima."""
    return np.random.default_rng(seed).exponential(size=(n, 6)).round(1)


def test_geyser_objective_is_that_of_tkmeans_for_every_seed(geyser):
    for seed in range(20):
        result = fit(geyser, 3, 0.082, seed)
        assert np.sum(result.labels >= 0) == 249
        assert result.objective == pytest.approx(0.19372320, abs=5e-9)
        assert result.converged


@pytest.mark.parametrize("kind", ["plain", "ties", "copies of an outlier", "scattered outliers"])
def test_tiny_samples_equal_enumeration(kind):
    rng = np.random.default_rng(len(kind))
    compared = 0
    for _ in range(60):
        n, k, alpha = rng.integers(4, 9), rng.integers(1, 5), rng.choice([0, 0.15, 0.3, 0.5])
        x = rng.normal(size=(n, rng.integers(1, 6)))
        if kind == "ties":
            x = x.round()
        elif kind == "copies of an outlier":
            x[: rng.integers(1, 4)] = 1e100
        elif kind == "scattered outliers":
            x[:2] *= 1e100
        kept = kept_count(n, alpha)
        if min(kept, len(np.unique(x, axis=0))) >= k:
            assert fit(x, k, alpha).objective == pytest.approx(
                enumerated_objective(x, k, kept), rel=1e-9, abs=0
            )
            compared += 1
    assert compared > 30


def test_one_centre_on_a_line_equals_the_best_window():
    for seed in range(10):
        x = np.sort(np.random.default_rng(seed).normal(size=400))
        windows = np.lib.stride_tricks.sliding_window_view(x, 200)
        assert fit(x, 1, 0.5).objective == pytest.approx(windows.var(axis=1).min(), rel=1e-10)


@given(
    st.integers(0, 10**6),
    st.integers(6, 700),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from([0, 0.1, 0.4]),
)
def test_labels_centres_radius_and_objective_belong_together(seed, n, p, k, alpha):
    x = np.random.default_rng(seed).standard_t(2, size=(n, p)).round(seed % 3)
    assume(len(np.unique(x, axis=0)) >= k)
    result = fit(x, k, alpha, seed)
    kept = result.labels >= 0
    squares = np.square(x[:, None] - result.centers).sum(axis=2)
    own = squares[kept, result.labels[kept]]

    assert kept.sum() == kept_count(n, alpha)
    np.testing.assert_allclose(own, squares[kept].min(axis=1), atol=1e-9)
    assert squares[~kept].min(initial=np.inf) >= own.max() - 1e-9
    np.testing.assert_allclose(
        result.centers, [x[result.labels == j].mean(axis=0) for j in range(k)], atol=1e-9
    )
    assert (result.objective, result.radius**2) == pytest.approx((own.mean(), own.max()))
    assert result.weights.sum() == pytest.approx(kept.mean())


@pytest.mark.parametrize("copies", [1, 3, 7])
@pytest.mark.parametrize("place", [1e100, -1e150, 1.1e100 / 3])
def test_gross_outliers_get_a_cluster_and_leave_the_rest_exact(copies, place):
    clean = three_blobs() * 0.025
    alone = robfw.estimator("kmeans", k=3).fit(clean)
    result = robfw.estimator("kmeans", k=4).fit(np.vstack([np.full((copies, 2), place), clean]))
    far = result.labels[0]
    assert result.centers[far].tolist() == [place, place]
    np.testing.assert_allclose(np.delete(result.centers, far, axis=0), alone.centers, rtol=1e-12)
    assert result.objective * (90 + copies) == pytest.approx(alone.objective * 90, rel=1e-12)


def test_a_single_outlier_among_thousands_is_isolated():
    x = np.vstack([three_blobs(n=6000), [[3000, 0]]])
    labels = robfw.estimator("kmeans", k=3).fit(x).labels
    assert np.sum(labels == labels[-1]) == 1


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e-200, 0), (1e148, 0)])
def test_fit_follows_a_shift_or_a_change_of_units(scale, shift):
    plain, moved = fit(three_blobs(), 3, 0.1), fit(three_blobs() * scale + shift, 3, 0.1)
    np.testing.assert_array_equal(moved.labels, plain.labels)
    np.testing.assert_allclose((moved.centers - shift) / scale, plain.centers, atol=1e-6)
    assert moved.radius / scale == pytest.approx(plain.radius, rel=1e-6)


def test_a_constant_column_changes_nothing():
    padded = fit(np.column_stack([np.full(90, 1e12 / 3), three_blobs()]), 3, 0.1)
    assert padded.objective == pytest.approx(fit(three_blobs(), 3, 0.1).objective, rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64])
def test_other_number_types_give_the_float64_fit(dtype):
    x = (three_blobs() * 5 + 30).astype(dtype)
    assert fit(x, 3, 0.1).objective == fit(x.astype(float), 3, 0.1).objective


def test_degenerate_shapes():
    assert fit([[1.0, 2.0]], 1, 0.5).centers.tolist() == [[1, 2]]
    wide = np.random.default_rng(0).normal(size=(5, 40))
    assert fit(wide, 2, 0).objective == pytest.approx(enumerated_objective(wide, 2, 5))
    point_mass = fit([0.0] * 95 + [1, 2, 3, 4, 5], 2, 0.1)
    assert (point_mass.objective, sorted(np.bincount(point_mass.labels + 1))) == (0, [1, 10, 89])


@pytest.mark.parametrize(
    ("x", "k", "cause"),
    [
        ([1, 1, 2, 2, 2], 3, "2 distinct rows"),
        ([1, 2], 3, "2 rows"),
        ([1, np.nan], 1, r"x\[1, 0\] is nan"),
        ([1, 1e151], 1, "at most 1e"),
        ([], 1, "at least one row"),
        (["1", "2"], 1, "real numbers"),
        ([1j, 2], 1, "real numbers"),
        (np.ma.masked_equal([1, 2, -99], -99), 1, "masked"),
    ],
)
def test_refusals_name_the_cause(x, k, cause):
    with pytest.raises(robfw.InputError, match=cause):
        fit(x, k, 0)


def test_kept_count_equals_integer_arithmetic():
    for n in range(1, 1200, 7):
        for percent in range(100):
            assert kept_count(n, percent / 100) == -(-n * (100 - percent) // 100)
    assert (kept_count(1000, 0.07), kept_count(300, 1 / 3), kept_count(100, 1 - 0.9)) == (930, 200, 90)


def test_rng_may_be_a_seed_a_generator_or_nothing():
    estimator = robfw.estimator("trimmed_kmeans", k=9, effort=0.01)
    x = np.random.default_rng(0).normal(size=(300, 30))  # no two short searches agree on these
    objectives = [estimator.fit(x, rng).objective for rng in (None, 0, np.random.default_rng(0), 1)]
    assert objectives[0] == objectives[1] == objectives[2] != objectives[3]


SEARCHES = {
    "square": (120, {"k": 9}),
    "medians": (50, {"k": 6, "power": 1}),
    "annealing": (50, {"k": 8, "solver": "annealing"}),
    "subsamples": (300, {"k": 20}),
}


@pytest.fixture(params=SEARCHES)
def hard_search(request, monkeypatch):
    if request.param == "subsamples":
        monkeypatch.setattr(problem, "is_large", lambda _: True)
        monkeypatch.setattr(multistart, "_MIN_SUBSAMPLE", 60)
        monkeypatch.setattr(multistart, "_ROWS_PER_CENTER", 1)
    n, settings = SEARCHES[request.param]
    return n, robfw.estimator("trimmed_kmeans", alpha=0.1, **settings)


def test_more_effort_is_never_worse_for_one_seed(hard_search):
    (n, estimator), gains = hard_search, 0
    for seed in range(4):
        fits = [estimator.replace(effort=each).fit(rugged(n, seed), seed) for each in (0.01, 0.3, 0.4, 0.7)]
        for less, more in itertools.pairwise(fits):
            assert more.objective <= less.objective and more.extras["searches"] >= less.extras["searches"]
            if more.objective == less.objective:
                assert more.extras["times_reached"] >= less.extras["times_reached"]
            gains += more.objective < less.objective
    assert gains


def test_the_order_of_rows_and_columns_changes_no_bit(hard_search):
    n, estimator = hard_search
    estimator = estimator.replace(effort=0.01)  # too little to find the optimum, which would hide the path
    for seed in range(3):
        x, rng = rugged(n, seed), np.random.default_rng(seed)
        rows, columns = rng.permutation(n), rng.permutation(6)
        plain, mixed = estimator.fit(x, seed), estimator.fit(x[rows][:, columns], seed)
        assert (mixed.objective, mixed.radius, mixed.extras) == (plain.objective, plain.radius, plain.extras)
        np.testing.assert_array_equal(mixed.labels < 0, plain.labels[rows] < 0)
        kept = mixed.labels >= 0
        np.testing.assert_array_equal(
            mixed.centers[mixed.labels[kept]], plain.centers[plain.labels[rows][kept]][:, columns]
        )


def test_a_refit_takes_its_start_in_the_users_order_of_columns():
    x, estimator = rugged(), robfw.estimator("trimmed_kmeans", k=9)
    for columns in x, x[:, ::-1]:
        found = estimator.fit(columns)
        assert estimator.refit(columns, found).objective == found.objective


def test_of_copies_at_the_radius_the_later_ones_are_trimmed():
    x = np.tile([[3.0, 1], [0, 0], [0, 0.1]], (4, 1))
    assert np.flatnonzero(fit(x, 1, 2 / 12).labels < 0).tolist() == [6, 9]


@pytest.mark.parametrize("effort", [1, 2.5])
@pytest.mark.parametrize("n", [90, 21_000])
def test_plain_clusters_take_as_many_searches_as_the_driver_needs_recurrences(n, effort):
    extras = robfw.estimator("kmeans", k=3, effort=effort).fit(three_blobs(n=n)).extras
    assert extras == {"searches": RECURRENCES * effort, "times_reached": RECURRENCES * effort}


def test_the_number_of_threads_changes_neither_the_fit_nor_the_generator(monkeypatch):
    monkeypatch.setattr(problem, "is_large", lambda _: True)
    outcomes = set()
    for threads in 1, 3:
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        monkeypatch.setattr(multistart, "_SUBSAMPLE_EFFORT", 0.01)
        found = fit(rugged(), 20, 0.1, rng := np.random.default_rng(0))
        outcomes.add((found.objective, *found.extras.values(), rng.random()))
    assert len(outcomes) == 1 and found.extras["searches"] > RECURRENCES


def test_where_nothing_recurs_the_effort_multiplies_the_searches():
    x, estimator = np.random.default_rng(0).normal(size=(300, 40)), robfw.estimator("kmeans", k=12)
    once, twice = (estimator.replace(effort=each).fit(x).extras for each in (1, 2))
    assert once["times_reached"] < RECURRENCES and twice["searches"] == 2 * once["searches"]


def test_searches_do_not_inherit_the_best():
    """So they reach it as often within one fit as they do alone."""
    x, estimator = rugged(), robfw.estimator("trimmed_kmeans", k=9)
    thorough = estimator.replace(effort=10).fit(x)
    singles = [estimator.replace(effort=0.01).fit(x, seed) for seed in range(40)]
    assert {each.extras["searches"] for each in singles} == {1}
    alone = sum(each.objective == thorough.objective for each in singles)
    together, searches = thorough.extras["times_reached"], thorough.extras["searches"]
    assert 0 < alone < 40
    assert stats.fisher_exact([[together, searches - together], [alone, 40 - alone]]).pvalue > 0.001


def test_copies_change_their_cluster_together_where_none_gains_alone():
    x = np.repeat([[0, 0], [1, 0], [1.9, 0]], 10, axis=0)
    found = robfw.estimator("kmeans", k=2).refit(x, robfw.Fit(centers=[[0.5, 0], [1.9, 0]]))
    assert found.objective == pytest.approx(20 * 0.45**2 / 30)


@given(st.lists(st.sampled_from([0, 1e-300, 1, 1, 2.5, 1e200]) | st.floats(0, 10), min_size=1), st.data())
def test_trimming_equals_a_stable_sort(costs, data):
    kept = data.draw(st.integers(1, len(costs)))
    costs, labels = np.abs(np.array(costs, dtype=float)), np.zeros(len(costs), dtype=np.int64)
    _trim(costs, labels, kept, data.draw(st.integers(-1, 2**62)))
    assert set(np.flatnonzero(labels == 0)) == set(np.argsort(costs, kind="stable")[:kept])


@numba.njit
def _trim(costs, labels, kept, guess):
    selection.trim(costs, labels, kept, guess)
