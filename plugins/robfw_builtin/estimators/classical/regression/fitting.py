"""The fits of a regression, each as a sequence of weighted least squares."""

import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.exact_fits import warn_of_regression
from robfw_builtin.estimators.classical.losses import (
    FLAG_LEVEL,
    Biweight,
    Loss,
    consistency,
    loss_with_efficiency,
    normal_radius,
)
from robfw_builtin.estimators.classical.moments import ones
from robfw_builtin.estimators.classical.regression.gram_schmidt import MOST_CELLS, orthogonalise
from robfw_builtin.estimators.classical.regression.m_estimation import m_estimate
from robfw_builtin.estimators.classical.regression.rows import scaled_rows, typical_row
from robfw_builtin.estimators.classical.subsets.candidates import Coverage
from robfw_builtin.estimators.classical.subsets.correction import CORRECTIONS
from robfw_builtin.estimators.classical.subsets.design import Design, Hyperplane, independent_columns
from robfw_builtin.estimators.classical.subsets.search import Optimum, search
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.problems.parameters import entries

_START_EFFICIENCY = 0.95  # of the Huber estimate that a biweight starts from


def small_least_squares(x: Floats) -> robfw.Fit | None:
    """With an intercept and no weights. It is None if the sample needs the care that `Regression` takes."""
    n, p = x.shape
    if n <= p or x.size > MOST_CELLS or not (squares := orthogonalise(x, z := np.zeros((p + 1, n + p + 1)))):
        return None
    return robfw.Fit(
        parameters={
            "intercept": z.item(p, n),
            "slope": z[p, n + 1 : -1],
            "scale": math.sqrt(squares / (n - p)),
        },
        objective=squares,
        extras={"exact_fit": False},
    )


def compile_least_squares() -> None:
    with compiling("least squares", orthogonalise):
        small_least_squares(np.eye(2, 1))


class Regression:
    """One sample, whose last column is the response. Collinear carriers are refused.

    With precision weights it is the regression of the rows times their weights' roots, as in R's `lm`.
    """

    def __init__(self, x: Floats, intercept: bool, weights: Floats | None = None) -> None:
        self.intercept, self.weights = intercept, weights
        self.x = self.rows = x
        if weights is not None:
            self.x = x[weights > 0]
            # An intercept's column is no longer constant, so the design cannot centre the others.
            self.origin = typical_row(self.x) * intercept
            self.rows = scaled_rows(self.x, self.origin, intercept, weights[weights > 0])
        self.design = Design(self.rows, intercept=intercept and weights is None, response=True)
        if self.design.rank() < self.design.work.carriers:
            raise robfw.InputError(_collinearity(self.x[:, :-1], intercept))

    def least_squares(self) -> robfw.Fit:
        plane = self.design.regression(ones(len(self.x)))
        norm = _norm(plane.abs_residuals)
        scale = norm / math.sqrt(len(self.x) - self.design.work.carriers)
        return self._fit(plane, scale, objective=norm * norm)

    def m_estimate(self, loss: Loss, known_scale: float | None) -> robfw.Fit:
        huber = loss_with_efficiency("huber", _START_EFFICIENCY) if isinstance(loss, Biweight) else loss
        if known_scale:  # there is one minimum, and least squares may be very far from it
            start = np.abs(self.rows[:, -1] - self.design.intercept * np.median(self.rows[:, -1]))
        else:
            start = self.design.regression(ones(len(self.x))).abs_residuals
        plane, scale, converged = m_estimate(self.design, huber, start, known_scale)
        if loss is not huber and scale:
            plane, scale, converged = m_estimate(self.design, loss, plane.abs_residuals, known_scale)
        return self._fit(plane, scale, converged=converged)

    def trimmed(self, kept: int, reweight: bool, effort: float, rng: np.random.Generator) -> robfw.Fit:
        n, count = len(self.x), self.design.work.carriers
        optimum = search(self.design, Coverage(kept), effort, rng)

        def scale_of(sizes: Floats, share: float, stage: str) -> float:
            """Of these residuals, as the inner `share` of a Normal."""
            correction = CORRECTIONS["lts", stage].factor(consistency(kept / n, 1), kept, count)
            return _norm(sizes) * math.sqrt(consistency(share, 1) * correction / (len(sizes) - count))

        plane = self._plane(optimum)
        nearest = np.partition(plane.abs_residuals, kept - 1)[:kept]
        scale, norm = scale_of(nearest, kept / n, "raw"), _norm(nearest)
        extras = {"kept": kept, "raw_radius": nearest[-1], **optimum.counts}
        if reweight:
            extras |= entries(self._parameters(plane, scale), "raw_")
            # The raw rows all stay. A few of them may be all that holds the hyperplane in place.
            inside = plane.abs_residuals <= max(nearest[-1], normal_radius(FLAG_LEVEL, 1) * scale)
            plane = self.design.regression(inside) if scale else plane
            scale = scale_of(plane.abs_residuals[inside], FLAG_LEVEL, "reweighted")
        return self._fit(plane, scale, flags=True, objective=norm * norm, extras=extras)

    def s_estimate(
        self,
        loss: Biweight,
        coverage: float,
        final_loss: Loss | None,
        effort: float,
        rng: np.random.Generator,
    ) -> robfw.Fit:
        """With a `final_loss`, the MM-estimate."""
        optimum = search(self.design, Coverage(coverage, biweight=True), effort, rng)
        plane = self._plane(optimum)
        scale = math.exp(optimum.objective / 2) * self.design.units[-1] / loss.corner
        extras, converged = optimum.counts, None
        if final_loss is not None:
            extras, converged = extras | entries(self._parameters(plane, scale), "raw_"), True
            if scale:
                plane, _, converged = m_estimate(self.design, final_loss, plane.abs_residuals, scale)
        return self._fit(plane, scale, flags=True, objective=scale, extras=extras, converged=converged)

    def _plane(self, optimum: Optimum) -> Hyperplane:
        if optimum.is_exact:
            return self.design.exact_regression(optimum.weights > 0)
        return self.design.regression(optimum.weights)

    def _parameters(self, plane: Hyperplane, scale: float) -> dict[str, Floats | float]:
        height, slopes = plane.intercept, plane.slopes
        if self.intercept and not self.design.intercept:
            height, slopes = slopes[0] + (self.origin[-1] - slopes[1:] @ self.origin[:-1]), slopes[1:]
        if not all(map(math.isfinite, [height, scale, *slopes.tolist()])):
            raise robfw.InputError(
                "the hyperplane is so steep that a coefficient is beyond the range of float64"
            )
        first: dict[str, Floats | float] = {"intercept": height} if self.intercept else {}
        return first | {"slope": slopes, "scale": scale}

    def _fit(
        self,
        plane: Hyperplane,
        scale: float,
        *,
        flags: bool = False,
        objective: float | None = None,
        extras: dict[str, float] | None = None,
        converged: bool | None = None,
    ) -> robfw.Fit:
        parameters = self._parameters(plane, scale)
        if not scale:
            warn_of_regression(self.x, np.flatnonzero(plane.abs_residuals == 0), flags=flags)
        return robfw.Fit(
            labels=self._labels(plane, scale) if flags else None,
            parameters=parameters,
            objective=objective,
            extras={"exact_fit": not scale, **(extras or {})},
            converged=converged,
        )

    def _labels(self, plane: Hyperplane, scale: float) -> robfw.Ints:
        """A row of weight 0 is never flagged."""
        found: robfw.Ints = (plane.abs_residuals <= normal_radius(FLAG_LEVEL, 1) * scale).astype(np.int64) - 1
        if self.weights is None:
            return found
        labels = np.zeros(len(self.weights), dtype=np.int64)
        labels[self.weights > 0] = found
        return labels


def _norm(sizes: Floats) -> float:
    """The root of the sum of squares, which neither overflows nor underflows."""
    largest = float(sizes[sizes.argmax()])
    return largest * math.sqrt((shares := sizes / largest).dot(shares)) if 0 < largest < math.inf else largest


def _collinearity(carriers: Floats, intercept: bool) -> str:
    independent = independent_columns(carriers, intercept=intercept)
    d = next((d for d in range(carriers.shape[1]) if d not in independent), carriers.shape[1] - 1)
    if (carriers[:, d] == intercept * carriers[0, d]).all():
        cause = "constant, as the intercept is" if intercept else "all 0"
    else:
        cause = "a linear function of the columns before it"
    return f"the carriers are collinear: {robfw.column_name(d)} is {cause}. Leave it out."
