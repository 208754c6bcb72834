"""The global search for trimmed k-means: independent local searches, until the best value has recurred.

The searches follow one sequence that the seed fixes. The effort only decides where it ends.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.assignment import Workspace, assign, make_workspace
from robfw_builtin.estimators.trimmed_kmeans.concentration import (
    concentrate,
    copy_centers,
)
from robfw_builtin.estimators.trimmed_kmeans.exchange import quench, sweep, warm
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised
from robfw_builtin.estimators.trimmed_kmeans.means import follow_rows
from robfw_builtin.estimators.trimmed_kmeans.moves import RULES, relocate, seed, shake
from robfw_builtin.estimators.trimmed_kmeans.penalised import (
    concentrate_penalised,
    descend_penalised,
    settle,
    total_penalty,
)
from robfw_builtin.numerics.compiled import helper, inlined, kernel

# As NumPy integers, since Numba compiles a helper anew for each plain constant passed to it.
_MAX_STEPS, _MOVE_STEPS, _SETTLING_STEPS = np.int64(1000), np.int64(4), np.int64(50)
_SWEEP_MARGIN, _STEP_MARGIN = 0.08, 0.02  # what may still be gained after one sweep, or after a move's steps
_GAIN = 1 - 1e-12
_SAME = 1 - 1e-10  # totals that are closer count as one value
_SHAKE_EVERY = 4  # moves
_LONGEST = 10  # the moves of one search, in patiences
# Where short searches disagree, longer ones are the better buy. Patience doubles over so many, up to a limit.
_DOUBLING, _MOST_GROWTH = 8, 4
_LEAST_PATIENCE, _PATIENCE_PER_CENTER = 14, 2
_HEAVY_TRIMMING = 0.2  # a greater share multiplies the local optima
_RECURRENCES, _ALLOWANCE = 5, 50  # at effort 1; the allowance is in patiences


class Plan(NamedTuple):
    """How long to search, as `search` takes it. By default the given starts only descend."""

    patience: int = 0
    recurrences: int = 0
    allowance: int = 0

    @classmethod
    def of(cls, n: int, k: int, kept: int, effort: float) -> "Plan":
        usual = max(_LEAST_PATIENCE, _PATIENCE_PER_CENTER * k)
        patience = round(usual * max(1.0, (1 - kept / n) / _HEAVY_TRIMMING))
        return cls(patience, math.ceil(_RECURRENCES * effort), math.ceil(_ALLOWANCE * patience * effort))


@inlined
def _is_promising(total: float, least: float, margin: float) -> bool:
    return total < least * (1 + margin) and not least * _GAIN <= total <= least / _GAIN


@inlined
def _exchange_margin(work: Workspace) -> float:
    """What exchanges of single rows might still gain."""
    return float((4 + 20 * len(work.sizes) ** 2 / work.kept) / work.kept)


# No penalty means the square. Numba drops the branch that cannot run, and never compiles what it calls.
@helper
def _improve(
    work: Workspace, penalty: Penalised | None, centers: Floats, least: float, rng: np.random.Generator
) -> float:
    """Descend for as long as these centres might beat the total `least`, and return their own."""
    if penalty is None:
        assign(work, centers)
        follow_rows(work, centers)
        total = sweep(work, centers, 0.0, np.int64(0), 1.0)
        if _is_promising(total, least, _SWEEP_MARGIN + _exchange_margin(work)):
            total = quench(work, centers, warm(work, centers, total, rng), 1.0, _MAX_STEPS)
        return total
    total = concentrate_penalised(work, penalty, centers, _MOVE_STEPS)
    if _is_promising(total, least, _STEP_MARGIN + _exchange_margin(work)):
        total = concentrate_penalised(work, penalty, centers, _MAX_STEPS)
        if _is_promising(total, least, _exchange_margin(work)):
            total = descend_penalised(work, penalty, centers, _MAX_STEPS)
    return total


@helper
def _finish(work: Workspace, penalty: Penalised | None, centers: Floats) -> tuple[float, bool]:
    """Descend to a local optimum, and label its rows. Returns its total, and whether it converged."""
    if penalty is None:
        # Rows on opposite sides of one cluster gain more from a trade than their prices show.
        bias = 1 + 2 * len(centers) / work.kept
        total = concentrate(work, centers, _MAX_STEPS)
        for _ in range(_SETTLING_STEPS):
            follow_rows(work, centers)
            quench(work, centers, total, bias, _MAX_STEPS)
            before, total = total, concentrate(work, centers, _MAX_STEPS)
            if not total < before * _GAIN:
                return total, True
        return total, False
    descend_penalised(work, penalty, centers, _MAX_STEPS)
    converged = settle(work, penalty, centers, _SETTLING_STEPS)
    return total_penalty(work, penalty), converged


@kernel
def search(
    columns: Floats,
    penalty: Penalised | None,
    kept: int,
    given: Floats,
    known: float,
    patience: int,
    recurrences: int,
    allowance: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats, float, bool, int, int]:
    """The best labels, centres and total; whether they converged; the searches; and those that reached it.

    Parameters
    ----------
    columns
        The rows, as (p, n).
    given
        Starts, (any, k, p), each of which begins one search. If there are none, the starts are random.
    known
        The total of a single given start that is a local optimum already, or else infinity. The labels are
        then set only if it is beaten.
    patience
        A search ends once so many moves in a row have gained nothing.
    recurrences, allowance
        No further random start is made once so many have reached the best total, or after so many moves.
    """
    k, n = given.shape[1], columns.shape[1]
    work, labels = make_workspace(columns, k, kept), np.empty(n, np.int64)
    best, current, trial = np.empty(given.shape[1:]), np.empty(given.shape[1:]), np.empty(given.shape[1:])
    least, converged, searches, reached = np.inf, True, 0, 0
    while searches < len(given) if len(given) else reached < recurrences and allowance > 0:
        if len(given):
            copy_centers(current, given[searches])
            total = known
        else:
            seed(work, current, (searches + 1) % RULES, rng)
            total = _improve(work, penalty, current, np.inf, rng)

        wanted = int(patience * min(1 + searches / _DOUBLING, _MOST_GROWTH))
        idle, moves, turn = 0, 0, int(rng.random() * RULES * k) if patience else 0
        while idle < wanted and moves < _LONGEST * wanted and total > 0:
            copy_centers(trial, current)
            idle, moves = idle + 1, moves + 1
            if moves % (_SHAKE_EVERY if k > 1 else 2) == 0:
                shake(work, trial, rng)
            else:  # every centre meets every rule in turn
                turn += 1
                relocate(work, trial, turn % k, (turn // k + turn % k) % RULES, rng)
            after = _improve(work, penalty, trial, total, rng)
            if after < total * _GAIN:
                total, idle = after, 0
                copy_centers(current, trial)

        settled = True
        if not total == known < np.inf:
            total, settled = _finish(work, penalty, current)
        searches, allowance = searches + 1, allowance - max(moves, wanted)
        reached = 1 if total < least * _SAME else reached + (total * _SAME <= least)
        if total < least * _GAIN or searches == 1:
            least, converged = total, settled
            copy_centers(best, current)
            for i in range(n):
                labels[i] = work.labels[i]
    return labels, best, least, converged, searches, reached
