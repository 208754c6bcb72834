"""Solving lambda(theta) = 0 by Newton's method, under one rule of integration."""

from collections.abc import Callable

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.numerics.newton import SINGULAR, newton_step
from robfw_builtin.theory.expectation import Equations

NEGLIGIBLE = 1e-9  # a mean of psi, over its root mean square

# Sizes of steps, in the parameters' units.
_LONGEST, _SHORT, _SETTLED = 0.4, 0.15, 1e-6
_STEPS, _BLOCKS = 100, 12


def solve(
    equations: Equations,
    theta: Floats,
    rule: robfw.Rule,
    jacobian: Floats | None = None,
    is_known: Callable[[Floats], bool] = lambda _: False,
) -> tuple[Floats, Floats]:
    """The root that theta leads to, and a derivative near it. One is reused for as long as it serves.

    It stops early once a short step lands on a root that `is_known`.
    """
    function, limit, before, blocked = equations.function, _LONGEST, np.full(len(theta), np.inf), 0
    grain = 4 / rule.size  # where psi jumps, a sum over nodes is a staircase with no exact root
    function.check(theta)
    stale = jacobian is None
    for _ in range(_STEPS):
        moments, units = equations.moments(theta, rule, jacobian=stale), equations.units(theta)
        jacobian = jacobian if moments.jacobian is None else moments.jacobian
        assert jacobian is not None
        if not (np.isfinite(jacobian).all() and np.isfinite(moments.mean).all()):
            raise robfw.NotApplicable("the estimating function is not finite in float64 near the solution")
        function.check_jacobian(theta, jacobian)
        damped = _stabilised(jacobian, units, function.fixed_point_of)
        step = newton_step(damped * units, moments.mean, units, function.gradient_of)
        step[np.abs(step * units) <= np.spacing(np.abs(theta))] = 0.0
        size, turned = np.abs(step).max(), np.isfinite(before).all() and step @ before < 0
        slow = size > 0.5 * np.abs(before).max()
        if size < _SETTLED or (slow and turned and size < grain):
            return theta + step * units / (1 if size < _SETTLED else 2), jacobian
        if slow and (np.abs(moments.mean) <= NEGLIGIBLE * np.sqrt(moments.second_moment)).all():
            return theta, jacobian  # on a ridge of roots, along which the steps are only noise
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
            return theta, jacobian
    equations.check_atoms(theta)
    raise robfw.NotApplicable(
        "no isolated solution was found: it is not unique, or the derivative is singular or undefined there"
    )


def instability(jacobian: Floats, units: Floats, free: int) -> float:
    """The greatest rate at which a descent method's steps grow along the constraints. It is negative at a
    local minimum. The first `free` equations are those steps."""
    try:
        follow = np.linalg.solve(jacobian[free:, free:], jacobian[free:, :free])
        along = (jacobian[:free, :free] - jacobian[:free, free:] @ follow) * units[:free] / units[:free, None]
        return float(np.linalg.eigvals(along).real.max())
    except np.linalg.LinAlgError:
        raise robfw.NotApplicable(SINGULAR) from None


def _stabilised(jacobian: Floats, units: Floats, free: int) -> Floats:
    """Shifted so that Newton's step leaves a saddle, as the descent method would."""
    shift = 2 * max(instability(jacobian, units, free), 0.0) if free else 0.0
    return np.asarray(jacobian - np.diag(shift * (np.arange(len(units)) < free)))
