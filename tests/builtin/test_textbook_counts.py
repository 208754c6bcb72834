"""The adversary against the finite-sample breakdown counts of Rousseeuw and Leroy (1987), by replacement.

The first estimators enumerate every subset, so their counts test the adversary and no optimiser.
"""

import itertools

import numpy as np
import pytest

import robfw
from support.fitting import trial_of
from textbook_counts import random_outcome

REPLACING = robfw.contamination("outliers", mode="replace")


def subsets(x, h):
    return x[np.array(list(itertools.combinations(range(len(x)), h)))]


class EnumeratedMcd(robfw.Estimator):
    name = "enumerated_mcd"
    problem = "location"
    h: int

    def fit(self, x, rng):
        rows = subsets(x, self.h)
        centers = rows[:, 0] + (rows - rows[:, :1]).mean(axis=1)
        # Beside a gross row the others are lost in rounding, which must not pass for a flat subset.
        spreads = np.linalg.svd(rows - centers[:, None], compute_uv=False)
        best = np.log(np.maximum(spreads, 1e-15 * spreads[:, :1] + 1e-100)).sum(axis=1).argmin()
        return robfw.Fit(centers=[centers[best]], scatters=[np.atleast_2d(np.cov(rows[best].T))])


class EnumeratedLts(robfw.Estimator):
    name = "enumerated_lts"
    problem = "regression"
    h: int
    intercept: bool = True

    def auxiliary_parameters(self):
        return ("scale",)

    def fit(self, x, rng):
        rows = subsets(np.column_stack([np.ones((len(x), int(self.intercept))), x]), self.h)
        sizes = np.abs(rows[:, :, :-1]).max(axis=1, keepdims=True)
        design, response = rows[:, :, :-1] / sizes, rows[:, :, -1:]
        coefficients = np.linalg.pinv(design) @ response
        scales = np.linalg.norm(response - design @ coefficients, axis=(1, 2))
        best = np.maximum(scales, 1e-15 * np.abs(response).max(axis=(1, 2))).argmin()
        found = coefficients[best, :, 0] / sizes[best, 0]
        intercept = {"intercept": found[0]} if self.intercept else {}
        return robfw.Fit(
            parameters=intercept | {"slope": found[int(self.intercept) :], "scale": scales[best]}
        )


def worst_case(data, estimator, **settings):
    measure = robfw.measure("worst_case_breakdown", budget=10, **settings)
    return measure.evaluate(trial_of(data, REPLACING, estimator))


@pytest.mark.parametrize(("p", "h"), [(1, 5), (2, 5), (2, 8), (3, 6), (4, 7)])
def test_mcd_implodes_on_a_hyperplane_through_clean_rows(p, h):
    n = 9
    result = worst_case(robfw.data_source("normal", n=n, means=[[0] * p]), EnumeratedMcd(h=h))
    assert result.values["count"] == min(n - h + 1, h - p) == round(n * result.values["point"])
    assert result.details["cause"] == ("a scale imploded" if h - p < n - h + 1 else "a scale exploded")


@pytest.mark.parametrize(("off", "cause"), [(1.5e-6, None), (0, "a scale imploded")])
def test_clean_rows_that_are_nearly_coplanar_hold_a_scatter_up(off, cause):
    clean = robfw.Sample(x=[[0, 0], [1, 1], [2, 2 + off], [0, 3], [4, 1], [3, -2], [-2, 1]])
    estimator, spoilt = EnumeratedMcd(h=5), clean.replace([5, 6], [[0, 0], [1, 1]])
    rule = robfw.problem_of(estimator).criteria()["parameter"](clean, estimator.fit(clean.x))
    fit = estimator.fit(spoilt.x)
    assert np.linalg.eigvalsh(fit.scatters[0])[0] < 1e-13 and rule.cause(spoilt, fit) == cause


@pytest.mark.parametrize(
    ("carriers", "intercept", "h"), [(1, True, 5), (1, False, 4), (2, True, 5), (3, True, 6), (2, True, 8)]
)
def test_lts_follows_a_rival_hyperplane_and_its_scale_implodes_a_row_sooner(carriers, intercept, h):
    n, q = 9, carriers + intercept
    data = robfw.data_source("linear_model", n=n, slopes=[2] * carriers)
    estimator = EnumeratedLts(h=h, intercept=intercept)
    assert worst_case(data, estimator).values["count"] == min(n - h + 1, h - q + 1)
    assert worst_case(data, estimator, criterion="scale").values["count"] == min(n - h + 1, h - q)


@pytest.mark.parametrize(("n", "centre", "mad"), [(20, 10, 10), (21, 11, 10)])
def test_the_medians_count_is_its_centres_and_its_mad_has_its_own(n, centre, mad):
    data, median = robfw.data_source("normal", n=n, means=[[0, 0]]), robfw.estimator("median")
    usual, of_scale = worst_case(data, median), worst_case(data, median, criterion="scale")
    assert (usual.values["count"], usual.details["cause"]) == (centre, "the centre diverged")
    assert of_scale.values["count"] == mad and "a scale" in of_scale.details["cause"]


@pytest.mark.parametrize("seed", range(4))  # one for each estimator; the benchmark has more
def test_the_built_in_estimators_break_where_the_textbook_says(seed):
    outcome = random_outcome(seed, budget=10, most_rows=16)
    assert outcome.found == outcome.textbook, outcome
