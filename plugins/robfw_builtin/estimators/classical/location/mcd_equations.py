"""The MCD as a Z-estimator (Cator and Lopuhaä 2010): the moments of their own ellipsoid."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.classical.location.equations import (
    center_and_scatter,
    moment_names,
    moment_psi,
    moment_slope,
    moment_units,
)
from robfw_builtin.estimators.classical.losses import FLAG_LEVEL, Flags, consistency, normal_radius
from robfw_builtin.theory.polynomials import Polynomial


class McdEquations(Polynomial, robfw.PiecewiseFunction):
    """theta has any reweighted centre and scatter, then the raw ones, and the radius of the rows kept."""

    def __init__(self, columns: int, alpha: float, reweight: bool) -> None:
        self.columns, self.alpha, self.reweight = columns, alpha, reweight
        self._reported = moment_names(columns)
        self._raw = reweight * len(self._reported)  # where the raw parameters begin
        nuisance = [f"raw_{name}" for name in self._reported * reweight + ["radius"] * (alpha > 0)]
        self.names = self._reported + nuisance
        self._factor = consistency(1 - alpha, columns)
        self._cutoff = normal_radius(FLAG_LEVEL, columns)

    def boundaries(self, x: Floats, theta: Floats) -> Floats:
        radii = [theta[-1] if self.alpha else self._cutoff] + [max(self._cutoff, theta[-1])] * self.reweight
        return np.asarray(self._squares(x, theta)[:, None] - np.square(radii))

    def piece(self, x: Floats, theta: Floats, above: Flags) -> Floats:
        if not self.alpha:
            return moment_psi(x, theta)
        psi = np.empty((len(x), len(theta)), order="F")
        for own, factor, trimmed in self._stages(above):
            psi[:, own] = np.where(trimmed[:, None], 0.0, moment_psi(x, theta[own], factor))
        psi[:, -1] = above[:, 0] - self.alpha
        return psi

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        if not self.alpha:
            return moment_slope(x, weights, theta)
        jacobian = np.zeros((len(theta), len(theta)))
        for own, factor, trimmed in self._stages(self.boundaries(x, theta) > 0):
            jacobian[own, own] = moment_slope(x[~trimmed], weights[~trimmed], theta[own], factor)
        return jacobian

    def loss(self, x: Floats, theta: Floats) -> Floats:
        """The kept rows' Normal deviance. At a root, its mean is the log determinant and a constant."""
        squares = self._squares(x, theta)
        if self.alpha:
            squares = (np.minimum(squares, theta[-1] ** 2) - self.alpha * theta[-1] ** 2) / (1 - self.alpha)
        scatter = center_and_scatter(theta[self._raw :], self.columns)[1]
        return np.asarray(np.linalg.slogdet(scatter)[1] + self._factor * squares)

    def check(self, theta: Floats) -> None:
        for first in {0, self._raw}:
            self._whitening(theta[first:])
        if self.alpha and not theta[-1] > 0:
            raise robfw.NotApplicable("point masses hold all the rows that are kept, so the radius is 0")

    def units(self, theta: Floats) -> Floats:
        """Each column's spread given the others, so that a short step leaves the scatter regular."""
        spreads = (1 / np.hypot.reduce(self._whitening(theta[at:]), axis=0) for at in sorted({0, self._raw}))
        return np.concatenate([*map(moment_units, spreads), [1.0] * (self.alpha > 0)])

    def report(self, theta: Floats) -> dict[str, float]:
        return dict(zip(self._reported, theta.tolist(), strict=False))

    def _stages(self, above: Flags) -> list[tuple[slice, float, Flags]]:
        """For the raw moments and any reweighted: their place in theta, their factor and the rows trimmed."""
        final = slice(self._raw), consistency(FLAG_LEVEL, self.columns), above[:, -1]
        return [(slice(self._raw, -1), self._factor, above[:, 0])] + [final] * self.reweight

    def _whitening(self, theta: Floats) -> Floats:
        try:
            return np.linalg.inv(np.linalg.cholesky(center_and_scatter(theta, self.columns)[1]))
        except np.linalg.LinAlgError:
            raise robfw.NotApplicable(
                "the rows kept lie on a hyperplane, so the scatter is singular"
            ) from None

    def _squares(self, x: Floats, theta: Floats) -> Floats:
        raw = theta[self._raw :]
        whitened = (x - raw[: self.columns]) @ self._whitening(raw).T
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened))
