"""The searches among the partitions of one sample, as `recurrence` makes and merges them."""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.partitions.clusters import Clusters
from robfw_builtin.estimators.partitions.gains import Gains
from robfw_builtin.estimators.partitions.relocation import hop
from robfw_builtin.estimators.partitions.steps import NOISE_PLACES, NOISE_STRIDE, Workspace
from robfw_builtin.numerics.lanes import NARROW, WIDTH

# Failed hops in a row, for each cluster: from a start, with borrowed clusters, and after each merger.
_STARTING, _CROSSING, _MERGED = 2.0, 1.5, 3.0
# Where a pass over the rows has fewer products, more hops are made, since setting up costs more than they do.
_CHEAP_PASS, _MOST_IF_CHEAP = 30_000, 4.0
_NO_DONOR = np.empty(0, np.int64)


class Partition(NamedTuple):
    value: float  # the classification log-likelihood, less a constant
    labels: Ints


class PartitionSearch:
    """For k clusters of `kept` rows. Eigenvalues lie between `floor` and `ceiling`, and within `ratio`.

    `by_determinant` puts those bounds on their geometric means instead. `for_mixture` favours the partitions
    from which EM will gain most.
    """

    def __init__(
        self,
        columns: Floats,
        k: int,
        kept: int,
        floor: float,
        ratio: float,
        ceiling: float,
        rng: np.random.Generator,
        *,
        by_determinant: bool = False,
        for_mixture: bool = False,
    ) -> None:
        spanned = columns if by_determinant else _in_their_span(columns)
        flat = len(columns) - len(spanned)
        limits = np.array([floor, ratio, min(ceiling, 1e300), flat, by_determinant, 1.0, 1.0])
        products = spanned.shape[1] * k * (len(spanned) ** 2 + 20)
        self._hops = max(k, 2) * min(max(math.sqrt(_CHEAP_PASS / products), 1.0), _MOST_IF_CHEAP)
        self._k, self._rng = k, rng
        self._work = _workspace(spanned, kept, for_mixture, 2 * k + 1, limits, rng)

    def start(self, labels: Ints | None = None) -> Partition:
        """From random neighbourhoods, and any clusters that `labels` gives, of which there may be k + 1."""
        labels = np.full(len(self._work.rows), -1) if labels is None else labels
        return self._hop(Partition(-math.inf, labels), _NO_DONOR, _STARTING)

    def near(self, labels: Ints) -> Partition:
        """The local maximum that these labels lead to."""
        return self._hop(Partition(-math.inf, labels), _NO_DONOR, 0)

    def cross(self, one: Partition, other: Partition) -> Partition:
        children = self._hop(one, other.labels, _CROSSING), self._hop(other, one.labels, _CROSSING)
        return max(children, key=lambda each: each.value)

    def improve(self, partition: Partition, mergers: int) -> Partition:
        return self._hop(partition, _NO_DONOR, _MERGED * mergers)

    def _hop(self, partition: Partition, donor: Ints, patience: float) -> Partition:
        n, labels = len(partition.labels), np.full(len(self._work.costs), -1)
        labels[:n] = partition.labels
        value = hop(
            self._work, self._k, labels, partition.value, donor, int(patience * self._hops), self._rng
        )
        return Partition(value, labels[:n])


def _in_their_span(columns: Floats) -> Floats:
    """The same distances in at most as many columns as rows. Clusters have no spread in any others."""
    p, n = columns.shape
    if p <= n:
        return columns
    return np.ascontiguousarray(np.linalg.qr(columns - np.median(columns, axis=1)[:, None], mode="r"))


def _workspace(
    columns: Floats, kept: int, for_mixture: bool, most: int, limits: Floats, rng: np.random.Generator
) -> Workspace:
    p, n = columns.shape
    padded, groups, wide = -(-n // WIDTH) * WIDTH, -(-most // NARROW), -(-p // NARROW) * NARROW
    room, rows = groups * NARROW, _zeros(n, wide)
    rows[:, :p] = columns.T
    clusters = Clusters(
        limits,
        sizes=_zeros(room),
        centers=_zeros(room, wide),
        sums=_zeros(room, p + 2, wide),
        matrix=_zeros(p, p, NARROW),
        axes=_zeros(groups, p + 1, p, NARROW),
        values=_zeros(groups, p, NARROW),
        beside=_zeros(p, NARROW),
        worth=_zeros(room),
    )
    gains = Gains(
        table=_zeros(most, padded),
        terms=_zeros(2, p + 2, NARROW),
        coupling=_zeros(p + 1, p + 1, NARROW),
        tile=_zeros(2 * (p + 1) * WIDTH),
    )
    noise = rng.gumbel(size=padded + most * NOISE_STRIDE + NOISE_PLACES)
    return Workspace(
        columns,
        rows,
        kept,
        for_mixture,
        clusters,
        gains,
        noise,
        _zeros(padded),
        np.full(padded, -1),
        np.full(1, -1),
    )


def _zeros(*shape: int) -> Floats:
    """That begin on a cache line."""
    room = np.zeros(math.prod(shape) + NARROW)
    skipped = -room.ctypes.data % 64 // 8
    return room[skipped : skipped + len(room) - NARROW].reshape(shape)
