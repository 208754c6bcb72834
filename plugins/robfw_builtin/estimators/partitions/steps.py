"""Changing a partition: all rows at once, one row at a time, or by dissolving a cluster.

The gains only propose changes. Each partition is judged by its exact worth.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.partitions.clusters import Clusters, evaluate
from robfw_builtin.estimators.partitions.gains import Gains, close, measure
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, greater, if_label, if_less, load, store, summed
from robfw_builtin.numerics.selection import trim

SAME = 1e-8  # worths this close are one
NOISE_STRIDE, NOISE_PLACES = 101, 1024
# A climb is given up once it lags by more than this, and by so many of its last step.
_HOPELESS, _STEPS_LEFT = 5.0, 3.0
# This near the partition to beat, moves are tried that the gains put down as small losses.
_CLOSE, _DOUBT, _EXCHANGES_IF_CLOSE, _EXCHANGES = 1.0, 1.0, 10, 3
# A cluster follows a share of a row less than a whole one, so a share's odds fall faster than the gains say.
_SHARPNESS, _NEGLIGIBLE_LAG = 1.2, 8.0
_DROP_BLUR = 0.5  # in the logarithm of what a cluster's loss is estimated to be


class Workspace(NamedTuple):
    """Labels and costs are padded to a whole number of lanes. A trimmed or padding row has the label -1."""

    columns: Floats  # (p, n)
    rows: Floats  # (n, p rounded up to a multiple of 8)
    kept: int
    for_mixture: bool  # whether a partition is also credited with its `overlap`
    clusters: Clusters
    gains: Gains
    noise: Floats  # Gumbel numbers, which are read from a random place
    costs: Floats
    spare: Ints
    cutoff: Ints  # (1,) the last one, as a guess at the next


@helper
def copy_labels(target: Ints, source: Ints) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@vectorised
def assign(work: Workspace, labels: Ints, count: int, temperature: float, place: int) -> None:
    """Draw each row's cluster with odds exp(gain / temperature), and trim. At 0 it takes the best.

    `costs` is left with how much less each row gains than the row that gains most.
    """
    table, costs, noise, n = work.gains.table, work.costs, work.noise, len(work.rows)
    padded, tops = len(costs), filled(-np.inf)
    for first in range(0, n, WIDTH):
        best, chosen = filled(-np.inf), filled(0)
        for j in range(count):
            blur = load(noise, place + (j + 1) * NOISE_STRIDE + first, WIDTH) * temperature
            gain = load(table, j * padded + first, WIDTH) + blur
            best, chosen = greater(gain, best), if_less(best, gain, j, chosen)
        best = best - load(noise, place + first, WIDTH) * temperature
        store(costs, first, WIDTH, best)
        store(labels, first, n - first, chosen)
        tops = greater(best, tops)
    top = -np.inf
    store(work.gains.tile, 0, WIDTH, tops)
    for lane in range(WIDTH):
        top = max(top, work.gains.tile[lane])
    for first in range(0, n, WIDTH):
        store(costs, first, WIDTH, greater(filled(top) - load(costs, first, WIDTH), 1e-300))
    work.cutoff[0] = trim(costs[:n], labels[:n], work.kept, work.cutoff[0])


@helper
def _best_moves(table: Floats, labels: Ints, k: int, gains: Floats, targets: Ints) -> tuple[int, int, int]:
    """Each row's best move. To be trimmed, or to cease to be, it changes places with one of two rows.

    Returns those: the worst that is kept, and the best that is trimmed with the cluster that it would join.
    """
    leaver = joiner = 0
    least, most = np.inf, -np.inf
    for i in range(len(gains)):
        best, target = -np.inf, -1
        for j in range(k):
            gain = table[j, i] if j != labels[i] else -np.inf
            best, target = max(best, gain), j if gain > best else target
        gains[i], targets[i] = best, target
        if labels[i] < 0 and best > most:
            most, joiner = best, i
        elif labels[i] >= 0 and table[labels[i], i] < least:
            least, leaver = table[labels[i], i], i
    joined = targets[joiner]
    for i in range(len(gains)):
        if labels[i] < 0:
            gains[i] = gains[i] - least if i != joiner else -np.inf
        else:
            targets[i] = -1 if most > gains[i] else targets[i]
            gains[i] = max(gains[i], most) - table[labels[i], i]
    return leaver, joiner, joined


@helper
def _exchange(work: Workspace, labels: Ints, k: int, value: float, is_close: bool) -> float:
    """Make the first of the likeliest single moves that does gain. Returns the worth."""
    gains, targets = work.costs[: len(work.rows)], work.spare
    leaver, joiner, joined = _best_moves(work.gains.table, labels, k, gains, targets)
    for _ in range(_EXCHANGES_IF_CLOSE if is_close else _EXCHANGES):
        row = 0
        for i in range(len(gains)):
            row = i if gains[i] > gains[row] else row
        if not gains[row] > -_DOUBT * is_close:
            break
        gains[row] = -np.inf
        partner = leaver if labels[row] < 0 else joiner if targets[row] < 0 else row
        own, partners = labels[row], labels[partner]
        labels[partner] = -1 if own < 0 else joined
        labels[row] = targets[row]
        reached = evaluate(work.clusters, work.rows, labels, k)
        if reached > value + SAME:
            return reached
        labels[row], labels[partner] = own, partners
    return value


@helper
def ascend(work: Workspace, labels: Ints, k: int, rival: float) -> float:
    """Climb to a local maximum, unless it is plain that this will not beat `rival`. Returns the worth."""
    value = evaluate(work.clusters, work.rows, labels, k)
    while abs(value - rival) > SAME:
        measure(work.clusters, work.gains, work.columns, labels, k)
        copy_labels(work.spare, labels)
        assign(work, labels, k, 0.0, 0)
        has_moved = False
        for i in range(len(labels)):
            has_moved |= labels[i] != work.spare[i]
        reached = evaluate(work.clusters, work.rows, labels, k) if has_moved else value
        if not reached > value + SAME:  # moves that each gain may lose together
            copy_labels(labels, work.spare)
            is_close = value > rival - _CLOSE
            if value < rival - _HOPELESS or not (has_moved or is_close):
                break
            reached = _exchange(work, labels, k, value, is_close)
            if reached == value:
                break
        value, step = reached, reached - value
        if value + _STEPS_LEFT * step < rival - _HOPELESS:
            break
    return value


@vectorised
def overlap(work: Workspace, labels: Ints, k: int) -> float:
    """About what a mixture's log-likelihood adds to the partition's, by sharing rows among the clusters."""
    if not work.for_mixture:
        return 0.0
    evaluate(work.clusters, work.rows, labels, k)
    measure(work.clusters, work.gains, work.columns, labels, k)
    table, total = work.gains.table, 0.0
    for i in range(len(work.rows)):
        odds = 0.0
        for j in range(k if labels[i] >= 0 else 0):
            lag = table[j, i] - table[labels[i], i]
            if lag > -_NEGLIGIBLE_LAG and j != labels[i]:
                odds += math.exp(_SHARPNESS * min(lag, 0.0))
        total += math.log1p(odds) if odds else 0.0
    return total


@vectorised
def _fallback(table: Floats, labels: Ints, count: int, j: int, trimmed: float) -> float:
    """What the rows of one cluster would gain elsewhere, if a trimmed row's place is worth `trimmed`."""
    total = filled(0.0)
    for first in range(0, len(labels), WIDTH):
        best = filled(trimmed)
        for other in range(count):
            if other != j:
                best = greater(load(table, other * len(labels) + first, WIDTH), best)
        total += if_label(load(labels, first, WIDTH), j, best)
    return float(summed(total))


@helper
def dissolve(
    work: Workspace, labels: Ints, count: int, wanted: int, old: int, rng: np.random.Generator
) -> None:
    """Dissolve the clusters that are least missed, from the `old` first ones, until `wanted` are left.

    The others are numbered anew. The gains must have been measured.
    """
    table, sizes, n = work.gains.table, work.clusters.sizes, len(work.rows)
    left, trimmed = 0, np.inf if work.kept < n else -1e300
    for i in range(n):
        trimmed = min(trimmed, table[labels[i], i]) if labels[i] >= 0 else trimmed
    for j in range(count):
        left += sizes[j] > 0
    for _ in range(left - wanted):
        least, gone = np.inf, -1
        for j in range(count):
            if sizes[j] and (j < old or gone < 0):
                loss = max(work.clusters.worth[j] - _fallback(table, labels, count, j, trimmed), 0.0) + 1
                loss *= math.exp(_DROP_BLUR * rng.random())
                least, gone = (loss, j) if gone < 0 or loss < least else (least, gone)
        sizes[gone] = 0
        close(table, gone)
    assign(work, labels, count, 0.0, 0)
    left = 0
    for j in range(count):
        left += sizes[j] > 0
        sizes[j] = left - 1
    for i in range(n):
        labels[i] = sizes[labels[i]] if labels[i] >= 0 else -1
