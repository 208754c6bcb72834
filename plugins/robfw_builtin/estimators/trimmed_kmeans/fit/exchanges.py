"""Exchanges of single rows for penalties other than the square, in the manner of Hartigan's method.

No formula says what an exchange gains once the centres follow. So the likeliest few are made and measured:
transfers of the rows nearest a boundary between clusters, and swaps of those nearest the trimming radius.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.fit import assignment, lloyd
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, squared_distance
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import allocating, helper

_CANDIDATES = 3  # of each kind; each costs a few passes over the rows
_TRIAL_STEPS = np.int64(3)  # towards the Phi-means, which is enough to show a gain
_GAIN = 1 - 1e-11  # of the total; less might come from those steps alone


@helper
def _pop_least(keys: Floats) -> int:
    """The row with the least finite key, which is then struck out, or -1."""
    best = 0
    for i in range(len(keys)):
        if keys[i] < keys[best]:
            best = i
    found, keys[best] = keys[best] < np.inf, np.inf
    return best if found else -1


@allocating
def _likeliest(work: Workspace, centers: Floats) -> Ints:
    """Rows of (leaver, joiner, the joiner's cluster). In a transfer, one row is both."""
    labels, n = work.labels, len(work.labels)
    margins, outer, inner, others = np.empty(n), np.empty(n), np.empty(n), np.empty(n, np.int64)
    for i in range(n):
        rival = np.inf
        for j in range(len(centers)):
            cost = squared_distance(work.columns, i, centers, j)
            if j != labels[i] and cost < rival:
                rival, others[i] = cost, j
        margins[i] = math.sqrt(rival) - math.sqrt(work.costs[i]) if labels[i] >= 0 else np.inf
        outer[i], inner[i] = (-work.costs[i], np.inf) if labels[i] >= 0 else (np.inf, work.costs[i])
    exchanges, found, outermost, innermost = np.empty((3 * _CANDIDATES, 3), np.int64), 0, -1, -1
    for rank in range(_CANDIDATES):
        mover, leaver, joiner = _pop_least(margins), _pop_least(outer), _pop_least(inner)
        if rank == 0:
            outermost, innermost = leaver, joiner
        for out, into in ((mover, mover), (leaver, innermost), (outermost if rank else -1, joiner)):
            if out >= 0 and into >= 0:
                exchanges[found, 0], exchanges[found, 1], exchanges[found, 2] = out, into, others[into]
                found += 1
    return exchanges[:found]


@allocating
def exchange_rows(work: Workspace, penalty: CompiledPenalty, centers: Floats) -> float:
    """Concentrate, and exchange single rows, until neither gains. Returns the centres' total."""
    trial = np.empty(centers.shape)
    for _ in range(lloyd.MAX_STEPS):
        total = lloyd.concentrate(work, penalty, centers, lloyd.MAX_STEPS)
        exchanges = _likeliest(work, centers)
        for index in range(len(exchanges)):
            copy_into(trial, centers)
            assignment.assign(work, trial)
            work.labels[exchanges[index, 0]] = -1
            work.labels[exchanges[index, 1]] = exchanges[index, 2]
            lloyd.update_centers(work, penalty, trial, _TRIAL_STEPS)
            if lloyd.assign_and_total(work, penalty, trial) < total * _GAIN:
                copy_into(centers, trial)
                break
        else:
            break
    return total
