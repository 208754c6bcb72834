"""The clusters' means, from offsets: raw sums lose the clean rows beside 1e100."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import BLOCK, Workspace
from robfw_builtin.numerics.compiled import helper, inlined, vectorised
from robfw_builtin.numerics.lanes import (
    WIDTH,
    filled,
    first_lane,
    if_label,
    leading,
    load,
    prefetch,
    store,
    summed,
    where_less,
)

_FEW = 16  # one row in so many
_MOST_TURNOVER = 1e4  # over a cluster's own sum of squares; more would cost its mean some digits


@vectorised
def _sum_afresh(work: Workspace, centers: Floats) -> None:
    columns, block, sums = work.columns, work.block, work.sums
    p, n = columns.shape
    for j in range(len(centers)):
        work.sizes[j] = work.squares[0, j] = work.squares[1, j] = 0
        for d in range(p):
            work.anchors[j, d], sums[j, d] = centers[j, d], 0.0
    for first in range(0, n, BLOCK):
        rows = min(BLOCK, n - first)
        for i in range(0, rows, WIDTH):
            store(work.counted, first + i, rows - i, load(work.labels, first + i, rows - i))
            for d in range(p):
                prefetch(columns, d * n + first + i + BLOCK)
                store(block, d * BLOCK + i, WIDTH, load(columns, d * n + first + i, rows - i))
        for j in range(len(centers)):
            size = squares = filled(0.0)
            for i in range(0, rows, WIDTH):
                member = leading(if_label(load(work.labels, first + i, rows - i), j, 1.0), rows - i)
                store(block, p * BLOCK + i, WIDTH, member)
                size += member
                squares += member * load(work.costs, first + i, rows - i)
            work.sizes[j] += int(summed(size))
            work.squares[0, j] = work.squares[1, j] = work.squares[0, j] + summed(squares)
            for d in range(0, p, 2):  # two columns at a time share the load of the members
                e = min(d + 1, p - 1)
                one = other = filled(0.0)
                for i in range(0, rows, WIDTH):
                    member = load(block, p * BLOCK + i, WIDTH)
                    one += member * (load(block, d * BLOCK + i, WIDTH) - centers[j, d])
                    other += member * (load(block, e * BLOCK + i, WIDTH) - centers[j, e])
                sums[j, d] += summed(one)
                sums[j, e] += summed(other) if e > d else 0.0


@inlined
def _recount(work: Workspace, row: int) -> None:
    """Move a row whose label has changed from one cluster's sums to the other's."""
    for times in range(-1, 2, 2):
        j = work.counted[row] if times < 0 else work.labels[row]
        if j >= 0:
            square = 0.0
            for d in range(len(work.columns)):
                offset = work.columns[d, row] - work.anchors[j, d]
                work.sums[j, d] += times * offset
                square += offset * offset
            work.sizes[j] += times
            work.squares[0, j] += times * square
            work.squares[1, j] += square
    work.counted[row] = work.labels[row]


@inlined
def within_squares(work: Workspace) -> float:
    """The clusters' total sum of squares about their means, or infinity if their sums have lost digits."""
    total = 0.0
    for j in range(len(work.sizes)):
        within, share = work.squares[0, j], 1 / max(work.sizes[j], 1)
        for d in range(len(work.columns)):
            within -= work.sums[j, d] * (work.sums[j, d] * share)
        total += within if work.squares[1, j] / _MOST_TURNOVER <= within else np.inf
    return total


@inlined
def _update_sums(work: Workspace) -> bool:
    """Recount only the rows whose labels have changed. False if they are many, or if that lost digits."""
    labels, counted, n = work.labels, work.counted, len(work.labels)
    changed = 0
    for i in range(n):
        changed += labels[i] != counted[i]
    if changed * _FEW > n or work.squares[1, 0] == np.inf:
        return False
    for first in range(0, n, WIDTH):
        rows = where_less(if_label(load(labels, first, n - first), load(counted, first, n - first), 1.0), 1.0)
        while rows:
            _recount(work, first + first_lane(rows))
            rows &= rows - 1
    return within_squares(work) < np.inf


@inlined
def _place_at_mean(work: Workspace, centers: Floats, j: int) -> None:
    if j >= 0 and work.sizes[j]:
        share = 1 / work.sizes[j]
        for d in range(centers.shape[1]):
            centers[j, d] = work.anchors[j, d] + work.sums[j, d] * share


@inlined
def relabel(work: Workspace, centers: Floats, row: int, j: int) -> None:
    """Put one row in cluster j, or trim it if j is -1. The centres must be the means, and stay so."""
    before, work.labels[row] = work.labels[row], j
    _recount(work, row)
    _place_at_mean(work, centers, before)
    _place_at_mean(work, centers, j)


@helper
def follow_rows(work: Workspace, centers: Floats) -> None:
    """Move each centre to the mean of the rows just assigned to it, and count them."""
    if not _update_sums(work):
        _sum_afresh(work, centers)
    for j in range(len(centers)):
        _place_at_mean(work, centers, j)


@helper
def move_to_means(work: Workspace, centers: Floats) -> None:
    """The same for any labels, whatever the costs are."""
    _sum_afresh(work, centers)
    for j in range(len(centers)):
        _place_at_mean(work, centers, j)
    work.squares[1, 0] = np.inf
