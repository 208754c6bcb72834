"""A distribution's mass along rays or lines, which are cut wherever an integrand jumps."""

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.rays import Lines, Rays, directions


class Sweep:
    """`cuts` is (paths, any): distances along each path, with NaN for none.

    Each row of `places` and `masses` is one piece between cuts, of the path that `path` gives for that row.
    """

    def __init__(self, paths: Rays, weights: Floats, by_mass: bool, cuts: Floats) -> None:
        self.paths, count = paths, len(weights)
        inner = np.fmin(np.fmax(np.column_stack([cuts, paths.hump]), paths.enter), paths.leave)
        edges = np.sort(np.column_stack([paths.enter, inner, paths.leave]), axis=1)
        self.path, first = np.nonzero(np.diff(edges, axis=1) > 0)
        pieces = paths.chosen(self.path)
        self.places, lengths, _ = pieces.piece(
            edges[self.path, first, None], edges[self.path, first + 1, None]
        )
        logs, top = pieces.log_mass(self.places), np.full(count, -1e300)
        np.maximum.at(top, self.path, logs.max(axis=1))
        masses = np.exp(logs - top[self.path, None]) * lengths
        totals = np.bincount(self.path, masses.sum(axis=1), count)
        weights = weights * (totals * np.exp(top - top.max()) if by_mass else totals > 0)
        self._top, self._scales = top, weights / weights.sum() / np.where(totals > 0, totals, 1.0)
        self.masses: Floats = masses * self._scales[self.path, None]

    def crossings(self, cuts: Floats) -> tuple[Ints, Ints, Floats]:
        """The path and column of each of these cuts that meets any mass, and that mass for each length."""
        path, column = np.nonzero((self.paths.enter < cuts) & (cuts < self.paths.leave))
        logs = self.paths.chosen(path).log_mass(cuts[path, column, None])[:, 0]
        return path, column, np.exp(logs - self._top[path]) * self._scales[path]


def rays_from(part: robfw.Distribution, origin: Floats, rule: robfw.Rule) -> tuple[Rays, Floats, bool]:
    """The first arguments of a `Sweep`."""
    towards, weights, by_mass = directions(part, origin, rule)
    return Rays(part, origin, towards, rule), weights, by_mass


def lines_along(part: robfw.Distribution, direction: Floats, rule: robfw.Rule) -> tuple[Rays, Floats, bool]:
    """The same for parallel lines, each through one of the part's quasi-random points."""
    points, weights = (
        nodes(part, rule.size, rule.seed) if len(direction) > 1 else (part.center[None], np.ones(1))
    )
    return Lines(part, points, np.broadcast_to(direction, points.shape), rule), weights, False


def quadratic_roots(constant: Floats, linear: Floats, square: Floats) -> tuple[Floats, Floats]:
    """Two roots along a last axis, not finite if they do not exist, and the slope's size there."""
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.sqrt(linear**2 - 4 * square * constant)
        half = -(linear + np.copysign(slope, linear)) / 2  # so that neither root cancels
        return np.stack([constant / half, half / square], axis=-1), slope
