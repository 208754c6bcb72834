"""A sample made ready for the kernels, and its weighted fits in the data's own units."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets.elimination import Table
from robfw_builtin.estimators.classical.subsets.squares import solve
from robfw_builtin.numerics.lanes import WIDTH

ROUGH_SHARE = 1e-10
"""Where fits only guide the search, ten digits may cancel before the basis is changed."""

ROUNDING = 64 * np.finfo(np.float64).eps
"""What elimination may leave of a cancellation, as a share of the terms."""

LOOSE_ROUNDING = 16 * ROUNDING
"""For the rows of an exact fit. If half of them pass the first test only just, the rest still pass this."""

_FINE_SHARE = 1e-6
_PROBES = 128  # rows from which a column's spread is judged; its order of magnitude is enough
_GROSS = 1000.0  # an entry over the median size of its column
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


class Basis(NamedTuple):
    """Rows that determine a hyperplane, and every row in terms of them."""

    coordinates: Floats  # [basis row, row]
    offsets: Floats  # from the hyperplane, and 0 for a row that is on it to within rounding


class Rows:
    """The columns of x, after one of ones if there is an `intercept`. The last may be a `response`."""

    def __init__(self, x: Floats, *, intercept: bool, response: bool, rounding: float = ROUNDING) -> None:
        n, p = x.shape
        self.intercept, width = intercept, p + intercept
        columns = _aligned(width, n)
        columns[0, :n] = 1.0
        own = columns[int(intercept) :, :n]
        own[:] = x.T
        self.origin, self.spreads = np.zeros(p), np.ones(p)
        self.gross = np.zeros(n, dtype=bool)  # the rows with an entry that is orders beyond most
        for d, column in enumerate(own):
            sizes = np.abs(column)
            if intercept:  # of all origins, the entry nearest to 0 is the one that costs no row a digit
                self.origin[d] = column[sizes.argmin()]
                column -= self.origin[d]
            probes, largest = np.sort(np.abs(column[:: -(-n // _PROBES)])), sizes.max()
            self.spreads[d] = _spread(probes, largest)
            if largest > _GROSS / 8 * _middle_size(probes):  # with a margin for the probes' error
                self.gross |= np.abs(column) > _GROSS * _middle_size(np.sort(np.abs(column)))
            column *= 1 / self.spreads[d]
        grain = np.append([0.0] * intercept, _GRAIN * np.abs(self.origin) / self.spreads)
        self.table = _table(n, width - response, _FINE_SHARE, rounding, columns, grain)

    def regression(self, weights: Floats | Flags) -> Hyperplane:
        """Weighted least squares. A row that lies on it to within rounding has the residual 0."""
        coefficients = np.zeros(self.table.carriers)
        unit = math.exp(self._solve(weights, True, coefficients)[0] / 2) * self.spreads[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = coefficients[int(self.intercept) :] * (self.spreads[-1] / self.spreads[:-1])
            height = self.origin[-1] - slopes @ self.origin[:-1] + coefficients[0] * self.spreads[-1]
            sizes = np.sqrt(self.table.costs[: self.table.rows]) * unit
        return Hyperplane(height if self.intercept else 0.0, slopes, sizes)

    def exact_regression(self, on_it: Flags) -> Hyperplane:
        """The hyperplane that is known to hold these rows and no others."""
        plane = self.regression(on_it)
        return plane._replace(sizes=np.where(on_it, 0.0, np.maximum(plane.sizes, math.ulp(0.0))))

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

    def is_nearly_singular(self, weights: Floats | Flags) -> bool:
        """Whether the weighted rows are so near to a hyperplane that their Gram matrix loses digits."""
        return self._solve(weights, False, np.zeros(0))[1]

    def basis(self, weights: Floats | Flags) -> Basis:
        """Heavy rows come first. With a response, the hyperplane is a function of the carriers."""
        table = self.table._replace(least_share=math.inf, rounding=LOOSE_ROUNDING)
        padded = self._padded(weights)
        solve(table, padded, float(padded.sum()), True, np.zeros(0))
        found, last = table.basis[:-1] >= 0, table.order[-1]
        triangle = table.changed[table.order[:-1][found], : table.rows]
        offsets = table.changed[last, : table.rows] * table.pivots[-1, last]
        # A layer that cancels leaves no size behind. So add the row's own, and a small one for an entry of 0.
        sizes = np.abs(table.columns[last, : table.rows]) + table.grain[last]
        fitted = sizes[padded[: table.rows] > 0]
        sizes += min(np.partition(fitted, len(fitted) // 4)[len(fitted) // 4], 1.0)
        offsets[np.abs(offsets) <= LOOSE_ROUNDING * sizes] = 0.0
        return Basis(np.linalg.inv(triangle[:, table.basis[:-1][found]]) @ triangle, offsets)

    def rank(self) -> int:
        """Of the carriers, with the column of ones."""
        self._solve(np.ones(self.table.rows), False, np.zeros(0))
        return int(np.count_nonzero(self.table.squares[: self.table.carriers]))

    def _solve(self, weights: Floats | Flags, completing: bool, coefficients: Floats) -> tuple[float, bool]:
        padded = self._padded(weights)
        return solve(self.table, padded, float(padded.sum()), completing, coefficients)

    def _padded(self, weights: Floats | Flags) -> Floats:
        padded: Floats = blank_weights(self.table, 1)[0]
        padded[: len(weights)] = weights
        return padded


def independent_columns(x: Floats, *, intercept: bool, rounding: float = ROUNDING) -> list[int]:
    """Those that are no linear function of earlier ones."""

    def are_dependent(columns: list[int]) -> bool:
        rows = Rows(x[:, columns], intercept=intercept, response=False, rounding=rounding)
        return rows.rank() < len(columns) + intercept

    chosen = [d for d in range(x.shape[1]) if (x[:, d] != intercept * x[0, d]).any()]
    while chosen and are_dependent(chosen):
        del chosen[
            bisect.bisect_left(range(len(chosen)), True, key=lambda last: are_dependent(chosen[: last + 1]))
        ]
    return chosen


def table_of(columns: Floats, like: Table) -> Table:
    width, rows = columns.shape
    padded = _aligned(width, rows)
    padded[:, :rows] = columns
    return _table(rows, like.carriers, ROUGH_SHARE, like.rounding, padded, like.grain)


def whitening(table: Table, weights: Floats) -> tuple[Floats, Floats]:
    """Fit the rows. Under the product of the two results, their weighted mean product is the identity."""
    total = float(weights.sum())
    is_changed = solve(table, weights, total, False, np.zeros(0))[1]
    factors = np.sqrt(total / np.where(table.squares > 0, table.squares, np.inf))
    return factors[:, None] * table.inverse, table.changed if is_changed else table.columns


def blank_weights(table: Table, count: int) -> Floats:
    return _aligned(count, table.rows)


def _middle_size(sizes: Floats) -> float:
    """Of these sorted sizes, the median of those that are not 0, if any."""
    return float(sizes[(np.searchsorted(sizes, 0.0, side="right") + len(sizes) - 1) // 2])


def _spread(sizes: Floats, largest: float) -> float:
    """A power of 2 near the smaller of these sorted sizes. Ties count once, so no point mass can set it."""
    distinct = sizes[1:][sizes[1:] > sizes[:-1]]
    typical = distinct[len(distinct) // 4] if len(distinct) else largest
    return math.ldexp(1.0, math.frexp(max(typical, largest / _WIDEST, 1e-300))[1])


def _aligned(count: int, rows: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Arrays for so many rows, each of which fills whole lanes and begins on a cache line."""
    size = count * (rows + -rows % WIDTH)
    room = make(size + _CACHE_LINE)
    skipped = -room.ctypes.data // room.itemsize % _CACHE_LINE
    return room[skipped : skipped + size].reshape(count, -1)


def _table(
    rows: int, carriers: int, least_share: float, rounding: float, columns: Floats, grain: Floats
) -> Table:
    width = len(columns)
    room, (pivots, gram, inverse) = _aligned(2 * width + 3, rows, np.empty), np.zeros((3, width, width))
    return Table(
        rows=rows,
        carriers=carriers,
        least_share=least_share,
        rounding=rounding,
        columns=columns,
        grain=grain,
        costs=room[-1],
        changed=room[:width],
        sizes=room[width:-3],
        layer=room[-3:-1],
        pivots=pivots,
        basis=np.arange(width),
        order=np.arange(width),
        plane=np.zeros((3, width)),
        gram=gram,
        inverse=inverse,
        squares=np.zeros(width),
    )
