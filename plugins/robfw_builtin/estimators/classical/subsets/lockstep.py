"""Eight independent searches in lockstep, one in each vector lane."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets.batch_fits import Batch, copy_where, is_any, make_batch
from robfw_builtin.estimators.classical.subsets.batch_steps import concentrate_batch
from robfw_builtin.estimators.classical.subsets.candidates import MAX_STEPS, SAME, TOLERANCE, SearchSample
from robfw_builtin.estimators.classical.subsets.exchange import exchange
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.compiled import kernel
from robfw_builtin.numerics.lanes import NARROW, if_less, narrow, put

_EXACT = math.log(1e-24)  # a mean squared residual that is only rounding, in the design's units
_SHORT_RESOLUTION = 0.3  # over n: costs this close may count as tied in the short steps
_MAX_ENTRY = 1e6  # in the design's units. Beside a greater one the normal equations may lose every digit.


class Plan(NamedTuple):
    """What a search does with its starts."""

    short_steps: int  # for every start
    tolerance: float = math.inf  # the gain down to which the best of them goes on
    patience: int = 0  # turns without a gain at which its swaps stop, or 0 for no swaps
    tenure: int = 1  # the most turns for which a swapped row stays


@kernel
def search_lanes(
    batch: Batch, h: float, biweight: bool, starts: Floats, plan: Plan, spare: Floats, objectives: Floats
) -> None:
    """Take each lane's best start to a local optimum, which is left in the batch's weights."""
    everywhere, least, leaders = narrow(1.0), narrow(math.inf), spare[0]
    is_exact = False
    copy_where(everywhere, starts[0], leaders)
    for index in range(len(starts)):
        copy_where(everywhere, starts[index], batch.weights)
        found = concentrate_batch(batch, h, biweight, plan.short_steps, _SHORT_RESOLUTION / batch.n)
        gains = if_less(found, least - SAME, 1.0, 0.0)
        least = if_less(0.0, gains, found, least)
        copy_where(gains, batch.weights, leaders)
        is_exact = batch.carriers < len(batch.columns) and is_any(if_less(least, _EXACT, 1.0, 0.0))
        if is_exact:
            break
    copy_where(everywhere, leaders, batch.weights)
    if plan.tolerance < math.inf and not is_exact:
        least = concentrate_batch(batch, h, biweight, np.int64(MAX_STEPS), plan.tolerance)
        if plan.patience:
            exchange(batch, plan.patience, plan.tenure, leaders, spare[1])
            least = concentrate_batch(batch, h, biweight, np.int64(MAX_STEPS), plan.tolerance)
    put(objectives, 0, if_less(least, math.inf, least, math.inf))


class Lockstep:
    """`weights` is indexed by row and then lane. Starts have one more axis in front."""

    def __init__(self, sample: SearchSample, rng: np.random.Generator, fixed_rows: int = 0) -> None:
        self.sample, work = sample, sample.work
        self._batch = make_batch(work.columns, work.n + fixed_rows, work.n, work.carriers, rng)
        self.weights, self.objectives = self._batch.weights, np.empty(NARROW)
        self._spare = self.blank_starts(2)

    def search(self, starts: Floats, plan: Plan) -> None:
        """Set each lane's `weights` and `objectives`."""
        h, biweight = self.sample.coverage
        search_lanes(self._batch, float(h), biweight, starts, plan, self._spare, self.objectives)

    def best_lane(self) -> int:
        """The first of equals, so that rounding does not choose."""
        objectives = self.objectives.tolist()
        limit = min(objectives) + SAME
        return next(lane for lane, each in enumerate(objectives) if each <= limit)

    def blank_starts(self, count: int) -> Floats:
        """So many for each lane."""
        return np.zeros((count, *self.weights.shape))

    def dealt(self, weights: Floats) -> Floats:
        """Candidates' weights as starts. They go to the lanes in turn, and again to fill the last turn."""
        dealt = weights[np.arange(len(weights) + -len(weights) % NARROW) % len(weights), : len(self.weights)]
        return np.ascontiguousarray(dealt.reshape(-1, NARROW, len(self.weights)).swapaxes(1, 2))

    def candidates(self) -> Floats:
        """The lanes' weights, in the form that a `SearchSample` takes."""
        weights = zero_weights(self.sample.work, NARROW)
        weights[:, : len(self.weights)] = self.weights.T
        return weights


class OneByOne(Lockstep):
    """The same searches by the steps of `concentration`, which are accurate beside any rows. It has no swaps."""

    def search(self, starts: Floats, plan: Plan) -> None:
        weights = zero_weights(self.sample.work, len(starts) * NARROW)
        weights[:, : len(self.weights)] = starts.swapaxes(1, 2).reshape(len(weights), -1)
        found = self.sample.improve(weights, steps=plan.short_steps).reshape(-1, NARROW)
        leaders = weights[np.rint(found / TOLERANCE).argmin(axis=0) * NARROW + np.arange(NARROW)]
        self.objectives = found.min(axis=0)
        if plan.tolerance < math.inf and found.min() > -math.inf:
            self.objectives = self.sample.improve(leaders, tolerance=plan.tolerance)
        self.weights[:] = leaders.T[: len(self.weights)]


def lockstep_for(sample: SearchSample, rng: np.random.Generator) -> Lockstep:
    return (Lockstep if np.abs(sample.work.columns).max() <= _MAX_ENTRY else OneByOne)(sample, rng)
