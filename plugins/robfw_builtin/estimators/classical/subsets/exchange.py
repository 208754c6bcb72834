"""Swaps of a kept row for a trimmed one, for eight candidates in lockstep.

A C-step judges rows by a fit that the kept rows have pulled towards them, so it stops sooner than the swaps
of Hawkins (1994) do. With the leverage h_i = z_i' inv(G) z_i and the residual e_i, adding row i (s = 1) or
dropping it (s = -1)

- multiplies det(G), and so the MCD's objective, by 1 + s h_i;
- adds s e_i^2 / (1 + s h_i) to the residual sum of squares.

Hawkins tries all pairs. We add the best row and then drop the best, each by a rank-one update, in a tabu
search: the swap is made even if it loses, and a row that has moved stays for some turns. So it climbs out of
shallow optima.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.batch_fits import (
    Batch,
    copy_where,
    fit,
    is_any,
    project_solution,
    subtract_outer,
    write_leverages,
)
from robfw_builtin.estimators.classical.subsets.batch_steps import write_residuals
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.lanes import NARROW, Lanes, get, if_less, lesser, narrow, put

_MIN_COMPLEMENT = 1e-4  # of a leverage. A row that alone spans a direction leaves only rounding behind.
_MIN_GAIN = 1e-9  # relative; a smaller one may be rounding, which must not choose between rows
_MAX_TURNS = 500  # after which the updates' rounding may have added up


@vectorised
def _best_row(batch: Batch, sign: float, free_from: Floats, turn: float) -> Lanes:
    """The row that is best to add or to drop, or -1 if none may move."""
    has_response = batch.carriers < len(batch.columns)
    least, best = narrow(math.inf), narrow(-1.0)
    for i in range(batch.n):
        score = ratio = get(batch.costs, i) * sign + 1.0
        if has_response:
            score = get(batch.residuals, i) * get(batch.residuals, i) * sign / ratio
        score = if_less(get(batch.weights, i) * sign, 0.5 * sign, score, math.inf)
        score = if_less(_MIN_COMPLEMENT, ratio, if_less(turn, get(free_from, i), math.inf, score), math.inf)
        best = if_less(score * (1 + (sign if has_response else 1.0) * _MIN_GAIN), least, float(i), best)
        least = lesser(score, least)
    return best


@vectorised
def _move(batch: Batch, sign: float, free_from: Floats, turn: float, tenure: int) -> tuple[Lanes, Lanes]:
    """Add or drop the best row. Returns the factor for det(G), and the change in the sum of squares."""
    carriers, matrix, row, direction = batch.carriers, batch.matrix, batch.plane, batch.vector
    leverages, residuals, products = batch.costs, batch.residuals, batch.scratch
    chosen = _best_row(batch, sign, free_from, turn)
    put(direction, 0, chosen)
    for lane in range(NARROW):
        i = max(int(direction[0, lane]), 0)
        for j in range(carriers):
            row[j, lane] = batch.columns[j, i]
        row[carriers, lane], row[carriers + 1, lane] = leverages[i, lane], residuals[i, lane]
        if direction[0, lane] >= 0:
            batch.weights[i, lane], free_from[i, lane] = (1 + sign) / 2, turn + 1 + (lane + turn) % tenure
    project_solution(batch, products)
    ratio, residual = get(row, carriers) * sign + 1.0, get(row, carriers + 1)
    factor = if_less(chosen, 0.0, math.nan, narrow(sign) / ratio)  # a lane with no move is out of the search
    subtract_outer(matrix, carriers, direction, if_less(chosen, 0.0, 0.0, factor * -1.0))
    for i in range(batch.n):
        shift = get(products, i) * factor
        put(leverages, i, get(leverages, i) - shift * get(products, i))
        put(residuals, i, get(residuals, i) + shift * residual)
    return factor * ratio * ratio * sign, residual * residual * factor


@helper
def exchange(batch: Batch, patience: int, tenure: int, best: Floats, free_from: Floats) -> None:
    """Swap until no lane has gained for `patience` turns, and leave each with the best weights that it met.

    A row that has moved stays for up to `tenure` turns. The last two arrays are written by row.
    """
    has_response, everywhere = batch.carriers < len(batch.columns), narrow(1.0)
    copy_where(everywhere, batch.weights, best)
    fit(batch)
    objectives = narrow(0.0 if has_response else 1.0)
    if has_response:
        write_residuals(batch, everywhere)
    for i in range(len(best)):
        put(free_from, i, 0.0)
        objectives += get(best, i) * get(batch.costs, i) if has_response else narrow(0.0)
    write_leverages(batch, batch.costs)
    least, last_gain = objectives, 0
    for turn in range(_MAX_TURNS):
        for sign in 1.0, -1.0:
            ratio, change = _move(batch, sign, free_from, float(turn), tenure)
            objectives = objectives + change if has_response else objectives * ratio
        gains = if_less(objectives, least * (1 - _MIN_GAIN), 1.0, 0.0)
        if is_any(gains):
            least, last_gain = lesser(objectives, least), turn
            copy_where(gains, batch.weights, best)
        elif turn - last_gain >= patience:
            break
    copy_where(everywhere, best, batch.weights)
