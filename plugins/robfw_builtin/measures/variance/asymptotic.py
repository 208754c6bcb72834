"""The limit of an estimator, and its variance about that limit."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.variance.base import LimitMeasure
from robfw_builtin.measures.variance.quantities import (
    Pairs,
    by_own_name,
    of_each,
    of_pairs,
    of_problem,
    of_total,
)
from robfw_builtin.problems.alignment import true_entries
from robfw_builtin.theory.population import is_contaminated


class AsymptoticVariance(LimitMeasure, Pairs):
    """What the estimator converges to, and the limit of its covariance times the number of rows.

    This is Theorem 4.1 of García-Escudero, Gordaliza and Matrán (1999), for any estimator that gives its
    estimating function. It is integrated from the density. With `refits`, any other estimator is measured by
    fits of large samples that stand in for the density.
    """

    name = "asymptotic_variance"
    headline = ("center_variance", "numerical_error", "by_refits")
    declared_quantities: ClassVar = {
        "*_variance": robfw.Quantity(better="lower", low=0),
    }

    @classmethod
    def headline_among(cls, stored: Sequence[str]) -> list[str]:
        return by_own_name(super().headline_among(stored), stored)

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role="asymptotic_variance")

    def evaluate(self, combination: robfw.Combination) -> dict[str, float]:
        limit, names = self.limit(combination)
        interest = self.of_interest(combination, limit)
        contaminated = is_contaminated(combination.data, combination.contamination)
        values = {"numerical_error": limit.relative_error, "contaminated": float(contaminated)} | self.way(
            limit
        )
        if interest:
            chosen = [names[index] for index in interest]
            values |= of_total(chosen, {"variance": float(np.diag(limit.covariance)[interest].sum())})
            truth = true_entries(combination.trial(0), limit.fit)
            values |= of_problem(names, chosen, truth)
        values |= of_each("estimand", names, limit.estimand)
        values |= of_each("estimand_error", names, limit.estimand_error)
        for kind, matrix in ("asymptotic", limit.covariance), ("asymptotic_error", limit.covariance_error):
            for block in self.blocks(len(names), interest):
                values |= of_pairs(kind, [names[index] for index in block], matrix[np.ix_(block, block)])
        return values
