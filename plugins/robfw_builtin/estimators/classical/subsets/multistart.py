"""One round of eight searches, each from many starts, as in FAST-MCD (Rousseeuw and Van Driessen 1999).

1. Draw elemental starts, and give each a few concentration steps. With many rows, do so in groups of rows,
   and give the best of each group a few steps on all the rows.
2. Concentrate each search's best start until it converges, and for the MCD and LTS go on with swaps.

An *informed* round adds starts that use the data: all the rows, halves along projections, and the rows that
the best candidate rejects. They find the clean part of a sample with so many columns and outliers that no
random start does.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets import starts
from robfw_builtin.estimators.classical.subsets.candidates import Candidates, SearchSample
from robfw_builtin.estimators.classical.subsets.lockstep import Lockstep, Plan
from robfw_builtin.numerics.lanes import NARROW
from robfw_builtin.search import stratified_rows

KEPT = 10
"""The candidates that go on from a subsample, as in the paper."""

SHORT_STEPS = 3
"""The start's own fit and the paper's two C-steps."""

ROUGH_TOLERANCE = 1e-4
"""The gain at which to stop, where a finer stage follows."""

GROUPS = 4
"""Of rows, since any one group may have most of the outliers."""

MIN_STARTS = 8
"""For each search. Beyond that, more searches do more good than more starts."""

MAX_STARTS = 24
"""For each search. With the informed starts that is about half of the paper's 500 in a round."""

_CLEAN_STARTS = 7  # expected in a round at the breakdown point, so that one round in 1,000 has none
_MIN_GROUP_ROWS = 128  # fewer than the paper's 300, since stratifying them fixes the outliers' share
_GROUP_ROWS_PER_COLUMN = 16  # so that half of a group still determines a fit well
_CLEAR_LEAD = 0.01  # what a start that is not equivariant must win by, so that it seldom has any effect


def group_rows(sample: SearchSample) -> int:
    return max(_MIN_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * sample.width)


def starts_needed(sample: SearchSample) -> int:
    """For each search, if some start of the round is to be free of outliers."""
    clean = (sample.coverage.h / sample.n) ** sample.work.carriers
    return max(math.ceil(_CLEAN_STARTS / NARROW / max(clean, 1e-9)), MIN_STARTS)


def multistart(lanes: Lockstep, count: int, plan: Plan, rng: np.random.Generator, *, informed: bool) -> None:
    """Begin each lane's search anew, from `count` elemental starts."""
    sample, short = lanes.sample, Plan(plan.short_steps)
    found = _from_groups(lanes, count, short, rng)
    if informed:
        everything = sample.all_rows()
        halves = starts.projected_halves(sample, everything[0], rng)
        lanes.search(np.concatenate([found, lanes.dealt(halves)]), short)
        best = lanes.candidates()[[lanes.best_lane()]]
        halves = starts.projected_halves(sample, best[0], rng)
        # The best may have taken in a tight cluster, or have left it out. Two more starts do the opposite.
        others = lanes.dealt(np.concatenate([halves, starts.complements(sample, best), everything]))
        found = np.concatenate([lanes.weights[None], others])
    lanes.search(found, plan)


def or_from_medians(sample: SearchSample, best: Candidates) -> Candidates:
    other = sample.best([starts.nearest_to_medians(sample)], 1, tolerance=ROUGH_TOLERANCE)
    return other if other.objective < best.objective - _CLEAR_LEAD else best


def _from_groups(lanes: Lockstep, count: int, plan: Plan, rng: np.random.Generator) -> Floats:
    """Elemental starts, or with many rows each group's best."""
    sample, size = lanes.sample, group_rows(lanes.sample)
    if sample.n <= 2 * size:
        return starts.elemental(lanes, count, rng)
    found = lanes.blank_starts(min(GROUPS, count // GROUPS))
    for best in found:
        group = type(lanes)(sample.subsample(stratified_rows(sample.n, size, rng)), rng)
        group.search(starts.elemental(group, count // len(found), rng), plan)
        best[group.sample.indices] = group.weights[:size]
    return found
