"""What the estimator `r` makes of R's results. Each is rebuilt from the `Fit`, or got from R directly."""

import re

import numpy as np
import pytest
from scipy.stats import chi2, multivariate_normal

import robfw
import robfw.testing
from support.project import ROOT
from support.r import ANY_CODE, directly, evaluating

pytestmark = pytest.mark.r

RNG = np.random.default_rng(0)
SIZES = [15, 45, 30]
CLEAN = np.repeat([[0, 0], [9, 1], [2, 12]], SIZES, axis=0) + RNG.normal(size=(90, 2)) @ [[1, 0.6], [0, 0.7]]
X = np.vstack([CLEAN, RNG.uniform(-30, 40, (10, 2))])
LINE = robfw.data_source("linear_model", n=80, intercept=3, slopes=[2, -1]).draw(RNG).x
SPOILT = LINE + np.outer(np.arange(80) < 8, [0, 0, 50])
EXACT_EM = {"eps": 1e-16, "tol": [1e-14, 1e-14], "itmax": [10**6, 10**6], "equalPro": False}


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    (script := tmp_path_factory.mktemp("script") / "any.R").write_text(ANY_CODE)
    return evaluating(script)


def r(function, k=None, **params):
    return robfw.estimator("r", function=function, k=k, params=params)


def weighted_densities(fit, x):
    parts = zip(fit.weights, fit.centers, fit.scatters, strict=True)
    return np.column_stack([weight * multivariate_normal(*law).pdf(x) for weight, *law in parts])


def assert_centers_are_means(fit, x):
    means = [x[fit.labels == j].mean(axis=0) for j in range(fit.k)]
    np.testing.assert_allclose(fit.centers, means, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "k", "columns"),
    [("VVV", 3, 2), ("EEI", 2, 2), ("VVV", 1, 2), ("E", 3, 1), ("V", 2, 1), ("V", 1, 1)],
)
@pytest.mark.parametrize("has_noise", [False, True])
def test_mclusts_likelihood_and_memberships_follow_from_the_fit(model, k, columns, has_noise):
    x, density = X[:, :columns], 70.0**-columns
    noise = {"initialization": {"noise": np.arange(100) >= 90}, "Vinv": density} if has_noise else {}
    fit = r("mclust::Mclust", k, modelNames=model, control=EXACT_EM, **noise).fit(x)
    joint = np.column_stack([weighted_densities(fit, x), np.full(100, (1 - fit.weights.sum()) * density)])
    assert fit.k == k and np.log(joint.sum(axis=1)).sum() == pytest.approx(fit.objective, rel=1e-8)
    np.testing.assert_allclose(fit.memberships, (joint.T / joint.sum(axis=1)).T[:, :k], atol=1e-5)
    np.testing.assert_array_equal(fit.labels % (k + 1), joint.argmax(axis=1))
    assert (fit.labels == -1).any() == has_noise


@pytest.mark.parametrize(("k", "columns"), [(3, 2), (2, 2), (2, 1), (1, 2)])
def test_tclusts_objective_follows_from_the_fit(k, columns):
    x = X[:, :columns]
    fit = r("tclust::tclust", k, alpha=0.1, nstart=30).fit(x)
    kept = fit.labels >= 0
    own = weighted_densities(fit, x)[kept, fit.labels[kept]] / 0.9
    assert kept.sum() == 90 and np.log(own).sum() == pytest.approx(fit.objective, rel=1e-9)
    assert_centers_are_means(fit, x)


@pytest.mark.parametrize("seed", range(4))
def test_tclusts_memberships_are_in_the_order_of_its_clusters(seed):
    fit = r("tclust::tclust", 3, alpha=0.1, nstart=30, niter2=200, opt="MIXT").fit(X, seed)
    joint = weighted_densities(fit, X)[kept := fit.labels >= 0]
    np.testing.assert_allclose(fit.memberships[kept], joint / joint.sum(axis=1, keepdims=True), atol=1e-5)
    assert not fit.memberships[~kept].any()


def test_tclusts_empty_clusters_are_left_out_whether_or_not_it_drops_them():
    params = {"alpha": 0.1, "nstart": 30, "restr.fact": 1}
    fits = [r("tclust::tclust", 8, **params, drop={"empty.clust": each}).fit(X) for each in (True, False)]
    assert fits[0].k == fits[1].k == len(set(fits[0].labels)) - 1 < 8
    assert_centers_are_means(fits[1], X)
    equal = r("tclust::tclust", 3, **params, equal={"weights": True}).fit(X)
    assert equal.weights == pytest.approx([0.3] * 3)


@pytest.mark.parametrize(("function", "params"), [("tkmeans", {"alpha": 0.1}), ("kmeans", {})])
@pytest.mark.parametrize(("k", "columns"), [(3, 2), (2, 2), (3, 1)])
def test_k_means_has_the_mean_square_and_shares_of_its_labels(function, params, k, columns):
    x = X[:, :columns]
    fit = r(function, k, nstart=200, **params).fit(x)
    kept = fit.labels >= 0
    assert fit.objective == pytest.approx(((x - fit.centers[fit.labels])[kept] ** 2).sum(axis=1).mean())
    assert fit.weights == pytest.approx(np.bincount(fit.labels[kept]) / 100)
    assert_centers_are_means(fit, x)


def test_a_centre_of_kmeans_that_lost_its_rows_is_left_out():
    with pytest.warns(UserWarning, match="empty cluster"):
        fit = r("stats::kmeans", centers=[[0, 0], [500, 500], [9, 1]], algorithm="Lloyd").fit(CLEAN)
    assert fit.k == 2
    assert_centers_are_means(fit, CLEAN)


def test_robustbases_fits_are_those_of_direct_calls(tmp_path):
    estimators = [r("robustbase::covMcd"), r("robustbase::ltsReg", alpha=0.75), r("lmrob", max={"it": 99})]
    assert [each.problem for each in estimators] == ["location", "regression", "regression"]
    mcd, lts, mm = (each.fit(SPOILT, 5) for each in estimators)
    code = f"""library(robustbase); y <- x[, 3]; seed <- function() set.seed({mcd.extras["seed"]})
        seed(); mcd <- covMcd(x)
        seed(); lts <- ltsReg(y ~ x[, 1:2], alpha = 0.75)
        seed(); mm <- lmrob(y ~ x[, 1:2], max.it = 99)
        c(mcd$center, mcd$cov, coef(lts), lts$scale, coef(mm), sigma(mm),
          weights(mm, "robustness") < 0.1 / 80,
          sum(sort((y - cbind(1, x[, 1:2]) %*% lts$raw.coefficients)^2)[1:lts$quan]))"""
    *expected, least_squares = directly(code, tmp_path, x=SPOILT)
    planes = [each.parameters[name] for each in (lts, mm) for name in ("intercept", "slope", "scale")]
    found = np.concatenate([np.ravel(each) for each in (mcd.centers, mcd.scatters, *planes, -mm.labels)])
    np.testing.assert_array_equal(found, expected)
    assert lts.objective == pytest.approx(least_squares) and mm.converged

    offsets = SPOILT - mcd.centers
    distances = (offsets @ np.linalg.inv(mcd.scatters[0]) * offsets).sum(axis=1)
    residuals = SPOILT[:, 2] - lts.parameters["intercept"] - SPOILT[:, :2] @ lts.parameters["slope"]
    np.testing.assert_array_equal(mcd.labels < 0, distances > chi2.ppf(0.975, 3))
    np.testing.assert_array_equal(
        lts.labels < 0, (residuals / lts.parameters["scale"]) ** 2 > chi2.ppf(0.975, 1)
    )
    assert all((each.labels[:8] == -1).all() for each in (mcd, lts, mm))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("function", ["ltsReg", "lmrob"])
def test_regressions_with_no_intercept_no_carrier_or_an_exact_fit(function):
    origin = r(function, intercept=False).fit(SPOILT - [0, 0, 3]).parameters
    assert "intercept" not in origin and origin["slope"] == pytest.approx([2, -1], abs=0.4)
    level = r(function).fit(np.arange(21.0)).parameters
    assert level["intercept"] == pytest.approx(10, abs=0.01) and level["slope"].size == 0
    carrier = np.arange(20.0)
    exact = r(function).fit(np.column_stack([carrier, 2 * carrier + 1 + 9 * (carrier < 4)]))
    assert exact.extras["exact_fit"] and exact.labels.tolist() == [-1] * 4 + [0] * 16


def test_the_manuals_script_is_lmrob_with_another_corner(project):
    text = re.findall(r"```r\n(problem <-.*?)```", (ROOT / "docs/guides/from-r.md").read_text("utf-8"), re.S)[
        0
    ]
    script = robfw.estimator("r", script=project.write("mm.R", text), params={"corner": 3.44})
    fit, expected = script.fit(SPOILT), r("lmrob", tuning={"psi": 3.44}).fit(SPOILT)
    assert robfw.problem_of(script).name == "regression" and fit.extras["steps"] > 0
    for name, value in expected.parameters.items():
        np.testing.assert_array_equal(fit.parameters[name], value)


def test_mcd_in_one_column():
    fit = r("covMcd").fit(SPOILT[:, 2])
    assert fit.scatters.shape == (1, 1, 1) and (fit.labels[:8] == -1).all()
    assert fit.centers[0, 0] == pytest.approx(np.median(LINE[:, 2]), abs=1)


@pytest.mark.parametrize(
    ("function", "k", "params", "refusal"),
    [
        ("tclust", 2, {"restr_fact": 5}, "no argument 'restr_fact'. It has: k, alpha"),
        ("lmrob", None, {"maxit_scale": 5}, "no argument 'maxit_scale'"),
        ("tclust", None, {}, "k is missing"),
        ("Mclust", 2, {"G": 3}, "params has G"),
        ("covMcd", 2, {}, "takes no number of clusters"),
        ("kmeans", 2, {"x": 1}, "gets the data"),
        ("stats::kmean", 2, {}, "'kmean' is not an exported object"),
        ("noSuch::fit", 2, {}, r'install.packages\("noSuch"\).*r-nosuch'),
    ],
)
def test_a_wrong_call_is_refused_before_any_fit(function, k, params, refusal):
    with pytest.raises(robfw.InputError, match=refusal):
        r(function, k, **params)


def test_the_example_passes_every_check():
    assert robfw.testing.check_plugin(type(r("kmeans", 2)))[0].status == "passed"


def test_numbers_cross_with_every_bit(in_r):
    x = np.array([[0.1, -0.0, 5e-324], [1e100, np.nextafter(1, 2), -np.pi]])
    assert in_r("list(centers = x)", x).centers.tobytes() == x.tobytes()


def test_params_arrive_as_the_data_that_r_would_have_been_given(in_r):
    text = '"); stop("ran") # \\ `é`\n' + "long" * 5000
    params = {"a": 3, "b": [True, False], "m": [[1, 2, 3], [4, 5, 6]], "n": None, "s": ["p", "q"]}
    params |= {"l": {"u": [1, "v"], "w": float("inf")}, "e": [], "odd name)": np.float32(0.5)}
    expected = """list(a = 3, b = c(TRUE, FALSE), m = rbind(c(1, 2, 3), c(4, 5, 6)), n = NULL,
        s = c("p", "q"), l = list(u = list(1, "v"), w = Inf), e = list(), `odd name)` = 0.5)"""
    assert in_r(f"list(centers = 0, same = identical(list(...), {expected}))", **params).extras["same"]
    assert in_r("list(centers = utf8ToInt(..1))", text=text).centers[:, 0].tolist() == list(map(ord, text))


@pytest.mark.parametrize(
    "labels", ["c(2, 0, 1)", "c(2L, NA, 1L)", "c(2, -1, 1)", "factor(c(2, 0, 1))", "factor(c('b', NA, 'a'))"]
)
def test_a_lists_noise_becomes_minus_one(in_r, labels):
    assert in_r(f"list(cluster = {labels})").labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize("scatters", ["array(c(a, 2 * a), c(2, 2, 2))", "list(a, 2 * a)"])
def test_a_list_gives_every_part_of_a_fit(in_r, scatters):
    fit = in_r(
        f"""a <- rbind(c(2, 1), c(1, 3))
        list(labels = 1:2, centers = data.frame(x), scatters = {scatters}, weights = c(0.25, 0.75),
             memberships = rbind(c(1, 0), c(0.4, 0.6)), objective = 7, converged = FALSE, steps = 4L,
             extras = c(gap = 0.5), parameters = list(df = c(3, 4)))""",
        [[1, 2], [3, 4]],
    )
    assert fit.centers.tolist() == [[1, 2], [3, 4]] and fit.memberships.tolist() == [[1, 0], [0.4, 0.6]]
    assert fit.scatters.tolist() == [[[2, 1], [1, 3]], [[4, 2], [2, 6]]]
    assert (fit.objective, fit.converged, fit.extras["steps"], fit.extras["gap"]) == (7, False, 4, 0.5)
    assert fit.weights.tolist() == [0.25, 0.75] and fit.parameters["df"].tolist() == [3, 4]


def test_results_that_would_be_misread_are_refused_or_warned_of(in_r):
    with pytest.raises(ValueError, match="cannot read a result of class hclust"):
        in_r("hclust(dist(x))")
    with pytest.warns(UserWarning, match="left out 'centres'"):
        in_r("list(labels = c(1, 1, 2), centres = c(1.5, 3))")
    with pytest.warns(UserWarning, match="look transposed"):
        in_r("list(labels = 1:2, centers = t(x))", [[0, 9], [0, 0]])
