"""Replicates by precision: when a combination has had enough.

The rule looks at a combination's first replicates at checkpoints that depend on their values alone. So it
stops at the same point however the trials were scheduled, interrupted or reused.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from robfw.design.design import Design
from robfw.design.points import Goal, Point

_LEAST_GROWTH, _MOST_GROWTH = 1.1, 2.0  # from one checkpoint to the next
_ROUNDING = 1e-12


class Evidence(NamedTuple):
    """The statistics of a quantity's defined values, as `summary` has them."""

    defined: int
    mean: float | None
    sd: float | None


Look = Callable[[Goal, int], Evidence | None]
"""Gives the evidence from this many first replicates, or None if some are still to be computed."""


def advance(design: Design, look: Look) -> Design:
    """The design with each combination at its stopping point, or the first checkpoint that lacks trials."""
    if not design.experiment.targets:
        return design
    return replace(design, points=[_advance(point, look) for point in design.points])


def _advance(point: Point, look: Look) -> Point:
    goals = [goal for goal in point.goals if goal.status == "unfinished"]
    count = point.checkpoint
    while goals:
        seen = [evidence for goal in goals if (evidence := look(goal, min(count, goal.most)))]
        if len(seen) < len(goals):
            break
        shortfalls = dict(zip(goals, map(_shortfall, goals, seen), strict=True))
        wanting = [goal for goal in goals if shortfalls[goal] > 1 and count < goal.most]
        if not wanting:
            judged = (
                replace(goal, status="reached" if shortfalls[goal] <= 1 else "not reached")
                if goal in shortfalls
                else goal
                for goal in point.goals
            )
            return replace(point.at_checkpoint(count), goals=tuple(judged))
        worst, most = max(shortfalls[goal] for goal in wanting), max(goal.most for goal in wanting)
        count = min(most, math.ceil(count * min(max(worst, _LEAST_GROWTH), _MOST_GROWTH)))
    return point.at_checkpoint(count)


def _shortfall(goal: Goal, evidence: Evidence) -> float:
    """By what factor the replicates are estimated to fall short. The target is reached at 1 or less."""
    target = goal.target
    defined, mean, sd = evidence
    if sd is None or mean is None:
        return math.inf
    if sd <= _ROUNDING * abs(mean):
        # Equal values may only mean that a rare event has yet to happen. Had one of them differed by 1,
        # the standard error would be 1 / defined.
        return max(target.min_replicates, 1 / target.mcse) / defined
    ratio = sd / math.sqrt(defined) / target.mcse
    return max(target.min_replicates / defined, ratio * ratio)
