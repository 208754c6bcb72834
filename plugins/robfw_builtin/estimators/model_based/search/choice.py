"""The search over the number of components, for the best log-likelihood less a penalty for each.

This is (2.20) of Hennig (2004), which leaves open how many k to try. Here:

1. Grow fits until they are a few components past the last k that comes close to the best.
2. Try what no single step would find: a spike on every row of a component, and far more components.
3. Make the moves of `split_merge` for each k that a better maximum could put ahead.

Whenever the best k changes, go back to 1.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robfw_builtin.estimators.model_based.em.squarem import Maximum, evaluate
from robfw_builtin.estimators.model_based.search.maxima import LocalMaximum
from robfw_builtin.estimators.model_based.search.split_merge import SplitMerge

_LEAST_MOVE_GAIN = 3.0  # in log-likelihood: what moves may gain, however small the penalty
_LOOK_AHEAD = 2  # components past the last close k, since one alone may gain nothing
_BREADTH_PER_LOOK = 4  # a search that is so many times as broad looks one further ahead
_MANY = 3  # times the last k that is grown: enough for a row of clusters that looked like one to show
_ROWS_PER_MANY = 10  # for each of so many components, or a random partition only gives spikes
_RETRY_SHARE = 0.5  # of that number: once the best k passes it, still more are tried
_CLOSE_SHARE = 0.5  # of the penalty: a k that trails by less may lead once it is grown further
_LEAST_SPIKES = 3  # on one component's rows, since `split_merge` finds fewer one at a time
_FEW_STARTS = 2  # on the way down from there, which only has to show whether more components pay


class Choice(NamedTuple):
    maximum: Maximum
    cut_short: bool  # whether more components than were allowed were seen to do better


def classification_cost(maximum: Maximum) -> float:
    """What the log-likelihood loses when each row must belong to its likeliest component alone."""
    return -float(np.log(maximum.memberships.max(axis=0)).sum())


class Criterion(NamedTuple):
    """The log-likelihood less `penalty` for each of up to `most` components.

    `classifying` also takes off the `classification_cost`, as the ICL does. A k counts only if `admits` its
    maximum. Only `choose_k` heeds that, so it is not for `optimum.maximise`.
    """

    penalty: float
    most: int
    classifying: bool = False
    admits: Callable[[Maximum], bool] | None = None

    def merit(self, maximum: Maximum) -> float:
        merit = maximum.value - self.penalty * maximum.k
        return merit - classification_cost(maximum) if self.classifying else merit


def choose_k(search: SplitMerge, criterion: Criterion) -> Choice:
    search.begin()
    search.maxima.require(1)
    chooser = _Chooser(search, criterion)
    choice = chooser.run()
    return chooser.with_classification_cost(choice, criterion.merit) if criterion.classifying else choice


class _Chooser:
    def __init__(self, search: SplitMerge, criterion: Criterion) -> None:
        self._search, self._maxima, self._admitted = search, search.maxima, dict[LocalMaximum, bool]()
        self._penalty, self._most, _, self._admits = criterion
        self._look_ahead = _LOOK_AHEAD + int(math.log(max(search.breadth, 1.0), _BREADTH_PER_LOOK))

    def run(self) -> Choice:
        most_tried = 0
        while True:
            k = self._best(self._most)
            if self._search.grow_towards(self._last_to_grow(k)) or self._try_spikes(k):
                continue
            if k > _RETRY_SHARE * most_tried:
                most_tried = _MANY * (k + _LOOK_AHEAD)
                self._try_many(min(most_tried, self._most))
            elif not any(map(self._search.explore, self._contenders(k))):
                return Choice(self._maxima.finish(k), self._best(math.inf) > self._most)

    def with_classification_cost(self, choice: Choice, merit: Callable[[Maximum], float]) -> Choice:
        best = choice.maximum
        for k in self._maxima.counts():
            # The cost is never negative, so a k must at least come close without it.
            if k <= self._most and self._merit(k) + self._penalty > merit(best):
                rival = self._search.for_k(k)
                best = max(best, rival, key=merit) if self._is_admitted(k) else best
        return Choice(best, choice.cut_short and best.k == self._most)

    def _merit(self, k: int) -> float:
        return self._maxima.best_value(k) - self._penalty * k

    def _best(self, limit: float) -> int:
        ranked = sorted((k for k in self._maxima.counts() if k <= limit), key=lambda k: -self._merit(k))
        return next(filter(self._is_admitted, ranked))

    def _is_admitted(self, k: int) -> bool:
        if self._admits is None or k == 1:
            return True
        if (best := self._maxima[k][0]) not in self._admitted:
            self._admitted[best] = self._admits(evaluate(self._search.problem, best.model))
        return self._admitted[best]

    def _close_to(self, k: int, gap: float) -> list[int]:
        """k, and every other number of components whose merit is within `gap` of it."""
        allowed = (each for each in self._maxima.counts() if each <= self._most)
        return [each for each in allowed if each == k or self._merit(each) > self._merit(k) - gap]

    def _last_to_grow(self, k: int) -> int:
        """Gains can come late, as when a wide component has held the outliers that spikes would take."""
        last = max(self._close_to(k, _CLOSE_SHARE * self._penalty))
        if not self._is_admitted(last):
            last = min(last, k + self._look_ahead)
        return min(last + self._look_ahead, self._most + 1)

    def _contenders(self, k: int) -> list[int]:
        """k, and then the numbers that a better maximum could plausibly put ahead, the nearest first."""
        close = self._close_to(k, max(self._penalty, _LEAST_MOVE_GAIN))
        near = (each for each in close if k - 1 <= each <= k + 2 * self._look_ahead)
        plausible = (each for each in near if each <= k + 1 or self._is_admitted(each))
        return sorted(plausible, key=lambda each: (abs(each - k), -each))

    def _try_many(self, many: int) -> None:
        """Try far more components and come down while that pays: many clusters in a row look like one."""
        search, shrink = self._search, self._search.starts.shrink
        if _ROWS_PER_MANY * many <= search.problem.rows:
            search.try_starts(search.starts.random(many, _FEW_STARTS))
        for top in reversed(self._maxima.counts()):
            for k in range(top, 1, -1):
                best = self._maxima[k][0]
                if shrink.__name__ in best.tried or k - 1 in search.grown:
                    break
                best.tried.add(shrink.__name__)
                search.try_starts(shrink(best.model, _FEW_STARTS))
                if self._maxima.best_value(k - 1) + self._penalty < best.value:
                    break

    def _try_spikes(self, k: int) -> bool:
        """Try a spike on every distinct row of a component, which can pay although no single spike does.

        False if that has been tried, or if the constraints allow no spikes.
        """
        best, problem, penalty = self._maxima[k][0], self._search.problem, self._penalty
        if "spikes" in best.tried or problem.ratio < np.inf or problem.least_rows:
            return False
        best.tried.add("spikes")
        p, n = problem.columns.shape
        maximum = evaluate(problem, best.model)
        labels = maximum.memberships.argmax(axis=0)
        atoms = np.cumsum(np.append(False, np.diff(problem.columns).any(axis=0)))  # equal rows share one
        log_spike = np.log(np.bincount(atoms)[atoms] / n) + problem.log_peak - p / 2 * math.log(problem.floor)
        spikes = np.bincount(labels[np.append(True, np.diff(atoms) > 0)], minlength=k + 1)
        gains = np.bincount(labels, log_spike - maximum.densities, minlength=k + 1) - penalty * (spikes - 1)
        if (paying := (gains > -penalty) & (spikes >= _LEAST_SPIKES)).any():
            _, split = np.unique(np.where(paying[labels], k + 1 + atoms, labels), return_inverse=True)
            if split.max() <= self._most:
                self._search.try_partition(split)
        return True
