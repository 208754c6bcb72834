"""The fit's own numbers."""

import numpy as np

import robfw
from robfw_builtin.measures.numbering import MatchingMeasure, cluster_numbers
from robfw_builtin.theory.parameters import named_parameters, renumbered


class Estimates(MatchingMeasure):
    """The fitted parameters, with clusters numbered alike in every replicate."""

    name = "estimates"
    headline = ("objective", "k")

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        fit = trial.fit
        scalars = {"objective": fit.objective, "converged": fit.converged}
        values: dict[str, float] = {name: value for name, value in scalars.items() if value is not None}
        values |= {"k": fit.k, "trimmed": int(np.sum(fit.labels < 0))}
        numbers = cluster_numbers(trial, fit, trial.sample.x)
        values |= {f"size[{j}]": int(np.sum(fit.labels == label)) for label, j in numbers.items()}
        values |= renumbered(named_parameters(fit), numbers)
        if clashing := values.keys() & fit.extras.keys():
            raise ValueError(f"the fit's extras reuse the name {min(clashing)!r}")
        return values | renumbered(fit.extras, numbers)
