"""Steps that never raise the objective of MCD, LTS or an S-estimator.

They are the C-steps of Rousseeuw and Van Driessen (1999, 2006), and the I-steps of Salibian-Barrera and Yohai
(2006): fit the weighted rows, and then weigh every row by its cost under that fit.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.elimination import Table, bits_of, size_of
from robfw_builtin.estimators.classical.subsets.exchange import exchange
from robfw_builtin.estimators.classical.subsets.squares import fit_weighted
from robfw_builtin.numerics.compiled import helper, kernel, reduction
from robfw_builtin.numerics.selection import find_cutoff

_SETTLED = 1e-7  # a relative Newton step for the scale, which leaves an error of its square
_NEWTON_STEPS = 200
_SHORTLIST = 12  # rows on either side of the cutoff whose exchanges are tried


@reduction
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@helper
def greatest_up_to(bits: Ints, limit: int) -> float:
    greatest = 0
    for i in range(len(bits)):
        greatest = max(greatest, bits[i] if bits[i] <= limit else 0)
    return size_of(greatest)


@reduction
def _keep_up_to(costs: Floats, cutoff: float, weights: Floats) -> float:
    """Weigh just the rows up to the cutoff, and return their total cost."""
    total = 0.0
    for i in range(len(costs)):
        weights[i] = 1.0 if costs[i] <= cutoff else 0.0
        total += costs[i] if costs[i] <= cutoff else 0.0
    return total


@helper
def _trim(table: Table, kept: int, cutoff: float, surplus: int, weights: Floats) -> float:
    """Weigh the cheapest rows, and return their mean cost. Of the rows that tie, the last go."""
    costs, count, i = table.costs, float(kept), table.rows
    total = _keep_up_to(costs[: table.rows], cutoff, weights)
    for fixed in range(table.rows, len(costs)):
        total, count = total + weights[fixed] * costs[fixed], count + weights[fixed]
    while surplus:
        i -= 1
        if costs[i] == cutoff:
            weights[i], total, surplus = 0.0, total - cutoff, surplus - 1
    return total / count if cutoff < math.inf else cutoff


@reduction
def _biweight(costs: Floats, square: float, weights: Floats) -> tuple[float, float]:
    """With the corner at this cost: the weights, the sum of 1 - rho, and its derivative in log(square)."""
    room, slope, factor = 0.0, 0.0, 1 / square
    for i in range(len(costs)):
        share = min(costs[i] * factor, 1.0)
        weight = (1 - share) * (1 - share)
        weights[i] = weight
        room += weight * (1 - share)
        slope += weight * share
    return room, 3 * slope


@helper
def _m_scale(costs: Floats, room: float, least: float, weights: Floats) -> float:
    """The least cost for the biweight's corner at which the sum of 1 - rho exceeds `room`.

    The sum is convex in its reciprocal, so Newton's steps from above the root never cross it.
    """
    if not 1e-300 < least < math.inf:
        _keep_up_to(costs, least, weights)
        return least
    square = least
    for _ in range(_NEWTON_STEPS):
        reached, slope = _biweight(costs, square, weights)
        if abs(reached - room) <= 1e-15 * room:
            break
        change = (reached - room) / slope  # infinite if the rows inside the corner all have the residual 0
        square = max(square / max(1 + change, 0.25), least)
        if abs(change) < _SETTLED:
            break
    return square


@helper
def _step(table: Table, weights: Floats, quota: float, smooth: bool, guess: int) -> tuple[float, int, bool]:
    """Returns the log of the objective, the next guess at the cutoff, and whether the basis was changed."""
    costs, dimension = table.costs[: table.rows], len(table.columns) - 1
    is_regression, kept = table.carriers == dimension, int(quota) + smooth
    # Beside a far row, costs can vanish by rounding. So only a fit to the costless rows themselves is exact.
    for _ in range(2):
        total = _sum(weights)
        log_unit, is_changed = fit_weighted(table, weights, total, is_regression or total < kept)
        if log_unit == -math.inf and total >= kept:
            return log_unit, guess, is_changed
        guess, surplus = find_cutoff(costs.view(np.int64), kept, guess)
        if smooth:
            size = _m_scale(costs, quota, greatest_up_to(costs.view(np.int64), guess), weights)
        else:
            size = _trim(table, kept, size_of(guess), surplus, weights)
        if size or (is_changed and table.basis[-1] < 0):
            # For MCD this gives the determinant once the scatter is rescaled to the rows now kept.
            growth = math.log(size) if is_regression else dimension * math.log(size / dimension)
            return math.inf if log_unit == -math.inf else log_unit + growth, guess, is_changed
    return math.inf, guess, is_changed


@kernel
def concentrate(
    table: Table, candidates: Floats, quota: float, smooth: bool, steps: int, gain: float, exchanging: bool
) -> Floats:
    """Improve each candidate's weights until a step gains no more than `gain`, and give its log objective.

    `quota` is the number of rows to keep, or if the weights are `smooth`, the sum of 1 - rho. Candidates
    after an exact fit are left as they are, with an infinite objective.
    """
    objectives, guess = np.full(len(candidates), math.inf), bits_of(float(table.carriers))
    shortlists, scores = np.empty((2, _SHORTLIST), np.int64), np.empty(_SHORTLIST)
    for index in range(len(candidates)):
        weights, stalled_at = candidates[index], math.inf
        for steps_left in range(steps - 1, -1, -1):
            before = objectives[index]
            objectives[index], guess, is_changed = _step(table, weights, quota, smooth, guess)
            if objectives[index] == -math.inf:
                return objectives
            if before - objectives[index] < gain:
                if not (exchanging and steps_left and objectives[index] < stalled_at - gain):
                    break
                stalled_at = objectives[index]
                if not exchange(
                    table, table.changed if is_changed else table.columns, weights, shortlists, scores
                ):
                    break
    return objectives
