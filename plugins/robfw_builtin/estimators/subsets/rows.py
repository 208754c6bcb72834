"""A sample made ready for the kernels, and its weighted fits in the data's own units."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.losses import Flags
from robfw_builtin.estimators.subsets.elimination import Table
from robfw_builtin.estimators.subsets.squares import solve
from robfw_builtin.numerics.lanes import WIDTH

_PROBES = 128  # rows from which a column's spread is judged; its order of magnitude is enough
_WIDEST = 1e140  # in spreads, so that sums of squares stay in range
_GRAIN = 1 / 16  # a datum is rounded once, and an entry in elimination many times
_CACHE_LINE = 8  # numbers


class Hyperplane(NamedTuple):
    intercept: float
    slopes: Floats
    sizes: Floats  # the absolute residuals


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
        self.table = _table(n, width - response, columns, grain)

    def part(self, indices: Ints) -> Table:
        columns = _aligned(len(self.table.columns), len(indices))
        columns[:, : len(indices)] = self.table.columns[:, indices]
        return _table(len(indices), self.table.carriers, columns, self.table.grain)

    def regression(self, weights: Floats | Flags) -> Hyperplane:
        """Weighted least squares. A row that lies on it to within rounding has the residual 0."""
        coefficients = np.zeros(self.table.carriers)
        unit = math.exp(self._solve(weights, True, coefficients) / 2) * self.spreads[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = coefficients[int(self.intercept) :] * (self.spreads[-1] / self.spreads[:-1])
            height = self.origin[-1] - slopes @ self.origin[:-1] + coefficients[0] * self.spreads[-1]
            sizes = np.sqrt(self.table.costs[: self.table.rows]) * unit
        return Hyperplane(height if self.intercept else 0.0, slopes, sizes)

    def distances(self, weights: Floats | Flags) -> tuple[Floats, float]:
        """Mahalanobis distances under the weighted mean and covariance, and the log of its determinant."""
        log_determinant = self._solve(weights, False, np.zeros(0)) + 2 * np.log(self.spreads).sum()
        return np.sqrt(self.table.costs[: self.table.rows]), float(log_determinant)

    def spanned_by(self, weights: Floats | Flags) -> Ints:
        """The rows in the flat of the weighted ones, which must be collinear."""
        self.distances(weights)
        beyond = self.table.changed[self.table.squares == 0, : self.table.rows]
        return np.flatnonzero(~beyond.any(axis=0))

    def rank(self) -> int:
        """Of the carriers, with the column of ones."""
        self._solve(np.ones(self.table.rows), False, np.zeros(0))
        return int(np.count_nonzero(self.table.squares[: self.table.carriers]))

    def _solve(self, weights: Floats | Flags, completing: bool, coefficients: Floats) -> float:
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


def blank_weights(table: Table, count: int) -> Floats:
    return _aligned(count, table.rows)


def _spread(column: Floats, largest: float) -> float:
    """A power of 2 near the size of the smaller entries. Ties count once, so no point mass can set it."""
    sizes = np.sort(np.abs(column[:: -(-len(column) // _PROBES)]))
    distinct = sizes[1:][sizes[1:] > sizes[:-1]]
    typical = distinct[len(distinct) // 4] if len(distinct) else largest
    return math.ldexp(1.0, math.frexp(max(typical, largest / _WIDEST, 1e-300))[1])


def _aligned(count: int, rows: int) -> Floats:
    """Arrays of zeros for so many rows, each of which fills whole lanes and begins on a cache line."""
    size = count * (rows + -rows % WIDTH)
    room = np.zeros(size + _CACHE_LINE)
    skipped = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[skipped : skipped + size].reshape(count, -1)


def _table(rows: int, carriers: int, columns: Floats, grain: Floats) -> Table:
    width = len(columns)
    room, (pivots, gram, inverse) = _aligned(2 * width + 1, rows), np.zeros((3, width, width))
    return Table(
        rows=rows,
        carriers=carriers,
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
