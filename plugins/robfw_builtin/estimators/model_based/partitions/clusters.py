"""The M-step for a partition, and its classification log-likelihood (García-Escudero et al. 2008).

Cluster j has n_j rows, whose covariance has the eigenvalues d_jl. `model_based.eigenvalues` clips those to
λ_jl. Up to a constant, the log-likelihood at the best parameters is then the sum of the clusters' terms

    n_j log n_j - n_j / 2 * sum over l of (log λ_jl + d_jl / λ_jl).

Arrays that end in 8 hold a group of eight clusters side by side, one in each vector lane.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.eigenvalues import best_threshold
from robfw_builtin.estimators.model_based.limits import MAX_CONDITION
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.eigen import diagonalise
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import NARROW, Lanes, get, greater, lesser, narrow, put, root, summed

LOW, HIGH = range(2)
_AXES_TOLERANCE = 1e-6  # the axes only propose moves, and the log-likelihood's error is of its square


class Bounds(NamedTuple):
    """On the eigenvalues, or if `by_determinant` on each cluster's geometric mean of them."""

    floor: float
    ratio: float
    ceiling: float
    by_determinant: bool
    flat_dimensions: float  # beyond the p columns, in which all rows are equal


class Clusters(NamedTuple):
    bounds: Bounds
    interval: Floats  # (2,) LOW and HIGH, to which the eigenvalues were last clipped
    sizes: Floats  # (8 groups,) n_j
    centers: Floats  # (8 groups, p rounded up to a multiple of 8)
    sums: Floats  # (8 groups, p + 2, the same) of the offsets' products, of the offsets, and a spare row
    matrix: Floats  # (p, p, 8) one group's covariances
    axes: Floats  # (groups, p, p, 8) the eigenvectors
    values: Floats  # (groups, p, 8) d_jl
    values_by_cluster: Floats  # (8 groups, p) the same
    scratch: Floats  # (p, 8)
    terms: Floats  # (8 groups,) of the log-likelihood


@vectorised
def _sum_rows(clusters: Clusters, rows: Floats, labels: Ints, count: int) -> None:
    """Offsets from each cluster's first row, which keeps their digits wherever the cluster lies."""
    sizes, centers, sums, p = clusters.sizes, clusters.centers, clusters.sums, clusters.values.shape[1]
    parts = rows.shape[1] // NARROW
    sizes[:] = 0.0
    sums[:count] = 0.0
    for i in range(len(rows)):
        j = labels[i]
        if j < 0:
            continue
        first = j * (p + 2) * parts
        for part in range(parts):
            row = get(rows, i * parts + part)
            if not sizes[j]:
                put(centers, j * parts + part, row)
            offset = row - get(centers, j * parts + part)
            put(sums, first + (p + 1) * parts + part, offset)
            put(sums, first + p * parts + part, get(sums, first + p * parts + part) + offset)
            for d in range(min(p, NARROW * (part + 1))):
                place = first + d * parts + part
                put(sums, place, get(sums, place) + offset * sums[j, p + 1, d])
        sizes[j] += 1


@vectorised
def _decompose(clusters: Clusters, group: int) -> None:
    matrix, sums, p = clusters.matrix, clusters.sums, clusters.values.shape[1]
    matrix[:] = 0.0
    for lane in range(NARROW):
        j = group * NARROW + lane
        share = 1 / clusters.sizes[j]
        for d in range(p if clusters.sizes[j] else 0):
            mean = sums[j, p, d] * share
            clusters.centers[j, d] += mean
            for e in range(d, p):
                matrix[d, e, lane] = (sums[j, d, e] - mean * sums[j, p, e]) * share
    for d in range(p):
        for e in range(d):
            put(matrix, d * p + e, get(matrix, e * p + d))
    diagonalise(matrix, clusters.axes[group], clusters.values[group], clusters.scratch, _AXES_TOLERANCE)


@vectorised
def _make_round(clusters: Clusters, group: int) -> None:
    """Stretch the axes until all eigenvalues are their geometric mean, so that clipping keeps the shape."""
    values, axes, p = clusters.values[group], clusters.axes[group], clusters.values.shape[1]
    least, log_mean, trace = narrow(clusters.bounds.floor), narrow(0.0), narrow(0.0)
    for a in range(p):
        least = greater(least, get(values, a) * (1 / MAX_CONDITION))
    for a in range(p):
        log_mean += logarithm(greater(get(values, a), least)) * (1 / p)
    put(clusters.scratch, 0, log_mean)
    for lane in range(NARROW):
        clusters.scratch[0, lane] = math.exp(clusters.scratch[0, lane])
    for a in range(p):
        stretch = get(clusters.scratch, 0) / greater(get(values, a), least)
        trace += get(values, a) * stretch
        for d in range(a * p, (a + 1) * p):
            put(axes, d, get(axes, d) * root(stretch))
    for a in range(p):
        put(values, a, trace * (1 / p))


@vectorised
def _set_interval(clusters: Clusters, count: int) -> None:
    bounds, values, low = clusters.bounds, clusters.values_by_cluster[:count], clusters.bounds.floor
    if bounds.ratio < np.inf:
        for j in range(count):
            for a in range(values.shape[1]):
                values[j, a] = clusters.values[j // NARROW, a, j % NARROW]
        guess = clusters.interval[LOW]
        low = best_threshold(values, clusters.sizes, bounds.ratio, low, guess, bounds.flat_dimensions)
    clusters.interval[LOW], clusters.interval[HIGH] = low, min(low * bounds.ratio, bounds.ceiling)


@inlined
def clipped(clusters: Clusters, values: Lanes) -> Lanes:
    return lesser(greater(values, clusters.interval[LOW]), clusters.interval[HIGH])


@vectorised
def terms_at(clusters: Clusters, group: int, sizes: Lanes) -> Lanes:
    """The terms of eight clusters, if they had these sizes and the same sums of squares."""
    p, divisor = clusters.values.shape[1], greater(sizes, 1.0)
    factor = get(clusters.sizes, group) / divisor
    cost = narrow(clusters.bounds.flat_dimensions * math.log(clusters.interval[LOW]))
    for a in range(group * p, (group + 1) * p):
        value = get(clusters.values, a) * factor
        allowed = clipped(clusters, value)
        cost += logarithm(allowed) + value / allowed
    return sizes * (logarithm(divisor) - cost * 0.5)


@vectorised
def fit_clusters(clusters: Clusters, rows: Floats, labels: Ints, count: int) -> float:
    """Fit the clusters that have labels below `count`, and return the log-likelihood."""
    groups, total = -(-count // NARROW), 0.0
    _sum_rows(clusters, rows, labels, count)
    for group in range(groups):
        _decompose(clusters, group)
        if clusters.bounds.by_determinant:
            _make_round(clusters, group)
    _set_interval(clusters, count)
    for group in range(groups):
        put(clusters.terms, group, terms_at(clusters, group, get(clusters.sizes, group)))
        total += summed(get(clusters.terms, group))
    return total
