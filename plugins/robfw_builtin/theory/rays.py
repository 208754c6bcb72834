"""Polar quadrature of a distribution about a point: a rule for directions, and one along each ray.

A boundary that each ray crosses once is then only an upper limit, and costs no accuracy.
"""

import math
from typing import Self

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.distributions import FARTHEST, Elliptical
from robfw_builtin.numerics.quadrature import around_circle, gauss_legendre, inverse_sinh_sinh, sinh_sinh
from robfw_builtin.numerics.sphere import MOST_DIMENSIONS, over_sphere
from robfw_builtin.theory.nodes import nodes

REMOTE = 1e7  # the Mahalanobis distance from which rays cannot resolve a part
_CENTRAL = 0.8  # and that within which every direction has a like share of its mass
_NODES = 24  # on each piece of a ray, at level 0, if the tails are light
_HEAVY = 100  # the reach of tails that need twice as many


def directions(part: robfw.Distribution, origin: Floats, rule: robfw.Rule) -> tuple[Floats, Floats, bool]:
    """Unit vectors, their weights, and whether those must still be multiplied by the rays' masses."""
    if len(origin) == 1:
        return np.array([[-1.0], [1.0]]), np.ones(2), True
    offset, by_mass = np.linalg.solve(part.root, part.center - origin), True
    if len(origin) == 2:
        # Around the circle in the coordinates where the part is round, crowded towards it.
        towards = complex(*offset)
        focus = towards * abs(towards) / (1 + math.hypot(1, abs(towards))) ** 2
        circle, weights = around_circle(rule.size, focus, rule.seed)
        offsets = circle @ part.root.T
    elif len(origin) <= MOST_DIMENSIONS and np.linalg.norm(offset) < _CENTRAL and _is_round(part):
        sphere, weights = over_sphere(2 * rule.size, len(origin), rule.seed)
        offsets = sphere @ part.root.T
    else:
        # Where quasi-random points lie as seen from the origin. This finds a narrow part in any dimension.
        points, weights = nodes(part, rule.size, rule.seed)
        offsets, by_mass = points - origin, False
        weights, offsets = weights[offsets.any(axis=1)], offsets[offsets.any(axis=1)]
    return offsets / np.linalg.norm(offsets, axis=1, keepdims=True), weights, by_mass


def _is_round(part: robfw.Distribution) -> bool:
    """Whether its density is the same along each of its axes and their diagonal, as if it were elliptical."""
    axes = np.vstack([part.root.T, part.root.sum(axis=1) / math.sqrt(len(part.root))])
    logs = part.log_density(part.center + 2 * np.concatenate([axes, -axes]))
    return bool(np.isfinite(logs).all() and np.ptp(logs) < 1e-3)


class Rays:
    """Where a part's mass lies on each ray. Distances count in `towards`, and arrays are (rays, 1)."""

    _first = 0.0  # the least distance

    def __init__(self, part: robfw.Distribution, origin: Floats, towards: Floats, rule: robfw.Rule) -> None:
        self._part, self.origin, self.towards, self._rule = part, origin, towards, rule
        self._columns = len(part.center)
        whitening = np.linalg.inv(part.root).T
        velocity = towards @ whitening
        self._width: Floats = 1 / np.linalg.norm(velocity, axis=1, keepdims=True)
        ahead = (velocity * self._width * ((part.center - origin) @ whitening)).sum(axis=1, keepdims=True)
        self._peak: Floats = ahead * self._width
        reach = min(part.reach, FARTHEST) * self._width
        walled = np.isfinite(part.low) | np.isfinite(part.high)
        with np.errstate(divide="ignore", invalid="ignore"):
            walls = np.array(
                [(side - origin)[..., walled] / towards[:, walled] for side in (part.low, part.high)]
            )
        enter = np.fmax.reduce(walls.min(axis=0), axis=1, initial=self._first)[:, None]
        leave = np.fmin.reduce(walls.max(axis=0), axis=1, initial=np.inf)[:, None]
        far = np.maximum(self._peak, self._first) + reach
        self.enter: Floats = np.minimum(np.maximum(enter, self._peak - reach), far)
        self.leave: Floats = np.clip(leave, self.enter, far)

    @property
    def hump(self) -> Floats:
        """A place to cut each path, if tails as heavy as this part's would leave too few nodes there."""
        return self._peak if self._part.reach > _HEAVY else self.enter

    def chosen(self, rows: Ints) -> Self:
        origin = self.origin if self.origin.ndim == 1 else self.origin[rows]
        return type(self)(self._part, origin, self.towards[rows], self._rule)

    def points(self, rows: Ints, distances: Floats) -> Floats:
        origin = self.origin if self.origin.ndim == 1 else self.origin[rows]
        return origin + distances[:, None] * self.towards[rows]

    def piece(self, start: Floats, end: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Nodes and their lengths from start to end. In one column they are midpoints, with their edges."""
        low, high = self._squeeze(start), self._squeeze(end)
        if self._columns == 1:
            grid = np.linspace(0, 1, (2 * self._rule.size << self._rule.level) + 1)
            places, stretch = self._stretch(low + (high - low) * grid)
            edges = np.column_stack([start, places[:, 2:-1:2].clip(start, end), end])
            return places[:, 1::2].clip(start, end), stretch[:, 1::2] * (high - low) * grid[2], edges
        count = _NODES * (1 + (self._part.reach > _HEAVY) + self._columns // 30) << self._rule.level
        grid, weights = gauss_legendre(count)
        places, stretch = self._stretch(low + (high - low) * grid)
        return places.clip(start, end), stretch * (high - low) * weights, None

    def log_mass(self, distances: Floats) -> Floats:
        """The logarithm of the mass for each unit of distance, up to one constant for all rays."""
        density: Floats = self._part.log_density_along(self.origin, self.towards, distances) - np.log(
            self._width
        )
        if self._columns == 1:
            return density
        with np.errstate(divide="ignore"):
            return np.asarray(density + (self._columns - 1) * np.log(distances / self._width))

    def _squeeze(self, distances: Floats) -> Floats:
        """Steps are even near the peak, and grow doubly exponentially in the tails."""
        return inverse_sinh_sinh((distances - self._peak) / (2 * self._width))

    def _stretch(self, squeezed: Floats) -> tuple[Floats, Floats]:
        places, derivative = sinh_sinh(squeezed)
        return self._peak + 2 * self._width * places, 2 * self._width * derivative


class Lines(Rays):
    """The same for whole lines, each through its own origin."""

    _first = -np.inf

    def log_mass(self, distances: Floats) -> Floats:
        if isinstance(self._part, Elliptical):
            return self._part.log_density_along(self.origin, self.towards, distances)
        points = self.origin[:, None] + distances[:, :, None] * self.towards[:, None]
        return self._part.log_density(points.reshape(-1, self._columns)).reshape(distances.shape)
