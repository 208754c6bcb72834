"""A sample made ready for the kernels, and its weighted fits in the data's own units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.losses import Flags
from robfw_builtin.estimators.subsets.elimination import Table
from robfw_builtin.estimators.subsets.squares import solve
from robfw_builtin.numerics.lanes import WIDTH

ROUGH_SHARE = 1e-10
"""Where fits only guide the search, ten digits may cancel before the basis is changed."""

_FINE_SHARE = 1e-6
_PROBES = 128  # rows from which a column's spread is judged; its order of magnitude is enough
_WIDEST = 1e140  # in spreads, so that sums of squares stay in range
_GRAIN = 1 / 16  # a datum is rounded once, and an entry in elimination many times
_CACHE_LINE = 8  # numbers


class Hyperplane(NamedTuple):
    intercept: float
    slopes: Floats
    sizes: Floats  # the absolute residuals


class Ellipsoid(NamedTuple):
    distances: Floats
    log_determinant: float
    moments: tuple[Floats, Floats] | None  # the mean and covariance, if the Gram matrix gives them accurately


class Rows:
    """The columns of x, after one of ones if there is an `intercept`. The last may be a `response`."""

    def __init__(self, x: Floats, *, intercept: bool, response: bool) -> None:
        n, p = x.shape
        self.intercept, width = intercept, p + intercept
        columns = _aligned(width, n)
        columns[0, :n] = 1.0
        own = columns[int(intercept) :, :n]
        own[:] = x.T
        self.origin, self.spreads = np.zeros(p), np.ones(p)
        for d, column in enumerate(own):
            sizes = np.abs(column)
            if intercept:  # of all origins, the entry nearest to 0 is the one that costs no row a digit
                self.origin[d] = column[sizes.argmin()]
                column -= self.origin[d]
            self.spreads[d] = _spread(column, sizes.max())
            column *= 1 / self.spreads[d]
        grain = np.append([0.0] * intercept, _GRAIN * np.abs(self.origin) / self.spreads)
        self.table = _table(n, width - response, _FINE_SHARE, columns, grain)

    def regression(self, weights: Floats | Flags) -> Hyperplane:
        """Weighted least squares. A row that lies on it to within rounding has the residual 0."""
        coefficients = np.zeros(self.table.carriers)
        unit = math.exp(self._solve(weights, True, coefficients)[0] / 2) * self.spreads[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = coefficients[int(self.intercept) :] * (self.spreads[-1] / self.spreads[:-1])
            height = self.origin[-1] - slopes @ self.origin[:-1] + coefficients[0] * self.spreads[-1]
            sizes = np.sqrt(self.table.costs[: self.table.rows]) * unit
        return Hyperplane(height if self.intercept else 0.0, slopes, sizes)

    def ellipsoid(self, weights: Floats | Flags) -> Ellipsoid:
        """Of the weighted mean and covariance."""
        log_unit, is_changed = self._solve(weights, False, np.zeros(0))
        distances, moments = np.sqrt(self.table.costs[: self.table.rows]), None
        if not is_changed:
            means = self.table.gram / self.table.gram[0, 0]
            center, products = means[1:, 0], np.tril(means[1:, 1:]) + np.tril(means[1:, 1:], -1).T
            scatter = (products - np.outer(center, center)) * np.outer(self.spreads, self.spreads)
            moments = self.origin + center * self.spreads, scatter
        return Ellipsoid(distances, log_unit + 2 * float(np.log(self.spreads).sum()), moments)

    def spanned_by(self, weights: Floats | Flags) -> Ints | None:
        """The rows in the flat of the weighted ones, or None if that is the whole space."""
        if self.ellipsoid(weights).log_determinant > -math.inf:
            return None
        beyond = self.table.changed[self.table.squares == 0, : self.table.rows]
        return np.flatnonzero(~beyond.any(axis=0))

    def rank(self) -> int:
        """Of the carriers, with the column of ones."""
        self._solve(np.ones(self.table.rows), False, np.zeros(0))
        return int(np.count_nonzero(self.table.squares[: self.table.carriers]))

    def _solve(self, weights: Floats | Flags, completing: bool, coefficients: Floats) -> tuple[float, bool]:
        padded = blank_weights(self.table, 1)[0]
        padded[: len(weights)] = weights
        return solve(self.table, padded, float(padded.sum()), completing, coefficients)


def independent_columns(x: Floats, *, intercept: bool) -> list[int]:
    """Those that are no linear function of earlier ones."""
    chosen: list[int] = []
    for d in range(x.shape[1]):
        if Rows(x[:, [*chosen, d]], intercept=intercept, response=False).rank() > len(chosen) + intercept:
            chosen.append(d)
    return chosen


def table_of(columns: Floats, like: Table) -> Table:
    width, rows = columns.shape
    padded = _aligned(width, rows)
    padded[:, :rows] = columns
    return _table(rows, like.carriers, ROUGH_SHARE, padded, like.grain)


def whitening(table: Table, weights: Floats) -> tuple[Floats, Floats]:
    """Fit the rows. Under the product of the two results, their weighted mean product is the identity."""
    total = float(weights.sum())
    is_changed = solve(table, weights, total, False, np.zeros(0))[1]
    factors = np.sqrt(total / np.where(table.squares > 0, table.squares, np.inf))
    return factors[:, None] * table.inverse, table.changed if is_changed else table.columns


def blank_weights(table: Table, count: int) -> Floats:
    return _aligned(count, table.rows)


def _spread(column: Floats, largest: float) -> float:
    """A power of 2 near the size of the smaller entries. Ties count once, so no point mass can set it."""
    sizes = np.sort(np.abs(column[:: -(-len(column) // _PROBES)]))
    distinct = sizes[1:][sizes[1:] > sizes[:-1]]
    typical = distinct[len(distinct) // 4] if len(distinct) else largest
    return math.ldexp(1.0, math.frexp(max(typical, largest / _WIDEST, 1e-300))[1])


def _aligned(count: int, rows: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Arrays for so many rows, each of which fills whole lanes and begins on a cache line."""
    size = count * (rows + -rows % WIDTH)
    room = make(size + _CACHE_LINE)
    skipped = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[skipped : skipped + size].reshape(count, -1)


def _table(rows: int, carriers: int, least_share: float, columns: Floats, grain: Floats) -> Table:
    width = len(columns)
    room, (pivots, gram, inverse) = _aligned(2 * width + 1, rows, np.empty), np.zeros((3, width, width))
    return Table(
        rows=rows,
        carriers=carriers,
        least_share=least_share,
        columns=columns,
        grain=grain,
        costs=room[-1],
        changed=room[:width],
        sizes=room[width:-1],
        pivots=pivots,
        order=np.arange(width),
        gram=gram,
        inverse=inverse,
        squares=np.zeros(width),
    )
