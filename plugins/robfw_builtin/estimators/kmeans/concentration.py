"""Local descent for trimmed k-means with the squared penalty.

The data are held by column, (p, n), so that every inner loop runs over contiguous rows. Distances come
from differences and means from offsets: expanded squares and raw sums lose the clean rows beside 1e100.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.compiled import helper, reduction
from robfw_builtin.estimators.selection import trim

_BLOCK = 512  # rows whose partial distances stay in the first-level cache
PROGRESS = 1 - 1e-13  # a smaller gain is rounding


class Workspace(NamedTuple):
    """The problem, and the assignment of its rows to the centres that were last tried."""

    columns: Floats  # (p, n)
    kept: int
    costs: Floats  # (n,) squared distance to the nearest centre
    labels: Ints  # (n,) that centre, or -1 if trimmed
    sizes: Ints  # (k,)
    partial: Floats  # (_BLOCK,)
    cutoff: Ints  # (1,) where the last trimming fell


@helper
def make_workspace(columns: Floats, k: int, kept: int) -> Workspace:
    n = columns.shape[1]
    labels, sizes, cutoff = np.empty(n, np.int64), np.empty(k, np.int64), np.empty(1, np.int64)
    cutoff[0] = -1
    return Workspace(columns, kept, np.empty(n), labels, sizes, np.empty(_BLOCK), cutoff)


@reduction
def nearest(columns: Floats, centers: Floats, costs: Floats, labels: Ints, partial: Floats) -> None:
    """Each row's nearest centre, and its squared distance. A tie goes to the lower index."""
    p, n = columns.shape
    last = np.uint64(p - 1)
    for start in range(0, n, _BLOCK):
        # Unsigned indices need no test for wrapping around, which would stop vectorisation.
        first, size = np.uint64(start), np.uint64(min(_BLOCK, n - start))
        for i in range(size):
            costs[first + i] = np.inf
        for j in range(len(centers)):
            center = centers[j, 0]
            for i in range(size):
                partial[i] = (columns[0, first + i] - center) ** 2 if p > 1 else 0.0
            for d in range(1, p - 1):
                center = centers[j, d]
                for i in range(size):
                    partial[i] += (columns[d, first + i] - center) ** 2
            center = centers[j, last]
            for i in range(size):
                cost, best = partial[i] + (columns[last, first + i] - center) ** 2, costs[first + i]
                labels[first + i] = j if cost < best else labels[first + i]
                costs[first + i] = cost if cost < best else best


@reduction
def _kept_cost(costs: Floats, labels: Ints) -> float:
    total = 0.0
    for i in range(len(costs)):
        cost = costs[i]
        total += cost if labels[i] >= 0 else 0.0
    return total


@helper
def assign(work: Workspace, centers: Floats) -> float:
    """Assign and trim the rows, and return the kept rows' total cost."""
    nearest(work.columns, centers, work.costs, work.labels, work.partial)
    work.cutoff[0] = trim(work.costs, work.labels, work.kept, work.cutoff[0])
    return _kept_cost(work.costs, work.labels)


@reduction
def move_to_means(columns: Floats, labels: Ints, centers: Floats, sizes: Ints) -> None:
    p, n = columns.shape
    for j in range(len(centers)):
        size = 0
        for i in range(n):
            size += labels[i] == j
        sizes[j] = size
        for d in range(p if size else 0):
            center, total = centers[j, d], 0.0
            for i in range(n):
                offset = columns[d, i] - center
                total += offset if labels[i] == j else 0.0
            centers[j, d] = center + total / size


@helper
def place(centers: Floats, j: int, columns: Floats, row: int) -> None:
    for d in range(len(columns)):
        centers[j, d] = columns[d, row]


@helper
def copy_centers(target: Floats, source: Floats) -> None:
    for j in range(source.shape[0]):
        for d in range(source.shape[1]):
            target[j, d] = source[j, d]


@helper
def fill_empty(work: Workspace, centers: Floats) -> None:
    """Move a centre that has no rows to the costliest kept row."""
    costs, labels = work.costs, work.labels
    for j in range(len(centers)):
        if work.sizes[j] == 0:
            worst, most = 0, -1.0
            for i in range(len(costs)):
                if labels[i] >= 0 and costs[i] > most:
                    worst, most = i, costs[i]
            place(centers, j, work.columns, worst)
            costs[worst] = 0.0


@helper
def concentrate(work: Workspace, centers: Floats, steps: np.int64) -> float:
    """Up to `steps` concentration steps, in place. Returns the centres' total cost."""
    total = np.inf
    for step in range(steps + 1):
        before, total = total, assign(work, centers)
        if step == steps or not total < before * PROGRESS:
            break
        move_to_means(work.columns, work.labels, centers, work.sizes)
        fill_empty(work, centers)
    return total


@helper
def squared_distance(columns: Floats, row: int, centers: Floats, j: int) -> float:
    total = 0.0
    for d in range(len(columns)):
        total += (columns[d, row] - centers[j, d]) ** 2
    return total


@helper
def _best_exchange(work: Workspace, centers: Floats) -> tuple[int, int, int]:
    """The row to leave its cluster, the row to join one, and which. The first is -1 if nothing gains.

    A concentration step ignores that a mean moves with its rows. Counting that, as Hartigan does, a row
    that leaves a cluster of m saves m/(m-1) times its cost, and one that joins pays m/(m+1) times.
    """
    columns, costs, labels, sizes = work.columns, work.costs, work.labels, work.sizes
    k, n = len(centers), len(costs)
    best, gain = (-1, -1, -1), 0.0

    # Only rows near the trimming radius can gain by trading places.
    leavers, joiners = np.empty(k, np.int64), np.empty(k, np.int64)
    savings, prices = np.empty(k), np.empty(k)
    for j in range(k):
        leavers[j], joiners[j], savings[j], prices[j] = -1, -1, -1.0, np.inf
    for i in range(n):
        own = labels[i]
        saving = costs[i] * sizes[own] / (sizes[own] - 1) if own >= 0 and sizes[own] > 1 else -1.0
        if own >= 0 and saving > savings[own]:
            leavers[own], savings[own] = i, saving
        for j in range(k):
            if j != own:
                price = squared_distance(columns, i, centers, j) * (sizes[j] / (sizes[j] + 1))
                if own < 0 and price < prices[j]:
                    joiners[j], prices[j] = i, price
                if saving * PROGRESS - price > gain:
                    best, gain = (i, i, j), saving - price

    for j in range(k):
        joiner = joiners[j]
        if joiner < 0:
            continue
        for own in range(k):
            if own != j and savings[own] * PROGRESS - prices[j] > gain:
                best, gain = (leavers[own], joiner, j), savings[own] - prices[j]
        cost = squared_distance(columns, joiner, centers, j)
        for i in range(n):
            if labels[i] == j:
                apart = 0.0
                for d in range(len(columns)):
                    apart += (columns[d, i] - columns[d, joiner]) ** 2
                if (costs[i] + apart / sizes[j]) * PROGRESS - cost > gain:
                    best, gain = (i, joiner, j), costs[i] + apart / sizes[j] - cost
    return best


@helper
def descend(work: Workspace, centers: Floats, steps: np.int64) -> float:
    """Concentrate, and exchange single rows, until neither gains. Returns the centres' total cost."""
    total = concentrate(work, centers, steps)
    trial = np.empty(centers.shape)
    for _ in range(steps):
        copy_centers(trial, centers)
        move_to_means(work.columns, work.labels, trial, work.sizes)
        leaver, joiner, cluster = _best_exchange(work, trial)
        if leaver < 0:
            break
        work.labels[leaver] = -1
        work.labels[joiner] = cluster
        move_to_means(work.columns, work.labels, trial, work.sizes)
        after = concentrate(work, trial, steps)
        if not after < total * PROGRESS:
            break
        total = after
        copy_centers(centers, trial)
    return total
