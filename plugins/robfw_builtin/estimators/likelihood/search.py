"""The search for the global maximum, for one number of components or over all of them.

It keeps the best few distinct local maxima for each k. Growing one gives starts for k + 1, and shrinking
it starts for k - 1, so a round trip re-seeds a component. It ends when no kept maximum near the wanted k
has a move left to try.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import robfw
from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.climb import Maximum, Pace, climb, examine
from robfw_builtin.estimators.likelihood.model import WEIGHT, Problem
from robfw_builtin.estimators.likelihood.starts import Starts
from robfw_builtin.numerics.threads import is_large

_SCOUT, _SETTLE, _FINISH = Pace(20, 2e-3, 2.0), Pace(200, 1e-6, 2.0), Pace(5000, 1e-11, math.inf)
_ROUGHLY = Pace(40, 1e-3, 2.0)
_NUDGING_REACH = 10.0  # single rows will not close a wider gap in log-likelihood


@dataclass(eq=False)
class Solution:
    value: float
    model: Floats
    tried: set[str] = field(default_factory=set)
    is_admitted: bool | None = None


class NoMaximum(robfw.InputError):
    """No start led to a maximum within the cap on the noise and the least size of a component."""


def local_maximum(problem: Problem, start: Floats, *, rough: bool = False) -> Maximum:
    """The maximum that a start leads to."""
    return examine(problem, start, _ROUGHLY if rough else _SETTLE)


def classification_cost(maximum: Maximum) -> float:
    """What the log-likelihood loses when each row must belong to its likeliest component alone."""
    return -float(np.log(maximum.memberships.max(axis=0)).sum())


class Search:
    """A `rough` search tells maxima apart, but does not climb them to their last digits."""

    def __init__(
        self, problem: Problem, effort: float, rng: np.random.Generator, *, rough: bool = False
    ) -> None:
        p, n = problem.columns.shape
        self._settling, self._finishing = (_ROUGHLY, _ROUGHLY) if rough else (_SETTLE, _FINISH)
        breadth = effort * min(1.0, max(0.35, math.sqrt(600 / (n * p))))
        self._problem = problem
        self._starts = Starts(problem, breadth, rng)
        self._beam = max(2, round(3 * math.sqrt(breadth)))
        self._look_ahead = 2 + int(math.log(max(effort, 1.0), 4))
        self._distinct = 1e-8 if problem.kept else 2e-4  # a classification's climb ends exactly
        self._nudges = problem.kept > 0 and not is_large(problem.columns)  # one row of so many gains nothing
        if is_large(problem.columns):
            self._distinct = 1e-7 * n
        if rough:
            self._distinct = max(self._distinct, 50 * _ROUGHLY.tolerance)
        self._found: dict[int, list[Solution]] = {}
        self._highest = math.inf  # above it, maxima only serve as starts, and need not settle
        self._admits: Callable[[Maximum], bool] | None = None
        self._seeded: set[int] = set()
        self._grown: set[int] = set()
        # One Normal fitted to all rows has no other maximum.
        self._least_searched = 1 if problem.kept or problem.family or problem.log_noise > -np.inf else 2
        self.offer(self._starts.partition(np.zeros(n, dtype=np.int64)))
        if self._least_searched == 1:
            self.offer(self._starts.random(1, 12))
        if problem.log_noise > -np.inf:
            self.offer(self._starts.from_noise(6))

    def suggest(self, labels: Ints) -> None:
        """Try a partition of the rows as a start."""
        self.offer(self._starts.partition(labels))

    def offer(self, starts: Floats, bar: float = -math.inf) -> None:
        """Climb from a stack of starts, and keep what is among the best for its k and not below `bar`."""
        k = starts.shape[1] - 1
        known = self._found.setdefault(k, [])
        ahead = known[0].value - _SCOUT.margin if known else -math.inf
        values = climb(self._problem, starts, _SCOUT, max(bar, ahead))
        self._note(starts, values)
        if len(known) == self._beam:
            bar = max(bar, known[-1].value - 0.5)
        leaders, seen = list[int](), [each.value for each in known]
        order, previous = np.argsort(-values, kind="stable"), math.inf
        for index, value in zip(order.tolist(), values[order].tolist(), strict=True):
            if len(leaders) > self._beam or not value > bar:
                break
            if previous - value > self._distinct:
                previous = value
                leaders += [index] if self._is_new(value, seen) else []
        if not leaders:
            return
        models = starts[leaders]
        is_rough = k > self._highest or k == 1 < self._least_searched
        values = values[leaders] if is_rough else climb(self._problem, models, self._settling, ahead)
        for value, model in zip(values.tolist(), models, strict=True):
            if value > -math.inf and self._is_new(value, [each.value for each in known]):
                known.append(Solution(value, model))
        known.sort(key=lambda each: -each.value)
        del known[self._beam :]

    def for_k(self, k: int) -> Maximum:
        self._exhaust(k)
        return self._finish(k)

    def choose(
        self,
        penalty: float,
        most: int,
        *,
        classifying: bool = False,
        admits: Callable[[Maximum], bool] | None = None,
    ) -> tuple[Maximum, bool]:
        """The maximum with the best log-likelihood less `penalty` for each component, up to `most` of them.

        `classifying` also takes off each k's `classification_cost`, as the ICL does. A k counts only if
        `admits` its maximum. Also returns whether a larger number was seen to do better.
        """
        self._admits = admits
        self._require(1)
        maximum, cut_short = self._choose(penalty, most)
        if not classifying:
            return maximum, cut_short

        def merit(each: Maximum) -> float:
            return each.value - penalty * (len(each.model) - 1) - classification_cost(each)

        for k in sorted(k for k, known in self._found.items() if known and k <= most):
            # The cost is never negative, so a level must at least be close without it.
            if self._found[k][0].value - penalty * (k - 1) > merit(maximum):
                rival = self.for_k(k)
                maximum = max(maximum, rival, key=merit) if self._is_admitted(k) else maximum
        return maximum, cut_short and len(maximum.model) - 1 == most

    def _choose(self, penalty: float, most: int) -> tuple[Maximum, bool]:

        def best(limit: float) -> int:
            levels = sorted(k for k, known in self._found.items() if known and k <= limit)
            levels.sort(key=lambda k: penalty * k - self._found[k][0].value)
            return next(filter(self._is_admitted, levels))

        probed = 0
        while True:
            k = best(most)
            # Gains can come late, as when a wide component has held the outliers that spikes would take.
            close = max(self._within(k, penalty, most, penalty / 2))
            close = close if self._is_admitted(close) else min(close, k + self._look_ahead)
            if self._ascend(min(close + self._look_ahead, most + 1)) or self._atomise(k, penalty, most):
                continue
            if 2 * k > probed:
                probed = 3 * (k + 2)
                self._probe(min(probed, most), penalty)
            elif not any(self._widen(each) for each in self._contenders(k, penalty, most)):
                return self._finish(k), best(math.inf) > most

    def _is_admitted(self, k: int) -> bool:
        solution = self._found[k][0]
        if solution.is_admitted is None and self._admits and k > 1:
            solution.is_admitted = self._admits(examine(self._problem, solution.model))
        return solution.is_admitted is not False

    def _note(self, models: Floats, values: Floats) -> None:
        """Every scouted start passes through here."""

    def _is_new(self, value: float, seen: list[float]) -> bool:
        return all(abs(value - each) > self._distinct for each in seen)

    def _exhaust(self, k: int) -> None:
        self._highest = k
        while k >= self._least_searched and (self._ascend(k) or self._widen(k)):
            pass

    def _ascend(self, k: int) -> bool:
        """Grow the best of the lowest level below k that has never been grown."""
        for level in sorted(self._found):
            if level < k and level not in self._grown and self._found[level]:
                self._grown.add(level)
                self.offer(
                    self._starts.grow(
                        self._found[level][0].model, 4 if level < k - 3 else 6 if level < k - 1 else 10
                    )
                )
                self._found[level][0].tried.add("grow")
                return True
        return False

    def _widen(self, k: int, *, nearby: bool = False) -> bool:
        """Make one move that has not been tried, from or towards level k, or only a `nearby` one."""
        if k not in self._seeded and not nearby:
            self._seeded.add(k)
            self.offer(self._starts.random(k, 6 * min(k, 5) * (4 if self._problem.kept else 1)))
            return True
        starts, beam = self._starts, self._beam
        detour = int(k > 2 or self._least_searched == 1)  # two plain Normals are covered without one
        for move, size, level, leaders in (
            (starts.nudge if self._nudges else starts.shake, 8, k, beam if self._nudges else 1),
            (starts.shake, 16, k, int(self._problem.kept > 0)),
            (starts.grow, 8, k - 1, beam),
            (starts.grow, 6, k, detour),
            (starts.shrink, 10, k + 1, beam),
            (starts.shrink, 10, k, 1),
        )[: 2 if nearby else None]:
            if move == starts.shrink and level <= self._least_searched:
                continue
            known = self._found.get(level, [])
            bar = known[0].value - _NUDGING_REACH if known and move == starts.nudge else -math.inf
            if fresh := [
                each for each in known[:leaders] if move.__name__ not in each.tried and each.value >= bar
            ]:
                for solution in fresh:
                    solution.tried.add(move.__name__)
                self.offer(np.concatenate([move(solution.model, size) for solution in fresh]))
                return True
        return False

    def _within(self, k: int, penalty: float, most: int, gap: float) -> list[int]:
        """The levels whose penalised log-likelihood is within `gap` of level k's."""
        bar = self._found[k][0].value - penalty * k - gap
        levels = (each for each, known in self._found.items() if known and each <= most)
        return [each for each in levels if each == k or self._found[each][0].value - penalty * each > bar]

    def _contenders(self, k: int, penalty: float, most: int) -> list[int]:
        """k, and then the levels that a better maximum could plausibly put ahead, the nearest first."""
        levels = self._within(k, penalty, most, max(penalty, 3.0))
        return sorted(
            (
                each
                for each in levels
                if -1 <= each - k <= 2 * self._look_ahead and (each <= k + 1 or self._is_admitted(each))
            ),
            key=lambda each: (abs(each - k), -each),
        )

    def _probe(self, k: int, penalty: float) -> None:
        """Try far more components and come down while that pays: many clusters in a row look like one."""
        if 10 * k <= self._problem.columns.shape[1]:
            self.offer(self._starts.random(k, 2))
        for level in sorted(self._found, reverse=True):
            while level > 1 and (known := self._found[level]) and "shrink" not in known[0].tried:
                if level - 1 in self._grown:
                    break
                known[0].tried.add("shrink")
                self.offer(self._starts.shrink(known[0].model, 2))
                level -= 1
                if not self._found[level] or self._found[level][0].value + penalty < known[0].value:
                    break

    def _atomise(self, k: int, penalty: float, most: int) -> bool:
        """Try a spike on every distinct row of a component, which can pay although no single spike does."""
        solution, problem = self._found[k][0], self._problem
        if "atomise" in solution.tried or problem.ratio < np.inf or problem.least_rows:
            return False
        solution.tried.add("atomise")
        p, n = problem.columns.shape
        _, _, shares, densities, _ = examine(problem, solution.model)
        labels = shares.argmax(axis=0)
        atoms = np.cumsum(np.append(False, np.diff(problem.columns).any(axis=0)))
        log_spike = np.log(np.bincount(atoms)[atoms] / n) + problem.log_peak - p / 2 * math.log(problem.floor)
        spikes = np.bincount(labels[np.append(True, np.diff(atoms) > 0)], minlength=k + 1)
        gains = np.bincount(labels, log_spike - densities, minlength=k + 1) - penalty * (spikes - 1)
        if (paying := (gains > -penalty) & (spikes > 2)).any():
            _, split = np.unique(np.where(paying[labels], k + 1 + atoms, labels), return_inverse=True)
            if split.max() <= most:
                self.suggest(split)
        return True

    def _require(self, k: int) -> list[Solution]:
        if not (known := self._found.get(k)):
            raise NoMaximum(f"no fit with k = {k} was found that keeps the noise within max_noise")
        return known

    def _finish(self, k: int) -> Maximum:
        known = self._require(k)
        models = np.array([each.model for each in known if each.value > known[0].value - 0.05])
        if len(models) > 1:
            models = models[[climb(self._problem, models, self._finishing).argmax()]]
        maximum = examine(self._problem, models[0], self._finishing)
        weights = maximum.model[:, WEIGHT, 0]
        if 0 < weights[-1] < 1e-4:  # EM only approaches a noise weight of 0
            start = maximum.model.copy()
            start[:, WEIGHT, 0] = np.append(weights[:-1] / weights[:-1].sum(), 0.0)
            if (bare := examine(self._problem, start, self._finishing)).value >= maximum.value - 1e-9:
                return bare
        return maximum
