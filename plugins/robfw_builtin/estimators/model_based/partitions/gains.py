"""What each row adds to each cluster's term of the log-likelihood, if the cluster is refitted.

TCLUST's concentration step compares a row's densities under clusters of which its own has been fitted to it.
In small clusters and many columns that holds almost every row where it is. So we depart from it, and compare
leave-one-out gains, as Hartigan's method does for k-means.

A row at the offset z joins or leaves by changing a covariance by c z z', and so the sum of log λ + d / λ.
With u = z² / λ along the axes and Q = sum(u), that change is log(1 + c Q) if nothing is clipped. Otherwise it
is approximated:

- Under a tight bound on the eigenvalues it is c Q - c² R / 2 + ..., where R = u' C u and C holds the divided
  differences of the clipping, (λa - λb) / (da - db). It is taken as c Q log(1 + t) / t with t = c R / Q.
- Under a loose one, most eigenvalues are free or far below the floor. What then matters is the one that a row
  lifts off the floor, or lets fall to it. The part of Q that lies at the floor is L = sum(u floor / λ).
"""

import math
from typing import NamedTuple

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.limits import HUGE, TINY
from robfw_builtin.estimators.model_based.partitions.clusters import HIGH, LOW, Clusters, clipped, terms_at
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.elementary import logarithm
from robfw_builtin.numerics.lanes import (
    NARROW,
    WIDTH,
    Lanes,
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

TIGHT_RATIO = 200.0  # of eigenvalues, up to which the first approximation is the better
_FAR = 1e100  # a square that can be squared again, and then summed
_TIED = 1e-9  # of the least eigenvalue: closer ones get the clipping's derivative for its divided difference


class Gains(NamedTuple):
    table: Floats  # (clusters, padded rows)
    factors: Floats  # (2, p + 2, 8) for joining and for leaving: 1 / λ, then 0, then the gain at the centre
    coupling: Floats  # (p + 1, p + 1, 8) C's lower triangle, doubled off the diagonal
    tile: Floats  # (2 (p + 1) WIDTH,)


@vectorised
def _prepare(clusters: Clusters, gains: Gains, group: int) -> None:
    values, sizes, p = clusters.values[group], get(clusters.sizes, group), clusters.values.shape[1]
    for side in range(2):
        change = 1.0 - 2 * side
        factor = sizes / greater(sizes + change, 1.0)
        for a in range(p):
            put(gains.factors, side * (p + 2) + a, narrow(1.0) / clipped(clusters, get(values, a) * factor))
        gain = (terms_at(clusters, group, sizes + change) - get(clusters.terms, group)) * change
        put(gains.factors, side * (p + 2) + p + 1, gain)
    tiny = _TIED * clusters.interval[LOW]
    for a in range(p):
        value = get(values, a)
        allowed = clipped(clusters, value)
        slope = if_less(0.0, with_sign(value - allowed, 1.0), tiny * clusters.bounds.by_determinant, tiny)
        for b in range(a + 1):
            rise = with_sign(allowed - clipped(clusters, get(values, b)), 1.0) + slope
            run = with_sign(value - get(values, b), 1.0) + tiny
            put(gains.coupling, a * (p + 1) + b, rise / run * (1.0 if a == b else 2.0))


@inlined
def _tight_change(linear: Lanes, quadratic: Lanes, step: Lanes) -> Lanes:
    """With the [2/2] Padé approximant of log(1 + t) / t, which stays finite as a cluster collapses."""
    t = greater(step * quadratic / (lesser(linear, _FAR) + TINY), -1.0)
    return step * linear * (((t + 21.0) * t + 30.0) / ((t * 9.0 + 36.0) * t + 30.0))


@inlined
def _loose_change(linear: Lanes, floored: Lanes, step: Lanes) -> Lanes:
    """From Q, L and c. The determinant of the free eigenvalues changes by the factor F.

    A row that joins has F = 1 + c (Q - L), and lifts an eigenvalue from 0 to r = c L / F floors. That adds r
    while r < 1, and log r + 1 beyond, so the change is log max(F, c L) + min(r, 1).

    A row that leaves has F = 1 + c Q, and lowers one to r = F / (|c| L) floors. That is clipped if r < 1, so
    the change is log max(F, min(|c| L, 1)) + min(r, 1) - 1.
    """
    free = greater(step * if_less(step, 0.0, linear, linear - floored) + 1.0, TINY)
    lifted = with_sign(step, 1.0) * floored + TINY
    below = if_less(step, 0.0, lesser(free / lifted, 1.0) - 1.0, lesser(lifted / free, 1.0))
    return logarithm(greater(free, if_less(step, 0.0, lesser(lifted, 1.0), lifted))) + below


@vectorised
def _fill_row(clusters: Clusters, gains: Gains, columns: Floats, labels: Ints, j: int) -> None:
    (p, n), size, lane = columns.shape, clusters.sizes[j], j % NARROW
    axes, factors, coupling, tile = clusters.axes[j // NARROW], gains.factors, gains.coupling, gains.tile
    squares, padded, low = (p + 1) * WIDTH, gains.table.shape[1], clusters.interval[LOW]
    is_tight = clusters.interval[HIGH] <= TIGHT_RATIO * low or clusters.bounds.by_determinant
    for first in range(0, n, WIDTH):
        own = load(labels, first, WIDTH)
        for d in range(p):
            store(tile, d * WIDTH, WIDTH, load(columns, d * n + first, n - first) - clusters.centers[j, d])
        linear = further = filled(0.0)  # Q, and R or L
        for a in range(0, p, 2):  # two axes at a time share each load
            one = other = filled(0.0)
            for d in range(p):
                offset = load(tile, d * WIDTH, WIDTH)
                one += offset * axes[a, d, lane]
                other += offset * axes[a + 1, d, lane]
            upper = by_label(own, j, factors[1, a, lane], factors[0, a, lane])
            lower = by_label(own, j, factors[1, a + 1, lane], factors[0, a + 1, lane])
            one, other = one * one * upper, other * other * lower
            linear += one + other
            one, other = lesser(one, _FAR), lesser(other, _FAR)
            if not is_tight:
                further += one * (upper * low) + other * (lower * low)
                continue
            store(tile, squares + a * WIDTH, WIDTH, one)
            store(tile, squares + (a + 1) * WIDTH, WIDTH, other)
            upper = one * coupling[a, a, lane]
            lower = one * coupling[a + 1, a, lane] + other * coupling[a + 1, a + 1, lane]
            for b in range(a):
                square = load(tile, squares + b * WIDTH, WIDTH)
                upper += square * coupling[a, b, lane]
                lower += square * coupling[a + 1, b, lane]
            further += upper * one + lower * other
        linear = lesser(linear, HUGE)
        step = by_label(own, j, -size / max(size - 1, 1) ** 2, size / (size + 1) ** 2)
        change = _tight_change(linear, further, step) if is_tight else _loose_change(linear, further, step)
        gain = by_label(own, j, factors[1, p + 1, lane], factors[0, p + 1, lane])
        gain = gain - change * by_label(own, j, (1 - size) / 2, (size + 1) / 2)
        store(gains.table, j * padded + first, WIDTH, gain)


@vectorised
def fill_gains(clusters: Clusters, gains: Gains, columns: Floats, labels: Ints, count: int) -> None:
    """Fill the table for the clusters that were last fitted. An empty one is closed to every row."""
    for j in range(count):
        if j % NARROW == 0:
            _prepare(clusters, gains, j // NARROW)
        if clusters.sizes[j]:
            _fill_row(clusters, gains, columns, labels, j)
        else:
            gains.table[j] = -math.inf
