"""The fit's own numbers."""

from typing import ClassVar

import numpy as np

import robfw
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.problems.alignment import stored_entries
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.parameters import cluster_stems, entries, named_parameters, renumbered


class Estimates(MatchingMeasure):
    """The fitted parameters, aligned alike in every replicate, and any standard errors that the fit has."""

    name = "estimates"
    accepts = ("missing", "weights", "groups")
    headline = ("objective", "k")
    declared_quantities: ClassVar = {
        "k": robfw.Quantity(title="number of clusters", low=0),
        "trimmed": robfw.Quantity(title="rows trimmed", low=0),
        "converged": robfw.Quantity(low=0, high=1),
        "weight": robfw.Quantity(low=0, high=1),
        "size": robfw.Quantity(low=0),
        "radius": robfw.Quantity(low=0),
        "scale": robfw.Quantity(low=0),
        "standard_error": robfw.Quantity(low=0),
    }

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        fit = trial.fit
        scalars = {"objective": fit.objective, "converged": fit.converged}
        values: dict[str, float] = {name: value for name, value in scalars.items() if value is not None}
        extras, labels, errors = fit.extras, fit.labels, entries(fit.standard_errors)
        if robfw.problem_of(trial.estimator).has_clusters:
            numbers = cluster_numbers(trial, fit, trial.sample.x)
            parameters = renumbered(named_parameters(fit), numbers, cluster_stems(fit))
            extras, values["k"] = renumbered(extras, numbers, cluster_stems(fit)), fit.k
            errors = renumbered(errors, numbers, cluster_stems(fit))
            if labels is not None:
                values |= {f"size[{j}]": int(np.sum(labels == label)) for label, j in numbers.items()}
        else:
            parameters = stored_entries(trial, fit)
            # An error still holds if aligning only changed its estimate's sign.
            own = named_parameters(fit) if errors else {}
            errors = {
                name: error if abs(parameters.get(name, np.nan)) == abs(own[name]) else np.nan
                for name, error in errors.items()
            }
        values |= {f"standard_error[{name}]": error for name, error in errors.items()}
        if labels is not None:
            values["trimmed"] = int(np.sum(labels < 0))
        for what, more in ("parameters", parameters), ("extras", extras):
            if clashing := values.keys() & more.keys():
                raise ValueError(f"the fit's {what} reuse the name {min(clashing)!r}")
            values |= more
        return values
