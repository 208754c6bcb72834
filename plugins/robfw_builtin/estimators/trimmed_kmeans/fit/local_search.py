"""Iterated local search (Lourenço, Martin and Stützle 2003), also known as monotonic basin hopping.

1. Seed the centres by k-means++ (Arthur and Vassilvitskii 2007): each is a row, drawn with a probability
   proportional to its cost under the centres so far. We draw among the kept rows only.
2. Descend to a local optimum.
3. Perturb the centres, and descend. Accept the result if its total is less, and repeat.

The perturbations take turns: a greedy swap, a random swap (Fränti 2018), a jitter, and a random swap.
"""

from typing import Any

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.fit import assignment
from robfw_builtin.estimators.trimmed_kmeans.fit.assignment import Workspace, assign, place
from robfw_builtin.estimators.trimmed_kmeans.fit.descent import converge, descend
from robfw_builtin.estimators.trimmed_kmeans.fit.lloyd import BETTER, FALSE
from robfw_builtin.estimators.trimmed_kmeans.fit.means import move_to_means
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import allocating, helper, inlined, kernel
from robfw_builtin.numerics.lanes import WIDTH, Lanes, filled, if_label, load, store, summed

# How a row is drawn to become a centre. By cost finds outliers, by cost among the kept rows finds missed
# clusters, and among the trimmed rows finds tight groups.
_RULES: Any = np.arange(4)  # NumPy scalars, since plain constants would each be compiled
_UNIFORM, _BY_COST, _BY_KEPT_COST, _TRIMMED = _RULES
_MAX_SWAP_TRIALS = 8  # centres among which a greedy swap chooses, since each takes a pass over the rows
_MAX_JITTER_SHARE = 0.5  # of a cluster's rows; the mean of more would hardly differ from its centre


@inlined
def _weights(work: Workspace, rule: int, first: int) -> Lanes:
    count = len(work.costs) - first
    costs, labels = load(work.costs, first, count), load(work.labels, first, count)
    if rule == _TRIMMED:
        return if_label(labels, -1, 1.0)
    return costs if rule == _BY_COST else costs - if_label(labels, -1, costs)


@helper
def draw_row(work: Workspace, rule: int, rng: np.random.Generator) -> int:
    """By inverting the cumulative weights, or uniformly if all are 0."""
    n = len(work.costs)
    if rule != _UNIFORM:
        total = filled(0.0)
        for first in range(0, n, WIDTH):
            total += _weights(work, rule, first)
        target = summed(total) * rng.random()
        for first in range(0, n, WIDTH):
            weights = _weights(work, rule, first)
            if target < summed(weights):
                store(work.block, 0, WIDTH, weights)
                for lane in range(WIDTH):
                    target -= work.block[lane]
                    if target < 0:
                        return first + lane
                break
            target -= summed(weights)
    return int(rng.random() * n)


@helper
def _add_center(work: Workspace, centers: Floats, j: int, rule: int, rng: np.random.Generator) -> None:
    """Put centre j on a row that is drawn by how the centres before it serve the rows."""
    if j and rule != _UNIFORM:
        assign(work, centers[:j])
    place(centers, j, work.columns, draw_row(work, rule if j else _UNIFORM, rng))


@helper
def _greedy_swap(
    work: Workspace, origin: Floats, centers: Floats, first: int, rule: int, rng: np.random.Generator
) -> None:
    """Draw a row, and give it the centre that is least missed, so one tight group can replace another."""
    k, columns = len(centers), work.columns
    assign(work, centers)
    row = draw_row(work, rule, rng)
    own, chosen, least = work.labels[row], first, np.inf
    for index in range(first, first + min(k, _MAX_SWAP_TRIALS)):
        j = index % k
        if j != own:
            place(centers, j, columns, row)
            total = assign(work, centers)
            copy_into(centers, origin)
            if total < least:
                chosen, least = j, total
    place(centers, chosen, columns, row)


@helper
def _jitter(work: Workspace, centers: Floats, rng: np.random.Generator) -> None:
    """Move each centre to the mean of a random share of its rows, which reaches the optima next door."""
    assign(work, centers)
    share = _MAX_JITTER_SHARE * rng.random() ** 2  # often small, which is a long move
    # A multiply-and-shift hash with a random odd key picks the rows: a draw for each would not vectorise.
    key, limit = np.uint64(rng.random() * 2.0**64) | np.uint64(1), np.uint64(share * 2.0**64)
    labels = work.labels
    for i in range(len(labels)):
        hashed = np.uint64(i + 1) * key
        labels[i] = labels[i] if (hashed ^ (hashed >> np.uint64(32))) * key < limit else -1
    move_to_means(work, centers)


@allocating
def _iterate(
    work: Workspace,
    penalty: CompiledPenalty | None,
    centers: Floats,
    max_no_improvement: int,
    tolerance: float,
    rng: np.random.Generator,
) -> None:
    """Steps 2 and 3."""
    k, trial = len(centers), np.empty(centers.shape)
    total = descend(work, penalty, centers, np.inf, FALSE, rng)
    moves, failures, phase = 0, 0, int(rng.random() * len(_RULES) * k)
    while failures < max_no_improvement and total > 0:
        copy_into(trial, centers)
        # From any phase, successive random swaps pair every centre with every rule.
        turn, is_random_swap = phase + moves // 2, moves % 2 == 1
        if is_random_swap:
            copy_into(trial[turn % k], trial[k - 1])  # one centre is dropped, and the last is drawn afresh
            _add_center(work, trial, k - 1, (turn // k + turn % k) % len(_RULES), rng)
        elif moves % 4 == 0:
            _greedy_swap(work, centers, trial, turn % k, _TRIMMED if turn // 2 % 2 else _BY_COST, rng)
        else:
            _jitter(work, trial, rng)
        # Annealing after every kind of perturbation would wash out the narrow optima.
        after = descend(work, penalty, trial, total, is_random_swap, rng)
        moves, failures = moves + 1, 0 if after < total * (1 - tolerance) else failures + 1
        if after < total * BETTER:
            total = after
            copy_into(centers, trial)


@kernel
def local_searches(
    columns: Floats,
    penalty: CompiledPenalty | None,
    kept: int,
    starts: Floats,
    is_seeded: bool,
    max_no_improvement: int,
    tolerance: float,
    rng: np.random.Generator,
) -> tuple[Ints, Floats, Ints]:
    """Move each of the `starts`, (searches, k, p), to a local optimum. Unless `is_seeded`, draw it first.

    A search ends once `max_no_improvement` perturbations in a row have gained less than the share
    `tolerance`. With 0 it is a descent. Returns the searches' labels and totals, and whether each converged.
    """
    (searches, k, _), n = starts.shape, columns.shape[1]
    work, labels = assignment.make_workspace(columns, k, kept), np.empty((searches, n), np.int64)
    totals, converged = np.empty(searches), np.empty(searches, np.int64)
    for search in range(searches):
        centers = starts[search]
        for j in range(0 if is_seeded else k):
            _add_center(work, centers, j, _BY_KEPT_COST, rng)
        if max_no_improvement:
            _iterate(work, penalty, centers, max_no_improvement, tolerance, rng)
        totals[search], converged[search] = converge(work, penalty, centers, rng)
        copy_into(labels[search], work.labels)
    return labels, totals, converged
