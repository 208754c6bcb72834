"""The clusters' means and sums of squares: from all their rows, and updated as one row changes cluster."""

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import BLOCK, Workspace
from robfw_builtin.numerics.compiled import inlined, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, if_label, leading, load, prefetch, store, summed

_MAX_TURNOVER = 1e4  # over a cluster's sum of squares, which then still has 12 digits


@inlined
def _place_at_mean(work: Workspace, centers: Floats, j: int) -> None:
    if work.sizes[j]:
        share = 1 / work.sizes[j]
        for d in range(centers.shape[1]):
            centers[j, d] = work.anchors[j, d] + work.sums[j, d] * share


@vectorised
def move_to_means(work: Workspace, centers: Floats) -> None:
    """Anchor the statistics at these centres, from which the costs were measured, and move to the means."""
    columns, block, sums = work.columns, work.block, work.sums
    p, n = columns.shape
    for j in range(len(centers)):
        work.sizes[j] = work.squares[j] = 0
        for d in range(p):
            work.anchors[j, d], sums[j, d] = centers[j, d], 0.0
    for first in range(0, n, BLOCK):
        rows = min(BLOCK, n - first)
        for i in range(0, rows, WIDTH):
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
            work.squares[j] += summed(squares)
            for d in range(0, p, 2):  # two columns at a time share the load of the members
                e = min(d + 1, p - 1)
                one = other = filled(0.0)
                for i in range(0, rows, WIDTH):
                    member = load(block, p * BLOCK + i, WIDTH)
                    one += member * (load(block, d * BLOCK + i, WIDTH) - centers[j, d])
                    other += member * (load(block, e * BLOCK + i, WIDTH) - centers[j, e])
                sums[j, d] += summed(one)
                sums[j, e] += summed(other) if e > d else 0.0
    for j in range(len(centers)):
        work.turnover[j] = work.squares[j]
        _place_at_mean(work, centers, j)


@inlined
def relabel(work: Workspace, centers: Floats, row: int, label: int) -> None:
    """Give one row another label. The centres must be the means, and stay so."""
    for sign in range(-1, 2, 2):  # it leaves, and then it joins
        j = work.labels[row] if sign < 0 else label
        if j >= 0:
            square = 0.0
            for d in range(len(work.columns)):
                offset = work.columns[d, row] - work.anchors[j, d]
                work.sums[j, d] += sign * offset
                square += offset * offset
            work.sizes[j] += sign
            work.squares[j] += sign * square
            work.turnover[j] += square
            _place_at_mean(work, centers, j)
    work.labels[row] = label


@inlined
def within_squares(work: Workspace) -> float:
    """The clusters' total sum of squares about their means, or infinity if cancellation has spoilt it."""
    total = 0.0
    for j in range(len(work.sizes)):
        within, share = work.squares[j], 1 / max(work.sizes[j], 1)
        for d in range(len(work.columns)):
            within -= work.sums[j, d] * (work.sums[j, d] * share)
        total += within if work.turnover[j] / _MAX_TURNOVER <= within else np.inf
    return total
