"""The pricing problem of the Lagrangian bound: the centre m with the greatest gain.

At the prices p_i, its gain is the sum over rows of max(0, p_i - Phi(|x_i - m|)). `climb` finds local maxima
by mean shift: m moves to the mean of the rows that gain, with Weiszfeld's weights Phi'(d_i) / d_i.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import helper, kernel, reduction

_COSTLIEST = 1e30  # of the mean cost; it keeps infinity out of the sums, and no price comes near it
CLIMBING_STEPS: Any = np.int64(10)  # by when it has mostly settled; a plain int would compile `climb` twice
_NEGLIGIBLE = 1e-7  # a centre's weight in the smoothed maximum, below which its gradient is not worth a pass
_LEAST_EXPONENT = -50.0  # of such a weight, which keeps clear of slow subnormal numbers


class CostFunction(NamedTuple):
    """How a squared distance becomes a cost: `weight` times the penalty at `unit` times the distance."""

    value: int  # the compiled penalty's addresses, or 0 for the square
    slope: int
    unit: float
    weight: float
    convex_degree: float  # of a power above 2; 0 for a penalty that is concave in the squared distance


@helper
def to_costs(cost: CostFunction, squares: Floats, costs: Floats, count: int) -> None:
    if cost.value:
        for i in range(count):
            costs[i] = math.sqrt(squares[i])
        call(cost.value, costs, costs, count, cost.unit)
        for i in range(count):
            costs[i] = min(costs[i] * cost.weight, _COSTLIEST)
    else:
        for i in range(count):
            costs[i] = min(squares[i] * cost.unit * cost.unit * cost.weight, _COSTLIEST)


@reduction
def gain_of(prices: Floats, costs: Floats) -> float:
    total = 0.0
    for i in range(len(prices)):
        total += max(prices[i] - costs[i], 0.0)
    return total


@helper
def _measure(columns: Floats, cost: CostFunction, center: Floats, squares: Floats, costs: Floats) -> None:
    squares[:] = 0.0
    for d in range(len(center)):
        origin = center[d]
        for i in range(len(squares)):
            squares[i] += (columns[d, i] - origin) ** 2
    to_costs(cost, squares, costs, len(squares))


@reduction
def _step(columns: Floats, weights: Floats, damping: float, center: Floats, moved: Floats) -> None:
    """Towards the rows' weighted mean. A power above 2 would overshoot without `damping`."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    for d in range(len(center)):
        shift, origin = 0.0, center[d]
        for i in range(len(weights)):
            shift += weights[i] * (columns[d, i] - origin)
        moved[d] = origin + shift / (total * damping) if 0 < total < np.inf else origin


@kernel
def climb(
    columns: Floats, cost: CostFunction, prices: Floats, box: Floats, centers: Floats, steps: int
) -> tuple[Floats, int]:
    """Move each centre uphill in gain, within the box. Returns their rows of costs, and the passes made."""
    p, n = columns.shape
    costs = np.empty((len(centers), n))
    squares, weights, trial, moved, passes = np.empty(n), np.empty(n), np.empty(n), np.empty(p), 0
    for j in range(len(centers)):
        center, best = centers[j], -1.0
        for step in range(steps + 1):
            for d in range(p):
                moved[d] = min(max(moved[d] if step else center[d], box[0, d]), box[1, d])
            _measure(columns, cost, moved, squares, trial)
            gain, passes = gain_of(prices, trial), passes + 1
            if not gain > best:
                break
            best = gain
            copy_into(center, moved)
            for i in range(n):
                costs[j, i], weights[i] = trial[i], 1.0 if trial[i] < prices[i] else 0.0
            if step == steps:
                break
            if cost.value:
                for i in range(n):
                    squares[i] = math.sqrt(squares[i])
                call(cost.slope, squares, trial, n, cost.unit)
                for i in range(n):
                    weights[i] = trial[i] / squares[i] if weights[i] and squares[i] else 0.0
            _step(columns, weights, max(1.0, cost.convex_degree - 1), center, moved)
    return costs, passes


@reduction
def _smoothed_gain(prices: Floats, costs: Floats, width: float) -> float:
    """The gain, with each row's max(0, .) smoothed over this width, as in Huber's function."""
    total = 0.0
    for i in range(len(prices)):
        excess = prices[i] - costs[i] + width / 2
        inside = min(max(excess, 0.0), width)
        total += inside * (excess - inside / 2)
    return total / width


@kernel
def soft_greatest_gain(costs: Floats, prices: Floats, width: float) -> tuple[float, Floats, Floats]:
    """The log-sum-exp of some centres' smoothed gains, its gradient in the prices, and its weights."""
    m, n = costs.shape
    weights, gradient, greatest, total = np.empty(m), np.empty(n), -np.inf, 0.0
    for j in range(m):
        weights[j] = _smoothed_gain(prices, costs[j], width)
        greatest = max(greatest, weights[j])
    for j in range(m):
        weights[j] = math.exp(max((weights[j] - greatest) / width, _LEAST_EXPONENT))
        total += weights[j]
    gradient[:] = 0.0
    for j in range(m):
        weights[j] /= total
        if weights[j] > _NEGLIGIBLE:
            share = weights[j] / width
            for i in range(n):
                gradient[i] += share * min(max(prices[i] - costs[j, i] + width / 2, 0.0), width)
    return greatest + width * math.log(total), gradient, weights
