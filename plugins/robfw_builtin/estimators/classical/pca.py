"""Classical principal components."""

import math
from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats
from robfw_builtin.distributions import oriented
from robfw_builtin.estimators.classical.moments import eigenpairs, lapack, mean_and_covariance
from robfw_builtin.problems.parameters import entries
from robfw_builtin.problems.subspace import Subspace
from robfw_builtin.theory.function import smooth_derivative
from robfw_builtin.theory.polynomials import Polynomial

_RESOLVED = 1e-6  # of the first eigenvalue: the axis of a greater one keeps ten digits in a covariance
_GROSS = 1e7  # a ratio of two rows' distances, past which the nearer are lost in the other's rounding
_FLAT = 1e-14  # of the rows' size: a spread that is only rounding


class Pca(robfw.Estimator):
    """The leading eigenvectors of the sample covariance, as the rows of `basis`, with their `eigenvalues`."""

    name = "pca"
    problem = Subspace()
    accepts = ()

    components: int = Field(default=1, ge=1, description="the subspace's dimension")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{}, {"components": 2}]

    def check_shape(self, rows: int, columns: int) -> None:
        if self.components > min(rows - 1, columns):
            raise robfw.InputError(
                f"components = {self.components} needs as many columns and more rows, and the data are "
                f"{rows} by {columns}"
            )

    def prepare(self) -> None:
        lapack()

    def fit(self, x: Floats, _: object) -> robfw.Fit:
        self.check_shape(*x.shape)
        center, variances, basis = _leading(x, self.components, len(x) - 1)
        return robfw.Fit(
            centers=center[None], parameters={"basis": oriented(basis), "eigenvalues": variances}
        )

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return _Equations(self.components, columns)


def _leading(x: Floats, count: int, divisor: int) -> tuple[Floats, Floats, Floats]:
    """The mean, and the first eigenvalues and eigenvectors of the covariance with this divisor.

    Gross outliers leave only their own axes resolved. Any further ones are those of the other rows,
    at right angles to these.
    """
    if len(x) > x.shape[1]:
        center, scatter = mean_and_covariance(x, divisor)
        values, vectors = eigenpairs(scatter)
        if values[-count] > _RESOLVED * values[-1]:
            return center, values[::-1][:count], vectors.T[::-1][:count]
    offsets = x - x[0]  # so that a constant column is exactly 0
    offsets -= (shift := offsets.mean(axis=0))
    order = np.argsort(-np.abs(offsets).max(axis=0))  # a column in small units keeps its digits if it is last
    _, sizes, axes = np.linalg.svd(offsets[:, order], full_matrices=False)
    axes = axes[:, np.argsort(order)]
    center, variances = x[0] + shift, np.square(sizes / math.sqrt(divisor))
    if (resolved := int(np.sum(sizes[:count] * _GROSS > sizes[0]))) < count:
        near = x - np.median(x, axis=0)
        distances = np.abs(near).max(axis=1)
        near = near[distances * _GROSS <= distances.max()]
        if resolved and len(near) > count and near.any():
            others = np.linalg.svd(axes[:resolved])[2][resolved:]
            _, further, within = _leading(near @ others.T, count - resolved, divisor)
            return (
                center,
                np.append(variances[:resolved], further),
                np.vstack([axes[:resolved], within @ others]),
            )
        if sizes[count - 1] <= _FLAT * np.abs(axes[count - 1]) @ np.hypot.reduce(offsets, axis=0):
            raise robfw.InputError(f"the rows vary in too few directions for components = {count}")
    return center, variances[:count], axes[:count]


class _Equations(Polynomial, robfw.EstimatingFunction):
    """Oja's subspace rule: for scores z = B (x - m) and residuals r = x - m - B'z, the mean of z r' is 0.

    Every rotation of the basis B solves that. A further term is 0 only for the one that is aligned with the
    first fit, as replicates are. So eigenvalues may tie within the subspace.
    """

    moments = 2.0

    def __init__(self, components: int, columns: int) -> None:
        self.names = list(entries({"centers": np.zeros((1, columns)), "basis": np.eye(components, columns)}))
        self._columns, self._first = columns, dict[str, Floats]()

    def start(self, fit: robfw.Fit) -> None:
        self._first = self._first or dict(fit.parameters)

    def units(self, theta: Floats) -> Floats:
        spread = math.sqrt(self._first["eigenvalues"][0])
        return np.where(np.arange(len(theta)) < self._columns, spread, 1.0)

    def psi(self, x: Floats, theta: Floats) -> Floats:
        offsets, basis = x - theta[: self._columns], self._basis(theta)
        scores = offsets @ basis.T
        products = scores[:, :, None] * (offsets - scores @ basis)[:, None] + self._twist(basis)
        return np.column_stack([offsets, products.reshape(len(x), -1)])

    def loss(self, x: Floats, theta: Floats) -> Floats:
        offsets, basis = x - theta[: self._columns], self._basis(theta)
        return np.asarray(np.square(offsets - offsets @ np.linalg.pinv(basis) @ basis).sum(axis=1))

    def slope(self, x: Floats, weights: Floats, theta: Floats) -> Floats:
        total, mean = weights.sum(), np.average(x, axis=0, weights=weights)
        scatter = (x - mean).T * weights @ (x - mean) / total

        def summed_psi(at: Floats) -> Floats:
            offset, basis = mean - at[: self._columns], self._basis(at)
            products = basis @ (scatter + np.outer(offset, offset))
            return np.asarray(
                total * np.append(offset, products - products @ basis.T @ basis + self._twist(basis))
            )

        return smooth_derivative(summed_psi, theta, self.units(theta))

    def _basis(self, theta: Floats) -> Floats:
        return theta[self._columns :].reshape(-1, self._columns)

    def _twist(self, basis: Floats) -> Floats:
        cosines = basis @ self._first["basis"].T
        return np.asarray(self._first["eigenvalues"][0] * (cosines.T - cosines) @ basis)
