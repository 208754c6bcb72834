"""Solving lambda(theta) = 0 under one rule of integration."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.expectation import Equations

SINGULAR = "the derivative of the estimating function is singular, so the solution is not isolated"
NEGLIGIBLE = 1e-9  # a mean of psi, over its root mean square

# Sizes of steps, in the parameters' units.
_LONGEST, _SHORT, _SETTLED = 0.4, 0.15, 1e-6
_STEPS, _BLOCKS = 100, 12


def solve(
    equations: Equations,
    theta: Floats,
    rule: robfw.Rule,
    slope: Floats | None = None,
    is_known: Callable[[Floats], bool] = lambda _: False,
) -> tuple[Floats, Floats]:
    """The root that theta leads to, and a derivative near it. One is reused for as long as it serves.

    It stops early once a short step lands on a root that `is_known`.
    """
    function, limit, before, blocked = equations.function, _LONGEST, np.full(len(theta), np.inf), 0
    grain = 4 / rule.size  # where psi jumps, a sum over nodes is a staircase with no exact root
    function.check(theta)
    stale = slope is None
    for _ in range(_STEPS):
        moments, units = equations.moments(theta, rule, slope=stale), equations.units(theta)
        slope = slope if moments.slope is None else moments.slope
        assert slope is not None
        if not (np.isfinite(slope).all() and np.isfinite(moments.mean).all()):
            raise robfw.NotApplicable("the estimating function is not finite in float64 near the solution")
        function.check_slope(theta, slope)
        step = _step(slope * units, moments.mean, units, function.gradient_of)
        step[np.abs(step * units) <= np.spacing(np.abs(theta))] = 0.0
        size, turned = np.abs(step).max(), np.isfinite(before).all() and step @ before < 0
        slow = size > 0.5 * np.abs(before).max()
        if size < _SETTLED or (slow and turned and size < grain):
            return theta + step * units / (1 if size < _SETTLED else 2), slope
        if slow and (np.abs(moments.mean) <= NEGLIGIBLE * np.sqrt(moments.square)).all():
            return theta, slope  # on a ridge of roots, along which the steps are only noise
        limit = min(limit, size) / 2 if slow and turned else min(_LONGEST, 1.3 * limit)
        stale, before = slow, step
        step = step * min(1.0, limit / size)
        for halvings in range(_BLOCKS + 1):
            try:
                function.check(theta + step * units)
                break
            except robfw.NotApplicable:
                step, blocked = step / 2, blocked + (halvings == 0)
                if _BLOCKS in (halvings, blocked):
                    raise
        theta = theta + step * units
        if size < _SHORT and is_known(theta):
            return theta, slope
    equations.check_atoms(theta)
    raise robfw.NotApplicable(
        "no isolated solution was found: it is not unique, or the derivative is singular or undefined there"
    )


def _step(slope: Floats, mean: Floats, units: Floats, free: int) -> Floats:
    """Newton's step, in units. Where psi is a gradient it goes downhill, and so away from a saddle."""
    try:
        if not free:
            sizes = np.abs(slope).max(axis=1).clip(min=1e-300)
            return np.asarray(-np.linalg.solve(slope / sizes[:, None], mean / sizes))
        follow = np.linalg.solve(slope[free:, free:], np.column_stack([slope[free:, :free], mean[free:]]))
        values, axes, sizes = curvature(slope, units, free)
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable(SINGULAR) from None
    descent = units[:free] * (mean[:free] - slope[:free, free:] @ follow[:, -1]) / sizes
    step = axes @ (descent @ axes / np.abs(values).clip(min=1e-9)) / sizes
    return np.append(step, -follow @ np.append(step, 1.0))


def curvature(slope: Floats, units: Floats, free: int) -> tuple[Floats, Floats, Floats]:
    """The loss's second derivative along the constraints: its eigenvalues and axes once its rows and
    columns are divided by the sizes, which are returned too. The slope's columns are in units."""
    follow = np.linalg.solve(slope[free:, free:], slope[free:, :free])
    hessian = -units[:free, None] * (slope[:free, :free] - slope[:free, free:] @ follow)
    sizes = np.sqrt(np.abs(hessian).max(axis=1))
    if not sizes.all():
        raise robfw.NotApplicable(SINGULAR)
    values, axes = np.linalg.eigh((hessian + hessian.T) / 2 / sizes / sizes[:, None])
    return values, axes, sizes


def negative_inverse(slope: Floats, units: Floats) -> Floats:
    """It is taken where rows and columns have like sizes."""
    sizes = np.abs(slope * units).max(axis=1, keepdims=True)
    balanced = slope * units / sizes
    if not np.isfinite(balanced).all() or not np.linalg.cond(balanced) < 1e9:
        raise robfw.NotApplicable(SINGULAR)
    return np.asarray(-units[:, None] * np.linalg.inv(balanced) / sizes.T)
