"""The search for the weights with the least objective.

A sample of up to a few thousand rows gets independent `multistart` searches until the best recurs. The winner
of each pair is improved by restarts from random parts of it, and by `annealing` if a cluster has captured it.
A larger sample gets the first searches on a subsample, whose candidates `many_rows` carries up.

Three kinds of sample go another way: one column, which is solved exactly; one with gross rows; and one with
an exact fit.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.location.columnwise import tightest_run
from robfw_builtin.estimators.classical.losses import Flags
from robfw_builtin.estimators.classical.subsets import exact, many_rows, starts
from robfw_builtin.estimators.classical.subsets.annealing import annealed, is_captured
from robfw_builtin.estimators.classical.subsets.candidates import (
    Candidates,
    Coverage,
    SearchSample,
)
from robfw_builtin.estimators.classical.subsets.design import Design
from robfw_builtin.estimators.classical.subsets.multistart import SHORT_STEPS, group_rows, multistart
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.numerics.ordering import row_order
from robfw_builtin.search import Best, restart, stratified_rows, through_subsamples

_SAME = 1e-9  # searches whose objectives are this close reached one optimum: I-steps converge only linearly
_LAST_DIGITS = 1e-15  # a gain that is only rounding
_GROUPS = 4  # of starts at the least, since any one group of rows may have most of the outliers
_MAX_SEARCHES = 12  # at effort 1, where the best does not recur
_SEARCH_BUDGET = 120_000  # searches times the products in a step, n (p + 1)^2: about 10 ms
_SUBSAMPLE_GROUPS = 12  # a subsample's size in groups: 1,536 rows or more, where the paper has 1,500
_FINALISTS = 3  # of a search that get swaps, which can change the order of the first few
_NEIGHBOURS = 10  # restarts from parts of a candidate, about one for each halving of a large subset
_NEIGHBOUR_STEPS = 30  # nearly all have converged by then, and the best go on
_NEIGHBOUR_BUDGET = 400_000  # restarts times the sample's entries. With more, local optima barely differ.
_MAX_SORTED_ROWS = 4096  # among more, optima seldom tie, and sorting would take as long as the search
_GROSS_STARTS = 32  # they only decide whether a whole search with the gross rows is needed


class Optimum(NamedTuple):
    """For an exact fit, the weights are 1 for all the rows on the hyperplane."""

    weights: Floats
    objective: float  # in the design's units
    counts: dict[str, float]  # `searches` and `times_reached`

    @property
    def is_exact(self) -> bool:
        return self.objective == -math.inf


def search(design: Design, coverage: Coverage, effort: float, rng: np.random.Generator) -> Optimum:
    """The best weights found. Of several exact fits, it is the one that holds most rows."""
    n = design.work.n
    if not design.has_ties or n > _MAX_SORTED_ROWS:
        return _search(design, coverage, effort, rng)
    # Tied rows can be equally far from every fit, and then their order would choose between equal optima.
    order = row_order(design.work.columns[int(design.intercept) :, :n].T)
    found = _search(design.in_order(order), coverage, effort, rng)
    return found._replace(weights=found.weights[order.argsort()])


def _search(design: Design, coverage: Coverage, effort: float, rng: np.random.Generator) -> Optimum:
    sample, needed = SearchSample(design.work, coverage), coverage.exact_fit_rows()
    counts: dict[str, float] = {"searches": 1, "times_reached": 1}
    if (on_it := exact.majority_tie(design, needed)) is None:
        if design.intercept and sample.width == 2 and not coverage.biweight:
            best = _in_one_column(sample)
        elif design.gross.any() and np.count_nonzero(~design.gross) >= needed:
            best = _beside_gross_rows(sample, design.gross, effort, rng)
        else:
            best = _with_restarts(sample, effort, rng)
        weights, counts = best.solution.weights[0, : sample.n], best.extras()
        needed = needed if best.loss > -math.inf else 0  # the kernel has counted them
        if (on_it := exact.rows_on_hyperplane(design, weights, needed)) is None:
            return Optimum(weights, best.solution.objective, counts)
    return Optimum(exact.fullest_hyperplane(design, on_it, rng).astype(np.float64), -math.inf, counts)


def _with_restarts(given: SearchSample, effort: float, rng: np.random.Generator) -> Best[Candidates]:
    sample = given.in_standard_order()
    subsample_rows = _SUBSAMPLE_GROUPS * group_rows(sample)
    is_large = sample.n > 2 * subsample_rows

    def searches() -> Iterator[Candidates]:
        for number in itertools.count():
            if is_large:
                found = _by_subsamples(sample, subsample_rows, rng)
            else:
                found = _converged(sample, multistart(sample, 1, rng, informed=number % _GROUPS == 0))
            yield found
            if found.objective == -math.inf:
                return

    def perturb_winner(better: Candidates, _: Candidates, round_number: int) -> Candidates:
        """Iterated local search. The winner of four searches or more may be annealed too."""
        return _improved(sample, better, rng, anneal=2**round_number >= _GROUPS)

    affordable = _SEARCH_BUDGET // (sample.n * sample.width**2)
    most = 1 if is_large else min(max(affordable, _GROUPS), _MAX_SEARCHES)
    best = restart(
        searches(),
        lambda each: each.objective,
        effort=effort,
        max_searches=most,
        tolerance=_SAME,
        recombine=perturb_winner,
    )
    weights = best.solution.weights[:1]
    objectives = best.solution.objectives[:1]
    if sample.coverage.biweight:
        objectives = sample.improve(weights, tolerance=_LAST_DIGITS)
    return replace(best, solution=Candidates(sample.weights_in(given, weights), objectives))


def _by_subsamples(sample: SearchSample, smallest: int, rng: np.random.Generator) -> Candidates:
    """One search of a large sample. It does the work of `_GROUPS` searches of a small one."""
    found = through_subsamples(
        sample,
        sample.n,
        smallest,
        take=SearchSample.subsample,
        solve=lambda part: multistart(part, _GROUPS, rng, informed=True),
        refine=many_rows.refine,
        rng=rng,
    )
    if sample.coverage.biweight or _neighbours(sample):
        found = _converged(sample, found)
    for left in reversed(range(_GROUPS - 1)):  # as many perturbations as the winners of so many searches get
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


def _in_one_column(sample: SearchSample) -> Best[Candidates]:
    weights = zero_weights(sample.work, 1)
    weights[0, : sample.n] = tightest_run(sample.work.columns[1, : sample.n], int(sample.coverage.h))
    objectives = sample.improve(weights.copy(), steps=1)
    return Best(Candidates(weights, objectives), objectives[0])


def _beside_gross_rows(
    sample: SearchSample, gross: Flags, effort: float, rng: np.random.Generator
) -> Best[Candidates]:
    """Search without the gross rows, and then for a better fit that keeps some.

    So a fit that rejects them does not depend on how far out they are. It also wins a tie, as where a
    factor's level has one gross row and one other.
    """
    near, other_rng = sample.only(np.flatnonzero(~gross)), np.random.default_rng(rng.integers(2**63))
    best = _with_restarts(near, effort, rng)
    found = sample.best([near.weights_in(sample, best.solution.weights)], 1, tolerance=_LAST_DIGITS)
    if found.objective > -math.inf and _gross_rows_may_win(sample, gross, found.objective, other_rng):
        other = _with_restarts(sample, effort, other_rng)
        if other.solution.weights[0, : sample.n][gross].any() and other.loss < found.objective - _SAME:
            return other
    return replace(best, solution=found)


def _gross_rows_may_win(
    sample: SearchSample, gross: Flags, objective: float, rng: np.random.Generator
) -> bool:
    """Whether a few starts through them end, with some still kept, near this objective or below it."""
    if sample.n > 2 * (size := _GROUPS * group_rows(sample)):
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


def compile_kernels(searching: bool) -> None:
    from robfw_builtin.estimators.classical.subsets.concentration import concentrate

    design = Design(np.eye(3), intercept=False, response=True)
    with compiling("least squares and its robust forms", concentrate):
        design.rank()
        if searching:
            (sample := SearchSample(design.work, Coverage(3))).improve(sample.all_rows())
