"""The whole search for a likelihood's global maximum, and how `effort` extends it.

It goes in rounds, each with twice the work of the last, and `effort` says how many are made. In a round, a
first search grows a fit one component at a time, and further searches go on until the best recurs. A
classification with a given k usually needs only the further ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood.choice import Criterion, choose_k, close_rivals
from robfw_builtin.estimators.likelihood.climb import Maximum
from robfw_builtin.estimators.likelihood.crossing import MixtureSearch
from robfw_builtin.estimators.likelihood.maxima import finished, resolution
from robfw_builtin.estimators.likelihood.model import WEIGHT, Problem, pass_cost
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.stages import choose_in_stages, needs_stages
from robfw_builtin.estimators.likelihood.starts import from_partition, partition_search
from robfw_builtin.estimators.likelihood.subsample import settle_by_subsample
from robfw_builtin.estimators.partitions.gains import TIGHT_RATIO
from robfw_builtin.estimators.recurrence import RECURRENCES, Found, search_until_recurrence, together
from robfw_builtin.numerics.threads import HUGE_ROWS, is_large

# At an effort of 1. The first two hold while a pass over the rows takes up to so many products, and up to so
# many components. Costlier problems get fewer, so that none takes more than a few seconds.
_MOST_PARTITION_SEARCHES, _MOST_MIXTURE_SEARCHES = 128, 64
_AFFORDABLE_PASS, _AFFORDABLE_K = 200_000, 8
_LEAST_SHARE = 0.5  # of the recurrences among partitions, however low the effort: one start is too weak
_POLISHING = 2  # the hops from a subsample's solution are as many as after so many mergers
# A component of under so many rows for each column and one more marks a chance pattern. Such maxima are many
# and recur easily, so the best must recur this many times as often.
_FEW_ROWS, _DOUBT = 3, 2.5
_FAR = 20  # times the median distance from the median
_ROWS_PER_PARAMETER = 20  # with more, no component can profit from a chance pattern among a few rows


@dataclass(frozen=True)
class Task:
    """`k` is a number of components, or what chooses one. `groups` and `start` are tried first."""

    problem: Problem
    k: int | Criterion
    groups: Ints
    start: Floats | None = None


def maximise(task: Task, effort: float, rng: np.random.Generator) -> tuple[Found[Maximum], bool]:
    """The best maximum, and whether the criterion would choose more components than it may."""
    rounds = [_Round(task, scale, min(effort, 1.0), rng).run() for scale in _scales(effort)]
    results = [found for each, _ in rounds for found in each]
    merge = partial(together, resolution=resolution(task.problem))
    if isinstance(criterion := task.k, int):
        return reduce(merge, results), False
    size = len(max((found.best for found in results), key=criterion.merit).model)
    best = reduce(merge, (found for found in results if len(found.best.model) == size))
    return best, any(cut_short for _, cut_short in rounds)


def maximise_roughly(task: Task, breadth: float, rng: np.random.Generator) -> Maximum:
    """A first search alone, without the last digits. It serves to tune."""
    if not isinstance(task.k, int) and needs_stages(task.problem):
        return choose_in_stages(task.problem, task.k, breadth, rng, rough=True)[0].best
    search = _first_search(task, breadth, rng, rough=True)
    if not isinstance(task.k, int):
        return choose_k(search, task.k).maximum
    return found.best if (found := settle_by_subsample(search, task.k, rng)) else search.for_k(task.k)


def _scales(effort: float) -> Iterator[int]:
    """1, 2, 4 and so on, for as long as that brings their sum nearer to the effort."""
    scale = 1
    while scale == 1 or 1.5 * scale - 1 <= effort:
        yield scale
        scale *= 2


def _is_for_partitions_alone(problem: Problem) -> bool:
    """A search among partitions foresees too little where a few rows can set every cluster's least spread.

    That is so if they lie far out, or if the bound on the spreads is loose.
    """
    columns = problem.columns
    if not problem.kept or is_large(columns) or problem.by_determinant or problem.ratio > TIGHT_RATIO:
        return False
    middle = columns.shape[1] // 2
    distances = np.abs(columns - np.partition(columns, middle)[:, middle, None]).max(axis=0)
    return bool(distances.max() <= _FAR * np.partition(distances, middle)[middle])


def _first_search(task: Task, breadth: float, rng: np.random.Generator, *, rough: bool) -> Search:
    search = Search(task.problem, breadth, rng, rough=rough)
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

    def run(self) -> tuple[list[Found[Maximum]], bool]:
        """The best for each k that could be the one, and whether the criterion was cut short."""
        problem, k = self.task.problem, self.task.k
        if isinstance(k, int):
            return [self._with_k(k)], False
        if needs_stages(problem):
            found, cut_short = choose_in_stages(problem, k, self.scale, self.rng)
            return [self._polished(found)], cut_short
        search = _first_search(self.task, self.scale, self.rng, rough=False)
        chosen, cut_short = choose_k(search, k)
        rivals = close_rivals(search, k, chosen) if self._is_rugged(len(chosen.model) - 1) else []
        firsts = [Found(each, *search.recurrence(len(each.model) - 1)) for each in [chosen, *rivals]]
        return [self._go_on(each) for each in firsts], cut_short

    def _with_k(self, k: int) -> Found[Maximum]:
        problem = self.task.problem
        is_direct = _is_for_partitions_alone(problem)
        search = (
            Search(problem, self.scale, self.rng)
            if is_direct
            else _first_search(self.task, self.scale, self.rng, rough=False)
        )
        if found := settle_by_subsample(search, k, self.rng):
            return self._polished(found)
        if is_direct:
            return self._among_partitions(k, self._hint(k), self.rng)
        return self._go_on(Found(search.for_k(k), *search.recurrence(k)))

    def _hint(self, k: int) -> Ints:
        """The first partition: the given start's, the separate groups, or one cluster."""
        if self.task.start is not None:
            return finished(self.task.problem, self.task.start).labels()
        return self.task.groups if self.task.groups.max() <= k else np.zeros_like(self.task.groups)

    def _polished(self, found: Found[Maximum]) -> Found[Maximum]:
        """Single rows' labels can still gain, unless the rows are so many that this no longer shows."""
        problem, first = self.task.problem, found.best
        if not problem.kept or problem.columns.shape[1] >= HUGE_ROWS:
            return found
        search = partition_search(problem, len(first.model) - 1, problem.kept, self.rng)
        partition = search.near(first.labels())
        if not is_large(problem.columns):
            partition = search.improve(partition, _POLISHING)
        near = self._from_labels(partition.labels)
        return found._replace(best=near) if near.value > first.value else found

    def _go_on(self, found: Found[Maximum]) -> Found[Maximum]:
        """The further searches, after a first one."""
        problem, first, k = self.task.problem, found.best, len(found.best.model) - 1
        if is_large(problem.columns):
            return self._polished(found)
        rng = np.random.default_rng(self.rng.integers(2**63))  # so that no k's effort changes another's path
        if problem.kept:
            further = self._among_partitions(k, first.labels(), rng)
            is_lower = further.best.value < first.value - resolution(problem)
            return Found(first, further.searches, 1) if is_lower else further
        most = _MOST_MIXTURE_SEARCHES * self._affordable_share(k)
        if k == 1 or most < RECURRENCES:
            return found
        (p, n), effort = problem.columns.shape, self.scale * self.share
        if not self._is_rugged(k):
            most = RECURRENCES
        else:
            found = Found(first, 1, 1)
            if n * first.model[:-1, WEIGHT, 0].min() < _FEW_ROWS * (p + 1):
                effort, most = effort * _DOUBT, most / _DOUBT
        searcher = MixtureSearch(problem, first, rng)
        return search_until_recurrence(searcher, found, effort, most, resolution(problem))

    def _among_partitions(self, k: int, labels: Ints, rng: np.random.Generator) -> Found[Maximum]:
        problem = self.task.problem
        search = partition_search(problem, k, problem.kept, rng)
        effort = self.scale * max(self.share, _LEAST_SHARE)
        most = self.scale * max(
            _MOST_PARTITION_SEARCHES * self._affordable_share(k) * self.share, RECURRENCES
        )
        first = Found(search.start(labels), 1, 1)
        best, *counts = search_until_recurrence(search, first, effort, most / effort, resolution(problem))
        return Found(self._from_labels(best.labels), *counts)

    def _from_labels(self, labels: Ints) -> Maximum:
        return finished(self.task.problem, from_partition(self.task.problem.columns, labels))

    def _affordable_share(self, k: int) -> float:
        return min(1.0, _AFFORDABLE_PASS / pass_cost(self.task.problem, k)) * min(1.0, _AFFORDABLE_K / k) ** 2

    def _is_rugged(self, k: int) -> bool:
        """Whether a maximum that random starts reach easily may still be far from the best."""
        p, n = self.task.problem.columns.shape
        return bool(p > 1 and n < _ROWS_PER_PARAMETER * k * (p + 1) * (p + 2) / 2)
