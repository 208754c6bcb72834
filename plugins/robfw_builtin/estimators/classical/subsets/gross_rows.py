"""The search in a sample with rows that are orders of magnitude beyond the rest."""

import math

import numpy as np

from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets import many_rows, starts
from robfw_builtin.estimators.classical.subsets.candidates import (
    FINAL_TOLERANCE,
    SAME,
    Candidates,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.multistart import GROUPS, SHORT_STEPS, group_rows
from robfw_builtin.estimators.classical.subsets.restarts import with_restarts
from robfw_builtin.search import Best, stratified_rows

_GROSS_STARTS = 32  # they only decide whether a whole search with the gross rows is needed


def beside_gross_rows(
    sample: SearchSample, gross: Flags, effort: float, rng: np.random.Generator
) -> Best[Candidates]:
    """Search without the gross rows, and then for a better fit that keeps some.

    So a fit that rejects them does not depend on how far out they are. It also wins a tie, as where a
    factor's level has one gross row and one other.
    """
    near, other_rng = sample.only(np.flatnonzero(~gross)), np.random.default_rng(rng.integers(2**63))
    best = with_restarts(near, effort, rng)
    found = sample.best([near.weights_in(sample, best.solution.weights)], 1, tolerance=FINAL_TOLERANCE)
    if found.objective > -math.inf and _gross_rows_may_win(sample, gross, found.objective, other_rng):
        other = with_restarts(sample, effort, other_rng)
        if other.solution.weights[0, : sample.n][gross].any() and other.loss < found.objective - SAME:
            return other
    return best._replace(solution=found)


def _gross_rows_may_win(
    sample: SearchSample, gross: Flags, objective: float, rng: np.random.Generator
) -> bool:
    """Whether a few starts through them end, with some still kept, near this objective or below it."""
    if sample.n > 2 * (size := GROUPS * group_rows(sample)):
        sample = sample.subsample(stratified_rows(sample.n, size, rng))
        gross = gross[sample.indices]
    if not gross.any():
        return False
    trials = starts.elemental(sample, _GROSS_STARTS, rng)
    trials[np.arange(_GROSS_STARTS), rng.choice(np.flatnonzero(gross), _GROSS_STARTS)] = 1.0
    trials[0, : sample.n] = gross
    objectives = sample.improve(trials, steps=SHORT_STEPS)
    is_near = objectives < objective + many_rows.MAX_CHANCE_LAG * sample.sampling_error
    return bool(trials[is_near, : sample.n][:, gross].any())
