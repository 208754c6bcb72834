"""A stranger's plugins for a binary response: a source, and two estimators that refuse any other."""

import numpy as np
from scipy.special import expit

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.discrete import WithLevels

INTERCEPT, SLOPE = 0.5, 1.0


class Doses(robfw.DataSource):
    name = "doses"
    n: int = 100

    def draw(self, rng):
        dose = rng.standard_normal(self.n)
        died = rng.random(self.n) < expit(INTERCEPT + SLOPE * dose)
        return robfw.Sample(x=np.column_stack([dose, died]), columns={"dose": "real", "died": "binary"})

    def population(self):
        doses = Elliptical(np.zeros(1), np.eye(1))
        return robfw.Population(
            [WithLevels(doses, [0, 1], lambda x: expit((INTERCEPT + SLOPE * x) * [-1, 1]))]
        )


def design_and_weights(x, reach):
    if not np.isin(x[:, -1], (0, 1)).all():
        raise ValueError("the response must be 0 or 1")
    lengths = np.hypot.reduce(x[:, :-1], axis=1, initial=0.0)
    weights = np.ones(len(x)) if reach is None else (reach / np.maximum(lengths, reach)) ** 2
    return np.column_stack([np.ones(len(x)), x[:, :-1]]), weights


def solve(design, response, weights):
    """Newton's method for the weighted likelihood, with its steps halved until they gain."""

    def loss(theta):
        return weights @ np.logaddexp(0, (1 - 2 * response) * (design @ theta))

    theta = np.zeros(design.shape[1])
    for _ in range(60):
        chances = expit(design @ theta)
        hessian = design.T * (weights * chances * (1 - chances)) @ design
        units = np.sqrt(np.diag(hessian)).clip(min=1e-150)
        gradient = design.T @ (weights * (response - chances))
        step = np.linalg.lstsq(hessian / np.outer(units, units), gradient / units)[0] / units
        if gradient @ step < 1e-12:
            break
        while loss(theta + step) > loss(theta):
            step /= 2
        theta = theta + step
    return theta


class Logistic(robfw.Estimator):
    """Mallows-type: rows beyond `reach` weigh less. Without one, it is maximum likelihood."""

    name = "test_logistic"
    problem = "regression"
    reach: float | None = None

    def fit(self, x, rng):
        design, weights = design_and_weights(x, self.reach)
        theta = solve(design, x[:, -1], weights)
        return robfw.Fit(parameters={"intercept": theta[0], "slope": theta[1:]})

    def estimating_function(self, columns):
        return Score(columns, self.reach)


class Score(robfw.EstimatingFunction):
    def __init__(self, columns, reach):
        self.names, self.reach = ["intercept", *(f"slope[{d}]" for d in range(columns - 1))], reach

    def psi(self, x, theta):
        design, weights = design_and_weights(x, self.reach)
        return design * (weights * (x[:, -1] - expit(design @ theta)))[:, None]
