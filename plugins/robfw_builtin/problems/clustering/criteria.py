"""When a clustering has broken down: finite rules for Definitions 3.1, 3.2 and 3.4 of Hennig (2004)."""

import copy
from typing import Any, Self

import numpy as np

import robfw
from robfw_builtin.problems.divergence import REACH, data_radius, lengths
from robfw_builtin.problems.implosion import LEAST_SHARE, CleanScatter
from robfw_builtin.problems.matching import partners, places, squared_distances
from robfw_builtin.problems.partitions import Similarity, clusters_in

_LEAST_MEMBERSHIP = 1e-6


class _OfClusters(robfw.Criterion):
    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any) -> None:
        super().__init__(clean, clean_fit, **options)
        self._aims = clusters_in(clean_fit.labels)  # the clusters whose dissolution counts

    def margin(self, sample: robfw.Sample, fit: robfw.Fit) -> float:
        """How far the weakest clusters are from breaking, on average: 1/3 if untouched, and 0 once gone."""
        if not len(self._aims):
            return 0.0
        similarity = self._similarity(sample, fit)
        weakest = np.sort(self._margins(similarity)[np.isin(similarity.clusters, self._aims)])[
            : self.components
        ]
        return float(np.maximum(weakest, 0).sum() / self.components)

    def _margins(self, similarity: Similarity) -> robfw.Floats:
        return similarity.gamma() - 2 / 3

    def _similarity(self, sample: robfw.Sample, fit: robfw.Fit) -> Similarity:
        return Similarity.of(self.clean_fit.labels, sample.origin, fit.labels)


class Dissolution(_OfClusters):
    """Classification breakdown: clusters of the clean fit have no good match left."""

    _event = "dissolved"

    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any) -> None:
        super().__init__(clean, clean_fit, **options)
        if clean_fit.labels is None:
            raise robfw.NotApplicable("the estimator gives no labels")
        self.at_stake = len(self._aims)

    def of_cluster(self, label: int) -> Self:
        criterion = copy.copy(self)
        criterion._aims = np.array([label])
        return criterion

    def cause(self, sample: robfw.Sample, fit: robfw.Fit) -> str | None:
        broken = self._broken(self._similarity(sample, fit))
        is_enough = np.isin(broken, self._aims).sum() >= self.components
        return f"{len(broken)} of {self.at_stake} clusters {self._event}" if is_enough else None

    def _broken(self, similarity: Similarity) -> robfw.Ints:
        return similarity.clusters[similarity.dissolved()]


class Merging(Dissolution):
    """Clusters of the clean fit have most of their rows in one cluster with most of another's.

    The larger of two merged clusters keeps a good match, so it does not dissolve.
    """

    _event = "merged"

    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any) -> None:
        super().__init__(clean, clean_fit, **options)
        if self.at_stake < 2:
            raise robfw.NotApplicable("the clean fit has no two clusters to merge")

    def _broken(self, similarity: Similarity) -> robfw.Ints:
        return np.concatenate([similarity.clusters[:0], *similarity.merged()])

    def _margins(self, similarity: Similarity) -> robfw.Floats:
        return (1 - 2 * similarity.together()) / 3


class DissolutionOrMerging(Dissolution):
    """Either way to lose a cluster."""

    _event = "dissolved or merged"

    def _broken(self, similarity: Similarity) -> robfw.Ints:
        return np.unique(np.concatenate([super()._broken(similarity), *similarity.merged()]))


class LostComponents(_OfClusters):
    """Parameter breakdown: fewer components survive than in the clean fit."""

    def __init__(self, clean: robfw.Sample, clean_fit: robfw.Fit, **options: Any) -> None:
        super().__init__(clean, clean_fit, **options)
        self._middle, self._reach = np.median(clean.x, axis=0), REACH * data_radius(clean.x)
        self.at_stake = int(self._within_reach(clean, clean_fit).sum())
        scatters = () if self.floored or clean_fit.scatters is None else clean_fit.scatters
        self._scatters = [CleanScatter(each, clean.x) for each in scatters]

    def cause(self, sample: robfw.Sample, fit: robfw.Fit) -> str | None:
        alive = self._within_reach(sample, fit)
        imploded = self._imploded(fit, np.flatnonzero(alive))
        if (lost := self.at_stake - int(alive.sum()) + imploded) < self.components:
            return None
        return f"{lost} of {self.at_stake} components lost" + " (a scale imploded)" * bool(imploded)

    def _within_reach(self, sample: robfw.Sample, fit: robfw.Fit) -> np.ndarray:
        """Components that hold some clean rows, with centre and scale within reach of the clean data."""
        if fit.centers is None:
            raise robfw.NotApplicable('the estimator gives no centres; use criterion = "classification"')
        is_clean, alive = sample.origin >= 0, lengths(fit.centers - self._middle) <= self._reach
        if fit.memberships is not None:
            alive &= fit.memberships[is_clean].sum(axis=0) > _LEAST_MEMBERSHIP
        elif fit.labels is not None:
            alive &= np.isin(fit.components, fit.labels[is_clean])
        if fit.scatters is not None:
            alive &= np.sqrt(np.abs(np.linalg.eigvalsh(fit.scatters)).max(axis=1)) <= self._reach
        return alive

    def _imploded(self, fit: robfw.Fit, components: robfw.Ints) -> int:
        """How many of these have imploded, each against its partner in the clean fit or else the nearest."""
        if not self._scatters or fit.scatters is None:
            return 0
        assert fit.centers is not None and self.clean_fit.centers is not None
        x = self.clean.x
        matched = partners(places(fit, x)[components], places(self.clean_fit, x), x.shape[1])
        nearest = squared_distances(fit.centers[components], self.clean_fit.centers).argmin(axis=1)
        return sum(
            self._scatters[partner].share_left(scatter) < LEAST_SHARE
            for partner, scatter in zip(
                np.where(matched < 0, nearest, matched), fit.scatters[components], strict=True
            )
        )
