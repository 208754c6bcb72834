"""Iteratively reweighted least squares (IRLS).

Each step gives row i the weight psi(r_i / s) / (r_i / s), fits by weighted least squares, and takes the new
residuals r. The scale s is fixed, or else is their median absolute value over 0.6745 at each step.

We depart from that in two ways.

1. Once the weights hardly change and the steps shrink, the residuals are extrapolated along their last
   change. That is Anderson acceleration with a memory of one step, and it about halves the steps.
2. Beside gross outliers the MAD falls by a fixed factor at each step, which could take thousands of steps.
   So once it has fallen 1e8-fold we square the weights, while each step gains another 1e8. Then we multiply
   the scale by 1e4 once, so that it still meets its fixed points from above.
"""

import math
from typing import Any

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.losses import QUARTILE
from robfw_builtin.estimators.classical.subsets.elimination import from_bits
from robfw_builtin.estimators.classical.subsets.least_squares import fit_weighted
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, kernel, reduction, vectorised
from robfw_builtin.numerics.selection import find_cutoff

_SETTLED = 1e-10  # the greatest change in a weight
_NEAR = 5e-3  # such a change, below which the iteration has chosen its solution
_MOST_AHEAD = 10.0  # steps that one extrapolation may stand for, so that it passes no other solution
_LONG_FALL = 1e-8  # of the scale. Ordinary data never fall so far, and so take the plain steps.
_STEP_BACK = 1e4  # a factor for the scale, which is more than the outliers' pull can add to it
_INFINITY_BITS = 0x7FF0000000000000


@helper
def _mad(bits: Ints, guess: int) -> tuple[float, int]:
    """It comes with the next guess at the median's bits."""
    cutoff, ties = find_cutoff(bits, (len(bits) + 1) // 2, guess)
    below, above = 0, _INFINITY_BITS
    for i in range(len(bits)):
        below = max(below, bits[i] if bits[i] <= cutoff else 0)
        above = min(above, bits[i] if bits[i] > cutoff else _INFINITY_BITS)
    other = below if ties or len(bits) % 2 else above
    return (from_bits(below) + from_bits(other)) / 2 / QUARTILE, below + (above - below) // 2


@vectorised
def _weigh(
    abs_residuals: Floats, corner: float, is_biweight: bool, weights: Floats, before: Floats
) -> tuple[bool, bool]:
    """Returns whether the weights have settled, and have nearly. `corner` is the tuning constant times s."""
    is_settled = is_near = True
    for i in range(len(abs_residuals)):
        inner = min(abs_residuals[i] / corner, 1.0)
        weight = (1 - inner * inner) ** 2 if is_biweight else corner / max(abs_residuals[i], corner)
        # Under Huber's loss even the lightest row pulls, so its weight must settle in proportion.
        change, size = abs(weight - before[i]), 1.0 if is_biweight else weight
        is_settled &= change <= _SETTLED * size
        is_near &= change <= _NEAR * size
        weights[i] = before[i] = weight
    return is_settled, is_near


@reduction
def _advance(
    abs_residuals: Floats, costs: Floats, unit: float, weights: Floats, memory: Floats, is_near: bool
) -> None:
    """Take the new fit's residuals g, or g + a (g - g0) for the last fit's g0.

    With f and f0 for what those fits changed, a makes f + a (f - f0) least. `memory` has g0 and f0.
    """
    along = across = 0.0
    for i in range(len(abs_residuals)):
        fitted = math.sqrt(costs[i]) * unit
        change = (fitted - abs_residuals[i]) * weights[i]
        gap = change - memory[1, i]
        along, across = along - change * gap, across + gap * gap
        abs_residuals[i], memory[1, i] = fitted, change
    ahead = along / across
    is_shrinking = is_near and ahead > -0.5  # and not NaN
    for i in range(len(abs_residuals)):
        fitted = abs_residuals[i]
        further = abs(fitted + min(ahead, _MOST_AHEAD) * (fitted - memory[0, i]))
        abs_residuals[i], memory[0, i] = further if is_shrinking else fitted, fitted


@kernel
def reweight(
    work: Workspace,
    abs_residuals: Floats,
    bits: Ints,
    corner: float,
    is_biweight: bool,
    scale: float,
    steps: int,
    weights: Floats,
    memory: Floats,
) -> bool:
    """Iterate from these absolute residuals, with the MAD if `scale` is 0. Both are in the table's units.

    Leaves the last `weights`, and returns whether they have settled or led to a MAD of 0. `memory` is
    three rows of NaN, each as long as the residuals. `bits` views the residuals as integers, which would take
    Numba most of a second to compile.
    """
    guess: Any = np.int64(0)  # a plain 0 would have `_mad` compiled twice
    before, current = memory[2], scale
    before_fall, is_accelerating = 0.0, False
    for _ in range(steps):
        if not scale:
            current, guess = _mad(bits, guess)
        was_accelerating, is_accelerating = is_accelerating, current < _LONG_FALL * before_fall
        if is_accelerating or not before_fall:
            before_fall = current
        elif was_accelerating:
            current *= _STEP_BACK
        if not current:
            return True
        is_settled, is_near = _weigh(abs_residuals, corner * current, is_biweight, weights, before)
        if is_settled:
            return True
        for i in range(len(abs_residuals) if is_accelerating else 0):
            weights[i] *= weights[i]
        unit = math.exp(fit_weighted(work, weights, 1.0, True)[0] / 2)
        _advance(abs_residuals, work.costs, unit, weights, memory, is_near and not is_accelerating)
    return False
