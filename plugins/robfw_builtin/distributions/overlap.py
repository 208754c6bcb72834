"""How much Normal clusters overlap, in the sense of Maitra and Melnykov (2010)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats
from robfw_builtin.numerics.quadratic_forms import chance_positive

_ROUNDING = 1e-11  # must not decide between two clusters that are the same


@dataclass(frozen=True)
class Overlap:
    """`misclassification[i, j]` is the chance that the Bayes rule for i and j gives a row of i to j."""

    misclassification: Floats

    @property
    def pairs(self) -> Floats:
        """Each pair's overlap, which is the sum of its two chances, as a symmetric matrix."""
        return self.misclassification + self.misclassification.T

    @property
    def mean(self) -> float:
        k = len(self.misclassification)
        return float(self.pairs.sum() / (k * (k - 1)))

    @property
    def max(self) -> float:
        return float(self.pairs.max())


def normal_overlap(means: ArrayLike, covariances: ArrayLike, weights: ArrayLike | None = None) -> Overlap:
    """The exact overlap of Normal clusters.

    Parameters
    ----------
    means, covariances
        Of shapes (k, p) and (k, p, p), for two clusters or more. In one column both may be flat lists.
    weights
        The clusters' shares or sizes, which the Bayes rule takes into account. By default they are equal.

    Returns
    -------
    An `Overlap`, with the matrices `misclassification` and `pairs`, and the `mean` and `max` over pairs.

    References
    ----------
    Maitra and Melnykov (2010), Simulating data to study performance of finite mixture modeling and
    clustering algorithms, Journal of Computational and Graphical Statistics 19.
    """
    centers, scatters = _numbers(means, "means"), _numbers(covariances, "covariances")
    if centers.ndim == 1:
        centers, scatters = centers[:, None], scatters[:, None, None] if scatters.ndim == 1 else scatters
    if centers.ndim != 2 or len(centers) < 2 or not centers.size:
        raise robfw.InputError("means should have a row for each of two clusters or more")
    k, p = centers.shape
    if scatters.shape != (k, p, p):
        raise robfw.InputError(f"covariances should have the shape {(k, p, p)}, not {scatters.shape}")
    shares = np.ones(k) if weights is None else _numbers(weights, "weights")
    if shares.shape != (k,) or shares.min() <= 0:
        raise robfw.InputError(f"weights should be {k} positive numbers")
    try:
        roots = np.linalg.cholesky(scatters).astype(np.float64)
    except np.linalg.LinAlgError:
        raise robfw.InputError("each covariance should be positive definite") from None
    spreads = np.linalg.norm(roots, axis=2)
    if (np.abs(scatters - scatters.swapaxes(1, 2)) > 1e-9 * spreads[:, None] * spreads[:, :, None]).any():
        raise robfw.InputError("each covariance should be symmetric")
    return NormalPairs(centers, roots, shares).overlap(1.0)


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise robfw.InputError(f"{name} should be an array of numbers") from None
    if not np.isfinite(array).all():
        raise robfw.InputError(f"{name} should be finite")
    return array


class NormalPairs:
    """Each ordered pair, in the frame where the first is standard and the second's covariance is diagonal.

    A row z of the first is then at the squared distance |ratios * z + offsets|**2 from the second.
    """

    def __init__(self, centers: Floats, roots: Floats, weights: Floats) -> None:
        self._k = len(centers)
        self._own, self._other = np.nonzero(~np.eye(self._k, dtype=bool))
        ratios, offsets = [], []
        for own, other in zip(self._own, self._other, strict=True):
            axes, lengths, _ = np.linalg.svd(np.linalg.solve(roots[other], roots[own]))
            ratios.append(np.where(np.abs(lengths - 1) < _ROUNDING, 1.0, lengths))
            offsets.append(np.linalg.solve(roots[other], centers[own] - centers[other]) @ axes)
        self._ratios, self._offsets = np.array(ratios), np.array(offsets)
        self._log_odds = np.log(weights[self._other] / weights[self._own]) + np.log(self._ratios).sum(axis=1)

    def overlap(self, stretch: float) -> Overlap:
        """With the centres multiplied by `stretch`."""
        offsets, chances = stretch * self._offsets, np.zeros((self._k, self._k))
        chances[self._own, self._other] = chance_positive(
            1 - self._ratios**2, -self._ratios * offsets, 2 * self._log_odds - (offsets**2).sum(axis=1)
        )
        return Overlap(chances)
