"""Multistart: independent local searches, which `restart` repeats until the best total has recurred."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.fit.annealing import anneal
from robfw_builtin.estimators.trimmed_kmeans.fit.local_search import local_searches
from robfw_builtin.estimators.trimmed_kmeans.fit.weiszfeld import CompiledPenalty
from robfw_builtin.numerics.threads import in_parallel, thread_count
from robfw_builtin.search import Best, restart, through_subsamples
from robfw_builtin.search.restarts import RECURRENCES

_TOLERANCE = 1e-11  # relative: totals that are closer differ by rounding
_MAX_SEARCHES = 12  # at effort 1, which bounds the time where nothing recurs
_MAX_NO_IMPROVEMENT = 20  # perturbations; with so many, most searches reach the best
_IF_UNTRIMMED = 8  # in their place if a small sample keeps all its rows, since it has far fewer optima
_PER_CENTER = 3  # perturbations at least, so that each centre has its turn in a swap
_HEAVY_TRIMMING = 0.3  # a greater share multiplies the local optima, and so the perturbations

_MIN_SUBSAMPLE = 2048  # rows; a search on these costs less than a descent on a large sample
_ROWS_PER_CENTER = 256  # kept in a subsample, which places a centre to a sixteenth of its cluster's spread
_SUBSAMPLE_EFFORT = 0.5  # two recurrences, since the searches on all rows check each other
_LARGE_TOLERANCE = 1e-6  # among so many rows, optima that differ in a few labels are closer than this
_LARGE_MAX_NO_IMPROVEMENT = 6  # few, since the subsample has settled all but what it lacks

_RUNS_PER_GROUP = 10  # of annealing, for each of the k + 1 groups: a single run seldom ends at the best
_ANNEALED_ROWS = 200  # fewer rows are cheap, and get more runs by the root of the ratio
_ANNEALED_TRIMMING = 0.125  # a greater share gets more runs in proportion
_ANNEALED_SEARCHES = 5  # among which those runs are shared; with more, weak searches agree on a rival

_NO_DRAWS = np.random.default_rng(0)  # for a mere descent, which takes a generator and draws nothing
_total = attrgetter("total")


class Solution(NamedTuple):
    centers: Floats
    labels: Ints
    total: float
    converged: bool


class Sample(NamedTuple):
    """A problem as the kernels take it. The columns are 2**exponent times the data."""

    columns: Floats
    k: int
    kept: int
    penalty: Penalty
    exponent: int

    def compiled_penalty(self) -> CompiledPenalty | None:
        """With working arrays of its own, so that threads can share a sample."""
        if self.penalty.is_squared:
            return None
        value, slope = (each.address for each in self.penalty.compiled)
        degree, unit = float(self.penalty.degree or 0), math.ldexp(1.0, -self.exponent)
        scratch = np.empty((4, self.columns.shape[1]))
        return CompiledPenalty(value, slope, degree, unit, np.empty_like(self.columns), *scratch)

    def subsample(self, rows: Ints) -> "Sample":
        kept = math.ceil(self.kept * len(rows) / self.columns.shape[1])
        return self._replace(columns=self.columns.take(rows, axis=1), kept=kept)

    def local_searches(
        self, starts: Floats | int, max_no_improvement: int, tolerance: float, rng: np.random.Generator
    ) -> list[Solution]:
        """From a stack of centres, or from so many random starts."""
        centers = np.empty((starts, self.k, len(self.columns))) if isinstance(starts, int) else starts.copy()
        settings = not isinstance(starts, int), max_no_improvement, tolerance, rng
        results = local_searches(self.columns, self.compiled_penalty(), self.kept, centers, *settings)
        return list(map(Solution, centers, results[0], results[1].tolist(), map(bool, results[2].tolist())))

    def descend(self, starts: Floats) -> Solution:
        """The best of the local optima that a stack of centres leads to."""
        return min(self.local_searches(starts, 0, 0.0, _NO_DRAWS), key=_total)


def _batches(effort: float, later: int) -> Iterator[int]:
    """How many searches to make at once: first those that are sure to be needed."""
    return itertools.chain([math.ceil(RECURRENCES * min(effort, 1.0))], itertools.repeat(later))


def _log_total(solution: Solution) -> float:
    return math.log(solution.total) if solution.total else -math.inf


def search(sample: Sample, effort: float, rng: np.random.Generator) -> Best[Solution]:
    n = sample.columns.shape[1]
    least = _IF_UNTRIMMED if sample.kept == n < _MIN_SUBSAMPLE else _MAX_NO_IMPROVEMENT
    length = round(max(least, _PER_CENTER * sample.k) * max(1.0, (1 - sample.kept / n) / _HEAVY_TRIMMING))
    batches = (sample.local_searches(count, length, _TOLERANCE, rng) for count in _batches(effort, 1))
    searches = itertools.chain.from_iterable(batches)
    return restart(searches, _log_total, effort=effort, max_searches=_MAX_SEARCHES, tolerance=_TOLERANCE)


def search_large(sample: Sample, effort: float, rng: np.random.Generator) -> Best[Solution]:
    """Each search starts from the optimum of a subsample of its own, and several run at once in threads.

    A subsample can miss an outlier that deserves a centre, so the search goes on among all the rows.
    """
    n, seed = sample.columns.shape[1], int(rng.integers(2**63))  # one draw, however many threads there are
    lowest: list[Solution] = []

    def one_search(number: int) -> Solution:
        rng = np.random.default_rng([seed, number])
        return through_subsamples(
            sample,
            n,
            max(_MIN_SUBSAMPLE, math.ceil(_ROWS_PER_CENTER * sample.k * n / sample.kept)),
            take=Sample.subsample,
            solve=lambda part: search(part, _SUBSAMPLE_EFFORT, rng).solution,
            refine=lambda rough, _, whole: whole.local_searches(
                rough.centers[None], _LARGE_MAX_NO_IMPROVEMENT, _LARGE_TOLERANCE, rng
            )[0],
            rng=rng,
            growth=math.inf,
        )

    def searches() -> Iterator[Solution]:
        numbers = itertools.count()
        for batch in _batches(effort, min(thread_count(), RECURRENCES)):
            for solution in in_parallel(partial(one_search, next(numbers)) for _ in range(batch)):
                lowest[:] = [min([*lowest, solution], key=_total)]
                yield solution

    best = restart(
        searches(), _log_total, effort=effort, max_searches=_MAX_SEARCHES, tolerance=_LARGE_TOLERANCE
    )
    return best._replace(solution=lowest[0])  # `restart` keeps the first of near ties, and not the lowest


def search_by_annealing(sample: Sample, effort: float, rng: np.random.Generator) -> Best[Solution]:
    """A search is the best of several runs. A descent ends each, and makes the trimmed count exact."""
    (p, n), penalty = sample.columns.shape, sample.compiled_penalty()
    runs = _RUNS_PER_GROUP * (sample.k + 1) / _ANNEALED_SEARCHES
    runs *= max(1.0, math.sqrt(_ANNEALED_ROWS / n)) * max(1.0, (1 - sample.kept / n) / _ANNEALED_TRIMMING)

    def one_search() -> Solution:
        ends = np.empty((round(runs), sample.k, p))
        anneal(sample.columns, penalty, sample.kept, ends, rng)
        return sample.descend(ends)

    searches = (one_search() for _ in itertools.count())
    return restart(searches, _log_total, effort=effort, max_searches=_ANNEALED_SEARCHES, tolerance=_TOLERANCE)
