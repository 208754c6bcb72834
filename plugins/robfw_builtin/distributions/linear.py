"""The joint distribution of a linear model's carriers and response."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Elliptical


def linear_model(intercept: float, slopes: Floats, scale: float, df: float | None) -> robfw.Distribution:
    """Rows (x, y) with y = intercept + x @ slopes + scale * e, for standard Normal x and an independent e.

    The error e is a t on `df` degrees of freedom, or with None a standard Normal.
    """
    center, root = np.append(np.zeros(len(slopes)), intercept), np.eye(len(slopes) + 1)
    root[-1] = np.append(slopes, scale)
    return Elliptical.from_root(center, root) if df is None else _WithStudentErrors(center, root, df)


class _WithStudentErrors(robfw.Distribution):
    """center + root @ (x, e). It is not elliptical, since only e has heavy tails."""

    def __init__(self, center: Floats, root: Floats, df: float) -> None:
        super().__init__(center=center, scatter=np.eye(len(center)), tail=df)
        self.root, self._error = root, Elliptical(np.zeros(1), np.eye(1), df)
        self.light_axes = len(center) - 1

    def log_density(self, x: Floats) -> Floats:
        carriers, slopes, scale = x[:, :-1], self.root[-1, :-1], self.root[-1, -1]
        errors = (x[:, -1] - self.center[-1] - carriers @ slopes) / scale
        return np.asarray(self._error.log_density(errors[:, None]) - np.square(carriers).sum(axis=1) / 2)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        """The error has a coordinate of the cube to itself, since that is where a psi bends or jumps.

        Each point comes with both signs of its error and of its carriers, so odd moments vanish exactly.
        """
        from scipy import special

        errors, weights = self._error.from_cube(uniform[:, :2])
        carriers = np.tile(special.ndtri(uniform[:, 1:-1]), (2, 1))
        values, axes = np.linalg.eigh(carriers.T * weights @ carriers / weights.sum())
        carriers = carriers @ (axes / np.sqrt(values)) @ axes.T  # to exactly their second moments
        standard = np.block([[carriers, errors], [-carriers, errors]])
        return self.center + standard @ self.root.T, np.tile(weights, 2)
