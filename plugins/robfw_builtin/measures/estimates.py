"""The fit's own numbers."""

import numpy as np

import robfw
from robfw_builtin.measures.numbering import MatchingMeasure, cluster_numbers


class Estimates(MatchingMeasure):
    """The fitted parameters, with clusters numbered alike in every replicate."""

    name = "estimates"
    headline = ("objective", "k")

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        fit = trial.fit
        scalars = {"objective": fit.objective, "radius": fit.radius, "converged": fit.converged}
        values: dict[str, float] = {name: value for name, value in scalars.items() if value is not None}
        values |= {"k": fit.k, "trimmed": int(np.sum(fit.labels < 0))}
        for label, j in cluster_numbers(trial, fit, trial.sample.x).items():
            values[f"size[{j}]"] = int(np.sum(fit.labels == label))
            if fit.weights is not None:
                values[f"weight[{j}]"] = fit.weights[label]
            if fit.centers is not None:
                values |= {f"center[{j},{d}]": value for d, value in enumerate(fit.centers[label])}
            if fit.scatters is not None:
                entries = np.ndenumerate(fit.scatters[label])
                values |= {f"scatter[{j},{d},{e}]": value for (d, e), value in entries if d <= e}
        if clashing := values.keys() & fit.extras.keys():
            raise ValueError(f"the fit's extras reuse the name {min(clashing)!r}")
        return values | fit.extras
