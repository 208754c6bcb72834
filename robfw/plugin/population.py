"""The distribution that samples come from, as theory needs it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robfw.plugin.arrays import Floats, as_finite
from robfw.plugin.errors import InputError


class Distribution(ABC):
    """One part of a population, with a single hump. A subclass writes `log_density`.

    Parameters
    ----------
    center, scatter
        A row and a positive definite matrix, which say roughly where its mass is.
    tail
        The order below which its moments exist.
    low, high
        The corners of a box outside which the density is 0.
    """

    reach: float = math.inf
    """The Mahalanobis distance beyond which no mass is left that matters."""

    light_axes: int = 0
    """How many leading columns of `root` have every moment, whatever the `tail` of the others."""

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
        self.center = as_finite(np.atleast_1d(center), "center", ("p",)).copy()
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


class Mixing(NamedTuple):
    """The arguments of `Population.mixed_with`, from which theory works out how the parts' shares vary."""

    clean: "Population"
    bad: "Population"
    share: float
    fixed_share: bool
    replacing: bool

    @property
    def weights(self) -> Floats:
        """Of the clean parts and then the bad ones. Those of weight 0 are not in the population."""
        return np.append((1 - self.share) * self.clean.weights, self.share * self.bad.weights)


class Population:
    """A mixture of distributions.

    Parameters
    ----------
    parts, weights
        The distributions, and their shares, which are equal if not given.
    fixed_shares
        Whether every sample has those shares exactly. Otherwise each row picks its part independently.
    """

    mixing: Mixing | None = None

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
        self.fixed_shares = fixed_shares

    @property
    def columns(self) -> int:
        return len(self.parts[0].center)

    def mixed_with(
        self, bad: "Population", share: float, *, fixed_share: bool, replacing: bool = False
    ) -> "Population":
        """This population with a share of bad rows.

        Parameters
        ----------
        bad, share
            The distribution of the bad rows, and their share of the result.
        fixed_share
            Whether every sample has that share exactly, or each row has that chance of being bad.
        replacing
            Whether they replace rows picked at random, or are added.
        """
        mixing = Mixing(self, bad, share, fixed_share, replacing)
        whole = Population(self.parts + bad.parts, mixing.weights)
        present = np.flatnonzero(whole.weights)
        mixed = Population([whole.parts[index] for index in present], whole.weights[present])
        mixed.mixing = mixing
        return mixed
