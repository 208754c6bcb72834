"""Further searches for a mixture's maximum, independent of the first, and how two maxima are crossed."""

import numpy as np

from robfw_builtin.estimators.likelihood import moves
from robfw_builtin.estimators.likelihood.climb import Maximum, examine
from robfw_builtin.estimators.likelihood.maxima import FINISHING_GAIN
from robfw_builtin.estimators.likelihood.model import FULL, Problem
from robfw_builtin.estimators.likelihood.search import Search
from robfw_builtin.estimators.likelihood.starts import partition_search
from robfw_builtin.estimators.partitions.search import Partition

_BREADTH = 0.15  # many narrow searches do better than a few broad ones
_RANDOM_STARTS, _PARTITION_STARTS = 12, 2
# Partitions miss the maxima whose components overlap much, and would all miss them alike. So this share of
# the searches has more random starts in their place.
_WITHOUT_PARTITIONS, _MORE_RANDOM_STARTS = 0.4, 48
_PATIENCE = 3  # of a search among partitions, which is cheap beside EM, as a multiple of its own


class MixtureSearch:
    """With free scatters, good partitions are its best starts: EM alone seldom moves a row between them."""

    def __init__(self, problem: Problem, first: Maximum, rng: np.random.Generator) -> None:
        self._k, self._rng, self._record = len(first.model) - 1, rng, first
        self._search = Search(problem, _BREADTH, rng)
        kept = int(np.count_nonzero(first.labels() >= 0))
        is_free = problem.form == FULL and not problem.tied and len(problem.columns) > 1 and kept > self._k
        self._partitions = partition_search(problem, self._k, kept, rng) if is_free else None

    def start(self) -> Maximum:
        self._search.restart(self._k)
        self._search.offer(self._search.starts.random(self._k, _RANDOM_STARTS))
        if self._rng.random() < _WITHOUT_PARTITIONS:
            self._search.offer(self._search.starts.random(self._k, _MORE_RANDOM_STARTS))
        elif self._partitions:
            for _ in range(_PARTITION_STARTS):
                self._offer(self._partitions.start())
        return self._best()

    def cross(self, one: Maximum, other: Maximum) -> Maximum:
        """Each takes a component of the other's, and gives one up."""
        better = max(one, other, key=lambda each: each.value)
        if min(one.value, other.value) == -np.inf:
            return better
        self._search.restart(self._k, better)
        self._search.pass_over(self._k)  # `improve` comes next
        if partitions := self._partitions:
            self._offer(partitions.cross(partitions.near(one.labels()), partitions.near(other.labels())))
        for taker, giver in (one, other), (other, one):
            self._search.offer(
                moves.grown(taker.model, giver.model[:-1], np.empty((0, 2), np.int64), self._rng)
            )
        return self._explored(better)

    def improve(self, maximum: Maximum, mergers: int) -> Maximum:
        if maximum.value == -np.inf:
            return maximum
        self._search.restart(self._k, maximum)
        if partitions := self._partitions:
            near = partitions.near(maximum.labels())
            for _ in range(mergers):
                self._offer(partitions.improve(near, _PATIENCE))
        return self._explored(maximum)

    def _offer(self, partition: Partition) -> None:
        if partition.labels.max() == self._k - 1:
            self._search.suggest(partition.labels)

    def _explored(self, known: Maximum) -> Maximum:
        while self._search.move(self._k):
            pass
        return known if self._search.maxima.best_value(self._k) <= known.value else self._best()

    def _best(self) -> Maximum:
        """Only a maximum that could be the best of all is climbed to its last digits."""
        maxima, record = self._search.maxima, self._record
        if (value := maxima.best_value(self._k)) == -np.inf:
            return record._replace(value=value)
        if abs(value - record.value) <= maxima.resolution:
            return record
        if value < record.value - FINISHING_GAIN:
            return examine(self._search.problem, maxima[self._k][0].model)
        finished = maxima.finish(self._k)
        self._record = max(record, finished, key=lambda each: each.value)
        return finished
