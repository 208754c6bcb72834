"""A sample in the kernels' units, and its weighted fits in the data's own."""

import bisect
import copy
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets.least_squares import solve
from robfw_builtin.estimators.classical.subsets.workspace import (
    make_workspace,
    padded,
    workspace_like,
    zero_weights,
)

ROUNDING = 64 * np.finfo(np.float64).eps
"""What elimination may leave of a cancellation, as a share of the terms."""

LOOSE_ROUNDING = 16 * ROUNDING
"""For the rows of an exact fit. If half of them pass the first test only just, the rest still pass this."""

_MIN_PIVOT_RATIO = 1e-6  # the normal equations may lose six digits, which leaves a fit ten
_PROBES = 128  # rows from which a column's unit is chosen; its order of magnitude is enough
_MAX_ENTRY = 1e140  # in those units, so that sums of squares stay in range
_MIN_UNIT = 1e-300  # its reciprocal must be finite
_ORIGIN_SHARE = 1 / 16  # a datum is rounded once, whereas ROUNDING allows for many operations
_GROSS = 1000.0  # an entry over its column's median size: far beyond any tail, and well short of rounding
_PROBE_MARGIN = 8.0  # the factor by which the probes' median may be off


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

    Each is centred on its entry nearest to 0 and divided by a power of 2. Neither costs any row a digit, as
    a mean or a median could. But where that entry is a gross outlier, as a code for "missing" among dates
    is, the centre is the median.
    """

    def __init__(self, x: Floats, *, intercept: bool, response: bool, rounding: float = ROUNDING) -> None:
        n, p = x.shape
        self.intercept, columns = intercept, padded(p + intercept, n)
        columns[0, :n] = 1.0
        own = columns[int(intercept) :, :n]
        own[:] = x.T
        self.origin, largest = np.zeros(p), np.empty(p)
        for d, column in enumerate(own):
            sizes = np.abs(column)
            largest[d], self.origin[d] = sizes.max(), column[sizes.argmin()] * intercept
            column -= self.origin[d]
        probes = np.sort(np.abs(own[:, :: -(-n // _PROBES)]))
        for d in np.flatnonzero(_are_far_from_0(probes) & intercept).tolist():
            self.origin[d] = np.partition(x[:, d], n // 2)[n // 2]
            own[d] = x[:, d] - self.origin[d]
            probes[d] = np.sort(np.abs(own[d, :: -(-n // _PROBES)]))
        self.units, self.has_ties = _units(probes, largest), bool((probes[:, 1:] == probes[:, :-1]).any())
        self.gross = np.zeros(n, dtype=bool)  # the rows with an entry that is orders beyond most
        for d in np.flatnonzero(largest > _GROSS / _PROBE_MARGIN * _median_sizes(probes)).tolist():
            self.gross |= np.abs(own[d]) > _GROSS * _median_sizes(np.sort(np.abs(own[[d]])))
        own *= 1 / self.units[:, None]
        origin_sizes = np.append([0.0] * intercept, _ORIGIN_SHARE * np.abs(self.origin) / self.units)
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
        unit = math.exp(self._solve(weights, True, coefficients)[0] / 2) * self.units[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = coefficients[int(self.intercept) :] * (self.units[-1] / self.units[:-1])
            height = self.origin[-1] - slopes @ self.origin[:-1] + coefficients[0] * self.units[-1]
            abs_residuals = np.sqrt(self.work.costs[: self.work.n]) * unit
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
            means = self.work.gram / self.work.gram[0, 0]
            center, products = means[1:, 0], np.tril(means[1:, 1:]) + np.tril(means[1:, 1:], -1).T
            scatter = (products - np.outer(center, center)) * np.outer(self.units, self.units)
            moments = self.origin + center * self.units, scatter
        return Ellipsoid(distances, log_unit + 2 * float(np.log(self.units).sum()), moments)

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
        self._solve(np.ones(self.work.n), False, np.zeros(0))
        return int(np.count_nonzero(self.work.diagonal[: self.work.carriers]))

    def _solve(self, weights: Floats | Flags, completing: bool, coefficients: Floats) -> tuple[float, bool]:
        all_weights = self._padded(weights)
        return solve(self.work, all_weights, float(all_weights.sum()), completing, coefficients)

    def _padded(self, weights: Floats | Flags) -> Floats:
        all_weights: Floats = zero_weights(self.work, 1)[0]
        all_weights[: len(weights)] = weights
        return all_weights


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


def _are_far_from_0(sizes: Floats) -> Flags:
    """For each list of sorted sizes, whether over half of them differ by little but do not all tie."""
    half = sizes.shape[1] // 2
    lows = sizes[:, : sizes.shape[1] - half]
    widths = sizes[:, half:] - lows
    return np.asarray((_GROSS * widths < lows).any(axis=1) & widths.all(axis=1))


def _median_sizes(sizes: Floats) -> Floats:
    """For each list of sorted sizes, the median of those that are not 0, if any."""
    middles = ((sizes == 0).sum(axis=1) + sizes.shape[1] - 1) // 2
    return np.asarray(sizes[np.arange(len(sizes)), middles])


def _units(sizes: Floats, largest: Floats) -> Floats:
    """For each list of sorted sizes, a power of 2 near the lower quartile of the distinct ones but the least.

    Ties count once, so that no point mass can set it.
    """
    ranks = np.zeros(sizes.shape, dtype=np.int64)
    np.cumsum(sizes[:, 1:] > sizes[:, :-1], axis=1, out=ranks[:, 1:])
    quartiles = sizes[np.arange(len(sizes)), (ranks > ranks[:, -1:] // 4).argmax(axis=1)]
    typical = np.where(ranks[:, -1] > 0, quartiles, largest)
    return np.asarray(np.ldexp(1.0, np.frexp(np.maximum(typical, largest / _MAX_ENTRY) + _MIN_UNIT)[1]))
