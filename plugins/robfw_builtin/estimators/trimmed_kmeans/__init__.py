"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán 1997), and k-means as its case alpha = 0.

`fit` finds the optimum, `proofs` bounds it and its breakdown, and `theory` has its limit law.
"""

import math
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.estimators.model_based.families import usual_corner
from robfw_builtin.estimators.penalties import Penalty, huber_penalty, power_penalty, student_penalty
from robfw_builtin.estimators.trimmed_kmeans.totals import is_certifiable
from robfw_builtin.settings import Effort, Positive, kept_count, thorough_effort

if TYPE_CHECKING:
    from robfw_builtin.estimators.trimmed_kmeans.fit.problem import Problem

_OF_SEARCH = ("effort", "certify", "proof_budget")  # the settings that no penalty depends on
_penalties: dict[tuple[type, str, int], Penalty] = {}  # so that each is compiled once in a process


class _Centers(robfw.Estimator):
    k: int = Field(ge=1, description="the number of clusters; at most the kept rows, and the distinct rows")
    effort: Effort = 1.0
    certify: bool = Field(default=False, description="prove a lower bound on the objective")
    proof_budget: float = Field(
        default=1.0,
        ge=0,
        le=1e6,
        description="multiplies the work that certify and breakdown_bound spend on a proof",
    )

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"k": 2}]

    def make_penalty(self, columns: int) -> Penalty:
        """The penalty for data with so many columns."""
        return power_penalty(2.0)

    def check_shape(self, rows: int, columns: int) -> None:
        if self.k > (kept := kept_count(rows, self._alpha())):
            raise ValueError(f"k = {self.k} is more than the {kept} rows that are kept")
        self._check_penalty(columns)

    def prepare(self) -> None:
        from robfw_builtin.estimators.trimmed_kmeans.fit.problem import compile_kernels

        penalty = self._penalty(1)
        penalty.values(np.ones(1))
        compile_kernels(penalty.is_squared, self._anneals())
        if self.certify:
            from robfw_builtin.estimators.trimmed_kmeans.proofs.certificate import compile_certifier

            compile_certifier()

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        self._check_penalty(x.shape[1])
        problem = self._problem(x)
        fit = (problem.anneal if self._anneals() else problem.search)(self.effort, rng)
        if not self.certify:
            return fit
        from robfw_builtin.estimators.trimmed_kmeans.proofs.optima import prove

        return prove(problem, fit, self.proof_budget, rng)[0]

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_effort(self.effort))

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        return (
            self._problem(x).descend(start.centers)
            if start.k == self.k and start.centers is not None
            else None
        )

    def merit(self, fit: robfw.Fit) -> float | None:
        """The log-likelihood of equal clusters with density exp(-penalty), up to a constant.

        For a pure power, the clusters' scale is fitted too.
        """
        assert fit.centers is not None and fit.objective is not None and fit.radius is not None
        kept, columns = int(np.sum(fit.labels >= 0)), len(fit.centers[0])
        degree = self._penalty(columns).degree
        if degree is None:
            return -kept * fit.objective
        if 0 < fit.objective < math.inf:
            return -kept * columns / degree * math.log(fit.objective)
        # The objective has left float64. The radius is its root to within a factor of kept**(1 / degree).
        return -kept * columns * math.log(fit.radius or math.ulp(0.0))

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        from robfw_builtin.estimators.trimmed_kmeans.proofs.breakdown import Breakdown
        from robfw_builtin.estimators.trimmed_kmeans.proofs.optima import Optima

        optima = Optima(question.x, self._penalty(question.x.shape[1]), self.effort, self.proof_budget, rng)
        return Breakdown(question, self.k, self._alpha(), optima).bounds()

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        from robfw_builtin.estimators.trimmed_kmeans.theory.equations import TrimmedEquations

        return TrimmedEquations(self.k, columns, self._alpha(), self._penalty(columns))

    def _check_penalty(self, columns: int) -> None:
        if self.certify and not is_certifiable(self._penalty(columns)):
            raise robfw.InputError(
                "certify needs a penalty that is a pure power, or that is declared concave_in_square"
            )

    def _alpha(self) -> float:
        return 0.0

    def _anneals(self) -> bool:
        return False

    def _penalty(self, columns: int) -> Penalty:
        key = (
            type(self),
            repr([value for name, value in vars(self).items() if name not in _OF_SEARCH]),
            columns,
        )
        if key not in _penalties:
            _penalties[key] = self.make_penalty(columns)
        return _penalties[key]

    def _problem(self, x: robfw.Floats) -> "Problem":
        from robfw_builtin.estimators.trimmed_kmeans.fit.problem import Problem

        return Problem(x, self.k, kept_count(len(x), self._alpha()), self._penalty(x.shape[1]))


class KMeans(_Centers):
    """k-means: the centres with the least mean squared distance from the rows."""

    name = "kmeans"


class GeneralizedTrimmedKMeans(_Centers):
    """Definition 2 of García-Escudero, Gordaliza and Matrán (1999). A subclass writes `make_penalty`."""

    alpha: float = Field(default=0.05, ge=0, lt=1, description="the share of rows to trim")
    solver: Literal["concentration", "annealing"] = Field(
        default="concentration", description='"concentration" steps, or the paper\'s "annealing"'
    )

    def _alpha(self) -> float:
        return self.alpha

    def _anneals(self) -> bool:
        return self.solver == "annealing"


class TrimmedKMeans(GeneralizedTrimmedKMeans):
    """Trimmed k-means: the centres and the ceil(n (1 - alpha)) rows with the least mean penalty.

    Returns
    -------
    `fit` gives labels (-1 for a trimmed row), centres and weights, with that mean penalty as `objective` and
    the greatest distance of a kept row as `radius`. In its `extras`, `times_reached` of the independent
    `searches` ended at that objective. An exact or certified fit has `lower_bound` and `gap` there too.

    References
    ----------
    Definition 2 of García-Escudero, Gordaliza and Matrán (1999), A central limit theorem for multivariate
    generalized trimmed k-means. Where n (1 - alpha) is not whole, its trimming function gives the boundary
    row a fractional weight. We keep all of that row.
    """

    name = "trimmed_kmeans"

    penalty: Literal["power", "huber", "student_t"] = Field(
        default="power",
        description='what a row at distance d costs: "power" is d to the `power`; "huber" is half the '
        'square of d / `scale` up to `corner`, and straight beyond; "student_t" is the fall '
        "of a spherical t's log-density from its peak",
    )
    power: float = Field(default=2.0, ge=1, le=500, description="2 gives means, and 1 spatial medians")
    corner: Positive | None = Field(
        default=None,
        description="where Huber's penalty turns straight, in scales; if unset, as for `mixture`",
    )
    df: Positive = Field(default=3.0, description="the t's degrees of freedom")
    scale: Positive = Field(
        default=1.0, description="of Huber's penalty or the t's, in the data's units; it is not estimated"
    )

    @model_validator(mode="after")
    def _check_unused(self) -> Self:
        """A setting with no effect is refused, unless the penalty is stated, as it is when varied."""
        if "penalty" not in self.model_fields_set:
            for setting in ("corner", "df", "scale"):
                if getattr(self, setting) != type(self).model_fields[setting].default:
                    raise ValueError(f'{setting} has no effect while penalty is "power"')
        return self

    def make_penalty(self, columns: int) -> Penalty:
        if self.penalty == "huber":
            return huber_penalty(self.corner or usual_corner(columns), self.scale)
        if self.penalty == "student_t":
            return student_penalty(self.df, self.scale, columns)
        return power_penalty(self.power)
