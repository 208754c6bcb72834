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
from robfw_builtin.numerics.compiled import helper, kernel, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, if_less, load, store, summed

_BLOCK = 16 * WIDTH  # rows whose columns stay in the fastest cache together
_MIN_PIVOT = 1e-200  # well above underflow
_MIN_DISTANCE = 1e-12  # squared; a smaller one is lost in the rounding of a leverage


@vectorised
def _accumulate(columns: Floats, weights: Floats, gram: Floats) -> None:
    """The lower triangle of the Gram matrix, two entries at a time."""
    width, length = columns.shape
    gram[:] = 0.0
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
        _accumulate(columns, weights, work.gram)
        if _factor(work.gram, work.inverse, work.diagonal, work.min_pivot_ratio) or is_reduced:
            break
        log_unit, columns, is_reduced = 2 * eliminate(work, weights, completing), work.reduced, True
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
