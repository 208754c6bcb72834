"""Confidence intervals and tests from an estimator's standard errors (Morris, White and Crowther 2019)."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

import robfw
from robfw_builtin.inference.bootstrap import RESAMPLES, bootstrap_covariance
from robfw_builtin.inference.covariance import covariance_of, own_covariance
from robfw_builtin.inference.regions import t_margins
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.problems.alignment import stored_entries, true_entries
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.parameters import cluster_stems, named_parameters, renamed, require_of_interest
from robfw_builtin.settings import Number


class Intervals(MatchingMeasure):
    """The t interval of each parameter: its coverage and length, and the level or power of its test.

    A replicate in which the estimator gives no standard error has no values, and tables count it.
    """

    name = "intervals"
    accepts = ("missing", "weights", "groups")
    checked_on: ClassVar = "regression"
    undefined_means = "no interval"
    declared_quantities: ClassVar = {
        "coverage": robfw.Quantity(low=0, high=1, binary=True, nominal="nominal_coverage"),
        "rejection": robfw.Quantity(
            title="rejection rate", low=0, high=1, binary=True, nominal="nominal_rejection"
        ),
        "length": robfw.Quantity(title="interval length", better="lower", low=0, logarithmic=True),
        "standard_error": robfw.Quantity(low=0, logarithmic=True, spread_of="error"),
        "error": robfw.Quantity(title="estimation error", nominal=0),
    }

    level: float = Field(default=0.95, gt=0, lt=1, description="of the intervals; the tests have 1 - level")
    null: Number = Field(default=0.0, description="the value that each two-sided test rejects or not")
    errors: Literal["auto", "sandwich", "hc1", "hc3", "bootstrap"] = Field(
        default="auto",
        description="the kind of standard errors; auto is the estimator's own, or its sandwich",
    )
    parameters: tuple[str, ...] | None = Field(
        default=None,
        min_length=1,
        description='such as ["slope[0]", "scale"]; if unset, those of interest and any intercept',
    )

    @classmethod
    def headline_among(cls, stored: Sequence[str]) -> list[str]:
        """Those of one parameter, which is an intercept only if there is no other.

        Length and power would crown an estimator whose intervals miss, so they yield to coverage and bias.
        """
        lengths = [name for name in stored if name.startswith("length[")]
        first = min(lengths, key=lambda name: name == "length[intercept]", default="").removeprefix("length")
        stems = ("coverage", "error") if f"coverage{first}" in stored else ("length", "rejection")
        return [stem + first for stem in stems if stem + first in stored]

    @classmethod
    def examples(cls) -> list[dict[str, Any]]:
        return [{"errors": "bootstrap"}]  # the estimator that checks use has no errors of its own

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role="intervals")

    def evaluate(self, trial: robfw.Trial) -> dict[str, float | None]:
        fit, problem = trial.fit, robfw.problem_of(trial.estimator)
        estimates = _as_stored(trial, fit, problem)
        names, truth = self._names(estimates, fit, problem), true_entries(trial, fit)
        covariance = self._covariance(trial, names).select(names)
        errors = covariance.standard_errors
        margins = t_margins(errors, covariance.degrees_of_freedom, 1 - self.level)
        values: dict[str, float | None] = {"nominal_coverage": self.level}
        for own, error, margin in zip(names, errors.tolist(), margins.tolist(), strict=True):
            name, estimate = estimates[own]
            found = {
                "standard_error": error,
                "length": 2 * margin,
                "rejection": abs(estimate - self.null) > margin,
            }
            if name in truth:
                found["error"] = estimate - truth[name]
                found["coverage"] = abs(found["error"]) <= margin
                # The ideal rate is the test's level under the null, and 1 anywhere else.
                values[f"nominal_rejection[{name}]"] = 1 - self.level if truth[name] == self.null else 1.0
            is_defined = math.isfinite(margin) and math.isfinite(estimate)
            for stem, each in found.items():
                values[f"{stem}[{name}]"] = float(each) if is_defined else None
        return values

    def _names(
        self, stored: dict[str, tuple[str, float]], fit: robfw.Fit, problem: robfw.Problem
    ) -> list[str]:
        own = list(stored)
        if self.parameters is None:
            interest = require_of_interest(problem, fit)
            return [name for name in own if name in interest or name == "intercept"]
        asked = {name: {stored[name][0], name.partition("[")[0]} for name in own}
        if lacking := set(self.parameters).difference(*asked.values()):
            raise robfw.NotApplicable(f"the fit has no {min(lacking)}. {robfw.suggest(min(lacking), own)}")
        return [name for name in own if asked[name].intersection(self.parameters)]

    def _covariance(self, trial: robfw.Trial, names: list[str]) -> robfw.Covariance:
        """No bootstrap steps in unasked: it would hide the replicates in which an estimator has no errors."""
        given = trial.estimator, trial.sample, trial.fit
        if self.errors == "bootstrap":
            return robfw.Covariance(names, bootstrap_covariance(*given, names, RESAMPLES, trial.rng))
        if self.errors != "auto":
            return covariance_of(*given, self.errors)
        try:
            return own_covariance(*given) or covariance_of(*given, "sandwich")
        except robfw.NotApplicable as reason:
            why = str(reason).removesuffix(' Use errors="auto".')
            raise robfw.NotApplicable(
                f'the fit has no standard errors, and {why} Try errors = "bootstrap".'
            ) from None


def _as_stored(trial: robfw.Trial, fit: robfw.Fit, problem: robfw.Problem) -> dict[str, tuple[str, float]]:
    """By the fit's own names, the stored name and value. It is NaN if aligning changed more than its sign."""
    own = named_parameters(fit)
    if problem.has_clusters:
        numbers = cluster_numbers(trial, fit, trial.sample.x)
        return {name: (renamed(name, numbers, cluster_stems(fit)), value) for name, value in own.items()}
    aligned = stored_entries(trial, fit)
    return {
        name: (name, aligned[name] if abs(aligned.get(name, math.nan)) == abs(value) else math.nan)
        for name, value in own.items()
    }
