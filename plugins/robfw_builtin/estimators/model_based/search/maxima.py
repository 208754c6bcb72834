"""The best few distinct local maxima for each number of components, and how a start becomes one of them.

It is the em-EM strategy of Biernacki, Celeux and Govaert (2003): every start gets a short run of EM, and only
the best few get a long one. We add a final run to the last digits, for the winner of the whole search.
"""

import math
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.model_based.em.model import WEIGHT, Problem
from robfw_builtin.estimators.model_based.em.squarem import Maximum, Stopping, local_maximum, run_em
from robfw_builtin.numerics.threads import is_large

# All values are in log-likelihood.
_MARGIN = 2.0  # a maximum that is further behind the best is not worth a move
_SHORT_RUN = Stopping(20, 2e-3, _MARGIN)  # enough to rank the starts
LONG_RUN = Stopping(200, 1e-6, _MARGIN)  # enough to tell maxima apart
FINAL_RUN = Stopping(5000, 1e-11)  # overlapping components need thousands of iterations for their last digits
ROUGH_RUN = Stopping(40, 1e-3, _MARGIN)  # in place of the last two, where no digits are needed
_LONG_GAIN = 0.5  # about the most that a long run adds to a short one
FINAL_GAIN = 0.05  # and a final run to a long one
_VANISHING_WEIGHT = 1e-4  # EM only approaches a noise weight of 0
_ROUNDING = 1e-9  # of a small sample's log-likelihood

# How far apart two runs to one maximum may end.
_RESOLUTION = 2e-4  # for EM, which converges linearly, and so stops well short
_EXACT_RESOLUTION = 1e-7  # for a classification, which ends exactly; and for each row of a large sample
_ROUGH_RESOLUTION = 50 * ROUGH_RUN.tolerance  # what is left when each gain is 98% of the last


class NoMaximum(robfw.InputError):
    """No start led to a maximum within the cap on the noise and the least size of a component."""

    def __str__(self) -> str:
        return f"no fit with k = {self.args[0]} was found that keeps the noise within max_noise"


@dataclass(eq=False)
class LocalMaximum:
    value: float
    model: Floats
    tried: set[str] = field(default_factory=set)  # the moves that have been made from it


class Maxima:
    """`width` are kept for each k. `rough` ones are told apart, but not run to their last digits."""

    def __init__(self, problem: Problem, width: int, *, rough: bool) -> None:
        self.problem, self.width = problem, width
        self._long_run, self._final_run = (ROUGH_RUN, ROUGH_RUN) if rough else (LONG_RUN, FINAL_RUN)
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
        self._by_k = {known.k: [LocalMaximum(known.value, known.model)]} if known else {}

    def add(self, starts: Floats, target: float, *, converge: bool) -> Floats:
        """Run a stack of starts in place, and keep the best that reach `target`. Returns their values."""
        k = starts.shape[1] - 1
        known = self._by_k.setdefault(k, [])
        within_reach = self.best_value(k) - _MARGIN
        first_values = run_em(self.problem, starts, _SHORT_RUN, max(target, within_reach))
        if len(known) == self.width:
            target = max(target, known[-1].value - _LONG_GAIN)
        if leaders := self._leaders(first_values, target, known):
            models = starts.take(leaders, axis=0)
            values = (
                run_em(self.problem, models, self._long_run, within_reach)
                if converge
                else first_values[leaders]
            )
            for value, model in zip(values.tolist(), models, strict=True):
                if value > -math.inf and self._is_new(value, known):
                    known.append(LocalMaximum(value, model))
            known.sort(key=lambda each: -each.value)
            del known[self.width :]
        return first_values

    def require(self, k: int) -> None:
        if not self[k]:
            raise NoMaximum(k)

    def finish(self, k: int) -> Maximum:
        """The best for k, after its final run."""
        self.require(k)
        target = self.best_value(k) - FINAL_GAIN
        models = np.array([each.model for each in self[k] if each.value >= target])
        if len(models) > 1:
            models = models[[run_em(self.problem, models, self._final_run).argmax()]]
        maximum = local_maximum(self.problem, models[0], self._final_run)
        weights = maximum.model[:, WEIGHT, 0]
        if 0 < weights[-1] < _VANISHING_WEIGHT:
            start = maximum.model.copy()
            start[:, WEIGHT, 0] = np.append(weights[:-1] / weights[:-1].sum(), 0.0)
            if (
                noiseless := local_maximum(self.problem, start, self._final_run)
            ).value >= maximum.value - _ROUNDING:
                return noiseless
        return maximum

    def _leaders(self, values: Floats, target: float, known: list[LocalMaximum]) -> list[int]:
        """The best starts above the target, one for each value that is not yet known."""
        leaders, previous = list[int](), math.inf
        for index, value in sorted(enumerate(values.tolist()), key=itemgetter(1), reverse=True):
            if len(leaders) > self.width or not value > target:
                break
            if previous - value > self.resolution:
                previous = value
                if self._is_new(value, known):
                    leaders.append(index)
        return leaders

    def _is_new(self, value: float, known: list[LocalMaximum]) -> bool:
        return all(abs(value - each.value) > self.resolution for each in known)


def resolution(problem: Problem, *, rough: bool = False) -> float:
    """The gap in log-likelihood within which two runs are taken to have reached one maximum."""
    gap = _EXACT_RESOLUTION if problem.kept else _RESOLUTION
    gap = _EXACT_RESOLUTION * problem.rows if is_large(problem.columns) else gap
    return max(gap, _ROUGH_RESOLUTION) if rough else gap
