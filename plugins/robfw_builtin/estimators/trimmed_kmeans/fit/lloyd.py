"""Concentration steps: Lloyd's algorithm with trimming (García-Escudero, Gordaliza and Matrán 2003).

1. Assign each row to its nearest centre, and keep the h nearest rows. Phi increases, so it plays no part.
2. Move each centre m_j to the Phi-mean of its kept rows A_j.

Neither raises the total. Where the penalty is not the square, which kernels pass as None, we only step
towards the Phi-mean until the clusters have settled. A centre that has no rows moves to the costliest one.
"""

from typing import Any

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, assign, place
from robfw_builtin.estimators.trimmed_kmeans.fit.means import move_to_means
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty, phi_mean, total_penalty
from robfw_builtin.numerics.compiled import helper, inlined

PROGRESS = 1 - 1e-13  # a step that leaves more of the total has gained only rounding
BETTER = 1 - 1e-12  # a solution beats another below this share of its total, which is more than such a step
# These are NumPy scalars, since Numba compiles a helper anew for each plain constant passed to it.
MAX_STEPS = np.int64(1000)  # of any descent: a safeguard, since tens are usual
ONE_STEP = np.int64(1)  # towards a Phi-mean, whose rows will change anyway
FALSE: Any = np.False_


@inlined
def is_same(total: float, other: float) -> bool:
    return other * BETTER <= total <= other / BETTER


@helper
def assign_and_total(work: Workspace, penalty: CompiledPenalty | None, centers: Floats) -> float:
    """Step 1."""
    total = assign(work, centers)
    return total if penalty is None else total_penalty(penalty, work.costs, work.labels)


@helper
def update_centers(
    work: Workspace, penalty: CompiledPenalty | None, centers: Floats, steps: np.int64
) -> bool:
    """Step 2, with up to `steps` towards each Phi-mean. Says whether all the centres got there."""
    columns, costs, labels, arrived = work.columns, work.costs, work.labels, True
    if penalty is None:
        move_to_means(work, centers)
    else:
        for j in range(len(centers)):
            size, members = np.uint64(0), penalty.members
            for d in range(len(columns)):
                size = np.uint64(0)
                for i in range(len(labels)):  # with no branch, which would be mispredicted half the time
                    members[d, size] = columns[d, i]
                    size += np.uint64(labels[i] == j)
            work.sizes[j] = size
            if size:
                arrived &= phi_mean(penalty, work.sizes[j], centers[j], steps)
    for j in range(len(centers)):
        if work.sizes[j] == 0:
            worst, most = 0, -1.0
            for i in range(len(costs)):
                if labels[i] >= 0 and costs[i] > most:
                    worst, most = i, costs[i]
            place(centers, j, columns, worst)
            costs[worst] = 0.0
    return arrived


@helper
def concentrate(work: Workspace, penalty: CompiledPenalty | None, centers: Floats, steps: np.int64) -> float:
    """Up to `steps` concentration steps, in place. Returns the centres' total, with the rows assigned."""
    total = np.inf
    for step in range(steps + 1):
        before, total = total, assign_and_total(work, penalty, centers)
        if step == steps or not total < before * PROGRESS:
            break
        update_centers(work, penalty, centers, ONE_STEP)
    return total
