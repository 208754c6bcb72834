"""The mean of psi under a population, its derivative and its covariance: the paper's lambda, Lambda and C."""

from dataclasses import dataclass

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions.shares import share_covariance
from robfw_builtin.numerics.newton import moved
from robfw_builtin.theory.boundaries import Boundaries
from robfw_builtin.theory.function import checked_psi, volume_term
from robfw_builtin.theory.nodes import nodes, nodes_in_shells
from robfw_builtin.theory.polynomials import Polynomial, nodes_for_quadratic
from robfw_builtin.theory.progress import Progress

_WIDE_STEP = 0.08  # in units, at level 0: wide enough for many nodes to cross a jump in psi
_NARROW_STEP = 1e-6
_CHUNK = 1 << 18  # values of psi at a time, so that they stay in the processor's cache
_CHUNK_ROWS = 1 << 11, 1 << 14  # the fewest and the most: each chunk adds to square matrices
_FEW_COLUMNS = 3  # up to which the general rules are cheap
_NODES_PER_RAY = 4  # a point costs far less than a ray


@dataclass(frozen=True)
class Moments:
    mean: Floats
    covariance: Floats  # of the sum of psi over a sample, over its rows
    second_moment: Floats  # the mean of psi squared, which sets the rounding in the covariance
    loss: float | None
    jacobian: Floats | None


class Equations:
    """An estimating function under one population. `work` counts the numbers computed so far."""

    def __init__(
        self,
        function: robfw.EstimatingFunction,
        population: robfw.Population,
        units: Floats,
        columns: robfw.Columns | None = None,
    ) -> None:
        self.progress = Progress("a solution")
        self.function, self.population, self._units, self.work = function, population, units, 0.0
        self.columns = columns or robfw.Columns(None, ("real",) * population.columns)
        self._share_covariance = share_covariance(population)
        self._latest: tuple[tuple[bytes, robfw.Rule], Moments] | None = None

    def units(self, theta: Floats) -> Floats:
        own = self.function.units(theta)
        return self._units if own is None else own

    def moments(self, theta: Floats, rule: robfw.Rule, *, jacobian: bool) -> Moments:
        """Without `jacobian`, the derivative is given only if it comes free."""
        key = theta.tobytes(), rule
        if self._latest is None or self._latest[0] != key or (jacobian and self._latest[1].jacobian is None):
            self._latest = key, self._moments(theta, rule, jacobian)
        return self._latest[1]

    def _moments(self, theta: Floats, rule: robfw.Rule, jacobian: bool) -> Moments:
        population = self.population
        parts = [self._expect(part, theta, rule, jacobian) for part in population.parts]
        weights, means = population.weights, np.array([each.mean for each in parts])
        covariance = means.T @ self._share_covariance @ means
        second_moment = np.diag(self._share_covariance) @ means**2
        for part, weight, each in zip(population.parts, weights, parts, strict=True):
            if part.random and (part.atoms() is None or len(nodes(part, 0, 0)[0]) > 1):
                covariance += weight * (each.second_moment - np.outer(each.mean, each.mean))
                second_moment += weight * np.diag(each.second_moment)
        losses = [each.loss for each in parts if each.loss is not None]
        jacobians = [each.jacobian for each in parts if each.jacobian is not None]
        return Moments(
            weights @ means,
            covariance,
            second_moment,
            float(weights @ losses) if len(losses) == len(parts) else None,
            np.tensordot(weights, np.array(jacobians), axes=1) if len(jacobians) == len(parts) else None,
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
        self, part: robfw.Distribution, theta: Floats, rule: robfw.Rule, jacobian: bool
    ) -> robfw.Expectations:
        function, size = self.function, len(theta)
        if (own := function.expectations(part, theta, rule)) is not None:
            self.work += part.has_density * (rule.size << rule.level) * 300 * max(1, size // len(part.center))
            return own
        boundaries = None
        if isinstance(function, robfw.PiecewiseFunction) and part.has_density:
            boundaries = Boundaries(function, part, theta, rule)
        points, weights = boundaries.nodes() if boundaries else self._nodes(part, rule)
        mean, second_moment, derivative, loss = (
            np.zeros(size),
            np.zeros((size, size)),
            np.zeros((size, size)),
            0.0,
        )
        rows = int(np.clip(_CHUNK // size, *_CHUNK_ROWS))
        for first in range(0, len(points), rows):
            x, mass = points[first : first + rows], weights[first : first + rows]
            psi, losses = self._psi(x, theta), function.loss(x, theta)
            rooted = psi * np.sqrt(mass)[:, None]
            mean, second_moment = mean + mass @ psi, second_moment + rooted.T @ rooted
            loss += np.nan if losses is None else float(mass @ losses)
            if jacobian:
                derivative += self._jacobian(x, mass, theta, part, rule.level)
        if jacobian and boundaries:
            derivative += boundaries.surface_terms(self.units(theta))
        return robfw.Expectations(
            mean=mean,
            second_moment=second_moment,
            loss=None if losses is None else loss,
            jacobian=derivative if jacobian else None,
        )

    def _nodes(self, part: robfw.Distribution, rule: robfw.Rule) -> tuple[Floats, Floats]:
        function = self.function
        is_quadratic = isinstance(function, Polynomial) and function.degree <= 2
        if (
            is_quadratic
            and len(part.center) > _FEW_COLUMNS
            and (exact := nodes_for_quadratic(part, rule.seed))
        ):
            return exact
        is_smooth = type(function).slope is not robfw.EstimatingFunction.slope
        return (nodes_in_shells if is_smooth else nodes)(part, _NODES_PER_RAY * rule.size, rule.seed)

    def _jacobian(
        self, x: Floats, mass: Floats, theta: Floats, part: robfw.Distribution, level: int
    ) -> Floats:
        function, diffuse = self.function, part.atoms() is None
        if not isinstance(function, robfw.PiecewiseFunction):
            if (own := function.slope(x, mass, theta)) is not None:
                return own
        elif part.has_density or not diffuse:  # a part with neither has no surface terms to add
            self.work += len(x) * (len(theta) + 8) * len(theta)
            return volume_term(function, x, mass, theta, self.units(theta))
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
