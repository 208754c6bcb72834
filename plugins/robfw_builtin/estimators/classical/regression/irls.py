"""Iteratively reweighted least squares (IRLS).

Each step gives row i the weight psi(r_i / s) / (r_i / s), fits by weighted least squares, and takes the new
residuals r. The scale s is fixed, or else is their median absolute value over 0.6745 at each step.

We depart from that in one way. Beside gross outliers the MAD falls by a fixed factor at each step, which
could take thousands of steps. So once it has fallen 1e8-fold we square the weights, while each step gains
another 1e8. Then we multiply the scale by 1e4 once, so that it still meets its fixed points from above.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import QUARTILE
from robfw_builtin.estimators.classical.subsets.concentration import greatest_up_to
from robfw_builtin.estimators.classical.subsets.least_squares import fit_weighted
from robfw_builtin.estimators.classical.subsets.workspace import Workspace
from robfw_builtin.numerics.compiled import helper, kernel, vectorised
from robfw_builtin.numerics.selection import find_cutoff

_SETTLED = 1e-10  # the greatest change in a weight
_LONG_FALL = 1e-8  # of the scale. Ordinary data never fall so far, and so take the plain steps.
_STEP_BACK = 1e4  # a factor for the scale, which is more than the outliers' pull can add to it


@helper
def _mad(abs_residuals: Floats, guess: int) -> tuple[float, int]:
    """It comes with the next guess at the median's bits."""
    bits, total = abs_residuals.view(np.int64), 0.0
    for rank in (len(abs_residuals) + 1) // 2, len(abs_residuals) // 2 + 1:
        guess = find_cutoff(bits, rank, guess)[0]
        total += greatest_up_to(bits, guess)
    return total / 2 / QUARTILE, guess


@vectorised
def _weigh(abs_residuals: Floats, corner: float, is_biweight: bool, weights: Floats, before: Floats) -> bool:
    """Returns whether the weights have settled. `corner` is the tuning constant times s."""
    is_settled = True
    for i in range(len(abs_residuals)):
        inner = min(abs_residuals[i] / corner, 1.0)
        weight = (1 - inner * inner) ** 2 if is_biweight else corner / max(abs_residuals[i], corner)
        # Under Huber's loss even the lightest row pulls, so its weight must settle in proportion.
        is_settled &= abs(weight - before[i]) <= _SETTLED * (1.0 if is_biweight else weight)
        weights[i] = before[i] = weight
    return is_settled


@kernel
def reweight(
    work: Workspace,
    abs_residuals: Floats,
    corner: float,
    is_biweight: bool,
    scale: float,
    steps: int,
    weights: Floats,
) -> bool:
    """Iterate from these absolute residuals, with the MAD if `scale` is 0. Both are in the table's units.

    Leaves the last `weights`, and returns whether they have settled or led to a MAD of 0.
    """
    before, guess, current = np.full(len(abs_residuals), -1.0), 0, scale
    before_fall, is_accelerating = 0.0, False
    for _ in range(steps):
        if not scale:
            current, guess = _mad(abs_residuals, guess)
        was_accelerating, is_accelerating = is_accelerating, current < _LONG_FALL * before_fall
        if is_accelerating or not before_fall:
            before_fall = current
        elif was_accelerating:
            current *= _STEP_BACK
        if not current or _weigh(abs_residuals, corner * current, is_biweight, weights, before):
            return True
        for i in range(len(abs_residuals) if is_accelerating else 0):
            weights[i] *= weights[i]
        unit = math.exp(fit_weighted(work, weights, 1.0, True)[0] / 2)
        for i in range(len(abs_residuals)):
            abs_residuals[i] = math.sqrt(work.costs[i]) * unit
    return False
