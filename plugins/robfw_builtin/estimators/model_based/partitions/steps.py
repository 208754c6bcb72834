"""The local search among partitions, and the deletion of a cluster.

1. Make a concentration step (García-Escudero et al. 2008): give every row to the cluster that it gains most
   in, trim those that gain least, and refit. Repeat while that raises the log-likelihood.
2. When it does not, try the few likeliest exchanges of single rows. After one that gains, go back to 1.

The paper's steps compare densities, and ours compare the leave-one-out `gains`. Those are approximate, and
rows that each gain may lose together. So they only propose, and each partition is judged by its exact value.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.limits import HUGE, TINY
from robfw_builtin.estimators.model_based.partitions.clusters import Clusters, fit_clusters
from robfw_builtin.estimators.model_based.partitions.gains import Gains, fill_gains
from robfw_builtin.numerics.arrays import copy_into
from robfw_builtin.numerics.compiled import helper, vectorised
from robfw_builtin.numerics.lanes import WIDTH, filled, greater, if_label, if_less, load, store, summed
from robfw_builtin.numerics.selection import trim

# Values are in log-likelihood.
SAME = 1e-8  # the rounding error of a partition's value
GUMBEL_OFFSETS = 1024  # random numbers are drawn once, and read from one of so many offsets, for speed
GUMBEL_STRIDE = 101  # between those for two clusters, so that no near rows share one
_HOPELESS = 5.0  # a search that trails its target by this much is abandoned
_STEPS_AHEAD = 3.0  # unless so many more steps like its last would make that up
_EXCHANGES = 3  # that are tried, since each costs a refit and the first is usually right
_CLOSE = 1.0  # about the gains' error: so near its target, a search tries moves that seem to lose this
_EXCHANGES_IF_CLOSE = 10  # and so many of them


class Workspace(NamedTuple):
    """Labels and costs are padded to a whole number of lanes. A trimmed or padding row has the label -1."""

    columns: Floats  # (p, n)
    rows: Floats  # (n, p rounded up to a multiple of 8)
    kept: int
    clusters: Clusters
    gains: Gains
    gumbels: Floats  # standard Gumbel numbers: the argmax of gains plus these is a draw by the odds
    costs: Floats
    spare: Ints
    cutoff: Ints  # (1,) the last one, as a guess at the next


@helper
def refit(work: Workspace, labels: Ints, count: int) -> None:
    """Fit the clusters, and fill in every row's gains."""
    fit_clusters(work.clusters, work.rows, labels, count)
    fill_gains(work.clusters, work.gains, work.columns, labels, count)


@vectorised
def concentrate(work: Workspace, labels: Ints, count: int, temperature: float, offset: int) -> None:
    """Draw each row's cluster with odds exp(gain / temperature), and trim. At 0 it is a concentration step.

    `costs` is left with how much less each row gains than the row that gains most.
    """
    table, costs, gumbels, n = work.gains.table, work.costs, work.gumbels, len(work.rows)
    padded, tops = len(costs), filled(-np.inf)
    for first in range(0, n, WIDTH):
        best, chosen = filled(-np.inf), filled(0)
        for j in range(count):
            perturbation = load(gumbels, offset + (j + 1) * GUMBEL_STRIDE + first, WIDTH) * temperature
            gain = load(table, j * padded + first, WIDTH) + perturbation
            best, chosen = greater(gain, best), if_less(best, gain, j, chosen)
        best = best - load(gumbels, offset + first, WIDTH) * temperature
        store(costs, first, WIDTH, best)
        store(labels, first, n - first, chosen)
        tops = greater(best, tops)
    top = -np.inf
    store(work.gains.tile, 0, WIDTH, tops)
    for lane in range(WIDTH):
        top = max(top, work.gains.tile[lane])
    for first in range(0, n, WIDTH):
        store(costs, first, WIDTH, greater(filled(top) - load(costs, first, WIDTH), TINY))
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
    """Make the first of the likeliest single moves that does gain. Returns the value."""
    gains, targets = work.costs[: len(work.rows)], work.spare
    leaver, joiner, joined = _best_moves(work.gains.table, labels, k, gains, targets)
    for _ in range(_EXCHANGES_IF_CLOSE if is_close else _EXCHANGES):
        row = 0
        for i in range(len(gains)):
            row = i if gains[i] > gains[row] else row
        if not gains[row] > -_CLOSE * is_close:
            break
        gains[row] = -np.inf
        partner = leaver if labels[row] < 0 else joiner if targets[row] < 0 else row
        own, partners = labels[row], labels[partner]
        labels[partner] = -1 if own < 0 else joined
        labels[row] = targets[row]
        reached = fit_clusters(work.clusters, work.rows, labels, k)
        if reached > value + SAME:
            return reached
        labels[row], labels[partner] = own, partners
    return value


@helper
def local_search(work: Workspace, labels: Ints, k: int, target: float) -> float:
    """Go to a local maximum, unless it plainly will not beat `target`. Returns the value."""
    value = fit_clusters(work.clusters, work.rows, labels, k)
    while abs(value - target) > SAME:
        fill_gains(work.clusters, work.gains, work.columns, labels, k)
        copy_into(work.spare, labels)
        concentrate(work, labels, k, 0.0, 0)
        has_moved = False
        for i in range(len(labels)):
            has_moved |= labels[i] != work.spare[i]
        reached = fit_clusters(work.clusters, work.rows, labels, k) if has_moved else value
        if not reached > value + SAME:
            copy_into(labels, work.spare)
            is_close = value > target - _CLOSE
            if value < target - _HOPELESS or not (has_moved or is_close):
                break
            reached = _exchange(work, labels, k, value, is_close)
            if reached == value:
                break
        value, step = reached, reached - value
        if value + _STEPS_AHEAD * step < target - _HOPELESS:
            break
    return value


@vectorised
def _gain_elsewhere(table: Floats, labels: Ints, count: int, j: int, trimmed: float) -> float:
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
def delete_clusters(work: Workspace, labels: Ints, count: int, wanted: int, old: int) -> None:
    """After a `refit`, delete the least missed of the first `old` until `wanted` are left, and renumber."""
    table, sizes, n = work.gains.table, work.clusters.sizes, len(work.rows)
    left, trimmed = 0, np.inf if work.kept < n else -HUGE
    for i in range(n):
        trimmed = min(trimmed, table[labels[i], i]) if labels[i] >= 0 else trimmed
    for j in range(count):
        left += sizes[j] > 0
    for _ in range(left - wanted):
        least, gone = np.inf, -1
        for j in range(count):
            if sizes[j] and (j < old or gone < 0):
                loss = max(work.clusters.terms[j] - _gain_elsewhere(table, labels, count, j, trimmed), 0.0)
                least, gone = (loss, j) if gone < 0 or loss < least else (least, gone)
        sizes[gone] = 0
        table[gone] = -np.inf
    concentrate(work, labels, count, 0.0, 0)
    left = 0
    for j in range(count):
        left += sizes[j] > 0
        sizes[j] = left - 1
    for i in range(n):
        labels[i] = sizes[labels[i]] if labels[i] >= 0 else -1
