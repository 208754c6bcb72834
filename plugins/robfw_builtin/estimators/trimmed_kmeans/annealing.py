"""The simulated annealing that Section 5 of García-Escudero, Gordaliza and Matrán (1999) sketches.

The rows are dealt into k clusters and a trimmed group, and move one at a time by Metropolis's rule. The
energy is the kept rows' total penalty, plus gamma for each trimmed row. The paper adjusts gamma by hand.
Here each sweep sets it to the penalty at the radius that keeps the right number of rows, which is the
Lagrange multiplier of Remark 3.1.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.assignment import (
    Workspace,
    assign,
    make_workspace,
    squared_distance,
)
from robfw_builtin.estimators.trimmed_kmeans.concentration import fill_empty, place
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised, unit_for
from robfw_builtin.estimators.trimmed_kmeans.means import move_to_means
from robfw_builtin.estimators.trimmed_kmeans.penalised import ROUGH, move_to_locations
from robfw_builtin.numerics.callback import call
from robfw_builtin.numerics.compiled import allocating, helper, kernel

# Temperatures are in units of the kept rows' mean penalty, which falls as the clusters form.
_HOT, _COLD = 1.0, 0.02
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over the unit interval, however many are taken


@helper
def _penalise(penalty: Penalised | None, squares: Floats, squared_radius: float) -> None:
    """Turn squared distances into penalties, in place."""
    if penalty is not None:
        for i in range(len(squares)):
            squares[i] = math.sqrt(squares[i])
        call(penalty.value, squares, squares, len(squares), unit_for(penalty, math.sqrt(squared_radius)))


@helper
def _follow(work: Workspace, penalty: Penalised | None, groups: Ints, centers: Floats) -> None:
    for i in range(len(groups)):
        work.labels[i] = groups[i]
    if penalty is None:
        move_to_means(work, centers)
    else:
        move_to_locations(work, penalty, centers, ROUGH)
    fill_empty(work, centers)


@allocating
def _sweep(
    work: Workspace,
    penalty: Penalised | None,
    groups: Ints,
    centers: Floats,
    heat: float,
    rng: np.random.Generator,
) -> None:
    """Offer each row another group. The centres stay where they are until all have had their turn."""
    k, n = len(centers), len(groups)
    assign(work, centers)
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
        temperature += heat * energies[0, i] / work.kept
    for i in range(n):
        if energies[2, i] - energies[1, i] < -temperature * math.log(1 - rng.random()):
            groups[i] = offers[i]


@kernel
def anneal(
    columns: Floats, penalty: Penalised | None, ends: Floats, kept: int, sweeps: int, rng: np.random.Generator
) -> None:
    """Fill `ends`, (runs, k, p), with the centres that each run cools down to. `columns` is (p, n)."""
    k, n = ends.shape[1], columns.shape[1]
    work, groups = make_workspace(columns, k, kept), np.empty(n, np.int64)
    for run in range(len(ends)):
        centers = ends[run]
        for i in range(n):
            groups[i] = int(rng.random() * k) if rng.random() * n < kept else -1
            work.costs[i] = 0.0
        for j in range(k):
            place(centers, j, columns, int(rng.random() * n))
        # A hot start merges the clusters and splits them the same way every time, so most start cooler.
        hot = _HOT * (_COLD / _HOT) ** (run * _GOLDEN % 1)
        for sweep in range(sweeps):
            if sweep or run % 2 == 0:  # the other runs gather their first groups around random rows
                _follow(work, penalty, groups, centers)
            for _ in range(1 if sweep else 4 * k):
                _sweep(work, penalty, groups, centers, hot * (_COLD / hot) ** (sweep / sweeps), rng)
