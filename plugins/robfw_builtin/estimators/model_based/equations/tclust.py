"""TCLUST as a Z-estimator: the fixed point of its concentration step (García-Escudero et al. 2008).

A row belongs to the cluster whose weighted density is the greatest there, unless that is below a threshold.
The threshold's logarithm is the last parameter, and its equation says that a share alpha is trimmed.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.equations.cells import discriminants, integrate_cells
from robfw_builtin.estimators.model_based.equations.fixed_point import FixedPointEquations
from robfw_builtin.estimators.model_based.equations.restriction import Restriction

_EMPTY_BOUNDARY = 1e-6  # of alpha: the mass that is trimmed as the threshold rises by a factor of e
_ROUNDING = 1e-9  # relative: the threshold starts so far below the last kept row, to keep it


class TClustEquations(FixedPointEquations, robfw.PiecewiseFunction):
    def __init__(self, k: int, alpha: float, restriction: Restriction) -> None:
        super().__init__(k, restriction, "eigenvalue_ratio", (), ("threshold",) * (alpha > 0))
        self._alpha, self.fixed_point_of = alpha, len(self.names) - (alpha > 0)
        # Each boundary is between two of the clusters and, last, the trimmed rows.
        self._classes = k + (alpha > 0)
        pairs = np.reshape(list(itertools.combinations(range(self._classes), 2)), (-1, 2))
        self._first, self._second = pairs.astype(np.int64).T

    def boundaries(self, x: Floats, theta: Floats) -> Floats:
        values = discriminants(self.components(theta), x, trimming=self._alpha > 0)
        return values[:, self._first] - values[:, self._second]

    def piece(self, x: Floats, theta: Floats, above: NDArray[np.bool_]) -> Floats:
        return self.step(theta, self._features(x, theta, above))

    def loss(self, x: Floats, theta: Floats) -> Floats:
        """The Lagrangian of the trimmed likelihood, whose multiplier is the threshold."""
        values = discriminants(self.components(theta), x, trimming=self._alpha > 0)
        return np.asarray(self._loss_outside(theta) - values.max(axis=1))

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        sums = np.tensordot(weights, self._features(x, theta, self.boundaries(x, theta) > 0), axes=1)
        return self._jacobian(theta, sums, weights.sum(), np.zeros((sums.size, sums.size)))

    def expectations(
        self, part: robfw.Distribution, theta: Floats, rule: robfw.Rule
    ) -> robfw.Expectations | None:
        if not part.has_density:
            return None
        cells = integrate_cells(self.layout, self.components(theta), part, rule, trimming=self._alpha > 0)
        sums, size = cells.products[:, 0], self.layout.size
        maps = self.step(theta, np.eye(sums.size).reshape(-1, self.k, size), 0.0).reshape(self.k, size, -1)
        constant, mean = self.step(theta, 0 * sums[None])[0], self.step(theta, sums[None])[0]
        cross = np.outer(constant, mean - constant / 2)
        return robfw.Expectations(
            mean=mean,
            second_moment=(maps.mT @ cells.products @ maps).sum(axis=0) + cross + cross.T,
            loss=self._loss_outside(theta) - cells.discriminant,
            jacobian=self._jacobian(theta, sums, 1.0, cells.surface),
        )

    def check(self, theta: Floats) -> None:
        super().check(theta)
        if self._alpha and min(component.level for component in self.components(theta)) <= 0:
            raise robfw.NotApplicable("a cluster is wholly trimmed, or point masses hold all that it keeps")

    def check_jacobian(self, theta: Floats, jacobian: Floats) -> None:
        if self._alpha and not jacobian[-1, -1] > _EMPTY_BOUNDARY * self._alpha:
            raise robfw.NotApplicable(
                "the derivative is singular: the density is 0 where the trimming begins, so its threshold "
                "is not unique (as when alpha equals the share of distant contamination)"
            )

    def report(self, theta: Floats) -> dict[str, float]:
        return self._report(theta, self._alpha)

    def _share_outside(self, theta: Floats) -> float:
        return self._alpha

    def _log_weight(self, last: Floats) -> Floats:
        return -last

    def _last_parameters(self, fit: robfw.Fit, theta: Floats) -> list[float]:
        assert fit.labels is not None
        best = discriminants(self.components(theta), self._x, trimming=False).max(axis=1)
        least_kept = best[fit.labels >= 0].min()
        return [least_kept - _ROUNDING * max(1.0, abs(least_kept))]

    def _last_units(self, theta: Floats) -> list[float]:
        """A Normal's spread of log densities, or less if the threshold is nearer than that to a peak."""
        return [min(math.sqrt(self.layout.columns / 2), *(each.level for each in self.components(theta)))]

    def _loss_outside(self, theta: Floats) -> float:
        return -(1 - self._alpha) * float(theta[-1]) if self._alpha else 0.0

    def _features(self, x: Floats, theta: Floats, above: NDArray[np.bool_]) -> Floats:
        """(n, k, features), which are 0 but for the cluster that beats all its rivals."""
        features = np.zeros((len(x), self.k, self.layout.size))
        for j, component in enumerate(self.components(theta)):
            rows = above[:, self._first == j].all(axis=1) & ~above[:, self._second == j].any(axis=1)
            features[rows, j] = self.layout.features(x[rows] - component.center)
        return features

    def _jacobian(self, theta: Floats, sums: Floats, mass: float, surface: Floats) -> Floats:
        within = [self.layout.recentring(each[0], each[self.layout.center]) for each in sums]
        return self.jacobian(theta, sums, mass, np.array(within), surface)
