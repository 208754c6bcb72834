"""The global search for trimmed k-means: many short starts, then moves from the best of them."""

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign, make_workspace
from robfw_builtin.estimators.trimmed_kmeans.concentration import concentrate, copy_centers, place
from robfw_builtin.estimators.trimmed_kmeans.exchange import descend
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised
from robfw_builtin.estimators.trimmed_kmeans.means import move_to_means
from robfw_builtin.estimators.trimmed_kmeans.penalised import concentrate_penalised, descend_penalised, settle
from robfw_builtin.numerics.compiled import helper, inlined, kernel
from robfw_builtin.numerics.lanes import WIDTH, Lanes, filled, if_label, load, store, summed

# As NumPy integers, since Numba compiles a helper anew for each plain constant passed to it.
_MAX_STEPS, _START_STEPS, _MOVE_STEPS = np.int64(1000), np.int64(3), np.int64(4)
_SETTLING_STEPS = np.int64(50)
_FINALISTS = 8
_STEP_MARGIN = 0.02  # what further steps might still gain
_GAIN = 1 - 1e-12

# How a row is drawn to become a centre.
_ANY, _BY_COST, _BY_KEPT_COST, _TRIMMED = range(4)


# No penalty means the square. Numba drops the branch that cannot run, and never compiles what it calls.
@helper
def _concentrate(work: Workspace, penalty: Penalised | None, centers: Floats, steps: np.int64) -> float:
    if penalty is None:
        return concentrate(work, centers, steps)
    return concentrate_penalised(work, penalty, centers, steps)


@helper
def _descend(work: Workspace, penalty: Penalised | None, centers: Floats, steps: np.int64) -> float:
    if penalty is None:
        return descend(work, centers, steps)
    return descend_penalised(work, penalty, centers, steps)


@inlined
def _chances(work: Workspace, rule: int, first: int) -> Lanes:
    count = len(work.costs) - first
    costs, labels = load(work.costs, first, count), load(work.labels, first, count)
    if rule == _TRIMMED:
        return if_label(labels, -1, 1.0)
    return costs if rule == _BY_COST else costs - if_label(labels, -1, costs)


@helper
def _draw_row(work: Workspace, rule: int, rng: np.random.Generator) -> int:
    """By cost finds outliers, by kept cost finds missed clusters, and among the trimmed, tight groups."""
    n = len(work.costs)
    if rule != _ANY:
        total = filled(0.0)
        for first in range(0, n, WIDTH):
            total += _chances(work, rule, first)
        target = summed(total) * rng.random()
        for first in range(0, n, WIDTH):
            chances = _chances(work, rule, first)
            if target < summed(chances):
                store(work.block, 0, WIDTH, chances)
                for lane in range(WIDTH):
                    target -= work.block[lane]
                    if target < 0:
                        return first + lane
                break
            target -= summed(chances)
    return int(rng.random() * n)


@helper
def _seed(work: Workspace, centers: Floats, style: int, rng: np.random.Generator) -> None:
    """Put every centre on a row, drawn by the rule `style`; for the last rule, by a mix of all four."""
    for j in range(len(centers)):
        rule = _ANY if j == 0 else style if style < _TRIMMED else int(rng.random() * 4)
        if rule != _ANY:
            assign(work, centers[:j])
        place(centers, j, work.columns, _draw_row(work, rule, rng))


@helper
def _shake(work: Workspace, centers: Floats, rng: np.random.Generator) -> None:
    """Move each centre to the mean of a random part of its rows, which reaches the optima next door."""
    assign(work, centers)
    labels = work.labels
    share = 0.5 * rng.random() ** 2
    stride = np.uint64(rng.random() * 2.0**63) * np.uint64(2) + np.uint64(1)
    limit = np.uint64(share * 2.0**64)
    for i in range(len(labels)):
        mixed = np.uint64(i + 1) * stride
        mixed = (mixed ^ (mixed >> np.uint64(32))) * stride
        labels[i] = labels[i] if mixed < limit else -1
    move_to_means(work, centers)


@helper
def _relocate(work: Workspace, centers: Floats, j: int, rule: int, rng: np.random.Generator) -> None:
    """Take centre j away, and put it on a row that the others serve badly."""
    last = len(centers) - 1
    for d in range(centers.shape[1]):
        centers[j, d] = centers[last, d]
    if last:
        assign(work, centers[:last])
    place(centers, last, work.columns, _draw_row(work, rule if last else _ANY, rng))


@helper
def _have_met(total: float, other: float) -> bool:
    return other * _GAIN <= total <= other / _GAIN


@helper
def _is_promising(total: float, least: float, margin: float) -> bool:
    return total < least * (1 + margin) and not _have_met(total, least)


@helper
def _admit(finalists: Floats, totals: Floats, centers: Floats, total: float) -> None:
    """Keep the best starts, but only one of those that have met."""
    worst = 0
    for index in range(len(totals)):
        if _have_met(total, totals[index]):
            return
        if totals[index] > totals[worst]:
            worst = index
    if total < totals[worst]:
        totals[worst] = total
        copy_centers(finalists[worst], centers)


@kernel
def search(
    columns: Floats,
    penalty: Penalised | None,
    given: Floats,
    known: float,
    kept: int,
    starts: int,
    moves: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats, float, bool]:
    """The labels, centres and total of the best solution found, and whether it converged.

    `columns` is (p, n). `given` is a stack of starts, (any, k, p), to try beside the random ones. If the
    first is a local optimum already, `known` may be its total, and the labels are set only if it is beaten.
    """
    k = given.shape[1]
    work = make_workspace(columns, k, kept)
    shape = (k, len(columns))
    best, trial = np.empty(shape), np.empty(shape)
    finalists, totals = np.empty((_FINALISTS, k, len(columns))), np.empty(_FINALISTS)
    for index in range(_FINALISTS):
        totals[index] = np.inf

    for start in range(starts + len(given) if known == np.inf else 0):
        if start < starts:
            _seed(work, trial, _ANY if start % 2 else start // 2 % 3 + 1, rng)
        else:
            copy_centers(trial, given[start - starts])
        _admit(finalists, totals, trial, _concentrate(work, penalty, trial, _START_STEPS))
    least = known
    if known < np.inf:
        copy_centers(best, given[0])
    for index in range(_FINALISTS):
        if totals[index] < np.inf:
            total = _descend(work, penalty, finalists[index], _MAX_STEPS)
            if total < least:
                least = total
                copy_centers(best, finalists[index])

    # The search ends once `moves` in a row have gained nothing.
    idle = move = 0
    exchange_margin = (4 + 20 * k / kept * k) / kept  # what exchanges of single rows might still gain
    while idle < moves and move < 10 * moves and least > 0:
        copy_centers(trial, best)
        if move % 3 == 2 or (k == 1 and move % 3):
            _shake(work, trial, rng)
        else:
            _relocate(work, trial, int(rng.random() * k), int(rng.random() * 4), rng)
        move, idle = move + 1, idle + 1
        total = _concentrate(work, penalty, trial, _MOVE_STEPS)
        if _is_promising(total, least, _STEP_MARGIN + exchange_margin):
            total = _concentrate(work, penalty, trial, _MAX_STEPS)
            if _is_promising(total, least, exchange_margin):
                total = _descend(work, penalty, trial, _MAX_STEPS)
            if total < least * _GAIN:
                least, idle = total, 0
                copy_centers(best, trial)

    if least == known < np.inf:
        converged = True
    elif penalty is None:
        converged = not concentrate(work, best, np.int64(1)) < least * _GAIN
    else:
        converged = settle(work, penalty, best, _SETTLING_STEPS)
    return work.labels, best, least, converged
