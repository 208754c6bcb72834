"""Fitting samples that stand in for a population, and reading each fit as one vector."""

import warnings

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.problems.alignment import aligned_entries
from robfw_builtin.problems.parameters import require_of_interest
from robfw_builtin.theory.progress import Progress


class Refitter:
    """Every fit is aligned with that of `x`, since labels and signs may switch from one to the next."""

    def __init__(
        self, estimator: robfw.Estimator, x: Floats, columns: robfw.Columns, anchor: robfw.Parameters | None
    ) -> None:
        self.estimator, self.problem, self.columns, self.x = (
            estimator,
            robfw.problem_of(estimator),
            columns,
            x,
        )
        self._progress, self._count = Progress(f"the limit of {estimator.name} by refits"), 0
        self.fit = self._fit(x, 0)
        self.interest = require_of_interest(self.problem, self.fit)
        self._reference = self.problem.align(self.fit.parameters, anchor or self.fit.parameters)
        self.names = list(aligned_entries(self.problem, self.fit, self._reference))

    def __call__(self, x: Floats, seed: int | np.random.Generator) -> Floats:
        """In the order of `names`."""
        fit = self._fit(x, seed)
        if self.problem.has_clusters and fit.k != self.fit.k:
            raise robfw.NotApplicable(f"large samples give {self.fit.k} clusters, and also {fit.k}")
        found = aligned_entries(self.problem, fit, self._reference)
        return np.array([found.get(name, np.nan) for name in self.names])

    def _fit(self, x: Floats, seed: int | np.random.Generator) -> robfw.Fit:
        self._count += 1
        self._progress.at(f"fit {self._count:,}, of {len(x):,} rows")
        with warnings.catch_warnings(action="ignore"):  # of rows that the user never sees
            return self.estimator.fit(robfw.Sample(x=x, columns=self.columns), seed)
