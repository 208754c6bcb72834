"""Where the clusters of a design lie, and their shapes and shares. Nothing here depends on a replicate."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np

from robfw import Floats
from robfw_builtin.distributions.skewed import Skewed

_GOLDEN_TURN = math.pi * (math.sqrt(5) - 1) / 2  # its multiples spread any number of axes about evenly


@dataclass(frozen=True)
class Geometry:
    """The settings of `clusters` that its overlap depends on, but for the separation."""

    k: int
    columns: int
    balance: float
    scale_ratio: float
    eccentricity: float
    parallel: bool
    orientation: int
    skew: float
    df: float | None

    @functools.cached_property
    def weights(self) -> Floats:
        weights = np.geomspace(1, self.balance, self.k)
        return np.asarray(weights / weights.sum())

    @functools.cached_property
    def centers(self) -> Floats:
        """At a separation of 1, around the origin."""
        dimensions = min(self.k - 1, self.columns)
        # Cosines are orthogonal, and give every column a part in the differences between the centres.
        waves = np.cos(np.pi * np.outer(np.arange(dimensions), np.arange(self.columns) + 0.5) / self.columns)
        points = _packed(self.k, dimensions) @ (waves / np.linalg.norm(waves, axis=1, keepdims=True))
        return np.asarray(points - points.mean(axis=0))

    @functools.cached_property
    def axes(self) -> Floats:
        """For each cluster a matrix whose columns are its axes, the longest first."""
        lengths = _around_one(math.sqrt(1 - self.eccentricity**2), self.columns)
        turns = [self._rotation(0 if self.parallel else cluster) for cluster in range(self.k)]
        return np.asarray(_around_one(self.scale_ratio, self.k)[:, None, None] * np.array(turns) * lengths)

    def clusters(self, separation: float) -> list[Skewed]:
        placed = zip(separation * self.centers, self.axes, strict=True)
        return [Skewed(center, axes, self.skew, self.df) for center, axes in placed]

    def _rotation(self, cluster: int) -> Floats:
        if self.columns == 1 or not (self.eccentricity or self.skew):
            return np.eye(self.columns)
        if self.columns == 2 and cluster:  # in a plane, random axes would often be nearly parallel
            cos, sin = math.cos(cluster * _GOLDEN_TURN), math.sin(cluster * _GOLDEN_TURN)
            return np.asarray(self._rotation(0) @ np.array([[cos, -sin], [sin, cos]]))
        rng = np.random.default_rng([self.orientation, cluster])
        rotation, triangle = np.linalg.qr(rng.standard_normal((self.columns, self.columns)))
        return np.asarray(rotation * np.sign(np.diag(triangle)))  # which leaves LAPACK no choice of signs


def _around_one(ratio: float, count: int) -> Floats:
    """A geometric series whose product is 1, and whose last term is `ratio` times its first."""
    logs = np.linspace(0, math.log(ratio), count)
    return np.asarray(np.exp(logs - logs.mean()))


def _packed(count: int, dimensions: int) -> Floats:
    """A regular simplex with sides of 1, and then the points of its lattice that keep the whole most compact.

    The lattice consists of the whole-numbered vectors with sum 1, so ties are broken without rounding.
    """
    corners = np.eye(dimensions + 1, dtype=np.int64)
    steps = np.array([one - other for one, other in itertools.permutations(corners, 2)])
    points, free = list(map(tuple, corners.tolist())), set[tuple[int, ...]]()
    for index in range(count - 1 if count > len(points) else 0):
        free.update(map(tuple, (points[index] + steps).tolist()))
        if index == len(points) - 1:
            candidates = np.array(sorted(free.difference(points)))
            distances = np.square(len(points) * candidates - np.sum(points, axis=0)).sum(axis=1)
            points.append(tuple(candidates[distances.argmin()].tolist()))
    # Helmert's contrasts span the plane in which the points lie.
    ranks = np.arange(1, dimensions + 1)
    contrasts = np.diag(np.arange(dimensions + 1))[:, 1:] - np.triu(np.ones((dimensions + 1, dimensions)))
    return np.asarray(np.array(points) @ contrasts / np.sqrt(2 * ranks * (ranks + 1)))
