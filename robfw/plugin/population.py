"""The distribution that samples come from, as theory needs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, as_finite
from robfw.plugin.errors import InputError


class Distribution(ABC):
    """One part of a population, with a single hump. A subclass writes `log_density`.

    `center` and `scatter` (a matrix) say roughly where its mass is. Moments exist below the order `tail`.
    `low` and `high` are the corners of a box outside which the density is 0.
    """

    reach: float = math.inf
    """The Mahalanobis distance beyond which no mass is left that matters."""

    random: bool = True
    """False if a sample holds these rows in fixed proportions, so that they add no variance."""

    has_density: bool = True

    def __init__(
        self,
        *,
        center: ArrayLike,
        scatter: ArrayLike,
        tail: float = math.inf,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
    ) -> None:
        self.center = as_finite(np.atleast_1d(center), "center", ("p",))
        p = len(self.center)
        try:
            root = np.linalg.cholesky(as_finite(np.atleast_2d(scatter), "scatter", (p, p)))
        except np.linalg.LinAlgError:
            raise InputError("scatter must be positive definite") from None
        self.root: Floats = root.astype(np.float64)
        self.tail = tail
        self.low, self.high = np.full(p, low, dtype=np.float64), np.full(p, high, dtype=np.float64)

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """At each row of x, up to a constant."""

    def log_density_along(self, origin: Floats, directions: Floats, distances: Floats) -> Floats:
        """At origin + distances[i, j] * directions[i]. A subclass may have a quicker way."""
        points = origin + distances[:, :, None] * directions[:, None]
        return self.log_density(points.reshape(-1, len(origin))).reshape(distances.shape)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats] | None:
        """Points and relative weights that follow the distribution, made from (n, p + 1) uniform numbers."""
        return None

    def atoms(self) -> Floats | None:
        """The equally likely rows, if it consists of point masses."""
        return None


class Population:
    """A mixture of distributions, and how much their shares of a sample vary.

    Each row picks its part independently, unless `fixed_shares` says that every sample has them exactly.
    `share_covariance` is the covariance of the shares, times the number of rows.
    """

    def __init__(
        self, parts: Sequence[Distribution], weights: ArrayLike | None = None, *, fixed_shares: bool = False
    ) -> None:
        self.parts = tuple(parts)
        given = as_finite(np.ones(len(parts)) if weights is None else weights, "weights", (len(parts),))
        if len({len(part.center) for part in parts}) != 1 or given.min() < 0 or not given.any():
            raise InputError(
                "a population needs parts with the same columns, and weights that are not negative"
            )
        self.weights: Floats = given / given.sum()
        self.share_covariance: Floats = self._multinomial() * (not fixed_shares)

    @property
    def columns(self) -> int:
        return len(self.parts[0].center)

    @property
    def is_independent(self) -> bool:
        """Whether the rows of a sample are independent draws."""
        return all(part.random for part in self.parts) and np.allclose(
            self.share_covariance, self._multinomial()
        )

    def mixed_with(
        self, bad: "Population", share: float, *, fixed_share: bool, replacing: bool = False
    ) -> "Population":
        """This population with a share of bad rows, which are added or replace rows picked at random."""
        mixed = Population(self.parts + bad.parts, np.append((1 - share) * self.weights, share * bad.weights))
        own = (1 - share) * self.share_covariance
        if replacing:
            own = (1 - share) * (own + share * self._multinomial())
        exchange, count = np.append(-self.weights, bad.weights), len(self.parts)
        covariance = (not fixed_share) * share * (1 - share) * np.outer(exchange, exchange)
        covariance[:count, :count] += own
        covariance[count:, count:] += share * bad.share_covariance

        present = np.flatnonzero(mixed.weights)
        mixed = Population([mixed.parts[index] for index in present], mixed.weights[present])
        mixed.share_covariance = covariance[np.ix_(present, present)]
        return mixed

    def _multinomial(self) -> Floats:
        return np.diag(self.weights) - np.outer(self.weights, self.weights)
