"""A proved upper bound on the gain of any centre, by spatial branch and bound over boxes.

Within a box a row's squared distance s lies between two extremes, and its gain is convex in s, so it lies
below the chord between them. The chords add up to a concave quadratic in the centre, whose peak limits the
box. Its excess shrinks with the square of the box's width. Depth first, a box whose peak is within the limit
is pruned. Any other is cut down to where the quadratic exceeds the limit, and bisected along its widest axis.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.proofs import gains
from robfw_builtin.estimators.trimmed_kmeans.proofs.gains import CostFunction
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, kernel, reduction

_LOW, _HIGH, _ORIGIN, _LINEAR = range(4)  # the vectors of a box
_HEIGHT, _CURVATURE = range(2)  # and its numbers
_NEAR, _FAR, _MIDDLE = range(3)
_DEPTH = 2200  # halvings that span float64
_DEPTH_PER_AXIS = 64  # further ones that the stack holds, for the digits of each coordinate
_REPORTED = 64  # of the centres that raised the limit: the last and best, which are enough for the pool
_ULP = math.ulp(1.0)
_ULPS_PER_TERM = 8  # more than the roundings in one row's term of a quadratic
_MAX_GROWTH = 1e30  # of a squared distance across a box; it keeps a tangent finite
_BOX_OVERHEAD = 24  # a box costs as much as so many more rows


class _Stack(NamedTuple):
    """Boxes that wait. The rows still in doubt come first in `order`.

    Under the square, those that gain all over a box add up to height + 2 linear.u - curvature u.u, at u from
    its origin.
    """

    vectors: Floats  # (depth, 4, p)
    numbers: Floats  # (depth, 2)
    counts: Ints  # (depth,)
    order: Ints  # (n,)


class _Rows(NamedTuple):
    """The rows in doubt, as seen from the box in hand."""

    offsets: Floats  # (p, n) from its origin
    prices: Floats
    squares: Floats  # (3, n) least, greatest and from the origin
    costs: Floats  # (3, n) likewise
    slopes: Floats  # of the chords


def rounding_error(n: int, p: int, cost: CostFunction) -> float:
    """How far rounding can put a gain above its limit, as a share of the sum of the prices.

    No term of a quadratic exceeds its row's price, or that times the degree of a high power. A sum has at
    most n of them, and is then carried through at most `_DEPTH` halvings of each axis.
    """
    return _ULPS_PER_TERM * (n + _DEPTH * p) * _ULP * max(1.0, cost.convex_degree)


@helper
def _enter(columns: Floats, prices: Floats, stack: _Stack, top: int, rows: _Rows) -> None:
    """Move the box's origin to its middle, and measure its rows."""
    box, numbers, count = stack.vectors[top], stack.numbers[top], stack.counts[top]
    for i in range(count):
        rows.prices[i] = prices[np.uint64(stack.order[i])]
        rows.squares[_NEAR, i] = rows.squares[_FAR, i] = rows.squares[_MIDDLE, i] = 0.0
    for d in range(len(columns)):
        least, greatest = np.inf, -np.inf
        for i in range(count):
            rows.offsets[d, i] = value = columns[d, np.uint64(stack.order[i])]
            least, greatest = min(least, value), max(greatest, value)
        low, high = box[_LOW, d], box[_HIGH, d]
        # No centre loses by moving towards all its rows. That skips the empty space before an outlier.
        if numbers[_CURVATURE] == 0:
            low, high = min(max(least, low), high), min(max(greatest, low), high)
            box[_LOW, d], box[_HIGH, d] = low, high
        middle = (low + high) / 2
        shift, box[_ORIGIN, d] = middle - box[_ORIGIN, d], middle
        numbers[_HEIGHT] += shift * (2 * box[_LINEAR, d] - numbers[_CURVATURE] * shift)
        box[_LINEAR, d] -= numbers[_CURVATURE] * shift
        for i in range(count):
            value = rows.offsets[d, i]
            rows.squares[_NEAR, i] += max(max(low - value, value - high), 0.0) ** 2
            rows.squares[_FAR, i] += max(value - low, high - value) ** 2
            rows.squares[_MIDDLE, i] += (value - middle) ** 2
            rows.offsets[d, i] = value - middle


@reduction
def _add_chords(rows: _Rows, count: int, linear: Floats) -> tuple[float, float, float]:
    """The chords' height and curvature, and the true gain at the origin. Their linear term is added on."""
    height = curvature = gain = 0.0
    for i in range(count):
        price, near = rows.prices[i], rows.squares[_NEAR, i]
        most, span = max(price - rows.costs[_NEAR, i], 0.0), rows.squares[_FAR, i] - near
        fall = max(most - max(price - rows.costs[_FAR, i], 0.0), 0.0)
        rows.slopes[i] = slope = fall / span if span > 0 else 0.0
        height += most - slope * (rows.squares[_MIDDLE, i] - near)
        curvature += slope
        gain += max(price - rows.costs[_MIDDLE, i], 0.0)
    for d in range(len(linear)):
        total = 0.0
        for i in range(count):
            total += rows.slopes[i] * rows.offsets[d, i]
        linear[d] += total
    return height, curvature, gain


@helper
def _drop_settled(cost: CostFunction, stack: _Stack, top: int, rows: _Rows) -> None:
    """Forget the rows that gain nowhere in the box, and fold in those that gain all over it."""
    doubtful, order, curvature = 0, stack.order, cost.unit * cost.unit * cost.weight
    for i in range(stack.counts[top]):
        is_folded = cost.value == 0 and rows.costs[_FAR, i] < rows.prices[i]
        if is_folded:
            stack.numbers[top, _HEIGHT] += rows.prices[i] - rows.costs[_MIDDLE, i]
            stack.numbers[top, _CURVATURE] += curvature
            for d in range(len(rows.offsets)):
                stack.vectors[top, _LINEAR, d] += curvature * rows.offsets[d, i]
        order[doubtful], order[i] = order[i], order[doubtful]
        doubtful += (rows.costs[_NEAR, i] < rows.prices[i]) & (not is_folded)
    stack.counts[top] = doubtful


@helper
def _peak(box: Floats, linear: Floats, curvature: float, d: int) -> tuple[float, float]:
    """Along one axis: where in the box the quadratic is highest, and its rise from the origin."""
    low, high = box[_LOW, d] - box[_ORIGIN, d], box[_HIGH, d] - box[_ORIGIN, d]
    place = min(max(linear[d] / curvature, low), high) if curvature > 0 else 0.0
    return place, place * (2 * linear[d] - curvature * place)


@helper
def _narrow(box: Floats, linear: Floats, curvature: float, excess: float) -> int:
    """Cut the box to where the quadratic is within `excess` of its peak. Returns the widest axis."""
    widest = 0
    for d in range(len(linear)):
        if curvature > 0:
            summit, origin = linear[d] / curvature, box[_ORIGIN, d]
            reach = math.hypot(summit - _peak(box, linear, curvature, d)[0], math.sqrt(excess / curvature))
            reach += 2 * _ULPS_PER_TERM * _ULP * (reach + abs(summit)) + _ULP * abs(origin)
            box[_LOW, d] = max(box[_LOW, d], origin + (summit - reach))
            box[_HIGH, d] = min(box[_HIGH, d], origin + (summit + reach))
        if box[_HIGH, d] - box[_LOW, d] > box[_HIGH, widest] - box[_LOW, widest]:
            widest = d
    return widest


@kernel
def limit_gain(
    columns: Floats,
    cost: CostFunction,
    prices: Floats,
    region: Floats,
    limit: float,
    slack: float,
    budget: float,
) -> tuple[float, Floats, float]:
    """Prove that no centre in the region gains more than `limit`, which rises to `slack` above any gain met.

    Returns the limit, or infinity if the budget runs out; the centres that raised it; and the work done.
    """
    p, n = columns.shape
    depth = _DEPTH + _DEPTH_PER_AXIS * p
    stack = _Stack(
        np.empty((depth, 4, p)), np.empty((depth, 2)), np.empty(depth, np.int64), np.empty(n, np.int64)
    )
    rows = _Rows(np.empty((p, n)), np.empty(n), np.empty((3, n)), np.empty((3, n)), np.empty(n))
    linear, met, raised, work = np.empty(p), np.empty((_REPORTED, p)), 0, 0.0
    top = n - n  # a plain 0 would compile the helpers twice
    for i in range(n):
        stack.order[i] = i
    stack.vectors[0] = 0.0
    copy_into(stack.vectors[0, :_ORIGIN], region)
    stack.numbers[0, _HEIGHT], stack.numbers[0, _CURVATURE], stack.counts[0] = 0.0, 0.0, n

    while top >= 0 and work < budget:
        box, numbers, count = stack.vectors[top], stack.numbers[top], stack.counts[top]
        work += (count + _BOX_OVERHEAD) * (p + 2)
        _enter(columns, prices, stack, top, rows)
        for which in range(3):
            gains.to_costs(cost, rows.squares[which], rows.costs[which], count)
        for i in range(count if cost.convex_degree else 0):  # the tangent takes the penalty's place
            near = rows.squares[_NEAR, i]
            growth = min((rows.squares[_FAR, i] - near) / near, _MAX_GROWTH) if near > 0 else 0.0
            rows.costs[_FAR, i] = rows.costs[_NEAR, i] * (1 + cost.convex_degree / 2 * growth)
        copy_into(linear, box[_LINEAR])
        peak, curvature, gain = _add_chords(rows, count, linear)
        peak += numbers[_HEIGHT]
        gain += numbers[_HEIGHT]
        curvature += numbers[_CURVATURE]
        if gain + slack / 2 > limit:  # halving alone would creep up to this peak, and prune little meanwhile
            start = met[raised % len(met) : raised % len(met) + 1]
            copy_into(start[0], box[_ORIGIN])
            costs, passes = gains.climb(columns, cost, prices, region, start, gains.CLIMBING_STEPS)
            limit, raised = max(gain, gains.gain_of(prices, costs[0])) + slack, raised + 1
            work += passes * n * p
        for d in range(p):
            peak += _peak(box, linear, curvature, d)[1]
        if peak <= limit:
            top -= 1
            continue

        d = _narrow(box, linear, curvature, peak - limit)
        cut = (box[_LOW, d] + box[_HIGH, d]) / 2
        if top + 1 == depth or not box[_LOW, d] < cut < box[_HIGH, d]:
            limit, top = peak if peak < np.inf else np.inf, top - 1
            continue
        _drop_settled(cost, stack, top, rows)
        copy_into(stack.vectors[top + 1], box)
        copy_into(stack.numbers[top + 1], numbers)
        stack.counts[top + 1] = stack.counts[top]
        box[_LOW, d] = stack.vectors[top + 1, _HIGH, d] = cut
        top += 1
    return limit if top < 0 else np.inf, met[: min(raised, len(met))], work
