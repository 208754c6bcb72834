"""One method's clusters and outliers, as an audit tells of them."""

import functools
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.audit import skew
from robfw_builtin.audit.evidence import Evidence
from robfw_builtin.audit.outliers import tight_groups
from robfw_builtin.estimators.model_based.covariances import Covariance
from robfw_builtin.estimators.model_based.tuning.overlap import overlapping_pairs


@dataclass(frozen=True)
class Clustering:
    """`fit` saw all rows but those `set_aside` as small groups of outliers."""

    method: Literal["mixture", "kmeans"]
    x: Floats  # with each column raised to its power
    unrounded: Floats  # the same, with ties spread over their cells
    powers: Floats
    set_aside: np.ndarray
    fit: robfw.Fit
    covariance: Covariance
    frozen: robfw.Estimator | str  # the estimator with all its tuning as settings, or why there is none
    nearest: Ints  # each row's likeliest cluster
    probabilities: Floats  # (n, k), if the row is no outlier; NaN from k-means, which has none
    distances: Floats  # from the likeliest cluster
    limits: Floats  # for each cluster, the least distance of an outlier
    is_outlier: np.ndarray
    warnings: tuple[str, ...] = ()
    units: Floats | None = None  # what each column was divided by, if the method depends on that
    evidence: Evidence = Evidence()  # noqa: RUF009 (it is frozen)
    unconfirmed: tuple[int, ...] = ()  # the clusters that a second fit lacks, if their number was given
    objection: str = ""  # to a Normal mixture, if that is not the method
    suits: bool = True  # if not, no method does

    @property
    def k(self) -> int:
        return self.fit.k

    @functools.cached_property
    def labels(self) -> Ints:
        return np.where(self.is_outlier, -1, self.nearest)

    @functools.cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels + 1, minlength=self.k + 1)[1:]

    @functools.cached_property
    def within(self) -> Floats:
        """The scatter of a typical cluster."""
        assert self.fit.scatters is not None
        return np.asarray(np.average(self.fit.scatters, axis=0, weights=self.fit.weights))

    @functools.cached_property
    def whitening(self) -> Floats:
        """Rows times this have the identity as a typical cluster's scatter."""
        units = np.sqrt(np.diag(self.within))
        root = np.linalg.cholesky(self.within / units / units[:, None])
        return np.asarray(np.linalg.inv(root).T / units[:, None])

    @functools.cached_property
    def groups(self) -> list[Ints]:
        """The rows of each tight group of outliers."""
        assert self.fit.centers is not None
        rows = np.flatnonzero(self.is_outlier)
        points = (self.x[rows] - self.fit.centers[0]) @ self.whitening
        found = tight_groups(points, self.distances[rows], self.limits[self.nearest[rows]])
        return [rows[group] for group in found]

    @functools.cached_property
    def overlaps(self) -> list[tuple[int, int]]:
        """The pairs of clusters with no valley between them."""
        return list(overlapping_pairs(self.unrounded[~self.set_aside], self.fit))

    @functools.cached_property
    def skewed(self) -> np.ndarray:
        """The columns that are strongly skewed within the clusters, even with their powers."""
        return skew.are_skewed(self.x, self.labels)

    def by_size(self) -> Self:
        """With the largest cluster first."""
        order = np.argsort(-self.sizes, kind="stable")
        return replace(
            self,
            fit=renumbered(self.fit, order),
            nearest=np.argsort(order)[self.nearest],
            probabilities=self.probabilities[:, order],
            limits=self.limits[order],
        )


def renumbered(fit: robfw.Fit, kept: Ints) -> robfw.Fit:
    """With only these components, in this order."""
    numbers = np.full(fit.k + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return robfw.Fit(
        labels=numbers[fit.labels], parameters={name: each[kept] for name, each in fit.parameters.items()}
    )
