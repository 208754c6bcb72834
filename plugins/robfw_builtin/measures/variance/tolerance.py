"""How much of the population a tolerance zone really covers."""

import importlib
import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.estimators.trimmed_kmeans.theory.coverage import mass_within
from robfw_builtin.inference.zones import ToleranceZone, ZoneRule, check_zone, tolerance_zone
from robfw_builtin.measures.sketch import sketch
from robfw_builtin.problems.matching import squared_distances
from robfw_builtin.theory.population import population_of

_FRESH_ROWS = 100_000


class ToleranceCoverage(robfw.Measure):
    """The share of the population inside the sample's tolerance zone, and whether it reaches `coverage`.

    The mean of `attained` over replicates is the guarantee that the rule really gives.
    """

    name = "tolerance_coverage"
    headline = ("coverage", "attained")
    declared_quantities: ClassVar = {
        "*coverage": robfw.Quantity(low=0, high=1),
        "attained": robfw.Quantity(low=0, high=1, binary=True),
    }
    undefined_means = "unknown"

    coverage: float = Field(default=0.9, gt=0, lt=1, description="the share of the population to cover")
    guarantee: float = Field(default=0.95, gt=0, lt=1, description="the chance of covering that much")
    rule: ZoneRule = Field(
        default="split", description='"split" keeps the guarantee; "paper" and "fitted" are for comparison'
    )

    def prepare(self) -> None:
        importlib.import_module("scipy.stats")

    def check(self, combination: robfw.Combination) -> None:
        if (problem := robfw.problem_of(combination.estimator)).has_response:
            raise robfw.NotApplicable(f"a zone lies around centres, and the problem {problem.name} has none")
        check_zone(combination.estimator, self.rule)

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        trial.sample.require_accepted_by(self)
        x = trial.sample.x
        zone = tolerance_zone(
            trial.estimator,
            x,
            coverage=self.coverage,
            guarantee=self.guarantee,
            rule=self.rule,
            rng=trial.rng,
        )
        details: dict[str, Any] = {"centers": zone.centers, "radius": zone.radius, "rule": self.rule}
        covered, error, details["method"] = _coverage(zone, trial)
        inside = zone.contains(x)
        if trial.replicate == 0:
            nearest = squared_distances(x, zone.centers).argmin(axis=1)
            details["sketch"] = sketch(
                trial.data, x, np.where(inside, nearest, -1), columns=trial.sample.columns
            )
        values = {
            "coverage": covered,
            "coverage_error": error,
            "attained": None if covered is None else covered >= self.coverage,
            "sample_coverage": float(inside.mean()),
            "radius": zone.radius,
        }
        return robfw.Result(values, details)


def _coverage(zone: ToleranceZone, trial: robfw.Trial) -> tuple[float | None, float | None, str]:
    """The share covered, its numerical error, and how it was found."""
    try:
        population = population_of(trial.data, trial.contamination)
    except robfw.NotApplicable:
        return _by_fresh_samples(zone, trial)
    return *mass_within(population, zone.centers, zone.radius), "density"


def _by_fresh_samples(zone: ToleranceZone, trial: robfw.Trial) -> tuple[float | None, float | None, str]:
    inside = rows = 0
    while rows < _FRESH_ROWS:
        clean = trial.data.draw(trial.rng)
        if not rows and np.array_equal(clean.x, trial.clean.x):
            return None, None, "none: the data are one fixed sample, so their population is unknown"
        x = trial.contamination.apply(clean, trial.rng).x
        inside, rows = inside + int(zone.contains(x).sum()), rows + len(x)
    share = inside / rows
    return share, 3 * math.sqrt(share * (1 - share) / rows), "fresh samples"
