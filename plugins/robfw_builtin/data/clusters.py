"""Clusters described by the factors of a simulation study, in place of their means and covariances."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

import robfw
from robfw_builtin.data.geometry import Geometry
from robfw_builtin.data.separation import Summary, overlap_at, separation_for
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.holed import KnownClusters
from robfw_builtin.distributions.overlap import Overlap
from robfw_builtin.distributions.skewed import Skewed, WithNoiseColumns
from robfw_builtin.settings import Rows


class Clusters(robfw.DataSource):
    """Clusters with a given separation or overlap, balance, shape and tails, the same in every replicate."""

    name = "clusters"

    n: Rows = Field(description="rows; each picks its cluster independently")
    k: int = Field(default=3, ge=1, le=50, description="clusters")
    columns: int = Field(default=2, ge=1, le=500, description="those in which the clusters differ")
    separation: float | None = Field(
        default=None, ge=0, le=1e12, description="between neighbouring centres, in cluster scales"
    )
    overlap: float | None = Field(
        default=None, ge=1e-12, lt=1, description="the sum of a pair's two Bayes misclassification rates"
    )
    overlap_of: Summary = Field(default="mean", description='whether that is the "mean" or "max" over pairs')
    balance: float = Field(default=1, ge=1e-6, le=1, description="the last cluster's share over the first's")
    scale_ratio: float = Field(default=1, ge=1e-3, le=1e3, description="the same ratio of their scales")
    eccentricity: float = Field(
        default=0, ge=0, le=0.999999, description="sqrt(1 - least / greatest eigenvalue) of each scatter"
    )
    parallel: bool = Field(default=False, description="whether all clusters' axes point the same way")
    orientation: int = Field(default=0, ge=0, description="another number turns the axes another way")
    skew: float = Field(
        default=0, ge=0, le=0.99, description="along the longest axis: the mass past the mode, less the rest"
    )
    df: float | None = Field(
        default=None, ge=0.5, le=1e6, description="degrees of freedom of t clusters; Normal if unset"
    )
    noise_columns: int = Field(default=0, ge=0, le=1000, description="further, independent Normal columns")
    noise_scale: float = Field(default=1, ge=1e-6, le=1e6, description="their standard deviation")

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [
            {"n": 50, "overlap": 0.05, "eccentricity": 0.9},
            {"n": 50, "separation": 6, "skew": 0.5, "df": 5, "noise_columns": 1},
        ]

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        if self.separation is not None and self.overlap is not None:
            raise ValueError("separation and overlap each set the distance between the centres. Keep one.")
        if self.separation is None and self.overlap is None and self.k > 1:
            raise ValueError("set separation or overlap, such as separation = 6 or overlap = 0.01")
        if self.skew and self.df is not None and self.df <= 2:
            raise ValueError("skew needs df above 2, since it keeps each cluster's mean and covariance")
        self.true_separation()
        return self

    def true_separation(self) -> float:
        """The distance between neighbouring centres, whether it was set or follows from `overlap`."""
        if self.overlap is None:
            return self.separation or 0.0
        return separation_for(self._geometry(), self.overlap, self.overlap_of)

    def true_overlap(self) -> Overlap:
        """The overlap of each pair, with their `mean` and `max`."""
        return overlap_at(self._geometry(), self.true_separation(), self.overlap_of)

    def sample_shape(self) -> tuple[int, int]:
        return self.n, self.columns + self.noise_columns

    def has_labels(self) -> bool:
        return True

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        clusters, weights = self._clusters()
        labels, x = rng.choice(self.k, size=self.n, p=weights), np.empty(self.sample_shape())
        for label, cluster in enumerate(clusters):
            members = np.flatnonzero(labels == label)
            x[members, : self.columns] = cluster.draw(len(members), rng)
        x[:, self.columns :] = rng.normal(0, self.noise_scale, (self.n, self.noise_columns))
        centers, scatters = self._centers_and_scatters()
        own = {"scale": np.sqrt(np.diag(scatters[0]))} if self.k == 1 else {"weights": weights}
        return robfw.Sample(x=x, labels=labels, centers=centers, parameters={"scatters": scatters, **own})

    def population(self) -> robfw.Population:
        clusters, weights = self._clusters()
        if not self.skew and self.df is None:
            return KnownClusters(list(map(Elliptical, *self._centers_and_scatters())), weights)
        parts: list[robfw.Distribution] = [
            each if self.skew else Elliptical(each.center, each.axes @ each.axes.T, self.df)
            for each in clusters
        ]
        if self.noise_columns:
            parts = [WithNoiseColumns(part, self.noise_columns, self.noise_scale) for part in parts]
        return KnownClusters(parts, weights)

    def _geometry(self) -> Geometry:
        return Geometry(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Geometry)})

    def _clusters(self) -> tuple[list[Skewed], robfw.Floats]:
        return _placed(self._geometry(), self.true_separation())

    def _centers_and_scatters(self) -> tuple[robfw.Floats, robfw.Floats]:
        """Over all columns."""
        width, own = self.sample_shape()[1], slice(self.columns)
        centers = np.zeros((self.k, width))
        scatters = np.tile(self.noise_scale**2 * np.eye(width), (self.k, 1, 1))
        for label, cluster in enumerate(self._clusters()[0]):
            centers[label, own], scatters[label, own, own] = cluster.center, cluster.axes @ cluster.axes.T
        return centers, scatters


@functools.lru_cache(maxsize=4)  # a worker draws many samples of one design in a row
def _placed(geometry: Geometry, separation: float) -> tuple[list[Skewed], robfw.Floats]:
    return geometry.clusters(separation), geometry.weights
