"""The whole search for a likelihood's global maximum, and how `effort` extends it.

It goes in rounds, each with twice the work of the last, and `effort` says how many are made. In a round, a
first search grows a fit one component at a time, and further searches go on until the best recurs. A
classification with a given k needs only the further ones, unless the sample is large.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.choice import Criterion, choose_k, close_rivals
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.crossing import MixtureSearch, partition_search
from robfw_builtin.estimators.likelihood.maxima import finished, resolution
from robfw_builtin.estimators.likelihood.model import Problem
from robfw_builtin.estimators.likelihood.starts import from_partition
from robfw_builtin.estimators.likelihood.subsample import SubsampleSearch
from robfw_builtin.estimators.recurrence import Found, search_until_recurrence, together
from robfw_builtin.numerics.threads import HUGE_ROWS, is_large

# At an effort of 1. The first two hold while a pass over the rows takes up to so many products, and up to so
# many components. Costlier problems get fewer, so that none takes more than a few seconds.
_MOST_PARTITION_SEARCHES, _MOST_MIXTURE_SEARCHES = 128, 64
_AFFORDABLE_PASS, _AFFORDABLE_K = 200_000, 8
_LEAST_PARTITION_SEARCHES, _MOST_IF_SMOOTH = 3, 4
_ROWS_PER_PARAMETER = 40  # with more, no component can profit from a chance pattern among a few rows


@dataclass(frozen=True)
class Task:
    """`k` is a number of components or the criterion that chooses one. `groups` and `start` are tried first."""

    problem: Problem
    k: int | Criterion
    groups: Ints
    start: Floats | None = None


def maximise(task: Task, effort: float, rng: np.random.Generator) -> tuple[Found[Maximum], bool]:
    """The best maximum, and whether the criterion would choose more components than it may."""
    rounds = [_Round(task, scale, min(effort, 1.0), rng).run() for scale in _scales(effort)]
    by_k: dict[int, list[Found[Maximum]]] = {}
    for k, found in itertools.chain.from_iterable(each.items() for each, _ in rounds):
        by_k.setdefault(k, []).append(found)
    gap = resolution(task.problem)
    merged = [reduce(lambda one, other: together(one, other, gap), each) for each in by_k.values()]
    if isinstance(criterion := task.k, int):
        return merged[0], False
    return max(merged, key=lambda each: criterion.merit(each.best)), any(cut for _, cut in rounds)


def maximise_roughly(task: Task, breadth: float, rng: np.random.Generator) -> Maximum:
    """A first search alone, without the last digits. It serves to tune."""
    search = _first_search(task, breadth, rng, rough=True)
    return search.for_k(task.k) if isinstance(task.k, int) else choose_k(search, task.k).maximum


def _scales(effort: float) -> Iterator[int]:
    """1, 2, 4 and so on, for as long as that brings their sum nearer to the effort."""
    scale = 1
    while scale == 1 or 1.5 * scale - 1 <= effort:
        yield scale
        scale *= 2


def _first_search(task: Task, breadth: float, rng: np.random.Generator, *, rough: bool) -> SubsampleSearch:
    search = SubsampleSearch(task.problem, breadth, rng, rough=rough)
    search.suggest_groups(task.groups, task.k if isinstance(task.k, int) else task.k.most)
    if task.start is not None:
        search.offer(task.start[None].copy())
    return search


@dataclass(frozen=True)
class _Round:
    task: Task
    scale: int
    share: float  # of the further searches, for an effort below 1
    rng: np.random.Generator

    def run(self) -> tuple[dict[int, Found[Maximum]], bool]:
        """The best for each k that could be the one, and whether the criterion was cut short."""
        problem, k = self.task.problem, self.task.k
        if isinstance(k, int) and problem.kept and not is_large(problem.columns):
            return {k: self._among_partitions(k, self._hint(k))}, False
        search = _first_search(self.task, self.scale, self.rng, rough=False)
        if isinstance(k, int):
            return {k: self._go_on(search, search.for_k(k))}, False
        chosen, cut_short = choose_k(search, k)
        rivals = close_rivals(search, k, chosen) if self._is_rugged(len(chosen.model) - 1) else []
        return {len(each.model) - 1: self._go_on(search, each) for each in [chosen, *rivals]}, cut_short

    def _hint(self, k: int) -> Ints | None:
        if self.task.start is not None:
            return finished(self.task.problem, self.task.start).labels()
        return self.task.groups if 0 < self.task.groups.max() <= k else None

    def _go_on(self, search: SubsampleSearch, first: Maximum) -> Found[Maximum]:
        problem, k = self.task.problem, len(first.model) - 1
        rng = np.random.default_rng(self.rng.integers(2**63))  # so that no k's effort changes another's path
        if is_large(problem.columns):
            if problem.kept and problem.columns.shape[1] < HUGE_ROWS:  # single rows' labels can still gain
                labels = partition_search(problem, k, problem.kept, rng).near(first.labels()).labels
                first = max(first, self._from_labels(labels), key=lambda each: each.value)
            return Found(first, *search.recurrence(k))
        if problem.kept:
            found = self._among_partitions(k, first.labels(), rng)
            is_lower = found.best.value < first.value - resolution(problem)
            return Found(first, found.searches, 1) if is_lower else found
        most = _MOST_MIXTURE_SEARCHES * self._affordable_share(k) if k > 1 else 0.0
        if self._is_rugged(k) and most > 1:
            found = Found(first, 1, 1)
        else:
            found, most = Found(first, *search.recurrence(k)), min(most, _MOST_IF_SMOOTH)
        return search_until_recurrence(
            MixtureSearch(problem, first, rng), found, self.scale * self.share, most, resolution(problem)
        )

    def _among_partitions(
        self, k: int, labels: Ints | None, rng: np.random.Generator | None = None
    ) -> Found[Maximum]:
        problem = self.task.problem
        search = partition_search(problem, k, problem.kept, rng or self.rng)
        most = max(_MOST_PARTITION_SEARCHES * self._affordable_share(k), _LEAST_PARTITION_SEARCHES)
        best, *counts = search_until_recurrence(
            search, Found(search.start(labels), 1, 1), self.scale * self.share, most, resolution(problem)
        )
        return Found(self._from_labels(best.labels), *counts)

    def _from_labels(self, labels: Ints) -> Maximum:
        return finished(self.task.problem, from_partition(self.task.problem.columns, labels))

    def _affordable_share(self, k: int) -> float:
        p, n = self.task.problem.columns.shape
        q = min(p, n)
        products = n * k * (q * q + 20) + 10 * q**3 * math.ceil(k / 8)
        return min(1.0, _AFFORDABLE_PASS / products) * min(1.0, _AFFORDABLE_K / k) ** 2

    def _is_rugged(self, k: int) -> bool:
        """Whether a maximum that random starts reach easily may still be far from the best."""
        p, n = self.task.problem.columns.shape
        return bool(p > 1 and n < _ROWS_PER_PARAMETER * k * (p + 1) * (p + 2) / 2)
