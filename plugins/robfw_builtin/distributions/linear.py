"""The joint distribution of a linear model's carriers and response."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.discrete import WithLevels
from robfw_builtin.distributions.skewed import Skewed


def error_scales(carriers: Floats, heteroscedasticity: float) -> Floats:
    """Their mean square is 1. They are even in the carrier, so that even skewed errors tilt no fit."""
    return np.sqrt((1 + heteroscedasticity * np.square(carriers[:, 0])) / (1 + heteroscedasticity))


class WithErrors(robfw.Distribution):
    """center + root @ (z, e s), for standard Normal z, an independent `error` e, and its `error_scales` s."""

    def __init__(
        self, center: Floats, root: Floats, error: Elliptical | Skewed, heteroscedasticity: float
    ) -> None:
        super().__init__(center=center, scatter=np.eye(len(center)), tail=error.tail)
        self.root, self._error, self._heteroscedasticity = root, error, heteroscedasticity
        self._whitening = np.linalg.inv(root[:-1, :-1]).T
        self.light_axes = len(center) - 1

    def log_density(self, x: Floats) -> Floats:
        carriers = x[:, :-1] @ self._whitening
        scales = error_scales(carriers, self._heteroscedasticity)
        errors = (x[:, -1] - self.center[-1] - carriers @ self.root[-1, :-1]) / self.root[-1, -1] / scales
        of_errors = self._error.log_density(errors[:, None]) - np.log(scales)
        return np.asarray(of_errors - np.square(carriers).sum(axis=1) / 2)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        """The error has a coordinate of the cube to itself, since that is where a psi bends or jumps.

        Each point comes with both sides of its error and of its carriers, so odd moments vanish exactly.
        """
        from scipy import special

        errors, weights = self._error.from_cube(uniform[:, :2])
        carriers = np.tile(special.ndtri(uniform[:, 1:-1]), (len(errors) // len(uniform), 1))
        values, axes = np.linalg.eigh(carriers.T * weights @ carriers / weights.sum())
        carriers = carriers @ (axes / np.sqrt(values)) @ axes.T  # to exactly their second moments
        errors = errors * error_scales(carriers, self._heteroscedasticity)[:, None]
        standard = np.block([[carriers, errors], [-carriers, errors]])
        return self.center + standard @ self.root.T, np.tile(weights, 2)


class WithEffects(WithLevels):
    """Carriers and a response, with dummies between them that move the response by their `effects`."""

    def __init__(self, part: robfw.Distribution, dummies: Floats, chances: Floats, effects: Floats) -> None:
        self._shifts = dummies @ effects
        super().__init__(part, dummies, chances)
        self.center = np.append(self.center[:-1], self.center[-1] + chances @ self._shifts)
        self.root[-1] += effects @ self.root[-len(effects) - 1 : -1]
        self.light_axes = len(self.center) - 1

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        rows, weights = super().from_cube(uniform)
        rows[:, -1] += np.resize(self._shifts, len(rows))
        return rows, weights

    def _joined(self, others: Floats, new: Floats) -> Floats:
        return np.hstack([others[:, :-1], new, others[:, -1:]])
