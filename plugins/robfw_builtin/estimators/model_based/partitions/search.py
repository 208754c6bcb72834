"""Basin hopping on one sample, as the restarts call it."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import Problem, row_products
from robfw_builtin.estimators.model_based.limits import HUGE
from robfw_builtin.estimators.model_based.partitions.clusters import Bounds, Clusters
from robfw_builtin.estimators.model_based.partitions.gains import Gains
from robfw_builtin.estimators.model_based.partitions.hopping import hop
from robfw_builtin.estimators.model_based.partitions.steps import (
    GUMBEL_OFFSETS,
    GUMBEL_STRIDE,
    SAME,
    Workspace,
)
from robfw_builtin.numerics.arrays import aligned, padded_length
from robfw_builtin.numerics.lanes import NARROW, WIDTH

# A search ends after so many failed hops in a row, for each cluster.
_FAILURES_FROM_START = 2.0  # few, since most starts are in a poor basin
_FAILURES_IN_CROSSOVER = 1.5  # fewer still, since the donor has only k clusters to give
_FAILURES_PER_ROUND = 3.0  # of the restarts' tournament, so that the best partitions get the longest search
_CHEAP_PRODUCTS = 30_000  # in a step: with fewer, setting up costs more than hops, so more are made
_MOST_IF_CHEAP = 4.0  # times as many, beyond which they would cost more than that
_NO_DONOR = np.empty(0, np.int64)


class Partition(NamedTuple):
    value: float  # the classification log-likelihood, less a constant
    labels: Ints


class PartitionSearch:
    """For k Normal clusters of `kept` rows, within the problem's bounds on eigenvalues."""

    def __init__(self, problem: Problem, k: int, kept: int, rng: np.random.Generator) -> None:
        self._k, self._rng, self._work = k, rng, _workspace(problem, 2 * k + 1, kept, rng)
        products = row_products(problem.rows, k, len(self._work.columns))
        self._hops = max(k, 2) * min(max(math.sqrt(_CHEAP_PRODUCTS / products), 1.0), _MOST_IF_CHEAP)

    def start(self, labels: Ints | None = None) -> Partition:
        """From random neighbourhoods, or from the clusters in `labels`, of which there may be k + 1."""
        labels = np.full(len(self._work.rows), -1) if labels is None else labels
        return self._hop(Partition(-math.inf, labels), _NO_DONOR, _FAILURES_FROM_START)

    def near(self, labels: Ints) -> Partition:
        """The local maximum that these labels lead to."""
        return self._hop(Partition(-math.inf, labels), _NO_DONOR, 0)

    def crossover(self, one: Partition, other: Partition) -> Partition:
        """The better result of hopping from each with the other's clusters."""
        pairs = (one, other.labels), (other, one.labels)
        return max((self._hop(*pair, _FAILURES_IN_CROSSOVER) for pair in pairs), key=lambda each: each.value)

    def improve(self, partition: Partition, round_number: int) -> Partition:
        return self._hop(partition, _NO_DONOR, _FAILURES_PER_ROUND * round_number)

    def recombine(self, better: Partition, other: Partition, round_number: int) -> Partition:
        differ = better.value > other.value + SAME
        return self.improve(self.crossover(better, other) if differ else better, round_number)

    def _hop(self, partition: Partition, donor: Ints, failures: float) -> Partition:
        n, labels = len(partition.labels), np.full(len(self._work.costs), -1)
        labels[:n] = partition.labels
        most = int(failures * self._hops)
        return Partition(
            hop(self._work, self._k, labels, partition.value, donor, most, self._rng), labels[:n]
        )


def _workspace(problem: Problem, most: int, kept: int, rng: np.random.Generator) -> Workspace:
    """For up to `most` clusters."""
    columns = problem.columns if problem.by_determinant else _in_their_span(problem.columns)
    (p, n), flat = columns.shape, float(len(problem.columns) - len(columns))
    padded, groups, wide = padded_length(n), -(-most // NARROW), -(-p // NARROW) * NARROW
    slots, rows = groups * NARROW, _zeros(n, wide)
    rows[:, :p] = columns.T
    clusters = Clusters(
        Bounds(problem.floor, problem.ratio, min(problem.ceiling, HUGE), problem.by_determinant, flat),
        interval=np.ones(2),
        sizes=_zeros(slots),
        centers=_zeros(slots, wide),
        sums=_zeros(slots, p + 2, wide),
        matrix=_zeros(p, p, NARROW),
        axes=_zeros(groups, p, p, NARROW),
        values=_zeros(groups, p, NARROW),
        values_by_cluster=np.zeros((slots, p)),
        scratch=_zeros(p, NARROW),
        terms=_zeros(slots),
    )
    gains = Gains(
        table=_zeros(most, padded),
        factors=_zeros(2, p + 1, NARROW),
        coupling=_zeros(p, p, NARROW),
        tile=_zeros((2 * p + 1) * WIDTH),
    )
    gumbels = rng.gumbel(size=padded + most * GUMBEL_STRIDE + GUMBEL_OFFSETS)
    scratch = _zeros(padded), np.full(padded, -1), np.full(1, -1)
    return Workspace(columns, rows, kept, clusters, gains, gumbels, *scratch)


def _in_their_span(columns: Floats) -> Floats:
    """The same distances in at most as many columns as rows. Clusters have no spread in any others."""
    p, n = columns.shape
    if p <= n:
        return columns
    return np.ascontiguousarray(np.linalg.qr(columns - np.median(columns, axis=1)[:, None], mode="r"))


def _zeros(*shape: int) -> Floats:
    return aligned(math.prod(shape)).reshape(shape)
