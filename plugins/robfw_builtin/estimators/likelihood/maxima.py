"""The best few distinct local maxima for each number of components, and how a start becomes one of them.

A start is first *scouted* by a short climb. The best of a batch then *settle*, and only the winner of the
whole search is *finished* to its last digits.
"""

import math
from dataclasses import dataclass, field

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.likelihood.climb import Maximum, Pace, climb, examine
from robfw_builtin.estimators.likelihood.model import WEIGHT, Problem
from robfw_builtin.numerics.threads import is_large

_SCOUT = Pace(cycles=20, tolerance=2e-3, margin=2.0)
_SETTLE = Pace(cycles=200, tolerance=1e-6, margin=2.0)
_FINISH = Pace(cycles=5000, tolerance=1e-11, margin=math.inf)
_ROUGHLY = Pace(cycles=40, tolerance=1e-3, margin=2.0)  # in place of the last two, where no digits are needed
_SETTLING_GAIN = 0.5  # in log-likelihood: about the most that a scouted start has yet to gain
FINISHING_GAIN = 0.05  # and a settled one
_VANISHING_WEIGHT = 1e-4  # EM only approaches a noise weight of 0


class NoMaximum(robfw.InputError):
    """No start led to a maximum within the cap on the noise and the least size of a component."""

    def __str__(self) -> str:
        return f"no fit with k = {self.args[0]} was found that keeps the noise within max_noise"


@dataclass(eq=False)
class LocalMaximum:
    value: float
    model: Floats
    tried: set[str] = field(default_factory=set)  # the moves that have been made from it


def local_maximum(problem: Problem, start: Floats, *, rough: bool = False) -> Maximum:
    """The maximum that a start leads to."""
    return examine(problem, start, _ROUGHLY if rough else _SETTLE)


def finished(problem: Problem, start: Floats) -> Maximum:
    """The same, to its last digits."""
    return examine(problem, start, _FINISH)


class Maxima:
    """`width` are kept for each k. `rough` ones are told apart, but not climbed to their last digits."""

    def __init__(self, problem: Problem, width: int, *, rough: bool) -> None:
        self.problem, self.width = problem, width
        self._settling, self._finishing = (_ROUGHLY, _ROUGHLY) if rough else (_SETTLE, _FINISH)
        self.resolution = resolution(problem, rough=rough)
        self._by_k: dict[int, list[LocalMaximum]] = {}

    def __getitem__(self, k: int) -> list[LocalMaximum]:
        """The best first."""
        return self._by_k.get(k, [])

    def counts(self) -> list[int]:
        """The numbers of components that have a maximum, from the least."""
        return sorted(k for k, known in self._by_k.items() if known)

    def best_value(self, k: int) -> float:
        return self[k][0].value if self[k] else -math.inf

    def forget(self, k: int) -> None:
        self._by_k[k] = []

    def keep_only(self, known: Maximum | None) -> None:
        self._by_k = {len(known.model) - 1: [LocalMaximum(known.value, known.model)]} if known else {}

    def add(self, starts: Floats, bar: float, *, settle: bool) -> Floats:
        """Scout a stack of starts in place, and keep the best that reach `bar`. Returns their values."""
        k = starts.shape[1] - 1
        known = self._by_k.setdefault(k, [])
        within_reach = self.best_value(k) - _SCOUT.margin
        scouted = climb(self.problem, starts, _SCOUT, max(bar, within_reach))
        if len(known) == self.width:
            bar = max(bar, known[-1].value - _SETTLING_GAIN)
        if leaders := self._leaders(scouted, bar, known):
            models = starts[leaders]
            values = climb(self.problem, models, self._settling, within_reach) if settle else scouted[leaders]
            for value, model in zip(values.tolist(), models, strict=True):
                if value > -math.inf and self._is_new(value, known):
                    known.append(LocalMaximum(value, model))
            known.sort(key=lambda each: -each.value)
            del known[self.width :]
        return scouted

    def require(self, k: int) -> None:
        if not self[k]:
            raise NoMaximum(k)

    def finish(self, k: int) -> Maximum:
        """The best for k, climbed to the end."""
        self.require(k)
        bar = self.best_value(k) - FINISHING_GAIN
        models = np.array([each.model for each in self[k] if each.value >= bar])
        if len(models) > 1:
            models = models[[climb(self.problem, models, self._finishing).argmax()]]
        maximum = examine(self.problem, models[0], self._finishing)
        weights = maximum.model[:, WEIGHT, 0]
        if 0 < weights[-1] < _VANISHING_WEIGHT:
            start = maximum.model.copy()
            start[:, WEIGHT, 0] = np.append(weights[:-1] / weights[:-1].sum(), 0.0)
            if (noiseless := examine(self.problem, start, self._finishing)).value >= maximum.value - 1e-9:
                return noiseless
        return maximum

    def _leaders(self, values: Floats, bar: float, known: list[LocalMaximum]) -> list[int]:
        """The best starts above the bar, one for each value that is not yet known."""
        leaders, previous = list[int](), math.inf
        order = np.argsort(-values, kind="stable")
        for index, value in zip(order.tolist(), values[order].tolist(), strict=True):
            if len(leaders) > self.width or not value > bar:
                break
            if previous - value > self.resolution:
                previous = value
                if self._is_new(value, known):
                    leaders.append(index)
        return leaders

    def _is_new(self, value: float, known: list[LocalMaximum]) -> bool:
        return all(abs(value - each.value) > self.resolution for each in known)


def resolution(problem: Problem, *, rough: bool = False) -> float:
    """The gap in log-likelihood within which two climbs are taken to have reached one maximum."""
    gap = 1e-7 if problem.kept else 2e-4  # a classification's climb ends exactly
    if is_large(problem.columns):
        gap = 1e-7 * problem.columns.shape[1]
    return max(gap, 50 * _ROUGHLY.tolerance) if rough else gap
