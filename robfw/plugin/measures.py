"""The three kinds of measure: of a trial, of a combination, and of all its trials together."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from robfw.plugin.base import Plugin
from robfw.plugin.declaration import Declaration, default_declaration
from robfw.plugin.errors import NotApplicable
from robfw.plugin.problem import DEFAULT_PROBLEM, Problem
from robfw.plugin.quantity import Quantity
from robfw.plugin.roles import searched_in
from robfw.plugin.trial import Combination, Trial

Values: TypeAlias = Mapping[str, float | None]


@dataclass(frozen=True)
class Result:
    """Named numbers (None or NaN for undefined), with details that can be written as JSON."""

    values: Values
    details: Any = None


class AnyMeasure(Plugin):
    """What the three kinds share."""

    plugin_kind: ClassVar[str] = "measure"

    headline: ClassVar[tuple[str, ...] | None] = None
    """The quantities that a run prints at its end. By default, the first two by name."""

    declared_quantities: ClassVar[Mapping[str, Quantity]] = {}
    """Each quantity's title, range and better side. A key leaves out indices, and `*` in it fits any text."""

    undefined_means: ClassVar[str] = "missing"
    """The word that tables have for replicates with no value."""

    applies_contamination: ClassVar[bool] = True
    """False for a measure that never asks for the contaminated sample, and so needs none of its settings."""

    checked_on: ClassVar[str | Problem] = DEFAULT_PROBLEM
    """The problem whose examples `robfw check` evaluates it on."""

    accepts: ClassVar[Collection[str]]  # it has no value here, which would forbid a setting of that name
    """Which of "missing", "weights" and "groups" it honours. Asking for a sample with another skips it."""

    def declaration(self) -> Declaration:
        """What the views need to know of this measure."""
        return default_declaration(dict(self))

    def searches(self) -> Mapping[str, Any]:
        """The contamination's settings that this measure sets for itself, each with one valid value."""
        return {}

    @classmethod
    def headline_among(cls, stored: Sequence[str]) -> list[str]:
        """Which of these quantities a run prints, and a report shows first."""
        return [name for name in cls.headline or () if name in stored] or list(stored[:2])

    def check(self, combination: Combination) -> None:
        """Raise NotApplicable to skip a combination, or ValueError to refuse it, before the run."""


class Measure(AnyMeasure):
    """Numbers for each trial."""

    @abstractmethod
    def evaluate(self, trial: Trial) -> Values | Result: ...


class PopulationMeasure(AnyMeasure):
    """Numbers for each combination, from theory. No sample is drawn."""

    @abstractmethod
    def evaluate(self, combination: Combination) -> Values | Result: ...


class AggregateMeasure(AnyMeasure):
    """Numbers for each combination, from all its trials together."""

    @abstractmethod
    def collect(self, trial: Trial) -> Any:
        """What `combine` needs from one trial. It is stored as JSON, so arrays come back as lists."""

    @abstractmethod
    def combine(self, rows: list[Any]) -> Values | Result:
        """The result, from the rows of the trials that succeeded, in the order of their replicates."""

    def contributions(self, rows: list[Any]) -> Mapping[int, float]:
        """By replicate, how each trial bears on the result, so that SQL can pair two estimators' results.

        The view `measure_contributions` has them. `collect` must put `trial.replicate` in its row for this.
        """
        return {}


def require_applicable(measure: AnyMeasure, combination: Combination) -> None:
    """Raise NotApplicable if it is known, before any sample is drawn, that the measure must be skipped."""
    contamination = combination.contamination
    if measure.applies_contamination:
        contamination.check(combination.data)
        unset = combination.unset
        if needed := [each for each in unset if each not in searched_in(contamination, measure.searches())]:
            raise NotApplicable(f"{contamination.name} has no {needed[0]} set")
    measure.check(combination)
