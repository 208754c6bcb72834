"""The whole search for a likelihood's global maximum.

1. A first search adds one component at a time (`split_merge`), and chooses k if it must (`choice`).
2. Restarts follow until the best value has recurred (`restarts`).

A mixture has no restarts if k is 1 or its steps are too costly, and at most three for each unit of effort if
its maxima are few. From 20,000 rows, no search on all rows is restarted.

TCLUST with a given k usually needs only the restarts. For many rows, `subsample` or `stages` does both.

Restarts alone would repeat what a first search missed, such as a spike on one far row. So an `effort` above 1
is spent in rounds of 1, 2, 4 and so on, each with a first search that has so many times the starts.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

import robfw
from robfw import Ints
from robfw_builtin.estimators.model_based.em.model import Problem
from robfw_builtin.estimators.model_based.em.squarem import Maximum, local_maximum
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.partitions.gains import TIGHT_RATIO
from robfw_builtin.estimators.model_based.search import restarts
from robfw_builtin.estimators.model_based.search.choice import Choice, Criterion, choose_k
from robfw_builtin.estimators.model_based.search.maxima import FINAL_RUN, resolution
from robfw_builtin.estimators.model_based.search.split_merge import SplitMerge
from robfw_builtin.estimators.model_based.search.stages import choose_in_stages, needs_stages
from robfw_builtin.estimators.model_based.search.subsample import solve_by_subsample
from robfw_builtin.numerics.threads import is_large
from robfw_builtin.search import Best

_FAR = 20  # times the median distance from the median: no cluster's own row lies so far out


@dataclass(frozen=True)
class Task:
    """`k` is a number of components, or what chooses one. `groups` of rows and `start` are tried first.

    `stages` uses neither, since it begins on a subsample, and must find its groups there.
    """

    frame: Frame
    k: int | Criterion
    groups: Ints
    start: robfw.Fit | None = None

    def first_search(self, breadth: float, rng: np.random.Generator, *, rough: bool = False) -> SplitMerge:
        search = SplitMerge(self.frame.problem, breadth, rng, rough=rough)
        search.try_groups(self.groups, self.k if isinstance(self.k, int) else self.k.most)
        if self.start is not None:
            search.try_starts(self.frame.start_from(self.start)[None])
        return search

    def complete(self, search: SplitMerge) -> Choice:
        """Take a first search to its end."""
        return Choice(search.for_k(self.k), False) if isinstance(self.k, int) else choose_k(search, self.k)


def maximise(task: Task, effort: float, rng: np.random.Generator) -> tuple[Best[Maximum], bool]:
    """The best maximum, and whether the criterion would choose more components than it may."""
    rounds = [_one_round(task, breadth, own_effort, rng) for breadth, own_effort in _rounds(effort)]
    results, tolerance = [best for best, _ in rounds], resolution(task.frame.problem)
    if not isinstance(task.k, int):
        k = max((each.solution for each in results), key=task.k.merit).k
        results = [each for each in results if each.solution.k == k]
    best = reduce(lambda one, other: one.joined(other, tolerance), results)
    return best, any(cut_short for _, cut_short in rounds)


def maximise_roughly(task: Task, breadth: float, rng: np.random.Generator) -> Maximum:
    """A first search alone, without the last digits. It serves to tune."""
    if not isinstance(task.k, int) and needs_stages(task.frame.problem):
        return choose_in_stages(task.frame.problem, task.k, breadth, 0.0, rng)[0].solution
    search = task.first_search(breadth, rng, rough=True)
    found = solve_by_subsample(search, task.k, rng) if isinstance(task.k, int) else None
    return found.solution if found else task.complete(search).maximum


def screen(task: Task, breadth: float, rng: np.random.Generator) -> Maximum:
    """A rough first search for a given k that neither grows fits nor makes moves, unless it finds none."""
    assert isinstance(task.k, int)
    search = task.first_search(breadth, rng, rough=True)
    search.explore(task.k)
    return search.maxima.finish(task.k) if search.maxima[task.k] else search.for_k(task.k)


def _rounds(effort: float) -> Iterator[tuple[int, float]]:
    """Each round's breadth and effort. The efforts add up to the whole, and more only extends the last."""
    breadth = 1
    while effort > 0:
        yield breadth, min(effort, breadth)
        breadth, effort = 2 * breadth, effort - breadth


def _one_round(
    task: Task, breadth: int, effort: float, rng: np.random.Generator
) -> tuple[Best[Maximum], bool]:
    problem = task.frame.problem
    if isinstance(task.k, int):
        return _with_given_k(task, task.k, breadth, effort, rng), False
    if needs_stages(problem):
        found, cut_short = choose_in_stages(problem, task.k, breadth, effort, rng)
        return restarts.polished(problem, found, rng), cut_short
    search = task.first_search(breadth, rng)
    chosen, cut_short = choose_k(search, task.k)
    return restarts.after(problem, search.counted(chosen), effort, rng), cut_short


def _with_given_k(task: Task, k: int, breadth: int, effort: float, rng: np.random.Generator) -> Best[Maximum]:
    problem = task.frame.problem
    skips_first = _suits_partitions(problem)
    search = SplitMerge(problem, breadth, rng) if skips_first else task.first_search(breadth, rng)
    if found := solve_by_subsample(search, k, rng):
        return restarts.polished(problem, found, rng)
    if not skips_first:
        return restarts.after(problem, search.counted(search.for_k(k)), effort, rng)
    labels = task.groups if task.groups.max() <= k else np.zeros_like(task.groups)
    if task.start is not None:
        labels = local_maximum(problem, task.frame.start_from(task.start), FINAL_RUN).labels()
    return restarts.among_partitions(problem, k, labels, effort, rng)


def _suits_partitions(problem: Problem) -> bool:
    """Whether basin hopping needs no first search.

    Its leave-one-out gains hold the clipping interval [m, c m] fixed, so they mislead where a few rows can
    move m. That is so if they lie far out, or if c is large.
    """
    columns, middle = problem.columns, problem.rows // 2
    if not problem.kept or is_large(columns) or problem.by_determinant or problem.ratio > TIGHT_RATIO:
        return False
    distances = np.abs(columns - np.partition(columns, middle)[:, middle, None]).max(axis=0)
    return bool(distances.max() <= _FAR * np.partition(distances, middle)[middle])
