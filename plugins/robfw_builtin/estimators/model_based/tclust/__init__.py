"""TCLUST (García-Escudero, Gordaliza, Matrán and Mayo-Iscar 2008)."""

import math
import warnings
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.estimators.model_based.components import amended
from robfw_builtin.estimators.model_based.covariances import shortage
from robfw_builtin.estimators.model_based.criteria import choice_of_k
from robfw_builtin.estimators.model_based.equations.restriction import Restriction
from robfw_builtin.estimators.model_based.equations.tclust import TClustEquations
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.model_based.ordering import copies_of_rows, original_fit, standard_start
from robfw_builtin.estimators.trimming_bound import trimming_bounds
from robfw_builtin.search import Best, StandardForm
from robfw_builtin.settings import Effort, kept_count, thorough_likelihood_effort

if TYPE_CHECKING:
    from robfw_builtin.estimators.model_based.em.squarem import Maximum
    from robfw_builtin.estimators.model_based.frame import Frame
    from robfw_builtin.estimators.model_based.tuning.spread import Spread


class TClust(robfw.Estimator):
    """Trimmed classification likelihood of Normal clusters, with a bound on the ratio of their spreads.

    Returns
    -------
    `fit` gives labels (-1 for a trimmed row), centres, scatters and weights, with the classification
    log-likelihood of the kept rows as `objective`. Its `extras` hold `bic`, `alpha` if it was chosen, and
    `searches` and `times_reached`: how many independent searches were made, and how many ended at this value.

    References
    ----------
    García-Escudero, Gordaliza, Matrán and Mayo-Iscar (2008), A general trimming approach to robust cluster
    analysis.
    """

    name = "tclust"

    k: Annotated[int, Field(ge=1)] | Literal["bic"] = Field(
        description='the number of clusters, or "bic" to choose it; any that are left empty are dropped'
    )
    max_k: int | None = Field(default=None, ge=1, description="the most to choose from; if unset, no limit")
    alpha: Annotated[float, Field(ge=0, lt=1)] | Literal["auto"] = Field(
        default=0.05, description='the share of rows to trim, or "auto" for the share that is noise'
    )
    restriction: Literal["eigenvalues", "determinant"] = Field(
        default="eigenvalues",
        description='whether `eigenvalue_ratio` bounds the covariances\' "eigenvalues" or their '
        '"determinant"',
    )
    eigenvalue_ratio: float = Field(
        default=12.0,
        ge=1,
        le=1e12,
        description="the greatest ratio of any two eigenvalues, or determinants, of the covariances",
    )
    effort: Effort = 1.0

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"k": 2}, {"k": "bic", "alpha": "auto"}, {"k": 2, "restriction": "determinant"}]

    def check_shape(self, rows: int, columns: int) -> None:
        kept = rows if self.alpha == "auto" else kept_count(rows, self.alpha)
        if isinstance(self.k, int) and self.k >= kept:
            raise ValueError(f"k = {self.k} needs more than the {kept} rows that are kept")

    def prepare(self) -> None:
        from robfw_builtin.estimators.model_based.kernels import compile_kernels

        compile_kernels()

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        extras = {}
        if self.alpha == "auto":
            tuned, mixture, cut_short = self._tuned(x)
            fit, extras["alpha"] = tuned._search(x, rng, mixture)[0], float(tuned.alpha)
        else:
            fit, cut_short = self._search(x, rng)
        if too_few := shortage(int(np.sum(fit.labels >= 0)), self.k, x.shape[1], "full", "full"):
            warnings.warn(too_few, stacklevel=3)
        extras |= choice_of_k(self.k, self.max_k, fit.k, cut_short)
        return amended(fit, extras)

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_likelihood_effort(self.effort))

    def frozen_at(self, x: robfw.Floats) -> Self | None:
        if self.alpha == "auto":
            return self._tuned(x)[0]
        return self.replace(k=self._search(x, np.random.default_rng(0))[0].k) if self.k == "bic" else None

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        from robfw_builtin.estimators.model_based.em.squarem import local_maximum
        from robfw_builtin.estimators.model_based.search.maxima import LONG_RUN

        if self.alpha == "auto":
            return self._tuned(x)[0].refit(x, start)
        sample = StandardForm(x)
        if start.k > self._most_clusters(sample.x):
            return None
        frame, _ = self._frame(sample.x)
        maximum = local_maximum(frame.problem, frame.start_from(standard_start(sample, start)), LONG_RUN)
        if not math.isfinite(maximum.value):
            return None
        return original_fit(sample, self._as_fit(frame, maximum), Best(maximum, -maximum.value).extras())

    def merit(self, fit: robfw.Fit) -> float | None:
        return fit.extras["bic"] / 2 if self.k == "bic" and self.alpha != "auto" else fit.objective

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        frozen = self.frozen_at(question.x) or self
        return trimming_bounds(question, int(frozen.k), float(frozen.alpha), dragged=True)

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        if self.k == "bic":
            raise robfw.NotApplicable("the BIC chooses k, so the parameters are not fixed")
        if self.alpha == "auto":
            raise robfw.NotApplicable("alpha is chosen on the sample. Set a number.")
        by_determinant = self.restriction == "determinant"
        restriction = Restriction(
            floors=np.ones(columns), ratio=self._ratio(columns), by_determinant=by_determinant
        )
        return TClustEquations(self.k, self.alpha, restriction)

    def parameter_count(self, k: int, p: int) -> float:
        """As the BIC counts them, with each that the ratio bounds counting for less than one.

        From Cerioli, García-Escudero, Mayo-Iscar and Riani (2018), and for the determinant from
        García-Escudero, Mayo-Iscar and Riani (2020).
        """
        free = k * p + (k - 1) + k * p * (p - 1) / 2 + 1
        if self.restriction == "determinant":
            return float(free + k * (p - 1) + (k - 1) * (1 - self.eigenvalue_ratio ** (-1 / p)))
        return free + (k * p - 1) * (1 - 1 / self.eigenvalue_ratio)

    def _tuned(self, x: robfw.Floats) -> tuple[Self, robfw.Fit, bool]:
        """A copy with the k and noise of a self-tuned mixture, that fit, and whether `max_k` held it back.

        Likelihoods of different numbers of rows cannot be compared, so TCLUST's own could choose neither.
        """
        fitting = Mixture(k=self.k, max_k=self.max_k, noise="improper").fitting(x)
        mixture, cut_short = fitting.tuning_fit()
        trimmed = min(int(np.sum(mixture.labels < 0)), len(x) - 1)
        return self.replace(k=mixture.k, alpha=trimmed / len(x)), mixture, cut_short

    def _search(
        self, x: robfw.Floats, rng: np.random.Generator, start: robfw.Fit | None = None
    ) -> tuple[robfw.Fit, bool]:
        """The best fit, and whether the BIC would choose more than `max_k` clusters."""
        from robfw_builtin.estimators.model_based.search.choice import Criterion
        from robfw_builtin.estimators.model_based.search.optimum import Task, maximise

        sample, p = StandardForm(x), x.shape[1]
        most, (frame, spread) = self._most_clusters(sample.x), self._frame(sample.x)
        penalty = (self.parameter_count(2, p) - self.parameter_count(1, p)) * math.log(frame.problem.kept) / 2
        k = Criterion(penalty, most) if self.k == "bic" else self.k
        task = Task(frame, k, spread.groups, start and standard_start(sample, start))
        best, wants_more = maximise(task, self.effort, rng)
        fit = original_fit(sample, self._as_fit(frame, best.solution), best.extras())
        return fit, wants_more and most == self.max_k

    def _most_clusters(self, x: robfw.Floats) -> int:
        """The largest k to search. Data on which the likelihood has no maximum are refused."""
        kept = kept_count(len(x), float(self.alpha))
        bounded = int(np.searchsorted(np.cumsum(copies_of_rows(x)), kept))
        if (least := 1 if self.k == "bic" else self.k) > bounded:
            raise robfw.InputError(
                f"the likelihood is unbounded: {least} clusters can shrink onto {kept} of the {len(x)} rows, "
                "which is all that are kept. Lower k or alpha."
            )
        if self.k != "bic":
            return self.k
        # As k nears the bound the likelihood runs away, so each cluster must have rows for its covariance.
        return min(self.max_k or kept, max(1, min(bounded // 2, kept // (x.shape[1] + 2))))

    def _ratio(self, p: int) -> float:
        """The bound on eigenvalues, or on their geometric means."""
        return float(self.eigenvalue_ratio ** (1 / p if self.restriction == "determinant" else 1))

    def _frame(self, x: robfw.Floats) -> "tuple[Frame, Spread]":
        from robfw_builtin.estimators.model_based.frame import Frame
        from robfw_builtin.estimators.model_based.tuning.spread import measure_spread

        (n, p), spread = x.shape, measure_spread(x, rough=True)
        by_determinant = self.restriction == "determinant"
        frame = Frame(
            x,
            Family("normal", 0.0, p),
            spread.floors if by_determinant else np.full(p, spread.floors.max()),
            ratio=self._ratio(p),
            by_determinant=by_determinant,
            kept=kept_count(n, float(self.alpha)),
        )
        return frame, spread

    def _as_fit(self, frame: "Frame", maximum: "Maximum") -> robfw.Fit:
        k = int(maximum.memberships[:-1].any(axis=1).sum())
        penalty = self.parameter_count(k, len(frame.problem.columns)) * math.log(frame.problem.kept)
        return frame.fit(maximum, {"bic": 2 * frame.log_likelihood(maximum) - penalty})
