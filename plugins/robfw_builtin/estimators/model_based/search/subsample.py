"""The search for a given k in a large sample, by way of one subsample.

1. Search the subsample, and keep every maximum that could be the best for all rows.
2. Run EM from those on all rows.

The subsample may lack rows that matter, such as a few outliers. Wherever there is a sign of that, the result
is None, and the whole sample must be searched.
"""

import itertools
import math
import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.model_based.em.model import Problem
from robfw_builtin.estimators.model_based.em.squarem import Maximum, Stopping, evaluate, local_maximum
from robfw_builtin.estimators.model_based.limits import FAR
from robfw_builtin.estimators.model_based.partitions.search import PartitionSearch
from robfw_builtin.estimators.model_based.search.split_merge import GROWN, SplitMerge
from robfw_builtin.numerics.threads import HUGE_ROWS
from robfw_builtin.search import Best, restart, stratified_rows, through_subsamples
from robfw_builtin.search.restarts import RECURRENCES

_LEAST_ROWS = 1000  # that are kept in the subsample, so that a cluster of 1% shows
_ROWS_PER_COORDINATE = 20  # of the centres, so that no spurious maximum wins in it
_LEAST_SAVING = 4  # all rows over the subsample's: with less, two searches cost more than one
_SHORT_RESOLUTION = 0.5  # in log-likelihood: short runs this close found one maximum
_COMPARED = 25  # of the best maxima: each comparison is a pass over the subsample
_STANDARD_ERRORS = 4  # by which a maximum must trail the best to be ruled out
_MOST_CANDIDATES = 5  # more show a likelihood that is too flat for the subsample to judge
_ALIKE = 0.9  # Jaccard's index, from which two clusters differ only at their edges
_SURPRISE = 50.0  # in log density: a row this much less likely than any in the subsample can reshape the fit
_ONE_ITERATION = Stopping(1, 0.0)


class _Candidates(NamedTuple):
    models: Floats  # a stack with k components, the best first
    fewer: Floats  # the best with k - 1
    counts: Best[float]


def solve_by_subsample(search: SplitMerge, k: int, rng: np.random.Generator) -> Best[Maximum] | None:
    """The counts are those of the subsample's searches. If it is None, `search` keeps what was learnt."""
    problem, (p, n) = search.problem, search.problem.columns.shape
    size = max(_LEAST_ROWS, _ROWS_PER_COORDINATE * k * p)
    size = math.ceil(max(1.0, search.breadth) * size * n / (problem.kept or n))
    if k == 1 or n < _LEAST_SAVING * size:
        return None
    found = through_subsamples(
        problem,
        n,
        size,
        take=Problem.take,
        solve=lambda part: _SubsampleSearch(part, k, search.breadth, rng).candidates(),
        refine=partial(_confirmed, search, rng),
        rng=rng,
        growth=math.inf,
    )
    if not found or not search.maxima[k]:
        return None
    maximum = search.maxima.finish(k)
    return Best(maximum, -maximum.value, found.counts.searches, found.counts.times_reached)


class _SubsampleSearch(SplitMerge):
    """It remembers every maximum with k components, since one that trails here may lead among all rows."""

    def __init__(self, problem: Problem, k: int, breadth: float, rng: np.random.Generator) -> None:
        super().__init__(problem, breadth, rng)
        self._k, self._rng, self._seen = k, rng, list[tuple[float, Floats]]()

    def try_starts(self, starts: Floats, target: float = -math.inf) -> Floats:
        values = super().try_starts(starts, target)
        if starts.shape[1] - 1 == self._k:
            self._seen += [each for each in zip(values.tolist(), starts, strict=True) if each[0] > -math.inf]
        return values

    def candidates(self) -> _Candidates | None:
        """None if they are many, or if the BIC doubts that the subsample has k components."""
        problem, (p, n), k = self.problem, self.problem.columns.shape, self._k
        self.exhaust(k)
        if not self.maxima[k] or not self.maxima[k - 1]:
            return None
        counts, ranked = self._restart(), list[tuple[float, Floats]]()
        for value, model in sorted(self._seen, key=lambda each: -each[0]):
            if not ranked or value < ranked[-1][0] - _SHORT_RESOLUTION:
                ranked.append((value, model))
        fewer, parameters = self.maxima[k - 1][0], (p + 1) * (p + 2) / 2
        if ranked[0][0] - fewer.value < parameters / 2 * math.log(n):
            return None
        close = [best := evaluate(problem, ranked[0][1])]
        for _, model in ranked[1:_COMPARED]:
            other = evaluate(problem, model)
            error = (_terms(problem, best) - _terms(problem, other)).std() * math.sqrt(n)
            is_variant = problem.kept and any(_are_alike(other, each) for each in close)
            if best.value - other.value < _STANDARD_ERRORS * error and not is_variant:
                close.append(other)
        models = np.array([each.model for each in close])
        return _Candidates(models, fewer.model, counts) if len(close) <= _MOST_CANDIDATES else None

    def _restart(self) -> Best[float]:
        """Independent searches, from good partitions."""
        k, best = self._k, self.maxima[self._k][0]
        kept = int(np.count_nonzero(evaluate(self.problem, best.model).labels() >= 0))
        partitions = PartitionSearch(self.problem, k, max(kept, k), self._rng)

        def search() -> float:
            labels = partitions.start().labels
            return self.try_starts(self.starts.partition(labels))[0] if labels.max() == k - 1 else -math.inf

        values, effort = itertools.chain([best.value], iter(search, None)), max(1.0, self.breadth)
        return restart(
            values, operator.neg, effort=effort, max_searches=RECURRENCES, tolerance=_SHORT_RESOLUTION
        )


def _confirmed(
    search: SplitMerge, rng: np.random.Generator, found: _Candidates | None, part: Problem, whole: Problem
) -> _Candidates | None:
    """Step 2. The best candidate must beat the search's own starts, and any component added to `fewer`."""
    if not found:
        return None
    k, seen = len(found.fewer), _terms(part, evaluate(part, found.models[0])).min()
    if _terms(whole, evaluate(whole, found.models[0])).min() < seen - _SURPRISE:
        return None
    # With no surprising row, only a group that a large subsample shows could be worth a whole component.
    # Under trimming, one outlier more or fewer decides that.
    checker, own = search, [each.model for each in search.maxima[k]]
    if whole.rows >= HUGE_ROWS > _LEAST_SAVING * part.rows and not whole.kept:
        checker = SplitMerge(
            whole.take(stratified_rows(whole.rows, HUGE_ROWS // 2, rng)), search.breadth, rng
        )
    checker.maxima.forget(k)
    checker.try_starts(found.models)
    reached, fewer = checker.maxima.best_value(k), local_maximum(checker.problem, found.fewer, _ONE_ITERATION)
    checker.try_starts(checker.starts.grow(fewer.model, GROWN), reached + _SHORT_RESOLUTION)
    if own:
        checker.try_starts(np.array(own), reached + _SHORT_RESOLUTION)
    if not checker.maxima[k] or checker.maxima.best_value(k) != reached:
        return None
    if checker is not search:
        search.try_starts(np.array([each.model for each in checker.maxima[k]]))
    return found


def _terms(problem: Problem, maximum: Maximum) -> Floats:
    """Each row's share of the log-likelihood. A trimmed row costs no more than the worst that is kept."""
    least = np.partition(maximum.densities, -problem.kept)[-problem.kept] if problem.kept else -math.inf
    return maximum.densities.clip(max(least, -FAR))


def _are_alike(one: Maximum, other: Maximum) -> bool:
    """Whether two classifications differ only in a few rows of each cluster."""
    first, second = one.memberships[:-1], other.memberships[:-1]
    shared = first @ second.T
    either = first.sum(axis=1)[:, None] + second.sum(axis=1) - shared
    return bool((shared >= _ALIKE * either).any(axis=1).all())
