"""TCLUST (García-Escudero, Gordaliza, Matrán and Mayo-Iscar 2008)."""

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.estimators.families import Family
from robfw_builtin.settings import Effort, kept_count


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

    def prepare(self) -> None:
        from robfw_builtin.estimators.likelihood.frame import compile_kernels

        compile_kernels()

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        from robfw_builtin.estimators.likelihood.frame import Frame, copies_of_rows
        from robfw_builtin.estimators.likelihood.search import Search
        from robfw_builtin.estimators.likelihood.spread import measure_spread

        (n, p), kept = x.shape, kept_count(len(x), self.alpha)
        if copies_of_rows(x)[: self.k].sum() >= kept:
            raise robfw.InputError(
                f"the likelihood is unbounded: {self.k} clusters can shrink onto {kept} of the {n} rows, "
                "which is all that are kept. Lower k or alpha."
            )
        spread = measure_spread(x)
        sizes = np.full(p, spread.floors.max())
        frame = Frame(x, Family("normal", 0.0, p), sizes, ratio=self.eigenvalue_ratio, kept=kept)
        search = Search(frame.problem, self.effort, rng)
        if 0 < spread.groups.max() <= self.k:
            search.suggest(spread.groups[frame.order])
        return frame.fit(search.for_k(self.k), {})
