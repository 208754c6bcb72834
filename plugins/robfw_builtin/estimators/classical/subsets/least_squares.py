"""Weighted least squares by the normal equations, with each row's cost.

1. Form G = Z' W Z.
2. Factor it as G = L D L', keeping the inverse of L. Row j of that takes from column j its regression on the
   earlier columns, and D_j is the sum of squares that is left.
3. A row's squared residual is the square of the last entry of inv(L) z. With no response, its squared
   Mahalanobis distance is sum(w) z' inv(G) z - 1.

If step 2 loses too many digits, Z is first replaced by its coordinates from `elimination`.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.elimination import back_substitute, eliminate
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, kernel, reduction, vectorised
from robfw_builtin.numerics.lanes import (
    NARROW,
    WIDTH,
    filled,
    first_lane,
    get,
    if_less,
    load,
    narrow,
    put,
    store,
    summed,
    with_sign,
)

_BLOCK = 60  # runs of rows whose columns stay in the fastest cache together. Each is a bit of one integer.
_MIN_SPARSE_WIDTH = 16  # with fewer columns, looking for zeros costs more than it saves
_MIN_PIVOT = 1e-200  # well above underflow
_MIN_DISTANCE = 1e-12  # squared; a smaller one is lost in the rounding of a leverage


@vectorised
def _accumulate(columns: Floats, weights: Floats, gram: Floats, products: Floats) -> None:
    """The lower triangle of the Gram matrix, four entries at a time. Runs of eight zeros are skipped."""
    width, runs = len(columns), columns.shape[1] // NARROW
    for j in range(width):
        for k in range(width):
            gram[j, k] = 0.0
    for first in range(0, runs, _BLOCK):
        for j in range(width):
            nonzero = 0  # a bit for each run
            for run in range(min(_BLOCK, runs - first)):
                product = get(weights, first + run) * get(columns, j * runs + first + run)
                put(products, run, product)
                nonzero |= int(width < _MIN_SPARSE_WIDTH or summed(with_sign(product, 1.0)) != 0) << run
            for k in range(0, j + 1, 4):
                a = b = c = d = narrow(0.0)
                second, third, fourth, left = min(k + 1, j), min(k + 2, j), min(k + 3, j), nonzero
                while left:
                    run, left = first_lane(left), left & (left - 1)
                    product = get(products, run)
                    a += product * get(columns, k * runs + first + run)
                    b += product * get(columns, second * runs + first + run)
                    c += product * get(columns, third * runs + first + run)
                    d += product * get(columns, fourth * runs + first + run)
                gram[j, k] += summed(a)
                gram[j, second] += summed(b) if second > k else 0.0
                gram[j, third] += summed(c) if third > second else 0.0
                gram[j, fourth] += summed(d) if fourth > third else 0.0


@reduction
def _factor(gram: Floats, inverse: Floats, diagonal: Floats, min_pivot_ratio: float) -> bool:
    """Make inverse @ gram @ inverse.T the diagonal `diagonal`. Returns whether few digits were lost."""
    is_accurate = True
    for j in range(len(gram)):
        left = gram[j, j]
        for k in range(len(gram)):
            inverse[j, k] = 1.0 if k == j else 0.0
        for k in range(j):
            if diagonal[k] > 0:
                product = 0.0
                for e in range(k + 1):
                    product += inverse[k, e] * gram[j, e]
                coefficient = product / diagonal[k]
                left -= coefficient * product
                for e in range(k + 1):
                    inverse[j, e] -= coefficient * inverse[k, e]
        diagonal[j] = max(left, 0.0)
        is_accurate &= left > max(min_pivot_ratio * gram[j, j], _MIN_PIVOT)
    return is_accurate


@vectorised
def _write_costs(work: Workspace, columns: Floats, total: float) -> None:
    """Squared residuals, or with no response squared Mahalanobis distances from the leverages."""
    width, length = columns.shape
    inverse, diagonal, has_response = work.inverse, work.diagonal, work.carriers < width
    for i in range(0, length, WIDTH):
        cost = filled(0.0 if has_response else -1.0)
        for j in range(width - 1 if has_response else 0, width):
            left = load(columns, j * length + i, WIDTH)
            for k in range(j):
                left += load(columns, k * length + i, WIDTH) * inverse[j, k]
            cost += left * left * (1.0 if has_response else total / max(diagonal[j], _MIN_PIVOT))
        least = 0.0 if has_response else _MIN_DISTANCE
        store(work.costs, i, WIDTH, if_less(cost, least, least, cost))


@helper
def fit_weighted(work: Workspace, weights: Floats, total: float, completing: bool) -> tuple[float, bool]:
    """Fit the rows, whose weights sum to `total`, and write their costs.

    Returns a logarithm, and whether elimination was needed. For a regression it is that of the factor that
    turns the costs into squared residuals, and with no response that of the covariance's determinant.
    """
    width, log_unit, columns, is_reduced = len(work.columns), 0.0, work.columns, False
    while True:
        _accumulate(columns, weights, work.gram, work.costs)
        if _factor(work.gram, work.inverse, work.diagonal, work.min_pivot_ratio) or is_reduced:
            break
        log_unit = 2 * eliminate(work, weights, bool(completing))  # not compiled anew for a caller's constant
        columns, is_reduced = work.reduced, True
    _write_costs(work, columns, total)
    if work.carriers < width:
        return 2 * math.log(abs(work.pivots[-1, -1])) if is_reduced else 0.0, is_reduced
    for j in range(width):
        log_unit += math.log(work.diagonal[j] / total)
    return log_unit, is_reduced


@kernel
def solve(
    work: Workspace, weights: Floats, total: float, completing: bool, coefficients: Floats
) -> tuple[float, bool]:
    """`fit_weighted`, with the coefficients of any response. A dependent carrier gets 0."""
    log_unit, is_reduced = fit_weighted(work, weights, total, completing)
    for j in range(len(coefficients)):
        coefficients[j] = -work.inverse[-1, j] * (work.pivots[-1, -1] if is_reduced else 1.0)
        work.plane[2, j] = abs(coefficients[j])
    if is_reduced and len(coefficients):
        back_substitute(work, coefficients, work.plane[2])
        for j in range(len(coefficients)):
            coefficients[j] += work.plane[0, j]
    return log_unit, is_reduced
