"""Independent `multistart` searches, until the best recurs.

The winner of each pair is improved by restarts from random parts of it, and by `annealing` if a cluster has
captured it. Beyond a few thousand rows the searches are made on a subsample, and `many_rows` carries them up.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from robfw_builtin.estimators.classical.subsets import many_rows, starts
from robfw_builtin.estimators.classical.subsets.annealing import annealed, is_captured
from robfw_builtin.estimators.classical.subsets.candidates import (
    FINAL_TOLERANCE,
    SAME,
    Candidates,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.multistart import group_rows, multistart
from robfw_builtin.search import Best, restart, through_subsamples

GROUPS = 4  # of starts at the least, since any one group of rows may have most of the outliers
_MAX_SEARCHES = 12  # at effort 1, where the best does not recur
_SEARCH_BUDGET = 120_000  # searches times the products in a step, n (p + 1)^2: about 10 ms
_SUBSAMPLE_GROUPS = 12  # a subsample's size in groups: 1,536 rows or more, where the paper has 1,500
_FINALISTS = 3  # of a search that get swaps, which can change the order of the first few
_NEIGHBOURS = 10  # restarts from parts of a candidate, about one for each halving of a large subset
_NEIGHBOUR_STEPS = 30  # nearly all have converged by then, and the best go on
_NEIGHBOUR_BUDGET = 400_000  # restarts times the sample's entries. With more, local optima barely differ.


def with_restarts(given: SearchSample, effort: float, rng: np.random.Generator) -> Best[Candidates]:
    sample = given.in_standard_order()
    subsample_rows = _SUBSAMPLE_GROUPS * group_rows(sample)
    is_large = sample.n > 2 * subsample_rows

    def searches() -> Iterator[Candidates]:
        for number in itertools.count():
            if is_large:
                found = _by_subsamples(sample, subsample_rows, rng)
            else:
                found = _converged(sample, multistart(sample, 1, rng, informed=number % GROUPS == 0))
            yield found
            if found.objective == -math.inf:
                return

    def perturb_winner(better: Candidates, _: Candidates, round_number: int) -> Candidates:
        """Iterated local search. The winner of four searches or more may be annealed too."""
        return _improved(sample, better, rng, anneal=2**round_number >= GROUPS)

    affordable = _SEARCH_BUDGET // (sample.n * sample.width**2)
    most = 1 if is_large else min(max(affordable, GROUPS), _MAX_SEARCHES)
    best = restart(
        searches(),
        lambda each: each.objective,
        effort=effort,
        max_searches=most,
        tolerance=SAME,
        recombine=perturb_winner,
    )
    weights = best.solution.weights[:1]
    objectives = best.solution.objectives[:1]
    if sample.coverage.biweight:
        objectives = sample.improve(weights, tolerance=FINAL_TOLERANCE)
    return best._replace(solution=Candidates(sample.weights_in(given, weights), objectives))


def _by_subsamples(sample: SearchSample, smallest: int, rng: np.random.Generator) -> Candidates:
    """One search of a large sample. It does the work of `GROUPS` searches of a small one."""
    found = through_subsamples(
        sample,
        sample.n,
        smallest,
        take=SearchSample.subsample,
        solve=lambda part: multistart(part, GROUPS, rng, informed=True),
        refine=many_rows.refine,
        rng=rng,
    )
    if sample.coverage.biweight or _neighbours(sample):
        found = _converged(sample, found)
    for left in reversed(range(GROUPS - 1)):  # as many perturbations as the winners of so many searches get
        found = _improved(sample, found, rng, anneal=not left)
    return found


def _converged(sample: SearchSample, found: Candidates) -> Candidates:
    return sample.best([found.weights[: 1 if sample.coverage.biweight else _FINALISTS]], 1, swaps=True)


def _neighbours(sample: SearchSample) -> int:
    return min(_NEIGHBOURS, _NEIGHBOUR_BUDGET // (sample.n * sample.width))


def _improved(
    sample: SearchSample, best: Candidates, rng: np.random.Generator, *, anneal: bool
) -> Candidates:
    """By restarts near it. An M-scale is smooth, and has no such crowd of local optima."""
    if sample.coverage.biweight or best.objective == -math.inf or not (count := _neighbours(sample)):
        return best
    near = sample.best(
        [starts.random_parts(sample, best.weights[0], count, rng)], _FINALISTS - 1, steps=_NEIGHBOUR_STEPS
    )
    best = sample.best([best.weights[:1], near.weights], 1, swaps=True)
    if anneal and best.objective > -math.inf and is_captured(sample, best.weights[0]):
        return annealed(sample, best, count, rng)
    return best
