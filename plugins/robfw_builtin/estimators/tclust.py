"""TCLUST (García-Escudero, Gordaliza, Matrán and Mayo-Iscar 2008)."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.estimators.families import Family
from robfw_builtin.estimators.trimming_bound import trimming_bounds
from robfw_builtin.settings import Effort, kept_count, thorough_effort

if TYPE_CHECKING:
    from robfw_builtin.estimators.likelihood.frame import Frame
    from robfw_builtin.estimators.likelihood.spread import Spread


class TClust(robfw.Estimator):
    """Trimmed classification likelihood of Normal clusters, with a bound on their eigenvalues' ratio."""

    name = "tclust"

    k: int = Field(ge=1, description="the number of clusters; any that the optimum leaves empty are dropped")
    alpha: float = Field(default=0.05, ge=0, lt=1, description="the share of rows to trim")
    eigenvalue_ratio: float = Field(
        default=12.0,
        ge=1,
        le=1e12,
        description="the greatest ratio of any two eigenvalues of the covariances",
    )
    effort: Effort = 1.0

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"k": 2}]

    def prepare(self) -> None:
        from robfw_builtin.estimators.likelihood.frame import compile_kernels

        compile_kernels(trimming=True)

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        from robfw_builtin.estimators.likelihood.subsample import SubsampleSearch

        frame, spread = self._frame(x)
        search = SubsampleSearch(frame.problem, self.effort, rng)
        if 0 < spread.groups.max() <= self.k:
            search.suggest(spread.groups[frame.order])
        return frame.fit(search.for_k(self.k), {})

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_effort(self.effort))

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        from robfw_builtin.estimators.likelihood.search import local_maximum

        if start.k > self.k:
            return None
        frame, _ = self._frame(x)
        maximum = local_maximum(frame.problem, frame.start_from(start))
        return frame.fit(maximum, {}) if np.isfinite(maximum.value) else None

    def merit(self, fit: robfw.Fit) -> float | None:
        return fit.objective

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        return trimming_bounds(question, self.k, self.alpha, dragged=True)

    def _frame(self, x: robfw.Floats) -> "tuple[Frame, Spread]":
        from robfw_builtin.estimators.likelihood.frame import Frame, copies_of_rows
        from robfw_builtin.estimators.likelihood.spread import measure_spread

        (n, p), kept = x.shape, kept_count(len(x), self.alpha)
        if copies_of_rows(x)[: self.k].sum() >= kept:
            raise robfw.InputError(
                f"the likelihood is unbounded: {self.k} clusters can shrink onto {kept} of the {n} rows, "
                "which is all that are kept. Lower k or alpha."
            )
        spread = measure_spread(x, rough=True)
        sizes = np.full(p, spread.floors.max())
        return Frame(x, Family("normal", 0.0, p), sizes, ratio=self.eigenvalue_ratio, kept=kept), spread
