"""M-estimates of regression by iteratively reweighted least squares, at a known scale or at their own MAD."""

import functools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.losses import QUARTILE, Biweight, Loss
from robfw_builtin.estimators.subsets.rows import Hyperplane, Rows

_SETTLED = 1e-10  # the greatest change in a weight
_STEPS = 2000
_JOINT_STEPS = 100  # with a new MAD at each. Most samples need about 20.
_COLLAPSED = 1e-10  # a MAD, over the response's spread, at which to look for an exact fit
_LARGEST_LOG = 700.0  # of a scale
_SOLVED = 1e-6  # the log ratio of a scale to the MAD that it leads to


class Solution(NamedTuple):
    plane: Hyperplane
    scale: float
    converged: bool


def m_estimate(rows: Rows, loss: Loss, sizes: Floats, known_scale: float | None) -> Solution:
    """From a fit with these absolute residuals."""
    if known_scale:
        return _reweighted(rows, loss, sizes, known_scale, _STEPS)
    found = _reweighted(rows, loss, sizes, None, _JOINT_STEPS)
    return found if found.converged else _bracketed(rows, loss, found)


def _reweighted(rows: Rows, loss: Loss, sizes: Floats, known_scale: float | None, steps: int) -> Solution:
    least, before = _COLLAPSED * rows.spreads[-1], np.full(len(sizes), -1.0)
    scale = known_scale or _mad(sizes)
    for _ in range(steps):
        if not known_scale and scale <= least and not (exact := _through_majority(rows, sizes)).scale:
            return exact
        with np.errstate(over="ignore"):
            weights = loss.weight(sizes / (scale or least))
        plane = rows.regression(weights)
        sizes, scale = plane.sizes, known_scale or _mad(plane.sizes)
        # Under Huber's loss even the lightest row pulls, so its weight must settle in proportion.
        if (np.abs(weights - before) <= _SETTLED * (1.0 if isinstance(loss, Biweight) else weights)).all():
            return Solution(plane, scale, True)
        before = weights
    return Solution(plane, scale, False)


def _bracketed(rows: Rows, loss: Loss, latest: Solution) -> Solution:
    """Find the scale as a root. Near breakdown or an exact fit, the steps only creep towards it."""
    from scipy import optimize

    least = _COLLAPSED * rows.spreads[-1]

    def excess(log_scale: float) -> float:
        nonlocal latest
        latest = _reweighted(rows, loss, latest.plane.sizes, math.exp(log_scale), _STEPS)
        return math.log(_mad(latest.plane.sizes) or least / 2) - log_scale

    remembered = functools.cache(excess)  # a warm start could change the sign at an end of the bracket
    here = math.log(latest.scale or least)
    step = math.copysign(0.1, remembered(here))
    while remembered(there := min(max(here + step, math.log(least)), _LARGEST_LOG)) * step > 0:
        if there == here:
            exact = _through_majority(rows, latest.plane.sizes)
            return latest._replace(converged=False) if exact.scale else exact
        here, step = there, 2 * step
    converged = abs(excess(optimize.brentq(remembered, here, there, xtol=_SETTLED))) < _SOLVED
    return latest._replace(converged=converged)


def _through_majority(rows: Rows, sizes: Floats) -> Solution:
    plane = rows.regression(sizes <= np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])
    return Solution(plane, _mad(plane.sizes), True)


def _mad(sizes: Floats) -> float:
    return float(np.median(sizes)) / QUARTILE
