"""The Jacobian of psi over a sample by differences, which is right only if psi has no jumps."""

import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.numerics.newton import moved
from robfw_builtin.theory.function import checked_psi

_NOTICEABLE = 0.2  # a change in psi, over its root mean square
_HALVINGS = 12  # of the range of exponents that float64 has
# Grids on which to look for jumps, in units. The coarse one spans a whole step beyond each end of the fine.
_FINE, _COARSE = np.linspace(-1, 1, 65), np.linspace(-1.25, 1.25, 11)
_LEAST_JUMP = 1e-3  # over psi's root mean square; smaller steps may be rounding
_NARROW_STEP = 1e-3  # in units


def natural_units(function: robfw.EstimatingFunction, x: Floats, theta: Floats) -> Floats:
    """For each parameter, about the least change that psi notices."""
    psi = checked_psi(function, x, theta)
    sizes = np.hypot.reduce(psi, axis=0)
    varies = np.ptp(psi, axis=0) > 0  # a constraint is the same for all rows, and notices any change

    def is_noticed(index: int, step: float) -> bool:
        try:
            change = checked_psi(function, x, moved(theta, index, step)) - psi
        except np.linalg.LinAlgError:
            return True
        return not (np.hypot.reduce(change, axis=0) <= _NOTICEABLE * sizes)[varies].all()

    units = np.empty(len(theta))
    for index in range(len(theta)):
        low, high = -1000.0, 1000.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (low, middle) if is_noticed(index, 2**middle) else (middle, high)
        units[index] = 2**high
    return units


def jacobian_by_differences(function: robfw.EstimatingFunction, x: Floats, theta: Floats) -> Floats:
    """Of the mean of psi. Raises NotApplicable where psi jumps, since a narrow step would miss that."""
    columns = []
    for index, unit in enumerate(natural_units(function, x, theta)):
        _require_continuity(function, x, theta, index, unit)
        above, below = (moved(theta, index, sign * _NARROW_STEP * unit) for sign in (1, -1))
        rise = checked_psi(function, x, above) - checked_psi(function, x, below)
        columns.append(rise.mean(axis=0) / (above[index] - below[index]))
    return np.column_stack(columns)


def _require_continuity(
    function: robfw.EstimatingFunction, x: Floats, theta: Floats, index: int, unit: float
) -> None:
    """Finer steps make a continuous psi's greatest step smaller, and leave a jump as it is."""

    def greatest_steps(grid: Floats) -> tuple[Floats, Floats]:
        before = checked_psi(function, x, moved(theta, index, unit * grid[0]))
        greatest = np.zeros(before.shape)
        for step in unit * grid[1:]:
            after = checked_psi(function, x, moved(theta, index, step))
            greatest, before = np.maximum(greatest, np.abs(after - before)), after
        return greatest, before

    (fine, psi), (coarse, _) = greatest_steps(_FINE), greatest_steps(_COARSE)
    is_large = fine > _LEAST_JUMP * np.hypot.reduce(psi, axis=0) / math.sqrt(len(x))
    if (is_large & (fine > coarse / 2)).any():
        raise robfw.NotApplicable("psi jumps, and the estimating function has no sample_expectations")
