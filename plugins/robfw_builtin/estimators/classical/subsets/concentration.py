"""The local search: concentration steps, which never raise the objective.

From weights w, one step fits the weighted rows, takes every row's cost d_i^2 under that fit, and gives new
weights.

- The C-step of FAST-MCD and FAST-LTS (Rousseeuw and Van Driessen 1999, 2006) sets w_i = 1 for the h least
  costs, and 0 for the others.
- The I-step of Fast-S (Salibian-Barrera and Yohai 2006) solves sum(1 - rho(d_i / s)) = h for the M-scale s,
  and sets the biweight's w_i = (1 - (d_i / s)^2)^2 where d_i < s. Here s is in units in which rho's corner
  is 1, and h = n - alpha (n - q). The paper makes one iteration towards s in each step, and we solve for it.
"""

import math

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.elimination import from_bits, to_bits
from robfw_builtin.estimators.classical.subsets.least_squares import fit_weighted
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, kernel, reduction
from robfw_builtin.numerics.selection import find_cutoff

_SETTLED = 1e-7  # a relative Newton step for the scale, which leaves an error of its square
_NEWTON_STEPS = 200  # a safeguard: about five are usual
_MAX_RISE = 4.0  # of the squared scale in one Newton step, which from below the root could overshoot to < 0
_SUM_ROUNDING = 1e-15  # relative
_MIN_COST = 1e-300  # the reciprocal of a smaller one could overflow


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
    return from_bits(greatest)


@reduction
def _keep_up_to(costs: Floats, cutoff: float, weights: Floats) -> float:
    """Weigh just the rows up to the cutoff, and return their total cost."""
    total = 0.0
    for i in range(len(costs)):
        weights[i] = 1.0 if costs[i] <= cutoff else 0.0
        total += costs[i] if costs[i] <= cutoff else 0.0
    return total


@helper
def _trim(work: Workspace, kept: int, cutoff: float, surplus: int, weights: Floats) -> float:
    """Weigh the cheapest rows, and return their mean cost with any fixed rows. Of ties, the last go."""
    costs, count, i = work.costs, float(kept), work.n
    total = _keep_up_to(costs[: work.n], cutoff, weights)
    for fixed in range(work.n, len(costs)):
        total, count = total + weights[fixed] * costs[fixed], count + weights[fixed]
    while surplus:
        i -= 1
        if costs[i] == cutoff:
            weights[i], total, surplus = 0.0, total - cutoff, surplus - 1
    return total / count if cutoff < math.inf else cutoff


@reduction
def _biweight_weights(costs: Floats, squared_scale: float, weights: Floats) -> tuple[float, float]:
    """Write the weights, and return the sum of 1 - rho and its derivative in log(squared_scale)."""
    total, slope, factor = 0.0, 0.0, 1 / squared_scale
    for i in range(len(costs)):
        share = min(costs[i] * factor, 1.0)
        weight = (1 - share) * (1 - share)
        weights[i] = weight
        total += weight * (1 - share)
        slope += weight * share
    return total, 3 * slope


@helper
def _m_scale(costs: Floats, h: float, least: float, weights: Floats) -> float:
    """Solve sum(1 - rho(d / s)) = h for s^2 by Newton's method in 1 / s^2, from its lower bound `least`.

    The sum is convex in 1 / s^2. So the first step passes the root, and the others return without crossing.
    """
    if not _MIN_COST < least < math.inf:
        _keep_up_to(costs, least, weights)
        return least
    squared_scale = least
    for _ in range(_NEWTON_STEPS):
        reached, slope = _biweight_weights(costs, squared_scale, weights)
        if abs(reached - h) <= _SUM_ROUNDING * h:
            break
        change = (reached - h) / slope  # infinite if the rows inside the corner all have the residual 0
        squared_scale = max(squared_scale / max(1 + change, 1 / _MAX_RISE), least)
        if abs(change) < _SETTLED:
            break
    return squared_scale


@helper
def _concentration_step(
    work: Workspace, weights: Floats, h: float, biweight: bool, guess: int
) -> tuple[float, int]:
    """Returns the objective, and the next guess at the cutoff."""
    costs, bits, dimension = work.costs[: work.n], work.cost_bits[: work.n], len(work.columns) - 1
    is_regression, kept = work.carriers == dimension, int(h) + biweight
    # If the h least costs are 0, those rows are fitted once more, to tell an exact fit from a cancellation.
    for _ in range(2):
        total = _sum(weights)
        log_unit, is_reduced = fit_weighted(work, weights, total, is_regression or total < kept)
        if log_unit == -math.inf and total >= kept:
            return log_unit, guess
        guess, surplus = find_cutoff(bits, kept, guess)
        if biweight:
            size = _m_scale(costs, h, greatest_up_to(bits, guess), weights)
        else:
            size = _trim(work, kept, from_bits(guess), surplus, weights)
        response_is_spanned = is_reduced and work.basis[-1] < 0
        if size or response_is_spanned:
            # For the MCD, whose costs' unit is det(S), this is the determinant of S rescaled so that the
            # kept rows' mean cost is p. It lies between det(S) and that of their own covariance.
            growth = math.log(size) if is_regression else dimension * math.log(size / dimension)
            return math.inf if log_unit == -math.inf else log_unit + growth, guess
    return math.inf, guess


@kernel
def concentrate(
    work: Workspace,
    candidates: Floats,
    h: float,
    biweight: bool,
    steps: int,
    tolerance: float,
    objectives: Floats,
) -> None:
    """Improve each candidate's weights until a step gains less than `tolerance`, and write its objective.

    The objectives must begin infinite. Candidates after an exact fit are left as they are.
    """
    guess = to_bits(float(work.carriers))
    for index in range(len(candidates)):
        for _ in range(steps):
            before = objectives[index]
            objectives[index], guess = _concentration_step(work, candidates[index], h, biweight, guess)
            if objectives[index] == -math.inf:
                return
            if before - objectives[index] < tolerance:
                break
