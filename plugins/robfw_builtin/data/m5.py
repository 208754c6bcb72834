"""The M5 design of García-Escudero, Gordaliza, Matrán and Mayo-Iscar (2008)."""

import math

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.distributions import Elliptical
from robfw_builtin.distributions.holed import Ellipsoids, KnownClusters
from robfw_builtin.settings import MAX_ROWS, as_fraction

_MEANS = np.array([[0.0, 8.0], [8.0, 0.0], [-8.0, -8.0]])
_COVARIANCES = np.array(
    [[[1.0, 0.0], [0.0, 1.0]], [[45.0, 0.0], [0.0, 30.0]], [[15.0, -10.0], [-10.0, 15.0]]]
)
_ELLIPSE = -2 * math.log(0.025)  # the 97.5% point of chi-squared on 2 degrees of freedom
_MAX_BATCHES = 1000


class M5(robfw.DataSource):
    """Three overlapping Normal clusters of very different scales, with uniform noise around them.

    Their sizes are as 1:2:2, their centres (0, 8), (8, 0) and (-8, -8), and their covariances the identity,
    diag(45, 30) and `[[15, -10], [-10, 15]]`. The noise is on their box, outside every 97.5% ellipse.
    """

    name = "m5"

    n: int = Field(default=2000, ge=50, le=MAX_ROWS, description="rows, noise included")
    noise: float = Field(default=0.1, ge=0, le=0.5, description="the share of noise rows, whose label is -1")

    @property
    def k(self) -> int:
        return len(_MEANS)

    def sample_shape(self) -> tuple[int, int]:
        return self.n, 2

    def has_labels(self) -> bool:
        return True

    def population(self) -> robfw.Population:
        if self.noise:
            raise robfw.NotApplicable(
                "m5 places its noise from the sample's box, so it has no density unless noise = 0"
            )
        return KnownClusters(list(map(Elliptical, _MEANS, _COVARIANCES)), [1, 2, 2], fixed_shares=True)

    def draw(self, rng: np.random.Generator) -> robfw.Sample:
        noisy = math.floor(self.n * as_fraction(self.noise))
        large = 2 * (self.n - noisy) // 5
        labels = np.repeat([0, 1, 2], [self.n - noisy - 2 * large, large, large])
        roots = np.linalg.cholesky(_COVARIANCES)
        x = _MEANS[labels] + np.einsum("ide,ie->id", roots[labels], rng.standard_normal((len(labels), 2)))
        rows = np.concatenate([x, _noise(x, noisy, rng)])
        labels = np.append(labels, np.full(noisy, -1))
        return robfw.Sample(x=rows, labels=labels, centers=_MEANS, parameters={"scatters": _COVARIANCES})


def _noise(x: robfw.Floats, count: int, rng: np.random.Generator) -> robfw.Floats:
    """Uniform on the clusters' box, outside every cluster's 97.5% ellipse."""
    found, ellipses = x[:0], Ellipsoids(_MEANS, np.linalg.cholesky(_COVARIANCES), math.sqrt(_ELLIPSE))
    for _ in range(_MAX_BATCHES):
        if len(found) >= count:
            return found[:count]
        candidates = rng.uniform(x.min(axis=0), x.max(axis=0), (2 * count + 100, 2))
        found = np.concatenate([found, candidates[ellipses.miss(candidates)]])
    raise ValueError("the clusters' box leaves no room for noise")
