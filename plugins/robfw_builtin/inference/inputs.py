"""Checking what a user passes."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

import robfw


def as_points(points: ArrayLike, columns: int) -> tuple[robfw.Floats, bool]:
    """Rows, and whether they were given as one point. With one column, a flat list is many points."""
    try:
        is_single = np.ndim(points) == (0 if columns == 1 else 1)
    except ValueError:  # ragged, which Sample explains
        is_single = False
    rows = robfw.Sample(x=np.reshape(points, (1, -1)) if is_single else points).x
    if rows.shape[1] != columns:
        raise robfw.InputError(f"a point needs {columns} coordinates, like the data, not {rows.shape[1]}")
    return rows, is_single


def require_probability(**settings: object) -> None:
    for name, value in settings.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
            raise robfw.InputError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}")


def centers_of(estimator: robfw.Estimator, fit: robfw.Fit) -> robfw.Floats:
    if fit.centers is None or not fit.k:
        raise robfw.NotApplicable(f"the fit of {estimator.name} has no centres")
    return fit.centers
