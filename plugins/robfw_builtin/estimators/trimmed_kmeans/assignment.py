"""Assigning rows to their nearest centres, and trimming them.

The data are held by column, (p, n), so that every inner loop runs over contiguous rows. Distances come from
differences: expanded squares lose the clean rows beside 1e100.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import allocating, helper, inlined
from robfw_builtin.numerics.lanes import (
    WIDTH,
    Lanes,
    aligned,
    filled,
    if_label,
    if_less,
    load,
    prefetch,
    store,
    summed,
)
from robfw_builtin.numerics.selection import trim

BLOCK = 8 * WIDTH  # rows that stay in the first-level cache
_AHEAD = 4 * WIDTH


class Workspace(NamedTuple):
    """The problem, and the assignment of its rows to the centres that were last tried."""

    columns: Floats  # (p, n)
    kept: int
    repeats: Floats  # (n,) for the first of a run of equal rows, how many follow it; otherwise 0
    costs: Floats  # (n,) squared distance to the nearest centre
    labels: Ints  # (n,) that centre, or -1 if trimmed
    sizes: Ints  # (k,)
    block: Floats  # ((p + 1) * BLOCK,) the rows in hand, by column
    cutoff: Ints  # (2,) where the last trimming fell: by cost, and by the price of an exchange
    nominees: Ints  # (n + WIDTH,) scratch for exchanges
    # The clusters' sums, as they were when their means were last taken:
    counted: Ints  # (n,) the labels
    anchors: Floats  # (k, p)
    sums: Floats  # (k, p) of offsets from the anchors
    squares: Floats  # (2, k) the sum of squared offsets, and of all that have ever been part of it


@allocating
def make_workspace(columns: Floats, k: int, kept: int) -> Workspace:
    p, n = columns.shape
    labels, sizes, cutoff = aligned(n).view(np.int64), np.empty(k, np.int64), np.empty(2, np.int64)
    cutoff[0] = cutoff[1] = -1
    counted, squares = aligned(n).view(np.int64), np.empty((2, k))
    squares[1, 0] = np.inf
    repeats, head = aligned(n), 0
    for i in range(1, n):
        d = 0
        while d < p and columns[d, i] == columns[d, head]:
            d += 1
        if d == p:
            repeats[head] += 1
        else:
            head = i
    return Workspace(
        columns,
        kept,
        repeats,
        aligned(n),
        labels,
        sizes,
        aligned((p + 1) * BLOCK),
        cutoff,
        np.empty(n + WIDTH, np.int64),
        counted,
        np.empty((k, p)),
        np.empty((k, p)),
        squares,
    )


@inlined
def take_rows(work: Workspace, first: int) -> None:
    """Put one lane's width of rows at the head of the block."""
    p, n = work.columns.shape
    for d in range(p):
        prefetch(work.columns, d * n + first + _AHEAD)
        store(work.block, d * WIDTH, WIDTH, load(work.columns, d * n + first, n - first))


@inlined
def squared_distances(work: Workspace, centers: Floats, j: int) -> Lanes:
    """From those rows to one centre."""
    cost = filled(0.0)
    for d in range(centers.shape[1]):
        offset = load(work.block, d * WIDTH, WIDTH) - centers[j, d]
        cost += offset * offset
    return cost


@inlined
def nearest(work: Workspace, centers: Floats) -> None:
    """Each row's nearest centre, and its squared distance. A tie goes to the lower index."""
    n = len(work.costs)
    for first in range(0, n, WIDTH):
        take_rows(work, first)
        least, labels = filled(np.inf), filled(0)
        for j in range(len(centers)):
            cost = squared_distances(work, centers, j)
            least, labels = if_less(cost, least, cost, least), if_less(cost, least, j, labels)
        store(work.costs, first, n - first, least)
        store(work.labels, first, n - first, labels)


@helper
def assign(work: Workspace, centers: Floats) -> float:
    """Assign and trim the rows, and return the kept rows' total cost."""
    nearest(work, centers)
    work.cutoff[0] = trim(work.costs, work.labels, work.kept, work.cutoff[0])
    n, total = len(work.costs), filled(0.0)
    for first in range(0, n, WIDTH):
        costs = load(work.costs, first, n - first)
        total += costs - if_label(load(work.labels, first, n - first), -1, costs)
    return float(summed(total))


@inlined
def squared_distance(columns: Floats, row: int, centers: Floats, j: int) -> float:
    total = 0.0
    for d in range(len(columns)):
        total += (columns[d, row] - centers[j, d]) ** 2
    return total
