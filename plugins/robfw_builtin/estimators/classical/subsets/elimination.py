"""Gaussian elimination with complete pivoting, under which least squares stays exact beside rows of any size.

It writes the carriers as X = L U. The rows of U are the pivot rows, or *basis*, and L holds every row's
coordinates in that basis. Least squares is then solved in L, which is well conditioned (Peters and Wilkinson
1970). A far row becomes a pivot, and its copies cancel exactly, which they would not under rotations.

We depart from the textbook in two ways.

1. Each entry carries the magnitude of the largest term that it came from. A difference that is within the
   rounding of that is set to 0, so that ranks and exact fits are found.
2. The response is eliminated in layers of like magnitude, whose residuals are then summed. Where a dummy
   lets the hyperplane pass through a far response, that would otherwise be added to the other responses and
   taken off again, and their digits would be gone.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, inlined, vectorised

_LAYER_DEPTH = 2.0**-20  # the least basis response of a layer over its greatest, which costs six digits
_MAX_COORDINATE = 1e150  # a coordinate is cut off here, so that no product overflows


@vectorised
def _subtract(work: Workspace, step: int, column: Floats, sizes: Floats) -> None:
    """Make a column 0 in this step's row. What is left of a cancellation becomes exactly 0."""
    taken, taken_sizes = work.reduced[work.order[step]], work.magnitudes[work.order[step]]
    ratio, ratio_size, rounding = column[work.basis[step]], sizes[work.basis[step]], work.rounding
    if ratio == 0:
        return
    for i in range(len(column)):
        size = max(sizes[i], taken_sizes[i] * abs(ratio), abs(taken[i]) * ratio_size)
        left = column[i] - taken[i] * ratio
        is_real = abs(left) > rounding * size
        column[i] = left if is_real else 0.0
        sizes[i] = size if is_real else 0.0


@vectorised
def _divide(column: Floats, sizes: Floats, pivot: float, pivot_size: float) -> None:
    for i in range(len(column)):
        column[i] = max(-_MAX_COORDINATE, min(_MAX_COORDINATE, column[i] / pivot))
        sizes[i] = min(_MAX_COORDINATE, max(sizes[i], abs(column[i]) * pivot_size) / abs(pivot))


@inlined
def to_bits(size: float) -> int:
    """Sizes sort as their bits do, and a maximum of integers vectorises."""
    return int(np.float64(size).view(np.int64))


@inlined
def from_bits(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@helper
def _largest(column: Floats, roots: Floats) -> float:
    """The greatest weighted entry."""
    greatest = 0
    for i in range(len(column)):
        greatest = max(greatest, to_bits(abs(column[i]) * roots[i]))
    return from_bits(greatest)


@helper
def _row_of(column: Floats, roots: Floats, greatest: float) -> int:
    for i in range(len(column)):
        if abs(column[i]) * roots[i] == greatest:
            return i
    return 0


@helper
def _row_outside(work: Workspace, step: int, last: int) -> tuple[int, int]:
    """The first row after `last` that the basis so far does not span, and the place of its largest entry."""
    for turn in range(work.n):
        row, greatest, place = (last + 1 + turn) % work.n, 0.0, -1
        for each in range(step, work.carriers):
            if abs(work.reduced[work.order[each], row]) > greatest:
                greatest, place = abs(work.reduced[work.order[each], row]), each
        if place >= 0:
            return row, place
    return 0, -1


@helper
def _is_mostly_zero(work: Workspace, j: int) -> bool:
    zeros = 0
    for i in range(work.n):
        zeros += work.reduced[j, i] == 0
    return 2 * zeros > work.n


@helper
def back_substitute(work: Workspace, coefficients: Floats, sizes: Floats) -> None:
    """Turn a hyperplane's heights over the pivot rows, each under its step's column, into coefficients."""
    for step in range(work.carriers - 1, -1, -1):
        j, pivot_row = work.order[step], work.pivots[step]
        left, size = coefficients[j], sizes[j]
        for later in work.order[step + 1 : work.carriers]:
            left -= pivot_row[later] * coefficients[later]
            size = max(size, abs(pivot_row[later]) * sizes[later])
        is_real = abs(left) > work.rounding * size
        coefficients[j] = left / pivot_row[j] if is_real else 0.0
        sizes[j] = size / abs(pivot_row[j]) if is_real else 0.0


@helper
def _greatest_basis_response(work: Workspace, limit: float) -> float:
    greatest = 0.0
    for step in range(work.carriers):
        size = abs(work.columns[-1, work.basis[step]]) if work.basis[step] >= 0 else 0.0
        greatest = max(greatest, size if size < limit else 0.0)
    return greatest


@helper
def _eliminate_response(work: Workspace) -> None:
    """Make it the residual from the hyperplane through the basis, one layer at a time from the farthest."""
    given, total, total_sizes = work.columns[-1], work.reduced[-1], work.magnitudes[-1]
    layer, sizes, origin_size, rounding = work.layer[0], work.layer[1], work.origin_sizes[-1], work.rounding
    heights, height_sizes = work.plane[1], work.plane[2]
    work.plane[0] = total[:] = total_sizes[:] = 0.0
    high = math.inf
    while high:
        low = _LAYER_DEPTH * _greatest_basis_response(work, high)
        low = low if _greatest_basis_response(work, low) else 0.0  # the last layer takes all that is left
        for i in range(len(given)):
            is_within = (low <= abs(given[i])) & (abs(given[i]) < high)
            layer[i] = given[i] if is_within else 0.0
            sizes[i] = abs(given[i]) + origin_size if is_within else 0.0
        for step in range(work.carriers):
            row, j = work.basis[step], work.order[step]
            heights[j], height_sizes[j] = (layer[row], sizes[row]) if row >= 0 else (0.0, 0.0)
            if row >= 0:
                _subtract(work, step, layer, sizes)
        back_substitute(work, heights, height_sizes)
        for j in range(work.carriers):
            work.plane[0, j] += heights[j]
        for i in range(len(given)):
            left, size = total[i] + layer[i], max(total_sizes[i], sizes[i])
            is_real = abs(left) > rounding * size
            total[i] = left if is_real else 0.0
            total_sizes[i] = size if is_real else 0.0
        high = low


@helper
def eliminate(work: Workspace, weights: Floats, completing: bool) -> float:
    """Write every row in a basis of weighted rows, and return the logarithm of that basis's volume.

    If the weighted rows are too few or collinear, `completing` gives further rows the weight 1. With no
    response it stops at a hyperplane that holds most rows, since that may be an exact fit. A response becomes
    its residual from the hyperplane through the basis, over the last pivot.
    """
    order, roots = work.order, work.costs
    for i in range(len(roots)):
        roots[i] = math.sqrt(weights[i])
    for j in range(work.carriers):
        order[j] = j
        given, column, sizes = work.columns[j], work.reduced[j], work.magnitudes[j]
        origin_size = work.origin_sizes[j]
        for i in range(len(roots)):
            column[i], sizes[i] = given[i], abs(given[i]) + origin_size

    log_volume, row = 0.0, int(np.int64(0))  # a plain 0 would have `_row_outside` compiled twice
    for step in range(work.carriers):
        greatest, place = 0.0, -1
        for each in range(step, work.carriers):
            size = _largest(work.reduced[order[each]], roots)
            if size > greatest:
                greatest, place = size, each
        if place >= 0:
            row = _row_of(work.reduced[order[place]], roots, greatest)
        elif completing and not (step == len(order) - 1 and _is_mostly_zero(work, order[step])):
            row, place = _row_outside(work, step, row)
            if place >= 0:
                weights[row] = roots[row] = 1.0
        work.basis[step] = row if place >= 0 else -1
        for j in range(work.carriers):
            work.pivots[step, j] = work.reduced[j, row] if place >= 0 else 0.0
        if place < 0:
            work.pivots[step, order[step]] = 1.0
            continue
        order[step], order[place] = order[place], order[step]
        column, sizes = work.reduced[order[step]], work.magnitudes[order[step]]
        pivot = work.pivots[step, order[step]]
        _divide(column, sizes, pivot, sizes[row])
        for later in range(step + 1, work.carriers):
            _subtract(work, step, work.reduced[order[later]], work.magnitudes[order[later]])
        log_volume += math.log(abs(pivot))

    if work.carriers < len(work.columns):
        _eliminate_response(work)
        greatest = _largest(work.reduced[-1], roots)
        work.basis[-1] = _row_of(work.reduced[-1], roots, greatest) if greatest else -1
        work.pivots[-1, -1] = greatest if greatest else 1.0
        _divide(work.reduced[-1], work.magnitudes[-1], work.pivots[-1, -1], 0.0)
    return log_volume
