"""The C-steps and I-steps of `concentration`, for eight candidates in lockstep.

I-steps converge slowly, so the later ones go further than their least-squares fits. Any factor below 2 still
lowers the weighted sum of squares, and with it the M-scale.
"""

import math

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.batch_fits import (
    Batch,
    entry,
    fit,
    is_any,
    project,
    write_leverages,
)
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import NARROW, Lanes, get, greater, if_less, lesser, narrow, put, root

_OVER_RELAXATION = 1.7  # at the Normal an I-step goes a third of the way, and in some directions all of it
_SLOW_GAIN = 0.01  # of a step, from which on that is done. Earlier it would throw off rows of high leverage.
_MAX_LATER_GAINS = 300  # what all the I-steps to come may gain, as a multiple of the last one's gain
_MAX_PASSES = 60  # over the costs, for a cutoff or a scale. Under ten are usual, unless costs tie.
_FIRST_STRIDE = 1.5  # the factor from a guess at the cutoff to the next probe. It is squared each time.
_MAX_STRIDE = 1e6
_LINEAR_RANGE = 4.0  # the ratio of a bracket's ends within which the costs are spread about evenly
_MIN_SHARE = 0.125  # of a bracket that a probe cuts off, so that ties cannot stall it
_SETTLED = 0.02  # a relative Newton step for the scale. The next I-step goes on from there.
_TINY = 1e-200  # a mean cost or a squared scale, which is 0 for an exact fit


@vectorised
def _count_below(costs: Floats, n: int, probe: Lanes) -> Lanes:
    count = if_less(get(costs, n - 1), probe, float(n % 2), 0.0)
    for i in range(0, n - 1, 2):
        count += if_less(get(costs, i), probe, 1.0, 0.0) + if_less(get(costs, i + 1), probe, 1.0, 0.0)
    return count


@vectorised
def _trim(batch: Batch, h: float, probe: Lanes, resolution: float) -> tuple[Lanes, Lanes]:
    """Weigh the h cheapest rows. Returns their mean cost with any fixed rows, and a guess at the next cutoff.

    The cutoff is bracketed by counting. Costs within a relative `resolution` are tied, and the last go.
    """
    costs, weights, stride = batch.costs, batch.weights, _FIRST_STRIDE
    low, high, below_low, below_high = narrow(0.0), narrow(math.inf), narrow(0.0), narrow(float(batch.n))
    for _ in range(_MAX_PASSES):
        count = _count_below(costs, batch.n, probe)
        low, below_low = if_less(count, h, probe, low), if_less(count, h, count, below_low)
        high, below_high = if_less(count, h, high, probe), if_less(count, h, below_high, count)
        if not is_any(if_less(low, high * (1 - resolution), below_high - h, 0.0)):
            break
        share = (narrow(h + 0.5) - below_low) / (below_high - below_low + 1.0)
        probe = low + (high - low) * lesser(greater(share, _MIN_SHARE), 1 - _MIN_SHARE)
        probe = if_less(high, low * _LINEAR_RANGE, probe, root(low * high))
        probe = if_less(0.0, low, if_less(high, math.inf, probe, low * stride), high * (1 / stride))
        stride = min(stride * stride, _MAX_STRIDE)
    total, taken, count = narrow(0.0), below_low, narrow(h)
    for i in range(batch.n):
        cost = get(costs, i)
        weight = if_less(cost, low, 1.0, if_less(cost, high, if_less(taken, h, 1.0, 0.0), 0.0))
        taken += if_less(cost, low, 0.0, if_less(cost, high, 1.0, 0.0))
        total += weight * cost
        put(weights, i, weight)
    for i in range(batch.n, len(weights)):
        total, count = total + get(weights, i) * get(costs, i), count + get(weights, i)
    return total / count, lesser(high, probe)


@vectorised
def _m_scale(batch: Batch, h: float, squared_scale: Lanes) -> Lanes:
    """Write the biweights. Newton's method in 1 / s^2 comes to the root from above it, without crossing."""
    costs, weights, factor = batch.costs, batch.weights, narrow(1.0) / squared_scale
    for _ in range(_MAX_PASSES):
        total = slope = narrow(0.0)
        for i in range(batch.n):
            share = lesser(get(costs, i) * factor, 1.0)
            rest = narrow(1.0) - share
            put(weights, i, rest * rest)
            total += rest * rest * rest
            slope += rest * rest * share
        change = greater((total - h) / (slope * 3.0), -0.5)
        factor = lesser(factor + factor * change, 1 / _TINY)
        if not is_any(if_less(_SETTLED**2, change * change, 1.0, 0.0)):
            break
    return narrow(1.0) / factor


@vectorised
def write_residuals(batch: Batch, relaxation: Lanes) -> Lanes:
    """Move the hyperplane by this multiple of the way to the fit. Returns the sum of the costs."""
    plane, total = batch.plane, narrow(0.0)
    for j in range(batch.carriers):
        fitted = get(batch.matrix, entry(batch.matrix, batch.carriers, j)) * -1.0
        further = fitted + (fitted - get(plane, j)) * (relaxation - 1.0)
        put(plane, j, if_less(1.0, relaxation, further, fitted))
    put(plane, batch.carriers, 1.0)
    project(batch.columns, batch.carriers + 1, plane, batch.residuals)
    for i in range(len(batch.costs)):
        put(batch.costs, i, get(batch.residuals, i) * get(batch.residuals, i))
        total += get(batch.costs, i)
    return total


@helper
def _hopeless_gain(objectives: Lanes, scratch: Floats) -> Lanes:
    """The gain of a step below which a lane will not catch up with the best."""
    put(scratch, 0, objectives)
    least = math.inf
    for lane in range(NARROW):
        least = min(least, scratch[0, lane])
    return (objectives - least) * (1 / _MAX_LATER_GAINS)


@helper
def concentrate_batch(batch: Batch, h: float, biweight: bool, steps: int, tolerance: float) -> Lanes:
    """Improve the weights until no lane gains `tolerance` in a step, and return their objectives."""
    width = float(len(batch.columns))
    objectives = before = guess = narrow(math.inf)
    for step in range(steps):
        relaxation = if_less(before - objectives, _SLOW_GAIN, _OVER_RELAXATION if biweight else 1.0, 1.0)
        before, (log_determinant, total, was_singular) = objectives, fit(batch)
        if batch.carriers < width:
            mean = write_residuals(batch, relaxation) * (1 / batch.n) + _TINY
        elif step and is_any(was_singular):  # h rows lie on a hyperplane
            return if_less(0.0, was_singular, -math.inf, objectives)
        else:
            write_leverages(batch, batch.costs)
            mean = narrow(width) / total  # of the weighted rows
        if biweight:  # the first guess is Newton's step from an infinite scale
            size = guess = _m_scale(batch, h, lesser(guess, mean * (3 * batch.n / (batch.n - h))))
        else:
            size, guess = _trim(batch, h, guess if step else mean, tolerance)
        if batch.carriers < width:
            objectives = logarithm(size + _TINY)
        else:
            distance = greater((size * total - 1.0) * (1 / (width - 1)), _TINY)
            objectives = log_determinant - logarithm(total) * width + logarithm(distance) * (width - 1)
        enough = _hopeless_gain(objectives, batch.vector) if biweight else narrow(0.0)
        if not is_any(if_less(objectives, before - greater(enough, tolerance), 1.0, 0.0)):
            break
    return objectives
