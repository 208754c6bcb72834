"""`regress`, and the same formulas in the source `csv`."""

import pickle
import pydoc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

import robfw
from robfw_builtin.formula import regress

QUANTILE = "sklearn.linear_model.QuantileRegressor"


@pytest.fixture
def data():
    rng, n = np.random.default_rng(5), 90
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 5, n), "g": rng.choice([*"abc"], n)})
    frame = frame.assign(year=rng.integers(1990, 1993, n), w=rng.uniform(0.5, 2, n), unit=np.arange(n) // 6)
    return frame.assign(y=1 + 2 * frame.x + (frame.g == "b") + rng.normal(size=n))


def ols(formula, data, **options):
    return regress(formula, data, "least_squares", **options)


def assert_like(result, reference):
    """statsmodels orders the terms otherwise."""
    assert sorted(result.params.index) == sorted(reference.params.index)
    for name in "params", "bse", "tvalues", "pvalues", "resid", "fittedvalues":
        ours = getattr(result, name)
        np.testing.assert_allclose(ours, getattr(reference, name).loc[ours.index], rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(result.conf_int(0.1), reference.conf_int(0.1).loc[result.params.index])


@pytest.mark.parametrize(
    "formula", ["y ~ g * x + np.log(z)", "y ~ 0 + g + x", "y ~ C(year) + I(x ** 2)", "y ~ x - 1", "y ~ 1"]
)
def test_least_squares_and_its_predictions_equal_statsmodels(data, formula):
    result, reference = ols(formula, data[:70]), smf.ols(formula, data[:70]).fit()
    assert_like(result, reference)
    np.testing.assert_allclose(result.predict(data[70:]), reference.predict(data[70:]))


def test_gaps_weights_and_clusters_equal_statsmodels_on_the_usable_rows(data):
    for row, (column, value) in enumerate(
        {"y": np.nan, "g": None, "z": -1, "w": np.nan, "unit": np.nan}.items()
    ):
        data[column] = data[column].mask(data.index == row, value)
    data.loc[5, "z"] = data.loc[6, "w"] = 0
    result = ols("y ~ g + np.log(z)", data, weights="w", cluster="unit")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data.unit[7:]}, "use_t": True}
    assert_like(result, smf.wls("y ~ g + np.log(z)", data[7:], weights=data.w[7:]).fit(**options))
    assert list(result.left_out["np.log(z) is not finite"]) == [2, 5] and "7 left out" in result.summary()


def test_logistic_regression_equals_statsmodels_and_gives_probabilities(data):
    data["high"] = (data.y > 1).astype(int)
    result, reference = regress("high ~ x + g", data, "logistic"), smf.logit("high ~ x + g", data).fit(disp=0)
    np.testing.assert_allclose(result.pvalues, reference.pvalues[result.params.index], rtol=1e-5)
    np.testing.assert_allclose(result.predict(data), reference.predict(data), rtol=1e-6)
    np.testing.assert_allclose(result.standardized_resid, reference.resid_dev, rtol=1e-5)
    assert " z " in result.summary()


def test_types_names_and_labels_change_nothing(data):
    data["count"], data["flag"] = (data.z * 25).astype(int), data.z > 3
    plain = ols("y ~ x + g + I(count ** 2) + flag", data.astype({"count": float, "flag": float})[1:])
    odd = data.astype({"x": "Float64", "g": "string", "count": "int8", "flag": "boolean"})
    odd.loc[0, "flag"] = pd.NA
    odd = odd.rename(columns={"x": "my x", "count": "exp"}).set_axis(["a", "b"] * 45)
    result = ols("y ~ `my x` + g + I(exp ** 2) + flag", odd)
    np.testing.assert_allclose(result.params, plain.params)
    assert result.resid.index.equals(odd.index[1:]) and result.outliers.dtype == bool


def test_a_gap_is_not_false_and_spoils_no_mean_or_lag(data):
    data.loc[3, "x"] = np.nan
    assert ols("y ~ I(x > 0)", data).nobs == 89
    by_hand = data.assign(c=data.x - data.x.mean(), before=data.z.shift())
    np.testing.assert_allclose(
        ols("y ~ center(x) + lag(z)", data).params, ols("y ~ c + before", by_hand).params
    )


def test_empty_levels_and_collinear_terms_are_dropped_and_listed(data):
    data = data.assign(g=pd.Categorical(data.g, ["none", *"abc"]), twice=2 * data.x + 1, same="u")
    result = ols("y ~ x + twice + g + same", data)
    assert set(result.dropped) == {"twice", "g[none]", "same"} and "twice" in result.summary()
    np.testing.assert_allclose(result.params, ols("y ~ x + g", data.astype({"g": str})).params)
    with pytest.warns(UserWarning, match="1 of the rows have no prediction"):
        predicted = result.predict(data[:2].assign(twice=[data.twice[0], 99]))
    assert predicted[0] == pytest.approx(result.fittedvalues[0]) and np.isnan(predicted[1])


def test_no_term_is_dropped_for_a_far_origin_or_a_gross_row(data):
    data.loc[0, ["x", "z"]] = 1e20
    result = regress("y ~ x + z + I(w + 1e9)", data)
    assert not result.dropped and result.params["x"] == pytest.approx(2, abs=0.4) and result.outliers[0]


def test_predictions_use_what_was_learnt_and_refuse_a_new_level(data):
    def bent(values):
        return np.maximum(values - 3, 0)

    result = regress("y ~ scale(x) + bs(w, df=4) + bent(z) + C(year)", data)
    new = data[:4].drop(columns="y").assign(year=lambda rows: rows.year.mask(rows.index == 1))
    np.testing.assert_allclose(result.predict(new), result.fittedvalues[:4].mask(new.year.isna()))
    with pytest.raises(robfw.InputError, match=r"C\(year\) has the level 2000"):
        result.predict(new.assign(year=2000))
    with pytest.raises(robfw.InputError, match="no column named 'w'"):
        result.predict(new.drop(columns="w"))


def test_the_same_call_gives_the_same_result_which_can_be_pickled(data):
    first, second = (regress("y ~ scale(x) * g", data, robfw.estimator("lts", alpha=0.3)) for _ in range(2))
    assert first.summary() == second.summary()
    np.testing.assert_allclose(pickle.loads(pickle.dumps(first)).predict(data), second.fittedvalues)


def test_a_strangers_estimator_needs_only_a_fit(data):
    class Plain(robfw.Estimator):
        name, problem = "plain", "regression"

        def fit(self, x, rng):
            intercept, *slope = np.linalg.lstsq(np.insert(x[:, :-1], 0, 1, axis=1), x[:, -1])[0]
            return robfw.Fit(parameters={"intercept": intercept, "slope": slope})

    result, reference = regress("y ~ x", data, Plain(), cluster="unit"), ols("y ~ x", data, cluster="unit")
    np.testing.assert_allclose(result.params, reference.params)
    np.testing.assert_allclose(result.bse, reference.bse, rtol=0.25)
    with pytest.raises(robfw.InputError, match="plain fits an intercept"):
        regress("y ~ x - 1", data, Plain())
    with pytest.raises(robfw.InputError, match="weights"):
        regress("y ~ x", data, Plain(), weights="w")


def test_a_degenerate_fit_is_no_finding(data):
    tied = regress("y ~ x", data.assign(y=data.y.where(data.index < 30, 0)))
    assert tied.pvalues.isna().all() and "60 of the 90 rows" in " ".join(tied.summary().split())
    assert "least_squares" in tied.summary() and "nan" not in tied.summary()
    with pytest.raises(robfw.InputError, match="no finding about x"):
        tied.breakdown("x")
    median = regress(
        "y ~ x", tied.model.table, robfw.estimator("sklearn", estimator=QUANTILE, params={"alpha": 0})
    )
    assert median.pvalues.isna().all() and "The fit is exact" in median.summary()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ yeer", {}, "no column named 'yeer'. Did you mean 'year'"),
        ("y ~ np.log(zz)", {}, "no column named 'zz'"),
        ("y ~ x", {"cluster": "units"}, "no column named 'units'"),
        ("g ~ x", {}, "the response g is text"),
        ("y ~ x +", {}, r"the formula 'y ~ x \+' cannot be parsed"),
        ("y ~ my col", {}, "`my col` goes between backticks"),
        ("y ~ C(`class`)", {}, r"write Q\('class'\)"),
        ("y ~ x + `1`", {}, "would pass for the intercept"),
        ("~ x", {}, "needs one response"),
        ("y ~ I(year ^ 2)", {}, r"written x\*\*2"),
        ("y ~ `my col`", {}, "holds numbers as text, and 'n/a'"),
        ("y ~ np.log(-z)", {}, r"no row can be used: np.log\(-z\) is not finite"),
        ("y ~ C(g, levels=['a', 'b'])", {}, "outside of the nominated levels"),
        ("y ~ z", {"weights": "x"}, "Weights must be finite, and not negative"),
        ("y ~ x", {"method": "median"}, "not for a regression"),
        ("y ~ x", {"errors": "hc1"}, "hc1"),
    ],
)
def test_a_mistake_gets_one_message_that_names_it(data, formula, options, message):
    data["class"], data[1] = data.g, data.z
    data["my col"] = ["n/a", *map(str, data.z[1:])]
    with pytest.raises(robfw.InputError, match=message) as raised:
        regress(formula, data, **options)
    assert raised.value.__cause__ is None


def test_users_text_stays_text(data):
    data = data.assign(g=data.g.replace({"b": "b<script>", "c": "c\x1b[2J"}))
    result = ols("y ~ g", data.set_axis([r"$\bad$"] * 90))
    assert "g[T.b&lt;script&gt;]" in result._repr_html_() and "\x1b" not in repr(result)
    result.plot(Figure().add_subplot()).draw_without_rendering()


def test_leverage_unmasks_a_cluster_and_spares_a_level_that_merely_differs(data):
    data["z"] += 50 * (data.g == "b")
    data.loc[:7, "x"] = 9
    result = regress("y ~ x + z + g", data)
    assert result.leverage[:8].min() > 2 * result.leverage[8:].max()
    drawn = np.concatenate(
        [each.get_xydata() for each in result.plot(Figure().add_subplot()).axes[0].lines[:2]]
    )
    assert sorted(drawn[:, 0]) == sorted(result.leverage)
    assert np.isfinite(regress("y ~ g + C(year)", data).leverage).all()


def test_a_fit_prints_its_estimates_first_and_help_tells_how_to_get_one(data):
    estimator = robfw.estimator("least_squares")
    lines = repr(fit := estimator.fit(data[["x", "z", "y"]])).splitlines()
    assert lines[2].split() == ["slope[x]", f"{fit.parameters['slope'][0]:.6g}"]
    assert "fit(x, rng=None, *, weights" in (text := pydoc.plaintext.document(estimator.fit))
    assert "response is its last column" in text


def source(project, data, formula, **settings):
    data.to_csv(project.folder / "data.csv", index=False)
    return robfw.data_source("csv", path=str(project.folder / "data.csv"), formula=formula, **settings)


def test_the_source_gives_the_sample_of_regress_with_its_kinds(project, data):
    data = data.assign(flag=data.z > 3, visits=data.z.round())
    data.loc[4, "x"], formula = np.nan, "y ~ x + g + C(year) + flag + visits"
    with pytest.raises(robfw.InputError, match=r"line 6: x is missing\. Set missing"):
        source(project, data, formula)
    sample = source(project, data, formula, missing="drop", weights="w", kinds={"visits": "count"}).draw(None)
    own = ols(formula, data, weights="w").sample
    np.testing.assert_allclose(np.c_[sample.x, sample.row_weights], np.c_[own.x, own.row_weights])
    assert sample.columns.names == own.columns.names
    assert sample.columns.kinds[1:7] == (*["dummy of g"] * 2, *["dummy of C(year)"] * 2, "binary", "count")


STUDY = """
data = [{{use = "csv", path = "data.csv", formula = "{}"}}]
contamination = [{{use = "vertical_outliers", vary.count = [0, 2]}}]
estimator = [{{use = "least_squares"}}]
measure = [{{use = "estimates"}}]
replicates = 2
"""


def test_a_study_shows_names_stores_numbers_and_takes_a_formula_for_code(project, data, monkeypatch):
    data.rename(columns={"y": "origin"}).to_csv(project.folder / "data.csv")
    with pytest.raises(robfw.InputError, match="intercept = false"):
        project.run(STUDY.format("origin ~ x - 1"))
    results = project.run(STUDY.format("origin ~ x + g"))
    assert "The slope[g[T.b]]" in repr(results.table("slope[1]")) == repr(results.table("slope[g[T.b]]"))
    assert "slope[g[T.c]]" in results.figure("slope[2]").caption
    assert "slope[x]" in project.call("query", "means")[0]
    assert "slope[0]" in project.call("query", "means", "--format", "csv")[0]
    [(trial,)] = project.rows("select trial from results where quantity = 'slope[2]' limit 1")
    project.call("replay", trial, "--sample", "sample.csv")
    assert list(pd.read_csv(project.folder / "sample.csv")) == ["x0", "x1", "x2", "x3", "origin"]
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "another user"))
    with pytest.raises(robfw.InputError, match="the setting formula of csv"):
        results.trial(trial)


@pytest.mark.parametrize(
    "term",
    ["I(x - x.mean())", "I(x > np.median(x))", "poly(np.log(year - 1990), 1)", "x.map(lambda v: abs(v))"],
)
def test_a_prediction_does_not_depend_on_the_other_new_rows(data, term):
    result = ols(f"y ~ {term}", data)
    np.testing.assert_allclose(result.predict(data.loc[result.resid.index[:4]]), result.fittedvalues[:4])


def test_a_misspelt_column_is_refused_even_where_it_is_taken_out(data):
    with pytest.raises(robfw.InputError, match="no column named 'unt'"):
        ols("y ~ . - unt", data)


@pytest.mark.parametrize("method", ["least_squares", "mm_regression"])
def test_the_dummy_of_a_cluster_has_no_sandwich(data, method):
    balanced = data.assign(g=np.arange(90) // 30, h=np.arange(90) % 2, y=data.y + 1e9)
    result = regress("y ~ C(g) + h", balanced, method, errors="sandwich", cluster="g")
    assert result.pvalues["h"] > 0 and "single groups" in result.undefined["C(g)[T.1]"]
    with pytest.raises(robfw.InputError, match="single groups"):
        result.breakdown("C(g)[T.2]", "significance")


def test_a_sum_of_booleans_counts_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.random(30) < 0.5, "x": rng.normal(size=30), "y": rng.normal(size=30)})
    counts = data["a"].astype(int) + (data["x"] > 0).astype(int)
    result = regress("y ~ I(a + (x > 0))", data, "least_squares")
    assert result.params.to_numpy() == pytest.approx(np.polyfit(counts, data["y"], 1)[::-1])
