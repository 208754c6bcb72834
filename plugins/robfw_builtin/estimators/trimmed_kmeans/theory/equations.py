"""Trimmed k-means as a Z-estimator: equation (7) of García-Escudero, Gordaliza and Matrán (1999).

theta holds the centres and, with trimming, the radius. Our psi is the paper's times 2 for the centres, which
makes it minus the penalty's gradient, and times -1 for the radius. The covariance is the same.
"""

import copy
from typing import Self

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.theory.cells import integrate_cells
from robfw_builtin.estimators.trimmed_kmeans.theory.partition import TrimmedPartition
from robfw_builtin.estimators.trimmed_kmeans.theory.sandwich import sandwich_terms

_EMPTY_BOUNDARY = 1e-6  # of alpha: the mass gained as the radius doubles, at its present rate


class TrimmedEquations(TrimmedPartition, robfw.EstimatingFunction):
    def __init__(self, k: int, columns: int, alpha: float, penalty: Penalty) -> None:
        super().__init__(k, columns, alpha, penalty)
        self.names = [f"center[{j},{d}]" for j in range(k) for d in range(columns)] + ["radius"] * (alpha > 0)
        self.gradient_of = k * columns
        self._middle, self._spread = np.zeros(columns), 1.0

    @property
    def moments(self) -> float:  # type: ignore[override]
        """With an infinite mean penalty, the farthest row of any sample is worth a centre of its own."""
        return self.penalty.growth() if self.alpha == 0 and self.k > 1 else 0.0

    def psi(self, x: Floats, theta: Floats) -> Floats:
        nearest, offsets, distances = self.assign(x, theta)
        kept = distances <= self.split(theta)[1]
        rows = np.flatnonzero(kept & (distances > 0))
        scores = np.zeros((len(x), self.k, self.columns))
        unit_vectors = offsets[rows] / distances[rows, None]
        scores[rows, nearest[rows]] = unit_vectors * self.penalty.slopes(distances[rows])[:, None]
        return np.column_stack([scores.reshape(len(x), -1), 1 - self.alpha - kept])[:, : len(theta)]

    def loss(self, x: Floats, theta: Floats) -> Floats:
        """The Lagrangian of Remark 3.1, with the multiplier at its optimum."""
        radius = self.split(theta)[1]
        values = self.penalty.values(np.minimum(self.assign(x, theta)[2], radius))
        return values - self.alpha * self.penalty.values(np.array([radius])) if self.alpha else values

    def expectations(
        self, part: robfw.Distribution, theta: Floats, rule: robfw.Rule
    ) -> robfw.Expectations | None:
        return (
            integrate_cells(self, part, theta, rule) if part.has_density or part.atoms() is not None else None
        )

    def sample_expectations(self, x: Floats, fit: robfw.Fit) -> robfw.SampleExpectations:
        return sandwich_terms(self, x, fit)

    def tuned_to(self, x: Floats) -> Self:
        tuned = copy.copy(self)
        tuned._middle = np.median(x, axis=0)
        distances = np.linalg.norm(x - tuned._middle, axis=1)
        tuned._spread = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        return tuned

    def units(self, theta: Floats) -> Floats:
        centers, radius = self.split(theta)
        if self.k == 1 and not self.alpha:  # the one centre follows outliers however far
            return np.full(len(theta), max(self._spread, np.abs(theta - self._middle).max()))
        gaps = np.linalg.norm(centers[:, None] - centers, axis=2)
        return np.full(len(theta), min(self._spread, radius, gaps[gaps > 0].min(initial=np.inf) / 2))

    def check(self, theta: Floats) -> None:
        if self.split(theta)[1] <= 0:
            raise robfw.NotApplicable("point masses hold all the rows that are kept, so the radius is 0")

    def check_jacobian(self, theta: Floats, jacobian: Floats) -> None:
        if self.alpha and not -jacobian[-1, -1] * theta[-1] > _EMPTY_BOUNDARY * self.alpha:
            raise robfw.NotApplicable(
                "the derivative is singular: the density is 0 on the boundary of the optimal zone, so the "
                "radius is not unique (as when alpha equals the share of distant contamination)"
            )
