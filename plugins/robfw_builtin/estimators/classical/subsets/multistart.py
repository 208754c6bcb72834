"""One round of eight searches from many starts, on a sample of any kind.

With many rows, the elemental starts get their first steps in groups of rows, as in FAST-MCD. Where the plain
normal equations of `lockstep` fail, as beside far rows, the searches are made `one_by_one`.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets import starts
from robfw_builtin.estimators.classical.subsets.candidates import SAME, TOLERANCE, Candidates, SearchSample
from robfw_builtin.estimators.classical.subsets.lockstep import Ends, Plan, in_lockstep
from robfw_builtin.estimators.classical.subsets.workspace import workspace_like, zero_weights
from robfw_builtin.numerics.lanes import NARROW
from robfw_builtin.search import stratified_rows

Searcher: TypeAlias = Callable[[SearchSample, Floats, Plan, np.random.Generator], Ends]

KEPT = 10
"""The candidates that go on from a subsample, as in the paper."""

SHORT_STEPS = 3
"""The start's own fit and the paper's two C-steps."""

ROUGH_TOLERANCE = 1e-4
"""The gain at which to stop, where a finer stage follows."""

GROUPS = 4
"""Of rows at most, since any one group may have most of the outliers."""

_I_STEPS = 5  # of a start. They converge slowly, and after fewer the best start is seldom ahead.
_SCALE_TOLERANCE = 1e-7  # the gain at which a search's I-steps stop
_PATIENCE = 20  # swaps without a gain. More find less than a new search would.
_MIN_GROUP_STARTS = 4  # for each lane, since a group's best then gets steps on all the rows
_MIN_GROUP_ROWS = 128  # fewer than the paper's 300, since stratifying them fixes the outliers' share
_GROUP_ROWS_PER_COLUMN = 16  # so that half of a group still determines a fit well
_CLEAR_LEAD = 0.01  # what a start that is not equivariant must win by, so that it seldom has any effect
_MAX_ENTRY = 1e6  # in the design's units. Beside a greater one the normal equations may lose every digit.


def group_rows(sample: SearchSample) -> int:
    return max(_MIN_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * sample.width)


def searcher_for(sample: SearchSample) -> Searcher:
    return in_lockstep if np.abs(sample.work.columns).max() <= _MAX_ENTRY else one_by_one


def plan_for(sample: SearchSample, count: int, tenure: int) -> Plan:
    """For searches from so many elemental starts and the informed ones, or with 0 from given starts alone."""
    if sample.coverage.biweight:
        return Plan(count, count > 0, _I_STEPS, _SCALE_TOLERANCE)
    h = int(sample.coverage.h)
    movable = max(min(sample.n - h, h - sample.work.carriers), 0)  # if all were barred, the swaps would end
    tenure = min(tenure, movable // 2 + 1)
    return Plan(count, count > 0, SHORT_STEPS, SAME, max(_PATIENCE, 2 * tenure) if movable else 0, tenure)


def multistart(sample: SearchSample, searcher: Searcher, plan: Plan, rng: np.random.Generator) -> Ends:
    size = group_rows(sample)
    if sample.n <= 2 * size:
        return searcher(sample, zero_weights(sample.work, 0), plan, rng)
    # With no swaps to follow, a group decides where its searches end. So for biweights each has its own.
    few = min(GROUPS, math.ceil(plan.elemental / _MIN_GROUP_STARTS))
    found, groups = [], min(NARROW, plan.elemental // 2) if sample.coverage.biweight else few
    brief = Plan(math.ceil(plan.elemental / groups), False, plan.short_steps)
    for _ in range(groups):
        group = sample.subsample(stratified_rows(sample.n, size, rng))
        found.append(group.weights_in(sample, multistart(group, searcher, brief, rng).weights))
    plan = plan._replace(elemental=0)
    # Each search goes on from one group. If all chose among the same groups, they would agree too readily.
    by_search = np.concatenate(found).reshape(NARROW, groups, -1)
    return searcher(sample, by_search.swapaxes(0, 1).reshape(NARROW * groups, -1), plan, rng)


def one_by_one(sample: SearchSample, given: Floats, plan: Plan, rng: np.random.Generator) -> Ends:
    """The searches of `in_lockstep`, by the steps of `concentration`, which are accurate beside any rows.

    One more start for each is the end of a search in lockstep on the whitened rows. Whitening mends nearly
    collinear columns, and shows a far cluster as such, though it blurs the other rows.
    """
    weights = [given, starts.elemental(sample, plan.elemental * NARROW, rng)]
    if goes_on := plan.tolerance < math.inf:
        matrix, columns = sample.whitening(sample.all_rows()[0])
        whitened = workspace_like(sample.work, matrix @ columns[:, : sample.n], 0.0)
        weights.append(in_lockstep(SearchSample(whitened, sample.coverage), given, plan, rng).weights)
    trials = np.concatenate(weights)
    found = sample.improve(trials, steps=max(plan.short_steps, SHORT_STEPS)).reshape(-1, NARROW)
    leaders = trials[np.rint(found / TOLERANCE).argmin(axis=0) * NARROW + np.arange(NARROW)]
    if goes_on and found.min() > -math.inf:
        return Ends(leaders, sample.improve(leaders, tolerance=plan.tolerance).tolist())
    return Ends(leaders, found.min(axis=0).tolist())


def or_from_medians(sample: SearchSample, best: Candidates) -> Candidates:
    """The local optimum from the rows nearest to the medians, if a few steps show that to be better."""
    other = sample.best([starts.nearest_to_medians(sample)], 1, steps=2 * SHORT_STEPS)
    if other.objective < best.objective - _CLEAR_LEAD:
        return sample.best([other.weights], 1, tolerance=ROUGH_TOLERANCE)
    return best
