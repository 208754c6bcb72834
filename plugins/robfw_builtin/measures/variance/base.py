"""What the measures of the limit law share."""

import functools
import importlib
from collections.abc import Callable, Hashable

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.problems.alignment import anchor
from robfw_builtin.problems.consensus import settled_numbers
from robfw_builtin.problems.matching import places
from robfw_builtin.problems.numbering import cluster_numbers, numbered_places
from robfw_builtin.problems.parameters import as_fit, cluster_stems, names_of_interest, renamed
from robfw_builtin.theory.limit import Law, limit_law
from robfw_builtin.theory.population import columns_of, function_of, population_of
from robfw_builtin.theory.refits.variance import RefittedLaw, law_by_refits

_MOST_COLUMNS = 100  # the samples that are searched have 400 rows for each
_MOST_EQUATIONS = 500  # the work grows as their cube
_UNLIMITED = "Use fewer columns, or simulate with monte_carlo_variance or sensitivity_curve."
_REMEMBERED = 16
_laws: dict[Hashable, tuple[Law | str, object]] = {}  # or the reason why there is none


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

    refits: bool = Field(
        default=False,
        description="whether to measure an estimator with no estimating function, by some 1,000 large fits",
    )
    max_rows: int = Field(
        default=16_384, ge=1024, le=10_000_000, description="the rows in each of the larger of those fits"
    )

    def prepare(self) -> None:
        importlib.import_module("scipy.stats")

    def check(self, combination: robfw.Combination) -> None:
        self._needs_refits(combination.estimator, population_of(combination.data, combination.contamination))

    def limit(self, combination: robfw.Combination) -> tuple[Law, list[str]]:
        """The limit law, and its parameters' names with the clusters numbered as they are stored."""
        limit = self._remembered_law(combination)
        fit, x = limit.fit, limit.x
        if fit.centers is None or not robfw.problem_of(combination.estimator).has_clusters:
            return limit, limit.names
        stems = cluster_stems(fit)
        fit = as_fit(dict(zip(limit.names, limit.estimand.tolist(), strict=True)), fit)
        reference = numbered_places(combination.trial(0), fit, x)
        numbers = settled_numbers(places(fit, x), reference, x.shape[1], lambda: _first_fit(combination))
        return limit, [renamed(name, dict(enumerate(numbers.tolist())), stems) for name in limit.names]

    def of_interest(self, combination: robfw.Combination, limit: Law) -> list[int]:
        """The indices of the parameters of interest that the law has."""
        interest = names_of_interest(robfw.problem_of(combination.estimator), limit.fit)
        return [index for index, name in enumerate(limit.names) if name in interest]

    def way(self, limit: Law) -> dict[str, float]:
        """Which way the law was found, where there was a choice."""
        return {"by_refits": float(isinstance(limit, RefittedLaw))} if self.refits else {}

    def _needs_refits(self, estimator: robfw.Estimator, population: robfw.Population) -> bool:
        """Raises NotApplicable if there is no way to the law, or it is past the limits."""
        if population.columns > _MOST_COLUMNS:
            raise robfw.NotApplicable(
                f"{self.name} takes at most {_MOST_COLUMNS} columns, and the data have {population.columns}. "
                f"{_UNLIMITED}"
            )
        try:
            count = len(function_of(estimator, population).names)
        except robfw.NotApplicable:
            if not self.refits:
                raise
            return True
        if count > _MOST_EQUATIONS:
            raise robfw.NotApplicable(
                f"{self.name} solves at most {_MOST_EQUATIONS:,} equations, and {estimator.name} has "
                f"{count:,} in {population.columns} columns. {_UNLIMITED}"
            )
        return False

    def _remembered_law(self, combination: robfw.Combination) -> Law:
        """Several measures ask for the same. The entry keeps the plugins, so that no other gets their ids."""
        plugins, columns = (
            (combination.data, combination.contamination, combination.estimator),
            columns_of(combination, self),
        )
        key = (
            *map(_as_key, plugins),
            combination.seed,
            columns,
            self.tolerance,
            self.effort,
            self.refits,
            self.max_rows,
        )
        if key not in _laws:
            if len(_laws) == _REMEMBERED:
                del _laws[next(iter(_laws))]
            try:
                _laws[key] = self._law(combination, columns), plugins
            except robfw.NotApplicable as reason:
                _laws[key] = str(reason), plugins
        if isinstance(found := _laws[key][0], str):
            raise robfw.NotApplicable(found)
        return found

    def _law(self, combination: robfw.Combination, columns: robfw.Columns) -> Law:
        estimator, population = (
            combination.estimator,
            population_of(combination.data, combination.contamination),
        )
        find: Callable[..., Law] = limit_law
        if self._needs_refits(estimator, population):
            find = functools.partial(law_by_refits, rows=self.max_rows, seed=combination.seed)
        return find(
            estimator,
            population,
            tolerance=self.tolerance,
            effort=self.effort,
            anchor=anchor(combination),
            columns=columns,
        )


def _as_key(plugin: robfw.Plugin) -> object:
    try:
        hash(plugin)
    except TypeError:  # it has a list, a dict or an array as a setting
        return id(plugin)
    return plugin


def _first_fit(combination: robfw.Combination) -> tuple[robfw.Floats, robfw.Ints] | None:
    for trial in combination.first_trials():
        try:
            fit, x = trial.fit, trial.sample.x
        except (robfw.PluginError, robfw.NotApplicable):
            continue
        return places(fit, x), np.array(list(cluster_numbers(trial, fit, x).values()))
    return None
