"""Basin hopping among partitions, which does what TCLUST does by many random starts.

1. Perturb the best partition: add a cluster, and delete the old one that is least missed. The new one is a
   random row's neighbourhood or, in a crossover, a cluster of another good partition.
2. Make the local search in `steps`.
3. Keep the result if it is better. Stop after so many hops in a row that are not.

Wales and Doye (1997) also accept a worse result, by Metropolis's rule. That gains nothing here, where the
search is restarted, so this is the monotonic form of Leary (2000).
"""

import math

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.partitions.steps import (
    GUMBEL_OFFSETS,
    SAME,
    Workspace,
    concentrate,
    delete_clusters,
    local_search,
    refit,
)
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, kernel
from robfw_builtin.numerics.selection import trim

_FIRST_TEMPERATURE = 2.5  # a first partition is annealed from this, so that needless clusters can empty
_COOLING_SWEEPS = 10  # down to 0, at about the cost of one local search
_TEMPERATURE = 1.5  # in log-likelihood, at which a new cluster gathers rows, so that it loses its round shape
_AT_MISFIT = 0.6  # the chance that it is put on a row that fits badly, where one is likeliest to be missing
_SINGLETON = 0.1  # the chance that it is that row alone, as an optimum often has with an outlier
_FROM_DONOR = 0.2  # the chance of each of the donor's clusters, so that most crossovers take one or two
_FEWER = 0.05  # the chance that a hop leaves a cluster empty, as the optimum does if k is too large
_FEWER_AT_FIRST = 0.3  # and that a first partition has any number of clusters, for the same reason
_LARGEST_SHARE = 1.5  # of a new cluster, over the mean size: a larger one would displace two
_SIZE_SKEW = 0.35  # towards large ones, which shrink more readily than small ones grow


@helper
def _draw_size(kept: int, k: int, rng: np.random.Generator) -> int:
    return min(max(int((_LARGEST_SHARE * kept / k) ** (rng.random() ** _SIZE_SKEW)), 1), kept)


@helper
def _add_neighbourhood(work: Workspace, labels: Ints, label: int, seed: int, size: int) -> None:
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
def _add_from_donor(labels: Ints, own: Ints, donor: Ints, j: int, label: int) -> bool:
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
def _reduce(
    work: Workspace, labels: Ints, count: int, k: int, sweeps: int, target: float, rng: np.random.Generator
) -> float:
    """From `count` clusters, of which those after the k-th are new, to a local maximum with at most k.

    It begins with `sweeps` of simulated annealing, in which every row draws its cluster.
    """
    temperature = _FIRST_TEMPERATURE if sweeps > 1 else _TEMPERATURE
    for sweep in range(sweeps):
        refit(work, labels, count)
        offset = int(rng.random() * GUMBEL_OFFSETS)
        concentrate(work, labels, count, temperature * (1 - sweep / sweeps), offset)
    refit(work, labels, count)
    is_fewer = target > -np.inf and k > 1 and rng.random() < _FEWER
    delete_clusters(work, labels, count, k - is_fewer, k)
    return local_search(work, labels, k, target)


@helper
def _initialise(work: Workspace, labels: Ints, k: int, rng: np.random.Generator) -> float:
    """From the clusters that the labels give, or else from random ones, to a local maximum."""
    n, given = len(work.rows), 0
    for i in range(n):
        given = max(given, labels[i] + 1)
    count = given or (k if rng.random() > _FEWER_AT_FIRST else 1 + int(rng.random() * k))
    for j in range(given, count):
        _add_neighbourhood(work, labels, j, int(rng.random() * n), _draw_size(work.kept, count, rng))
    return _reduce(work, labels, max(given, k), k, 0 if given else _COOLING_SWEEPS, -np.inf, rng)


@helper
def _find_misfits(work: Workspace, labels: Ints, k: int, misfits: Floats) -> None:
    refit(work, labels, k)
    concentrate(work, work.spare, k, 0.0, 0)
    copy_into(misfits, work.costs[: len(misfits)])


@kernel
def hop(
    work: Workspace,
    k: int,
    best: Ints,
    value: float,
    donor: Ints,
    max_failures: int,
    rng: np.random.Generator,
) -> float:
    """Improve the labels `best` in place, and return their new value.

    With a value of -inf they need be no partition yet. New clusters come from `donor`, unless that is empty.
    """
    labels, misfits, failures = np.empty(len(best), np.int64), np.empty(len(work.rows)), 0
    if value == -np.inf:
        value = _initialise(work, best, k, rng)
    while failures < max_failures:
        copy_into(labels, best)
        count, gather = k, False
        if len(donor):
            for j in range(k):
                count += rng.random() < _FROM_DONOR and _add_from_donor(labels, best, donor, j, count)
        else:
            if not failures:
                _find_misfits(work, best, k, misfits)
            count, gather = k + 1, rng.random() > _SINGLETON
            size = _draw_size(work.kept, k, rng) if gather else 1
            _add_neighbourhood(work, labels, k, _draw_seed(misfits, rng), size)
        failures += 1
        reached = _reduce(work, labels, count, k, int(gather), value, rng) if count > k else value
        if reached > value + SAME:
            value, failures = reached, 0
            copy_into(best, labels)
    return value
