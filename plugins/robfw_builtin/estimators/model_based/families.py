"""The standard spherical densities that mixture components are made from."""

import functools
import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

import robfw

FamilyName: TypeAlias = Literal["normal", "t", "huber", "contaminated"]

_USUAL_CORNER = 1.345  # 95% efficient for the location of a Normal
_NORMAL_DF = 1e7  # from here `t_excess` would cancel, and the Normal's constant is as close
_DECAYS = 50  # of Huber's exponential tail for each column: no mass that counts lies further out


def t_excess(df: float, p: int) -> float:
    """The t's log density at its centre, less the Normal's."""
    return math.lgamma((df + p) / 2) - math.lgamma(df / 2) - p / 2 * math.log(df / 2)


@dataclass(frozen=True)
class Family:
    """A density exp(log_peak - rho(r)) at distance r.

    `shape` is the degrees of freedom, Huber's corner, or the share of a contaminated Normal whose covariance
    is `inflation` times as large. A shape of 0 is yet to be estimated, and the density is then the Normal.
    """

    name: FamilyName
    shape: float
    columns: int
    inflation: float = 1.0

    def rho(self, distance: robfw.Floats) -> robfw.Floats:
        if self.name == "contaminated" and self.shape:
            return -np.logaddexp(*self.good_and_bad(distance))
        if self.name == "t" and self.shape:
            return (self.shape + self.columns) * np.log(np.hypot(1, distance / math.sqrt(self.shape)))
        inner = np.minimum(distance, self.shape) if self.name == "huber" else distance
        return inner * (distance - inner / 2)

    def good_and_bad(self, distance: robfw.Floats) -> tuple[robfw.Floats, robfw.Floats]:
        """The log densities of a contaminated Normal's two parts, each with its share, less `log_peak`."""
        top = math.log(self.shape) - self.columns / 2 * math.log(self.inflation)
        inflated = distance / math.sqrt(self.inflation)
        return math.log1p(-self.shape) - distance**2 / 2, top - inflated**2 / 2

    @property
    def log_peak(self) -> float:
        normal = -self.columns / 2 * math.log(2 * math.pi)
        if self.name == "t" and 0 < self.shape < _NORMAL_DF:
            return normal + t_excess(self.shape, self.columns)
        return normal - math.log(_huber_mass(self, 0.0)) if self.name == "huber" else normal

    def radius_holding(self, probability: float) -> float:
        from scipy import optimize, special

        if self.name == "t" and self.shape:
            return math.sqrt(self.columns * special.fdtri(self.columns, self.shape, probability))
        normal = math.sqrt(special.chdtri(self.columns, 1 - probability))
        if not self.shape or self.name == "normal":
            return normal
        if self.name == "contaminated":

            def excess(log_square: float) -> float:
                squares = np.exp([log_square, log_square - math.log(self.inflation)])
                return float(
                    [1 - self.shape, self.shape] @ special.chdtr(self.columns, squares) - probability
                )

            least = 2 * math.log(normal)
            return math.exp(optimize.brentq(excess, least - 1, least + math.log(self.inflation) + 1) / 2)
        outside = (1 - probability) * _huber_mass(self, 0.0)
        far = self.shape + _DECAYS * self.columns / self.shape
        return float(optimize.brentq(lambda radius: _huber_mass(self, radius) - outside, 0, far, xtol=1e-12))


@functools.cache
def usual_corner(columns: int) -> float:
    """1.345 in one column, and in more the radius that holds as much of a Normal."""
    if columns == 1:
        return _USUAL_CORNER
    return Family("normal", 0.0, columns).radius_holding(math.erf(_USUAL_CORNER / math.sqrt(2)))


@functools.lru_cache(maxsize=64)
def _huber_mass(family: Family, radius: float) -> float:
    """The integral of exp(-rho) beyond a radius, over the whole integral of the Normal's."""
    from scipy import special

    p, corner = family.columns, family.shape
    knee = max(radius, corner)
    core = special.chdtrc(p, radius**2) - special.chdtrc(p, knee**2)
    log_factor = (
        corner**2 / 2 - p * math.log(corner) + math.lgamma(p) - math.lgamma(p / 2) - (p / 2 - 1) * math.log(2)
    )
    upper = special.gammaincc(p, corner * knee)
    return float(core + (math.exp(log_factor + math.log(upper)) if upper else 0.0))
