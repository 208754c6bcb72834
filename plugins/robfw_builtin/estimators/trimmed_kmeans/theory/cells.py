"""The matrices of Theorem 4.1 of García-Escudero, Gordaliza and Matrán (1999), by polar quadrature.

Cell j is convex and holds its centre, so each ray from that centre leaves it once: through the sphere, or
through the face shared with another cell. The derivative has a volume term, and a surface term for the mass
that crosses the boundary as it moves.
"""

import itertools
from typing import NamedTuple

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.theory.partition import TrimmedPartition
from robfw_builtin.theory.nodes import nodes
from robfw_builtin.theory.rays import REMOTE, Rays, directions

_CHUNK = 512  # rays whose nodes stay in the cache
_NEAR_ZERO = 1e-150  # a distance at which a power has its limit, and whose square is still a float64
_INSIDE_CORNER = 1e-12  # of the first corner: a distance at which any other penalty has its limit
_LOWEST_LOG = -1e300  # stands for the logarithm of no mass, so that differences are not NaN


class Sums(NamedTuple):
    """For each ray or row: integrals inside the cell, and the mass per unit of distance where it ends."""

    mass: Floats
    value: Floats  # of the penalty
    slope: Floats
    squared_slope: Floats
    turning: Floats  # slope over distance: how fast psi turns as the centre moves sideways
    curvature: Floats
    edge: Floats


def integrate_cells(
    partition: TrimmedPartition, part: robfw.Distribution, theta: Floats, rule: robfw.Rule
) -> robfw.Expectations:
    centers, radius = partition.split(theta)
    cells = []
    for j, center in enumerate(centers):
        if part.has_density and np.abs(np.linalg.solve(part.root, center - part.center)).max() < REMOTE:
            towards, weights, by_mass = directions(part, center, rule)
            ends = exits(centers, radius, j, towards)[0]
            sums = _along_rays(partition.penalty, part, center, towards, weights, by_mass, ends, rule)
        else:
            points, weights = nodes(part, rule.size, rule.seed)
            nearest, offsets, distances = partition.assign(points, theta)
            inside = (nearest == j) & (distances <= radius)
            towards, sums = at_rows(partition.penalty, offsets[inside], weights[inside])
        cells.append((towards, sums))
    return assemble(partition, theta, cells)


def exits(centers: Floats, radius: float, j: int, towards: Floats) -> tuple[Floats, Ints]:
    """How far each ray from centre j stays in its cell, and whose cell comes next: j itself at the sphere."""
    apart = centers - centers[j]
    closing = towards @ apart.T
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.where(closing > 0, np.square(apart).sum(axis=1) / (2 * closing), np.inf)
    ends[:, j] = radius
    return ends.min(axis=1), ends.argmin(axis=1)


def assemble(
    partition: TrimmedPartition, theta: Floats, cells: list[tuple[Floats, Sums]]
) -> robfw.Expectations:
    """The expectations from each cell's directions and its sums along them."""
    (centers, radius), alpha, p = partition.split(theta), partition.alpha, partition.columns
    size = centers.size + 1
    mean, second_moment, jacobian = np.zeros(size), np.zeros((size, size)), np.zeros((size, size))
    kept = loss = 0.0
    for j, (towards, sums) in enumerate(cells):
        own = slice(j * p, j * p + p)
        kept, loss = kept + sums.mass.sum(), loss + sums.value.sum()
        mean[own] = sums.slope @ towards
        second_moment[own, own] = towards.T * sums.squared_slope @ towards
        jacobian[own, own] = towards.T * (
            sums.turning - sums.curvature
        ) @ towards - sums.turning.sum() * np.eye(p)

        crossing = sums.edge > 0
        towards, edge = towards[crossing], sums.edge[crossing]
        ends, neighbours = exits(centers, radius, j, towards)
        for other in np.unique(neighbours):
            rays = neighbours == other
            out, end = towards[rays], ends[rays, None]
            motion = np.zeros((len(out), size))  # of the end of each ray, with each parameter
            if other == j:
                motion[:, own], motion[:, -1] = out, 1.0
                jacobian[-1] -= edge[rays] @ motion
            else:
                apart = centers[other] - centers[j]
                closing = (out @ apart)[:, None]
                motion[:, own] = end * out / closing
                motion[:, other * p : other * p + p] = (apart - end * out) / closing
            jacobian[own] += out.T * (edge[rays] * partition.penalty.slopes(end[:, 0])) @ motion

    mean[-1] = 1 - alpha - kept
    second_moment[-1, :-1] = second_moment[:-1, -1] = -alpha * mean[:-1]
    second_moment[-1, -1] = alpha**2 * kept + (1 - alpha) ** 2 * (1 - kept)
    if alpha:
        loss += float(partition.penalty.values(np.array([radius]))[0]) * mean[-1]
    used = slice(len(theta))
    return robfw.Expectations(
        mean=mean[used], second_moment=second_moment[used, used], loss=loss, jacobian=jacobian[used, used]
    )


def at_rows(penalty: Penalty, offsets: Floats, weights: Floats) -> tuple[Floats, Sums]:
    """The directions and sums for weighted rows, which have no surface term."""
    distances = np.linalg.norm(offsets, axis=1)
    apart = distances > 0
    # A row on its centre has the limit of the curvature, which is finite only for a penalty like the square.
    least = _NEAR_ZERO if penalty.degree else _INSIDE_CORNER * min((1.0, *penalty.corners))
    lengths = np.where(apart, distances, least)
    slopes = penalty.slopes(lengths)
    terms = 1.0, penalty.values(distances), slopes * apart, slopes**2 * apart, slopes / lengths
    return offsets / lengths[:, None], Sums(
        *(weights * each for each in (*terms, penalty.curvatures(lengths), 0.0))
    )


def _along_rays(
    penalty: Penalty,
    part: robfw.Distribution,
    origin: Floats,
    towards: Floats,
    weights: Floats,
    by_mass: bool,
    ends: Floats,
    rule: robfw.Rule,
) -> Sums:
    shares, log_masses = np.zeros((len(Sums._fields), len(ends))), np.zeros(len(ends))
    rays = Rays(part, origin, towards, rule)
    entered = ends > rays.enter[:, 0]
    needed = np.flatnonzero(entered | (by_mass and entered.any()))
    for first in range(0, len(needed), _CHUNK):
        some = needed[first : first + _CHUNK]
        shares[:, some], log_masses[some] = _shares(
            penalty, Rays(part, origin, towards[some], rule), ends[some, None]
        )
    if by_mass:
        weights = weights * np.exp(log_masses - log_masses.max())
    return Sums(*(shares * (weights / weights.sum())))


def _shares(penalty: Penalty, rays: Rays, ends: Floats) -> tuple[Floats, Floats]:
    """The sums as shares of each whole ray's mass, and the logarithm of that mass."""
    inside = ends.clip(rays.enter, rays.leave)
    corners = [np.clip(corner, rays.enter, inside) for corner in sorted(penalty.corners)]
    pieces = [rays.piece(*each) for each in itertools.pairwise([rays.enter, *corners, inside, rays.leave])]
    logs = [np.where(lengths > 0, rays.log_mass(places), -np.inf) for places, lengths, _ in pieces]
    top = np.max([each.max(axis=1, keepdims=True) for each in logs], axis=0).clip(min=_LOWEST_LOG)

    sums = np.zeros((len(Sums._fields), len(ends)))
    for (places, lengths, edges), log_mass in zip(pieces[:-1], logs, strict=False):
        density = np.exp(log_mass - top)
        places = np.where(density > 0, places, 1.0).clip(min=np.finfo(float).tiny)
        masses, slopes = density * lengths, penalty.slopes(places)
        scores = masses * slopes
        if edges is None:
            turning, bending = scores / places, masses * penalty.curvatures(places)
        else:  # in one column the slope may jump at the centre, so its rise is used and not its derivative
            turning, bending = 0 * scores, density * np.diff(penalty.slopes(edges) * (edges > 0))
        terms = masses, masses * penalty.values(places), scores, scores * slopes, turning, bending
        sums[:-1] += [each.sum(axis=1) for each in terms]
    crosses = (rays.enter < ends) & (ends < rays.leave)
    sums[-1] = np.exp(np.where(crosses, rays.log_mass(inside) - top, -np.inf))[:, 0]
    total = sums[0] + (np.exp(logs[-1] - top) * pieces[-1][1]).sum(axis=1)
    with np.errstate(divide="ignore"):
        return sums / np.where(total > 0, total, 1.0), top[:, 0] + np.log(total)
