"""Local search over masses. The greatest bias is often at a jump, so it uses no slopes.

A mass pulls the fit further as it moves out, until the fit lets go of it. So the search finds that edge along
one path, and follows it by stepping sideways and finding it again.
"""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import TypeAlias

import robfw
from robfw import Floats
from robfw_builtin.measures.bias.masses import FAR, Frame, Masses
from robfw_builtin.measures.bias.stand_in import Depth, Outcome

Evaluate: TypeAlias = Callable[[Masses, robfw.Fit | None, Depth], Outcome]

by_bias = attrgetter("bias")

# Steps along a path are logarithms of a stretch.
STEP = 0.15
_LONGEST, _SHORTEST = 60.0, 1e-4
_GOLDEN = (3 - math.sqrt(5)) / 2
_ROUNDS = 6  # more are needed only where the bias has no bound, and gross masses show that
_FALLEN = 0.75  # of the bias expected: with less, the masses are taken to be past the edge
_TRACKED = 0.5  # standardised: after so short a move, a refit follows the optimum
_STRIDES, _SIDESTEPS = (2.0, 0.7, 0.25), (0.08, 0.025)  # relative to a point's offset


class Climber:
    """Climbs on one stand-in, until it could gain less than `tolerance` times the bias."""

    def __init__(self, evaluate: Evaluate, frame: Frame, tolerance: float) -> None:
        self._evaluate, self._frame, self._tolerance = evaluate, frame, tolerance

    def moved_nearer(self, outcome: Outcome) -> Outcome:
        """With gross points no more than far, if they do as much there. Rounding would upset the climb."""
        if (nearer := self._frame.within(outcome.masses, FAR)) is outcome.masses:
            return outcome
        found = self._evaluate(nearer, outcome.fit, "usual")
        return found if found.bias >= outcome.bias * (1 - self._tolerance) else outcome

    def climb(self, best: Outcome) -> Outcome:
        """To other levels and along each path in turn, for as long as that gains much."""
        for _ in range(_ROUNDS):
            before = best
            others = (self._evaluate(each, best.fit, "usual") for each in self._frame.relevelled(best.masses))
            best = max([best, *others], key=by_bias)
            for path in self._frame.paths(best.masses):
                best = self._peak(best, path, STEP, refine=False)
            if best.bias <= before.bias * (1 + STEP):
                break
        return best

    def steepest_path(self, best: Outcome) -> Floats:
        """The path that meets any edge most squarely: the bias falls on both sides, and not just over it."""

        def steepness(path: Floats) -> float:
            beside = (self._from(best, self._frame.stretched(best.masses, path, t)) for t in (-STEP, STEP))
            gentle, sheer = sorted(abs(best.bias - each.bias) for each in beside)
            return gentle + sheer / 100

        paths = list(self._frame.paths(best.masses))
        return max(paths, key=steepness) if len(paths) > 1 else paths[0]

    def settle(
        self, like: Outcome, masses: Masses, path: Floats, step: float = STEP, floor: float = 0.0
    ) -> Outcome:
        """The peak on a path through masses that should do as well as `like`, but may be past the edge."""
        best, retreat = self._from(like, masses), -step
        while best.bias < _FALLEN * like.bias and abs(retreat) < 1:
            best = max(best, self._from(like, self._frame.stretched(masses, path, retreat)), key=by_bias)
            retreat *= -1 if retreat < 0 else -3
        return self._peak(best, path, step, refine=True, floor=floor)

    def search_edge(self, best: Outcome, path: Floats) -> Outcome:
        """To a higher part of the edge that the path meets: on the opposite side, or by long sidesteps."""
        return self.follow(self._better(best, path, [self._frame.mirrored(best.masses)]), path, _STRIDES)

    def follow(self, best: Outcome, path: Floats, sizes: Iterable[float] = _SIDESTEPS) -> Outcome:
        """Uphill along that edge."""
        for size in sizes:
            for _ in range(_ROUNDS):
                before = best.bias
                for heading in self._frame.headings(best.masses, path):
                    moves = [self._frame.turned(best.masses, path, heading, way) for way in (size, -size)]
                    best = self._better(best, path, moves)
                if best.bias <= before * (1 + self._tolerance * best.masses.points.shape[1]):
                    break
        return best

    def _better(self, best: Outcome, path: Floats, moves: Iterable[Masses]) -> Outcome:
        floor = best.bias * (1 + self._tolerance)
        found = max((self.settle(best, each, path, floor=floor) for each in moves), key=by_bias)
        return found if found.bias > floor else best

    def _from(self, known: Outcome, masses: Masses, depth: Depth = "local") -> Outcome:
        is_tracked = self._frame.distance(known.masses, masses) <= _TRACKED
        return self._evaluate(masses, known.fit, depth if is_tracked else "usual")

    def _peak(
        self, origin: Outcome, path: Floats, step: float, *, refine: bool, floor: float = 0.0
    ) -> Outcome:
        """By refits, which cost little. Above `floor`, the estimator's own search must find no better fit."""
        best = self._along(origin, path, step, refine, "local")
        if best.searched or best.bias < floor:
            return best
        searched = self._evaluate(best.masses, best.fit, "usual")
        if searched.bias >= best.bias * (1 - self._tolerance):
            return searched
        return self._along(self._evaluate(origin.masses, searched.fit, "usual"), path, step, refine, "usual")

    def _along(self, origin: Outcome, path: Floats, step: float, refine: bool, depth: Depth) -> Outcome:
        """Bracket a peak with growing steps, then close in by golden section, which a jump does not upset."""
        tried = {0.0: origin}
        for t in step, -step:
            tried[t] = self._from(origin, self._frame.stretched(origin.masses, path, t), depth)
        while True:
            places = sorted(tried)
            peak = max(places, key=lambda t: (tried[t].bias, -abs(t)))
            best, rank = tried[peak], places.index(peak)
            sides = places[max(rank - 1, 0) : rank] + places[rank + 1 : rank + 2]
            drops = [best.bias - tried[t].bias for t in sides]
            slack = self._tolerance * best.bias
            if max(drops) <= slack or (peak == 0 and not refine):
                return best
            wider = max(sides, key=lambda t: abs(t - peak))
            if len(sides) == 1:
                t = peak + (peak - wider) / (1 - _GOLDEN)
                if abs(t) > _LONGEST:
                    return best
            else:
                # On the gentler side's slope, this is the most that the wider gap can hide.
                gap = abs(wider - peak)
                hidden = gap * min(drop / abs(t - peak) for drop, t in zip(drops, sides, strict=True))
                if gap < _SHORTEST or (hidden <= slack and gap <= STEP):
                    return best
                t = peak + _GOLDEN * (wider - peak)
            tried[t] = self._from(best, self._frame.stretched(origin.masses, path, t), depth)
