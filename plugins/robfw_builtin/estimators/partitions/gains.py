"""What each row adds to each cluster's worth, allowing for how the cluster would follow it.

A concentration step compares a row's densities under clusters that its own has been fitted to. In small
clusters and many columns that holds almost every row where it is. Here its own cluster is taken without it.

Joining or leaving changes a covariance by c z z'. With u = z² / λ along the axes, the sum of log λ + d / λ
changes by c Q - c² R / 2 + ..., where Q = sum(u) and R = u' C u. C holds the divided differences of the
clipping, (λa - λb) / (da - db). With no clipping, R = Q² and the change is log(1 + c Q). So it is taken
as c Q log(1 + t) / t with t = c R / Q, and the logarithm as its [2/2] Padé approximant. That stays finite as a
cluster collapses and grows linearly for far rows, as the clipping makes the true change do.
"""

import math
from typing import NamedTuple

from robfw import Floats, Ints
from robfw_builtin.estimators.partitions.clusters import BY_DETERMINANT, LOW, Clusters, clipped, worth
from robfw_builtin.numerics.compiled import vectorised
from robfw_builtin.numerics.lanes import (
    NARROW,
    WIDTH,
    by_label,
    filled,
    get,
    greater,
    if_less,
    lesser,
    load,
    narrow,
    put,
    store,
    with_sign,
)

_FAR = 1e100  # a square that can be squared again, and then summed


class Gains(NamedTuple):
    table: Floats  # (clusters, padded rows)
    terms: Floats  # (2, p + 2, 8) for joining and for leaving: 1 / λ, then 0, then the gain at the centre
    coupling: Floats  # (p + 1, p + 1, 8) C's lower triangle, doubled off the diagonal
    tile: Floats  # (2 (p + 1) WIDTH,)


@vectorised
def _prepare(clusters: Clusters, gains: Gains, group: int) -> None:
    values, sizes, p = clusters.values[group], get(clusters.sizes, group), clusters.values.shape[1]
    for side in range(2):
        change = 1.0 - 2 * side
        factor = sizes / greater(sizes + change, 1.0)
        for a in range(p):
            put(gains.terms, side * (p + 2) + a, narrow(1.0) / clipped(clusters, get(values, a) * factor))
        gain = (worth(clusters, group, sizes + change) - get(clusters.worth, group)) * change
        put(gains.terms, side * (p + 2) + p + 1, gain)
    tiny = 1e-9 * clusters.limits[LOW]  # equal eigenvalues get the derivative, which is 1 if they are free
    for a in range(p):
        value = get(values, a)
        allowed = clipped(clusters, value)
        slope = if_less(0.0, with_sign(value - allowed, 1.0), tiny * clusters.limits[BY_DETERMINANT], tiny)
        for b in range(a + 1):
            rise = with_sign(allowed - clipped(clusters, get(values, b)), 1.0) + slope
            run = with_sign(value - get(values, b), 1.0) + tiny
            put(gains.coupling, a * (p + 1) + b, rise / run * (1.0 if a == b else 2.0))


@vectorised
def _fill_row(clusters: Clusters, gains: Gains, columns: Floats, labels: Ints, j: int) -> None:
    (p, n), size, lane = columns.shape, clusters.sizes[j], j % NARROW
    axes, terms, coupling, tile = clusters.axes[j // NARROW], gains.terms, gains.coupling, gains.tile
    squares, padded = (p + 1) * WIDTH, gains.table.shape[1]
    joining, leaving = size / (size + 1), size / (size - 1) if size > 1 else 0.0
    for first in range(0, n, WIDTH):
        own = load(labels, first, WIDTH)
        for d in range(p):
            store(tile, d * WIDTH, WIDTH, load(columns, d * n + first, n - first) - clusters.centers[j, d])
        linear = quadratic = filled(0.0)
        for a in range(0, p, 2):  # two axes at a time share each load
            one = other = filled(0.0)
            for d in range(p):
                offset = load(tile, d * WIDTH, WIDTH)
                one += offset * axes[a, d, lane]
                other += offset * axes[a + 1, d, lane]
            one = one * one * by_label(own, j, terms[1, a, lane], terms[0, a, lane])
            other = other * other * by_label(own, j, terms[1, a + 1, lane], terms[0, a + 1, lane])
            linear += one + other
            one, other = lesser(one, _FAR), lesser(other, _FAR)
            store(tile, squares + a * WIDTH, WIDTH, one)
            store(tile, squares + (a + 1) * WIDTH, WIDTH, other)
            upper = one * coupling[a, a, lane]
            lower = one * coupling[a + 1, a, lane] + other * coupling[a + 1, a + 1, lane]
            for b in range(a):
                square = load(tile, squares + b * WIDTH, WIDTH)
                upper += square * coupling[a, b, lane]
                lower += square * coupling[a + 1, b, lane]
            quadratic += upper * one + lower * other
        step = by_label(own, j, -leaving / max(size - 1, 1), joining / (size + 1))
        t = greater(step * quadratic / (lesser(linear, _FAR) + 1e-300), -1.0)
        cost = lesser(linear, 1e300) * (((t + 21.0) * t + 30.0) / ((t * 9.0 + 36.0) * t + 30.0))
        top = by_label(own, j, terms[1, p + 1, lane], terms[0, p + 1, lane])
        store(gains.table, j * padded + first, WIDTH, top - cost * by_label(own, j, leaving / 2, joining / 2))


@vectorised
def close(table: Floats, j: int) -> None:
    for first in range(0, table.shape[1], WIDTH):
        store(table, j * table.shape[1] + first, WIDTH, filled(-math.inf))


@vectorised
def measure(clusters: Clusters, gains: Gains, columns: Floats, labels: Ints, count: int) -> None:
    """Fill the table for the clusters that were last evaluated. An empty one is closed to every row."""
    for j in range(count):
        if j % NARROW == 0:
            _prepare(clusters, gains, j // NARROW)
        if clusters.sizes[j]:
            _fill_row(clusters, gains, columns, labels, j)
        else:
            close(gains.table, j)
