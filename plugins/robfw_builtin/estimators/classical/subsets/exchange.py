"""Exchanging one kept row for one trimmed row, by its exact effect on the objective (Hawkins 1994).

A C-step judges every row by a fit that the kept rows have pulled towards themselves, so it stops sooner.
"""

import math

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.elimination import Table
from robfw_builtin.numerics.compiled import helper, vectorised

_LEAST_SLACK = 1e-6  # 1 less a leverage. A row that alone spans a direction leaves only rounding behind.
_LEAST_GAIN = 1e-10  # relative; a smaller one may be rounding


@vectorised
def whiten(table: Table, columns: Floats) -> None:
    """Put in `sizes` the coordinates in which the latest fit's Gram matrix is the identity."""
    for j in range(len(columns)):
        whitened, factor = table.sizes[j], 1 / math.sqrt(table.squares[j]) if table.squares[j] > 0 else 0.0
        for i in range(len(whitened)):
            whitened[i] = 0.0
        for k in range(j + 1):
            column, weight = columns[k], table.inverse[j, k] * factor
            for i in range(len(whitened)):
                whitened[i] += weight * column[i]


@vectorised
def _write_leverages(table: Table) -> None:
    leverages = table.costs
    for i in range(len(leverages)):
        leverages[i] = 0.0
    for j in range(table.carriers):
        whitened = table.sizes[j]
        for i in range(len(leverages)):
            leverages[i] += whitened[i] * whitened[i]


@helper
def _shortlist(table: Table, weights: Floats, weight: float, rows: Ints, scores: Floats) -> int:
    """Of the rows with this weight, those that would do most good on the other side, each by itself."""
    count, sign, has_response = 0, 2 * weight - 1, table.carriers < len(table.columns)
    leverages, residuals = table.costs, table.sizes[-1]
    least = -math.inf
    for i in range(table.rows):
        score = sign * (residuals[i] ** 2 / (1 - sign * leverages[i]) if has_response else leverages[i])
        if (score > least) & (weights[i] == weight):
            count = min(count + 1, len(rows))
            place = count - 1
            while place and scores[place - 1] < score:
                rows[place], scores[place] = rows[place - 1], scores[place - 1]
                place -= 1
            rows[place], scores[place] = i, score
            least = scores[-1] if count == len(rows) else least
    return count


@helper
def exchange(table: Table, columns: Floats, weights: Floats, shortlists: Ints, scores: Floats) -> bool:
    """Make the best exchange between the shortlists, if any helps. The table must hold the weights' fit."""
    whiten(table, columns)
    _write_leverages(table)
    leaving = _shortlist(table, weights, 1.0, shortlists[0], scores)
    entering = _shortlist(table, weights, 0.0, shortlists[1], scores)
    whitened, best, out, into = table.sizes, 1 - _LEAST_GAIN, -1, -1
    for i in shortlists[0, :leaving]:
        for j in shortlists[1, :entering]:
            cross, without, added = 0.0, 1 - table.costs[i], 1 + table.costs[j]
            if without < _LEAST_SLACK:
                break
            for k in range(table.carriers):
                cross += whitened[k, i] * whitened[k, j]
            ratio = without * added + cross * cross  # of the carriers' determinants
            if table.carriers < len(columns):
                lost, new = whitened[-1, i], whitened[-1, j]
                change = new * new * without - lost * lost * added + 2 * lost * new * cross
                ratio = 1 + change / ratio
            if ratio < best:
                best, out, into = ratio, i, j
    if out >= 0:
        weights[out], weights[into] = 0.0, 1.0
    return out >= 0
