"""Polar quadrature of a distribution about a point: a rule for directions, and one along each ray.

A boundary that each ray crosses once is then only an upper limit, and costs no accuracy.
"""

import math

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import FARTHEST
from robfw_builtin.numerics.quadrature import around_circle, gauss_legendre, inverse_sinh_sinh, sinh_sinh
from robfw_builtin.theory.nodes import nodes

_NODES = 24  # on each piece of a ray, at level 0, if the tails are light


def directions(part: robfw.Distribution, origin: Floats, rule: robfw.Rule) -> tuple[Floats, Floats, bool]:
    """Unit vectors, their weights, and whether those must still be multiplied by the rays' masses."""
    if len(origin) == 1:
        return np.array([[-1.0], [1.0]]), np.ones(2), True
    if len(origin) == 2:
        # Around the circle in the coordinates where the part is round, crowded towards it.
        towards = complex(*np.linalg.solve(part.root, part.center - origin))
        focus = towards * abs(towards) / (1 + math.hypot(1, abs(towards))) ** 2
        circle, weights = around_circle(rule.size, focus, rule.seed)
        offsets = circle @ part.root.T
    else:
        # Where quasi-random points lie as seen from the origin. This finds a narrow part in any dimension.
        points, weights = nodes(part, rule.size, rule.seed)
        offsets = points - origin
        weights, offsets = weights[offsets.any(axis=1)], offsets[offsets.any(axis=1)]
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True), weights, len(origin) == 2


class Rays:
    """Where a part's mass lies on each ray. Distances are in the data's units, and arrays are (rays, 1)."""

    def __init__(self, part: robfw.Distribution, origin: Floats, towards: Floats, rule: robfw.Rule) -> None:
        self._part, self._origin, self._towards, self._rule = part, origin, towards, rule
        whitening = np.linalg.inv(part.root).T
        velocity = towards @ whitening
        self._width: Floats = 1 / np.linalg.norm(velocity, axis=1, keepdims=True)
        self._peak: Floats = (
            (velocity * self._width) @ ((part.center - origin) @ whitening)[:, None] * self._width
        )
        reach = min(part.reach, FARTHEST) * self._width
        with np.errstate(divide="ignore", invalid="ignore"):
            walls = np.array([(part.low - origin) / towards, (part.high - origin) / towards])
        enter = np.fmax.reduce(walls.min(axis=0), axis=1, initial=0.0)[:, None]
        leave = np.fmin.reduce(walls.max(axis=0), axis=1, initial=np.inf)[:, None]
        far = np.maximum(self._peak, 0) + reach
        self.enter: Floats = np.minimum(np.maximum(enter, self._peak - reach), far)
        self.leave: Floats = np.clip(leave, self.enter, far)

    def piece(self, start: Floats, end: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Nodes and their lengths from start to end. In one column they are midpoints, with their edges."""
        low, high = self._squeeze(start), self._squeeze(end)
        if len(self._origin) == 1:
            grid = np.linspace(0, 1, (2 * self._rule.size << self._rule.level) + 1)
            places, stretch = self._stretch(low + (high - low) * grid)
            edges = np.column_stack([start, places[:, 2:-1:2].clip(start, end), end])
            return places[:, 1::2].clip(start, end), stretch[:, 1::2] * (high - low) * grid[2], edges
        count = _NODES * (1 + (self._part.reach > 100) + len(self._origin) // 30) << self._rule.level
        grid, weights = gauss_legendre(count)
        places, stretch = self._stretch(low + (high - low) * grid)
        return places.clip(start, end), stretch * (high - low) * weights, None

    def log_mass(self, distances: Floats) -> Floats:
        """The logarithm of the mass for each unit of distance, up to one constant for all rays."""
        density: Floats = self._part.log_density_along(self._origin, self._towards, distances) - np.log(
            self._width
        )
        if len(self._origin) == 1:
            return density
        with np.errstate(divide="ignore"):
            return np.asarray(density + (len(self._origin) - 1) * np.log(distances / self._width))

    def _squeeze(self, distances: Floats) -> Floats:
        """Steps are even near the peak, and grow doubly exponentially in the tails."""
        return inverse_sinh_sinh((distances - self._peak) / (2 * self._width))

    def _stretch(self, squeezed: Floats) -> tuple[Floats, Floats]:
        places, derivative = sinh_sinh(squeezed)
        return self._peak + 2 * self._width * places, 2 * self._width * derivative
