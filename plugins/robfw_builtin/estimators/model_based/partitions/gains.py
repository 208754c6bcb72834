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
    filled,
    get,
    greater,
    if_label,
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
    factors: Floats  # (2, p + 1, 8) for joining and for leaving: 1 / λ, and then the gain at the centre
    coupling: Floats  # (p, p, 8) C's lower triangle, doubled off the diagonal
    tile: Floats  # ((2 p + 1) WIDTH,) offsets, u, and 1 for the cluster's own rows


@vectorised
def _prepare(clusters: Clusters, gains: Gains, group: int) -> None:
    values, sizes, p = clusters.values[group], get(clusters.sizes, group), clusters.values.shape[1]
    for side in range(2):
        change = 1.0 - 2 * side
        factor = sizes / greater(sizes + change, 1.0)
        for a in range(p):
            put(gains.factors, side * (p + 1) + a, narrow(1.0) / clipped(clusters, get(values, a) * factor))
        gain = (terms_at(clusters, group, sizes + change) - get(clusters.terms, group)) * change
        put(gains.factors, side * (p + 1) + p, gain)
    tiny = _TIED * clusters.interval[LOW]
    for a in range(p):
        value = get(values, a)
        allowed = clipped(clusters, value)
        slope = if_less(0.0, with_sign(value - allowed, 1.0), tiny * clusters.bounds.by_determinant, tiny)
        for b in range(a + 1):
            rise = with_sign(allowed - clipped(clusters, get(values, b)), 1.0) + slope
            run = with_sign(value - get(values, b), 1.0) + tiny
            put(gains.coupling, a * p + b, rise / run * (1.0 if a == b else 2.0))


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


@inlined
def _either(tile: Floats, is_own: int, leaving: float, joining: float) -> Lanes:
    """The first for a cluster's own rows, and the second for others. A product is quicker than a choice."""
    return load(tile, is_own, WIDTH) * (leaving - joining) + joining


@vectorised
def _fill_row(clusters: Clusters, gains: Gains, columns: Floats, labels: Ints, j: int) -> None:
    (p, n), size, lane = columns.shape, clusters.sizes[j], j % NARROW
    axes, factors, coupling, tile = clusters.axes[j // NARROW], gains.factors, gains.coupling, gains.tile
    squares, is_own, padded, low = p * WIDTH, 2 * p * WIDTH, gains.table.shape[1], clusters.interval[LOW]
    is_tight = clusters.interval[HIGH] <= TIGHT_RATIO * low or clusters.bounds.by_determinant
    # Each inner loop has one running sum, since a second would not fit in the registers of AVX2.
    for first in range(0, n, WIDTH):
        store(tile, is_own, WIDTH, if_label(load(labels, first, WIDTH), j, 1.0))
        for d in range(p):
            store(tile, d * WIDTH, WIDTH, load(columns, d * n + first, n - first) - clusters.centers[j, d])
        linear = further = filled(0.0)  # Q, and R or L
        for a in range(p):
            score = filled(0.0)
            for d in range(p):
                score += load(tile, d * WIDTH, WIDTH) * axes[a, d, lane]
            inverse = _either(tile, is_own, factors[1, a, lane], factors[0, a, lane])
            square = score * score * inverse
            linear += square
            store(tile, squares + a * WIDTH, WIDTH, lesser(square, _FAR))
        for a in range(p):
            weight = filled(0.0)
            if is_tight:
                for b in range(a + 1):
                    weight += load(tile, squares + b * WIDTH, WIDTH) * coupling[a, b, lane]
            else:
                weight = _either(tile, is_own, factors[1, a, lane] * low, factors[0, a, lane] * low)
            further += weight * load(tile, squares + a * WIDTH, WIDTH)
        linear = lesser(linear, HUGE)
        step = _either(tile, is_own, -size / max(size - 1, 1) ** 2, size / (size + 1) ** 2)
        change = _tight_change(linear, further, step) if is_tight else _loose_change(linear, further, step)
        gain = _either(tile, is_own, factors[1, p, lane], factors[0, p, lane])
        gain = gain - change * _either(tile, is_own, (1 - size) / 2, (size + 1) / 2)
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
