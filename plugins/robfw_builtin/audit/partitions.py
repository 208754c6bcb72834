"""The clusters of k-means, for rows that a Normal mixture does not suit."""

import numpy as np
from scipy.spatial.distance import cdist

import robfw
from robfw import Floats
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.evidence import least_cluster
from robfw_builtin.audit.phrases import three_digits
from robfw_builtin.data.scaling import column_units
from robfw_builtin.estimators.model_based.components import mahalanobis
from robfw_builtin.estimators.model_based.mixture import Mixture
from robfw_builtin.estimators.model_based.tuning.spread import evenly_spread
from robfw_builtin.estimators.trimmed_kmeans import KMeans
from robfw_builtin.numerics.ordering import row_order

_MOST_CLUSTERS = 8
_ROWS_PER_CLUSTER = 5
_COMPACT = 0.5  # the mean silhouette from which clusters are more than a way to cut up one cloud
_MOST_ROWS = 1000  # for silhouettes, which take time in the square of the rows
_GAP = 3.0  # a value is remote if it is this many times as far out as the one before
_MOST_REMOTE = 0.1  # more rows than this share beyond a gap are a cluster
_RIDGE = 1e-4  # of each column's squared unit, so that the clusters' scatter can be inverted


class Partitions:
    """Of one table, with its remote rows left out, since each would take a cluster."""

    def __init__(self, x: Floats, powers: Floats, scale: str) -> None:
        self._x, self._powers = x, powers
        self._is_remote = np.any([_are_remote(column) for column in x.T], axis=0)
        if self._is_remote.mean() > _MOST_REMOTE:
            self._is_remote[:] = False
        self._kept, self._unrounded = x[~self._is_remote], x.copy()
        self._unrounded[~self._is_remote] = Mixture().fitting(self._kept).unrounded()
        units = column_units(self._kept, "sd" if scale == "within" else scale)
        self._units = three_digits(np.where(units > 0, units, 1.0))

    def with_clusters(self, count: int) -> Clustering:
        x, units, is_kept = self._x, self._units, ~self._is_remote
        estimator = KMeans(k=min(count, len(np.unique(self._kept, axis=0))))
        own = estimator.fit(self._kept / units, np.random.default_rng(0))
        assert own.centers is not None
        residuals = self._unrounded[is_kept] - (own.centers * units)[own.labels]
        scatter = residuals.T @ residuals / len(residuals) + _RIDGE * np.diag(units**2)
        fit = robfw.Fit(
            labels=own.labels,
            centers=own.centers * units,
            scatters=np.tile(scatter, (own.k, 1, 1)),
            weights=np.bincount(own.labels, minlength=own.k) / len(own.labels),
        )
        distances = mahalanobis(x, fit)
        nearest = distances.argmin(axis=0)
        nearest[is_kept] = own.labels
        return Clustering(
            method="kmeans",
            x=x,
            unrounded=self._unrounded,
            powers=self._powers,
            set_aside=self._is_remote,
            fit=fit,
            covariance="tied",
            frozen=estimator,
            nearest=nearest,
            probabilities=np.full((len(x), own.k), np.nan),
            distances=distances[nearest, np.arange(len(x))],
            limits=np.zeros(own.k),
            is_outlier=self._is_remote,
            units=units,
        ).by_size()

    def that_suit(self, count: int | None) -> list[Clustering]:
        """Those whose clusters are compact, with a gap between every two, and the most compact first."""
        most = min(_MOST_CLUSTERS, len(self._kept) // _ROWS_PER_CLUSTER)
        tried = map(self.with_clusters, [count] if count else range(2, most + 1))
        scored = [
            (self._silhouette(each), each)
            for each in tried
            if each.k > 1 and each.sizes.min() >= least_cluster(len(self._kept)) and not each.overlaps
        ]
        return [each for score, each in sorted(scored, key=lambda pair: -pair[0]) if score >= _COMPACT]

    def _silhouette(self, found: Clustering) -> float:
        """Rousseeuw's (b - a) / max(a, b), with each cluster counting alike, lest a tight one hide the rest.

        a is a row's mean distance from the rest of its cluster, and b that from the nearest other cluster.
        """
        rows = row_order(self._kept)[evenly_spread(len(self._kept), min(len(self._kept), _MOST_ROWS))]
        points, labels = self._kept[rows] / self._units, found.fit.labels[rows]
        is_own = labels[:, None] == np.unique(labels)
        means = cdist(points, points) @ is_own / (is_own.sum(axis=0) - is_own).clip(1)
        a, b = means[is_own], means.min(axis=1, where=~is_own, initial=np.finfo(float).max)
        by_cluster = (b - a) / np.maximum(a, b) @ is_own / is_own.sum(axis=0)
        return float(by_cluster.mean()) if len(by_cluster) > 1 else 0.0


def _are_remote(column: Floats) -> np.ndarray:
    """Whether each value lies beyond a wide gap. Ties count once, or they might leave no spread."""
    values = np.unique(column)
    middle = np.median(values)
    outer = np.sort(np.abs(values - middle))[len(values) // 2 :]
    edges = outer[:-1][outer[1:] > _GAP * outer[:-1]]
    beyond = (np.abs(column - middle) > edge for edge in edges)
    return next((each for each in beyond if each.mean() <= _MOST_REMOTE), np.zeros(len(column), dtype=bool))
