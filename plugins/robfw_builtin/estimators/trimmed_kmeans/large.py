"""The search in a large sample: each search begins on a subsample and ends on all rows, with every core."""

import math
from functools import partial, reduce

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.concentration import GAIN
from robfw_builtin.estimators.trimmed_kmeans.location import Penalised, with_room
from robfw_builtin.estimators.trimmed_kmeans.search import Plan, Solution, search
from robfw_builtin.numerics.threads import HUGE_ROWS, in_parallel

_LEAST_ROWS, _ROWS_PER_CENTER = 2048, 256  # of a subsample
_SUBSAMPLE_EFFORT = 0.4
_SEARCHES, _ROUNDS = 4, 3  # in a round; and the most rounds, at effort 1
_TASKS, _MOVES_PER_TASK = 3, 3  # that one search hands out at a time
_MOST_PATIENCE, _LONGEST = 4, 10  # in such handouts; and the most that one search makes, in patiences
_NEGLIGIBLE = 1e-6  # relative. Among so many rows, optima that differ in a few labels are closer than this.


def search_large(
    columns: Floats, penalty: Penalised | None, k: int, kept: int, effort: float, rng: np.random.Generator
) -> Solution:
    """The best of rounds of independent searches. The effort only decides after which round they end.

    A subsample can miss an outlier that deserves a centre, so each search makes moves on all rows too.
    """
    p, n = columns.shape
    size = min(n, max(_LEAST_ROWS, math.ceil(_ROWS_PER_CENTER * k * n / kept)))
    moves = _MOVES_PER_TASK - (n >= HUGE_ROWS)  # the third is a shake, which changes only a few rows

    def solve(rows: Floats, given: Floats, known: float, plan: Plan, rng: np.random.Generator) -> Solution:
        share, room = -(-kept * rows.shape[1] // n), penalty and with_room(*penalty[:4], rows)
        return Solution(*search(rows, room, share, given, known, *plan, rng))

    def from_subsample(rng: np.random.Generator) -> Solution:
        rows = np.take(columns, np.sort(rng.choice(n, size, replace=False)), axis=1)
        rough = solve(rows, np.empty((0, k, p)), math.inf, Plan.of(n, k, kept, _SUBSAMPLE_EFFORT), rng)
        return solve(columns, rough.centers[None], math.inf, Plan(), rng)

    def moved(solution: Solution, rng: np.random.Generator) -> Solution:
        return _better(solution, solve(columns, solution.centers[None], solution.total, Plan(moves), rng))

    def streams(count: int) -> list[np.random.Generator]:
        return [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]

    def one_round(patience: int) -> list[Solution]:
        found = in_parallel(partial(from_subsample, each) for each in streams(_SEARCHES))
        idle = [0] * _SEARCHES
        for _ in range(_LONGEST * patience):
            owners = [index for index in range(_SEARCHES) if idle[index] < patience] * _TASKS
            if not owners:
                break
            pairs = zip(owners, streams(len(owners)), strict=True)
            tasks = [partial(moved, found[index], stream) for index, stream in pairs]
            idle = [count + 1 for count in idle]
            for index, solution in zip(owners, in_parallel(tasks), strict=True):
                if solution.total < found[index].total * (1 - _NEGLIGIBLE):
                    idle[index] = 0
                found[index] = _better(found[index], solution)
        return found

    best: list[Solution] = []
    totals: list[float] = []
    for number in range(math.ceil(_ROUNDS * effort)):
        found = one_round(min(2**number, _MOST_PATIENCE))
        best, totals = [reduce(_better, best + found)], totals + [each.total for each in found]
        reached = sum(total * (1 - _NEGLIGIBLE) <= best[0].total for total in totals)
        if reached >= (_SEARCHES - 1) * effort:
            break
    return best[0]._replace(searches=len(totals), times_reached=reached)


def _better(first: Solution, second: Solution) -> Solution:
    return second if second.total < first.total * GAIN else first
