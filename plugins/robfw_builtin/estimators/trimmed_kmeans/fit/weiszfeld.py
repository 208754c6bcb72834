"""The Phi-mean of a cluster (Proposition 2.1 of García-Escudero, Gordaliza and Matrán 1999).

It is the m with the least sum of Phi(d_i), where d_i = |x_i - m|. With the weights w_i = Phi'(d_i) / d_i,
minus the gradient is the sum of w_i (x_i - m). Weiszfeld's algorithm, or iteratively reweighted least
squares, steps to the weighted mean. Rows at d_i = 0 shorten that step by their Phi'(0), and m is optimal if
they cancel the gradient (Vardi and Zhang 2000).

That iteration crawls along a narrow valley and towards a row, and it overshoots for powers above 2. So we
make its directions conjugate (Polak and Ribière), search along each, and test a row that dominates the
weights for optimality. Only Phi' is used: Phi would lose the clean rows beside one kept outlier at 1e100.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import allocating, helper, reduction

_EPSILON = math.ulp(1.0)
_LARGEST = 1e308  # for a total that overflows, so that it still beats having none
_ROUNDING = 1e-14  # of a gradient, as a share of the sum of the slopes
_RESOLVED = 1e-3  # of the distance to the nearest row; a coordinate's rounding below it is harmless
_DOMINANT = 0.2  # of the weights: a row with more is tested, which costs about one step
_STALL_ULPS = 4  # a step of no more in any coordinate is rounding, and so a stall
_MAX_STALLS = 4  # in a row end the iteration; after fewer, a new direction may still gain
_MAX_LINE_STEPS = 60  # more than the bits of a float64
_WOLFE = 0.1  # of the first derivative, at which a line search ends: the usual for conjugate gradients
_MAX_STRETCH = 16.0  # of a step that falls short, since a flat derivative sends the secant to infinity
_SAFEGUARD = 0.1  # of a bracket, at each end, which the secant must avoid so that the bracket shrinks
_KINK = 0.01  # of the step: a bracket so narrow holds a row, where the derivative jumps


class CompiledPenalty(NamedTuple):
    """A penalty as kernels take it, with working arrays for n rows."""

    value: int  # the address of Phi
    slope: int  # and of Phi'
    degree: float  # of a pure power, or else 0
    unit: float  # what a distance is multiplied by to be in the data's units, in which Phi is stated
    members: Floats  # (p, n) the rows of one cluster come first
    distances: Floats  # (n,) like the rest
    out: Floats
    along: Floats
    across: Floats


@helper
def unit_for(penalty: CompiledPenalty, farthest: float) -> float:
    """A pure power is taken of distances relative to the farthest, so that it stays in range."""
    return 1 / farthest if penalty.degree > 0 and farthest > 0 else penalty.unit


@helper
def _extremes(distances: Floats, size: int) -> tuple[int, float]:
    """The nearest row, and the farthest distance."""
    bits = distances.view(np.int64)  # they sort alike, and integer extremes vectorise
    least = most = bits[0]
    for i in range(size):
        least, most = min(least, bits[i]), max(most, bits[i])
    nearest = 0
    while bits[nearest] != least:
        nearest += 1
    return nearest, float(np.int64(most).view(np.float64))


@reduction
def total_penalty(penalty: CompiledPenalty, costs: Floats, labels: Ints) -> float:
    """Of the kept rows. For a pure power it is the root of the sum, which stays in range."""
    distances, out = penalty.distances, penalty.out
    for i in range(len(costs)):
        distance = math.sqrt(costs[i])
        distances[i] = distance if labels[i] >= 0 else 0.0
    farthest, total = _extremes(distances, len(costs))[1], 0.0
    call(penalty.value, distances, out, len(costs), unit_for(penalty, farthest))
    for i in range(len(out)):
        total += out[i]
    return farthest * total ** (1 / penalty.degree) if penalty.degree > 0 else min(total, _LARGEST)


@reduction
def _measure(penalty: CompiledPenalty, size: int, center: Floats) -> tuple[int, float]:
    """Set the distances, and return their `_extremes`."""
    members, distances = penalty.members, penalty.distances
    for d in range(len(center)):
        origin = center[d]
        for i in range(size):
            distances[i] = (distances[i] if d else 0.0) + (members[d, i] - origin) ** 2
    for i in range(size):
        distances[i] = math.sqrt(distances[i])
    return _extremes(distances, size)


@reduction
def _weiszfeld_step(
    penalty: CompiledPenalty, size: int, center: Floats, unit: float, step: Floats
) -> tuple[float, float, float]:
    """Set `step` to the weighted mean less the centre, and `out` to the weights.

    Returns the weights' sum; and over that, the slopes of the rows on the centre and the step's rounding.
    """
    members, distances, out = penalty.members, penalty.distances, penalty.out
    call(penalty.slope, distances, out, size, unit)
    at_center = slopes = weights = 0.0
    for i in range(size):
        slope, apart = out[i], distances[i] > 0
        out[i] = weight = slope / distances[i] if apart else 0.0
        at_center += 0.0 if apart else slope
        slopes += slope
        weights += weight
    for d in range(len(center)):
        total, origin = 0.0, center[d]
        for i in range(size):
            total += out[i] * (members[d, i] - origin)
        step[d] = total / weights
    return weights, at_center / weights, _ROUNDING * slopes / weights


@helper
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for d in range(len(first)):
        total += first[d] * second[d]
    return total


@reduction
def _project(penalty: CompiledPenalty, size: int, center: Floats, direction: Floats, length: float) -> None:
    """Each row's place along the line, and its squared distance from it."""
    members, along, across = penalty.members, penalty.along, penalty.across
    for d in range(len(center)):
        origin, share = center[d], direction[d] / length
        for i in range(size):
            along[i] = (along[i] if d else 0.0) + share * (members[d, i] - origin)
    for d in range(len(center)):
        origin, share = center[d], direction[d] / length
        for i in range(size):
            across[i] = (across[i] if d else 0.0) + (members[d, i] - origin - share * along[i]) ** 2


@reduction
def _directional_derivative(penalty: CompiledPenalty, size: int, unit: float, step: float) -> float:
    """Of the total penalty, so far along that line."""
    along, across, distances, out = penalty.along, penalty.across, penalty.distances, penalty.out
    for i in range(size):
        distances[i] = math.sqrt((along[i] - step) ** 2 + across[i])
    call(penalty.slope, distances, out, size, unit)
    total = 0.0
    for i in range(size):
        cosine = (step - along[i]) / distances[i]
        total += out[i] * cosine if distances[i] > 0 else 0.0
    return total


@helper
def _line_search(
    penalty: CompiledPenalty, size: int, unit: float, first: float, step: float, limit: float
) -> float:
    """A step below `limit` that meets Wolfe's strong curvature condition, by safeguarded secants.

    `first` is the directional derivative at 0, which is negative.
    """
    low, high, at_low, at_high = 0.0, limit, first, 0.0
    for _ in range(_MAX_LINE_STEPS):
        derivative = _directional_derivative(penalty, size, unit, step)
        if abs(derivative) <= -_WOLFE * first:
            return step
        if derivative < 0:
            low, at_low = step, derivative
            step = min(step / max(1 - derivative / first, 1 / _MAX_STRETCH), (step + limit) / 2)
        else:
            high, at_high = step, derivative
        if at_high > 0:
            if high - low < _KINK * low:
                break
            step = low + (high - low) * min(max(at_low / (at_low - at_high), _SAFEGUARD), 1 - _SAFEGUARD)
    return low


@helper
def _is_optimal(penalty: CompiledPenalty, size: int, point: Floats, scratch: Floats) -> bool:
    unit = unit_for(penalty, _measure(penalty, size, point)[1])
    _, at_center, rounding = _weiszfeld_step(penalty, size, point, unit, scratch)
    return not math.sqrt(_dot(scratch, scratch)) > at_center + rounding  # NaN if all rows are there


@allocating
def phi_mean(penalty: CompiledPenalty, size: int, center: Floats, steps: np.int64) -> bool:
    """Move the centre towards the Phi-mean of the first `size` members, and say whether it got there."""
    p, vectors, stalls = len(center), np.empty((5, len(center))), 0
    downhill, previous, direction, row, scratch = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    for count in range(steps):
        nearest, farthest = _measure(penalty, size, center)
        unit, gap = unit_for(penalty, farthest), penalty.distances[nearest]
        weights, at_center, rounding = _weiszfeld_step(penalty, size, center, unit, downhill)
        for d in range(p):  # or else the rounding of one coordinate would hide the gradient in the others
            if abs(downhill[d]) <= _EPSILON * abs(center[d]) < _RESOLVED * gap:
                downhill[d] = 0.0
            row[d] = penalty.members[d, nearest]
        norm = math.sqrt(_dot(downhill, downhill))
        if not norm > at_center + rounding or stalls == _MAX_STALLS:
            return True
        if penalty.out[nearest] > _DOMINANT * weights and _is_optimal(penalty, size, row, scratch):
            copy_into(center, row)
            return True

        beta = 0.0
        if count and not stalls and not at_center:
            beta = (norm**2 - _dot(downhill, previous)) / _dot(previous, previous)
        is_conjugate = beta > 0 and norm**2 + beta * _dot(downhill, direction) > 0  # or it leads uphill
        for d in range(p):
            direction[d] = downhill[d] + (beta * direction[d] if is_conjugate else 0.0)
            previous[d] = downhill[d]
        length = math.sqrt(_dot(direction, direction))
        guess = _dot(downhill, direction) / length - at_center
        _project(penalty, size, center, direction, length)
        step = _line_search(penalty, size, unit, -guess * weights, min(guess, farthest), farthest)
        stalls += 1
        for d in range(p):
            move = step * (direction[d] / length)
            center[d] += move
            if abs(move) > _STALL_ULPS * _EPSILON * abs(center[d]) + rounding:
                stalls = 0
    return False
