"""Tukey's sensitivity curve: the influence function's counterpart in a sample."""

from typing import ClassVar

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.measures.variance.grid import Grid
from robfw_builtin.problems.alignment import aligned_entries, anchor, stored_entries
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.parameters import (
    cluster_stems,
    names_of_interest,
    renumbered,
    require_of_interest,
)


class SensitivityCurve(MatchingMeasure, Grid):
    """How one added row changes the estimates, times the number of rows with it.

    The gross-error sensitivity is the greatest length, on the grid, of the change in the parameters of
    interest.
    """

    name = "sensitivity_curve"
    headline = ("gross_error_sensitivity",)
    declared_quantities: ClassVar = {
        "gross_error_sensitivity": robfw.Quantity(title="gross-error sensitivity", better="lower", low=0),
    }

    points: int = Field(default=41, ge=2, le=100_000, description="how many lie on the segment")

    def check(self, combination: robfw.Combination) -> None:
        self.check_columns(combination.data)

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        (sample := trial.sample).require_accepted_by(self)
        problem, fit, x = robfw.problem_of(trial.estimator), trial.fit, sample.x
        interest, rows = require_of_interest(problem, fit), self.rows(trial.combination)
        stems = cluster_stems(fit) if problem.has_clusters else ()
        before, seed = stored_entries(trial, fit), int(trial.rng.integers(2**63))
        common = anchor(trial.combination)
        reference = fit.parameters if common is None else problem.align(fit.parameters, common)
        changes = np.empty((len(rows), len(before)))
        for index, row in enumerate(rows):
            larger = sample.add(row)
            moved = _fit_near(trial.estimator, larger, fit, seed)
            after = aligned_entries(problem, moved, reference) if names_of_interest(problem, moved) else {}
            changes[index] = [
                len(larger.x) * (after.get(name, np.nan) - value) for name, value in before.items()
            ]

        chosen = changes[:, np.isin(list(before), interest)]
        lengths = np.hypot.reduce(np.where(np.isnan(chosen), np.inf, chosen), axis=1, initial=0.0)
        curves = dict(zip(before, changes.T, strict=True))
        if problem.has_clusters:
            curves = renumbered(curves, cluster_numbers(trial, fit, x), stems)
        return robfw.Result(
            {"gross_error_sensitivity": lengths.max()}, self.curve_details(rows, curves, sample.columns)
        )


def _fit_near(estimator: robfw.Estimator, sample: robfw.Sample, start: robfw.Fit, seed: int) -> robfw.Fit:
    """The sample's fit. A search that misses the optimum next to `start` would pass for the row's effect."""
    fit, near = estimator.fit(sample, seed), estimator.refit(sample.x.copy(), start)
    if near is None or (merit := estimator.merit(fit)) is None or (rival := estimator.merit(near)) is None:
        return fit
    return near if rival > merit else fit
