"""The clusters of a partition: their moments, their clipped eigenvalues, and the log-likelihood.

A cluster of s rows whose covariance has eigenvalues d, clipped to λ, is *worth*

    s log s - s / 2 * sum(log λ + d / λ).

Up to a constant, the classification log-likelihood is the clusters' total worth. Arrays that end in 8 hold
eight clusters side by side.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.eigen import diagonalise
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import (
    NARROW,
    Lanes,
    get,
    greater,
    if_less,
    lesser,
    narrow,
    put,
    root,
    summed,
)

FLOOR, RATIO, CEILING, FLAT, BY_DETERMINANT, LOW, HIGH = range(7)
_THINNEST = 1e-12  # the least ratio of one cluster's eigenvalues
_MAX_STEPS = 100


class Clusters(NamedTuple):
    # Bounds on the eigenvalues, the number of further dimensions in which all rows are equal, whether the
    # bounds are on determinants, and the interval that the eigenvalues were last clipped to.
    limits: Floats
    sizes: Floats  # (room,) where room is a multiple of 8
    centers: Floats  # (room, p rounded up to a multiple of 8)
    sums: Floats  # (room, p + 2, the same)
    matrix: Floats  # (p, p, 8)
    axes: Floats  # (room / 8, p + 1, p, 8) with a row of zeros
    values: Floats  # (room / 8, p, 8)
    beside: Floats  # (p, 8)
    worth: Floats  # (room,)


@vectorised
def _sum_rows(clusters: Clusters, rows: Floats, labels: Ints, count: int) -> None:
    """Offsets from each cluster's first row, which keeps their digits wherever the cluster lies."""
    sizes, centers, sums, p = clusters.sizes, clusters.centers, clusters.sums, clusters.values.shape[1]
    parts = rows.shape[1] // NARROW
    for index in range(len(sizes) // NARROW):
        put(sizes, index, 0.0)
    for index in range(count * (p + 2) * parts):
        put(sums, index, 0.0)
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
    for index in range(p * p):
        put(matrix, index, 0.0)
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
    diagonalise(matrix, clusters.axes[group], clusters.values[group], clusters.beside)


@vectorised
def _make_round(clusters: Clusters, group: int) -> None:
    """Stretch the axes until all eigenvalues are their geometric mean, so that clipping keeps the shape."""
    values, axes, p = clusters.values[group], clusters.axes[group], clusters.values.shape[1]
    least, log_mean, trace = narrow(clusters.limits[FLOOR]), narrow(0.0), narrow(0.0)
    for a in range(p):
        least = greater(least, get(values, a) * _THINNEST)
    for a in range(p):
        log_mean += logarithm(greater(get(values, a), least)) * (1 / p)
    put(clusters.beside, 0, log_mean)
    for lane in range(NARROW):
        clusters.beside[0, lane] = math.exp(clusters.beside[0, lane])
    for a in range(p):
        stretch = get(clusters.beside, 0) / greater(get(values, a), least)
        trace += get(values, a) * stretch
        for d in range(a * p, (a + 1) * p):
            put(axes, d, get(axes, d) * root(stretch))
    for a in range(p):
        put(values, a, trace * (1 / p))


@vectorised
def _best_low(clusters: Clusters, groups: int) -> float:
    """The best interval [low, ratio * low] is where the eigenvalues outside it pull equally both ways.

    The pull is piecewise linear in `low`, so Newton's method, kept within a bracket, ends on it exactly.
    """
    limits, p = clusters.limits, clusters.values.shape[1]
    low, least, most = limits[LOW], 0.5 * limits[FLOOR], 1e300
    for _ in range(_MAX_STEPS):
        weight = total = narrow(0.0)
        for group in range(groups):
            sizes = get(clusters.sizes, group)
            weight += sizes * limits[FLAT]
            for a in range(group * p, (group + 1) * p):
                value = get(clusters.values, a)
                shrunk = value * (1 / limits[RATIO])
                outside = if_less(value, low, sizes, if_less(low, shrunk, sizes, 0.0))
                weight += outside
                total += outside * if_less(value, low, value, shrunk)
        chosen = max(summed(total) / summed(weight), limits[FLOOR]) if summed(weight) else low
        if abs(chosen - low) <= 1e-14 * low:
            break
        least, most = (low, most) if chosen > low else (least, low)
        low = chosen if least < chosen < most else math.sqrt(least) * math.sqrt(most)
    return float(low)


@inlined
def clipped(clusters: Clusters, values: Lanes) -> Lanes:
    return lesser(greater(values, clusters.limits[LOW]), clusters.limits[HIGH])


@vectorised
def worth(clusters: Clusters, group: int, sizes: Lanes) -> Lanes:
    """Of eight clusters, if they had these sizes and the same sums of squares."""
    p, divisor = clusters.values.shape[1], greater(sizes, 1.0)
    factor = get(clusters.sizes, group) / divisor
    cost = narrow(clusters.limits[FLAT] * math.log(clusters.limits[LOW]))
    for a in range(group * p, (group + 1) * p):
        value = get(clusters.values, a) * factor
        allowed = clipped(clusters, value)
        cost += logarithm(allowed) + value / allowed
    return sizes * (logarithm(divisor) - cost * 0.5)


@vectorised
def evaluate(clusters: Clusters, rows: Floats, labels: Ints, count: int) -> float:
    """Fit the clusters that have labels below `count`, and return their total worth."""
    limits, groups, total = clusters.limits, -(-count // NARROW), 0.0
    _sum_rows(clusters, rows, labels, count)
    for group in range(groups):
        _decompose(clusters, group)
        if limits[BY_DETERMINANT]:
            _make_round(clusters, group)
    limits[LOW] = _best_low(clusters, groups) if limits[RATIO] < np.inf else limits[FLOOR]
    limits[HIGH] = min(limits[LOW] * limits[RATIO], limits[CEILING])
    for group in range(groups):
        put(clusters.worth, group, worth(clusters, group, get(clusters.sizes, group)))
        total += summed(get(clusters.worth, group))
    return total
