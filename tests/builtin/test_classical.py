"""The fits of the classical estimators, against exact arithmetic, other packages and their equivariances."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import robfw
from robfw_builtin.estimators.classical.losses import biweight_with_breakdown, loss_with_efficiency
from support import enumeration

pytestmark = pytest.mark.filterwarnings("ignore::robfw.ExactFitWarning")  # see test_ties_and_dummies.py

REGRESSIONS = ["least_squares", "m_regression", "lts", "s_regression", "mm_regression"]
RESISTANT = ["lts", "s_regression", "mm_regression"]

# Brownlee (1965), as R's `datasets` has it: air flow, water temperature, acid concentration, stack loss.
STACK_LOSS = np.array(
    [
        [80, 80, 75, 62, 62, 62, 62, 62, 58, 58, 58, 58, 58, 58, 50, 50, 50, 50, 50, 56, 70],
        [27, 27, 25, 24, 22, 23, 24, 24, 23, 18, 18, 17, 18, 19, 18, 18, 19, 19, 20, 20, 20],
        [89, 88, 90, 87, 87, 87, 93, 93, 87, 80, 89, 88, 82, 93, 89, 86, 72, 79, 80, 82, 91],
        [42, 37, 37, 28, 18, 18, 19, 20, 15, 14, 14, 13, 11, 12, 8, 7, 8, 8, 9, 15, 15],
    ]
).T


def fit(name, x, seed=0, **settings):
    return robfw.estimator(name, **settings).fit(x, seed)


def coefficients(found):
    return np.append(found.parameters.get("intercept", []), found.parameters["slope"])


def rows(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def spoilt(kind, seed):
    """Nine rows, of which three or four are awkward."""
    rng = np.random.default_rng(seed)
    x, count = rng.standard_t(3, (9, 2 + seed % 2)), 3 + seed // 2
    far = 1e100 * rng.uniform(-1, 1, (count, x.shape[1]))
    match kind:
        case "point mass":
            x[:count] = far[0]
        case "scattered":
            x[:count] = far
        case "vertical":
            x[:count, -1] = far[:, -1]
        case "leverage":
            x[:count, 0] = far[:, 0]
        case "rounded":
            x = np.round(x)
        case "units":
            x *= np.logspace(-60, 60, x.shape[1])
    return x


KINDS = ["clean", "point mass", "scattered", "vertical", "leverage", "rounded", "units"]


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_mcd_lts_and_least_squares_equal_exact_enumeration(kind, seed):
    x, intercept = spoilt(kind, seed), kind != "leverage"
    mcd, lts = fit("mcd", x, reweight=False), fit("lts", x, reweight=False, intercept=intercept)
    least, subset = enumeration.mcd(x, int(mcd.extras["kept"]))
    assert mcd.objective == pytest.approx(least, abs=1e-8)
    squares, lts_subset = enumeration.lts(x, int(lts.extras["kept"]), intercept)
    assert lts.objective == pytest.approx(math.exp(squares), rel=1e-8, abs=0)
    if kind != "rounded" and lts.objective:  # or several subsets tie
        assert mcd.centers[0] == pytest.approx(x[subset].mean(axis=0), rel=1e-8, abs=0)
        exact = enumeration.least_squares(x[lts_subset], intercept)
        assert coefficients(lts) == pytest.approx(exact, rel=1e-7, abs=0)
    whole = coefficients(fit("least_squares", x, intercept=intercept))
    assert whole == pytest.approx(enumeration.least_squares(x, intercept), rel=1e-7, abs=0)


@pytest.mark.parametrize("alpha", [0.5, 0.2, 0])
def test_one_column_equals_enumeration_between_gross_outliers(alpha):
    x = np.append(rows(8, 1), [1e100, -1e100])[:, None]
    mcd, lts = fit("mcd", x, alpha=alpha), fit("lts", x, alpha=alpha)
    assert mcd.objective == pytest.approx(enumeration.mcd(x, int(mcd.extras["kept"]))[0])
    assert math.log(lts.objective) == pytest.approx(enumeration.lts(x, int(lts.extras["kept"]))[0])


def test_the_s_scale_is_the_least_that_a_plain_minimiser_finds():
    x, corner = rows(15, 2, seed=4), biweight_with_breakdown(0.5).corner

    def scale(line):
        residuals = (x[:, 1] - line[0] - line[1] * x[:, 0]) / corner
        return optimize.brentq(lambda s: np.sum((1 - (residuals / s) ** 2).clip(0) ** 3) - 8.5, 1e-3, 1e3)

    starts = [np.polyfit(*x[[i, i + 1]].T, 1)[::-1] for i in range(14)]
    best = min((optimize.minimize(scale, start) for start in starts), key=lambda result: result.fun)
    found = fit("s_regression", x)
    assert found.objective == pytest.approx(best.fun, rel=1e-7) == pytest.approx(scale(coefficients(found)))


@pytest.mark.parametrize("seed", range(6))
def test_the_s_scale_solves_its_equation_where_nearly_half_the_responses_tie(seed):
    x = rows(100, 2, seed)
    x[:, 1] = np.round(x[:, 1] / 1.2)
    found = fit("s_regression", x)
    standard = (x[:, 1] - np.polyval(coefficients(found)[::-1], x[:, 0])) / biweight_with_breakdown(
        0.5
    ).corner
    if found.objective:
        assert np.sum(1 - (1 - (standard / found.objective) ** 2).clip(0) ** 3) == pytest.approx(49)
    else:
        assert np.count_nonzero(standard) < 49


def test_the_columnwise_estimators_and_the_mean_agree_with_scipy():
    x = np.random.default_rng(0).exponential(size=(103, 3))
    mad = stats.median_abs_deviation(x, scale="normal")
    assert fit("median", x).centers[0] == pytest.approx(np.median(x, axis=0))
    assert fit("median", x).parameters["scale"] == pytest.approx(mad)
    assert fit("trimmed_mean", x, trim=0.2).centers[0] == pytest.approx(stats.trim_mean(x, 0.2))
    assert fit("mean", x).scatters[0] == pytest.approx(np.cov(x.T))
    assert fit("mcd", x, alpha=0).scatters[0] == pytest.approx(np.cov(x.T))
    huber = optimize.brentq(lambda center: ((x[:, 0] - center) / mad[0]).clip(-1.345, 1.345).sum(), 0, 9)
    assert fit("m_location", x).centers[0, 0] == pytest.approx(huber, rel=1e-5)


def test_a_mean_of_many_blocks_is_numpys_even_from_a_far_first_row():
    x = rows(30_000, 3) + np.linspace(0, 5, 30_000)[:, None]
    x[0, 0] = 1e9
    found = fit("mean", x)
    np.testing.assert_allclose(found.centers[0], x.mean(axis=0), rtol=1e-9)
    np.testing.assert_allclose(found.scatters[0], np.cov(x.T), rtol=1e-9)


@pytest.mark.parametrize("gap", [1, 1e-4, 1e-7])
def test_small_least_squares_is_lstsq_however_nearly_collinear(gap):
    x = rows(30, 4)
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    expected, [squares], *_ = np.linalg.lstsq(np.column_stack([np.ones(30), x[:, :-1]]), x[:, -1])
    found = fit("least_squares", x)
    np.testing.assert_allclose(
        [*coefficients(found), found.objective], [*expected, squares], rtol=1e-13 / gap
    )


def test_the_tuning_constants_are_the_published_ones():
    corners = [
        loss_with_efficiency(*each).corner
        for each in [("huber", 0.95), ("biweight", 0.95), ("biweight", 0.85)]
    ]
    assert [*corners, biweight_with_breakdown(0.5).corner] == pytest.approx(
        [1.345, 4.685, 3.4437, 1.5476], abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [  # the coefficients and the scale from MASS's rlm and robustbase's lmrob, which round their constants
        ("m_regression", {}, [-41.026485, 0.829386, 0.926059, -0.127846, 2.440489]),
        ("m_regression", {"loss": "biweight"}, [-42.285322, 0.927559, 0.650711, -0.112333, 2.281853]),
        ("mm_regression", {}, [-41.524616, 0.938845, 0.579553, -0.112922, 1.912354]),
    ],
)
def test_the_stack_loss_fits_are_those_of_r(name, settings, expected):
    found = fit(name, STACK_LOSS, **settings)
    assert found.converged
    assert [*coefficients(found), found.parameters["scale"]] == pytest.approx(expected, rel=5e-5)


def test_the_stack_loss_objectives_and_outliers_are_those_of_robustbase():
    assert fit("mcd", STACK_LOSS).objective == pytest.approx(6.397633448)
    lts = fit("lts", STACK_LOSS)
    assert lts.objective == pytest.approx(2.932391246)
    assert (np.flatnonzero(lts.labels) + 1).tolist() == [1, 3, 4, 21]


@pytest.mark.parametrize("n", [40, 700, 4000])
@pytest.mark.parametrize("name", ["mean", "mcd"])
def test_affine_equivariance(name, n):
    rng = np.random.default_rng(n)
    x, matrix, shift = rng.standard_t(2, (n, 3)), rng.normal(size=(3, 3)), 100 * rng.normal(size=3)
    before, after = fit(name, x), fit(name, x @ matrix + shift)
    assert after.centers == pytest.approx(before.centers @ matrix + shift)
    assert after.scatters == pytest.approx(matrix.T @ before.scatters @ matrix)
    assert np.array_equal(after.labels, before.labels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "settings"),
    [("median", {}), ("trimmed_mean", {}), ("m_location", {}), ("m_location", {"loss": "biweight"})],
)
def test_equivariance_in_each_column(name, settings, seed):
    rng = np.random.default_rng(seed)
    x, factors, shift = (
        rng.standard_t(2, (30 + seed, 3)),
        [-3.0, 1e-9, 1e9],
        rng.normal(size=3) * [1, 1e-7, 1e12],
    )
    before, after = fit(name, x, **settings), fit(name, rng.permutation(x) * factors + shift, **settings)
    assert (after.centers - shift) / factors == pytest.approx(before.centers)
    assert after.parameters["scale"] / np.abs(factors) == pytest.approx(before.parameters["scale"])


@pytest.mark.parametrize(("n", "intercept"), [(40, True), (41, False), (700, True), (4000, True)])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_scale_and_affine_equivariance(name, n, intercept):
    rng = np.random.default_rng(n)
    x, matrix, tilt = rng.standard_t(2, (n, 3)), rng.normal(size=(2, 2)), rng.normal(size=2)
    shift, lift = intercept * 50 * rng.normal(size=2), intercept * 7.0
    moved = np.column_stack([x[:, :2] @ matrix + shift, -3 * (x[:, 2] + x[:, :2] @ tilt) + lift])
    before, after = (fit(name, each, intercept=intercept) for each in (x, moved))
    slopes = after.parameters["slope"]
    undone = [(after.parameters.get("intercept", 0) + shift @ slopes - lift) / -3] * intercept
    assert [*undone, *(matrix @ slopes / -3 - tilt)] == pytest.approx(coefficients(before), abs=1e-6)
    assert after.parameters["scale"] == pytest.approx(3 * before.parameters["scale"])
    assert np.array_equal(after.labels, before.labels) and ("intercept" in after.parameters) == intercept


@pytest.mark.parametrize("n", [60, 5000])
@pytest.mark.parametrize("place", [[0, 0, 1], [1, 0, 9], [1, 1, 50]], ids=["vertical", "leverage", "oblique"])
@pytest.mark.parametrize("name", ["mcd", *RESISTANT])
def test_outliers_at_1e100_are_flagged_and_do_no_more_than_near_ones(name, place, n):
    clean, count = rows(n, 3), n // 4
    near, far = (fit(name, np.vstack([clean, np.tile(place, (count, 1)) * size])) for size in (1e3, 1e100))
    assert (far.labels[n:] == -1).all() and np.mean(far.labels[:n] == -1) < 0.1
    assert far.objective == pytest.approx(near.objective, rel=1e-4)
    for key, value in near.parameters.items():
        assert far.parameters[key] == pytest.approx(value, abs=1e-6 if n == 60 else 0.01)


def test_huber_regression_is_unmoved_by_how_far_vertical_outliers_are():
    x = rows(40, 2)
    near, far = (fit("m_regression", x + np.outer(np.arange(40) < 8, [0, size])) for size in (1e3, 1e100))
    assert far.converged and coefficients(far) == pytest.approx(coefficients(near))


def test_huber_regression_finds_its_scale_at_the_edge_of_breakdown():
    """With a third of the rows bad, each step closes only a few thousandths of the gap."""
    y = np.append(rows(6, 1), [1e100] * 3)
    found = fit("m_regression", y)
    residuals = (y - found.parameters["intercept"]) / found.parameters["scale"]
    assert found.converged and np.median(np.abs(residuals)) == pytest.approx(stats.norm.ppf(0.75))
    assert residuals.clip(-1.345, 1.345).sum() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("name", "bad"), [("m_regression", 0.1), *((name, 0.45) for name in RESISTANT)])
@pytest.mark.parametrize("n", [40, 4000])
def test_an_exact_fit_has_the_scale_0_and_flags_the_rest(name, bad, n):
    x, off = rows(n, 3) + 100, np.arange(n) < bad * n
    x[:, 2] = 0.3 + x[:, :2] @ [0.1, -0.7] + off * rows(n, 1, seed=1)[:, 0]
    found = fit(name, x)
    assert coefficients(found) == pytest.approx([0.3, 0.1, -0.7], abs=1e-9) and found.parameters["scale"] == 0
    assert name == "m_regression" or (found.objective == 0 and np.array_equal(found.labels == -1, off))


def test_mcd_stays_robust_within_the_hyperplane_of_an_exact_fit():
    x = rows(60, 3)
    x[:10, :2] = 1e100
    x[:50, 2] = 0.1 * x[:50, 0] - 0.7 * x[:50, 1]
    found = fit("mcd", x)
    assert found.objective == -math.inf and found.extras["exact_fit"]
    assert found.scatters[0] @ [0.1, -0.7, -1] == pytest.approx(0, abs=1e-12)
    assert (
        np.abs(found.centers).max() < 0.5
        and (found.labels[:10] == -1).all()
        and (found.labels[50:] == -1).all()
    )


def test_mcd_of_a_majority_at_one_point_is_that_point():
    found = fit("mcd", np.vstack([rows(9, 2), np.tile([0.1, 0.7], (12, 1))]))
    assert found.centers.tolist() == [[0.1, 0.7]] and not found.scatters.any()
    assert found.labels.tolist() == [-1] * 9 + [0] * 12


def test_reweighting_keeps_the_one_row_that_holds_the_scatter_open():
    x = rows(201, 2)
    x[:101, 1] = 0  # one row short of h
    assert np.linalg.eigvalsh(fit("mcd", x).scatters[0])[0] > 0
    assert fit("lts", x).parameters["scale"] > 0


@pytest.mark.parametrize("name", RESISTANT)
def test_a_rare_dummy_carrier_gets_its_effect(name):
    x = rows(6000, 3)
    x[:, 1] = np.arange(6000) < 3
    x[:, 2] += 50 * x[:, 1]
    assert fit(name, x).parameters["slope"] == pytest.approx([0, 50], abs=2)


@pytest.mark.parametrize("name", ["mcd", *RESISTANT])
@pytest.mark.parametrize(("n", "p", "share"), [(400, 20, 0.4), (10_000, 4, 0.495)])
def test_a_large_cluster_is_left_out_where_random_starts_would_not_avoid_it(name, n, p, share):
    x, bad = rows(n, p), np.arange(n) < share * n
    x[bad] = 1.5 * x[bad] + np.append(np.full(p - 1, 30.0), 3000)
    found = fit(name, x @ np.tri(p).T if name == "mcd" else x)
    assert (found.labels[bad] == -1).all() and np.mean(found.labels[~bad] == -1) < 0.1


@pytest.mark.parametrize("n", [80, 3500])
@pytest.mark.parametrize("name", ["mcd", "lts", "s_regression"])
def test_carriers_too_collinear_for_the_normal_equations_give_the_fit_of_better_ones(name, n):
    x, bad = rows(n, 4), np.arange(n) < 0.4 * n
    x[bad] += [5, -5, 5, 500]
    nearly_collinear = x.copy()
    nearly_collinear[:, 1:3] = x[:, [0]] + 1e-8 * x[:, 1:3]
    plain, found = fit(name, x), fit(name, nearly_collinear)
    assert (found.labels[bad] == -1).all()
    shift = 4 * math.log(1e-8) if name == "mcd" else 0
    assert found.objective - shift == pytest.approx(plain.objective, rel=1e-3)


@pytest.mark.parametrize("name", ["mcd", "lts"])
def test_a_large_sample_ends_on_the_rows_that_its_own_fit_would_keep(name):
    x = np.random.default_rng(0).standard_t(4, (120_000, 3))
    found = fit(name, x, reweight=False)
    kept = int(found.extras["kept"])
    if name == "mcd":
        offsets = x - found.centers
        nearest = np.argsort(np.sum(offsets @ np.linalg.inv(found.scatters[0]) * offsets, axis=1))[:kept]
        assert found.objective == pytest.approx(np.linalg.slogdet(np.cov(x[nearest].T))[1], abs=1e-10)
    else:
        design = np.column_stack([np.ones(len(x)), x[:, :2]])
        nearest = np.argsort(np.abs(x[:, 2] - design @ coefficients(found)))[:kept]
        assert found.objective == pytest.approx(
            np.linalg.lstsq(design[nearest], x[nearest, 2])[1][0], rel=1e-10
        )


def captured(n, p, seed):
    """35% of the rows are a tight cluster, about which the fit can turn."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    x[:, -1] += x[:, :-1].sum(axis=1)
    x[: n * 35 // 100] = rng.normal(np.r_[8, np.zeros(p - 2), -24], 0.1, (n * 35 // 100, p))
    return x


def test_seeds_agree_on_lts_where_a_tight_cluster_captures_it():
    agreeing = 0
    for sample in range(4):
        found = [robfw.estimator("lts").fit(captured(300, 6, sample), seed).objective for seed in range(5)]
        agreeing += np.count_nonzero(np.isclose(found, min(found), rtol=1e-9))
    assert agreeing >= 18


@pytest.mark.parametrize("name", ["mcd", "lts", "s_regression"])
def test_more_effort_is_never_worse_and_the_order_of_the_data_does_not_matter(name):
    """The local optima here are so many that a different path would end at another."""
    x, rng = np.random.default_rng(1).uniform(-1, 1, (250, 20)), np.random.default_rng(2)
    x[:100] = 0.01 * x[:100] + 1 if name == "mcd" else 30 * x[:100]
    mixed, found = x[rng.permutation(250)][:, [*rng.permutation(19), 19]], set()
    for seed in range(3):
        estimators = [robfw.estimator(name, effort=each) for each in (0.1, 1, 1.5)]
        objectives = [each.fit(x, seed).objective for each in estimators]
        assert objectives == sorted(objectives, reverse=True)
        assert estimators[0].fit(mixed, seed).objective == pytest.approx(objectives[0], rel=1e-9)
        found.update(np.round(objectives, 6))
    assert len(found) > 1


@pytest.mark.parametrize("reweight", [False, True])
def test_scales_are_nearly_unbiased_in_small_normal_samples(reweight):
    samples = [rows(45, 6, seed) for seed in range(60)]
    settings = {"reweight": reweight, "effort": 0.3}
    mcd = [np.linalg.det(fit("mcd", x, **settings).scatters[0]) ** (1 / 12) for x in samples]
    lts = [fit("lts", x, **settings).parameters["scale"] for x in samples]
    assert [np.mean(mcd), np.mean(lts)] == pytest.approx([1, 1], abs=0.08)  # uncorrected: 0.8 and 0.6


@pytest.mark.parametrize(("n", "alpha", "kept"), [(20, 0.5, 12), (21, 0.5, 12), (1000, 0.07, 930), (9, 0, 9)])
def test_the_rows_kept(n, alpha, kept):
    assert [fit(name, rows(n, 3), alpha=alpha).extras["kept"] for name in ("mcd", "lts")] == [kept] * 2


@pytest.mark.parametrize("name", REGRESSIONS)
def test_collinear_carriers_are_refused_but_a_far_point_mass_is_not(name):
    x = rows(30, 4)
    for count in 1, 7, 200:
        assert np.isfinite(coefficients(fit(name, np.vstack([x, np.full((count, 4), 1e100)])))).all()
    x[:, 2] = 0.1 * x[:, 0] - 0.7 * x[:, 1] + 1e3
    with pytest.raises(robfw.InputError, match=r"column 2 \(from 0\) is a linear function"):
        fit(name, x)
    x[:, 1] = 7
    with pytest.raises(robfw.InputError, match=r"column 1 \(from 0\) is constant"):
        fit(name, x)


@pytest.mark.parametrize(
    ("name", "settings", "shape", "message"),
    [
        ("mcd", {}, (3, 3), "a covariance in 3 columns needs at least 4, and there are 3"),
        ("lts", {}, (3, 3), "3 coefficients and a scale need at least 4"),
        ("least_squares", {"intercept": False}, (9, 1), "there is no intercept to fit"),
        ("m_location", {"efficiency": 0.6}, (9, 1), "must exceed the median's"),
        ("mm_regression", {"efficiency": 0.2}, (9, 2), "at least that of the S-estimate, 0.2868"),
        ("mm_regression", {"loss": "huber"}, (9, 2), "biweight"),
    ],
)
def test_refusals_name_their_cause(name, settings, shape, message):
    with pytest.raises(ValueError, match=message):
        fit(name, rows(*shape), **settings)
