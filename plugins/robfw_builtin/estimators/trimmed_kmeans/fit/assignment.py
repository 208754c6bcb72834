"""The assignment step: each row goes to its nearest centre, and all but the h nearest rows are trimmed.

Distances come from differences, since expanded squares lose the clean rows beside 1e100. The loops take
`WIDTH` rows at a time, in the vector type `Lanes`.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics import lanes
from robfw_builtin.numerics.arrays import aligned
from robfw_builtin.numerics.compiled import allocating, helper, inlined
from robfw_builtin.numerics.lanes import WIDTH, Lanes, filled, if_label, if_less, load, store, summed
from robfw_builtin.numerics.selection import trim

BLOCK = 8 * WIDTH  # rows that stay in the first-level cache
_AHEAD = 4 * WIDTH  # rows to prefetch, which hides the memory's latency


class Workspace(NamedTuple):
    """The problem, and the assignment of its rows to the centres that were last tried."""

    columns: Floats  # (p, n) with equal rows next to each other
    kept: int  # h
    repeats: Floats  # (n,) for the first of a run of equal rows, how many follow it; otherwise 0
    costs: Floats  # (n,)
    labels: Ints  # (n,)
    block: Floats  # ((p + 1) * BLOCK,) the rows in hand, by column
    cutoff: Ints  # (2,) first guesses for the next trimming: by cost, and by the price of an exchange
    candidates: Ints  # (n + WIDTH,) scratch for `hartigan`
    # The clusters' statistics, about anchors, since raw sums lose the clean rows beside 1e100:
    sizes: Ints  # (k,)
    anchors: Floats  # (k, p)
    sums: Floats  # (k, p) of offsets from the anchors
    squares: Floats  # (k,) of those offsets
    turnover: Floats  # (k,) all squares that were added or taken away, which bounds the rounding


@allocating
def make_workspace(columns: Floats, k: int, kept: int) -> Workspace:
    p, n = columns.shape
    repeats, head = aligned(n), 0
    for i in range(1, n):
        d = 0
        while d < p and columns[d, i] == columns[d, head]:
            d += 1
        if d == p:
            repeats[head] += 1
        else:
            head = i
    costs, labels, block = aligned(n), aligned(n).view(np.int64), aligned((p + 1) * BLOCK)
    cutoff, candidates = np.empty(2, np.int64), np.empty(n + WIDTH, np.int64)
    cutoff[0] = cutoff[1] = -1
    statistics = np.empty(k, np.int64), np.empty((k, p)), np.empty((k, p)), np.empty(k), np.empty(k)
    return Workspace(columns, kept, repeats, costs, labels, block, cutoff, candidates, *statistics)


@inlined
def take_rows(work: Workspace, first: int) -> None:
    """Put one lane's width of rows at the head of the block."""
    p, n = work.columns.shape
    for d in range(p):
        lanes.prefetch(work.columns, d * n + first + _AHEAD)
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


@helper
def place(centers: Floats, j: int, columns: Floats, row: int) -> None:
    for d in range(len(columns)):
        centers[j, d] = columns[d, row]
