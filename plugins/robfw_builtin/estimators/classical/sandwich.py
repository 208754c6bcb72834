"""What the classical estimators' covariances share: sums of influences, and the density where psi jumps."""

import contextlib
import math
from typing import Literal, TypeAlias

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.classical.moments import inverse, middles

ErrorKind: TypeAlias = Literal["auto", "sandwich", "hc1", "hc3"]

_BANDWIDTH = 1.5  # in scales, for one row. A wide one costs no bias at the Normal.
_FAR = 1e50  # in scales: rejected by any loss, and with a finite fourth power
_SINGULAR = 1e-14  # a Jacobian's singular value over its greatest


def in_scales(residuals: Floats, scale: Floats | float) -> Floats:
    """One that has overflowed is just far."""
    with np.errstate(over="ignore"):
        return np.asarray(np.fmax(np.fmin(residuals / scale, _FAR), -_FAR))


def centered(values: Floats) -> Floats:
    return np.asarray(values - values.mean(axis=0))


def mad_scores(residuals: Floats) -> Floats:
    is_beyond = (sizes := np.abs(residuals)) > middles(np.sort(sizes))
    return np.asarray(is_beyond - np.count_nonzero(is_beyond) / len(sizes))


def pseudo_inverse(jacobian: Floats) -> Floats:
    """That is the inverse, which is far quicker to find, unless the two norms leave the rank in doubt."""
    with contextlib.suppress(np.linalg.LinAlgError):
        found = inverse(jacobian)
        if float(np.vdot(jacobian, jacobian)) * float(np.vdot(found, found)) < _SINGULAR**-2:
            return found
    return np.asarray(np.linalg.pinv(jacobian, rcond=_SINGULAR))


def group_sums(values: Floats, groups: Ints) -> Floats:
    """Of each column, with a row for each group that has any."""
    if (present := np.bincount(groups) > 0).sum() < 2:
        raise robfw.NotApplicable("clustered errors need at least two groups, and all the rows are in one")
    return np.column_stack([np.bincount(groups, column)[present] for column in values.T])


def summed_squares(influence: Floats, groups: Ints | None, count: int | None = None) -> tuple[Floats, int]:
    """The sandwich and its degrees of freedom, from what each row adds to each estimate.

    With G groups it has the usual factor G / (G - 1) (n - 1) / (n - q). q is the `count` of coefficients, and
    by default that of all the estimates.
    """
    spare = max(len(influence) - (count or influence.shape[1]), 1)
    if groups is None:
        return influence.T @ influence, spare
    sums = group_sums(influence, groups)
    return sums.T @ sums * (len(sums) / (len(sums) - 1) * (len(influence) - 1) / spare), len(sums) - 1


class Kernel:
    """Gaussian smoothing of residuals in scales, which are first shrunk so that a standard Normal stays one.

    The bandwidth falls as n ** (-1/7), so the estimates tend to those of any smooth density.
    """

    def __init__(self, residuals: Floats) -> None:
        bandwidth = _BANDWIDTH * len(residuals) ** (-1 / 7)
        self.centers = residuals / math.hypot(1, bandwidth)
        self.width = bandwidth / math.hypot(1, bandwidth)

    def density(self, at: float) -> Floats:
        """Each row's kernel there."""
        squares = np.square((at - self.centers) / self.width)
        return np.asarray(np.exp(-squares / 2) / (self.width * math.sqrt(math.tau)))

    def at_edges(self, radius: float) -> tuple[Floats, Floats]:
        """The sum of the densities at plus and minus the radius, and their difference."""
        above, below = self.density(radius), self.density(-radius)
        return above + below, above - below

    def within(self, radius: float) -> Floats:
        from scipy.special import ndtr

        return np.asarray(
            ndtr((radius - self.centers) / self.width) - ndtr((-radius - self.centers) / self.width)
        )
