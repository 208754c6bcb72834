"""The global search for trimmed k-means: independent local searches, until the best value has recurred.

The searches follow one sequence that the seed fixes. The effort only decides where it ends.
"""

from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.trimmed_kmeans.assignment import make_workspace
from robfw_builtin.estimators.trimmed_kmeans.concentration import GAIN, copy_centers
from robfw_builtin.estimators.trimmed_kmeans.descent import COLD, finish, improve
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised
from robfw_builtin.estimators.trimmed_kmeans.moves import RULES, perturb, seed
from robfw_builtin.numerics.compiled import kernel

_SAME = 1 - 1e-10  # totals that are closer count as one value
_LONGEST = 10  # the moves of one search, in patiences
# Where short searches disagree, longer ones are the better buy. Patience doubles over so many, up to a limit.
_DOUBLING, _MOST_GROWTH = 8, 4
_LEAST_PATIENCE, _PATIENCE_PER_CENTER = 14, 2
_HEAVY_TRIMMING = 0.2  # a greater share multiplies the local optima
# The searches end when they have this much evidence, at effort 1. Each that reached the best total counts 1,
# and so do as many moves as so many patiences, so that the work is bounded where nothing recurs.
_EVIDENCE, _PATIENCES = 5.5, 10


class Plan(NamedTuple):
    """How long to search, as `search` takes it. By default the given starts only descend."""

    patience: int = 0
    evidence: float = 0.0

    @classmethod
    def of(cls, n: int, k: int, kept: int, effort: float) -> "Plan":
        usual = max(_LEAST_PATIENCE, _PATIENCE_PER_CENTER * k)
        patience = round(usual * max(1.0, (1 - kept / n) / _HEAVY_TRIMMING))
        return cls(patience, _EVIDENCE * effort)


class Solution(NamedTuple):
    """What `search` returns: the best solution, and how many of its searches reached that total."""

    labels: Ints
    centers: Floats
    total: float
    converged: bool
    searches: int
    times_reached: int


@kernel
def search(
    columns: Floats,
    penalty: Penalised | None,
    kept: int,
    given: Floats,
    known: float,
    patience: int,
    evidence: float,
    rng: np.random.Generator,
) -> tuple[Ints, Floats, float, bool, int, int]:
    """The fields of a `Solution`.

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
    evidence
        How much ends the random starts.
    """
    k, n = given.shape[1], columns.shape[1]
    work, labels = make_workspace(columns, k, kept), np.empty(n, np.int64)
    best, current, trial = np.empty(given.shape[1:]), np.empty(given.shape[1:]), np.empty(given.shape[1:])
    least, converged, searches, reached, spent = np.inf, True, 0, 0, 0
    while searches < len(given) if len(given) else reached + spent / (_PATIENCES * patience) < evidence:
        if len(given):
            copy_centers(current, given[searches])
            total = known
        else:
            seed(work, current, (searches + 1) % RULES, rng)
            total = improve(work, penalty, current, np.inf, COLD, rng)

        wanted = int(patience * min(1 + searches / _DOUBLING, _MOST_GROWTH))
        idle, moves, phase = 0, 0, int(rng.random() * RULES * k) if patience else 0
        while idle < wanted and moves < _LONGEST * wanted and total > 0:
            # Warmth helps after a relocation. After every move, it would wash out the narrow optima.
            warming = perturb(work, current, trial, moves, phase, rng)
            after = improve(work, penalty, trial, total, warming, rng)
            idle, moves = idle + 1, moves + 1
            if after < total * GAIN:
                total, idle = after, 0
                copy_centers(current, trial)

        settled = True
        if not total == known < np.inf:
            total, settled = finish(work, penalty, current, rng)
        searches, spent = searches + 1, spent + max(moves, wanted)
        reached = 1 if total < least * _SAME else reached + (total * _SAME <= least)
        if total < least * GAIN or searches == 1:
            least, converged = total, settled
            copy_centers(best, current)
            for i in range(n):
                labels[i] = work.labels[i]
    return labels, best, least, converged, searches, reached
