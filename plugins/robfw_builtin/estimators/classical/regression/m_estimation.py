"""M-estimates of regression, at a known scale or their own MAD.

With the MAD, the estimate is a fixed point: a scale s whose fit has residuals with the MAD s. There can be
several, and where half the rows lie on a hyperplane 0 is one. Ours is the first that the iteration meets.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import QUARTILE, Biweight, Loss
from robfw_builtin.estimators.classical.moments import middles
from robfw_builtin.estimators.classical.regression.irls import reweight
from robfw_builtin.estimators.classical.subsets.design import Design, Hyperplane
from robfw_builtin.estimators.classical.subsets.exact import rows_on_hyperplane
from robfw_builtin.numerics.compiled import compiling

_STEPS = 2000  # at a fixed scale: a safeguard, where a few dozen are usual
_JOINT_STEPS = 500  # with a new MAD at each. Most samples need under 20.
_COLLAPSED = 1e-6  # a MAD, over the least residual off a hyperplane, from which it can only go on falling
_LARGEST_LOG = 700.0  # of a scale, either way
_ROOT_ERROR = 1e-10  # in the log of the scale
_SOLVED = 1e-6  # the log ratio of a scale to the MAD that it leads to
_SHORTEST_STEP = 0.02  # in the log of the scale. Two fixed points that are closer may both be passed.


class Solution(NamedTuple):
    plane: Hyperplane
    scale: float
    converged: bool


def m_estimate(design: Design, loss: Loss, start: Floats, known_scale: float | None) -> Solution:
    """From a fit with these absolute residuals."""
    if known_scale:
        return _reweighted(design, loss, start, known_scale, _STEPS)
    found = _reweighted(design, loss, start, None, _JOINT_STEPS)
    return _collapsed(design, found.plane) or (found if found.converged else _bracketed(design, loss, found))


def _reweighted(
    design: Design, loss: Loss, abs_residuals: Floats, known_scale: float | None, steps: int
) -> Solution:
    unit, weights = float(design.units[-1]), np.zeros(len(design.work.costs))
    weights[: len(abs_residuals)] = abs_residuals == 0  # these stay if the start is an exact fit
    scale = max(known_scale / unit, math.ulp(0.0)) if known_scale else 0.0
    sizes, memory = abs_residuals / unit, np.full((3, len(abs_residuals)), np.nan)
    settings = loss.corner, isinstance(loss, Biweight), scale, steps
    settled = reweight(design.work, sizes, sizes.view(np.int64), *settings, weights, memory)
    plane = design.regression(weights)
    return Solution(plane, known_scale or _mad(plane.abs_residuals), settled)


def _bracketed(design: Design, loss: Loss, latest: Solution) -> Solution:
    """Find the scale as a root. Near breakdown or an exact fit, the iteration only creeps towards it."""
    from scipy import optimize

    def excess(log_scale: float) -> float:
        nonlocal latest
        latest = _reweighted(design, loss, latest.plane.abs_residuals, math.exp(log_scale), _STEPS)
        return math.log(mad) - log_scale if (mad := _mad(latest.plane.abs_residuals)) else -_LARGEST_LOG

    remembered = functools.cache(excess)  # a warm start could change the sign at an end of the bracket
    here = math.log(latest.scale)
    step = math.copysign(_SHORTEST_STEP, remembered(here))
    while True:
        there, last = min(max(here + step, -_LARGEST_LOG), _LARGEST_LOG), latest
        if there == here:
            return latest._replace(converged=False)
        is_steady = abs(remembered(there) - remembered(here)) < abs(remembered(here)) / 2
        if not is_steady and abs(step) > _SHORTEST_STEP:  # a long step may have passed two roots
            step, latest = step / 2, last
        elif remembered(there) * step <= 0:
            converged = abs(excess(optimize.brentq(remembered, here, there, xtol=_ROOT_ERROR))) < _SOLVED
            return latest._replace(converged=converged)
        elif exact := _collapsed(design, latest.plane):
            return exact
        else:
            here, step = there, step * (2 if is_steady else 1)


def _collapsed(design: Design, plane: Hyperplane) -> Solution | None:
    """The exact fit, if this hyperplane has all but reached one."""
    majority = len(plane.abs_residuals) // 2 + 1
    middle = np.partition(plane.abs_residuals, majority - 1)[majority - 1]
    on_it = rows_on_hyperplane(design, plane.abs_residuals <= middle, majority)
    if on_it is None or middle > _COLLAPSED * plane.abs_residuals.min(where=~on_it, initial=math.inf):
        return None
    return Solution(design.exact_regression(on_it), 0.0, True)


def _mad(abs_residuals: Floats) -> float:
    return float(middles(np.sort(abs_residuals))) / QUARTILE


def compile_kernel() -> None:
    design = Design(np.eye(3), intercept=False, response=True)
    with compiling("reweighted least squares", reweight):
        _reweighted(design, Biweight(1.0), np.ones(3), 1.0, 1)
