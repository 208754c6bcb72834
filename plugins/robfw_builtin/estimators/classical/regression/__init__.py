"""Linear regression of the last column on the others, with a scale consistent at the Normal."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import Loss, biweight_with_breakdown, loss_with_efficiency
from robfw_builtin.estimators.classical.regression import equations, scores
from robfw_builtin.estimators.classical.regression.covariance import regression_covariance
from robfw_builtin.estimators.classical.regression.rows import Residuals
from robfw_builtin.estimators.classical.sandwich import ErrorKind
from robfw_builtin.estimators.classical.settings import (
    Efficiency,
    Searching,
    Trimming,
    WithLoss,
    require_rows,
)
from robfw_builtin.estimators.classical.subsets.theorems import (
    coplanar_rows,
    quorum_bounds,
    require_criterion,
)
from robfw_builtin.settings import as_fraction

if TYPE_CHECKING:
    from robfw_builtin.estimators.classical.regression.fitting import Regression


@functools.cache
def _fitting() -> Any:
    """That module loads Numba. An import statement in each fit would be slow, above all in a worker."""
    from robfw_builtin.estimators.classical.regression import fitting

    return fitting


class _Linear(robfw.Estimator):
    problem = "regression"
    accepts = ("weights", "groups")

    intercept: bool = Field(default=True, description="false for a hyperplane through the origin")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [*super().examples(), {"intercept": False}]

    def auxiliary_parameters(self) -> tuple[str, ...]:
        return ("scale",)

    def check_shape(self, rows: int, columns: int) -> None:
        if not (count := self._coefficients(columns)):
            raise robfw.InputError("the one column is the response, and there is no intercept to fit")
        require_rows(rows, count + 1, f"{count} coefficient{'s' * (count > 1)} and a scale need")

    def prepare(self) -> None:
        from robfw_builtin.estimators.classical.regression import m_estimation
        from robfw_builtin.estimators.classical.subsets.search import compile_kernels

        compile_kernels(searching=isinstance(self, Searching))
        if isinstance(self, MRegression | MmRegression):
            m_estimation.compile_kernel()

    def sampling_covariance(
        self,
        x: Floats,
        fit: robfw.Fit,
        *,
        errors: ErrorKind = "auto",
        weights: Floats | None = None,
        groups: Ints | None = None,
    ) -> robfw.Covariance:
        residuals = Residuals(x, fit, weights)
        groups = None if groups is None else groups[residuals.counted]
        return regression_covariance(residuals, self._scores, errors, groups)

    def robustness_weights(self, x: Floats, fit: robfw.Fit, *, weights: Floats | None = None) -> Floats:
        residuals, found = Residuals(x, fit, weights), np.zeros(len(x))
        found[residuals.counted] = (
            self._scores(residuals).weights if residuals.scale else residuals.on_hyperplane()
        )
        return found

    def _coefficients(self, columns: int) -> int:
        return columns - 1 + self.intercept

    def _regression(self, x: Floats, weights: Floats | None) -> "Regression":
        """Weights are precisions, as in R's `lm`. Groups change only the errors."""
        self.check_shape(len(x) if weights is None else int(np.count_nonzero(weights)), x.shape[1])
        return _fitting().Regression(x, self.intercept, weights)  # type: ignore[no-any-return]

    @abstractmethod
    def _scores(self, residuals: Residuals) -> scores.Scores: ...

    def _bounds(
        self,
        question: robfw.BreakdownQuestion,
        quorum: Callable[[int, int], int],
        theorem: str,
        rng: np.random.Generator,
    ) -> robfw.Bounds:
        """The scale implodes on any hyperplane, and the coefficients explode on a nearly vertical one."""
        require_criterion(question, "coefficients", "scale")
        x, count = question.x, self._coefficients(question.x.shape[1])
        if question.criterion == "scale":
            coplanar = coplanar_rows(x, rng, intercept=self.intercept, response=True)
        elif x.shape[1] == 1:
            coplanar = None
        else:
            # Rows with collinear carriers need not have an exact fit, and only that is sure to win.
            coplanar = coplanar_rows(x[:, :-1], rng, intercept=self.intercept)._replace(least=count - 1)
        return quorum_bounds(question, lambda rows: quorum(rows, count), theorem, coplanar)


class LeastSquares(_Linear):
    """Least squares. `objective` is the residual sum of squares, and `scale` the root of its usual mean."""

    name = "least_squares"
    is_least_squares: ClassVar[bool] = True
    """That the fit is weighted least squares with the usual errors, so deleting rows has exact formulas."""

    def fit(
        self, x: Floats, _: object, weights: Floats | None = None, groups: Ints | None = None
    ) -> robfw.Fit:
        is_plain = self.intercept and weights is None
        return (is_plain and _fitting().small_least_squares(x)) or self._regression(
            x, weights
        ).least_squares()

    def prepare(self) -> None:
        super().prepare()
        _fitting().compile_least_squares()

    def _scores(self, residuals: Residuals) -> scores.Scores:
        return scores.of_least_squares(residuals)

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        require_criterion(question, "coefficients", "scale")
        return quorum_bounds(question, lambda rows: rows, "one far row moves least squares")

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return equations.TrimmedEquations(columns, self.intercept, 0.0, reweight=False)


class MRegression(_Linear, WithLoss):
    """An M-estimate of regression (Huber 1973), with the MAD of its own residuals as the scale.

    The biweight's is the solution that reweighting reaches from Huber's.
    """

    name = "m_regression"

    def fit(
        self, x: Floats, _: object, weights: Floats | None = None, groups: Ints | None = None
    ) -> robfw.Fit:
        return self._regression(x, weights).m_estimate(self.tuned_loss(), self.known_scale())

    def _scores(self, residuals: Residuals) -> scores.Scores:
        return scores.of_m(residuals, self.tuned_loss(), self.known_scale() is None)

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        require_criterion(question, "coefficients")
        if question.x.shape[1] == 1:
            raise robfw.NotApplicable("the theorem needs a carrier, to put a leverage point on")
        return quorum_bounds(question, lambda rows: rows, "one leverage point moves an M-estimate")

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return equations.MEquations(columns, self.intercept, self.tuned_loss(), self.known_scale())


class Lts(_Linear, Trimming):
    """Least trimmed squares: least squares on the h rows that it fits best.

    Returns
    -------
    `fit` gives the coefficients, a scale, and labels with -1 beyond 2.24 scales. `objective` is
    the least sum of h squared residuals.

    References
    ----------
    Rousseeuw (1984), Least median of squares regression.
    """

    name = "lts"

    def fit(
        self, x: Floats, rng: np.random.Generator, weights: Floats | None = None, groups: Ints | None = None
    ) -> robfw.Fit:
        regression = self._regression(x, weights)
        kept = self.kept(len(regression.x), regression.design.work.carriers)
        return regression.trimmed(kept, self.reweights(), self.effort, rng)

    def _scores(self, residuals: Residuals) -> scores.Scores:
        return scores.of_lts(residuals, self.reweights())

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        return self._bounds(question, self.kept, "Rousseeuw and Leroy (1987)", rng)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return equations.TrimmedEquations(columns, self.intercept, self.alpha, self.reweights())


class SRegression(_Linear, Searching):
    """The S-estimate of regression: the coefficients whose residuals have the least biweight M-scale.

    Returns
    -------
    `fit` gives the coefficients, that scale, which is also the `objective`, and labels as for `lts`.

    References
    ----------
    Rousseeuw and Yohai (1984), Robust regression by means of S-estimators.
    """

    name = "s_regression"

    alpha: float = Field(default=0.5, ge=0.001, le=0.5, description="the breakdown point")
    loss: Literal["biweight"] = Field(default="biweight", description="it must be bounded")

    def fit(
        self, x: Floats, rng: np.random.Generator, weights: Floats | None = None, groups: Ints | None = None
    ) -> robfw.Fit:
        regression = self._regression(x, weights)
        coverage = self._coverage(len(regression.x), regression.design.work.carriers)
        scale_loss = biweight_with_breakdown(self.alpha)
        return regression.s_estimate(scale_loss, coverage, self._final_loss(), self.effort, rng)

    def _scores(self, residuals: Residuals) -> scores.Scores:
        return scores.of_s(residuals, biweight_with_breakdown(self.alpha), self._final_loss())

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        theorem = "Rousseeuw and Yohai (1984)" if self._final_loss() is None else "Yohai (1987)"
        return self._bounds(question, lambda *shape: math.floor(self._coverage(*shape)) + 1, theorem, rng)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        scale_loss = biweight_with_breakdown(self.alpha)
        return equations.SEquations(columns, self.intercept, scale_loss, self._final_loss())

    def _coverage(self, rows: int, coefficients: int) -> float:
        """The sum of 1 - rho. That of rho is alpha times the residuals' degrees of freedom."""
        part, whole = as_fraction(self.alpha).as_integer_ratio()
        return (rows * whole - part * (rows - coefficients)) / whole

    def _final_loss(self) -> Loss | None:
        return None


class MmRegression(SRegression):
    """MM: an efficient biweight M-estimate, which starts from the S-estimate and keeps its scale.

    References
    ----------
    Yohai (1987), High breakdown-point and high efficiency robust estimates for regression.
    """

    name = "mm_regression"

    efficiency: Efficiency = 0.95

    @model_validator(mode="after")
    def _check_efficiency(self) -> Self:
        # The defaults need no check, which would load SciPy for a mere list of plugins.
        if self.model_fields_set & {"alpha", "efficiency"}:
            least = biweight_with_breakdown(self.alpha).efficiency()
            if self.efficiency < least:
                raise ValueError(f"efficiency must be at least that of the S-estimate, {least:.4f}")
        return self

    def _final_loss(self) -> Loss:
        return loss_with_efficiency(self.loss, self.efficiency)
