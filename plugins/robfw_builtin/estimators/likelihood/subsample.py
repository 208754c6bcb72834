"""The search for a fixed k in a large sample, which a subsample can often settle."""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.likelihood.climb import Maximum, Pace, examine
from robfw_builtin.estimators.likelihood.model import Problem
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.numerics.threads import HUGE_ROWS

_LEAST_ROWS, _ROWS_PER_COORDINATE = 1000, 20
_MOST_RIVALS, _RANKED = 5, 25
_SAME = 0.5  # maxima this close in log-likelihood are taken for one
_SURPRISE = 50.0  # a row this much less likely than any in the subsample can reshape the fit
_GLANCE = Pace(1, 0.0, math.inf)


class _SearchOfPart(Search):
    """The search in the subsample, which remembers the also-rans."""

    def __init__(self, problem: Problem, k: int, breadth: float, rng: np.random.Generator) -> None:
        self._k = k
        self._seen: list[tuple[float, Floats]] = []
        super().__init__(problem, breadth, rng)
        self.exhaust(k)

    def offer(self, starts: Floats, bar: float = -math.inf) -> Floats:
        values = super().offer(starts, bar)
        if starts.shape[1] - 1 == self._k:
            self._seen += [each for each in zip(values.tolist(), starts, strict=True) if each[0] > -math.inf]
        return values

    def contenders(self) -> tuple[list[Floats], Floats] | None:
        """The maxima that could be best in the whole sample, and the best with one component fewer.

        Those are within four standard errors of the best. None if they are many, or if the BIC doubts
        that the subsample has k components.
        """
        p, n = self.problem.columns.shape
        ranked: list[tuple[float, Floats]] = []
        for value, model in sorted(self._seen, key=lambda each: -each[0]):
            if not ranked or value < ranked[-1][0] - _SAME:
                ranked.append((value, model))
        fewer = self.maxima[self._k - 1]
        if not ranked or not fewer or ranked[0][0] - fewer[0].value < (p + 1) * (p + 2) / 4 * math.log(n):
            return None
        rivals = [best := examine(self.problem, ranked[0][1])]
        for _, model in ranked[1:_RANKED]:
            other = examine(self.problem, model)
            error = (_terms(self.problem, best) - _terms(self.problem, other)).std() * math.sqrt(n)
            is_variant = self.problem.kept and any(_are_alike(other, each) for each in rivals)
            if best.value - other.value < 4 * error and not is_variant:
                rivals.append(other)
        return ([each.model for each in rivals], fewer[0].model) if len(rivals) <= _MOST_RIVALS else None


def _terms(problem: Problem, maximum: Maximum) -> Floats:
    """Each row's share of the log-likelihood. A trimmed row costs no more than the worst that is kept."""
    least = np.partition(maximum.densities, -problem.kept)[-problem.kept] if problem.kept else -math.inf
    return maximum.densities.clip(max(least, -1e100))


def _are_alike(one: Maximum, other: Maximum) -> bool:
    """Whether two classifications differ only in a few rows of each cluster."""
    first, second = one.memberships[:-1], other.memberships[:-1]
    shared = first @ second.T
    either = first.sum(axis=1)[:, None] + second.sum(axis=1) - shared
    return bool((shared >= 0.9 * either).any(axis=1).all())


class SubsampleSearch(Search):
    def __init__(
        self, problem: Problem, breadth: float, rng: np.random.Generator, *, rough: bool = False
    ) -> None:
        super().__init__(problem, breadth, rng, rough=rough)
        self._rng, self._part_counts = rng, dict[int, tuple[int, int]]()

    def for_k(self, k: int) -> Maximum:
        self._wanted = k
        return self.maxima.finish(k) if self._is_settled(k) else super().for_k(k)

    def recurrence(self, k: int) -> tuple[int, int]:
        """In the subsample, if that settled the search."""
        return super().recurrence(k) if k in self._random_values else self._part_counts.get(k, (1, 1))

    def _is_settled(self, k: int) -> bool:
        """Climb on all rows from the subsample's contenders.

        They settle it, unless it lacks an outlier or all rows have a better use for a component.
        """
        problem, (p, n) = self.problem, self.problem.columns.shape
        size = max(_LEAST_ROWS, _ROWS_PER_COORDINATE * k * p)
        size = math.ceil(max(1.0, self.breadth) * size * n / (problem.kept or n))
        if k == 1 or n < 4 * size:
            return False
        part = self._subsample(size)
        search = _SearchOfPart(part, k, self.breadth, self._rng)
        if not (found := search.contenders()):
            return False
        self._part_counts[k] = search.recurrence(k)
        rivals, fewer = found
        seen, whole = (_terms(each, examine(each, rivals[0])).min() for each in (part, problem))
        if whole < seen - _SURPRISE:
            return False
        # With no surprising row, only a group that a large subsample shows could be worth a whole component.
        # Under trimming, one outlier more or fewer decides that.
        is_reduced = n >= HUGE_ROWS > 4 * size and not problem.kept
        checker = (
            SubsampleSearch(self._subsample(HUGE_ROWS // 2), self.breadth, self._rng) if is_reduced else self
        )
        suggested = [each.model for each in self.maxima[k]]
        if not checker._confirms(rivals, fewer, suggested):
            return False
        if is_reduced:
            self.offer(np.array([each.model for each in checker.maxima[k]]))
        return bool(self.maxima[k])

    def _confirms(self, rivals: list[Floats], fewer: Floats, suggested: list[Floats]) -> bool:
        """Whether the best of the rivals beats the suggestions, and every new component added to `fewer`."""
        k = len(fewer)
        self.maxima.forget(k)
        self.offer(np.array(rivals))
        reached = self.maxima.best_value(k)
        self.offer(self.starts.grow(examine(self.problem, fewer, _GLANCE).model, 6), reached + _SAME)
        if suggested:
            self.offer(np.array(suggested), reached + _SAME)
        return bool(self.maxima[k]) and self.maxima.best_value(k) == reached

    def _subsample(self, size: int) -> Problem:
        problem, n = self.problem, self.problem.columns.shape[1]
        rows = np.sort(self._rng.choice(n, size, replace=False))
        return problem._replace(columns=problem.columns.take(rows, axis=1), kept=-(-problem.kept * size // n))
