"""Classical principal components."""

import math
from typing import Any

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats
from robfw_builtin.distributions import oriented, principal_axes
from robfw_builtin.problems.parameters import entries
from robfw_builtin.problems.subspace import Subspace
from robfw_builtin.theory.function import smooth_derivative

_RESOLVED = 1e-6  # of the first eigenvalue: the axis of a greater one keeps ten digits in a covariance
_GROSS = 1e7  # a ratio of two rows' distances, past which the nearer are lost in the other's rounding
_FLAT = 1e-14  # of the rows' size: a spread that is only rounding


class Pca(robfw.Estimator):
    """The leading eigenvectors of the sample covariance, as the rows of `basis`, with their `eigenvalues`."""

    name = "pca"
    problem = Subspace()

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

    def fit(self, x: Floats, rng: np.random.Generator) -> robfw.Fit:
        self.check_shape(*x.shape)
        sizes, basis = _leading(x, self.components)
        return robfw.Fit(
            centers=[_mean(x)],
            parameters={"basis": oriented(basis), "eigenvalues": np.square(sizes / math.sqrt(len(x) - 1))},
        )

    def estimating_function(self, columns: int) -> robfw.EstimatingFunction:
        return _Equations(self.components, columns)


def _mean(x: Floats) -> Floats:
    """As a product, which is several times quicker than a sum down the columns."""
    return np.ones(len(x)) @ x / len(x)


def _leading(x: Floats, count: int) -> tuple[Floats, Floats]:
    """The first singular values and vectors of the centred rows.

    Gross outliers leave only their own axes resolved. Any further ones are those of the other rows,
    at right angles to these.
    """
    offsets = x - x[0]  # so that a constant column is exactly 0
    offsets -= _mean(offsets)
    with np.errstate(over="ignore"):
        squares = offsets.T @ offsets if len(x) > x.shape[1] else np.full(1, np.inf)
    if np.isfinite(squares).all():
        values, axes = principal_axes(squares)
        if values[count - 1] > _RESOLVED * values[0]:
            return np.sqrt(values[:count]), axes[:count]
    _, sizes, axes = np.linalg.svd(offsets, full_matrices=False)
    if (resolved := int(np.sum(sizes[:count] * _GROSS > sizes[0]))) < count:
        near = x - np.median(x, axis=0)
        distances = np.abs(near).max(axis=1)
        near = near[distances * _GROSS <= distances.max()]
        if resolved and len(near) > count and near.any():
            others = np.linalg.svd(axes[:resolved])[2][resolved:]
            further, within = _leading(near @ others.T, count - resolved)
            return np.append(sizes[:resolved], further), np.vstack([axes[:resolved], within @ others])
        if sizes[count - 1] <= _FLAT * np.abs(axes[count - 1]) @ np.hypot.reduce(offsets, axis=0):
            raise robfw.InputError(f"the rows vary in too few directions for components = {count}")
    return sizes[:count], axes[:count]


class _Equations(robfw.EstimatingFunction):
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
