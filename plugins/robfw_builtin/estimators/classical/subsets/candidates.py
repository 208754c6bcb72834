"""A sample or a subsample, on which candidate weights are improved and ranked."""

import functools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.concentration import concentrate
from robfw_builtin.estimators.classical.subsets.least_squares import solve
from robfw_builtin.estimators.classical.subsets.workspace import (
    Workspace,
    padded,
    workspace_like,
    zero_weights,
)

TOLERANCE = 1e-11
"""Objectives this close are one. It is about what the normal equations lose."""

SAME = 1e-9
"""Searches whose objectives are this close reached one optimum, since I-steps converge only linearly."""

FINAL_TOLERANCE = 1e-15
"""The gain at which a winner's last steps stop, which is only rounding."""

ROUGH_PIVOT_RATIO = 1e-10
"""Where fits only guide the search, the normal equations may lose ten digits."""

MAX_STEPS = 2000
"""A safeguard: C-steps end within dozens, and I-steps within hundreds."""


class Coverage(NamedTuple):
    """h is the number of rows to keep, or with `biweight` weights the sum of 1 - rho."""

    h: float
    biweight: bool = False

    def exact_fit_rows(self) -> int:
        """How many rows on a hyperplane make the objective 0."""
        return int(self.h) + self.biweight


class Candidates(NamedTuple):
    """Weights for every row, with their objectives. The best comes first."""

    weights: Floats
    objectives: Floats

    @property
    def objective(self) -> float:
        """The best one's."""
        return float(self.objectives[0])


class SearchSample:
    """`indices` are those of its rows in the sample that it was taken from.

    The `fixed_rows` come after the n rows to choose from, and keep their weights.
    """

    def __init__(
        self, work: Workspace, coverage: Coverage, indices: Ints | None = None, fixed_rows: int = 0
    ) -> None:
        self.work, self.coverage, self.indices, self.fixed_rows = work, coverage, indices, fixed_rows
        self.n, self.width = work.n, len(work.columns)
        self.sampling_error = math.sqrt(self.width / self.n)  # the order of a fit's, and of its objective's

    def in_standard_order(self) -> "SearchSample":
        """Sorted by `by_cost`. Unlike that of `StandardForm`, this order is the same in any coordinates.

        The two samples write their fits to the same arrays.
        """
        columns = padded(self.width, self.n)
        columns[:, : self.n] = self.work.columns.take(self.by_cost, axis=1)
        ordered = SearchSample(self.work._replace(columns=columns), self.coverage, self.by_cost)
        ordered.by_cost = np.arange(self.n)
        return ordered

    @functools.cached_property
    def by_cost(self) -> Ints:
        """The rows in the order of their costs under the fit to all of them."""
        rough = self.work._replace(min_pivot_ratio=ROUGH_PIVOT_RATIO)
        solve(rough, self.all_rows()[0], float(self.n), False, np.zeros(0))
        return self.work.costs[: self.n].argsort()

    def only(self, indices: Ints) -> "SearchSample":
        """These rows, with the same h. Any others count as rejected."""
        work = workspace_like(self.work, self.work.columns.take(indices, axis=1), self.work.min_pivot_ratio)
        return SearchSample(work, self.coverage, indices)

    def subsample(self, ranks: Ints) -> "SearchSample":
        """The rows with these ranks in `by_cost`, and their share of h."""
        indices, h = np.sort(self.by_cost[ranks]), self.coverage.h * len(ranks) / self.n
        work = workspace_like(self.work, self.work.columns.take(indices, axis=1), ROUGH_PIVOT_RATIO)
        return SearchSample(
            work, self.coverage._replace(h=h if self.coverage.biweight else math.ceil(h)), indices
        )

    def all_rows(self) -> Floats:
        """One candidate, with every weight 1."""
        weights = zero_weights(self.work, 1)
        weights[:, : self.n] = 1.0
        return weights

    def weights_in(self, parent: "SearchSample", weights: Floats) -> Floats:
        """These candidates' weights, for the rows of the sample that this one was taken from."""
        wider = zero_weights(parent.work, len(weights))
        wider[:, self.indices] = weights[:, : self.n]
        return wider

    def whitening(self, weights: Floats) -> tuple[Floats, Floats]:
        """Fit the rows. The product of the two results has the identity as its weighted mean square."""
        work, total = self.work, float(weights.sum())
        is_reduced = solve(work, weights, total, False, np.zeros(0))[1]
        factors = np.sqrt(total / np.where(work.diagonal > 0, work.diagonal, np.inf))
        return factors[:, None] * work.inverse, work.reduced if is_reduced else work.columns

    def improve(self, weights: Floats, *, steps: int = MAX_STEPS, tolerance: float = TOLERANCE) -> Floats:
        """Concentrate these candidates in place, and give their objectives."""
        (h, biweight), objectives = self.coverage, np.array([math.inf] * len(weights))
        concentrate(self.work, weights, float(h), biweight, steps, tolerance, objectives)
        return objectives

    def best(
        self,
        starts: list[Floats],
        count: int,
        *,
        steps: int = MAX_STEPS,
        tolerance: float = TOLERANCE,
    ) -> Candidates:
        """The `count` best and distinct candidates that these lead to. They may be overwritten."""
        weights = starts[0] if len(starts) == 1 else np.concatenate(starts)
        objectives = self.improve(weights, steps=steps, tolerance=tolerance)
        if len(weights) == 1:
            return Candidates(weights, objectives)
        # Rounding must not choose among equals, or the search would not be equivariant.
        rounded = np.rint(objectives / TOLERANCE)
        order = rounded.argsort(kind="stable")
        is_new = np.ones(len(order), dtype=bool)
        is_new[1:] = rounded[order[1:]] > rounded[order[:-1]]
        chosen = order[is_new][:count]
        return Candidates(weights[chosen], objectives[chosen])
