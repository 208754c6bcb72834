"""R's regressions, scatters and principal components, against the same calls made in R itself."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import robfw
from robfw_builtin.formula import regress
from robfw_builtin.inference import covariance_of
from support.fitting import trial_of
from support.project import ROOT
from support.r import ANY_CODE, directly, evaluating

pytestmark = pytest.mark.r

BIRTHS = "d <- transform(MASS::birthwt, race = factor(race)); w <- 1 + d$ftv"
SEED = int(np.random.default_rng(0).integers(10**8))  # what a fit with no generator gives R
MODELS = {
    "lm": ("stats::lm", "bwt", {}, "", 183),
    "weighted lm": ("stats::lm", "bwt", {}, ", weights = w", 183),
    "rlm": ("MASS::rlm", "bwt", {"psi": "psi.bisquare"}, ", psi = MASS::psi.bisquare, weights = w", 183),
    "lmrob": ("robustbase::lmrob", "bwt", {"init": "M-S"}, ', init = "M-S"', 183),
    "glm": ("stats::glm", "low", {"family": "binomial"}, ", family = binomial, weights = w", math.inf),
    "glmrob": ("robustbase::glmrob", "low", {"family": "binomial"}, ", family = binomial", math.inf),
    "rq": ("quantreg::rq", "bwt", {"tau": 0.3}, ", tau = 0.3", 183),
    "unlisted": ("stats::aov", "bwt", {}, "", 183),
}


def r(function, k=None, **params):
    return robfw.estimator("r", function=function, k=k, params=params)


def coefficients(values):
    return np.append(values.get("intercept", []), values["slope"])


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    (script := tmp_path_factory.mktemp("script") / "any.R").write_text(ANY_CODE)
    return evaluating(script)


@pytest.fixture(scope="module")
def births(tmp_path_factory):
    """Hosmer and Lemeshow's table, and each model's coefficients and covariance in R."""
    lines = [BIRTHS, "found <- unlist(MASS::birthwt[c('age', 'race', 'lwt', 'smoke', 'bwt', 'low', 'ftv')])"]
    for function, response, _, arguments, _ in MODELS.values():
        lines.append(
            f"set.seed({SEED}); m <- {function}({response} ~ age + race + lwt + smoke, data = d{arguments})"
        )
        errors = "summary(m, se = 'nid', cov = TRUE)$cov" if "rq" in function else "vcov(m)"
        lines.append(f"found <- c(found, coef(m), suppressWarnings({errors}))")
    numbers = directly("\n".join([*lines, "found"]), tmp_path_factory.mktemp("r"))
    names = ["age", "race", "lwt", "smoke", "bwt", "low", "ftv"]
    table = pd.DataFrame(numbers[: 7 * 189].reshape(7, -1).T, columns=names).astype({"race": "category"})
    return table, dict(zip(MODELS, numbers[7 * 189 :].reshape(len(MODELS), 7, 6), strict=True))


def sample_for(model, table):
    _, response, _, arguments, _ = MODELS[model]
    weights = 1 + table["ftv"] if "weights" in arguments else None
    return robfw.Sample(x=table[["age", "race", "lwt", "smoke", response]], row_weights=weights)


@pytest.mark.filterwarnings("ignore:.*(nonunique|find_scale)")
@pytest.mark.parametrize("model", MODELS)
def test_a_model_of_a_table_with_a_factor_has_rs_coefficients_and_covariance(births, model):
    (function, response, params, _, freedom), sample = MODELS[model], sample_for(model, births[0])
    fit, expected = (estimator := r(function, **params)).fit(sample), births[1][model]
    found = covariance_of(estimator, sample, fit)
    np.testing.assert_allclose(np.vstack([coefficients(fit.parameters), found.matrix]), expected, rtol=1e-9)
    np.testing.assert_allclose(coefficients(fit.standard_errors) ** 2, np.diag(expected[1:]))
    assert (found.degrees_of_freedom == freedom).all()
    assert robfw.problem_of(estimator).name == {"bwt": "regression", "low": "binary_regression"}[response]


def test_logistic_is_glm(births):
    fit = (logistic := robfw.estimator("logistic")).fit(sample := sample_for("glm", births[0]))
    np.testing.assert_allclose(coefficients(fit.parameters), births[1]["glm"][0], rtol=1e-7)
    # R's covariance is that of its last step but one.
    np.testing.assert_allclose(covariance_of(logistic, sample, fit).matrix, births[1]["glm"][1:], rtol=1e-3)


def test_a_model_with_no_single_fit_is_refused(births):
    x = births[0][["age", "lwt", "bwt"]].to_numpy()
    with pytest.raises(ValueError, match="collinear"):
        r("lm").fit(x[:, [0, 0, 2]])
    with pytest.raises(ValueError, match="several sets of coefficients"):
        r("rq", tau=[0.3, 0.7]).fit(x)


def test_rrcovs_scatters_and_components_are_those_of_direct_calls(banknotes, tmp_path):
    code = f"""set.seed({SEED}); s <- rrcov::CovSest(x); set.seed({SEED}); p <- rrcov::PcaHubert(x, k = 2)
        c(s@center, s@cov, !rrcov::getFlag(s), p@center, p@loadings, p@eigenvalues, !p@flag)"""
    scatter, plane = r("rrcov::CovSest").fit(banknotes), r("rrcov::PcaHubert", 2).fit(banknotes)
    parts = [scatter.centers, scatter.scatters, -scatter.labels, *plane.parameters.values(), -plane.labels]
    np.testing.assert_allclose(np.concatenate([*map(np.ravel, parts)]), directly(code, tmp_path, x=banknotes))
    ours, theirs = (
        each.fit(banknotes).parameters for each in (robfw.estimator("pca", components=2), r("prcomp", 2))
    )
    np.testing.assert_allclose(np.abs(ours["basis"] @ theirs["basis"].T), np.eye(2), atol=1e-9)
    np.testing.assert_allclose(ours["eigenvalues"], theirs["eigenvalues"])


def test_a_script_names_a_local_problem_and_gives_its_errors(project):
    project.write(
        "mine.py",
        """
        import robfw

        class Level(robfw.Problem):
            name = "level"

            def of_interest(self, parameters):
                return ["slope"]

            def discrepancy(self, parameters, reference):
                return abs(parameters["slope"] - reference["slope"])

            def example_sample(self, columns):
                return robfw.Sample(x=[1, 2, 3], parameters={"slope": 2})

        @robfw.hookimpl
        def robfw_problems():
            return [Level]
        """,
    )
    script = 'problem <- "level"\nfit <- function(x) list(slope = median(x), standard_errors = c(slope = 1))'
    project.write("level.R", script)
    study = """
        plugins = ["mine.py"]
        replicates = 1
        data = [{use = "normal", n = 9}]
        contamination = [{use = "outliers"}]
        estimator = [{use = "r", script = "level.R"}]
        measure = [{use = "breakdown_point"}]
    """
    assert project.run(study).failed == 0
    assert project.rows("select value from results where quantity = 'count'") == [(9,)]
    with pytest.raises(robfw.InputError, match="no problem plugin named 'level'"):
        project.run(study.replace('plugins = ["mine.py"]', ""))


def test_named_dimensions_cross_and_an_s4_value_is_not_lost_in_silence(in_r):
    assert in_r("list(centers = array(1:2, c(k = 2, p = 1)))").centers.tolist() == [[1], [2]]
    s4 = "methods::getClass('numeric')"
    with pytest.warns(UserWarning, match="left out 'model'"):
        in_r(f"list(centers = 1, model = {s4})")
    with pytest.raises(ValueError, match="scatters should hold numbers"):
        in_r(f"list(centers = 1, scatters = {s4})")


def test_raw_only_gives_the_raw_mcd_in_one_column_and_at_full_coverage(banknotes):
    x = np.vstack([banknotes[:40], banknotes[:1] + 9])
    np.testing.assert_allclose(r("covMcd", alpha=1, raw={"only": True}).fit(x).centers[0], x.mean(axis=0))
    column = np.random.default_rng(0).exponential(size=41)
    runs = np.lib.stride_tricks.sliding_window_view(np.sort(column), 21)
    found = r("covMcd", raw={"only": True}).fit(column).centers.item()
    assert found == pytest.approx(runs[runs.var(axis=1).argmin()].mean())


@pytest.mark.parametrize("function", ["tclust", "tkmeans"])
def test_tclust_keeps_to_its_seed_when_asked_to_be_parallel_and_says_if_it_converged(banknotes, function):
    hasty = {"alpha": 0.1, "nstart": 2, "nkeep": 1, "niter1": 1, "niter2": 1}
    plain, parallel = (r(function, 5, **hasty, parallel=each).fit(banknotes) for each in (False, True))
    np.testing.assert_array_equal(plain.centers, parallel.centers)
    assert plain.converged is False and r(function, 2, alpha=0.1, nstart=5).fit(banknotes).converged


def test_what_the_manual_warns_of_in_rs_methods(in_r):
    x = np.vstack(
        [
            np.random.default_rng(0).normal(size=(90, 2)) + [[0, 0], [8, 0]] * 45,
            [[40, 40], [41, 39], [39, 39]],
        ]
    )
    hard, mixed = (r("tclust", 2, alpha=0.1, opt=each).fit(x).centers for each in ("HARD", "MIXT"))
    assert np.sort(hard[:, 0]) == pytest.approx([0, 8], abs=0.5)
    assert np.abs(mixed[:, 0] - 8).min() > 3  # the two clusters have merged

    facts = "most = max(eval(formals(tclust::tclustIC)$kk)), kept = robustbase::h.alpha.n(0.6, 200, 40)"
    found = in_r(f"list(centers = 0, {facts})").extras
    ours = robfw.estimator("mcd", alpha=0.4).kept(200, 40)
    assert (found["most"], found["kept"], ours) == (5, 136, 120)

    data = robfw.data_source("linear_model", n=2000)
    spoilt = trial_of(data, robfw.contamination("vertical_outliers", fraction=0.2, shift=50), r("ltsReg"))
    assert (
        spoilt.fit.parameters["scale"]
        > 1.4
        > 1.15
        > robfw.estimator("lts").fit(spoilt.sample).parameters["scale"]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lmrob_resists_leverage_until_rounding_sets_in():
    def greatest_error(leverage):
        scheme = robfw.contamination("leverage_points", count=10, leverage=leverage, slope=leverage)
        trials = (trial_of(robfw.data_source("linear_model", n=40), scheme, r("lmrob"), i) for i in range(10))
        return max(abs(each.fit.parameters["slope"][0] - 1) for each in trials)

    assert greatest_error(1e4) < 0.5 and greatest_error(1e50) > 3


@pytest.mark.parametrize("name", ["glm_glmrob", "robust_pca"])
def test_the_experiments_are_sound_and_skip_nothing(command, name):
    status, output, messages = command("run", str(ROOT / f"experiments/{name}.toml"), "--dry-run")
    assert status == 0 and "skip" not in output + messages


@pytest.mark.parametrize(
    ("family", "reference"),
    [("poisson", "Poisson"), ("Gamma", "Gamma"), ("inverse.gaussian", "InverseGaussian")],
)
@pytest.mark.filterwarnings("ignore:The Inverse")
def test_fitted_values_go_through_the_familys_link(births, family, reference):
    table = births[0]
    expected = sm.GLM(table["age"], sm.add_constant(table["lwt"]), getattr(sm.families, reference)()).fit()
    found = regress("age ~ lwt", table, method=r("stats::glm", family=family))
    np.testing.assert_allclose(found.fittedvalues, expected.predict(), rtol=1e-3)
