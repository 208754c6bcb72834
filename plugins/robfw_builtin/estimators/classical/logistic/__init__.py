"""Logistic regression by maximum likelihood."""

from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.logistic.likelihood import maximise
from robfw_builtin.estimators.classical.moments import lapack
from robfw_builtin.estimators.classical.sandwich import ErrorKind, summed_squares
from robfw_builtin.problems.binary_regression import BinaryRegression

_chances = BinaryRegression().mean_response


class Logistic(robfw.Estimator):
    """Logistic regression by maximum likelihood, as R's `glm`. `objective` is the log-likelihood.

    Separated responses have no maximum, and are refused. A row of weight w counts as w rows.
    """

    name = "logistic"
    problem = BinaryRegression()
    accepts = ("weights", "groups")

    intercept: bool = Field(default=True, description="false for even odds at the origin")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"intercept": False}]

    def check_shape(self, rows: int, columns: int) -> None:
        if not (count := columns - 1 + self.intercept):
            raise robfw.InputError("the one column is the response, and there is no intercept to fit")
        if rows <= count:
            raise robfw.InputError(f"too few rows: there are {rows}, for {count} coefficients")

    def prepare(self) -> None:
        lapack()

    def fit(self, x: Floats, _: object, weights: Floats | None, groups: robfw.Ints | None) -> robfw.Fit:
        self.check_shape(*x.shape)
        if np.count_nonzero(is_other := x[:, -1] != (x[:, -1] > 0)):
            raise robfw.InputError(
                f"the response must be 0 or 1, and {robfw.column_name(x.shape[1] - 1)} is "
                f"{x[is_other.argmax(), -1]:g} in row {is_other.argmax()} (from 0)"
            )
        found = maximise(x, self.intercept, weights)
        parameters = {"intercept": found.coefficients[0]} if self.intercept else {}
        parameters["slope"] = found.coefficients[self.intercept :]
        return robfw.Fit(parameters=parameters, objective=found.log_likelihood(), converged=True)

    def sampling_covariance(
        self, x: Floats, fit: robfw.Fit, errors: ErrorKind, weights: Floats | None, groups: robfw.Ints | None
    ) -> robfw.Covariance | None:
        """The inverse of the information, or the sandwich. Tests are z tests unless there are groups."""
        if errors not in ("auto", "sandwich"):
            return None
        found, names = maximise(x, self.intercept, weights), _Score(x.shape[1], self.intercept).names
        if errors == "auto" and groups is None:
            return robfw.Covariance(names, found.inverse_information(), method="classical")
        matrix, freedom = summed_squares(found.influences(), groups)
        if groups is None:
            return robfw.Covariance(names, matrix, method="sandwich")
        return robfw.Covariance(names, matrix, freedom, method=f"sandwich, clustered in {freedom + 1} groups")

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return _Score(columns, self.intercept)


class _Score(robfw.EstimatingFunction):
    moments = 1.0

    def __init__(self, columns: int, intercept: bool) -> None:
        self.names = ["intercept"] * intercept + [f"slope[{d}]" for d in range(columns - 1)]
        self.gradient_of, self._intercept = len(self.names), intercept

    def psi(self, x: Floats, theta: Floats) -> Floats:
        design, signs = self._design(x), 2 * x[:, -1] - 1
        return np.asarray(design * (signs * _chances(-signs * (design @ theta)))[:, None])

    def loss(self, x: Floats, theta: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, (1 - 2 * x[:, -1]) * (self._design(x) @ theta)))

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        rarer = _chances(-np.abs((design := self._design(x)) @ theta))
        return np.asarray(-design.T * (weights * rarer * (1 - rarer)) @ design)

    def _design(self, x: Floats) -> Floats:
        return np.column_stack([np.ones((len(x), int(self._intercept))), x[:, :-1]])
