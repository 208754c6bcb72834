"""Where the search for the worst contamination begins: masses of several kinds, spread widely."""

import math
from collections.abc import Iterator

import numpy as np

from robfw import Floats
from robfw_builtin.measures.bias.masses import FAR, GROSS, Frame, Masses
from robfw_builtin.measures.bias.stand_in import StandIn
from robfw_builtin.problems.partitions import clusters_in
from robfw_builtin.problems.placements import Placements

_NEAR, OUTLYING = 0.5, 8.0  # standardised distances
_SHRINKAGES = 0.0, 0.1, 0.2, 0.35  # of a mirrored pair, since a fit lets go of half a mass sooner
_ON_AXIS = 0.25  # the share of masses on a part's longest axis, where an equivariant fit moves farthest


def farthest(frame: Frame) -> list[Masses]:
    """Both ways along the diagonal."""
    return [frame.at(0, np.full(frame.centers.shape[1], sign * GROSS)) for sign in (1, -1)]


class Survey:
    def __init__(self, stand_in: StandIn, frame: Frame, rng: np.random.Generator) -> None:
        self._frame, self._rng, self._columns = frame, rng, stand_in.clean.x.shape[1]
        around = stand_in.clean.x, stand_in.clean_fit, clusters_in(stand_in.clean_fit.labels), rng
        self._placements = Placements(*around)
        self._placements.include(own := stand_in.problem.placements(*around))
        self._own = list(own.values())

    def gross(self, count: int) -> Iterator[Masses]:
        """With each coordinate of its own order of size, as a steep hyperplane needs."""
        for _ in range(count if self._columns > 1 else 0):
            sizes = self._rng.choice([0, 1, FAR, math.sqrt(GROSS), GROSS], self._columns)
            yield self._frame.at(0, sizes * self._direction())

    def central(self) -> Iterator[Masses]:
        """At each part's centre, where a mass shrinks a scale."""
        return (Masses.of(center) for center in self._frame.centers)

    def near(self, count: int) -> Iterator[Masses]:
        """Around each part in turn. Rows lie further out in more columns."""
        return self._shell(_NEAR, OUTLYING + math.sqrt(self._columns), count)

    def far(self, count: int) -> Iterator[Masses]:
        return self._shell(OUTLYING, FAR, count)

    def placed(self, count: int, points: int) -> Iterator[Masses]:
        """So many points, in each of the problem's patterns for an adversary, and then in any."""
        for pattern in [*self._own, *[None] * count]:
            yield Masses.of(self._placements.draw(points, pattern)[0]).merged()

    def splits(self, masses: Masses, others: list[Masses], count: int) -> Iterator[Masses]:
        """With one more point: a point's mirror image, or one of the others."""
        pair = masses.joined(self._frame.mirrored(Masses.of(masses.points[0])), masses.shares[0] / 2)
        for shrinkage in _SHRINKAGES:
            yield self._frame.moved(pair, -shrinkage * self._frame.offsets(pair))
        for index in range(count):
            yield masses.joined(others[index % len(others)], self._rng.uniform(0.1, 0.6))

    def _shell(self, inner: float, outer: float, count: int) -> Iterator[Masses]:
        for index, radius in enumerate(np.geomspace(inner, outer, count)):
            part, direction = index % len(self._frame.centers), self._direction()
            if self._rng.random() < _ON_AXIS:
                direction = self._frame.axes[part, 0] * self._rng.choice([-1, 1])
            yield self._frame.at(part, radius * direction)

    def _direction(self) -> Floats:
        vector = self._rng.standard_normal(self._columns)
        return np.asarray(vector / np.linalg.norm(vector))
