"""The search for the weights with the least objective.

1. One column is solved exactly. Any other sample gets `restarts`, by way of `gross_rows` if it has some.
2. If the best weights lie on a hyperplane, `exact` seeks the one that holds most rows.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.classical.location.columnwise import tightest_run
from robfw_builtin.estimators.classical.subsets import exact
from robfw_builtin.estimators.classical.subsets.candidates import Candidates, Coverage, SearchSample
from robfw_builtin.estimators.classical.subsets.design import Design
from robfw_builtin.estimators.classical.subsets.gross_rows import beside_gross_rows
from robfw_builtin.estimators.classical.subsets.lockstep import Plan, in_lockstep
from robfw_builtin.estimators.classical.subsets.restarts import with_restarts
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.search import Best, StandardForm

_TIED_COSTS = 1e-7  # relative, and above the rounding of a rough fit
_MAX_SORTED_ROWS = 4096  # among more, optima seldom tie, and sorting would take as long as the search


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
    sample = SearchSample(design.work, coverage)
    may_tie = design.has_ties and sample.n <= _MAX_SORTED_ROWS
    if not (may_tie and (design.gross.any() or _has_tied_costs(sample))):
        return _search(design, sample, effort, rng)
    # Tied rows can be equally far from every fit, and then their order would choose between equal optima.
    form = StandardForm(design.work.columns[int(design.intercept) :, : sample.n].T)
    design = design.in_order(form.row_order)
    found = _search(design, SearchSample(design.work, coverage), effort, rng)
    return found._replace(weights=form.original_rows(found.weights))


def _has_tied_costs(sample: SearchSample) -> bool:
    """Whether `by_cost` leaves the order of some rows to rounding."""
    order = sample.by_cost
    costs = sample.work.costs[order]
    return bool((costs[1:] - costs[:-1] <= _TIED_COSTS * (costs[1:] + costs[len(costs) // 2])).any())


def _search(design: Design, sample: SearchSample, effort: float, rng: np.random.Generator) -> Optimum:
    needed = sample.coverage.exact_fit_rows()
    counts: dict[str, float] = {"searches": 1, "times_reached": 1}
    if (on_it := exact.majority_tie(design, needed) if design.has_ties else None) is None:
        if design.intercept and sample.width == 2 and not sample.coverage.biweight:
            best = _in_one_column(sample)
        elif 0 < np.count_nonzero(design.gross) <= sample.n - needed:
            best = beside_gross_rows(sample, design.gross, effort, rng)
        else:
            best = with_restarts(sample, effort, rng)
        weights, counts = best.solution.weights[0, : sample.n], best.extras()
        needed = needed if best.loss > -math.inf else 0  # the kernel has counted them
        if (on_it := exact.rows_on_hyperplane(design, weights, needed)) is None:
            return Optimum(weights, best.solution.objective, counts)
    order, weights = sample.by_cost, np.empty(sample.n)
    weights[order] = exact.fullest_hyperplane(design.in_order(order), on_it[order], rng)
    return Optimum(weights, -math.inf, counts)


def _in_one_column(sample: SearchSample) -> Best[Candidates]:
    weights = zero_weights(sample.work, 1)
    weights[0, : sample.n] = tightest_run(sample.work.columns[1, : sample.n], int(sample.coverage.h))
    objectives = sample.improve(weights.copy(), steps=1)
    return Best(Candidates(weights, objectives), objectives[0])


def compile_kernels(searching: bool) -> None:
    from robfw_builtin.estimators.classical.subsets.concentration import concentrate

    with compiling("least squares and its robust forms", concentrate):
        (design := Design(np.eye(3), intercept=False, response=True)).rank()
        if searching:
            (sample := SearchSample(design.work, Coverage(3))).improve(sample.all_rows())
            in_lockstep(sample, zero_weights(sample.work, 0), Plan(1, False, 1), np.random.default_rng(0))
