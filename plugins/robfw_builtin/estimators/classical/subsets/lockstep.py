"""Eight independent searches in lockstep, one in each vector lane, as in FAST-MCD and Fast-S.

1. Give each of a lane's starts a few concentration steps (Rousseeuw and Van Driessen 1999, section 5).
2. Concentrate the best of them until it converges, and for the MCD and LTS go on with swaps.

An *informed* search adds starts that use the data: halves of all the rows, halves of the best start's rows,
and the rows that this rejects. They find the clean part of a sample with so many columns and outliers that no
random start does.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets import batch_starts
from robfw_builtin.estimators.classical.subsets.batch_fits import (
    TILE,
    Batch,
    copy_where,
    is_any,
    order_columns,
)
from robfw_builtin.estimators.classical.subsets.batch_steps import concentrate_batch
from robfw_builtin.estimators.classical.subsets.candidates import MAX_STEPS, SAME, SearchSample
from robfw_builtin.estimators.classical.subsets.exchange import exchange
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.compiled import kernel
from robfw_builtin.numerics.lanes import NARROW, get, if_less, narrow, put

_EXACT = math.log(1e-24)  # a mean squared residual that is only rounding, in the design's units
_SHORT_RESOLUTION = 0.3  # over n: costs this close may count as tied in the short steps
_INFORMED_STARTS = 5  # two pairs of halves, and the rejected rows

# What an informed start must win by, in each lane. These starts are alike and converge sooner than random
# ones, so with no such lead all the lanes could agree on an optimum that is not the best.
_INFORMED_LEADS = np.array([SAME, 0.15, 0.15, 0.15] * (NARROW // 4))


class Plan(NamedTuple):
    """What each search does."""

    elemental: int  # its random starts
    informed: bool
    short_steps: int  # for every start
    tolerance: float = math.inf  # the gain down to which the best start goes on
    patience: int = 0  # turns without a gain at which its swaps stop, or 0 for no swaps
    tenure: int = 1  # the most turns for which a swapped row stays
    max_steps: int = MAX_STEPS


class Ends(NamedTuple):
    """Where the searches ended, in the order of their lanes."""

    weights: Floats
    objectives: list[float]

    def best(self) -> Floats:
        """As one candidate. It is the first of equals, so that rounding does not choose."""
        limit = min(self.objectives) + SAME
        lane = [each <= limit for each in self.objectives].index(True)
        return self.weights[lane : lane + 1]


def in_lockstep(sample: SearchSample, given: Floats, plan: Plan, rng: np.random.Generator) -> Ends:
    """The `given` starts are dealt to the lanes in turn. Each lane must get as many, which may be none."""
    work, (h, biweight) = sample.work, sample.coverage
    noise = rng.random((work.n + plan.elemental * work.carriers, NARROW))
    weights, objectives = zero_weights(work, NARROW), np.empty(NARROW)
    shape = work.n, work.n + sample.fixed_rows, work.carriers
    search_lanes(work.columns, shape, float(h), biweight, given, plan, noise, weights, objectives)
    return Ends(weights, objectives.tolist())


@kernel
def search_lanes(
    columns: Floats,
    shape: tuple[int, int, int],
    h: float,
    biweight: bool,
    given: Floats,
    plan: Plan,
    noise: Floats,
    weights: Floats,
    objectives: Floats,
) -> None:
    """`shape` has the rows to choose from, those with the fixed ones, and the carriers."""
    (n, rows, carriers), width = shape, len(columns)
    by_row = np.zeros((6, rows + -rows % TILE, NARROW))
    by_column = np.zeros((width + 2, width + TILE, NARROW))  # the matrix, and then two vectors
    lists, leaders, spare = np.empty((3, rows + TILE), np.uint32), by_row[4], by_row[5]
    arrays = noise, by_row[0], by_row[1], by_row[2], by_row[3], by_column, by_column[-1], by_column[-2], lists
    batch, whole = Batch(n, carriers, columns, *arrays), Batch(n, width, columns, *arrays)
    order_columns(batch)

    everywhere, least, is_exact = narrow(1.0), narrow(math.inf), False
    dealt = len(given) // NARROW
    for turn in range(dealt + plan.elemental + _INFORMED_STARTS * plan.informed):
        informed_turn = turn - dealt - plan.elemental
        if turn < dealt:
            batch_starts.deal(batch, given, turn * NARROW)
        elif informed_turn < 0:
            batch_starts.elemental(batch, n + (turn - dealt) * carriers)
        elif informed_turn == _INFORMED_STARTS - 1:
            batch_starts.complement(batch, leaders)
        else:
            copy_where(everywhere, spare if informed_turn % 2 else leaders, batch.weights)
            if informed_turn == 0:
                batch_starts.weigh_all(batch, 1.0)
            if informed_turn % 2 == 0:
                batch_starts.split(whole, spare)
        found = concentrate_batch(batch, h, biweight, plan.short_steps, _SHORT_RESOLUTION / n)
        lead = get(_INFORMED_LEADS, 0) if informed_turn >= 0 else narrow(SAME)
        gains = if_less(found, least - lead, 1.0, 0.0)
        least = if_less(0.0, gains, found, least)
        copy_where(gains, batch.weights, leaders)
        is_exact = is_any(if_less(_EXACT if carriers < width else -math.inf, least, 0.0, 1.0))
        if is_exact:
            break

    copy_where(everywhere, leaders, batch.weights)
    if plan.tolerance < math.inf and not is_exact:
        least = concentrate_batch(batch, h, biweight, plan.max_steps, plan.tolerance)
        if plan.patience:
            exchange(batch, plan.patience, plan.tenure, leaders, spare)
            least = concentrate_batch(batch, h, biweight, plan.max_steps, plan.tolerance)
    put(objectives, 0, if_less(least, math.inf, least, math.inf))  # a lane that has failed gives no NaN
    for lane in range(NARROW):
        for i in range(rows):
            weights[lane, i] = batch.weights[i, lane] if batch.weights[i, lane] > 0 else 0.0
