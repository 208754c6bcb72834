"""The estimator `statsmodels`, against the same calls made directly."""

import math

import numpy as np
import pytest
import statsmodels.api as sm

import robfw
from robfw.plugin.trust import settings_with_code
from robfw_builtin.estimators.adapters import statsmodels as adapter
from robfw_builtin.formula import regress
from robfw_builtin.inference import covariance_of

STACKLOSS = sm.datasets.stackloss.load_pandas().data.to_numpy()[:, ::-1].copy()
GRADES = sm.datasets.spector.load_pandas().data.to_numpy()
PROBIT = sm.families.Binomial(sm.families.links.Probit())


def direct(model, x, **params):
    return getattr(sm, model)(x[:, -1], np.ascontiguousarray(sm.add_constant(x[:, :-1])), **params)


@pytest.mark.parametrize(
    ("model", "x", "params", "objects", "fit_params", "freedom"),
    [
        ("OLS", STACKLOSS, {}, {}, {}, 17),
        ("OLS", STACKLOSS, {}, {}, {"cov_type": "HC3"}, math.inf),
        ("RLM", STACKLOSS, {"M": "TukeyBiweight"}, {"M": sm.robust.norms.TukeyBiweight()}, {}, math.inf),
        ("RLM", STACKLOSS, {"M": {"name": "HuberT", "t": 2}}, {"M": sm.robust.norms.HuberT(2)}, {}, math.inf),
        ("QuantReg", STACKLOSS, {}, {}, {"q": 0.25}, 17),
        ("GLM", STACKLOSS, {"family": "Poisson"}, {"family": sm.families.Poisson()}, {}, math.inf),
        ("GLM", GRADES, {"family": {"name": "Binomial", "link": "Probit"}}, {"family": PROBIT}, {}, math.inf),
        ("Logit", GRADES, {}, {}, {}, math.inf),
    ],
)
def test_coefficients_and_errors_are_those_of_the_direct_call(
    model, x, params, objects, fit_params, freedom, capsys
):
    estimator = robfw.estimator("statsmodels", model=model, params=params, fit_params=fit_params)
    fit = estimator.fit(x)
    assert not capsys.readouterr().out
    expected, found = (
        direct(model, x, **objects).fit(**fit_params),
        covariance_of(estimator, robfw.Sample(x=x), fit),
    )
    np.testing.assert_allclose(
        np.append(fit.parameters["intercept"], fit.parameters["slope"]), expected.params
    )
    np.testing.assert_allclose(fit.standard_errors["slope"], expected.bse[1:])
    np.testing.assert_allclose(found.matrix, expected.cov_params())
    assert (found.degrees_of_freedom == freedom).all()
    assert robfw.problem_of(estimator).name == ("binary_regression" if x is GRADES else "regression")
    assert ("scale" in fit.parameters) == (model in ("OLS", "RLM"))


def test_weights_and_groups_reach_a_model_that_takes_them_and_no_other():
    weights, groups = 1.0 + np.arange(21) % 3, np.arange(21) % 7
    fit_params = {"cov_type": "cluster", "use_t": True}
    fit = robfw.estimator("statsmodels", model="WLS", fit_params=fit_params).fit(
        STACKLOSS, weights=weights, groups=groups
    )
    expected = direct("WLS", STACKLOSS, weights=weights).fit(cov_kwds={"groups": groups}, **fit_params)
    np.testing.assert_allclose(fit.standard_errors["slope"], expected.bse[1:])
    assert fit.extras["degrees_of_freedom"] == 6
    with pytest.raises(robfw.InputError, match="has weights"):
        robfw.estimator("statsmodels", model="OLS").fit(STACKLOSS, weights=weights)


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"model": "Rlm"}, "no Model named 'Rlm'. It has: .*RLM"),
        ({"model": "test"}, "no Model named"),
        ({"model": "RLM", "params": {"M": "Tukey"}}, "TukeyBiweight"),
        ({"model": "RLM", "params": {"M": {"name": "HuberT", "c": 2}}}, "M: .*'c'"),
        ({"model": "GLM", "params": {"famly": "Poisson"}}, "takes no 'famly'"),
        ({"model": "QuantReg", "fit_params": {"quantile": 0.2}}, "takes no 'quantile', only q"),
    ],
)
def test_a_wrong_name_is_refused_before_any_fit(settings, refusal):
    with pytest.raises(robfw.InputError, match=refusal):
        robfw.estimator("statsmodels", **settings)


def test_only_statsmodels_own_models_need_no_trust():
    def is_code(name):
        return bool(settings_with_code(adapter.Statsmodels, {"model": name}))

    assert not any(map(is_code, ["RLM", "statsmodels.api.OLS", "statsmodels.regression.linear_model.GLS"]))
    assert all(map(is_code, ["mine.Model", "statsmodels.examples.demo.OLS", "statsmodels.robust.tests.OLS"]))


def test_without_statsmodels_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    with pytest.raises(robfw.InputError, match=r'pip install "robfw\[statsmodels\]"'):
        robfw.estimator("statsmodels", model="OLS")


@pytest.mark.parametrize(("model", "x"), [("Probit", GRADES), ("Poisson", STACKLOSS), ("OLS", STACKLOSS)])
def test_fitted_values_go_through_the_models_own_link(model, x):
    table = dict(zip("abcy", x.T, strict=True))
    found = regress("y ~ a + b + c", table, method=robfw.estimator("statsmodels", model=model))
    np.testing.assert_allclose(found.fittedvalues, direct(model, x).fit(disp=0).predict())
    assert found.is_linear == (model == "OLS")


def test_a_probit_predicts_a_logistic_model_well():
    data, probit = (
        robfw.data_source("logistic_model", n=20_000),
        robfw.estimator("statsmodels", model="Probit"),
    )
    trial = robfw.Combination(data=data, contamination=robfw.contamination("none"), estimator=probit).trial(0)
    assert robfw.measure("accuracy").evaluate(trial)["prediction_error"] < 2e-4  # 5e-3 through the logit


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", ["ZeroInflatedPoisson", "HurdleCountModel"])
def test_a_model_of_two_parts_is_refused(model):
    with pytest.raises(ValueError, match="several sets of coefficients"):
        robfw.estimator("statsmodels", model=model).fit(GRADES[:, [0, 3, 1]] % 4 // 1)
