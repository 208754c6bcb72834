"""Means, and the estimates of one column."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import Flags, Loss

_SETTLED = 1e-13  # a step, in scales
_STEPS = 10_000  # a safeguard, where a few dozen are usual


def mean_and_covariance(x: Floats) -> tuple[Floats, Floats]:
    """With n as the divisor. Offsets are from a row and not from a rounded mean, so ties have no spread."""
    offsets = x - x[0]
    shift = np.ones(len(x)) @ offsets / len(x)
    return x[0] + shift, offsets.T @ offsets / len(x) - np.outer(shift, shift)


def m_estimate(offsets: Floats, scale: float, loss: Loss) -> tuple[float, bool]:
    """Reweighted means from 0, each of which lowers the loss, and whether they settled."""
    if not scale:
        return 0.0, True
    with np.errstate(over="ignore"):
        standard, center = (offsets / scale).clip(-1e300, 1e300), 0.0
    for _ in range(_STEPS):
        residuals = standard - center
        weights = loss.weight(np.abs(residuals))
        step = weights @ residuals / weights.sum() if weights.any() else 0.0
        center += step
        if abs(step) <= _SETTLED * max(1.0, np.abs(residuals).min()):
            return center * scale, True
    return center * scale, False


def tightest_run(column: Floats, kept: int) -> Flags:
    """The `kept` entries with the least variance, which are neighbours in order.

    Every run of over half holds the middle entry. Sums that grow outward from there never lose digits to an
    outlier that the run leaves out.
    """
    order = np.argsort(column, kind="stable")
    offsets = column[order] - column[order[kept - 1]]

    with np.errstate(over="ignore", invalid="ignore"):
        offsets /= (offsets[kept - 1 :] - offsets[: len(column) - kept + 1]).min() or 1.0  # the shortest run
        powers = np.array([offsets, offsets**2])
        below = np.cumsum(powers[:, kept - 1 :: -1], axis=1)[:, ::-1][:, : len(column) - kept + 1]
        sums, squares = below + np.cumsum(powers[:, kept - 1 :], axis=1)
        first = int(np.nanargmin(squares - sums * (sums / kept)))
    inside = np.zeros(len(column), dtype=bool)
    inside[order[first : first + kept]] = True
    return inside
