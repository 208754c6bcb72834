"""Calling an estimating function: its theta for a fit, its psi, and the parameters that it reports."""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.numerics.newton import moved
from robfw_builtin.problems.parameters import named_parameters


def theta_of(function: robfw.EstimatingFunction, fit: robfw.Fit) -> Floats:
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


def reported_at(
    function: robfw.EstimatingFunction, theta: Floats, units: Floats
) -> tuple[dict[str, float], Floats]:
    """The parameters to store, and their Jacobian in theta, for the delta method."""
    columns = []
    for index, unit in enumerate(units):
        above, below = moved(theta, index, 1e-5 * unit), moved(theta, index, -1e-5 * unit)
        rise = np.subtract(list(function.report(above).values()), list(function.report(below).values()))
        columns.append(rise / (above[index] - below[index]))
    return function.report(theta), np.column_stack(columns)
