"""Calling an estimating function: its theta for a fit, its psi, and the parameters that it reports."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.numerics.newton import moved
from robfw_builtin.problems.parameters import named_parameters

SMOOTH_STEP = 1e-6  # in units, for differences of what has no jumps
_ROUNDING = 1e-8  # a derivative below this, from one parameter's unit to another's, is 0


def theta_of(function: robfw.EstimatingFunction, fit: robfw.Fit) -> Floats:
    """`function` is tuned to the fit's rows."""
    if (own := function.start(fit)) is not None:
        return np.asarray(own, dtype=np.float64)
    known = named_parameters(fit) | fit.extras
    if missing := [name for name in function.names if name not in known]:
        raise robfw.InputError(
            f"the estimating function names {missing[0]!r}, and the fit has only {list(known)}"
        )
    return np.array([known[name] for name in function.names])


def checked_psi(function: robfw.EstimatingFunction, x: Floats, theta: Floats) -> Floats:
    psi = np.asarray(function.psi(x, theta), dtype=np.float64)
    if psi.shape != (len(x), len(theta)):
        raise robfw.InputError(
            f"psi must have the shape (rows, names), {len(x), len(theta)}, not {psi.shape}"
        )
    return psi


def smooth_derivative(
    values: Callable[[Floats], Floats], theta: Floats, units: Floats, among: robfw.Ints | None = None
) -> Floats:
    """By forward differences, with the parameters along a new last axis. It is 0 for those not `among`."""
    here = values(theta)
    derivative = np.zeros((*here.shape, len(theta)))
    for index in range(len(theta)) if among is None else among.tolist():
        ahead = moved(theta, index, SMOOTH_STEP * units[index])
        derivative[..., index] = (values(ahead) - here) / (ahead[index] - theta[index])
    return derivative


def volume_term(
    function: robfw.PiecewiseFunction, x: Floats, weights: Floats, theta: Floats, units: Floats
) -> Floats:
    """The weighted sum of psi's Jacobians, with each row held to its side of every boundary."""
    if (own := function.slope(x, weights, theta)) is not None:
        return own
    above = function.boundaries(x, theta) > 0
    here = function.piece(x, theta, above)
    return smooth_derivative(
        lambda at: 0 * theta if at is theta else weights @ (function.piece(x, at, above) - here), theta, units
    )


def jumps(function: robfw.PiecewiseFunction, index: int, x: Floats, theta: Floats) -> Floats:
    """The rise in psi across one boundary, at rows that lie on it. It is exactly 0 at a mere corner."""
    above = function.boundaries(x, theta) > 0
    is_crossed = np.arange(above.shape[1]) == index
    upper, lower = function.piece(x, theta, above | is_crossed), function.piece(x, theta, above & ~is_crossed)
    rises = upper - lower
    return np.where(np.abs(rises) > _ROUNDING * np.abs(upper), rises, 0.0)


def surface_term(
    function: robfw.PiecewiseFunction,
    index: int,
    x: Floats,
    density: Floats,
    theta: Floats,
    units: Floats,
    moving: robfw.Ints | None = None,
) -> Floats:
    """What one boundary adds to the Jacobian. `density` is the mass at x for each unit of its value.

    Any leading axes of the density are kept. If only some parameters move the boundary, `moving` lists them.
    """
    rises = jumps(function, index, x, theta) if len(x) else np.zeros((0, len(theta)))
    if not (used := rises.any(axis=1)).any():
        return np.zeros((len(theta), len(theta)))
    x = x[used]
    motion = smooth_derivative(lambda at: function.boundaries(x, at)[:, index], theta, units, moving)
    return np.asarray(rises[used].T * density[..., None, used] @ motion)


class Reported(NamedTuple):
    """The parameters to store."""

    values: dict[str, float]
    delta: Floats  # their Jacobian in theta, for the delta method
    units: Floats  # a change that is large, even if a constraint holds the parameter fixed


def reported_at(function: robfw.EstimatingFunction, theta: Floats, units: Floats) -> Reported:
    columns = []
    for index, unit in enumerate(units):
        above, below = moved(theta, index, 1e-5 * unit), moved(theta, index, -1e-5 * unit)
        rise = np.subtract(list(function.report(above).values()), list(function.report(below).values()))
        columns.append(rise / (above[index] - below[index]))
    values, delta = function.report(theta), np.column_stack(columns)
    own = dict(zip(function.names, units.tolist(), strict=True))
    sizes = np.array([own.get(name, 1e6 * np.spacing(abs(value))) for name, value in values.items()])
    # What a constraint holds fixed still moves by rounding, which would give it a variance.
    delta = np.where(np.abs(delta) * units > _ROUNDING * sizes[:, None], delta, 0.0)
    return Reported(values, delta, np.maximum(sizes, np.abs(delta) @ units))
