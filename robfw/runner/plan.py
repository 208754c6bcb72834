"""The work that a design still needs, given what is stored."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from robfw.design.design import Design
from robfw.design.levels import Level
from robfw.design.points import Measurement, Point
from robfw.design.shard import Shard, places
from robfw.runner.task import ONCE

WHOLE = range(ONCE, ONCE + 1)


@dataclass(frozen=True, slots=True)
class Work:
    """Replicates of one combination that all lack the same measures."""

    point: Point
    measures: Mapping[str, Level]  # by the hash to store the results under
    replicates: range
    whole: Measurement | None = None  # of the whole combination. An aggregate needs its collected rows.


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
        # Of two that share their results, the one with more replicates plans for both.
        for measurement in sorted(point.measurements, key=lambda m: (m.measure.identity, -m.replicates)):
            each, once, count = measurement.each, measurement.once, measurement.replicates
            if each and (start := planned.get(each, 0)) < count:
                planned[each] = count
                if missing := gaps_in(stored.get(each, ()), range(start, count)):
                    gaps[each] = (measurement.measure, missing)
            if not once or once in planned:
                continue
            if not stored.get(once) or (each and gaps_in(stored.get(each, ()), range(count))):
                planned[once] = ONCE
                plan.once.append(Work(point, {once: measurement.measure}, WHOLE, measurement))
        plan.trials.extend(_shared_stretches(point, gaps))
    return plan


def share_of(plan: Plan, design: Design, shard: Shard) -> Plan:
    """The part's own work. An aggregate waits for the rows of all parts, unless it is to be skipped."""
    place = places(point.key for point in design.points)

    def own(works: list[Work]) -> list[Work]:
        shares = ((work, shard.share(place[work.point.key], work.replicates)) for work in works)
        return [replace(work, replicates=share) for work, share in shares if share]

    ready = [work for work in plan.once if work.whole and (work.whole.skipped or not work.whole.each)]
    return plan if shard.parts == 1 else Plan(own(plan.trials), own(ready))


def with_strides(plan: Plan) -> Plan:
    """Lone replicates at equal steps, as a missing part leaves them, joined so that they can share tasks."""
    works: list[Work] = []
    for work in plan.trials:
        if works and len(work.replicates) == 1 and work.measures == works[-1].measures:
            before, replicate = works[-1].replicates, work.replicates[0]
            step = replicate - before[-1]
            if step > 0 and (len(before) == 1 or before.step == step):
                works[-1] = replace(work, replicates=range(before.start, replicate + 1, step))
                continue
        works.append(work)
    return Plan(works, plan.once)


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
