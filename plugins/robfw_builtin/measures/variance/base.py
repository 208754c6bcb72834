"""What the measures of the limit law share."""

import importlib

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.problems.consensus import settled_numbers
from robfw_builtin.problems.matching import places
from robfw_builtin.problems.numbering import cluster_numbers, numbered_places
from robfw_builtin.problems.parameters import as_fit, cluster_stems, names_of_interest, renamed
from robfw_builtin.theory.limit import Limit, limit_of
from robfw_builtin.theory.population import columns_of, function_of, population_of


class LimitMeasure(robfw.PopulationMeasure):
    tolerance: float = Field(
        default=0.005,
        ge=1e-4,
        le=0.1,
        description="the numerical error to aim for in a covariance, relative to the root of its two "
        "variances' product",
    )
    effort: float = Field(
        default=1.0,
        gt=0,
        le=1000,
        description="multiplies the work allowed for that aim, and above 1 the samples that are searched",
    )

    def prepare(self) -> None:
        importlib.import_module("scipy.stats")

    def check(self, combination: robfw.Combination) -> None:
        function_of(combination.estimator, population_of(combination.data, combination.contamination))

    def limit(self, combination: robfw.Combination) -> tuple[Limit, list[str]]:
        """The limit law, and its parameters' names with the clusters numbered as they are stored."""
        limit = limit_of(combination, self.tolerance, self.effort, columns_of(combination, self))
        fit, x = limit.root.fit, limit.root.x
        if fit.centers is None or not robfw.problem_of(combination.estimator).has_clusters:
            return limit, limit.names
        stems = cluster_stems(fit)
        fit = as_fit(dict(zip(limit.names, limit.estimand.tolist(), strict=True)), fit)
        reference = numbered_places(combination.trial(0), fit, x)
        numbers = settled_numbers(places(fit, x), reference, x.shape[1], lambda: _first_fit(combination))
        return limit, [renamed(name, dict(enumerate(numbers.tolist())), stems) for name in limit.names]

    def of_interest(self, combination: robfw.Combination, limit: Limit) -> list[int]:
        """The indices of the parameters of interest that the estimating function has."""
        interest = names_of_interest(robfw.problem_of(combination.estimator), limit.root.fit)
        return [index for index, name in enumerate(limit.names) if name in interest]


def _first_fit(combination: robfw.Combination) -> tuple[robfw.Floats, robfw.Ints] | None:
    for trial in combination.first_trials():
        try:
            fit, x = trial.fit, trial.sample.x
        except (robfw.PluginError, robfw.NotApplicable):
            continue
        return places(fit, x), np.array(list(cluster_numbers(trial, fit, x).values()))
    return None
