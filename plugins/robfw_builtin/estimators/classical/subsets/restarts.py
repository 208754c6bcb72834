"""Rounds of independent `multistart` searches, for as long as the landscape shows itself to be hard.

If all eight searches of the first round agree, that is the end. The more of them miss the best value, the
likelier is a better one that few starts lead to, and the more rounds follow. A best value that has not recurred
is improved by restarts from random parts of it. Beyond a few thousand rows the searches are made on a
subsample, and `many_rows` carries them up.
"""

import itertools
import math

import numpy as np

from robfw_builtin.estimators.classical.subsets import many_rows, starts
from robfw_builtin.estimators.classical.subsets.candidates import (
    FINAL_TOLERANCE,
    SAME,
    Candidates,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.lockstep import Lockstep, OneByOne, Plan, lockstep_for
from robfw_builtin.estimators.classical.subsets.multistart import (
    KEPT,
    MAX_STARTS,
    MIN_STARTS,
    ROUGH_TOLERANCE,
    group_rows,
    multistart,
    or_from_medians,
    starts_needed,
)
from robfw_builtin.numerics.lanes import NARROW
from robfw_builtin.search import Best, restart, through_subsamples
from robfw_builtin.search.restarts import RECURRENCES

_MAX_ROUNDS = 12  # at effort 1, where the best does not recur
_FULL_ROUNDS_WORK = 20_000  # products in a step up to which that many are made. More get fewer, as its root.
_ROW_OVERHEAD = 100  # what selecting and swapping cost for each row, in products
_DOUBT = 0.75  # the share of the most rounds that is made, for each share of the searches that miss the best
_SUBSAMPLE_GROUPS = 12  # a subsample's size in groups: 1,536 rows or more, where the paper has 1,500

_C_STEPS = 2  # of a start. Swaps make up for a third.
_I_STEPS = 5  # of a start. They converge slowly, and after fewer the best start is seldom ahead.
_LANE_TOLERANCE = 1e-8  # the gain at which I-steps stop
_SAME_SCALE = 1e-6  # objectives that they have left this close are one optimum
_MAX_ERROR = 1e-5  # of a lane's objective. More shows that the normal equations have lost their digits.
_PATIENCE = 20  # swaps without a gain. More find less than a new search would.
_TENURES = (7, 5, 12)  # by round, since the best one differs between samples

_PARTS = 2  # restarts from random parts in each lane
_FAILURES = 1
_MAX_IMPROVED_ENTRIES = 400_000  # of a sample. With more, local optima barely differ.


def with_restarts(given: SearchSample, effort: float, rng: np.random.Generator) -> Best[Candidates]:
    sample = given.in_standard_order()
    if sample.n > 2 * (smallest := _SUBSAMPLE_GROUPS * group_rows(sample)):
        searches = (_by_subsamples(sample, smallest, rng) for _ in itertools.count())
        best = restart(searches, lambda each: each.objective, effort=effort, max_searches=1, tolerance=SAME)
    else:
        best = _in_rounds(sample, effort, rng)
    weights, objectives = best.solution.weights[:1], best.solution.objectives[:1]
    if sample.coverage.biweight:
        objectives = sample.improve(weights, tolerance=FINAL_TOLERANCE)
    return best._replace(solution=Candidates(sample.weights_in(given, weights), objectives))


def _in_rounds(sample: SearchSample, effort: float, rng: np.random.Generator) -> Best[Candidates]:
    work = sample.n * (sample.width**2 + _ROW_OVERHEAD)
    most = effort * max(_MAX_ROUNDS * math.sqrt(min(_FULL_ROUNDS_WORK / work, 1)), 1)
    tolerance, needed = _SAME_SCALE if sample.coverage.biweight else SAME, starts_needed(sample)
    lanes, found = _round(lockstep_for(sample, rng), min(needed, MAX_STARTS), 0, needed > MAX_STARTS, rng)
    best, improved = found, math.inf
    for number in itertools.count(1):
        if best.times_reached < RECURRENCES and best.loss < improved:
            child = _improved(sample, best.solution, lanes, number, rng)
            if child.objective < best.loss - tolerance:
                best = Best(child, child.objective, best.searches)
            improved = best.loss
        missed = 1 - best.times_reached / best.searches
        is_settled = best.times_reached >= effort * RECURRENCES and number >= _DOUBT * missed * most
        if is_settled or number >= most or best.loss == -math.inf:
            break
        lanes, found = _round(lanes, MIN_STARTS, number, False, rng)
        best = best.joined(found, tolerance)
    return best


def _round(
    lanes: Lockstep, count: int, number: int, informed: bool, rng: np.random.Generator
) -> tuple[Lockstep, Best[Candidates]]:
    """Its best, with the lanes to go on with: these, unless they prove to be inaccurate."""
    sample = lanes.sample
    multistart(lanes, count, _plan(sample, number), rng, informed=informed)
    least = lanes.objectives[lane := lanes.best_lane()]
    found = sample.best([lanes.candidates()[lane : lane + 1]], 1, steps=1)
    if found.objective == -math.inf:
        return lanes, Best(found, -math.inf)
    if not (abs(found.objective - least) <= _MAX_ERROR or isinstance(lanes, OneByOne)):
        return _round(OneByOne(sample, rng), count, number, informed, rng)
    if informed and (other := or_from_medians(sample, found)) is not found:
        other = sample.best([other.weights], 1)
        return lanes, Best(other, other.objective, NARROW)
    tolerance = _SAME_SCALE if sample.coverage.biweight else SAME
    reached = int(np.count_nonzero(lanes.objectives <= least + tolerance))
    return lanes, Best(found, found.objective, NARROW, reached)


def _plan(sample: SearchSample, number: int) -> Plan:
    if sample.coverage.biweight:
        return Plan(_I_STEPS, _LANE_TOLERANCE)
    h = int(sample.coverage.h)
    movable = min(sample.n - h, h - sample.work.carriers)  # if all were barred, the swaps would end
    return Plan(_C_STEPS, SAME, _PATIENCE * (movable > 0), min(_TENURES[number % len(_TENURES)], movable // 2 + 1))


def _improved(
    sample: SearchSample, best: Candidates, lanes: Lockstep | None, number: int, rng: np.random.Generator
) -> Candidates:
    """By restarts from parts of it, for as long as they gain. Without accurate `lanes`, on a band of rows."""
    failures = 0
    while best.objective > -math.inf and failures < _FAILURES:
        weights, number = best.weights[:1].copy(), number + 1
        if type(lanes) is Lockstep:
            lanes.search(starts.random_parts(lanes, weights[0], _PARTS, rng), _plan(sample, number))
            weights[0] = lanes.candidates()[lanes.best_lane()]
        elif not sample.coverage.biweight and (band := many_rows.band_for_swaps(sample, weights[0])):
            near = Lockstep(band.sample, rng, fixed_rows=sample.width)
            near.search(starts.random_parts(near, band.weights, _PARTS, rng), _plan(band.sample, number))
            weights[0, band.rows] = near.weights[: len(band.rows), near.best_lane()]
        else:
            break
        found = sample.best([weights], 1, tolerance=_LANE_TOLERANCE)
        best, failures = (found, 0) if found.objective < best.objective - SAME else (best, failures + 1)
    return best


def _by_subsamples(sample: SearchSample, smallest: int, rng: np.random.Generator) -> Candidates:
    """One search of a large sample."""
    found = through_subsamples(
        sample,
        sample.n,
        smallest,
        take=SearchSample.subsample,
        solve=lambda part: _rough_optima(lockstep_for(part, rng), rng),
        refine=many_rows.refine,
        rng=rng,
    )
    if sample.coverage.biweight:
        return sample.best([found.weights[:1]], 1)
    is_crowded = sample.n * sample.width <= _MAX_IMPROVED_ENTRIES
    return _improved(sample, found, None, 0, rng) if is_crowded else found


def _rough_optima(lanes: Lockstep, rng: np.random.Generator) -> Candidates:
    """Those of a subsample, of which more rows will show the best."""
    sample = lanes.sample
    multistart(lanes, MAX_STARTS, Plan(_plan(sample, 0).short_steps, ROUGH_TOLERANCE), rng, informed=True)
    found = lanes.candidates()
    others = [starts.complements(sample, found[[lanes.best_lane()]]), sample.all_rows()]
    best = sample.best([found, *others], KEPT, tolerance=ROUGH_TOLERANCE)
    return or_from_medians(sample, best)
