"""Noise that keeps out of the clusters' ellipsoids."""

import itertools
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.distributions import Box

NO_ROOM = "the clusters' ellipsoids leave almost no room for noise in its box"
_LEAST_ROOM = 1e-3  # as a share of the box
_LEAST_TRIED = 100_000  # points, of which a hundred would fall in that much room
_MOST_AT_ONCE = 1 << 22  # numbers


class KnownClusters(robfw.Population):
    """A population whose samples carry its parts' centres and scatters as their true parameters."""


class Ellipsoids(NamedTuple):
    """Those within a Mahalanobis distance of some centres. `roots` are their scatters' Cholesky factors."""

    centers: Floats
    roots: Floats
    radius: float

    @classmethod
    def holding(cls, share: float, centers: Floats, roots: Floats) -> "Ellipsoids":
        """Each would hold this share of a Normal cluster."""
        from scipy import special

        return cls(centers, roots, float(np.sqrt(special.chdtri(centers.shape[1], 1 - share))))

    def miss(self, x: Floats) -> np.ndarray:
        """Whether each row is outside them all."""
        outside = np.ones(len(x), dtype=bool)
        for center, root in zip(self.centers, self.roots, strict=True):
            outside &= np.linalg.norm((x - center) @ np.linalg.inv(root).T, axis=1) > self.radius
        return outside

    def draw_outside(self, low: Floats, high: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Rows that are uniform on what is left of a box."""
        found: list[Floats] = []
        kept = tried = 0
        while kept < count:
            if tried >= _LEAST_TRIED and kept < _LEAST_ROOM * tried:
                raise ValueError(NO_ROOM)
            size = min(max(2 * count, tried), _MOST_AT_ONCE // len(low) + 1)
            candidates = rng.uniform(low, high, (size, len(low)))
            found.append(candidates[self.miss(candidates)])
            kept, tried = kept + len(found[-1]), tried + size
        return np.concatenate(found)[:count]


def uniform_outside(low: Floats, high: Floats, holes: Ellipsoids) -> robfw.Population:
    """In one column what is left is a few intervals, which can be integrated exactly."""
    if (low == high).any():
        raise robfw.NotApplicable("noise outside the ellipsoids has a population only if low is below high")
    try:
        holes.draw_outside(low, high, 1, np.random.default_rng(0))
    except ValueError:
        raise robfw.NotApplicable(NO_ROOM) from None
    if len(low) > 1:
        return robfw.Population([_HoledBox(low, high, holes)])
    reach = holes.radius * holes.roots[:, 0]
    ends = np.unique(np.vstack([low, high, holes.centers - reach, holes.centers + reach]).clip(low, high))
    pieces = [Box(*pair) for pair in itertools.pairwise(ends[:, None])]
    left = [piece for piece in pieces if holes.miss(piece.center[None])[0]]
    return robfw.Population(left, [(piece.high - piece.low)[0] for piece in left])


class _HoledBox(robfw.Distribution):
    def __init__(self, low: Floats, high: Floats, holes: Ellipsoids) -> None:
        self._box, self._holes = Box(low, high), holes
        super().__init__(center=self._box.center, scatter=self._box.root**2, low=low, high=high)
        self.reach = self._box.reach

    def log_density(self, x: Floats) -> Floats:
        return np.where(self._holes.miss(x), self._box.log_density(x), -np.inf)

    def from_cube(self, uniform: Floats) -> tuple[Floats, Floats]:
        points, weights = self._box.from_cube(uniform)
        return points, weights * self._holes.miss(points)
