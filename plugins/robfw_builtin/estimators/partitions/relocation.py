"""Basin hopping among partitions. A hop adds clusters, dissolves as many old ones, and climbs.

A new cluster is a random row's neighbourhood, or is borrowed from another good partition.
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.partitions.clusters import evaluate
from robfw_builtin.estimators.partitions.gains import measure
from robfw_builtin.estimators.partitions.steps import (
    NOISE_PLACES,
    SAME,
    Workspace,
    ascend,
    assign,
    copy_labels,
    dissolve,
    overlap,
)
from robfw_builtin.numerics.compiled import helper, kernel
from robfw_builtin.numerics.selection import trim

# Temperatures are in log-likelihood.
_FIRST_TEMPERATURE, _COOLING_SWEEPS = 2.5, 10  # a first partition is annealed from this to 0
_GROWING_TEMPERATURE = 1.5  # at which a new cluster gathers its rows
_HOPPING_TEMPERATURE = 3.0  # at which a worse partition is gone on from
# The chances that a hop adds yet another cluster, seeks out a row that fits badly, puts that row on its own,
# borrows any one cluster, or leaves one cluster empty.
_ANOTHER, _AT_MISFIT, _LONE, _BORROWED, _FEWER = 0.2, 0.6, 0.1, 0.2, 0.05
_FEWER_AT_FIRST = 0.3  # the chance that a start may have fewer clusters, which the optimum sometimes has
_MOST_OVERLAP = 12.0  # about the most by which overlap makes up for a lower worth
_LARGEST_SHARE = 1.5  # of a new cluster, over the mean size
_SIZE_SKEW = 0.35  # towards large ones, which shrink more readily than small ones grow


@helper
def _draw_size(kept: int, k: int, rng: np.random.Generator) -> int:
    return min(max(int((_LARGEST_SHARE * kept / k) ** (rng.random() ** _SIZE_SKEW)), 1), kept)


@helper
def _plant(work: Workspace, labels: Ints, label: int, seed: int, size: int) -> None:
    """Give a label to so many of the rows that are nearest to the seed."""
    n = len(work.rows)
    distances, near = work.costs[:n], work.spare[:n]
    for i in range(n):
        distances[i], near[i] = 0.0, label
    for d in range(len(work.columns)):
        origin = work.columns[d, seed]
        for i in range(n):
            distances[i] += (work.columns[d, i] - origin) * (work.columns[d, i] - origin)
    trim(distances, near, size, -1)
    for i in range(n):
        labels[i] = max(labels[i], near[i])


@helper
def _draw_seed(misfits: Floats, rng: np.random.Generator) -> int:
    """Any row, or the worst fitted among a random number of them."""
    n, seed = len(misfits), -1
    for _ in range(int(math.exp(rng.random() * math.log(2 * n))) if rng.random() < _AT_MISFIT else 1):
        row = int(rng.random() * n)
        seed = row if seed < 0 or misfits[row] > misfits[seed] else seed
    return seed


@helper
def _borrow(labels: Ints, own: Ints, donor: Ints, j: int, label: int) -> bool:
    """Give a label to the rows of the donor's cluster j. False if they are a cluster in `own` already."""
    match, is_new = -1, False
    for i in range(len(donor)):
        match = own[i] if donor[i] == j else match
    for i in range(len(donor)):
        is_new |= (donor[i] == j) != (own[i] == match)
    for i in range(len(donor) if is_new else 0):
        labels[i] = label if donor[i] == j else labels[i]
    return is_new


@helper
def _settle(
    work: Workspace, labels: Ints, count: int, k: int, sweeps: int, rival: float, rng: np.random.Generator
) -> float:
    """From `count` clusters, of which those after the k-th are new, to a local maximum with at most k."""
    temperature = _FIRST_TEMPERATURE if sweeps > 1 else _GROWING_TEMPERATURE
    for sweep in range(sweeps + 1):
        evaluate(work.clusters, work.rows, labels, count)
        measure(work.clusters, work.gains, work.columns, labels, count)
        if sweep < sweeps:
            assign(work, labels, count, temperature * (1 - sweep / sweeps), int(rng.random() * NOISE_PLACES))
    is_fewer = rival > -np.inf and k > 1 and rng.random() < _FEWER
    dissolve(work, labels, count, k - is_fewer, k, rng)
    return ascend(work, labels, k, rival)


@helper
def _begin(work: Workspace, labels: Ints, k: int, rng: np.random.Generator) -> float:
    """From the clusters that the labels give, or else from random ones, to a local maximum."""
    n, given = len(work.rows), 0
    for i in range(n):
        given = max(given, labels[i] + 1)
    count = given or (k if rng.random() > _FEWER_AT_FIRST else 1 + int(rng.random() * k))
    for j in range(given, count):
        _plant(work, labels, j, int(rng.random() * n), _draw_size(work.kept, count, rng))
    return _settle(work, labels, max(count, k), k, 0 if given else _COOLING_SWEEPS, -np.inf, rng)


@helper
def _find_misfits(work: Workspace, labels: Ints, k: int, misfits: Floats) -> None:
    evaluate(work.clusters, work.rows, labels, k)
    measure(work.clusters, work.gains, work.columns, labels, k)
    assign(work, work.spare, k, 0.0, 0)
    for i in range(len(misfits)):
        misfits[i] = work.costs[i]


@kernel
def hop(
    work: Workspace,
    k: int,
    best: Ints,
    top: float,
    donor: Ints,
    patience: int,
    rng: np.random.Generator,
) -> float:
    """Improve `best`, whose value is `top`, until so many hops in a row have failed to. Returns its value.

    With a value of -inf it need be no partition yet. New clusters come from `donor`, unless that is empty.
    """
    n, labels, current = len(work.rows), np.empty(len(best), np.int64), np.empty(len(best), np.int64)
    misfits, are_known = np.empty(n), False
    if top == -np.inf:
        top = _begin(work, best, k, rng) + overlap(work, best, k)
    shared = overlap(work, best, k)  # the part of `value` that is not the partition's worth
    copy_labels(current, best)
    value, failures = top, 0
    while failures < patience:
        failures, count = failures + 1, k
        if not are_known and not len(donor):
            _find_misfits(work, current, k, misfits)
            are_known = True
        copy_labels(labels, current)
        is_lone = rng.random() < _LONE
        for j in range(k):
            if len(donor):
                count += rng.random() < _BORROWED and _borrow(labels, current, donor, j, count)
            elif j == 0 or (count == k + j and rng.random() < _ANOTHER):
                size = 1 if is_lone else _draw_size(work.kept, k, rng)
                _plant(work, labels, count, _draw_seed(misfits, rng), size)
                count += 1
        if count == k:
            continue
        reached = _settle(work, labels, count, k, 0 if len(donor) or is_lone else 1, value - shared, rng)
        own = overlap(work, labels, k) if reached > value - shared - _MOST_OVERLAP else 0.0
        reached += own
        if reached > top + SAME:
            top, failures = reached, 0
            copy_labels(best, labels)
        bar = min(value, top + _HOPPING_TEMPERATURE * math.log(1 - rng.random()))
        if reached > bar and abs(reached - value) > SAME:
            value, shared, are_known = reached, own, False
            copy_labels(current, labels)
    return top
