"""Local descent for trimmed k-means with any penalty.

The penalty increases with the distance, so rows are assigned and trimmed as they are under the square.
Only the centres and the total differ.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign, squared_distance
from robfw_builtin.estimators.trimmed_kmeans.concentration import PROGRESS, copy_centers, fill_empty
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised, locate, unit_for
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import allocating, helper, reduction

# Steps towards each Phi-mean: while the clusters are rough, as they settle, and at the end.
ROUGH, _FINE, _EXACT = np.int64(1), np.int64(3), np.int64(2000)
_EXCHANGES = 2  # of each kind, in a large sample


@reduction
def total_penalty(work: Workspace, penalty: Penalised) -> float:
    """Of the rows as they are assigned. For a pure power it is the root of the sum, which stays in range."""
    costs, labels, distances, out = work.costs, work.labels, penalty.distances, penalty.out
    for i in range(len(costs)):
        distance = math.sqrt(costs[i])
        distances[i] = distance if labels[i] >= 0 else 0.0
    bits, most = distances.view(np.int64), 0
    for i in range(len(bits)):
        most = max(most, bits[i])
    farthest = float(np.int64(most).view(np.float64))
    call(penalty.value, distances, out, len(costs), unit_for(penalty, farthest))
    total = 0.0
    for i in range(len(out)):
        total += out[i]
    return farthest * total ** (1 / penalty.degree) if penalty.degree > 0 else min(total, 1e308)


@helper
def move_to_locations(work: Workspace, penalty: Penalised, centers: Floats, steps: np.int64) -> bool:
    """Move each centre towards its rows' Phi-mean, and say whether all got there."""
    columns, labels, members = work.columns, work.labels, penalty.members
    arrived = True
    for j in range(len(centers)):
        size = np.uint64(0)
        for d in range(len(columns)):
            size = np.uint64(0)
            for i in range(len(labels)):  # with no branch, which would be mispredicted half the time
                members[d, size] = columns[d, i]
                size += np.uint64(labels[i] == j)
        work.sizes[j] = size
        if size:
            arrived &= locate(penalty, work.sizes[j], centers[j], steps)
    return arrived


@helper
def concentrate_penalised(work: Workspace, penalty: Penalised, centers: Floats, steps: np.int64) -> float:
    """Up to `steps` concentration steps, in place. Returns the centres' total."""
    total = np.inf
    for step in range(steps + 1):
        assign(work, centers)
        before, total = total, total_penalty(work, penalty)
        if step == steps or not total < before * PROGRESS:
            break
        move_to_locations(work, penalty, centers, ROUGH if step < 8 else _FINE)
        fill_empty(work, centers)
    return total


@helper
def _take_least(keys: Floats) -> int:
    """The row with the least finite key, which is then struck out, or -1."""
    best = 0
    for i in range(len(keys)):
        if keys[i] < keys[best]:
            best = i
    found, keys[best] = keys[best] < np.inf, np.inf
    return best if found else -1


@allocating
def _exchanges(work: Workspace, centers: Floats, count: int) -> np.ndarray:
    """Rows of (leaver, joiner, cluster): the nearest calls between two clusters, and at the radius."""
    labels, n = work.labels, len(work.labels)
    keys, others = np.empty((3, n)), np.empty(n, np.int64)
    for i in range(n):
        rival = np.inf
        for j in range(len(centers)):
            cost = squared_distance(work.columns, i, centers, j)
            if j != labels[i] and cost < rival:
                rival, others[i] = cost, j
        kept = labels[i] >= 0
        keys[0, i] = math.sqrt(rival) - math.sqrt(work.costs[i]) if kept else np.inf
        keys[1, i], keys[2, i] = (-work.costs[i], np.inf) if kept else (np.inf, work.costs[i])
    moves = np.empty((3 * count, 3), np.int64)
    found, outermost, innermost = 0, -1, -1
    for rank in range(count):
        switcher, leaver, joiner = _take_least(keys[0]), _take_least(keys[1]), _take_least(keys[2])
        if rank == 0:
            outermost, innermost = leaver, joiner
        for out, into in ((switcher, switcher), (leaver, innermost), (outermost if rank else -1, joiner)):
            if out >= 0 and into >= 0:
                moves[found, 0], moves[found, 1], moves[found, 2] = out, into, others[into]
                found += 1
    return moves[:found]


@allocating
def descend_penalised(work: Workspace, penalty: Penalised, centers: Floats, steps: np.int64) -> float:
    """Concentrate, and exchange single rows, until neither gains. Returns the centres' total.

    No formula says what an exchange gains once the centres follow, so the likeliest few are tried.
    """
    total = concentrate_penalised(work, penalty, centers, steps)
    trial = np.empty(centers.shape)
    for _ in range(steps):
        before = total
        moves = _exchanges(work, centers, _EXCHANGES + min(3, 200 // len(work.labels)))
        for move in range(len(moves)):
            copy_centers(trial, centers)
            assign(work, trial)
            work.labels[moves[move, 0]] = -1
            work.labels[moves[move, 1]] = moves[move, 2]
            move_to_locations(work, penalty, trial, _FINE)
            assign(work, trial)
            if total_penalty(work, penalty) < total * (1 - 1e-11):
                total = concentrate_penalised(work, penalty, trial, steps)
                copy_centers(centers, trial)
                break
        if total == before:
            break
    return total


@allocating
def settle(work: Workspace, penalty: Penalised, centers: Floats, steps: np.int64) -> bool:
    """Make the centres exact for their own rows. The total cannot tell: a kept outlier may swamp it."""
    labels = np.empty(len(work.labels), np.int64)
    assign(work, centers)
    for _ in range(steps):
        for i in range(len(labels)):
            labels[i] = work.labels[i]
        arrived = move_to_locations(work, penalty, centers, _EXACT)
        assign(work, centers)
        changed = 0
        for i in range(len(labels)):
            changed += labels[i] != work.labels[i]
        if not changed:
            return arrived
    return False
