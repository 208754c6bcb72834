"""The classical estimators on tables with ties, dummies, rounding and unlike units."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

import robfw
from support import enumeration, r
from support.project import ROOT

RESISTANT = ["lts", "s_regression", "mm_regression"]


def table(name):
    """A made-up table, whose last column is the response."""
    return pd.read_csv(ROOT / f"tests/builtin/tables/{name}.csv")


def fit(name, x, **settings):
    """The fit, which must come with a warning just if it is exact."""
    with warnings.catch_warnings(record=True, action="always") as heard:
        found = robfw.estimator(name, **settings).fit(x)
    assert [each.category for each in heard] == [robfw.ExactFitWarning] * int(found.extras["exact_fit"])
    return found


def numbers(found):
    return np.hstack([found.parameters[name] for name in ("intercept", "slope", "scale")])


def flagged(found):
    return np.flatnonzero(found.labels == -1).tolist()


def decimals(whole, exponents):
    """As a file would give them: each is the float nearest to a decimal."""
    return np.array([[float(f"{v}e{e}") for v, e in zip(row, exponents, strict=True)] for row in whole])


def carriers(rng, n, kind):
    """Dummies, a factor, a rating or an interaction, and then one rounded measurement."""
    group, z = rng.random(n) < 0.5, rng.normal(size=n).round(1)
    discrete = [
        rng.random((n, 5)) < 0.4,
        rng.permutation(n)[:, None] % 6 == np.arange(1, 6),
        np.column_stack([rng.integers(1, 6, n), rng.random(n) < 0.3]),
        np.column_stack([group, group * z, z]),
    ]
    return np.column_stack([discrete[kind % 4], rng.normal(size=n).round(2)])


def tied_responses(seed):
    """From 0% to 80% of the responses are at a floor, or are 0 at random."""
    rng = np.random.default_rng(seed)
    x, share = carriers(rng, rng.choice([40, 150]), seed)[:, -2:], seed % 17 / 20
    y = x @ rng.normal(size=2) + rng.standard_t(4, len(x))
    y = np.maximum(y, np.quantile(y, share)) if seed % 3 else y * (rng.permutation(len(x)) >= share * len(x))
    return np.column_stack([x * [1, 1e4], y])


def assert_equals_rlm(x, expected):
    found = fit("m_regression", x)
    if expected[-1] > 1e-6 * x[:, -1].std():
        design = np.column_stack([np.ones(len(x)), x[:, :-1]])
        # rlm rounds its constants to 1.345 and 0.6745, and near a collapse that is magnified.
        assert np.abs(design @ (numbers(found) - expected)[:-1]).max() < 1e-3 * expected[-1]
        assert found.parameters["scale"] == pytest.approx(expected[-1], rel=1e-3)
    else:
        assert found.parameters["scale"] == 0 and found.extras["exact_fit"]
    assert found.converged
    return found.extras["exact_fit"]


def test_m_regression_with_most_responses_tied_is_what_rlm_gives_with_its_defaults():
    assert numbers(fit("m_regression", table("tied_response"))) == pytest.approx(
        [0.78705, 0.66185, 0.70999],
        rel=5e-4,  # rlm stops at a change of 1e-4
    )


def test_m_regression_equals_plain_reweighting_from_least_squares():
    exact = 0
    for seed in range(34):
        x = tied_responses(seed)
        design, roots = np.column_stack([np.ones(len(x)), x[:, :-1]]), np.ones(len(x))
        for _ in range(1000):
            coefficients = np.linalg.lstsq(design * roots[:, None], x[:, -1] * roots)[0]
            sizes = np.abs(x[:, -1] - design @ coefficients)
            if (scale := np.median(sizes) / 0.6745) < 1e-9:
                break
            roots = np.sqrt(1.345 * scale / np.maximum(sizes, 1.345 * scale))
        exact += assert_equals_rlm(x, np.append(coefficients, scale))
    assert 0 < exact < 14  # of the 14 samples with half of their responses tied or more


@pytest.mark.r
def test_m_regression_equals_rlm_with_any_share_of_ties(tmp_path):
    samples = {f"x{seed}": tied_responses(seed) for seed in range(100, 185)}
    one = "m <- MASS::rlm(cbind(1, x[, 1:2]), x[, 3], acc = 1e-12, maxit = 5000); c(coef(m), m$s)"
    code = f"sapply(mget(ls(pattern = '^x')), function(x) {{{one}}})"
    expected = r.directly(code, tmp_path, **samples).reshape(-1, 4)
    assert 0 < sum(map(assert_equals_rlm, samples.values(), expected)) < 35


def test_mm_with_dummies_and_three_responses_at_1e20():
    found = fit("mm_regression", table("dummies_far_response"))
    assert numbers(found)[-2:] == pytest.approx([-0.1910, 1.0195], abs=5e-5)


@pytest.mark.parametrize("name", ["m_regression", *RESISTANT])
@pytest.mark.parametrize("seed", range(16))
def test_moving_rejected_rows_from_1e6_to_1e150_changes_nothing(name, seed):
    rng = np.random.default_rng(seed)
    design, count = carriers(rng, 90, seed), rng.choice([3, 6])
    y = design @ rng.normal(size=design.shape[1]) + rng.normal(size=90)
    units = 10.0 ** rng.integers(-6, 7, design.shape[1])
    x, fits = np.column_stack([design * units, y.round(1)]), []
    for far in 1e6, 1e11, 1e16, 1e150:
        x[:count, -1] = [far, far * rng.uniform(-1, -0.5, count), np.geomspace(1e6, far, count)][seed % 3]
        fits.append(fit(name, x))
    for found in fits:
        assert numbers(found) * [1, *units, 1] == pytest.approx(numbers(fits[0]) * [1, *units, 1], abs=1e-5)
        assert np.array_equal(found.labels, fits[0].labels) and 0.3 < found.parameters["scale"] < 2


@pytest.mark.parametrize("seed", range(6))
def test_moving_rejected_rows_does_not_change_the_mcd_of_ratings(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.integers(1, 8, (200, 2)), rng.normal(size=(200, 2)).round(1) * [1e-5, 10]])
    near, far = (fit("mcd", x + np.outer(np.arange(200) < 25, np.eye(4)[seed % 4]) * d) for d in (1e6, 1e150))
    assert far.scatters == pytest.approx(near.scatters, rel=1e-9) and flagged(far) == flagged(near)


@pytest.mark.parametrize("name", RESISTANT)
@pytest.mark.parametrize("seed", range(4))
def test_a_level_with_one_gross_row_and_one_other_is_fitted_to_the_other(name, seed):
    x = np.random.default_rng(seed).normal(size=(40, 3))
    x[:, 1], x[seed % 2, 2] = np.arange(40) < 2, 999_999
    for each in x, [0, 0, 999_999] - x:  # the gross response is then 0
        assert fit(name, each).labels[:2].tolist() == [[-1, 0], [0, -1]][seed % 2]


@pytest.mark.parametrize("name", ["mcd", "m_regression", *RESISTANT])
def test_a_code_of_0_among_timestamps_is_an_outlier_like_any_other(name):
    x = np.random.default_rng(0).normal(size=(60, 2)) * [1, 1e-4] + [0, 1.7e9]
    low, high = (fit(name, np.vstack([x, [0.5, each]])) for each in (0, 3.4e9))
    assert not low.extras["exact_fit"] and np.array_equal(low.labels, high.labels)
    spread = low.scatters[0, 1, 1] ** 0.5 if name == "mcd" else low.parameters["scale"]
    assert spread == pytest.approx(1e-4, rel=0.3)


@pytest.mark.parametrize("name", ["mcd", "lts", "mm_regression"])
def test_the_order_of_tied_rows_does_not_choose_among_equal_fits(name):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, order = (
            np.column_stack([rng.integers(2, size=(14, 2)), rng.integers(3, size=14)]),
            rng.permutation(14),
        )
        one, other = fit(name, x), fit(name, x[order])
        assert np.array_equal(one.labels[order], other.labels)
        assert all(
            other.parameters[key] == pytest.approx(each, abs=1e-7) for key, each in one.parameters.items()
        )


def test_a_scatter_that_keeps_all_the_rows_of_its_hyperplane_is_their_covariance():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    x[:, 2] = np.arange(2000) >= 1002
    assert fit("mcd", x).scatters[0] == pytest.approx(np.cov(x[:1002].T), abs=1e-9)


def test_a_far_row_on_the_plane_hides_no_column_from_the_warning():
    x = np.random.default_rng(0).normal(size=(20, 3))
    x[0, 0] = 1e12
    with pytest.warns(robfw.ExactFitWarning, match="function of column 'a' and column 'b'\\."):
        robfw.estimator("lts").fit(pd.DataFrame(x, columns=[*"abc"]).eval("y = a + b"))


@pytest.mark.parametrize("far", [1e13, 1e20, 1e150])
@pytest.mark.parametrize("level", range(4))
def test_a_fit_through_whole_levels_of_far_responses_equals_rational_arithmetic(level, far):
    levels = np.arange(24) % 4
    x = np.column_stack([levels[:, None] == [1, 2, 3], np.random.default_rng(level).normal(size=(24, 3))])
    x[levels == level, -1], x[levels == (level + 1) % 4, -1] = far, far**0.7
    found = fit("least_squares", x)
    assert numbers(found)[:-1] == pytest.approx(enumeration.least_squares(x), rel=1e-9)
    squares = enumeration.eliminated(enumeration.rational_rows(x))[1][-1]
    assert found.objective == pytest.approx(float(squares), rel=1e-9)


@pytest.mark.parametrize("name", RESISTANT)
def test_just_the_rows_off_an_exact_fit_are_flagged(name):
    assert flagged(fit(name, table("exact_plane"))) == [0, 1, 2]
    assert flagged(fit(name, table("exact_plane_lts"))) == [0, 1]
    found = fit(name, binary := table("binary_response"))
    assert not numbers(found).any() and flagged(found) == np.flatnonzero(binary["y"]).tolist()


@pytest.mark.parametrize("seed", range(24))
def test_labels_on_a_plane_of_decimals_equal_those_of_whole_number_arithmetic(seed):
    rng = np.random.default_rng(seed)
    p = [1, 2, 5, 10][seed % 4]
    whole = rng.integers(-999, 999, (8 * p + 12, p)) + rng.choice([0, 0, 20_000, 10**7], p)
    off = rng.permutation(len(whole)) < 0.25 * len(whole)
    y = whole @ rng.integers(-99, 99, p) + rng.integers(999) + off * rng.choice([-2, -1, 1], len(whole))
    x = decimals(np.column_stack([whole, y]), rng.integers(-6, 4, p + 1))
    for name in "lts", "mm_regression":
        assert flagged(fit(name, x)) == np.flatnonzero(off).tolist()
    scatter = fit("mcd", x)
    assert scatter.extras["exact_fit"] and (scatter.labels[off] == -1).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_plane_saved_with_15_digits_is_not_split(seed):
    x = np.random.default_rng(seed).normal(size=(60, 3))
    x[10:, 2] = 1 / 3 + x[10:, :2] @ [1 / 7, -22 / 7]
    assert flagged(fit("mm_regression", [[float(f"{v:.15g}") for v in row] for row in x])) == [*range(10)]


@pytest.mark.parametrize("seed", range(6))
def test_a_computed_plane_holds_the_rows_whose_terms_cancel(seed):
    x = (np.random.default_rng(seed).random((60, 4)) < 0.6).astype(float)
    x[:, 3] = x[:, :3] @ [0.1, 0.2, -0.3] + (np.arange(60) < 5) * 0.01  # with three ones it is 6e-17
    assert flagged(fit("mm_regression", x)) == [*range(5)]


@pytest.mark.parametrize("name", RESISTANT)
def test_the_rounding_of_a_far_majority_does_not_put_the_near_rows_on_its_plane(name):
    x = np.vstack([np.random.default_rng(0).normal(size=(30, 4)), np.full((200, 4), 1e100)])
    assert len(flagged(fit(name, x))) == 27  # four points determine a hyperplane


@pytest.mark.parametrize("name", ["least_squares", "m_regression", *RESISTANT])
def test_faint_noise_on_a_cubic_in_the_year_is_no_exact_fit(name):
    powers = np.arange(1950.0, 2020)[:, None] ** [1, 2, 3]
    y = powers @ [1, 1e-3, 1e-7] + np.random.default_rng(0).normal(0, 1e-7, 70)
    assert fit(name, np.column_stack([powers, y])).parameters["scale"] == pytest.approx(1e-7, rel=0.3)


def fullest_hyperplanes(whole):
    """By enumeration, with normals from cofactors, which are exact for small whole numbers."""
    rows = np.column_stack([np.ones(len(whole)), whole])
    bases = np.array(list(itertools.combinations(np.unique(rows, axis=0), whole.shape[1])))
    minors = [(-1) ** j * np.linalg.det(np.delete(bases, j, axis=2)) for j in range(rows.shape[1])]
    normals = np.rint(minors).T
    on_them = normals[normals[:, -1] != 0] @ rows.T == 0
    return on_them[on_them.sum(axis=1) == on_them.sum(axis=1).max()]


def test_of_several_exact_fits_the_one_with_most_rows_is_taken():
    exact = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        design = np.column_stack(
            [rng.permutation(30) % 3 == 0, rng.permutation(30) % 4 == 0, rng.integers(3, size=30)]
        )
        errors = np.where(rng.random(30) < 0.55, 0, np.where(rng.random(30) < 0.7, design[:, seed % 2], 2))
        whole = np.column_stack([design, design @ rng.integers(-2, 3, 3) + errors + 700])
        best = fullest_hyperplanes(whole)
        for name, needed in ("lts", 17), ("mm_regression", 18):
            found = fit(name, decimals(whole, rng.integers(-4, 4, 4)))
            assert found.extras["exact_fit"] == (best[0].sum() >= needed)
            assert not found.extras["exact_fit"] or (best == (found.labels == 0)).all(axis=1).any()
            exact += found.extras["exact_fit"]
    assert exact > 40


@pytest.mark.parametrize("name", RESISTANT)
def test_an_exact_fit_of_ratings_on_a_factor_has_each_levels_mode(name):
    rng = np.random.default_rng(0)
    levels = np.arange(360) % 12
    y = rng.integers(1, 6, 12)[levels] + rng.choice([0, 1, -1], 360, p=[0.6, 0.35, 0.05])
    found = fit(name, np.column_stack([levels[:, None] == np.arange(1, 12), y]))
    assert np.sum(found.labels == 0) == sum(np.bincount(y[levels == each]).max() for each in range(12))


@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("mcd", "binary_column", "in 65 of the 100 rows, column 'group' is 0. The scatter is singular"),
        ("m_location", "binary_column", "in 65 of the 100 rows, column 'group' is 0. Its MAD is 0"),
        ("lts", "binary_response", "in 51 of the 60 rows, the response, column 'y', is 0"),
        ("m_regression", "binary_response", "in 51 of the 60 rows, the response, column 'y', is 0"),
        ("mm_regression", "exact_plane", "15 of the 18 .* function of column 'x0' and column 'x1'"),
        ("mcd", "exact_plane", "column 'y' is a linear function of column 'x0' and column 'x1'"),
    ],
)
def test_the_warning_names_the_cause_and_points_at_the_caller(name, file, message):
    with pytest.warns(robfw.ExactFitWarning, match=message) as heard:
        robfw.estimator(name).fit(table(file))
    assert [each.filename for each in heard] == [__file__]


def test_an_arrays_columns_are_numbered_and_a_point_mass_is_named():
    x = np.vstack([np.random.default_rng(0).normal(size=(10, 2)), np.tile([3.0, 4.0], (10, 1))])
    with pytest.warns(robfw.ExactFitWarning, match=r"column 1 \(from 0\).* 10 are identical"):
        robfw.estimator("lts").fit(x)


def test_a_collinear_column_is_named():
    frame = table("whole_response").assign(twice=lambda rows: 2 * rows["x1"])[["x1", "twice", "y"]]
    with pytest.raises(robfw.InputError, match="column 'twice' is a linear function"):
        fit("mm_regression", frame)


@pytest.mark.parametrize(
    "form", [lambda y: y, np.asarray, list, lambda y: y / 2, lambda y: y[:-1], pd.DataFrame]
)
def test_a_response_in_the_place_of_the_seed_is_refused(form):
    frame = table("whole_response")
    with pytest.raises(robfw.InputError, match=r"last column: fit\(np.column_stack\(\[X, y\]\)\)"):
        robfw.estimator("mm_regression").fit(frame.drop(columns="y"), form(frame["y"]))


def test_the_call_that_the_refusal_shows_works_with_any_kind_of_seed():
    for seed in None, 7, [7, 1], np.random.SeedSequence(7):
        found = robfw.estimator("mm_regression").fit(table("whole_response"), seed)
        assert numbers(found)[:-1] == pytest.approx([50.066, 4.930, -3.125, 8.248], abs=1e-3)
