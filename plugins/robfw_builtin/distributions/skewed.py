"""Clusters that are not elliptical: skewed ones, and those with further columns of pure noise."""

import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Elliptical


class Skewed(robfw.Distribution):
    """A Normal or t that is cut across its first axis, with the halves stretched as 1 + skew to 1 - skew.

    Along that axis it is the epsilon-skew-normal of Mudholkar and Hutson (2000), or its t. It is then moved
    and shrunk, so that it has the mean and covariance that it would have with no skew.

    Parameters
    ----------
    center, axes
        The mean, and a matrix whose columns are the axes. The scatter is `axes @ axes.T`.
    skew
        From 0 to below 1: the share of the mass on the long side of the mode, less that on the short side.
    df
        The degrees of freedom of a t, which must exceed 2 if there is skew, or None for a Normal.
    """

    def __init__(self, center: Floats, axes: Floats, skew: float, df: float | None) -> None:
        super().__init__(center=center, scatter=axes @ axes.T, tail=df or math.inf)
        self.axes, self.skew, self.df = axes, skew, df
        self._spherical = Elliptical(np.zeros(len(center)), np.eye(len(center)), df)
        absolute, square = _half_moments(df) if skew else (0.0, 1.0)
        shrink = (1 + skew**2 * (3 - 4 * absolute**2 / square)) ** -0.5
        self.long, self.short = shrink * (1 + skew), shrink * (1 - skew)
        self.mode = center - 2 * skew * absolute * shrink * axes[:, 0]
        self.reach = self._spherical.reach * self.long + 2 * skew
        self._whitening = np.linalg.inv(axes).T
        self._log_volume = np.linalg.slogdet(axes)[1] + math.log(shrink)

    def log_density(self, x: Floats) -> Floats:
        """The constant that is left out depends only on `df` and the number of columns."""
        z = (x - self.mode) @ self._whitening
        z[:, 0] /= np.where(z[:, 0] > 0, self.long, self.short)
        return np.asarray(self._spherical.at_squares(np.einsum("id,id->i", z, z)) - self._log_volume)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        z = rng.standard_normal((count, len(self.center)))
        if self.df is not None:
            z /= np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df)
        return self._placed(z, rng.random(count) < (1 + self.skew) / 2)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        """Each point comes on both sides of the cut, so that the halves have their exact shares."""
        z, weights = self._spherical.from_cube(uniform)
        points = self._placed(np.tile(z, (2, 1)), np.repeat([True, False], len(z)))
        return points, np.concatenate([self.long * weights, self.short * weights])

    def _placed(self, z: Floats, on_long_side: np.ndarray) -> Floats:
        z[:, 0] = np.abs(z[:, 0]) * np.where(on_long_side, self.long, -self.short)
        return np.asarray(self.mode + z @ self.axes.T)


def _half_moments(df: float | None) -> tuple[float, float]:
    """The mean absolute value and the mean square of a standard Normal or t."""
    if df is None:
        return math.sqrt(2 / math.pi), 1.0
    ratio = math.exp(math.lgamma((df - 1) / 2) - math.lgamma(df / 2))
    return math.sqrt(df / math.pi) * ratio, df / (df - 2)


class WithNoiseColumns(robfw.Distribution):
    """Another distribution, followed by `count` independent Normal columns with mean 0 and this scale."""

    def __init__(self, part: robfw.Distribution, count: int, scale: float) -> None:
        self._part, self._own, self._scale = part, len(part.center), scale
        scatter = scale**2 * np.eye(self._own + count)
        scatter[: self._own, : self._own] = part.root @ part.root.T
        super().__init__(center=np.append(part.center, np.zeros(count)), scatter=scatter, tail=part.tail)
        self.reach = part.reach + math.sqrt(count)

    def log_density(self, x: Floats) -> Floats:
        noise = np.square(x[:, self._own :] / self._scale).sum(axis=1)
        return np.asarray(self._part.log_density(x[:, : self._own]) - noise / 2)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats] | None:
        """Each point comes with both signs of its noise, so that odd moments of the noise vanish exactly."""
        from scipy import special

        if (made := self._part.from_cube(uniform[:, : self._own + 1])) is None:
            return None
        points, weights = made
        noise = self._scale * special.ndtri(uniform[:, self._own + 1 :])
        noise = np.tile(noise, (len(points) // len(uniform), 1))
        return np.block([[points, noise], [points, -noise]]), np.tile(weights, 2)
