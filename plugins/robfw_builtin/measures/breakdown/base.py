"""What the breakdown measures share: the question that they answer, and an estimator held still."""

import math
import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

import robfw
from robfw_builtin.measures.base import MatchingMeasure
from robfw_builtin.measures.breakdown.detector import Detector, criterion_named
from robfw_builtin.measures.breakdown.rounding import FIT_FAILED
from robfw_builtin.problems.numbering import cluster_numbers
from robfw_builtin.problems.partitions import require_partition


class BreakdownMeasure(robfw.Measure):
    """A measure of breakdown. `evaluate_frozen` gets the trial with its estimator's tuning held still."""

    _role: ClassVar[str] = "breakdown_search"

    criterion: str = Field(
        default="parameter",
        description='what counts as breakdown: "parameter", or another rule of the problem\'s, such as '
        '"classification" or "merging"; an estimator whose problem lacks it is skipped',
    )
    components: int = Field(default=1, ge=1, description="how many clusters must break")

    def declaration(self) -> robfw.Declaration:
        return robfw.Declaration(role=self._role, criterion=self.criterion, components=self.components)

    def check(self, combination: robfw.Combination) -> None:
        criterion_named(self.criterion, robfw.problem_of(combination.estimator))

    def evaluate(self, trial: robfw.Trial) -> robfw.Result:
        # Tuning that followed the added points would let them break the tuning rule, not the method.
        self.check(trial.combination)
        trial.clean.require_accepted_by(self)
        estimator = trial.estimator.frozen_at(trial.clean.x) or trial.estimator
        held = trial.with_estimator(estimator)
        if isinstance(self, BreakdownSearch):
            _ = held.clean_fit  # its warnings are about the user's own rows
        with warnings.catch_warnings(action="ignore", category=robfw.ExactFitWarning):  # made on purpose
            result = self.evaluate_frozen(held, trial)
        frozen = changed_settings(trial.estimator, estimator)
        return robfw.Result(result.values, result.details | ({"frozen": frozen} if frozen else {}))

    @abstractmethod
    def evaluate_frozen(self, trial: robfw.Trial, unfrozen: robfw.Trial) -> robfw.Result: ...


class BreakdownSearch(BreakdownMeasure, MatchingMeasure):
    """A measure that fits contaminated samples until one breaks. A subclass writes `search`."""

    undefined_means = "censored"

    cluster: Annotated[int, Field(ge=0)] | Literal["each"] | None = Field(
        default=None,
        description="with classification or merging, the number of the one cluster that must break, or "
        '"each" in turn; if unset, any',
    )

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.cluster is not None and (self.criterion == "parameter" or self.components > 1):
            raise ValueError('cluster needs components = 1 and a criterion such as "classification"')
        return self

    def declaration(self) -> robfw.Declaration:
        return replace(super().declaration(), cluster=None if self.cluster == "each" else self.cluster)

    @abstractmethod
    def search(self, trial: robfw.Trial, detector: Detector) -> robfw.Result:
        """Look for the least contamination that breaks the fit.

        Parameters
        ----------
        trial
            Its estimator's tuning is frozen. `trial.with_contamination(scheme)` gives one to try.
        detector
            `detector.cause_in(that)` says why its fit has broken down, or gives None.

        Returns
        -------
        The values `count`, `point` and `censored`, with a dict of details.
        """

    def search_each(self, trial: robfw.Trial, detectors: list[Detector]) -> list[robfw.Result]:
        """A result for each of these detectors, each of which watches one cluster."""
        return [self.search(trial, each) for each in detectors]

    def distance_to_breakdown(self, result: robfw.Result) -> float:
        """What orders the results that are not censored."""
        return result.values["count"] or 0

    def evaluate_frozen(self, trial: robfw.Trial, unfrozen: robfw.Trial) -> robfw.Result:
        clean, fit = trial.clean, trial.clean_fit
        detector = Detector(trial, self.criterion, self.components)
        if self.cluster is None:
            return _qualified(self.search(trial, detector), detector)
        require_partition(trial.estimator, fit)
        numbers = cluster_numbers(unfrozen, fit, clean.x)
        labels = {number: label for label, number in numbers.items() if label in fit.labels}
        if self.cluster != "each":
            if self.cluster not in labels:
                raise robfw.NotApplicable(f"the clean fit has no cluster {self.cluster}")
            [detector] = detector.of_clusters([labels[self.cluster]])
            return _qualified(self.search(trial, detector), detector)

        detectors = detector.of_clusters([labels[j] for j in sorted(labels)])
        found = map(_qualified, self.search_each(trial, detectors), detectors)
        results = dict(zip(sorted(labels), found, strict=True))
        weakest = min(
            results.values(),
            key=lambda each: float("inf") if each.values["censored"] else self.distance_to_breakdown(each),
        )
        each = {f"{name}[{j}]": value for j in results for name, value in results[j].values.items()}
        clusters = {str(j): result.details for j, result in results.items()}
        return robfw.Result({**weakest.values, **each}, weakest.details | {"clusters": clusters})


def _qualified(result: robfw.Result, detector: Detector) -> robfw.Result:
    """With `from_error` if a fit that raised ended the search, and any lower count that rounding gave."""
    values, details = dict(result.values), dict(result.details or {})
    if str(details.get("cause")).startswith(FIT_FAILED):
        values["from_error"] = 1
    first = min(detector.rounding, default=None)
    if first and "count" in values and first.bad_rows < (values["count"] or math.inf):
        values["rounding_count"], details["rounding_cause"] = first.bad_rows, first.cause
    return robfw.Result(values, details)


def changed_settings(before: robfw.Plugin, after: robfw.Plugin) -> dict[str, Any]:
    """The settings to write in a file to turn one plugin into the other."""
    old = dict(before)
    return {key: value for key, value in after if value is not None and value != old.get(key)}
