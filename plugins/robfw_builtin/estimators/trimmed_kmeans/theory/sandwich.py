"""The matrices of Theorem 4.1, with a sample in the place of the population.

Volume terms are means over the rows. The surface terms need the density on the cells' boundaries, which a
kernel estimates along each row's ray from the centre, as `cells` integrates it.
"""

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.theory.cells import Sums, assemble, at_rows, exits
from robfw_builtin.estimators.trimmed_kmeans.theory.partition import TrimmedPartition
from robfw_builtin.numerics.newton import negative_inverse

# Bandwidths for one row, which shrink with a cluster's size at the rates that are best for a density.
# Both factors were chosen for the intervals' coverage in simulations.
_AT_BOUNDARY = 1.5  # interquartile ranges of the distances
_AT_CENTER = 1.5  # medians of the distances
_SAFE_SHARE = 0.5  # of the Jacobian, left by the surface terms; with less it is mostly noise


def sandwich_terms(partition: TrimmedPartition, x: Floats, fit: robfw.Fit) -> robfw.SampleExpectations:
    assert fit.centers is not None
    theta = np.append(fit.centers, fit.radius or 0.0)[: fit.centers.size + (partition.alpha > 0)]
    centers, radius = partition.split(theta)
    nearest, offsets, distances = partition.assign(x, theta)
    volumes, whole, at_radius = [], [], []
    for j in range(len(centers)):
        inside = fit.labels == j
        volumes.append(_volume(partition.penalty, offsets[inside], len(x)))
        spread = np.ptp(np.quantile(distances[inside | (nearest == j)], [0.25, 0.75]))
        surface = _surface(x, centers, radius, j, _AT_BOUNDARY * spread * inside.sum() ** (-1 / 5))
        at_radius += surface[1].edge[exits(centers, radius, j, surface[0])[1] == j].tolist()
        sums = Sums(*map(np.concatenate, zip(volumes[-1][1], surface[1], strict=True)))
        whole.append((np.concatenate([volumes[-1][0], surface[0]]), sums))

    matrices, own = assemble(partition, theta, whole), slice(centers.size)
    jacobian, volume = matrices.jacobian, assemble(partition, theta, volumes).jacobian
    assert jacobian is not None and volume is not None
    response = negative_inverse(jacobian, np.ones(len(theta)))
    share_left = (1 / np.linalg.eigvals(-response[own, own] @ volume[own, own]).real).min()
    if not share_left > 0:
        raise robfw.NotApplicable("the rows do not show that the fit is an isolated optimum")
    # The radius's variance goes with the inverse square of a density that few rows estimate.
    # Satterthwaite's approximation gives its degrees of freedom.
    weights = np.divide(at_radius, np.sum(at_radius))
    return robfw.SampleExpectations(
        second_moment=matrices.second_moment,
        jacobian=jacobian,
        reliable=bool(share_left >= _SAFE_SHARE),
        freedom={"radius": max(float(0.5 / (weights @ weights)), 1.0)} if partition.alpha else {},
    )


def _volume(penalty: Penalty, offsets: Floats, n: int) -> tuple[Floats, Sums]:
    """A penalty like the median's bends without limit at its centre, so rows near it get a ball's mean.

    By the divergence theorem, that is the slope at the ball's edge over its radius, in every direction.
    """
    (size, columns), distances = offsets.shape, np.linalg.norm(offsets, axis=1)
    towards, sums = at_rows(penalty, offsets, np.full(size, 1 / n))
    ball = np.median(distances, keepdims=True) * min(1.0, _AT_CENTER * size ** (-1 / (columns + 4)))
    near, mean = distances <= ball, penalty.slopes(ball) / ball / n
    return towards, sums._replace(
        turning=np.where(near, mean, sums.turning), curvature=np.where(near, mean, sums.curvature)
    )


def _surface(x: Floats, centers: Floats, radius: float, j: int, width: float) -> tuple[Floats, Sums]:
    """Epanechnikov's kernel, over the rows on both sides of cell j's boundary."""
    offsets = x - centers[j]
    offsets = offsets[offsets.any(axis=1)]
    lengths = np.linalg.norm(offsets, axis=1)
    towards = offsets / lengths[:, None]
    ends = exits(centers, radius, j, towards)[0]
    widths = np.minimum(width, ends)  # never across the centre
    near = np.abs(lengths - ends) < widths
    edge = 0.75 * (1 - np.square((lengths - ends)[near] / widths[near])) / (widths[near] * len(x))
    nothing = np.zeros(len(edge))
    return towards[near], Sums(nothing, nothing, nothing, nothing, nothing, nothing, edge)
