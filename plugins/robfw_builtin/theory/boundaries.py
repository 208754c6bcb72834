"""Integrating a psi that is smooth between planes and quadrics.

Paths that cross the boundaries are cut there, so the integral along each is nearly exact. The Jacobian has
a volume term, and for each boundary a surface term: the jump, times the mass that crosses as theta moves.
"""

from dataclasses import replace

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.theory.function import smooth_derivative, surface_term
from robfw_builtin.theory.nodes import nodes, nodes_by_column
from robfw_builtin.theory.polynomials import Polynomial, condensed
from robfw_builtin.theory.rays import REMOTE, Rays
from robfw_builtin.theory.sweep import Sweep, lines_along, quadratic_roots, rays_from

_STENCIL = 4.0  # in the part's own scale: wide, so that rounding in the rows matters little
_FLAT = 1e-5  # curvature over slope, below which a boundary is a plane
_PARALLEL = 0.9  # the least cosine between planes that one family of lines serves
_FEWER_PATHS = 4  # than the rule's size, since psi is evaluated at each of a path's many nodes
_MORE_POINTS = 16  # than the rule's size, where no paths serve
_NO_MASS = 1e-17  # under light tails
_PROBES = 4  # random rows, which show what parameters move each boundary


class Boundaries:
    """Those of a function that come near one part of a population."""

    def __init__(
        self, function: robfw.PiecewiseFunction, part: robfw.Distribution, theta: Floats, rule: robfw.Rule
    ) -> None:
        self._function, self._part, self._theta, self._rule = function, part, theta, rule
        values, gradients, curvatures = self._expansion(part.center)
        slopes, bends = np.linalg.norm(gradients, axis=1), np.linalg.norm(curvatures, axis=(1, 2))
        least_distances = np.abs(values) / (slopes + np.sqrt(bends * np.abs(values)))
        self._near = np.flatnonzero(least_distances < min(part.reach, REMOTE))
        self._curved = bends > _FLAT * slopes
        self._gradients, self._curvatures = gradients, curvatures * self._curved[:, None, None]

    def nodes(self) -> tuple[Floats, Floats]:
        """Points and weights, which integrate psi as if it had no jumps wherever one family of paths can."""
        part, rule, near = self._part, self._rule, self._near
        if not len(near):
            return nodes(part, rule.size, rule.seed)
        curved, normals = near[self._curved[near]], self._gradients[near]
        normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        if not len(curved) and np.abs(normals @ normals[0]).min() < _PARALLEL:
            return nodes_by_column(part, _MORE_POINTS * rule.size, rule.seed)
        paths, weights, by_mass = self._paths_across(int(curved[0] if len(curved) else near[0]))
        sweep = Sweep(paths, weights, by_mass, self._cuts(paths, near)[0].reshape(len(weights), -1))
        places, masses, function = sweep.places, sweep.masses, self._function
        # With fewer parameters, finding the shorter rules costs more than they save.
        if isinstance(function, Polynomial) and len(self._theta) > 2 * (function.degree + 1):
            places, masses = condensed(places, masses, function.degree + 1)
        piece, node = np.nonzero(masses > (_NO_MASS if part.reach < np.inf else 0.0))
        return paths.points(sweep.path[piece], places[piece, node]), masses[piece, node]

    def surface_terms(self, units: Floats) -> Floats:
        function, part, theta = self._function, self._part, self._theta
        probes = part.center + np.random.default_rng(0).normal(size=(_PROBES, len(part.center))) @ part.root.T
        motions = smooth_derivative(lambda at: function.boundaries(probes, at), theta, units)
        total = np.zeros((len(theta), len(theta)))
        for index in self._near.tolist():
            paths, weights, by_mass = self._paths_across(index)
            cuts, slopes = (each[:, 0] for each in self._cuts(paths, np.array([index])))
            path, column, density = Sweep(paths, weights, by_mass, cuts).crossings(cuts)
            points, moving = (
                paths.points(path, cuts[path, column]),
                np.flatnonzero(motions[:, index].any(axis=0)),
            )
            total += surface_term(function, index, points, density / slopes[path], theta, units, moving)
        return total

    def _paths_across(self, index: int) -> tuple[Rays, Floats, bool]:
        """Lines at right angles to a plane where the part is round, or rays from an ellipsoid's centre."""
        part, rule = self._part, self._rule
        fewer = replace(rule, size=rule.size // _FEWER_PATHS) if len(part.center) > 1 else rule
        gradient, curvature = self._gradients[index], self._curvatures[index]
        if not self._curved[index]:
            return lines_along(part, part.root @ gradient / np.linalg.norm(gradient), fewer)
        values = np.linalg.eigvalsh(curvature)
        is_ellipsoid = values[0] * values[-1] > _FLAT**2 * np.square(values).max()
        offset = -np.linalg.solve(curvature, gradient) / 2 if is_ellipsoid else 0 * gradient
        return rays_from(part, part.center + part.root @ offset, fewer)

    def _cuts(self, paths: Rays, indices: robfw.Ints) -> tuple[Floats, Floats]:
        """(paths, indices, 2): where each path meets these boundaries; and how fast they change there."""
        origins, root = np.atleast_2d(paths.origin), self._part.root
        starts = np.linalg.solve(root, (origins - self._part.center).T).T
        velocities = np.linalg.solve(root, paths.towards.T).T
        turned = velocities @ self._curvatures[indices]
        linear = velocities @ self._gradients[indices].T + 2 * (turned * starts).sum(axis=2).T
        constant = self._function.boundaries(origins, self._theta)[:, indices]
        return quadratic_roots(constant, linear, (turned * velocities).sum(axis=2).T)

    def _expansion(self, origin: Floats) -> tuple[Floats, Floats, Floats]:
        """Each boundary as value + gradient @ z + z @ curvature @ z, at origin + root @ z."""
        steps, p = _STENCIL * self._part.root.T, len(origin)
        offsets = np.concatenate([0 * steps[:1], steps, -steps, (steps[:, None] + steps).reshape(-1, p)])
        found = np.asarray(self._function.boundaries(origin + offsets, self._theta), dtype=np.float64)
        if found.ndim != 2 or len(found) != len(offsets):
            raise robfw.InputError(f"boundaries must have the shape (rows, boundaries), not {found.shape}")
        at, ahead, behind, both = np.split(found.T, [1, 1 + p, 1 + 2 * p], axis=1)
        curvatures = (both.reshape(-1, p, p) - ahead[:, None] - ahead[:, :, None] + at[:, None]) / 2
        # The second difference along each axis is known twice, and both agree only for a quadratic.
        gaps = np.abs(2 * np.diagonal(curvatures, axis1=1, axis2=2) - (ahead - 2 * at + behind))
        if (gaps.max(axis=1) > 1e-3 * np.abs(found).max(axis=0)).any() and np.all(
            np.spacing(np.abs(origin)) < 1e-5 * np.abs(steps).max(axis=0)
        ):
            raise robfw.InputError(
                "each of an estimating function's boundaries must be linear or quadratic in x"
            )
        return at[:, 0], (ahead - behind) / (2 * _STENCIL), curvatures / _STENCIL**2
