"""The search for the best weights: many starts on few rows, and then the best of them on more."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.subsets.elimination import Table
from robfw_builtin.estimators.subsets.rows import Rows, blank_weights
from robfw_builtin.estimators.subsets.steps import concentrate
from robfw_builtin.numerics.compiled import compiling

_STARTS = 500
_GROUP = 256


class Goal(NamedTuple):
    """On all the rows: the number to keep, or if the weights are `smooth`, the biweight's sum of 1 - rho."""

    quota: float
    smooth: bool = False


class Optimum(NamedTuple):
    weights: Floats
    objective: float  # its logarithm, in the table's units


def _improved(
    rows: Rows, goal: Goal, table: Table, candidates: Floats, steps: int, keep: int, gain: float = 1e-13
) -> tuple[Floats, Floats]:
    objectives = np.empty(len(candidates))
    quota = goal.quota * table.rows / rows.table.rows
    concentrate(
        table,
        candidates,
        quota if goal.smooth else float(math.ceil(quota)),
        goal.smooth,
        steps,
        gain,
        objectives,
    )
    objectives, first = np.unique(objectives, return_index=True)
    return candidates[first[:keep]], objectives[:keep]


def _starts(table: Table, count: int, rng: np.random.Generator) -> Floats:
    candidates = blank_weights(table, count)
    candidates[np.arange(count)[:, None], rng.integers(table.rows, size=(count, len(table.columns)))] = 1.0
    return candidates


def _with_complements(table: Table, candidates: Floats) -> Floats:
    both = blank_weights(table, 2 * len(candidates))
    both[: len(candidates)] = candidates
    both[len(candidates) :, : table.rows] = candidates[:, : table.rows] == 0
    return both


def search(rows: Rows, goal: Goal, effort: float, rng: np.random.Generator) -> Optimum:
    table = rows.table
    n, starts = table.rows, math.ceil(_STARTS * effort)
    size = max(_GROUP, 10 * len(table.columns))
    if n <= 2 * size:
        pool = _improved(rows, goal, table, _starts(table, starts, rng), 3, 20)[0]
    else:
        pool = blank_weights(table, 12)
        for group in range(4):
            chosen = rng.choice(n, size, replace=False)
            part = rows.part(chosen)
            best = _improved(rows, goal, part, _starts(part, -(-starts // 4), rng), 3, 3)[0]
            pool[3 * group : 3 * group + 3, chosen] = best[np.arange(3) % len(best), :size]
    pool = _improved(rows, goal, table, _with_complements(table, pool), 5, 10 if n < 5000 else 2)[0]
    pool, objectives = _improved(rows, goal, table, pool, 500, 1)
    return Optimum(pool[0, :n], float(objectives[0]))


def compile_kernels(searching: bool) -> None:
    rows = Rows(np.eye(3), intercept=False, response=True)
    with compiling("least squares and its robust forms", concentrate):
        rows.rank()
        if searching:
            search(rows, Goal(3), 0.01, np.random.default_rng(0))
