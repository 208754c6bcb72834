"""The search for a fixed k in a large sample, which a subsample can often settle."""

import math

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.likelihood.climb import Maximum, Pace, examine
from robfw_builtin.estimators.likelihood.model import Problem, subsample
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.starts import partition_search
from robfw_builtin.estimators.recurrence import Found
from robfw_builtin.numerics.threads import HUGE_ROWS

_LEAST_ROWS, _ROWS_PER_COORDINATE = 1000, 20
_MOST_RIVALS, _RANKED, _FURTHER_SEARCHES = 5, 25, 3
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
        self.counts = self._search_partitions(rng) if self.maxima[k] else (1, 1)

    def _search_partitions(self, rng: np.random.Generator) -> tuple[int, int]:
        """Returns how many independent searches there have then been, and how many reached the best."""
        k, best = self._k, self.maxima[self._k][0]
        kept = int(np.count_nonzero(examine(self.problem, best.model).labels() >= 0))
        search, values = partition_search(self.problem, k, max(kept, k), rng), [best.value]
        for _ in range(_FURTHER_SEARCHES):
            labels = search.start().labels
            values += [*self.offer(self.starts.partition(labels))] if labels.max() == k - 1 else [-math.inf]
        return len(values), sum(value > max(values) - _SAME for value in values)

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


def settle_by_subsample(search: Search, k: int, rng: np.random.Generator) -> Found[Maximum] | None:
    """Climb on all rows from a subsample's contenders. The counts are those of the subsample's searches.

    None if there are too few rows, if the subsample lacks an outlier, or if all rows have a better use for a
    component. `search` is then left with what was learnt.
    """
    problem, (p, n) = search.problem, search.problem.columns.shape
    size = max(_LEAST_ROWS, _ROWS_PER_COORDINATE * k * p)
    size = math.ceil(max(1.0, search.breadth) * size * n / (problem.kept or n))
    if k == 1 or n < 4 * size:
        return None
    part = _SearchOfPart(subsample(problem, size, rng), k, search.breadth, rng)
    if not (found := part.contenders()):
        return None
    rivals, fewer = found
    seen, whole = (_terms(each, examine(each, rivals[0])).min() for each in (part.problem, problem))
    if whole < seen - _SURPRISE:
        return None
    # With no surprising row, only a group that a large subsample shows could be worth a whole component.
    # Under trimming, one outlier more or fewer decides that.
    is_reduced = n >= HUGE_ROWS > 4 * size and not problem.kept
    checker = Search(subsample(problem, HUGE_ROWS // 2, rng), search.breadth, rng) if is_reduced else search
    if not _confirms(checker, rivals, fewer, [each.model for each in search.maxima[k]]):
        return None
    if is_reduced:
        search.offer(np.array([each.model for each in checker.maxima[k]]))
    return Found(search.maxima.finish(k), *part.counts) if search.maxima[k] else None


def _confirms(search: Search, rivals: list[Floats], fewer: Floats, suggested: list[Floats]) -> bool:
    """Whether the best of the rivals beats the suggestions, and every new component added to `fewer`."""
    k = len(fewer)
    search.maxima.forget(k)
    search.offer(np.array(rivals))
    reached = search.maxima.best_value(k)
    search.offer(search.starts.grow(examine(search.problem, fewer, _GLANCE).model, 6), reached + _SAME)
    if suggested:
        search.offer(np.array(suggested), reached + _SAME)
    return bool(search.maxima[k]) and search.maxima.best_value(k) == reached
