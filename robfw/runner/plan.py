"""The work that a design still needs, given what is stored."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from robfw.design.design import Design, Point
from robfw.design.levels import Level
from robfw.runner.task import ONCE

WHOLE = range(ONCE, ONCE + 1)


@dataclass(frozen=True, slots=True)
class Work:
    """Replicates of one combination that all lack the same measures."""

    point: Point
    measures: Mapping[str, Level]  # by the hash to store the results under
    replicates: range
    combines: str | None = None  # the hash of the collected rows that an aggregate measure needs


@dataclass(frozen=True)
class Plan:
    """`once` is for whole combinations. It comes after `trials`, whose rows it may combine."""

    trials: list[Work]
    once: list[Work]

    @property
    def trial_count(self) -> int:
        return sum(len(work.replicates) for work in self.trials)


def make_plan(design: Design, stored: Mapping[str, Sequence[range]]) -> Plan:
    """`stored` gives, for each hash, the runs of replicates that need no computing, in order."""
    plan = Plan([], [])
    planned: dict[str, int] = {}  # levels that differ only in name share their results
    for point in design.points:
        gaps: dict[str, tuple[Level, list[range]]] = {}
        for measurement in sorted(point.measurements, key=lambda measurement: measurement.measure.identity):
            missing: list[range] = []
            if measurement.each and (start := planned.get(measurement.each, 0)) < point.replicates:
                planned[measurement.each] = point.replicates
                if missing := gaps_in(stored.get(measurement.each, ()), range(start, point.replicates)):
                    gaps[measurement.each] = (measurement.measure, missing)
            if (
                measurement.once
                and measurement.once not in planned
                and (missing or not stored.get(measurement.once))
            ):
                planned[measurement.once] = ONCE
                plan.once.append(
                    Work(point, {measurement.once: measurement.measure}, WHOLE, measurement.each)
                )
        plan.trials.extend(_shared_stretches(point, gaps))
    return plan


def gaps_in(stored: Sequence[range], wanted: range) -> list[range]:
    """The runs of wanted replicates that are not stored."""
    if not stored:
        return [wanted]
    starts = [wanted.start, *(max(run.stop, wanted.start) for run in stored)]
    stops = [*(min(run.start, wanted.stop) for run in stored), wanted.stop]
    return [gap for start, stop in zip(starts, stops, strict=True) if (gap := range(start, stop))]


def _shared_stretches(point: Point, gaps: dict[str, tuple[Level, list[range]]]) -> list[Work]:
    """Cut the measures' gaps at each other's ends, so that a trial is fitted once for all that it lacks."""
    toggles: dict[int, set[str]] = {}
    for key, (_, missing) in gaps.items():
        for edge in itertools.chain.from_iterable((gap.start, gap.stop) for gap in missing):
            toggles.setdefault(edge, set()).add(key)
    stretches = []
    lacking: set[str] = set()
    for start, stop in itertools.pairwise(sorted(toggles)):
        lacking ^= toggles[start]
        if lacking:
            measures = {key: level for key, (level, _) in gaps.items() if key in lacking}
            stretches.append(Work(point, measures, range(start, stop)))
    return stretches
