"""The mean of psi under a population, its derivative and its covariance: the paper's lambda, Lambda and C."""

from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.nodes import nodes

_WIDE_STEP = 0.08  # in units, at level 0: wide enough for many nodes to cross a jump in psi
_NARROW_STEP = 1e-6
_CHUNK = 1 << 14
_NODES_PER_RAY = 4  # a point costs far less than a ray


@dataclass(frozen=True)
class Moments:
    mean: Floats
    covariance: Floats  # of the sum of psi over a sample, over its rows
    square: Floats  # the mean of psi squared, which sets the rounding in the covariance
    loss: float | None
    slope: Floats | None


class Equations:
    """An estimating function under one population. `work` counts the numbers computed so far."""

    def __init__(
        self, function: robfw.EstimatingFunction, population: robfw.Population, units: Floats
    ) -> None:
        self.function, self.population, self._units, self.work = function, population, units, 0.0
        self._latest: tuple[tuple[bytes, robfw.Rule], Moments] | None = None

    def units(self, theta: Floats) -> Floats:
        own = self.function.units(theta)
        return self._units if own is None else own

    def moments(self, theta: Floats, rule: robfw.Rule, *, slope: bool) -> Moments:
        """Without `slope`, the derivative is given only if it comes free."""
        key = theta.tobytes(), rule
        if self._latest is None or self._latest[0] != key or (slope and self._latest[1].slope is None):
            self._latest = key, self._moments(theta, rule, slope)
        return self._latest[1]

    def _moments(self, theta: Floats, rule: robfw.Rule, slope: bool) -> Moments:
        population = self.population
        parts = [self._expect(part, theta, rule, slope) for part in population.parts]
        weights, means = population.weights, np.array([each.mean for each in parts])
        covariance = means.T @ population.share_covariance @ means
        square = np.diag(population.share_covariance) @ means**2
        for part, weight, each in zip(population.parts, weights, parts, strict=True):
            if part.random and (part.atoms() is None or len(nodes(part, 0, 0)[0]) > 1):
                covariance += weight * (each.square - np.outer(each.mean, each.mean))
                square += weight * np.diag(each.square)
        losses = [each.loss for each in parts if each.loss is not None]
        slopes = [each.slope for each in parts if each.slope is not None]
        return Moments(
            weights @ means,
            covariance,
            square,
            float(weights @ losses) if len(losses) == len(parts) else None,
            np.tensordot(weights, np.array(slopes), axes=1) if len(slopes) == len(parts) else None,
        )

    def check_atoms(self, theta: Floats) -> None:
        """Raise NotApplicable if psi jumps or has a cusp at a point mass, where no derivative exists."""
        steps = 1e-4 * self.units(theta)
        for part in self.population.parts:
            for atom in () if (atoms := part.atoms()) is None else atoms:
                for index in np.flatnonzero(steps > 1e3 * np.spacing(np.abs(theta))).tolist():
                    wide, narrow = (
                        np.abs(self._difference(atom[None], np.ones(1), theta, index, steps[index] * share))
                        for share in (1, 1 / 64)
                    )
                    size = np.abs(self.function.psi(atom[None], theta)[0]).max()
                    jumps = (wide * steps[index] > 0.05 * size) & (narrow == 0) & (wide > 0)
                    grows = (narrow > 1.1 * wide) & (narrow * steps[index] > 1e-6 * size)
                    if (jumps | grows).any():
                        raise robfw.NotApplicable(
                            f"the point mass at {atom.tolist()} lies where the estimating function jumps "
                            "or has no derivative, such as on the boundary of a cell or under a median"
                        )

    def _expect(
        self, part: robfw.Distribution, theta: Floats, rule: robfw.Rule, slope: bool
    ) -> robfw.Expectations:
        function, size = self.function, len(theta)
        if (own := function.expectations(part, theta, rule)) is not None:
            self.work += part.has_density * (rule.size << rule.level) * 300 * max(1, size // len(part.center))
            return own
        points, weights = nodes(part, _NODES_PER_RAY * rule.size, rule.seed)
        mean, square, derivative, loss = np.zeros(size), np.zeros((size, size)), np.zeros((size, size)), 0.0
        for first in range(0, len(points), _CHUNK):
            x, mass = points[first : first + _CHUNK], weights[first : first + _CHUNK]
            psi, losses = self._psi(x, theta), function.loss(x, theta)
            rooted = psi * np.sqrt(mass)[:, None]
            mean, square = mean + mass @ psi, square + rooted.T @ rooted
            loss += np.nan if losses is None else float(mass @ losses)
            if slope:
                derivative += self._slope(x, mass, theta, part.atoms() is None, rule.level)
        return robfw.Expectations(
            mean=mean,
            square=square,
            loss=None if losses is None else loss,
            slope=derivative if slope else None,
        )

    def _slope(self, x: Floats, mass: Floats, theta: Floats, diffuse: bool, level: int) -> Floats:
        if (own := self.function.slope(x, mass, theta)) is not None:
            return own
        steps = self.units(theta) * (_WIDE_STEP / 2**level if diffuse else _NARROW_STEP)
        wide, narrow = (
            np.column_stack(
                [self._difference(x, mass, theta, index, step) for index, step in enumerate(each)]
            )
            for each in (steps, steps / 2)
        )
        return (4 * narrow - wide) / 3  # Richardson's extrapolation

    def _difference(self, x: Floats, mass: Floats, theta: Floats, index: int, step: float) -> Floats:
        above, below = moved(theta, index, step), moved(theta, index, -step)
        return np.asarray(mass @ (self._psi(x, above) - self._psi(x, below)) / (above[index] - below[index]))

    def _psi(self, x: Floats, theta: Floats) -> Floats:
        self.work += len(x) * (len(theta) + 8)
        return checked_psi(self.function, x, theta)


def moved(theta: Floats, index: int, step: float) -> Floats:
    """theta with one parameter changed by the step, or by the least that float64 can resolve."""
    other = theta.copy()
    other[index] += np.copysign(max(abs(step), 4 * np.spacing(abs(theta[index]))), step)
    return other


def checked_psi(function: robfw.EstimatingFunction, x: Floats, theta: Floats) -> Floats:
    psi = np.asarray(function.psi(x, theta), dtype=np.float64)
    if psi.shape != (len(x), len(theta)):
        raise robfw.InputError(
            f"psi must have the shape (rows, names), {len(x), len(theta)}, not {psi.shape}"
        )
    return psi
