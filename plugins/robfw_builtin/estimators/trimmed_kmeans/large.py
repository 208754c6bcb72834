"""The search in a large sample: on subsamples first, and then on all rows, with every core."""

import math
from functools import partial

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised, with_room
from robfw_builtin.estimators.trimmed_kmeans.search import search
from robfw_builtin.numerics.threads import HUGE_ROWS, in_parallel

_SUBSAMPLES, _LEAST_ROWS, _ROWS_PER_CENTER = 4, 2048, 256
_TASKS, _MOVES_PER_TASK = 12, 3
_NEGLIGIBLE, _MISLED = 1e-6, 1e-4  # relative gains


def search_large(
    columns: Floats,
    penalty: Penalised | None,
    k: int,
    kept: int,
    starts: int,
    moves: int,
    rng: np.random.Generator,
) -> Floats:
    """The best centres found.

    A subsample can miss an outlier that deserves a centre, so the moves are made on all rows too. A third of
    them do, unless one shows that the subsamples misled.
    """
    p, n = columns.shape
    size = min(n, max(_LEAST_ROWS, math.ceil(_ROWS_PER_CENTER * k * n / kept)))

    def solve(
        rows: Floats, given: Floats, known: float, starts: int, moves: int, rng: np.random.Generator
    ) -> tuple[float, Floats]:
        share = -(-kept * rows.shape[1] // n)
        _, centers, total, _ = search(
            rows, penalty and with_room(*penalty[:4], rows), given, known, share, starts, moves, rng
        )
        return total, centers

    def from_subsample(rng: np.random.Generator) -> tuple[float, Floats]:
        rows = np.take(columns, rng.choice(n, size, replace=False), axis=1)
        _, centers = solve(rows, np.empty((0, k, p)), math.inf, starts // 2 + 1, moves // 2 + 1, rng)
        return solve(columns, centers[None], math.inf, 0, 0, rng)

    def streams(count: int) -> list[np.random.Generator]:
        return [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]

    found = in_parallel(partial(from_subsample, each) for each in streams(_SUBSAMPLES))
    least, best = min(found, key=lambda each: each[0])
    disagree = max(total for total, _ in found) > least * (1 + _MISLED)
    idle, patience, allowance = 0, moves if disagree else moves // 3, 10 * moves
    each_task = _MOVES_PER_TASK - (n >= HUGE_ROWS)  # the third is a shake, which changes only a few rows
    while idle < patience and allowance > 0 and least > 0:
        tasks = [partial(solve, columns, best[None], least, 0, each_task, each) for each in streams(_TASKS)]
        before, (least, best) = least, min(in_parallel(tasks), key=lambda each: each[0])
        idle = idle + _TASKS * _MOVES_PER_TASK if least > before * (1 - _NEGLIGIBLE) else 0
        patience = moves if least < before * (1 - _MISLED) else patience
        allowance -= _TASKS * _MOVES_PER_TASK
    return best
