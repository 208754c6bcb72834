"""A change of basis under which least squares stays exact beside rows of any size.

It is Gaussian elimination with complete pivoting, whose factor L is well conditioned (Peters and Wilkinson
1970). A far row becomes a basis vector, and its copies cancel exactly, which they would not under rotations.

A far response cannot become a basis vector. Where a dummy lets the hyperplane pass through one, it would be
added to the other responses and taken off again, and their digits would be gone. Residuals are linear in the
response, so it is eliminated in layers of like magnitude instead, and the layers' residuals are summed.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import helper, inlined, vectorised

_LAYER_DEPTH = 2.0**-20  # the least basis response of a layer over its greatest, which costs six digits
_FARTHEST = 1e150  # a coordinate is cut off here, so that no product overflows


class Table(NamedTuple):
    """Rows and the room to fit them. Each column is an array, with zeros to fill the last vector lanes."""

    rows: int  # any after these keep their weights, which are 0 in the filling
    carriers: int  # the leading columns: all of them, or all but a response
    least_share: float  # of a column's sum of squares, which a fit must leave or else change the basis
    rounding: float  # an entry is 0 if it is at most this share of the largest term that it came from
    columns: Floats
    grain: Floats  # by column: a size whose rounding the data had before they were centred
    costs: Floats  # by row
    changed: Floats  # the columns in the new basis
    sizes: Floats  # for each entry of those, the largest term that it came from
    layer: Floats  # a layer of the response, and its sizes
    pivots: Floats  # [step, column]: the pivot rows, which are the new basis
    basis: Ints  # each step's row, or -1 if none is left outside the span of the earlier ones
    order: Ints  # each step's column
    plane: Floats  # the coefficients of the hyperplane through the basis; those of a layer; their sizes
    gram: Floats
    inverse: Floats  # row j takes from column j its regression on the earlier ones
    squares: Floats  # the weighted sum of squares that this leaves, or 0 for a dependent column


@vectorised
def _subtract(table: Table, step: int, column: Floats, sizes: Floats) -> None:
    """Make a column 0 in this step's row. What is left of a cancellation becomes exactly 0."""
    taken, taken_sizes = table.changed[table.order[step]], table.sizes[table.order[step]]
    ratio, ratio_size, rounding = column[table.basis[step]], sizes[table.basis[step]], table.rounding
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
        column[i] = max(-_FARTHEST, min(_FARTHEST, column[i] / pivot))
        sizes[i] = min(_FARTHEST, max(sizes[i], abs(column[i]) * pivot_size) / abs(pivot))


@inlined
def bits_of(size: float) -> int:
    """Sizes sort as their bits do, and a maximum of integers vectorises."""
    return int(np.float64(size).view(np.int64))


@inlined
def size_of(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@helper
def _largest(column: Floats, roots: Floats) -> float:
    """The greatest weighted entry."""
    greatest = 0
    for i in range(len(column)):
        greatest = max(greatest, bits_of(abs(column[i]) * roots[i]))
    return size_of(greatest)


@helper
def _row_of(column: Floats, roots: Floats, greatest: float) -> int:
    for i in range(len(column)):
        if abs(column[i]) * roots[i] == greatest:
            return i
    return 0


@helper
def _row_outside(table: Table, step: int, last: int) -> tuple[int, int]:
    """The first row after `last` that the basis so far does not span, and the place of its largest entry."""
    for turn in range(table.rows):
        row, greatest, place = (last + 1 + turn) % table.rows, 0.0, -1
        for each in range(step, table.carriers):
            if abs(table.changed[table.order[each], row]) > greatest:
                greatest, place = abs(table.changed[table.order[each], row]), each
        if place >= 0:
            return row, place
    return 0, -1


@helper
def _is_mostly_zero(table: Table, j: int) -> bool:
    zeros = 0
    for i in range(table.rows):
        zeros += table.changed[j, i] == 0
    return 2 * zeros > table.rows


@helper
def back_substitute(table: Table, coefficients: Floats, sizes: Floats) -> None:
    """Turn a hyperplane's heights over the pivot rows, each under its step's column, into coefficients."""
    for step in range(table.carriers - 1, -1, -1):
        j, pivot_row = table.order[step], table.pivots[step]
        left, size = coefficients[j], sizes[j]
        for later in table.order[step + 1 : table.carriers]:
            left -= pivot_row[later] * coefficients[later]
            size = max(size, abs(pivot_row[later]) * sizes[later])
        is_real = abs(left) > table.rounding * size
        coefficients[j] = left / pivot_row[j] if is_real else 0.0
        sizes[j] = size / abs(pivot_row[j]) if is_real else 0.0


@helper
def _greatest_basis_response(table: Table, limit: float) -> float:
    greatest = 0.0
    for step in range(table.carriers):
        size = abs(table.columns[-1, table.basis[step]]) if table.basis[step] >= 0 else 0.0
        greatest = max(greatest, size if size < limit else 0.0)
    return greatest


@helper
def _eliminate_response(table: Table) -> None:
    """Make it the residual from the hyperplane through the basis, one layer at a time from the farthest."""
    given, total, total_sizes = table.columns[-1], table.changed[-1], table.sizes[-1]
    layer, sizes, grain, rounding = table.layer[0], table.layer[1], table.grain[-1], table.rounding
    heights, height_sizes = table.plane[1], table.plane[2]
    for j in range(table.carriers):
        table.plane[0, j] = 0.0
    for i in range(len(given)):
        total[i] = total_sizes[i] = 0.0
    high = math.inf
    while high:
        low = _LAYER_DEPTH * _greatest_basis_response(table, high)
        low = low if _greatest_basis_response(table, low) else 0.0  # the last layer takes all that is left
        for i in range(len(given)):
            is_within = (low <= abs(given[i])) & (abs(given[i]) < high)
            layer[i] = given[i] if is_within else 0.0
            sizes[i] = abs(given[i]) + grain if is_within else 0.0
        for step in range(table.carriers):
            row, j = table.basis[step], table.order[step]
            heights[j], height_sizes[j] = (layer[row], sizes[row]) if row >= 0 else (0.0, 0.0)
            if row >= 0:
                _subtract(table, step, layer, sizes)
        back_substitute(table, heights, height_sizes)
        for j in range(table.carriers):
            table.plane[0, j] += heights[j]
        for i in range(len(given)):
            left, size = total[i] + layer[i], max(total_sizes[i], sizes[i])
            is_real = abs(left) > rounding * size
            total[i] = left if is_real else 0.0
            total_sizes[i] = size if is_real else 0.0
        high = low


@helper
def eliminate(table: Table, weights: Floats, completing: bool) -> float:
    """Write every row in a basis of weighted rows, and return the logarithm of that basis's volume.

    If the weighted rows are too few or collinear, `completing` gives further rows the weight 1. With no
    response it stops at a hyperplane that holds most rows, since that may be an exact fit. A response becomes
    its residual from the hyperplane through the basis, over the last pivot.
    """
    order, roots = table.order, table.costs
    for i in range(len(roots)):
        roots[i] = math.sqrt(weights[i])
    for j in range(table.carriers):
        order[j] = j
        given, column, sizes, grain = table.columns[j], table.changed[j], table.sizes[j], table.grain[j]
        for i in range(len(roots)):
            column[i], sizes[i] = given[i], abs(given[i]) + grain

    log_volume, row = 0.0, 0
    for step in range(table.carriers):
        greatest, place = 0.0, -1
        for each in range(step, table.carriers):
            size = _largest(table.changed[order[each]], roots)
            if size > greatest:
                greatest, place = size, each
        if place >= 0:
            row = _row_of(table.changed[order[place]], roots, greatest)
        elif completing and not (step == len(order) - 1 and _is_mostly_zero(table, order[step])):
            row, place = _row_outside(table, step, row)
            if place >= 0:
                weights[row] = roots[row] = 1.0
        table.basis[step] = row if place >= 0 else -1
        for j in range(table.carriers):
            table.pivots[step, j] = table.changed[j, row] if place >= 0 else 0.0
        if place < 0:
            table.pivots[step, order[step]] = 1.0
            continue
        order[step], order[place] = order[place], order[step]
        column, sizes, pivot = (
            table.changed[order[step]],
            table.sizes[order[step]],
            table.pivots[step, order[step]],
        )
        _divide(column, sizes, pivot, sizes[row])
        for later in range(step + 1, table.carriers):
            _subtract(table, step, table.changed[order[later]], table.sizes[order[later]])
        log_volume += math.log(abs(pivot))

    if table.carriers < len(table.columns):
        _eliminate_response(table)
        greatest = _largest(table.changed[-1], roots)
        table.basis[-1] = _row_of(table.changed[-1], roots, greatest) if greatest else -1
        table.pivots[-1, -1] = greatest if greatest else 1.0
        _divide(table.changed[-1], table.sizes[-1], table.pivots[-1, -1], 0.0)
    return log_volume
