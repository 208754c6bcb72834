"""A sample in the kernels' units, and its weighted fits in the data's own."""

import bisect
import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.moments import ones
from robfw_builtin.estimators.classical.subsets.least_squares import solve
from robfw_builtin.estimators.classical.subsets.units import GROSS, standardise
from robfw_builtin.estimators.classical.subsets.workspace import (
    make_workspace,
    padded,
    workspace_like,
)

ROUNDING = 64 * np.finfo(np.float64).eps
"""What elimination may leave of a cancellation, as a share of the terms."""

LOOSE_ROUNDING = 16 * ROUNDING
"""For the rows of an exact fit. If half of them pass the first test only just, the rest still pass this."""

_MIN_PIVOT_RATIO = 1e-6  # the normal equations may lose six digits, which leaves a fit ten
_PROBES = 128  # rows from which a column's unit is chosen; its order of magnitude is enough


class Hyperplane(NamedTuple):
    intercept: float
    slopes: Floats
    abs_residuals: Floats


class Ellipsoid(NamedTuple):
    distances: Floats
    log_determinant: float
    moments: tuple[Floats, Floats] | None  # the mean and covariance, if the Gram matrix gives them accurately


class Basis(NamedTuple):
    """Rows that determine a hyperplane, and every row in terms of them."""

    coordinates: Floats  # [basis row, row]
    offsets: Floats  # from the hyperplane, and 0 for a row that is on it to within rounding


class Design:
    """The columns of x, after one of ones if there is an `intercept`. The last may be a `response`.

    They are in the standard units that `units.standardise` chooses.
    """

    def __init__(self, x: Floats, *, intercept: bool, response: bool, rounding: float = ROUNDING) -> None:
        n, p = x.shape
        columns, origin_sizes, found = padded(p + intercept, n), np.zeros(p + intercept), np.empty((3, p))
        own = columns[int(intercept) :, :n]
        own[:] = x.T
        probes = own[:, :: -(-n // _PROBES)].copy()
        probes.sort()
        self.has_ties, may_be_gross = standardise(
            columns, n, probes, origin_sizes, found, np.empty(probes.shape[1])
        )
        self.intercept, self.origin, self.units = intercept, found[0], found[1]
        self.gross = np.zeros(n, dtype=bool)  # the rows with an entry that is orders beyond most
        for d in np.flatnonzero(found[2]) if may_be_gross else ():
            sizes = np.abs(own[d])
            middle = (2 * n - np.count_nonzero(sizes) - 1) // 2  # of those that are not 0
            self.gross |= sizes > GROSS * np.partition(sizes, middle)[middle]
        carriers = len(columns) - response
        self.work = make_workspace(columns, n, carriers, _MIN_PIVOT_RATIO, rounding, origin_sizes)

    def in_order(self, order: Ints) -> "Design":
        """The same design, with its rows in this order."""
        other = copy.copy(self)
        other.work = workspace_like(self.work, self.work.columns.take(order, axis=1), _MIN_PIVOT_RATIO)
        other.gross = self.gross[order]
        return other

    def regression(self, weights: Floats | Flags) -> Hyperplane:
        """Weighted least squares. A row that lies on it to within rounding has the residual 0."""
        coefficients = np.zeros(self.work.carriers)
        log_unit, unit = self._solve(weights, True, coefficients)[0], float(self.units[-1])
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = coefficients[int(self.intercept) :] * (unit / self.units[:-1])
            height = self.origin[-1] - slopes.dot(self.origin[:-1]) + coefficients[0] * unit
            abs_residuals = np.sqrt(self.work.costs[: self.work.n]) * (math.exp(log_unit / 2) * unit)
        return Hyperplane(height if self.intercept else 0.0, slopes, abs_residuals)

    def exact_regression(self, on_it: Flags) -> Hyperplane:
        """The hyperplane that is known to hold these rows and no others."""
        plane = self.regression(on_it)
        return plane._replace(
            abs_residuals=np.where(on_it, 0.0, np.maximum(plane.abs_residuals, math.ulp(0.0)))
        )

    def ellipsoid(self, weights: Floats | Flags) -> Ellipsoid:
        """Of the weighted mean and covariance."""
        log_unit, is_reduced = self._solve(weights, False, np.zeros(0))
        distances, moments = np.sqrt(self.work.costs[: self.work.n]), None
        if not is_reduced:
            gram, below = self.work.gram, _lower_triangle(len(self.work.gram))
            means = np.where(below, gram, gram.T) / gram[0, 0]
            center = means[0, 1:]
            scatter = (means[1:, 1:] - center[:, None] * center) * (self.units[:, None] * self.units)
            moments = self.origin + center * self.units, scatter
        return Ellipsoid(distances, log_unit + 2 * sum(map(math.log, self.units.tolist())), moments)

    def is_nearly_singular(self, weights: Floats | Flags) -> bool:
        """Whether the weighted rows are so near to a hyperplane that their Gram matrix loses digits."""
        return self._solve(weights, False, np.zeros(0))[1]

    def basis(self, weights: Floats | Flags, rounding: float = LOOSE_ROUNDING) -> Basis:
        """Heavy rows come first. With a response, the hyperplane is a function of the carriers."""
        work = self.work._replace(min_pivot_ratio=math.inf, rounding=rounding)
        all_weights = self._padded(weights)
        solve(work, all_weights, float(all_weights.sum()), True, np.zeros(0))
        found, last = work.basis[:-1] >= 0, work.order[-1]
        triangle = work.reduced[work.order[:-1][found], : work.n]
        offsets = work.reduced[last, : work.n] * work.pivots[-1, last]
        # Elimination forgets the magnitude of a layer that cancels. So an offset is also 0 within the
        # rounding of the row's own entry, plus that of a small entry of the fitted rows if its own is 0.
        sizes = np.abs(work.columns[last, : work.n]) + work.origin_sizes[last]
        fitted = sizes[all_weights[: work.n] > 0]
        sizes += min(np.partition(fitted, len(fitted) // 4)[len(fitted) // 4], 1.0)
        offsets[np.abs(offsets) <= rounding * sizes] = 0.0
        return Basis(np.linalg.inv(triangle[:, work.basis[:-1][found]]) @ triangle, offsets)

    def rank(self) -> int:
        """Of the carriers, with the column of ones."""
        self._solve(ones(self.work.n), False, np.zeros(0))
        return int(np.count_nonzero(self.work.diagonal[: self.work.carriers]))

    def _solve(self, weights: Floats | Flags, completing: bool, coefficients: Floats) -> tuple[float, bool]:
        all_weights = self._padded(weights)
        return solve(self.work, all_weights, np.add.reduce(all_weights), completing, coefficients)

    def _padded(self, weights: Floats | Flags) -> Floats:
        all_weights = np.zeros(len(self.work.costs))
        all_weights[: len(weights)] = weights
        return all_weights


@functools.lru_cache(maxsize=16)
def _lower_triangle(width: int) -> Flags:
    return np.tri(width, dtype=bool)


def independent_columns(x: Floats, *, intercept: bool, rounding: float = ROUNDING) -> list[int]:
    """Those that are no linear function of earlier ones."""

    def are_dependent(columns: list[int]) -> bool:
        design = Design(x[:, columns], intercept=intercept, response=False, rounding=rounding)
        return design.rank() < len(columns) + intercept

    chosen = [d for d in range(x.shape[1]) if (x[:, d] != intercept * x[0, d]).any()]
    while chosen and are_dependent(chosen):
        del chosen[
            bisect.bisect_left(range(len(chosen)), True, key=lambda last: are_dependent(chosen[: last + 1]))
        ]
    return chosen
