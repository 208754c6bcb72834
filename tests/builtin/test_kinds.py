"""Searches keep to the columns' kinds."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.discrete import WithLevels
from robfw_builtin.theory.nodes import nodes
from support.logistic import INTERCEPT, SLOPE, Doses, Logistic, design_and_weights, solve

MALLOWS, LIKELIHOOD = Logistic(reach=1.5), Logistic()


def combination(estimator, data=None, scheme=None):
    scheme = scheme or robfw.contamination("none")
    return robfw.Combination(data=data or Doses(), contamination=scheme, estimator=estimator)


def on_a_grid():
    """The population of `Doses` as weighted rows, by the rectangle rule."""
    dose = np.linspace(-7, 7, 701)
    rows = np.column_stack([np.tile(dose, 2), np.repeat([0, 1], len(dose))])
    mass = norm.pdf(rows[:, 0]) * expit((2 * rows[:, 1] - 1) * (INTERCEPT + SLOPE * rows[:, 0]))
    return rows, mass / mass.sum()


def test_a_mallows_logistic_has_the_sensitivity_of_its_closed_form_and_the_likelihood_has_none():
    rows, mass = on_a_grid()
    design, weights = design_and_weights(rows, MALLOWS.reach)
    chances = expit(design @ [INTERCEPT, SLOPE])
    information = design.T * (mass * weights * chances * (1 - chances)) @ design
    influence = design * (weights * (rows[:, 1] - chances))[:, None] @ np.linalg.inv(information)

    measure = robfw.measure("influence")
    found = measure.evaluate(combination(MALLOWS))
    assert found.values["gross_error_sensitivity"] == pytest.approx(np.abs(influence[:, 1]).max(), rel=0.01)
    assert found.details["along"] == "dose"
    np.testing.assert_array_equal(found.details["position"], found.details["at"][:, 0])
    assert measure.evaluate(combination(LIKELIHOOD)).values["gross_error_sensitivity"] == np.inf


def test_the_sensitivity_curve_meets_the_unlikely_response_at_both_ends():
    mallows, likelihood = (
        robfw.measure("sensitivity_curve", points=9).evaluate(combination(each, Doses(n=2000)).trial())
        for each in (MALLOWS, LIKELIHOOD)
    )
    assert mallows.details["at"][[0, -1], 1].tolist() == [1, 0]
    for result, grows in (mallows, False), (likelihood, True):
        sizes = np.abs(result.details["curves"]["slope[0]"].astype(float))
        assert (sizes[0] > sizes[2]) == (sizes[-1] > sizes[-3]) == grows


def test_a_mallows_logistic_has_the_maximum_bias_of_brute_force_and_the_likelihood_loses_its_slope():
    rows, mass = on_a_grid()

    def bias(dose, died):
        design, weights = design_and_weights(both := np.vstack([rows, [dose, died]]), MALLOWS.reach)
        return abs(solve(design, both[:, 1], weights * np.append(0.95 * mass, 0.05))[1] - SLOPE)

    greatest = max(bias(dose, died) for dose in np.linspace(-4, 4, 33) for died in (0, 1))
    measure = robfw.measure("max_bias", fraction=0.05, points=1, effort=0.3, tolerance=0.03, max_rows=4000)
    found = measure.evaluate(combination(MALLOWS))
    assert found.values["max_bias"] == pytest.approx(greatest, rel=0.05)
    assert found.details["at"][0, 1] in (0, 1)
    # Croux, Flandre and Haesbroeck (2002): outliers do not make the likelihood's slope explode, but vanish.
    assert measure.evaluate(combination(LIKELIHOOD)).values["max_bias"] > 0.95 * SLOPE > 2 * greatest


def test_a_population_that_ignores_a_kind_is_skipped():
    class Careless(Doses):
        def population(self):
            return robfw.Population([Elliptical(np.zeros(2), np.eye(2))])

    with pytest.raises(robfw.NotApplicable, match="column 'died' has the kind 'binary'"):
        robfw.measure("max_bias").evaluate(combination(MALLOWS, Careless()))


def test_levels_have_their_chances_and_leave_the_other_columns_as_they_were():
    carrier = Elliptical(np.array([3.0]), np.array([[4.0]]))
    rows, mass = nodes(WithLevels(carrier, np.eye(3), [0.5, 0.3, 0.2], first=True), 1024, 0)
    assert mass @ rows == pytest.approx([0.5, 0.3, 0.2, 3])
    assert mass @ (rows[:, -1] - 3) ** 2 == pytest.approx(4, rel=0.01)


class Clinic(robfw.DataSource):
    name = "clinic"

    def draw(self, rng):
        table = pd.DataFrame({"ward": pd.Categorical(np.resize(list("abc"), 30)), "age": rng.normal(size=30)})
        table = table.assign(smokes=np.arange(30) % 2 == 0, visits=rng.poisson(3, 30))
        table["stay"] = table["age"] + table["visits"] + rng.normal(size=30)
        return robfw.Sample(x=table, columns={"visits": "count"})


def are_possible(rows):
    wards, smokes, visits = rows[:, :2], rows[:, 3], rows[:, 4]
    is_ward = np.isin(wards, (0, 1)).all() and wards.sum(axis=1).max() <= 1
    return is_ward and np.isin(smokes, (0, 1)).all() and (visits >= 0).all() and not (visits % 1).any()


@pytest.fixture
def watched():
    """Least absolute deviations, with every sample that it was handed."""
    seen = []

    class Deviations(robfw.Estimator):
        name = "deviations"
        problem = "regression"

        def fit(self, x, rng):
            seen.append(x)
            design, weights = np.column_stack([np.ones(len(x)), x[:, :-1]]), np.ones(len(x))
            for _ in range(8):
                theta = np.linalg.lstsq(design * weights[:, None], x[:, -1].clip(-50, 50) * weights)[0]
                weights = np.maximum(np.abs(x[:, -1] - design @ theta), 0.1) ** -0.5
            return robfw.Fit(parameters={"intercept": theta[0], "slope": theta[1:]})

    return Deviations(), seen


@pytest.mark.parametrize(
    ("measure", "settings", "scheme"),
    [
        ("worst_case_breakdown", {"budget": 60, "max_count": 3}, {"name": "none"}),
        ("worst_case_breakdown", {"budget": 60, "max_count": 3}, {"name": "point_mass", "at": 0.39}),
        ("worst_case_breakdown", {"budget": 60, "max_count": 3}, {"name": "outliers", "mode": "replace"}),
        ("breakdown_point", {"max_count": 3}, {"name": "outliers"}),
        ("breakdown_point", {"max_count": 3}, {"name": "heavy_tails"}),
        ("sensitivity_curve", {"points": 5}, {"name": "uniform_noise", "count": 3}),
        ("estimates", {}, {"name": "independent_cells", "probability": 0.3}),
    ],
)
def test_an_estimator_is_handed_only_possible_rows(watched, measure, settings, scheme):
    (estimator, seen), scheme = watched, dict(scheme)
    trial = combination(estimator, Clinic(), robfw.contamination(scheme.pop("name"), **scheme)).trial()
    robfw.measure(measure, **settings).evaluate(trial)
    assert any(not np.array_equal(x, trial.clean.x) for x in seen)
    assert all(map(are_possible, seen))


def test_the_adversarys_witness_is_possible_rows_that_break_the_fit():
    trial = combination(robfw.estimator("m_regression"), Clinic()).trial()
    found = robfw.measure("worst_case_breakdown", budget=20, max_count=4).evaluate(trial)
    assert found.values["count"] == 1  # one leverage point, in age or in visits
    assert are_possible(found.details["witness"])
    spoilt = trial.with_contamination(robfw.contamination("points", at=found.details["witness"]))
    assert np.abs(spoilt.fit.parameters["slope"]).max() > 1e6
    assert [name for name, _ in found.details["sketch"]["axes"]] == ["age", "stay"]


def test_stated_positions_apply_as_they_are():
    scheme = robfw.contamination("point_mass", at=0.39, count=1)
    assert combination(MALLOWS, Clinic(), scheme).trial().sample.x[-1].tolist() == [0.39] * 6


@pytest.mark.parametrize("name", ["outliers", "uniform_noise", "heavy_tails", "cellwise"])
def test_a_scheme_treats_whole_numbers_as_any_others_until_a_kind_is_declared(name):
    x = np.column_stack([np.arange(12) % 2, np.arange(12)])
    bare, guessed, declared = (
        robfw.contamination(name, count=6).apply(robfw.Sample(**given), np.random.default_rng(0)).x
        for given in (
            {"x": x},
            {"x": pd.DataFrame(x, columns=["a", "b"])},
            {"x": x, "columns": {"a": "binary", "b": "count"}},
        )
    )
    np.testing.assert_array_equal(guessed, bare)
    assert not np.isin(bare[:, 0], (0, 1)).all()
    assert np.isin(declared[:, 0], (0, 1)).all() and not (declared % 1).any() and declared.min() >= 0
