"""One search from many starts, as in FAST-MCD (Rousseeuw and Van Driessen 1999, section 5).

1. Draw elemental starts, and give each a few concentration steps. With many rows, do so in groups of rows.
2. Give the best of each group a few steps on all the rows.
3. Concentrate the best of those until they converge.

An *informed* search adds starts that use the data: all the rows, halves along projections, the rows that the
best candidates reject, and the rows nearest to the medians. They find the clean part of a sample with so many
columns and outliers that no random start does.
"""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.subsets import starts
from robfw_builtin.estimators.classical.subsets.candidates import Candidates, SearchSample
from robfw_builtin.search import stratified_rows

KEPT = 10
"""The candidates that go on from one stage to the next, as in the paper."""

SHORT_STEPS = 3
"""The start's own fit and the paper's two C-steps."""

ROUGH_TOLERANCE = 1e-4
"""The gain at which to stop, where a finer stage follows."""

_STARTS = 64  # in a group. An effort of 1 has four groups or more, where the paper has 500 starts.
_KEPT_OF_GROUP = 3  # so that four groups give about the paper's ten
_MIN_GROUP_ROWS = 128  # fewer than the paper's 300, since stratifying them fixes the outliers' share
_GROUP_ROWS_PER_COLUMN = 16  # so that half of a group still determines a fit well
_CLEAR_LEAD = 0.01  # what a start that is not equivariant must win by, so that it seldom has any effect


def group_rows(sample: SearchSample) -> int:
    return max(_MIN_GROUP_ROWS, _GROUP_ROWS_PER_COLUMN * sample.width)


def multistart(sample: SearchSample, groups: int, rng: np.random.Generator, *, informed: bool) -> Candidates:
    """The best local optima, each converged roughly."""
    found = [_best_of_group(sample, rng) for _ in range(groups)]
    if not informed:
        return sample.best(found, 1, tolerance=ROUGH_TOLERANCE)
    halves = starts.projected_halves(sample, sample.all_rows()[0], rng)
    best = sample.best([*found, sample.all_rows(), halves], _KEPT_OF_GROUP * groups, steps=SHORT_STEPS)
    if best.objective > -math.inf:
        halves = starts.projected_halves(sample, best.weights[0], rng)
        best = sample.best([best.weights, halves], _KEPT_OF_GROUP * groups, steps=SHORT_STEPS)
    # These may all have taken in a tight cluster, or all have left it out. Two more starts do the opposite.
    others = [starts.complements(sample, best.weights[:1]), sample.all_rows()]
    return or_from_medians(
        sample, sample.best([best.weights, *others], KEPT + len(others), tolerance=ROUGH_TOLERANCE)
    )


def or_from_medians(sample: SearchSample, best: Candidates) -> Candidates:
    other = sample.best([starts.nearest_to_medians(sample)], 1, tolerance=ROUGH_TOLERANCE)
    return other if other.objective < best.objective - _CLEAR_LEAD else best


def _best_of_group(sample: SearchSample, rng: np.random.Generator) -> Floats:
    size = group_rows(sample)
    group = sample.subsample(stratified_rows(sample.n, size, rng)) if sample.n > 2 * size else sample
    weights = group.best([starts.elemental(group, _STARTS, rng)], _KEPT_OF_GROUP, steps=SHORT_STEPS).weights
    return weights if group is sample else group.weights_in(sample, weights)
