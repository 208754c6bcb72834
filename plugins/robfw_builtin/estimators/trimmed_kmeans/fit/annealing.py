"""The simulated annealing that Section 5 of García-Escudero, Gordaliza and Matrán (1999) sketches.

The rows start in k random clusters and a trimmed group, and move one at a time by Metropolis's rule. The
energy is the kept rows' total penalty, plus gamma for each trimmed row. The paper adjusts gamma by hand.
Here each sweep sets it to the penalty at the radius that keeps the right number of rows, which is the
Lagrange multiplier of Remark 3.1. The centres follow their groups once a sweep, and not after each row.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.fit import assignment, lloyd
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, squared_distance
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty, unit_for
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import allocating, helper, kernel

# Temperatures are in units of the kept rows' mean penalty, which falls as the clusters form.
_HOT = 1.0  # at which the clusters are still merged
_COLD = 0.02  # at which hardly a row moves
_SWEEPS = 100  # of geometric cooling between them, each by at most 4%
_BURN_IN = 4  # sweeps for each centre before the first update, so that most rows are offered every group


@helper
def _penalise(penalty: CompiledPenalty | None, squares: Floats, squared_radius: float) -> None:
    """Turn squared distances into penalties, in place."""
    if penalty is not None:
        for i in range(len(squares)):
            squares[i] = math.sqrt(squares[i])
        call(penalty.value, squares, squares, len(squares), unit_for(penalty, math.sqrt(squared_radius)))


@allocating
def _sweep(
    work: Workspace,
    penalty: CompiledPenalty | None,
    groups: Ints,
    centers: Floats,
    relative_temperature: float,
    rng: np.random.Generator,
) -> None:
    """Offer each row another group. The centres stay where they are until all have had their turn."""
    k, n = len(centers), len(groups)
    assignment.assign(work, centers)
    squared_radius = 0.0
    for i in range(n):
        squared_radius = max(squared_radius, work.costs[i] if work.labels[i] >= 0 else 0.0)

    # A row's energy at its nearest centre, in its own group, and in the one on offer.
    energies, offers = np.empty((3, n)), np.empty(n, np.int64)
    choices = k + (work.kept < n)
    for i in range(n):
        own = groups[i] if groups[i] >= 0 else k
        offer = (own + 1 + int(rng.random() * (choices - 1))) % choices
        offers[i] = offer if offer < k else -1
        energies[0, i] = work.costs[i] if work.labels[i] >= 0 else 0.0
        energies[1, i] = squared_distance(work.columns, i, centers, own) if own < k else squared_radius
        energies[2, i] = squared_distance(work.columns, i, centers, offer) if offer < k else squared_radius
    for kind in range(3):
        _penalise(penalty, energies[kind], squared_radius)

    temperature = 0.0
    for i in range(n):
        temperature += relative_temperature * energies[0, i] / work.kept
    for i in range(n):
        if energies[2, i] - energies[1, i] < -temperature * math.log(1 - rng.random()):
            groups[i] = offers[i]


@kernel
def anneal(
    columns: Floats, penalty: CompiledPenalty | None, kept: int, ends: Floats, rng: np.random.Generator
) -> None:
    """Fill `ends`, (runs, k, p), with the centres that each run cools down to."""
    k, n = ends.shape[1], columns.shape[1]
    work, groups = assignment.make_workspace(columns, k, kept), np.empty(n, np.int64)
    for run in range(len(ends)):
        centers = ends[run]
        for i in range(n):
            groups[i] = int(rng.random() * k) if rng.random() * n < kept else -1
        for j in range(k):
            assignment.place(centers, j, columns, int(rng.random() * n))
        # A hot start merges the clusters and splits them the same way every time, which misses far groups.
        # So most runs start cooler, and half of them gather their first groups around those random rows.
        hot, starts_at_rows = _HOT * (_COLD / _HOT) ** rng.random(), rng.random() < 0.5
        for sweep in range(_SWEEPS):
            if sweep or not starts_at_rows:
                copy_into(work.labels, groups)
                lloyd.update_centers(work, penalty, centers, lloyd.ONE_STEP)
            for _ in range(1 if sweep else _BURN_IN * k):
                _sweep(work, penalty, groups, centers, hot * (_COLD / hot) ** (sweep / _SWEEPS), rng)
