"""A contamination made of a few point masses, and the ways to move them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import robfw
from robfw import Floats
from robfw_builtin.problems.divergence import lengths

FAR = 1e3
"""A standardised distance at which a regression passes through a point, with little rounding."""

GROSS = 1e100


class Masses(NamedTuple):
    """Points, (m, p), and their shares of the contamination, which sum to 1."""

    points: Floats
    shares: Floats

    @classmethod
    def of(cls, points: Floats, weights: Floats | None = None) -> "Masses":
        points = np.atleast_2d(points).clip(-robfw.MAX_MAGNITUDE, robfw.MAX_MAGNITUDE)
        weights = np.ones(len(points)) if weights is None else weights
        return cls(points, weights / weights.sum())

    def merged(self) -> "Masses":
        """With equal points as one."""
        points, which = np.unique(self.points, axis=0, return_inverse=True)
        return Masses(points, np.bincount(which.ravel(), self.shares).astype(np.float64))

    def rows(self, count: int) -> Floats:
        counts = np.diff(np.round(count * self.shares.cumsum()), prepend=0).astype(int)
        return np.repeat(self.points, counts, axis=0)

    def joined(self, other: "Masses", share: float) -> "Masses":
        """With this share of the weight given to other points."""
        weights = np.append((1 - share) * self.shares, share * other.shares)
        return Masses.of(np.concatenate([self.points, other.points]), weights).merged()


class Frame:
    """Coordinates for masses: each point's standardised offset from the population's nearest part.

    They come from a Cholesky factor, so the last is a response's residual, in whatever units the data are.
    A path is an array of shape (m, p + 1), with a 1 for each offset that it stretches, or in its last column
    for each share.

    A binary column or a factor has levels and no offsets. Moves keep those, and `relevelled` changes them.
    """

    def __init__(self, population: robfw.Population, columns: robfw.Columns) -> None:
        self._columns, self._free = columns, ~columns.bounded
        self.centers = np.array([part.center for part in population.parts])
        self._roots = np.array([_given_levels(part.root, self._free) for part in population.parts])
        self.axes = np.linalg.svd(self._roots)[2]  # each part's principal ones, standardised, longest first
        self._whitenings = np.linalg.inv(self._roots)
        # A gross point would otherwise magnify the rounding in these entries.
        self._whitenings[:, ~self._free[:, None] & self._free] = 0.0

    def at(self, part: int, offset: Floats) -> Masses:
        return Masses.of(self._columns.nearest(self.centers[part] + self._roots[part] @ offset))

    def offsets(self, masses: Masses) -> Floats:
        return np.asarray(self._locate(masses)[1] * self._free)

    def distance(self, masses: Masses, other: Masses) -> float:
        """The farthest that a point is from its counterpart, standardised."""
        whitenings = self._whitenings[self._locate(masses)[0]]
        return float(lengths(np.einsum("mij,mj->mi", whitenings, other.points - masses.points)).max())

    def moved(self, masses: Masses, steps: Floats) -> Masses:
        """By these standardised steps. A point that stays keeps every digit, and so any tie."""
        roots = self._roots[self._locate(masses)[0]]
        return Masses.of(masses.points + np.einsum("mij,mj->mi", roots, steps * self._free), masses.shares)

    def stretched(self, masses: Masses, path: Floats, log_factor: float) -> Masses:
        growth = np.expm1(log_factor * path)
        points = self.moved(masses, self.offsets(masses) * growth[:, :-1]).points
        return Masses.of(points, masses.shares * (1 + growth[:, -1]))

    def within(self, masses: Masses, reach: float) -> Masses:
        """Moved in to this standardised distance. They are the same object if none was farther."""
        parts, offsets = self._locate(masses)
        if (distances := lengths(offsets * self._free)[:, None]).max() <= reach:
            return masses
        middles = self.centers[parts] + np.einsum("mij,mj->mi", self._roots[parts], offsets * ~self._free)
        middles = np.where(self._free, middles, masses.points)
        return self.moved(masses._replace(points=middles), offsets / (distances / reach).clip(min=1))

    def relevelled(self, masses: Masses) -> Iterator[Masses]:
        """With one point at another level of one binary column or factor."""
        for index, point in enumerate(masses.points):
            for other in self._columns.neighbours(point):
                points = masses.points.copy()
                points[index] = other
                yield masses._replace(points=points)

    def mirrored(self, masses: Masses) -> Masses:
        return self.moved(masses, -2 * self.offsets(masses))

    def headings(self, masses: Masses, path: Floats) -> Floats:
        """The principal axes at the first point, less the one that is most like the path."""
        parts, offsets = self._locate(masses)
        axes: Floats = self.axes[parts[0]] if self._free.all() else np.eye(len(self._free))[self._free]
        likeness = np.abs(axes @ _unit(offsets * self._free * path[:, :-1])[0])
        return np.delete(axes, likeness.argmax(), axis=0) if len(axes) else axes

    def turned(self, masses: Masses, path: Floats, heading: Floats, size: float) -> Masses:
        """Sideways from the path, by `size` times each point's offset, and as far out on it as before."""
        offsets, stretched = self.offsets(masses), path[:, :-1]
        along, reach = _unit(offsets * stretched), lengths(offsets * stretched)[:, None]
        across = _unit(heading - along * (along @ heading)[:, None])
        across *= np.where(along @ along[0] < 0, -1, 1)[:, None]  # opposite points stay opposite
        turned = offsets + size * np.maximum(lengths(offsets), 1)[:, None] * across
        return self.moved(masses, turned * (1 - stretched) + reach * _unit(turned * stretched) - offsets)

    def paths(self, masses: Masses) -> Iterator[Floats]:
        """Outward and along each axis, for all points together. Then each point and its share alone."""
        m, p = masses.points.shape
        outward = np.append(np.ones(p), 0.0)
        for columns in [outward, *np.eye(p, p + 1)[self._free][::-1]] if self._free.sum() > 1 else [outward]:
            yield np.tile(columns, (m, 1))
        for point in np.eye(m) if m > 1 else ():
            yield np.outer(point, outward)
            yield np.outer(point, 1 - outward)

    def _locate(self, masses: Masses) -> tuple[robfw.Ints, Floats]:
        offsets = np.einsum("kij,mkj->mki", self._whitenings, masses.points[:, None] - self.centers)
        nearest = np.array([lengths(each).argmin() for each in offsets])
        return nearest, offsets[np.arange(len(offsets)), nearest]


def _given_levels(root: Floats, free: NDArray[np.bool_]) -> Floats:
    """A root of the same scatter, in which a step in the `free` coordinates moves no other column."""
    if free.all():
        return root
    order = np.argsort(free, kind="stable")
    upper = np.linalg.qr(root[order].T).R
    back = np.argsort(order)
    return np.asarray((upper.T * np.sign(np.diag(upper)))[np.ix_(back, back)])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / lengths(vectors)[:, None].clip(min=np.finfo(np.float64).tiny))
