"""One combination of a design: its measures, and how many replicates each takes."""

from dataclasses import dataclass, replace
from typing import Literal

from robfw.definition.experiment import Target
from robfw.design.levels import Level
from robfw.identity.code import digest
from robfw.plugin.measures import AggregateMeasure, Measure


@dataclass(frozen=True, slots=True)
class Measurement:
    """One measure of one combination, with the hashes that its results are stored under.

    `each` is for what every trial gives, and `once` for what the combination gives as a whole.
    A plain measure has the first, a population measure the second, and an aggregate measure both.
    """

    measure: Level
    each: str | None
    once: str | None
    skipped: str | None  # the reason, if it is known before the run
    replicates: int  # with goals, as far as they have come
    allowed: range  # the numbers of replicates that goals may leave it with

    def at_checkpoint(self, point_key: str, count: int) -> "Measurement":
        count = min(max(count, self.allowed[0]), self.allowed[-1])
        if count == self.replicates:
            return self
        return measurement_of(point_key, self.measure, self.skipped, count, self.allowed)


@dataclass(frozen=True, slots=True, eq=False)
class Goal:
    """A target of precision, as it applies to one measurement."""

    target: Target
    measure: Level
    key: str  # the hash that the measurement's results are stored under
    most: int  # the replicates that it may take
    status: Literal["unfinished", "reached", "not reached", "skipped"]


@dataclass(frozen=True, slots=True)
class Point:
    """One combination of the design. `key` hashes the seed and its three levels."""

    data: Level
    contamination: Level
    estimator: Level
    key: str
    measurements: tuple[Measurement, ...]
    goals: tuple[Goal, ...] = ()
    checkpoint: int = 0  # how far the goals have come

    @property
    def levels(self) -> tuple[Level, Level, Level]:
        return self.data, self.contamination, self.estimator

    @property
    def trials(self) -> int:
        return max((each.replicates for each in self.measurements if each.each), default=0)

    @property
    def most_trials(self) -> int:
        return max((each.allowed[-1] for each in self.measurements if each.each), default=0)

    def at_checkpoint(self, count: int) -> "Point":
        if count == self.checkpoint:
            return self
        measurements = tuple(each.at_checkpoint(self.key, count) for each in self.measurements)
        return replace(self, measurements=measurements, checkpoint=count)


def with_goals(point: Point, targets: list[Target]) -> Point:
    """The point at its first checkpoint. If no target applies to it, it takes all replicates."""
    goals = tuple(
        Goal(target, each.measure, each.each, each.allowed[-1], "skipped" if each.skipped else "unfinished")
        for target in targets
        for each in point.measurements
        if each.each and aims_at(target, each.measure)
    )
    least = [goal.target.min_replicates for goal in goals if goal.status == "unfinished"]
    return replace(point.at_checkpoint(max(least)) if least else point, goals=goals)


def aims_at(target: Target, measure: Level) -> bool:
    return isinstance(measure.plugin, Measure) and target.measure in (measure.label, measure.name)


def cell_of(point_key: str, measure_identity: str) -> str:
    return digest(point_key, measure_identity)


def measurement_of(
    key: str, measure: Level, skipped: str | None, replicates: int, allowed: range
) -> Measurement:
    identity = cell_of(key, measure.identity)
    if isinstance(measure.plugin, Measure):
        return Measurement(measure, identity, None, skipped, replicates, allowed)
    if isinstance(measure.plugin, AggregateMeasure):
        return Measurement(measure, identity, digest(identity, replicates), skipped, replicates, allowed)
    return Measurement(measure, None, identity, skipped, replicates, allowed)
