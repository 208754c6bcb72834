"""The Phi-mean of one cluster (Proposition 2.1 of García-Escudero, Gordaliza and Matrán 1999).

Only the penalty's slope is used. Its value would lose the clean rows beside one kept outlier at 1e100.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import allocating, helper, reduction

_LINE_STEPS = 60
_NUDGE = 1e-6
_SPACING = 2.3e-16  # of float64
_FLAT = 0.1  # of the first pull, at which a line search ends
_BALANCED = 1e-14  # of the rows' pulls added up, which is rounding


class Penalised(NamedTuple):
    """A compiled penalty, with room to apply it."""

    value: int  # addresses
    slope: int
    degree: float  # of a pure power, or else 0
    unit: float  # the data's unit of length, in which the penalty is stated, for one of the columns'
    members: Floats  # (p, n) the rows of one cluster come first
    distances: Floats  # (n,) like the rest
    out: Floats
    along: Floats
    across: Floats


def with_room(value: int, slope: int, degree: float, unit: float, columns: Floats) -> Penalised:
    """A penalty with working arrays of its own, for these rows."""
    return Penalised(value, slope, degree, unit, np.empty_like(columns), *np.empty((4, columns.shape[1])))


@helper
def unit_for(penalty: Penalised, farthest: float) -> float:
    """A pure power is taken of distances relative to the farthest, so that it stays in range."""
    return 1 / farthest if penalty.degree > 0 and farthest > 0 else penalty.unit


@reduction
def _pull(
    penalty: Penalised, size: int, center: Floats, unit: float, pull: Floats
) -> tuple[float, float, float]:
    """Set `pull` to minus the gradient. Returns what rows on the centre can resist, and the sums of the
    others' slopes and of their weights, slope over distance. The weights are left in `out`."""
    members, distances, out = penalty.members, penalty.distances, penalty.out
    call(penalty.slope, distances, out, size, unit)
    resisted = slopes = weights = 0.0
    for i in range(size):
        slope, apart = out[i], distances[i] > 0
        weight = slope / distances[i] if apart else 0.0
        resisted += 0.0 if apart else slope
        slopes += slope
        weights += weight
        out[i] = weight
    for d in range(len(center)):
        total, origin = 0.0, center[d]
        for i in range(size):
            total += out[i] * (members[d, i] - origin)
        pull[d] = total
    return resisted, slopes, weights


@reduction
def _measure(penalty: Penalised, size: int, center: Floats) -> tuple[int, float]:
    """Set the distances. Returns the nearest row, and the farthest distance."""
    members, distances = penalty.members, penalty.distances
    for d in range(len(center)):
        origin = center[d]
        for i in range(size):
            distances[i] = (distances[i] if d else 0.0) + (members[d, i] - origin) ** 2
    for i in range(size):
        distances[i] = math.sqrt(distances[i])
    bits = distances.view(np.int64)  # they sort alike, and integer extremes vectorise
    least = most = bits[0]
    for i in range(size):
        least, most = min(least, bits[i]), max(most, bits[i])
    nearest = 0
    while bits[nearest] != least:
        nearest += 1
    return nearest, float(np.int64(most).view(np.float64))


@helper
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for d in range(len(first)):
        total += first[d] * second[d]
    return total


@reduction
def _project(penalty: Penalised, size: int, center: Floats, direction: Floats, length: float) -> None:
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
def _pull_along(penalty: Penalised, size: int, unit: float, step: float) -> float:
    along, across, distances, out = penalty.along, penalty.across, penalty.distances, penalty.out
    for i in range(size):
        distances[i] = math.sqrt((along[i] - step) ** 2 + across[i])
    call(penalty.slope, distances, out, size, unit)
    total = 0.0
    for i in range(size):
        cosine = (along[i] - step) / distances[i]
        total += out[i] * cosine if distances[i] > 0 else 0.0
    return total


@helper
def _line_search(
    penalty: Penalised, size: int, unit: float, first: float, step: float, limit: float
) -> float:
    """A step at which little is left of the `first` pull, by secants kept inside a bracket."""
    low, high, low_pull, high_pull = 0.0, limit, first, 0.0
    for _ in range(_LINE_STEPS):
        pull = _pull_along(penalty, size, unit, step)
        if abs(pull) <= _FLAT * first:
            return step
        if pull > 0:
            stretch = first / (first - pull) if pull < first * (15 / 16) else 16.0
            low, low_pull = step, pull
            step = min(step * stretch, (step + limit) / 2)
        else:
            high, high_pull = step, pull
        if high_pull < 0:
            if high - low < 0.01 * low:  # the pull jumps here, at a row
                break
            step = low + (high - low) * min(max(low_pull / (low_pull - high_pull), 0.1), 0.9)
    return low


@reduction
def _newton_step(
    penalty: Penalised, size: int, center: Floats, unit: float, weights: float, step: Floats, hessian: Floats
) -> None:
    """Turn the step to the reweighted mean into Newton's, with any negative curvature left out."""
    members, distances, bends, p = penalty.members, penalty.distances, penalty.along, len(center)
    call(penalty.slope, distances, bends, size, unit * (1 + _NUDGE))
    for i in range(size):
        weight = penalty.out[i]
        curvature = max(0.0, (bends[i] / distances[i] - weight) / _NUDGE)
        bends[i] = (curvature - weight) / weights if distances[i] > 0 else 0.0
        penalty.across[i] = 1 / distances[i] if distances[i] > 0 else 0.0
    for d in range(p):
        for e in range(d + 1):
            total, one, other = 1 + 1e-12 if d == e else 0.0, center[d], center[e]
            for i in range(size):
                inverse = penalty.across[i]
                total += bends[i] * ((members[d, i] - one) * inverse) * ((members[e, i] - other) * inverse)
            hessian[d, e] = hessian[e, d] = total
    for d in range(p):  # Gauss-Jordan elimination; Numba's own solver takes seconds to compile
        hessian[d, d] = max(hessian[d, d], 1e-13)
        for e in range(p):
            factor = hessian[e, d] / hessian[d, d] if e != d else 0.0
            step[e] -= factor * step[d]
            for column in range(d + 1, p):
                hessian[e, column] -= factor * hessian[d, column]
    for d in range(p):
        step[d] /= hessian[d, d]


@helper
def _rests_on(penalty: Penalised, size: int, row: int, center: Floats, scratch: Floats) -> bool:
    """Put the centre on this row if that is the optimum, which steps would only creep towards."""
    place, pull = scratch[0], scratch[1]
    for d in range(len(center)):
        place[d] = penalty.members[d, row]
    unit = unit_for(penalty, _measure(penalty, size, place)[1])
    resisted, slopes, _ = _pull(penalty, size, place, unit, pull)
    if math.sqrt(_dot(pull, pull)) > resisted + _BALANCED * slopes:
        return False
    for d in range(len(center)):
        center[d] = place[d]
    return True


@allocating
def locate(penalty: Penalised, size: int, center: Floats, steps: np.int64) -> bool:
    """Move the centre towards the Phi-mean of the first `size` members, and say whether it got there.

    Steps towards the reweighted mean, which are safe, alternate with Newton's, which follow a narrow valley.
    """
    p = len(center)
    scratch, hessian = np.empty((4, p)), np.empty((p, p))
    pull, direction, idle = scratch[2], scratch[3], 0
    for count in range(steps):
        nearest, farthest = _measure(penalty, size, center)
        unit, gap = unit_for(penalty, farthest), penalty.distances[nearest]
        resisted, slopes, weights = _pull(penalty, size, center, unit, pull)
        for d in range(p):  # or else the rounding of one coordinate would hide the pull on the others
            if abs(pull[d] / weights) <= _SPACING * abs(center[d]) < 1e-3 * gap:
                pull[d] = 0.0
        strength = math.sqrt(_dot(pull, pull))
        if not strength > resisted + _BALANCED * slopes:
            return True
        suspect = penalty.out[nearest] > 0.2 * weights or gap == farthest or count % 8 == 7
        if gap > 0 and suspect and _rests_on(penalty, size, nearest, center, scratch):
            return True

        idle += 1
        if idle > 4:
            return True

        for d in range(p):
            direction[d] = pull[d] / weights
        if count % 2 and p > 1 and resisted == 0:
            _newton_step(penalty, size, center, unit, weights, direction, hessian)
        length = math.sqrt(_dot(direction, direction))
        first = _dot(pull, direction) / length - resisted
        if not first > 0:  # rounding has spoilt Newton's step
            continue
        _project(penalty, size, center, direction, length)
        guess = min(length * (1 - resisted / strength), farthest)
        step = _line_search(penalty, size, unit, first, guess, farthest)
        for d in range(p):
            move = step * (direction[d] / length)
            center[d] += move
            if abs(move) > 4 * _SPACING * abs(center[d]) + _BALANCED * slopes / weights:
                idle = 0
    return False
