"""Eight weighted least-squares fits at once, one in each vector lane.

A small fit is a chain of steps that each wait for the last, so eight cost little more than one. Each forms
the Gram matrix G = Z' W Z and sweeps its carriers (Goodnight 1979). That leaves -inv(G) in their place, and
the coefficients in the response's row. Zeros in the columns are skipped, so that dummies cost little.

These are the plain normal equations. They only propose weights, which `least_squares` then judges.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.compiled import helper, inlined, vectorised
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import Lanes, get, greater, if_less, narrow, put, summed

TILE = 4
"""Sums that are kept in registers together, to hide the latency of each. Rows are padded to fill a tile."""

_MIN_PIVOT_RATIO = 1e-13  # of a pivot to its entry of G. Below it only rounding is left.
_MIN_PIVOT = 1e-100  # for a column in which every weighted row has 0
_MAX_FILLER = 1e-5  # too light to matter in any direction that the weighted rows span
_MIN_FILLER_ROOT = 0.15  # its fourth power is so small that a few rows decide the others, as elemental ones


class Batch(NamedTuple):
    """The rows, and the arrays that the fits write. The last axis of an array of floats is the lanes."""

    n: int  # the rows to choose from. Any after these keep their weights.
    carriers: int
    columns: Floats
    noise: Floats  # uniform random numbers: one for each row, and then those for the elemental starts
    weights: Floats
    residuals: Floats
    costs: Floats
    scratch: Floats  # by row
    matrix: Floats  # the lower triangle of G, and then of its swept form
    plane: Floats  # by column: the factors that give the residuals
    vector: Floats  # by column
    lists: np.ndarray  # two of rows, and the order in which to sweep the columns


@helper
def order_columns(batch: Batch) -> None:
    """Sparse carriers are swept first, since they fill in little. Any response is last."""
    order, first, last = batch.lists[2], 0, batch.carriers - 1
    order[len(batch.columns) - 1] = len(batch.columns) - 1
    for j in range(batch.carriers):
        zeros = 0
        for i in range(batch.n):
            zeros += batch.columns[j, i] == 0
        if 2 * zeros > batch.n:
            order[first], first = j, first + 1
        else:
            order[last], last = j, last - 1


@inlined
def is_any(flags: Lanes) -> bool:
    """For lanes that are 0 or positive."""
    return bool(summed(flags) > 0)


@inlined
def entry(matrix: Floats, j: int, k: int) -> int:
    """Where the lower triangle has the entry (j, k) of a symmetric matrix."""
    return int(max(j, k) * matrix.shape[1] + min(j, k))


@vectorised
def _accumulate(batch: Batch) -> Lanes:
    """Form G, and return the total weight."""
    columns, weights, products, matrix = batch.columns, batch.weights, batch.scratch, batch.matrix
    weighted, nonzero, weighted_count = batch.lists[0], batch.lists[1], np.uint64(0)
    total = narrow(0.0)
    for i in range(len(weights)):
        nonzero[i] = is_any(get(weights, i))
        total += get(weights, i)
    for i in range(len(weights)):
        weighted[weighted_count] = i
        weighted_count += np.uint64(nonzero[i])
    for j in range(len(columns)):
        count = np.uint64(0)
        for place in range(weighted_count):
            row = weighted[place]
            if columns[j, row] != 0:
                put(products, count, get(weights, row) * columns[j, row])
                nonzero[count] = row
                count += np.uint64(1)
        for k in range(0, j + 1, TILE):
            a = b = c = d = narrow(0.0)
            second, third, fourth = min(k + 1, j), min(k + 2, j), min(k + 3, j)
            for place in range(count):
                row, product = nonzero[place], get(products, place)
                a += product * columns[k, row]
                b += product * columns[second, row]
                c += product * columns[third, row]
                d += product * columns[fourth, row]
            _put_tile(matrix, entry(matrix, j, k), a, b, c, d)
    return total


@inlined
def _put_tile(array: Floats, first: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    put(array, first, a)
    put(array, first + 1, b)
    put(array, first + 2, c)
    put(array, first + 3, d)


@vectorised
def subtract_outer(matrix: Floats, size: int, vector: Floats, factor: Lanes) -> None:
    """Take `factor` v v' from the leading block."""
    for j in range(size):
        scaled, first = get(vector, j) * factor, j * matrix.shape[1]
        if is_any(scaled * scaled):
            for k in range(j + 1):
                put(matrix, first + k, get(matrix, first + k) - scaled * get(vector, k))


@vectorised
def _sweep(batch: Batch) -> tuple[Lanes, Lanes]:
    """Returns the log determinant if there is no response, and 1 in the lanes where G is singular."""
    matrix, vector, least_pivots, width = batch.matrix, batch.vector, batch.scratch, len(batch.columns)
    log_determinant = is_singular = narrow(0.0)
    for j in range(width):
        put(least_pivots, j, get(matrix, entry(matrix, j, j)) * _MIN_PIVOT_RATIO + _MIN_PIVOT)
    for place in range(batch.carriers):
        j = int(np.int64(batch.lists[2, place]))
        for k in range(width):
            put(vector, k, get(matrix, entry(matrix, j, k)))
        is_singular = if_less(get(least_pivots, j), get(vector, j), is_singular, 1.0)
        pivot = greater(get(vector, j), get(least_pivots, j))
        reciprocal = narrow(1.0) / pivot
        subtract_outer(matrix, width, vector, reciprocal)
        for k in range(width):
            put(matrix, entry(matrix, j, k), get(vector, k) * reciprocal)
        put(matrix, entry(matrix, j, j), reciprocal * -1.0)
        if batch.carriers == width:
            log_determinant += logarithm(pivot)
    return log_determinant, is_singular


@helper
def fit(batch: Batch) -> tuple[Lanes, Lanes, Lanes]:
    """Sweep G. Returns its log determinant (with no response), the total weight, and 1 if it was singular.

    A singular G is completed, by giving all the rows light random weights.
    """
    weights, was_singular = batch.weights, narrow(0.0)
    while True:
        total = _accumulate(batch)
        log_determinant, is_singular = _sweep(batch)
        if is_any(was_singular) or not is_any(is_singular):
            return log_determinant, total, was_singular
        was_singular = is_singular
        for i in range(batch.n):
            root = get(batch.noise, i) * (1 - _MIN_FILLER_ROOT) + _MIN_FILLER_ROOT
            put(weights, i, get(weights, i) + root * root * root * root * is_singular * _MAX_FILLER)


@vectorised
def project_solution(batch: Batch, products: Floats) -> None:
    """For the v in `plane`, put -inv(G) v in `vector`, and write each row's product with that."""
    for j in range(batch.carriers):
        total = narrow(0.0)
        for k in range(batch.carriers):
            total += get(batch.matrix, entry(batch.matrix, j, k)) * get(batch.plane, k)
        put(batch.vector, j, total)
    project(batch.columns, batch.carriers, batch.vector, products)


@vectorised
def project(columns: Floats, count: int, vector: Floats, products: Floats) -> None:
    """Write the product of each row's first `count` entries with the vector."""
    for i in range(0, len(products), TILE):
        a = b = c = d = narrow(0.0)
        row = np.uint64(i)
        for k in range(count):
            factor = get(vector, k)
            a += factor * columns[k, row]
            b += factor * columns[k, row + np.uint64(1)]
            c += factor * columns[k, row + np.uint64(2)]
            d += factor * columns[k, row + np.uint64(3)]
        _put_tile(products, i, a, b, c, d)


@vectorised
def write_leverages(batch: Batch, leverages: Floats) -> None:
    """z' inv(G) z for each row, over the carriers."""
    columns, matrix = batch.columns, batch.matrix
    for i in range(0, len(leverages), TILE):
        sum_a = sum_b = sum_c = sum_d = narrow(0.0)
        p, q, r, s = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)
        for j in range(batch.carriers):
            if (columns[j, p] == 0) & (columns[j, q] == 0) & (columns[j, r] == 0) & (columns[j, s] == 0):
                continue
            a = b = c = d = narrow(0.0)
            first = j * matrix.shape[1]
            half = get(matrix, first + j) * 0.5  # since the sum below the diagonal is doubled
            for k in range(j + 1):
                factor = get(matrix, first + k) if k < j else half
                a += factor * columns[k, p]
                b += factor * columns[k, q]
                c += factor * columns[k, r]
                d += factor * columns[k, s]
            sum_a += a * columns[j, p]
            sum_b += b * columns[j, q]
            sum_c += c * columns[j, r]
            sum_d += d * columns[j, s]
        _put_tile(leverages, i, sum_a * -2.0, sum_b * -2.0, sum_c * -2.0, sum_d * -2.0)


@helper
def copy_where(flags: Lanes, source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        put(target, i, if_less(0.0, flags, get(source, i), get(target, i)))
