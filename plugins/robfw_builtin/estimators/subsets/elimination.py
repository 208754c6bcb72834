"""A change of basis under which least squares stays exact beside rows of any size.

It is Gaussian elimination with complete pivoting, whose factor L is well conditioned (Peters and Wilkinson
1970). A far row becomes a basis vector, and its copies cancel exactly, which they would not under rotations.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import helper, inlined, vectorised

_ROUNDING = 64 * np.finfo(np.float64).eps  # of the terms that an entry came from; less than this is 0
_FARTHEST = 1e150  # a coordinate is cut off here, so that no product overflows


class Table(NamedTuple):
    """Rows and the room to fit them. Each column is an array, with zeros to fill the last vector lanes."""

    rows: int  # any after these keep their weights, which are 0 in the filling
    carriers: int  # the leading columns: all of them, or all but a response
    least_share: float  # of a column's sum of squares, which a fit must leave or else change the basis
    columns: Floats
    grain: Floats  # by column: a size whose rounding the data had before they were centred
    costs: Floats  # by row
    changed: Floats  # the columns in the new basis
    sizes: Floats  # for each entry of those, the largest term that it came from
    pivots: Floats  # [step, column]: the pivot rows, which are the new basis
    order: Ints  # each step's column
    gram: Floats
    inverse: Floats  # row j takes from column j its regression on the earlier ones
    squares: Floats  # the weighted sum of squares that this leaves, or 0 for a dependent column


@vectorised
def _subtract(table: Table, source: int, target: int, ratio: float) -> None:
    """Take a multiple of one column from another. What is left of a cancellation becomes exactly 0."""
    taken, taken_sizes = table.changed[source], table.sizes[source]
    column, sizes = table.changed[target], table.sizes[target]
    for i in range(len(column)):
        size = max(sizes[i], taken_sizes[i] * abs(ratio))
        left = column[i] - taken[i] * ratio
        is_real = abs(left) > _ROUNDING * size
        column[i] = left if is_real else 0.0
        sizes[i] = size if is_real else 0.0


@vectorised
def _divide(column: Floats, pivot: float) -> None:
    for i in range(len(column)):
        column[i] = max(-_FARTHEST, min(_FARTHEST, column[i] / pivot))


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
def eliminate(table: Table, weights: Floats, completing: bool) -> float:
    """Write every row in a basis of weighted rows, and return the logarithm of that basis's volume.

    If the weighted rows are too few or collinear, `completing` gives further rows the weight 1. A response
    becomes its residual from the hyperplane through the basis, over the last pivot.
    """
    width, order, roots = len(table.columns), table.order, table.costs
    for i in range(len(roots)):
        roots[i] = math.sqrt(weights[i])
    for j in range(width):
        order[j] = j
        given, column, sizes, grain = table.columns[j], table.changed[j], table.sizes[j], table.grain[j]
        for i in range(len(roots)):
            column[i], sizes[i] = given[i], abs(given[i]) + grain

    log_volume, row = 0.0, 0
    for step in range(width):
        is_carrier = step < table.carriers
        greatest, place = 0.0, -1
        for each in range(step, table.carriers if is_carrier else width):
            size = _largest(table.changed[order[each]], roots)
            if size > greatest:
                greatest, place = size, each
        if place >= 0:
            row = _row_of(table.changed[order[place]], roots, greatest)
        elif completing and is_carrier:
            row, place = _row_outside(table, step, row)
            if place >= 0:
                weights[row] = roots[row] = 1.0
        for j in range(width):
            table.pivots[step, j] = table.changed[j, row] if place >= 0 else 0.0
        if place < 0:
            table.pivots[step, order[step]] = 1.0
            continue
        order[step], order[place] = order[place], order[step]
        pivot = table.pivots[step, order[step]]
        for later in range(step + 1, width):
            _subtract(table, order[step], order[later], table.pivots[step, order[later]] / pivot)
        _divide(table.changed[order[step]], pivot)
        log_volume += math.log(abs(pivot)) if is_carrier else 0.0
    return log_volume
