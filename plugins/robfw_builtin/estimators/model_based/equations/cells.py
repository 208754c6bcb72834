"""The moments of TCLUST's clusters under a density, and the surface integrals over their boundaries.

Each cluster is integrated along rays from its centre. Its boundaries are quadrics, so a ray meets each at
the roots of a quadratic, and along a ray the features are powers of the distance.
"""

from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.equations.layout import Component, Layout
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.rays import REMOTE
from robfw_builtin.theory.sweep import Sweep, quadratic_roots, rays_from

_POWERS = 5  # of the distance in a product of two features: 0 to 4


class Cells(NamedTuple):
    products: Floats  # (k, features, features), over each cluster's cell; the first row has the sums
    surface: Floats  # of the jump in all the features times itself, over the gap's gradient
    discriminant: float  # the mean of the greatest


def discriminants(components: list[Component], x: Floats, *, trimming: bool) -> Floats:
    """(n, classes): the log of each cluster's weighted density over the threshold, then 0 for trimming."""
    values = [component.level - component.squares(x) / 2 for component in components]
    return np.column_stack(values + [np.zeros(len(x))] * trimming)


def integrate_cells(
    layout: Layout, components: list[Component], part: robfw.Distribution, rule: robfw.Rule, *, trimming: bool
) -> Cells:
    k, total = len(components), 0.0
    products, surface = np.zeros((k, layout.size, layout.size)), np.zeros((k * layout.size,) * 2)
    for j, own in enumerate(components):
        if np.abs(np.linalg.solve(part.root, own.center - part.center)).max() < REMOTE:
            paths, weights, by_mass = rays_from(part, own.center, rule)
            gaps = _gaps(components, j, paths.towards, trimming)
            cuts, slopes = quadratic_roots(*gaps)
            sweep = Sweep(paths, weights, by_mass, cuts.reshape(len(weights), -1))
            products[j] = _volume(layout, sweep, gaps)
            surface += _surface(layout, components, j, sweep, gaps, cuts, slopes)
        else:
            points, weights = nodes(part, rule.size, rule.seed)
            inside = discriminants(components, points, trimming=trimming).argmax(axis=1) == j
            features = layout.features(points[inside] - own.center)
            products[j] = features.T * weights[inside] @ features
        total += own.level * products[j, 0, 0] - np.sum(own.precision * layout.matrices(products[j, 0])) / 2
    return Cells(products, surface, total)


def _gaps(components: list[Component], j: int, towards: Floats, trimming: bool) -> Floats:
    """(3, rays, classes): by how much cluster j beats each class, as a polynomial in the distance."""
    own, values = components[j], np.zeros((3, len(towards), len(components) + trimming))
    for i, other in enumerate(components):
        start, velocity = (own.center - other.center) @ other.whitening, towards @ other.whitening
        values[0, :, i], values[1, :, i] = other.level - start @ start / 2, -velocity @ start
        values[2, :, i] = -np.einsum("nd,nd->n", velocity, velocity) / 2
    gaps = values[:, :, j, None] - values
    gaps[0, :, j] = 1.0  # it never loses to itself
    return gaps


def _at(gaps: Floats, distances: Floats) -> Floats:
    return np.asarray(gaps[0] + distances[:, None] * (gaps[1] + distances[:, None] * gaps[2]))


def _volume(layout: Layout, sweep: Sweep, gaps: Floats) -> Floats:
    middles = sweep.places[:, sweep.places.shape[1] // 2]
    inside = (_at(gaps[:, sweep.path], middles) > 0).all(axis=1)
    rays, path = np.unique(sweep.path[inside], return_inverse=True)
    places, terms, moments = sweep.places[inside], sweep.masses[inside], np.empty((_POWERS, len(rays)))
    for moment in moments:
        moment[:], terms = np.bincount(path, terms.sum(axis=1), len(rays)), terms * places
    features, degrees = layout.features(sweep.paths.towards[rays]), np.zeros(layout.size, dtype=np.int64)
    degrees[layout.center], degrees[layout.scatter] = 1, 2
    return np.hstack(
        [features.T * moments[degrees + each] @ features[:, degrees == each] for each in range(3)]
    )


def _surface(
    layout: Layout,
    components: list[Component],
    j: int,
    sweep: Sweep,
    gaps: Floats,
    cuts: Floats,
    slopes: Floats,
) -> Floats:
    """A face between two clusters is met by the rays of both. Each takes a share that falls to 0 as it
    comes to graze the face, where its integrand would be unbounded."""
    k, own = len(components), components[j]
    ray, column, density = sweep.crossings(cuts.reshape(len(cuts), -1))
    rival, distances = column // 2, cuts[ray, column // 2, column % 2]
    is_rival = np.arange(gaps.shape[2]) == rival[:, None]
    is_met = ((_at(gaps[:, ray], distances) > 0) | is_rival).all(axis=1) & (density > 0)
    total = np.zeros((k, layout.size, k, layout.size))
    for i in np.unique(rival[is_met]).tolist():
        met = is_met & (rival == i)
        offsets, weights = (
            distances[met, None] * sweep.paths.towards[ray[met]],
            density[met] / slopes[ray[met], i],
        )
        jumps = {j: layout.features(offsets)}
        if i < k:
            beyond = offsets + (own.center - components[i].center)
            normals = beyond @ components[i].precision - offsets @ own.precision
            near, far = (np.square((each * normals).sum(axis=1)) for each in (offsets, beyond))
            weights, jumps[i] = weights * near / (near + far), -layout.features(beyond)
        for one, left in jumps.items():
            for other, right in jumps.items():
                total[one, :, other] += left.T * weights @ right
    return total.reshape(k * layout.size, -1)
