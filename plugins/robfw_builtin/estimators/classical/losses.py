"""The losses that M-, S- and MM-estimators share, and the constants that tune them to the Normal."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robfw import Floats

Flags: TypeAlias = NDArray[np.bool_]
LossName: TypeAlias = Literal["huber", "biweight"]

QUARTILE = NormalDist().inv_cdf(0.75)
"""The median absolute deviation of the standard Normal."""

FLAG_LEVEL = 0.975
"""A row is flagged beyond the contour that holds this share of the fitted Normal."""

_CORNERS = (1e-3, 1e4)  # their efficiencies span all that the settings allow


@dataclass(frozen=True)
class Loss(ABC):
    """A function rho of a residual in scales, which changes its form at the tuning constant `corner`.

    psi is its derivative.
    """

    corner: float

    @abstractmethod
    def weight(self, sizes: Floats) -> Floats:
        """psi(u) / u, at these absolute residuals."""

    @abstractmethod
    def slope(self, sizes: Floats) -> Floats:
        """psi'(u), at these absolute residuals."""

    @abstractmethod
    def psi(self, residuals: Floats, below: Flags, above: Flags) -> Floats:
        """As if just the residuals that are marked lay below and above the corners."""

    @abstractmethod
    def efficiency(self) -> float:
        """At the Normal: the squared mean of psi' over the mean of psi squared (Huber 1964)."""

    def _inner_moment(self, power: int) -> float:
        """The integral of (u / corner)**power, an even one, against the Normal between the corners."""
        whole = math.prod(range(1, power, 2)) / self.corner**power
        return whole * chi_square_share(power + 1, self.corner**2)


class Huber(Loss):
    """Half the square up to the corner, and a straight line beyond (Huber 1964)."""

    def weight(self, sizes: Floats) -> Floats:
        return np.asarray(self.corner / np.maximum(sizes, self.corner))

    def slope(self, sizes: Floats) -> Floats:
        return (sizes <= self.corner).astype(np.float64)

    def psi(self, residuals: Floats, below: Flags, above: Flags) -> Floats:
        return np.where(below, -self.corner, np.where(above, self.corner, residuals))

    def efficiency(self) -> float:
        inside = self._inner_moment(0)
        return inside**2 / (self.corner**2 * (self._inner_moment(2) + 1 - inside))


class Biweight(Loss):
    """Tukey's: 1 - (1 - (u / corner)**2)**3 up to the corner, and 1 beyond (Beaton and Tukey 1974)."""

    def rho(self, residuals: Floats, outside: Flags) -> Floats:
        return np.asarray(1 - (1 - np.square(np.where(outside, 1.0, residuals / self.corner))) ** 3)

    def weight(self, sizes: Floats) -> Floats:
        return np.asarray(np.square(1 - np.square(np.minimum(sizes, self.corner) / self.corner)))

    def slope(self, sizes: Floats) -> Floats:
        squares = np.square(np.minimum(sizes, self.corner) / self.corner)
        return np.asarray((1 - squares) * (1 - 5 * squares))

    def psi(self, residuals: Floats, below: Flags, above: Flags) -> Floats:
        inner = np.where(below | above, 0.0, residuals)
        return np.asarray(inner * np.square(1 - np.square(inner / self.corner)))

    def mean_rho(self) -> float:
        """At the Normal. It is the breakdown point of the S-estimator (Rousseeuw and Yohai 1984)."""
        return 1 - self._falling_moment(0, 3)

    def mean_slope(self) -> float:
        """Of psi at the Normal, where it equals the mean of u psi(u)."""
        return self.corner**2 * self._falling_moment(2, 2)

    def efficiency(self) -> float:
        return self.mean_slope() ** 2 / (self.corner**2 * self._falling_moment(2, 4))

    def _falling_moment(self, power: int, degree: int) -> float:
        """The same integral of v**power (1 - v**2)**degree, with v = u / corner."""
        terms = range(degree + 1)
        return sum((-1) ** j * math.comb(degree, j) * self._inner_moment(power + 2 * j) for j in terms)


def least_efficiency(name: LossName) -> float:
    """As its corner goes to 0, Huber's estimator becomes the median, and the biweight the mode."""
    return Huber(2 * _CORNERS[0]).efficiency() if name == "huber" else 1e-3


@functools.cache
def loss_with_efficiency(name: LossName, efficiency: float) -> Loss:
    kind = Huber if name == "huber" else Biweight
    return kind(_corner_where(lambda corner: kind(corner).efficiency() - efficiency))


@functools.cache
def biweight_with_breakdown(point: float) -> Biweight:
    return Biweight(_corner_where(lambda corner: Biweight(corner).mean_rho() - point))


def _corner_where(excess: Callable[[float], float]) -> float:
    from scipy import optimize

    return float(optimize.brentq(excess, *_CORNERS, xtol=1e-14))


def chi_square_share(freedom: int, square: float) -> float:
    from scipy import special

    return float(special.chdtr(freedom, square))


@functools.lru_cache(maxsize=256)
def normal_radius(share: float, columns: int) -> float:
    """Of the ball that holds this share of the standard Normal."""
    from scipy import special

    return math.sqrt(special.chdtri(columns, 1 - share))


@functools.lru_cache(maxsize=256)
def consistency(share: float, columns: int) -> float:
    """What turns the covariance of that ball into the Normal's own (Croux and Haesbroeck 1999)."""
    return share / chi_square_share(columns + 2, normal_radius(share, columns) ** 2)
