"""The estimates of one column."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.losses import Flags, Loss
from robfw_builtin.estimators.classical.moments import ones

_SETTLED = 1e-13  # a step, in scales
_STEPS = 10_000  # a safeguard, where four are usual
_LONGEST_STEP = 1.8  # times that of a reweighted mean. Any step that is under twice as long lowers the loss.
_FARTHEST = 1e300  # in scales


def m_estimates(offsets: Floats, scales: Floats, loss: Loss) -> tuple[Floats, bool]:
    """For each sorted list less its median, the M-estimate, and whether all settled. At a scale of 0 it is 0.

    It takes Newton's steps from 0, cut short where they might raise the loss.
    """
    with np.errstate(over="ignore"):
        standard = offsets / np.where(scales, scales, np.inf)[:, None]
    residuals = standard = np.minimum(np.maximum(standard, -_FARTHEST), _FARTHEST)
    centers, each = np.zeros(len(offsets)), ones(count := offsets.shape[1])
    tolerances = _SETTLED * np.maximum(standard[:, count // 2], 1.0)  # the nearest entry may be far
    for _ in range(_STEPS):
        weights = loss.weight(sizes := np.abs(residuals))
        curvatures = np.maximum(loss.slope(sizes).dot(each), weights.dot(each) / _LONGEST_STEP)
        steps = np.vecdot(weights, residuals) / np.where(curvatures, curvatures, 1.0)
        centers += steps
        if not np.count_nonzero(np.abs(steps) > tolerances):
            return centers * scales, True
        residuals = standard - centers[:, None]
    return centers * scales, False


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
