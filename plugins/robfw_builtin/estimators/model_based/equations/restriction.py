"""The constrained M-step for scatters, as a map from the free scatters to the fitted ones.

It is a function of the matrices, not of their eigenvectors, so it is smooth even where eigenvalues tie. It
has a corner only where a free eigenvalue equals a bound. Any leading axes of the arrays are a batch.
"""

import math
from dataclasses import dataclass

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.covariances import Covariance, is_tied
from robfw_builtin.estimators.model_based.limits import TINY


@dataclass(frozen=True, kw_only=True, eq=False)
class Restriction:
    """Eigenvalues lie within a `ratio` of each other, or else between 1 and `ceiling` in units of `floors`.

    With `by_determinant`, the ratio bounds each scatter's geometric mean of them.
    """

    floors: Floats
    covariance: Covariance = "full"
    ratio: float | None = None
    ceiling: float = math.inf
    by_determinant: bool = False

    def applied(self, scatters: Floats, weights: Floats) -> Floats:
        shaped, values, axes = self._spectrum(scatters, weights)
        clipped = values.clip(*self._bounds(values, weights))
        if self.by_determinant:
            return np.asarray(shaped * (clipped / values)[..., None])
        return np.asarray(shaped + (axes * (clipped - values)[..., None, :]) @ axes.mT * self._units)

    def least_value(self, scatters: Floats, weights: Floats) -> float:
        """Below 1, the floor binds."""
        return float(self._spectrum(scatters, weights)[1].min())

    def margin(self, scatters: Floats, weights: Floats) -> float:
        """The least relative distance of a free value from a bound."""
        values = self._spectrum(scatters, weights)[1]
        low, high = self._bounds(values, weights)
        if (self.ratio or self.ceiling) == 1:  # the bounds meet, and so hold every value
            return math.inf
        if self.ratio is not None and values.max() <= self.ratio * values.min():
            return float(1 - values.max() / (self.ratio * values.min()))
        return float(np.minimum(np.abs(values / low - 1), np.abs(values / high - 1)).min())

    @property
    def _units(self) -> Floats:
        floors = (
            np.full_like(self.floors, self.floors.max()) if self.covariance == "spherical" else self.floors
        )
        return np.outer(floors, floors)

    def _spectrum(self, scatters: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The scatters in their structure, the values that are bounded, and the eigenvectors."""
        identity = np.eye(len(self.floors))
        if is_tied(self.covariance):
            pooled = (weights[..., None, None] * scatters).sum(axis=-3, keepdims=True)
            scatters = np.broadcast_to(pooled, scatters.shape)
        if self.covariance == "spherical":
            scatters = np.trace(scatters, axis1=-2, axis2=-1)[..., None, None] * identity / len(identity)
        elif self.covariance in ("diagonal", "tied_diagonal"):
            scatters = scatters * identity
        if self.by_determinant:
            return scatters, np.exp(np.linalg.slogdet(scatters)[1][..., None] / len(identity)), identity
        only_floor = self.ratio is None and self.ceiling == math.inf
        values, axes = (_small_eigenvalues if only_floor else np.linalg.eigh)(scatters / self._units)
        return scatters, values, axes

    def _bounds(self, values: Floats, weights: Floats) -> tuple[Floats | float, Floats | float]:
        if self.ratio is None:
            return 1.0, self.ceiling
        from robfw_builtin.estimators.model_based.eigenvalues import best_thresholds  # it loads Numba

        k, p = values.shape[-2:]
        low = best_thresholds(
            values.reshape(-1, k, p).copy(), weights.reshape(-1, k).copy(), float(self.ratio)
        )
        low = low.reshape(*values.shape[:-2], 1, 1)
        return low, self.ratio * low


def _small_eigenvalues(matrices: Floats) -> tuple[Floats, Floats]:
    """As from `eigh`, but those near 1 are accurate however great the others are, as in unlike units."""
    shifted = matrices + np.eye(matrices.shape[-1])
    sizes = np.sqrt(np.abs(np.diagonal(shifted, axis1=-2, axis2=-1)))
    products = sizes[..., None] * sizes[..., None, :]
    inverses, axes = np.linalg.eigh(np.linalg.inv(shifted / products) / products)
    return 1 / inverses.clip(min=TINY) - 1, axes
