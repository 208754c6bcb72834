"""Estimates with their covariance, and the intervals and regions that follow."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

import robfw
from robfw import Floats
from robfw_builtin.inference.inputs import as_points, require_probability

_NORMAL_FREEDOM = 1e12  # stands for infinity, at which older SciPy has no t quantile


def t_margins(standard_errors: Floats, freedom: Floats, alpha: float) -> Floats:
    """Half the length of each t interval of level 1 - alpha."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(np.minimum(freedom, _NORMAL_FREEDOM), alpha / 2) * standard_errors)


@dataclass(frozen=True, kw_only=True, eq=False)
class ConfidenceRegion:
    """The ellipsoid of points within Mahalanobis distance `radius` of `center`, under `covariance`."""

    center: Floats
    covariance: Floats
    radius: float

    def contains(self, points: ArrayLike) -> Any:
        """True or False for one point, and an array of them for rows."""
        rows, is_single = as_points(points, len(self.center))
        whitened = np.linalg.solve(np.linalg.cholesky(self.covariance), (rows - self.center).T)
        inside = np.hypot.reduce(whitened, axis=0, initial=0.0) <= self.radius
        return bool(inside[0]) if is_single else inside


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Uncertainty:
    """Arrays are in the order of `names`: the parameters of interest, such as centres, and then others.

    `covariance` is that of the estimates themselves, not multiplied by n. `freedom` gives each
    variance's degrees of freedom. `clusters` says whose each parameter of interest is, and -1 for the others.
    """

    fit: robfw.Fit
    names: list[str]
    estimates: Floats
    covariance: Floats
    freedom: Floats
    clusters: robfw.Ints
    method: Literal["estimator", "sandwich", "bootstrap"]
    resamples: int = 0  # of the bootstrap
    undefined: dict[str, str] = field(default_factory=dict)  # by name, why a parameter has no error
    is_wald: bool = False  # whether regions take the F law of a regression's, and not Hotelling's

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    def intervals(self, level: float = 0.95) -> Floats:
        """Each parameter's own t interval.

        Parameters
        ----------
        level
            The share of samples in which it should hold the estimator's limit.

        Returns
        -------
        The two ends, as an array of shape (names, 2).
        """
        require_probability(level=level)
        margins = t_margins(self.standard_errors, self.freedom, 1 - level)
        return np.column_stack([self.estimates - margins, self.estimates + margins])

    def region(self, cluster: int | None = None, level: float = 0.95) -> ConfidenceRegion:
        """Hotelling's (1931) ellipsoid for the parameters of interest.

        Parameters
        ----------
        cluster
            The label whose centre is wanted, or None for all of them together as one flat point.
        level
            The share of samples in which it should hold the estimator's limit.

        Returns
        -------
        The region, whose `contains` tests points.
        """
        from scipy import special

        require_probability(level=level)
        k, p = int(self.clusters.max()) + 1, int(np.sum(self.clusters == 0))
        if cluster is not None and cluster not in range(k):
            raise robfw.InputError(f"cluster must be from 0 to {k - 1}, not {cluster!r}")
        own = self.clusters >= 0 if cluster is None else self.clusters == cluster
        covariance, size = self.covariance[np.ix_(own, own)], len(self.estimates[own])
        freedom, scales = self.freedom[own].min(), self.standard_errors[own]
        if np.isnan(covariance).any():
            raise robfw.NotApplicable(
                "the estimator leaves part of the covariance undefined, so there is no region"
            )
        if (
            0 < self.resamples <= size + 1
            or (freedom < p and not self.is_wald)
            or not scales.all()
            or np.linalg.eigvalsh(covariance / scales / scales[:, None]).min() < 1e-12
        ):
            raise robfw.NotApplicable(
                "the covariance is singular, so there is no region: a column is constant or follows from the "
                "others, or there are too few resamples"
            )
        if self.is_wald:
            quantile = (
                special.fdtri(size, freedom, level)
                if freedom < math.inf
                else special.chdtri(size, 1 - level) / size
            )
            return ConfidenceRegion(
                center=self.estimates[own], covariance=covariance, radius=math.sqrt(size * quantile)
            )
        # Each cluster's rows estimate a block of p coordinates, while resamples estimate the whole matrix.
        spare = min(freedom - p + 1, (self.resamples or math.inf) - size)
        inflation = max(
            freedom / (freedom - p + 1),
            (self.resamples - 1) / (self.resamples - size) if self.resamples else 1.0,
        )
        radius = math.sqrt(size * inflation * special.fdtri(size, spare, level))
        return ConfidenceRegion(center=self.estimates[own], covariance=covariance, radius=radius)

    def __repr__(self) -> str:
        width = max(map(len, self.names))
        rows = zip(self.names, self.estimates, self.standard_errors, self.intervals(), strict=True)
        return "\n".join(
            [f"{'':{width}} {'estimate':>13} {'s.e.':>10}   95% interval ({self.method})"]
            + [
                f"{name:{width}} {estimate:13.6g} {error:10.3g}   {low:.6g} to {high:.6g}"
                for name, estimate, error, (low, high) in rows
            ]
            + [
                f"{', '.join(name for name, own in self.undefined.items() if own == reason)}: {reason}"
                for reason in dict.fromkeys(self.undefined.values())
            ]
        )
