"""Random ways to place added points around a fit, and to move them. They know no particular data."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import robfw
from robfw import Floats, Placement
from robfw_builtin.problems.matching import assigned_labels

_GROSS = 1e100
_CORNERS, _DECOY_REACH = 32, 100.0  # those tried for a decoy; how far beyond one it lies, in spreads
_FAR = 1e6  # in spreads. From much farther off, rounding would make all rows equally near.


class Placements:
    """Patterns of added rows around a fit of x. `aims` are the labels of any clusters to attack."""

    def __init__(self, x: Floats, fit: robfw.Fit, aims: robfw.Ints, rng: np.random.Generator) -> None:
        self._x, self._rng, labels = x, rng, assigned_labels(fit, x)
        self._patterns = list(self.general().values())
        self._clusters = [x[labels == label] for label in np.unique(labels[labels >= 0])] or [x]
        self._aims = [x[labels == label] for label in aims if label in labels] or self._clusters
        self._middle = np.median(x, axis=0)
        spread = np.quantile(np.abs(x - self._middle), 0.7, axis=0)
        spread = np.where(spread > 0, spread, np.ptp(x, axis=0))
        self._spread = np.where(spread > 0, spread, spread.max() or 1.0)

    def general(self) -> dict[str, Placement]:
        """The patterns that suit any problem."""
        return {
            "gross": Placement(0.06, self._gross),
            "group": Placement(0.18, self._group),
            "copies": Placement(0.18, self._copies),
            "cloud": Placement(0.1, self._cloud),
        }

    def include(self, own: Mapping[str, Placement]) -> None:
        """Draw from a problem's own patterns too."""
        others = [each for name, each in self.general().items() if name not in own]
        self._patterns = [*own.values(), *others]

    def draw(self, count: int, pattern: Placement | None = None) -> tuple[Floats, tuple[int, ...]]:
        """Points of this pattern, or else of up to three at random, with the clean rows that they rely on."""
        parts = self._mixture(count) if pattern is None else [(pattern, count)]
        points = np.concatenate([each.draw(size) for each, size in parts])
        if points.shape != (wanted := (count, self._x.shape[1])):
            raise robfw.InputError(f"the problem's placements gave the shape {points.shape} for {wanted}")
        return _valid(points), tuple(row for each, _ in parts for row in each.spared)

    def rows_around(self, place: Floats | None) -> robfw.Ints:
        """The clean rows, nearest first to this place, or else to the middle of a cluster to attack."""
        place = np.median(self._pick(self._aims), axis=0) if place is None else place
        near = self._middle + (place - self._middle).clip(-_FAR * self._spread, _FAR * self._spread)
        return np.argsort(np.hypot.reduce((self._x - near) / self._spread, axis=1, initial=0.0))

    def move(self, points: Floats) -> Floats:
        """A neighbour of these points. Larger sets have more of their points moved at once."""
        rng, moved = self._rng, points.copy()
        picked = rng.permutation(len(points))[: max(1, round(self._ratio(1, max(1, len(points) / 4))))]
        step = self._ratio(0.01, 1) * self._spread
        kind = rng.choice(7, p=[0.3, 0.12, 0.15, 0.13, 0.12, 0.12, 0.06])
        if kind == 0:
            moved[picked] += step * rng.standard_normal(moved[picked].shape)
        elif kind == 1:
            moved += step / 3 * rng.standard_normal(points.shape)
        elif kind == 2:  # a point with its near neighbours, so that ties stay ties
            near = (np.abs(points - points[picked[0]]) <= self._ratio(0.001, 0.5) * self._spread).all(axis=1)
            moved[near] += step * rng.standard_normal(points.shape[1])
        elif kind == 3:
            moved[picked] = self.draw(len(picked))[0]
        elif kind == 4:
            moved[picked] = points[rng.integers(len(points))]
        elif kind == 5:  # out from the data, or in
            moved[picked] = self._middle + (points[picked] - self._middle) * self._ratio(0.6, 1.6)
        else:
            moved[picked] = self._pick(self._pick(self._aims))
        return _valid(moved)

    def _mixture(self, count: int) -> list[tuple[Placement, int]]:
        weights = np.array([each.weight for each in self._patterns])
        parts = min(count, int(self._rng.integers(1, 4)))
        sizes = 1 + self._rng.multinomial(count - parts, self._rng.dirichlet(np.ones(parts)))
        chosen = self._rng.choice(len(weights), parts, p=weights / weights.sum())
        return [(self._patterns[i], size) for i, size in zip(chosen, sizes, strict=True)]

    def decoys(self) -> list[Placement]:
        """One point mass, two and so on, each of which can draw a component away from the clusters.

        They lie beyond the emptiest corners of the rows' box, so that they still can if moved into it.
        """
        x, p = self._x, self._x.shape[1]
        corners = np.where(self._rng.random((_CORNERS, p)) < 0.5, x.min(axis=0), x.max(axis=0))
        room = np.array(
            [np.hypot.reduce((x - each) / self._spread, axis=1, initial=0.0).min() for each in corners]
        )
        places = []
        for rank in range(len(self._clusters)):
            places.append(corner := corners[room.argmax()])
            room = np.minimum(room, np.hypot.reduce((corners - corner) / self._spread, axis=1, initial=0.0))
            places[-1] = corner + (rank + 1) * _DECOY_REACH * np.sign(corner - self._middle) * self._spread
        return [
            Placement(1.0, functools.partial(_in_turn, np.array(places[: end + 1])))
            for end in range(len(places))
        ]

    def _gross(self, count: int) -> Floats:
        """Together, evenly spread, or each far beyond the last."""
        ranks = np.arange(1, count + 1)
        distances = self._pick([np.ones(count), ranks, np.geomspace(1e-80, 1e40, count)]) * _GROSS
        return np.asarray(self._middle + distances[:, None] * (self._direction() / self._spread.max()))

    def _group(self, count: int) -> Floats:
        """A tight group, from just outside a cluster to far off."""
        cluster = self._pick(self._aims)
        reach = self._ratio(0.3, float(self._pick([10, 1e4])))
        center = np.median(cluster, axis=0) + reach * self._direction()
        return center + self._pick([0, self._ratio(0.001, 0.3)]) * self._spread * self._normal(count)

    def bridge(self, count: int) -> Floats:
        """Along part of the line from one cluster to another."""
        start, line = self._line()
        middle, half = self._rng.uniform(0.3, 0.7), self._rng.uniform(0, 0.35)
        shares = self._pick([np.linspace(-1, 1, count), self._rng.uniform(-1, 1, count)])
        return start + (middle + half * shares[:, None]) * line

    def _copies(self, count: int) -> Floats:
        """Copies of a few rows of one cluster, which can each draw a component."""
        cluster = self._pick(self._aims)
        kinds = min(round(self._ratio(1, count + 0.4)), len(cluster))
        return _in_turn(self._rng.permutation(cluster)[:kinds], count)

    def flanks(self, count: int) -> Floats:
        """Moderate outliers beyond two clusters, on one side or both, which widen whatever holds them."""
        start, line = self._line()
        sides = self._pick([np.ones(count), -np.ones(count), (-1.0) ** np.arange(count)])
        reach = self._ratio(0.7, 3) * np.exp(self._ratio(0.01, 0.5) * self._rng.standard_normal(count))
        return start + (0.5 + sides * reach)[:, None] * line

    def _cloud(self, count: int) -> Floats:
        around = self._pick([self._x, *self._aims])
        rows = around[self._rng.integers(len(around), size=count)]
        return rows + self._ratio(0.05, 5) * self._spread * self._normal(count)

    def _line(self) -> tuple[Floats, Floats]:
        """From an aim's median to another cluster's, nearer ones more often."""
        start = np.median(self._pick(self._aims), axis=0)
        lines = [line for each in self._clusters if (line := np.median(each, axis=0) - start).any()]
        lines.sort(key=lambda line: np.abs(line / self._spread).sum())
        if not lines:
            line = 2 * self._direction()
            return start - line / 2, line
        return start, lines[min(self._rng.geometric(0.6), len(lines)) - 1]

    def _direction(self) -> Floats:
        """One spread long."""
        vector = self._normal(1)[0]
        return np.asarray(self._spread * vector / np.linalg.norm(vector))

    def _normal(self, count: int) -> Floats:
        return self._rng.standard_normal((count, self._x.shape[1]))

    def _ratio(self, least: float, most: float) -> float:
        """Uniform on a log scale."""
        return float(least * (most / least) ** self._rng.random())

    def _pick(self, choices: Sequence[Any] | Floats) -> Floats:
        return np.asarray(choices[int(self._rng.integers(len(choices)))])


def _in_turn(places: Floats, count: int) -> Floats:
    return places[np.arange(count) % len(places)]


def _valid(points: Floats) -> Floats:
    return points.clip(-robfw.MAX_MAGNITUDE, robfw.MAX_MAGNITUDE)
