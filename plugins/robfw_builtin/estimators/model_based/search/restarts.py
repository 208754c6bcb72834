"""What `robfw_builtin.search.restart` repeats and recombines, for a classification and for a mixture.

For a classification, a search is basin hopping from a random partition. For a mixture it is EM from a few
random starts and, if the scatters are free, from such partitions: EM alone seldom moves a row between small
clusters. Two results are recombined by giving each the other's components, and searching on from the best.
"""

import itertools
import math

import numpy as np

from robfw import Ints
from robfw_builtin.estimators.model_based.em.model import FULL, WEIGHT, Problem, step_products
from robfw_builtin.estimators.model_based.em.squarem import Maximum, evaluate, local_maximum
from robfw_builtin.estimators.model_based.partitions.search import Partition, PartitionSearch
from robfw_builtin.estimators.model_based.search.maxima import FINAL_GAIN, FINAL_RUN, resolution
from robfw_builtin.estimators.model_based.search.split_merge import SplitMerge
from robfw_builtin.estimators.model_based.search.starts import from_partition
from robfw_builtin.numerics.threads import HUGE_ROWS, is_large
from robfw_builtin.search import Best, restart
from robfw_builtin.search.restarts import RECURRENCES

_MAX_PARTITION_SEARCHES = 128  # at an effort of 1: about a second
_MAX_MIXTURE_SEARCHES = 64  # likewise, since EM costs more
_AFFORDABLE_PRODUCTS = 200_000  # in a step: costlier problems get fewer searches, so as to take no longer
_AFFORDABLE_K = 8  # and so do those with more components, since the moves grow as k² does
_LEAST_EFFORT = 0.5  # among partitions, where one search alone is too weak to be of use
_ROWS_PER_PARAMETER = 20  # with more, no component can profit from a spurious maximum on a few rows
_SPURIOUS_ROWS = 3  # times p + 1: a component with fewer marks a spurious maximum
_SPURIOUS_RECURRENCES = 2.5  # times the usual number, since such maxima are many and recur easily

_BREADTH = 0.15  # of each search for a mixture: many narrow ones do better than a few broad ones
_RANDOM_STARTS = 12  # at a breadth of 1, which is two at this breadth
_PARTITION_STARTS = 2  # in a search that has any
_WITHOUT_PARTITIONS = 0.4  # of the searches: partitions would all miss maxima whose components overlap much
_MORE_RANDOM_STARTS = 48  # in their place. Without free scatters, the other searches stay narrow and quick
_HOPPING_ROUNDS = 3  # a mixture's partitions are improved as in this round, since hops are cheap beside EM
_POLISHING_ROUNDS = 2  # and a subsample's solution as for this one, since it is nearly right


def after(problem: Problem, first: Best[Maximum], effort: float, rng: np.random.Generator) -> Best[Maximum]:
    """The restarts that follow a first search."""
    maximum, k, tolerance = first.solution, first.solution.k, resolution(problem)
    if is_large(problem.columns):
        return polished(problem, first, rng)
    if problem.kept:
        best = among_partitions(problem, k, maximum.labels(), effort, rng)
        return Best(maximum, first.loss, best.searches) if best.loss > first.loss + tolerance else best
    most = _MAX_MIXTURE_SEARCHES * _affordable_share(problem, k)
    if k == 1 or most < RECURRENCES:
        return first
    if not _has_many_maxima(problem, k):
        most = RECURRENCES
    else:
        first = Best(maximum, first.loss)  # that its random starts agree shows nothing
        if problem.rows * maximum.model[:-1, WEIGHT, 0].min() < _SPURIOUS_ROWS * (len(problem.columns) + 1):
            effort, most = effort * _SPURIOUS_RECURRENCES, most / _SPURIOUS_RECURRENCES
    search = _MixtureSearch(problem, maximum, rng)
    return restart(
        (search.start() for _ in itertools.count()),
        lambda each: -each.value,
        effort=effort,
        max_searches=most,
        tolerance=tolerance,
        recombine=search.recombine,
        first=first,
    )


def among_partitions(
    problem: Problem, k: int, labels: Ints, effort: float, rng: np.random.Generator
) -> Best[Maximum]:
    """Restarts for a classification. The first is from these labels."""
    search, raised = PartitionSearch(problem, k, problem.kept, rng), max(effort, _LEAST_EFFORT)
    most = max(_MAX_PARTITION_SEARCHES * _affordable_share(problem, k) * effort, RECURRENCES * max(effort, 1))
    best = restart(
        map(search.start, itertools.chain([labels], itertools.repeat(None))),
        lambda each: -each.value,
        effort=raised,
        max_searches=most / raised,
        tolerance=resolution(problem),
        recombine=search.recombine,
    )
    maximum = _from_labels(problem, best.solution.labels)
    return Best(maximum, -maximum.value, best.searches, best.times_reached)


def polished(problem: Problem, best: Best[Maximum], rng: np.random.Generator) -> Best[Maximum]:
    """A classification can still gain by single rows, unless they are so many that this no longer shows."""
    if not problem.kept or problem.rows >= HUGE_ROWS:
        return best
    search = PartitionSearch(problem, best.solution.k, problem.kept, rng)
    partition = search.near(best.solution.labels())
    if not is_large(problem.columns):
        partition = search.improve(partition, _POLISHING_ROUNDS)
    near = _from_labels(problem, partition.labels)
    return best._replace(solution=near, loss=-near.value) if -near.value < best.loss else best


def _has_many_maxima(problem: Problem, k: int) -> bool:
    """Whether a maximum that random starts reach easily may still be far from the best."""
    p = len(problem.columns)
    return p > 1 and problem.rows < _ROWS_PER_PARAMETER * k * (p + 1) * (p + 2) / 2


def _affordable_share(problem: Problem, k: int) -> float:
    return min(1.0, _AFFORDABLE_PRODUCTS / step_products(problem, k)) * min(1.0, _AFFORDABLE_K / k) ** 2


def _from_labels(problem: Problem, labels: Ints) -> Maximum:
    return local_maximum(problem, from_partition(problem.columns, labels), FINAL_RUN)


class _MixtureSearch:
    """A search that finds no maximum within the constraints gives the value -inf.

    The same maxima come up again and again. So moves that draw no random numbers are not repeated from a
    maximum, or a pair of them, that they have once failed to improve.
    """

    def __init__(self, problem: Problem, first: Maximum, rng: np.random.Generator) -> None:
        self._k, self._rng, self._record = first.k, rng, first
        self._search = SplitMerge(problem, _BREADTH, rng)
        self._settled = {self._key(first.value)}
        kept = int(np.count_nonzero(first.labels() >= 0))
        is_free = problem.form == FULL and not problem.tied and len(problem.columns) > 1 and kept > self._k
        self._partitions = PartitionSearch(problem, self._k, kept, rng) if is_free else None

    def start(self) -> Maximum:
        search = self._search
        search.reset(self._k)
        search.try_starts(search.starts.random(self._k, _RANDOM_STARTS))
        if self._rng.random() < _WITHOUT_PARTITIONS:
            search.try_starts(search.starts.random(self._k, _MORE_RANDOM_STARTS))
        elif self._partitions:
            for _ in range(_PARTITION_STARTS):
                self._try(self._partitions.start())
        return self._best()

    def recombine(self, better: Maximum, other: Maximum, round_number: int) -> Maximum:
        if better.value == -math.inf:
            return better
        if -math.inf < other.value < better.value - self._search.maxima.resolution:
            better = self._crossover(better, other)
        self._search.reset(self._k, better)
        if partitions := self._partitions:
            near = partitions.near(better.labels())
            for _ in range(round_number):
                self._try(partitions.improve(near, _HOPPING_ROUNDS))
        return self._after_moves(better, better.value)

    def _crossover(self, better: Maximum, other: Maximum) -> Maximum:
        """Each takes a component of the other's, and gives one up."""
        search = self._search
        search.reset(self._k, better)
        search.skip_moves(self._k)  # `recombine` makes them next
        if partitions := self._partitions:
            self._try(partitions.crossover(partitions.near(better.labels()), partitions.near(other.labels())))
        if self._key(better.value, other.value) not in self._settled:
            for taker, giver in (better, other), (other, better):
                search.try_starts(search.starts.with_each_of(taker.model, giver.model[:-1]))
        return self._after_moves(better, better.value, other.value)

    def _try(self, partition: Partition) -> None:
        if partition.labels.max() == self._k - 1:
            self._search.try_partition(partition.labels)

    def _after_moves(self, known: Maximum, *sources: float) -> Maximum:
        """`sources` are the values of the maxima that the starts came from."""
        search, k = self._search, self._k
        while True:
            if self._key(search.maxima.best_value(k)) in self._settled:
                search.skip_moves(k, but_perturb=True)
            if not search.move(k):
                break
        if search.maxima.best_value(k) > known.value:
            return self._best()
        self._settled.add(self._key(*sources))
        return known

    def _key(self, *values: float) -> tuple[float, ...]:
        """Maxima are known by their values."""
        return tuple(value // self._search.maxima.resolution for value in values)

    def _best(self) -> Maximum:
        """Only a maximum that could be the best of all is run to its last digits."""
        maxima, record = self._search.maxima, self._record
        if (value := maxima.best_value(self._k)) == -math.inf:
            return record._replace(value=value)
        if abs(value - record.value) <= maxima.resolution:
            return record
        if value < record.value - FINAL_GAIN:
            return evaluate(self._search.problem, maxima[self._k][0].model)
        finished = maxima.finish(self._k)
        self._record = max(record, finished, key=lambda each: each.value)
        return finished
