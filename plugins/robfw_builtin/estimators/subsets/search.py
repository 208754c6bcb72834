"""The search for the best weights: many starts on few rows, and then the best of them on more.

The nested subsamples are those of Rousseeuw and Van Driessen (1999). Objectives are logarithms throughout.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.subsets import starts
from robfw_builtin.estimators.subsets.capture import annealed, is_captured
from robfw_builtin.estimators.subsets.levels import EXACT, SAME, Goal, Level, Pool
from robfw_builtin.estimators.subsets.rows import Rows
from robfw_builtin.numerics.compiled import compiling

_STARTS, _START_STEPS = 320, 3
_GROUPS = 4  # subsamples among which the starts are shared, since any one may have most of the outliers
_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN = 128, 16
_MAIN_GROUPS = 12  # the rows on which the starts are compared, in groups
_GROWTH = 8  # from one subsample to the next
_SURVIVORS, _TRIAL_STEPS = 10, 3
_FINALISTS = 3
_BANDS = (0.06, 0.02)  # the shares of the rows, on either side of the cutoff, that steps on many rows move
_CLEAR_LEAD = 0.01  # what a start that is not equivariant must win by, so that it seldom has any effect
_SETTLING = 10.0  # what a candidate may yet gain on more rows, in squares of its subsample's noise
_SURPRISE = 3.0  # in noises: a change from a subsample's objective that sampling error does not explain
_ROUGH = 1e-4  # a gain at which to stop, where a finer stage follows
_ROUNDS, _NEIGHBOURS, _NEIGHBOUR_STEPS = 3, 10, 30  # of the search around the best so far
_ROUND_BUDGET = 400_000  # neighbours times entries of the table. In larger ones local optima barely differ.


class Optimum(NamedTuple):
    weights: Floats
    objective: float  # in the table's units


def search(rows: Rows, goal: Goal, effort: float, rng: np.random.Generator) -> Optimum:
    """The best weights found by ceil(effort) searches. A fraction shortens the last one's rounds.

    So more effort only goes further in one sequence of work, and never ends worse.
    """
    given, n = Level(rows.table, goal), rows.table.rows
    whole, best = given.in_order_of_cost(), None
    for number in range(math.ceil(effort)):
        pool = _on_all_rows(whole, rng)
        if goal.smooth:
            pool = whole.best([pool.weights[:1]], 1, gain=EXACT)
        elif neighbours := min(_NEIGHBOURS, _ROUND_BUDGET * (number + 1) // (n * len(rows.table.columns))):
            pool = _refined(whole, pool, neighbours, min(effort - number, 1.0), rng)
        if best is None or pool.objectives[0] < best.objectives[0] - SAME:
            best = pool
    assert best is not None
    return Optimum(whole.within(given, best.weights[:1])[0, :n], float(best.objectives[0]))


def _on_all_rows(whole: Level, rng: np.random.Generator) -> Pool:
    group, levels = max(_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * len(whole.table.columns)), [whole]
    while (size := levels[-1].table.rows) > 2 * _MAIN_GROUPS * group:
        levels.append(levels[-1].subsample(max(size // _GROWTH, _MAIN_GROUPS * group), rng))
    main = levels.pop()
    pool = _explored(main, group, rng)
    for level in reversed(levels):
        pool, main = _carried(pool, main, level), level
    return pool


def _refined(whole: Level, pool: Pool, neighbours: int, share: float, rng: np.random.Generator) -> Pool:
    """After this share of the rounds around the best subset."""
    pool = whole.best([pool.weights[:_FINALISTS]], 1, exchanging=True)
    for _ in range(math.ceil(_ROUNDS * share)):
        around = starts.thinned(whole.table, pool.weights[0], neighbours, rng)
        found = whole.best([around], _FINALISTS - 1, steps=_NEIGHBOUR_STEPS)
        pool = whole.best([pool.weights, found.weights], 1, exchanging=True)
    if share == 1 and pool.objectives[0] > -math.inf and is_captured(whole, pool.weights[0]):
        return annealed(whole, pool, neighbours, rng)
    return pool


def _explored(level: Level, group: int, rng: np.random.Generator) -> Pool:
    """The best local optima that any kind of start leads to."""
    table, pools = level.table, []
    for _ in range(_GROUPS):
        part = level.subsample(group, rng) if table.rows > 2 * group else level
        elemental = starts.elemental(part.table, _STARTS // _GROUPS, rng)
        found = part.best([elemental], _FINALISTS, steps=_START_STEPS).weights
        pools.append(found if part is level else part.within(level, found))
    every_row = starts.every_row(table)
    pool = level.best(
        [*pools, every_row, starts.halves(table, every_row[0], rng)], _SURVIVORS, steps=_TRIAL_STEPS
    )
    if pool.objectives[0] > -math.inf:
        others = [starts.complements(table, pool.weights[:2]), starts.halves(table, pool.weights[0], rng)]
        pool = level.best([pool.weights, *others], _SURVIVORS, steps=_TRIAL_STEPS)
    # The survivors may all have taken in a tight cluster, or all have left it out. These two do the opposite.
    others = [starts.complements(table, pool.weights[:1]), starts.every_row(table)]
    return _or_central(level, level.best([pool.weights, *others], _SURVIVORS + len(others), gain=_ROUGH))


def _or_central(level: Level, pool: Pool) -> Pool:
    central = level.best([starts.central(level.table)], 1, gain=_ROUGH)
    return central if central.objectives[0] < pool.objectives[0] - _CLEAR_LEAD else pool


def _carried(pool: Pool, part: Level, level: Level) -> Pool:
    """From a subsample to its parent."""
    expected = pool.objectives[0]
    pool = level.best([part.within(level, part.rivals(pool))], _SURVIVORS, steps=1)
    # Chance may have given the outliers the majority of the subsample. A smooth fit then spans both parts,
    # and is no worse on more rows.
    if level.goal.smooth or not math.isclose(pool.objectives[0], expected, abs_tol=_SURPRISE * part.noise):
        opposite = starts.complements(level.table, pool.weights[:1])
        pool = _or_central(level, level.best([pool.weights, opposite], _SURVIVORS, steps=_TRIAL_STEPS))
    rivals = pool.weights[pool.objectives <= pool.objectives[0] + _SETTLING * part.noise**2]
    if level.goal.smooth:
        return level.best([rivals], _SURVIVORS, gain=_ROUGH)
    for weights, reach in itertools.product(rivals, _BANDS):
        level.settle(weights, reach)
    return level.best([rivals], _SURVIVORS)


def compile_kernels(searching: bool) -> None:
    from robfw_builtin.estimators.subsets.steps import concentrate

    rows = Rows(np.eye(3), intercept=False, response=True)
    with compiling("least squares and its robust forms", concentrate):
        rows.rank()
        if searching:
            search(rows, Goal(3), 0.01, np.random.default_rng(0))
