"""A centre's gain at given prices: the sum over rows of max(0, price - cost), and the climb to its peaks."""

import math
from typing import Any, NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import helper, kernel, reduction

_COSTLIEST = 1e30  # of the mean cost; it keeps infinity out of the sums, and no price comes near it
CLIMBING_STEPS: Any = np.int64(10)  # a plain constant would compile `climb` twice
_NEGLIGIBLE = 1e-7  # a centre's weight in the smoothed maximum


class Costing(NamedTuple):
    """How a squared distance becomes a cost: `weight` times the penalty at `unit` times the distance."""

    value: int  # the compiled penalty's addresses, or 0 for the square
    slope: int
    unit: float
    weight: float
    convex_degree: float  # of a power above 2; 0 for a penalty that is concave in the squared distance


@helper
def to_costs(costing: Costing, squares: Floats, costs: Floats, count: int) -> None:
    if costing.value:
        for i in range(count):
            costs[i] = math.sqrt(squares[i])
        call(costing.value, costs, costs, count, costing.unit)
        for i in range(count):
            costs[i] = min(costs[i] * costing.weight, _COSTLIEST)
    else:
        for i in range(count):
            costs[i] = min(squares[i] * costing.unit * costing.unit * costing.weight, _COSTLIEST)


@reduction
def gain_of(prices: Floats, costs: Floats) -> float:
    total = 0.0
    for i in range(len(prices)):
        total += max(prices[i] - costs[i], 0.0)
    return total


@helper
def _measure(columns: Floats, costing: Costing, center: Floats, squares: Floats, costs: Floats) -> None:
    for i in range(len(squares)):
        squares[i] = 0.0
    for d in range(len(center)):
        origin = center[d]
        for i in range(len(squares)):
            squares[i] += (columns[d, i] - origin) ** 2
    to_costs(costing, squares, costs, len(squares))


@reduction
def _step(columns: Floats, weights: Floats, damping: float, center: Floats, moved: Floats) -> None:
    """Towards the rows' weighted mean."""
    total = 0.0
    for i in range(len(weights)):
        total += weights[i]
    for d in range(len(center)):
        pull, origin = 0.0, center[d]
        for i in range(len(weights)):
            pull += weights[i] * (columns[d, i] - origin)
        moved[d] = origin + pull / (total * damping) if 0 < total < np.inf else origin


@kernel
def climb(
    columns: Floats, costing: Costing, prices: Floats, box: Floats, centers: Floats, steps: int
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
            _measure(columns, costing, moved, squares, trial)
            gain, passes = gain_of(prices, trial), passes + 1
            if not gain > best:
                break
            best = gain
            for d in range(p):
                center[d] = moved[d]
            for i in range(n):
                costs[j, i], weights[i] = trial[i], 1.0 if trial[i] < prices[i] else 0.0
            if step == steps:
                break
            if costing.value:
                for i in range(n):
                    squares[i] = math.sqrt(squares[i])
                call(costing.slope, squares, trial, n, costing.unit)
                for i in range(n):
                    weights[i] = trial[i] / squares[i] if weights[i] and squares[i] else 0.0
            _step(columns, weights, max(1.0, costing.convex_degree - 1), center, moved)
    return costs, passes


@reduction
def _rounded_gain(prices: Floats, costs: Floats, width: float) -> float:
    """The gain, with each row's corner rounded off over this width."""
    total = 0.0
    for i in range(len(prices)):
        excess = prices[i] - costs[i] + width / 2
        inside = min(max(excess, 0.0), width)
        total += inside * (excess - inside / 2)
    return total / width


@kernel
def soft_greatest_gain(costs: Floats, prices: Floats, width: float) -> tuple[float, Floats, Floats]:
    """A smooth stand-in for the greatest gain of some centres; its gradient; and each centre's part in it."""
    m, n = costs.shape
    weights, gradient, greatest, total = np.empty(m), np.empty(n), -np.inf, 0.0
    for j in range(m):
        weights[j] = _rounded_gain(prices, costs[j], width)
        greatest = max(greatest, weights[j])
    for j in range(m):
        weights[j] = math.exp(max((weights[j] - greatest) / width, -50.0))
        total += weights[j]
    for i in range(n):
        gradient[i] = 0.0
    for j in range(m):
        weights[j] /= total
        if weights[j] > _NEGLIGIBLE:
            share = weights[j] / width
            for i in range(n):
                gradient[i] += share * min(max(prices[i] - costs[j, i] + width / 2, 0.0), width)
    return greatest + width * math.log(total), gradient, weights
