"""The clusters' means, from offsets: raw sums lose the clean rows beside 1e100."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import BLOCK, Workspace
from robfw_builtin.numerics.compiled import helper, inlined, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, if_label, leading, load, prefetch, store, summed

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
def _count(work: Workspace, row: int, j: int, times: int) -> None:
    if j >= 0:
        square = 0.0
        for d in range(len(work.columns)):
            offset = work.columns[d, row] - work.anchors[j, d]
            work.sums[j, d] += times * offset
            square += offset * offset
        work.sizes[j] += times
        work.squares[0, j] += times * square
        work.squares[1, j] += square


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
        if summed(if_label(load(labels, first, n - first), load(counted, first, n - first), 1.0)) < WIDTH:
            for i in range(first, min(first + WIDTH, n)):
                if labels[i] != counted[i]:
                    _count(work, i, counted[i], -1)
                    _count(work, i, labels[i], 1)
                    counted[i] = labels[i]
    for j in range(len(work.sizes)):
        within = work.squares[0, j]
        for d in range(len(work.columns)):
            within -= work.sums[j, d] * (work.sums[j, d] / max(work.sizes[j], 1))
        if not work.squares[1, j] / _MOST_TURNOVER <= within:
            return False
    return True


@inlined
def _place_at_means(work: Workspace, centers: Floats) -> None:
    for j in range(len(centers)):
        for d in range(centers.shape[1] if work.sizes[j] else 0):
            centers[j, d] = work.anchors[j, d] + work.sums[j, d] / work.sizes[j]


@helper
def follow_rows(work: Workspace, centers: Floats) -> None:
    """Move each centre to the mean of the rows just assigned to it, and count them."""
    if not _update_sums(work):
        _sum_afresh(work, centers)
    _place_at_means(work, centers)


@helper
def move_to_means(work: Workspace, centers: Floats) -> None:
    """The same for any labels, whatever the costs are."""
    _sum_afresh(work, centers)
    _place_at_means(work, centers)
    work.squares[1, 0] = np.inf
