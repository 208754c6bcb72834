"""Weighted least squares: the Gram matrix, its factors, and each row's residual or distance."""

import math

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.elimination import Table, back_substitute, eliminate
from robfw_builtin.numerics.compiled import helper, kernel, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, if_less, load, store, summed

_BLOCK = 16 * WIDTH  # rows whose columns stay in the fastest cache together
_LEAST_SQUARES = 1e-200  # well above underflow
_LEAST_DISTANCE = 1e-12  # squared; a smaller one is lost in the rounding of a leverage


@vectorised
def _accumulate(columns: Floats, weights: Floats, gram: Floats) -> None:
    """The lower triangle of the Gram matrix, two entries at a time."""
    width, length = columns.shape
    for j in range(width):
        for k in range(width):
            gram[j, k] = 0.0
    for first in range(0, length, _BLOCK):
        for j in range(width):
            for k in range(0, j + 1, 2):
                beside = min(k + 1, j)
                one, other = filled(0.0), filled(0.0)
                for i in range(first, min(first + _BLOCK, length), WIDTH):
                    weighted = load(weights, i, WIDTH) * load(columns, j * length + i, WIDTH)
                    one += weighted * load(columns, k * length + i, WIDTH)
                    other += weighted * load(columns, beside * length + i, WIDTH)
                gram[j, k] += summed(one)
                gram[j, beside] += summed(other) if beside > k else 0.0


@vectorised
def _factor(gram: Floats, inverse: Floats, squares: Floats, least_share: float) -> bool:
    """Make inverse @ gram @ inverse.T the diagonal `squares`. Returns whether few digits were lost."""
    is_accurate = True
    for j in range(len(gram)):
        left = gram[j, j]
        for k in range(len(gram)):
            inverse[j, k] = 1.0 if k == j else 0.0
        for k in range(j):
            if squares[k] > 0:
                product = 0.0
                for e in range(k + 1):
                    product += inverse[k, e] * gram[j, e]
                coefficient = product / squares[k]
                left -= coefficient * product
                for e in range(k + 1):
                    inverse[j, e] -= coefficient * inverse[k, e]
        squares[j] = max(left, 0.0)
        is_accurate &= left > max(least_share * gram[j, j], _LEAST_SQUARES)
    return is_accurate


@vectorised
def _write_costs(table: Table, columns: Floats, total: float) -> None:
    """Squared residuals, or with no response squared Mahalanobis distances from the leverages."""
    width, length = columns.shape
    inverse, squares, has_response = table.inverse, table.squares, table.carriers < width
    for i in range(0, length, WIDTH):
        cost = filled(0.0 if has_response else -1.0)
        for j in range(width - 1 if has_response else 0, width):
            left = load(columns, j * length + i, WIDTH)
            for k in range(j):
                left += load(columns, k * length + i, WIDTH) * inverse[j, k]
            cost += left * left * (1.0 if has_response else total / max(squares[j], _LEAST_SQUARES))
        least = 0.0 if has_response else _LEAST_DISTANCE
        store(table.costs, i, WIDTH, if_less(cost, least, least, cost))


@helper
def fit_weighted(table: Table, weights: Floats, total: float, completing: bool) -> tuple[float, bool]:
    """Fit the rows, whose weights sum to `total`, and write their costs.

    Returns the logarithm of the costs' unit, which with no response is the covariance's determinant, and
    whether the basis had to be changed.
    """
    width, log_unit, columns, is_changed = len(table.columns), 0.0, table.columns, False
    while True:
        _accumulate(columns, weights, table.gram)
        if _factor(table.gram, table.inverse, table.squares, table.least_share) or is_changed:
            break
        log_unit, columns, is_changed = 2 * eliminate(table, weights, completing), table.changed, True
    _write_costs(table, columns, total)
    if table.carriers < width:
        return 2 * math.log(abs(table.pivots[-1, -1])) if is_changed else 0.0, is_changed
    for j in range(width):
        log_unit += math.log(table.squares[j] / total)
    return log_unit, is_changed


@kernel
def solve(
    table: Table, weights: Floats, total: float, completing: bool, coefficients: Floats
) -> tuple[float, bool]:
    """`fit_weighted`, with the coefficients of any response. A dependent carrier gets 0."""
    log_unit, is_changed = fit_weighted(table, weights, total, completing)
    for j in range(len(coefficients)):
        coefficients[j] = -table.inverse[-1, j] * (table.pivots[-1, -1] if is_changed else 1.0)
        table.plane[2, j] = abs(coefficients[j])
    if is_changed and len(coefficients):
        back_substitute(table, coefficients, table.plane[2])
        for j in range(len(coefficients)):
            coefficients[j] += table.plane[0, j]
    return log_unit, is_changed
