"""The search for the best weights: many starts on few rows, and then the best of them on more.

The nested subsamples are those of Rousseeuw and Van Driessen (1999). Objectives are logarithms throughout.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.location.columnwise import tightest_run
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets import starts
from robfw_builtin.estimators.classical.subsets.capture import annealed, is_captured
from robfw_builtin.estimators.classical.subsets.exact import (
    fullest_hyperplane,
    majority_tie,
    rows_on_hyperplane,
)
from robfw_builtin.estimators.classical.subsets.levels import BEHIND, EXACT, SAME, Goal, Level, Pool
from robfw_builtin.estimators.classical.subsets.rows import Rows, blank_weights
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
_GROSS_STARTS = 32  # they only decide whether a whole search with the gross rows is needed
_TIE = 1e-9  # a lead that is only the error of convergence
_ROUGH = 1e-4  # a gain at which to stop, where a finer stage follows
_ROUNDS, _NEIGHBOURS, _NEIGHBOUR_STEPS = 3, 10, 30  # of the search around the best so far
_ROUND_BUDGET = 400_000  # neighbours times entries of the table. In larger ones local optima barely differ.


class Optimum(NamedTuple):
    weights: Floats
    objective: float  # in the table's units

    @property
    def is_exact(self) -> bool:
        """If so, the weighted rows are all those on the hyperplane."""
        return self.objective == -math.inf


def search(rows: Rows, goal: Goal, effort: float, rng: np.random.Generator) -> Optimum:
    """The best weights found. Of several exact fits, it is the one that holds most rows."""
    needed = int(goal.quota) + goal.smooth
    if (on_it := majority_tie(rows, needed)) is None:
        given = Level(rows.table, goal)
        if rows.intercept and len(rows.table.columns) == 2 and not goal.smooth:
            found = _in_one_column(given)
        elif rows.gross.any() and np.count_nonzero(~rows.gross) >= needed:
            found = _beside_gross_rows(given, rows.gross, effort, rng)
        else:
            found = _least_objective(given, effort, rng)
        if (on_it := rows_on_hyperplane(rows, found.weights, needed)) is None:
            return found
    return Optimum(fullest_hyperplane(rows, on_it, rng).astype(np.float64), -math.inf)


def _in_one_column(given: Level) -> Optimum:
    start, n = blank_weights(given.table, 1), given.table.rows
    start[0, :n] = tightest_run(given.table.columns[1, :n], int(given.goal.quota))
    return Optimum(start[0, :n].copy(), float(given.improve(start, steps=1)[0]))


def _beside_gross_rows(given: Level, gross: Flags, effort: float, rng: np.random.Generator) -> Optimum:
    """Search without the gross rows, and then for a better fit that keeps some.

    So a fit that rejects them does not depend on how far out they are. It also wins a tie, as where a
    factor's level has one gross row and one other.
    """
    near, n, other_rng = (
        given.only(np.flatnonzero(~gross)),
        len(gross),
        np.random.default_rng(rng.integers(2**63)),
    )
    start = near.within(given, _least_objective(near, effort, rng).weights[None])
    pool = given.best([start], 1, gain=EXACT)
    best = Optimum(pool.weights[0, :n], float(pool.objectives[0]))
    if not best.is_exact and _gross_rows_may_win(given, gross, best.objective, other_rng):
        other = _least_objective(given, effort, other_rng)
        if other.weights[gross].any() and other.objective < best.objective - _TIE:
            return other
    return best


def _gross_rows_may_win(given: Level, gross: Flags, objective: float, rng: np.random.Generator) -> bool:
    """Whether a few starts through them end, with some still kept, near this objective or below it."""
    level, size = given, _group_rows(given) * _GROUPS
    if len(gross) > 2 * size:
        level = given.subsample(size, rng)
        gross = gross[level.places]
    if not gross.any():
        return False
    trials = starts.elemental(level.table, _GROSS_STARTS, rng)
    trials[np.arange(_GROSS_STARTS), rng.choice(np.flatnonzero(gross), _GROSS_STARTS)] = 1.0
    trials[0, : len(gross)] = gross
    is_near = level.improve(trials, steps=_START_STEPS) < objective + BEHIND * level.noise
    return bool(trials[is_near, : len(gross)][:, gross].any())


def _group_rows(level: Level) -> int:
    return max(_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * len(level.table.columns))


def _least_objective(given: Level, effort: float, rng: np.random.Generator) -> Optimum:
    """The best weights found by ceil(effort) searches. A fraction shortens the last one's rounds.

    So more effort only goes further in one sequence of work, and never ends worse.
    """
    goal, n = given.goal, given.table.rows
    whole, best = given.in_order_of_cost(), None
    for number in range(math.ceil(effort)):
        pool = _on_all_rows(whole, rng)
        if goal.smooth:
            pool = whole.best([pool.weights[:1]], 1, gain=EXACT)
        elif neighbours := min(_NEIGHBOURS, _ROUND_BUDGET * (number + 1) // (n * len(given.table.columns))):
            pool = _refined(whole, pool, neighbours, min(effort - number, 1.0), rng)
        if best is None or pool.objectives[0] < best.objectives[0] - SAME:
            best = pool
    assert best is not None
    return Optimum(whole.within(given, best.weights[:1])[0, :n], float(best.objectives[0]))


def _on_all_rows(whole: Level, rng: np.random.Generator) -> Pool:
    group, levels = _group_rows(whole), [whole]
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
    from robfw_builtin.estimators.classical.subsets.steps import concentrate

    rows = Rows(np.eye(3), intercept=False, response=True)
    with compiling("least squares and its robust forms", concentrate):
        rows.rank()
        if searching:
            _least_objective(Level(rows.table, Goal(3)), 0.01, np.random.default_rng(0))
