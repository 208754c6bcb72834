"""The influence function."""

from typing import ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.selection import Selection
from robfw_builtin.measures.variance.base import LimitMeasure
from robfw_builtin.measures.variance.grid import Grid
from robfw_builtin.problems.parameters import require_of_interest
from robfw_builtin.theory.supremum import gross_error_sensitivity


class Influence(LimitMeasure, Grid, Selection):
    """How a small share of rows at one point moves the estimator's limit, over that share.

    The gross-error sensitivity is the greatest length of the influence on the parameters of interest, on the
    grid or off (Hampel 1974).
    """

    name = "influence"
    headline = ("gross_error_sensitivity",)
    declared_quantities: ClassVar = {
        "gross_error_sensitivity": robfw.Quantity(title="gross-error sensitivity", better="lower", low=0),
    }

    def check(self, combination: robfw.Combination) -> None:
        self.check_columns(combination.data)
        super().check(combination)

    def evaluate(self, combination: robfw.Combination) -> robfw.Result:
        (limit, names), rows = self.limit(combination), self.rows(combination)
        chosen = self.of_interest(combination, limit) or list(range(len(names)))
        if self.parameters:
            wanted = require_of_interest(
                robfw.problem_of(combination.estimator), self.selected(limit.root.fit)
            )
            if not (chosen := [index for index, name in enumerate(limit.names) if name in wanted]):
                raise robfw.NotApplicable(f"the estimating function has no {wanted[0]}")
        with np.errstate(all="ignore"):  # far out, an unbounded influence overflows
            curves, greatest = limit.influence(rows), gross_error_sensitivity(limit, chosen, rows)
        return robfw.Result(
            {"gross_error_sensitivity": greatest},
            self.curve_details(rows, dict(zip(names, curves.T, strict=True)), limit.equations.columns)
            | {"parameters": self.parameters},
        )
