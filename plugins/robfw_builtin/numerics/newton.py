"""The linear algebra of Newton's method, for unknowns and equations of very different sizes.

`units` has, for each unknown, a change that is large.
"""

import numpy as np

import robfw
from robfw import Floats

SINGULAR = "the derivative of the equations is singular, so the solution is not isolated"
_TINY = 1e-300  # in place of the size of a row of zeros
_MAX_CONDITION = 1e9  # of a balanced matrix: beyond it, the error of numerical derivatives rules its inverse
_LEAST_ULPS = 4  # in a step, so that it is never rounded away


def newton_step(jacobian: Floats, residuals: Floats, units: Floats, free: int) -> Floats:
    """Newton's step, in units. Where the equations are a gradient it goes downhill, away from a saddle.

    The first `free` of them are minus the gradient of a loss, and the others are constraints.
    """
    try:
        if not free:
            sizes = np.abs(jacobian).max(axis=1).clip(min=_TINY)
            return np.asarray(-np.linalg.solve(jacobian / sizes[:, None], residuals / sizes))
        follow = np.linalg.solve(
            jacobian[free:, free:], np.column_stack([jacobian[free:, :free], residuals[free:]])
        )
        values, axes, sizes = curvature(jacobian, units, free)
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable(SINGULAR) from None
    descent = units[:free] * (residuals[:free] - jacobian[:free, free:] @ follow[:, -1]) / sizes
    step = axes @ (descent @ axes / np.abs(values).clip(min=1 / _MAX_CONDITION)) / sizes
    return np.append(step, -follow @ np.append(step, 1.0))


def curvature(jacobian: Floats, units: Floats, free: int) -> tuple[Floats, Floats, Floats]:
    """The loss's second derivative along the constraints: its eigenvalues and axes once its rows and
    columns are divided by the sizes, which are returned too. The Jacobian's columns are in units."""
    follow = np.linalg.solve(jacobian[free:, free:], jacobian[free:, :free])
    hessian = -units[:free, None] * (jacobian[:free, :free] - jacobian[:free, free:] @ follow)
    sizes = np.sqrt(np.abs(hessian).max(axis=1))
    if not sizes.all():
        raise robfw.NotApplicable(SINGULAR)
    values, axes = np.linalg.eigh((hessian + hessian.T) / 2 / sizes / sizes[:, None])
    return values, axes, sizes


def negative_inverse(jacobian: Floats, units: Floats) -> Floats:
    """Minus the inverse of the Jacobian. It is taken where rows and columns have like sizes."""
    sizes = np.abs(jacobian * units).max(axis=1, keepdims=True)
    balanced = jacobian * units / sizes
    if not np.isfinite(balanced).all() or not np.linalg.cond(balanced) < _MAX_CONDITION:
        raise robfw.NotApplicable(SINGULAR)
    return np.asarray(-units[:, None] * np.linalg.inv(balanced) / sizes.T)


def moved(theta: Floats, index: int, step: float) -> Floats:
    """theta with one entry changed by the step, or by the least that float64 can resolve."""
    other = theta.copy()
    other[index] += np.copysign(max(abs(step), _LEAST_ULPS * np.spacing(abs(theta[index]))), step)
    return other
