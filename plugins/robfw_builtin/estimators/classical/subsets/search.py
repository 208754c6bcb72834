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
from robfw_builtin.estimators.classical.subsets.restarts import with_restarts
from robfw_builtin.estimators.classical.subsets.workspace import zero_weights
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.search import Best, StandardForm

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
    n = design.work.n
    if not design.has_ties or n > _MAX_SORTED_ROWS:
        return _search(design, coverage, effort, rng)
    # Tied rows can be equally far from every fit, and then their order would choose between equal optima.
    form = StandardForm(design.work.columns[int(design.intercept) :, :n].T)
    found = _search(design.in_order(form.row_order), coverage, effort, rng)
    return found._replace(weights=form.original_rows(found.weights))


def _search(design: Design, coverage: Coverage, effort: float, rng: np.random.Generator) -> Optimum:
    sample, needed = SearchSample(design.work, coverage), coverage.exact_fit_rows()
    counts: dict[str, float] = {"searches": 1, "times_reached": 1}
    if (on_it := exact.majority_tie(design, needed)) is None:
        if design.intercept and sample.width == 2 and not coverage.biweight:
            best = _in_one_column(sample)
        elif design.gross.any() and np.count_nonzero(~design.gross) >= needed:
            best = beside_gross_rows(sample, design.gross, effort, rng)
        else:
            best = with_restarts(sample, effort, rng)
        weights, counts = best.solution.weights[0, : sample.n], best.extras()
        needed = needed if best.loss > -math.inf else 0  # the kernel has counted them
        if (on_it := exact.rows_on_hyperplane(design, weights, needed)) is None:
            return Optimum(weights, best.solution.objective, counts)
    return Optimum(exact.fullest_hyperplane(design, on_it, rng).astype(np.float64), -math.inf, counts)


def _in_one_column(sample: SearchSample) -> Best[Candidates]:
    weights = zero_weights(sample.work, 1)
    weights[0, : sample.n] = tightest_run(sample.work.columns[1, : sample.n], int(sample.coverage.h))
    objectives = sample.improve(weights.copy(), steps=1)
    return Best(Candidates(weights, objectives), objectives[0])


def compile_kernels(searching: bool) -> None:
    from robfw_builtin.estimators.classical.subsets.concentration import concentrate

    design = Design(np.eye(3), intercept=False, response=True)
    with compiling("least squares and its robust forms", concentrate):
        design.rank()
        if searching:
            (sample := SearchSample(design.work, Coverage(3))).improve(sample.all_rows())
