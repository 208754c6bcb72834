"""The influence function."""

from typing import Any, ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.selection import Selection
from robfw_builtin.measures.variance.base import LimitMeasure
from robfw_builtin.measures.variance.grid import Grid
from robfw_builtin.problems.parameters import require_of_interest
from robfw_builtin.theory.limit import Limit
from robfw_builtin.theory.population import columns_of
from robfw_builtin.theory.refits.influence import influence_by_refits
from robfw_builtin.theory.refits.variance import RefittedLaw
from robfw_builtin.theory.supremum import gross_error_sensitivity


class Influence(LimitMeasure, Grid, Selection):
    """How a small share of rows at one point moves the estimator's limit, over that share.

    The gross-error sensitivity is the greatest length of the influence on the parameters of interest, on the
    grid or off (Hampel 1974).
    """

    name = "influence"
    headline = ("gross_error_sensitivity", "by_refits")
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
            wanted = require_of_interest(robfw.problem_of(combination.estimator), self.selected(limit.fit))
            if not (chosen := [index for index, name in enumerate(limit.names) if name in wanted]):
                raise robfw.NotApplicable(f"no limit law was found for {wanted[0]}")
        values, details = self.way(limit), dict[str, Any](parameters=self.parameters)
        with np.errstate(all="ignore"):  # far out, an unbounded influence overflows
            if isinstance(limit, Limit):
                curves, greatest = limit.influence(rows), gross_error_sensitivity(limit, chosen, rows)
            else:
                assert isinstance(limit, RefittedLaw)
                curves, errors, greatest, error = influence_by_refits(
                    limit, chosen, rows, self.effort, combination.seed
                )
                values["gross_error_sensitivity_error"] = error
                details["curve_errors"] = dict(sorted(zip(names, errors.T, strict=True)))
        by_name = dict(zip(names, curves.T, strict=True))
        return robfw.Result(
            values | {"gross_error_sensitivity": greatest},
            self.curve_details(rows, by_name, columns_of(combination, self)) | details,
        )
