"""Tukey's sensitivity curve: the influence function's counterpart in a sample."""

import numpy as np
from pydantic import Field

import robfw
from robfw import Floats
from robfw_builtin.measures.numbering import MatchingMeasure, cluster_numbers, locations, places
from robfw_builtin.measures.variance.grid import Grid
from robfw_builtin.theory.labels import partners
from robfw_builtin.theory.parameters import is_center, named_parameters, renumbered


class SensitivityCurve(MatchingMeasure, Grid):
    """How one added row changes the estimates, times the number of rows with it.

    The gross-error sensitivity is the greatest length of the centres' change on the grid. A fit with no
    centres has its clusters' medians in their place.
    """

    name = "sensitivity_curve"
    headline = ("gross_error_sensitivity",)

    points: int = Field(default=41, ge=2, le=100_000, description="how many lie on the segment")

    def check(self, combination: robfw.Combination) -> None:
        self.check_columns(combination.data)

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        fit, x, rows = trial.fit, trial.sample.x, self.rows(trial.combination)
        if not fit.k:
            raise robfw.NotApplicable("the fit has no cluster")
        before, seed = _parameters(fit, x), int(trial.rng.integers(2**63))
        changes = np.empty((len(rows), len(before)))
        for index, row in enumerate(rows):
            larger = np.vstack([x, row])
            moved = _fit_near(trial.estimator, larger, fit, seed)
            matched = partners(places(moved, larger), places(fit, x), x.shape[1])
            after = renumbered(_parameters(moved, larger), dict(enumerate(matched.tolist())))
            changes[index] = [
                len(larger) * (after.get(name, np.nan) - value) for name, value in before.items()
            ]

        centers = changes[:, [is_center(name) for name in before]]
        lengths = np.hypot.reduce(np.where(np.isnan(centers), np.inf, centers), axis=1, initial=0.0)
        numbers = dict(enumerate(cluster_numbers(trial, fit, x).values()))
        curves = renumbered(dict(zip(before, changes.T, strict=True)), numbers)
        return robfw.Result({"gross_error_sensitivity": lengths.max()}, self.curve_details(rows, curves))


def _parameters(fit: robfw.Fit, x: Floats) -> dict[str, float]:
    located = {f"center[{j},{d}]": float(value) for (j, d), value in np.ndenumerate(locations(fit, x))}
    return located | named_parameters(fit)


def _fit_near(estimator: robfw.Estimator, x: Floats, start: robfw.Fit, seed: int) -> robfw.Fit:
    """The fit of x. A search that misses the optimum next to `start` would pass for the row's effect."""
    fit, near = estimator.fit(x, seed), estimator.refit(x, start)
    if near is None or (merit := estimator.merit(fit)) is None or (rival := estimator.merit(near)) is None:
        return fit
    return near if rival > merit else fit
