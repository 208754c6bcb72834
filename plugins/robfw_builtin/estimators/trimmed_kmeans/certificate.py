"""A proved lower bound on trimmed k-means, by branching on how many centres lie on each side of a cut.

The Lagrangian bound falls short where a blend of solutions, such as half a centre in each of two groups,
beats every real one. A cut between those groups forbids the blend.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.penalties import Penalty
from robfw_builtin.estimators.trimmed_kmeans.boxes import limit_gain
from robfw_builtin.estimators.trimmed_kmeans.gains import Costing
from robfw_builtin.estimators.trimmed_kmeans.relaxation import Region, Relaxation, Task
from robfw_builtin.estimators.trimmed_kmeans.totals import nearest_distances, total_of
from robfw_builtin.numerics.compiled import compiling

_WORK = 3e9  # the usual budget, in the units of `Task`
_CLOSED = 2e-7  # the gap at which the work stops
_FIRST_WIDTH = 0.01  # of a cluster's cost
_WIDEST = 0.5  # of a row's mean cost; any wider, and the smoothing would blur which rows a centre serves
_REOPENING = 10.0  # the width that a child starts with, over its parent's last
_PRECISION = 0.05  # of a node's shortfall: what is left to the ascent, and again to the proof
_ROUGH = 0.02  # of the total: a slack that makes a proof much shorter
_DRAWS, _ROUNDINGS = 16, 6  # candidates for each centre, and the solutions that are made of them
_TRACE = 1e-4  # of a centre; times the distance to an outlier, it would outweigh a real blend
_SCALING_ERROR = 1e-12  # above the rounding of the passage to the task's units and back
_LEAST_RADIUS = 2.0**-450  # below it, squared distances lose digits to underflow
_RESCALE = 0.25  # of the first total; below it, the units no longer suit the widths


class _Node(NamedTuple):
    bound: float
    number: int  # settles ties in the heap
    regions: list[Region]
    shares: list[Floats]  # of the regions' candidates
    prices: Floats
    width: float


def certify(
    columns: Floats,
    exponent: int,
    penalty: Penalty,
    kept: int,
    centers: Floats,
    descend: Callable[[Floats], Floats],
    budget: float,
    enough: float,
    rng: np.random.Generator,
) -> tuple[Floats, float]:
    """These centres or better ones, and a lower bound on the optimum.

    Rows and centres are 2**exponent times the data. The bound and `enough` are as `total_of` has totals of
    the data themselves, and `budget` multiplies the usual work.
    """
    if not budget:
        return centers, 0.0
    compile_certifier()
    degree, work = penalty.degree or 1.0, budget * _WORK
    value, slope = (0, 0) if penalty.is_squared else (each.address for each in penalty.compiled)
    while True:
        distances = np.sort(nearest_distances(columns.T, centers))[:kept]
        total = total_of(penalty, np.ldexp(distances, -exponent))
        if not total or distances[-1] < _LEAST_RADIUS:
            return centers, 0.0
        unit = 1 / distances[-1] if penalty.degree else math.ldexp(1.0, -exponent)
        weight = 1 / penalty.values(distances * unit).mean()
        costing = Costing(value, slope, unit, weight, degree if degree > 2 else 0.0)
        task = Task(columns, costing, len(centers), kept, rng, work)
        wanted = kept * min(enough / total, 2.0) ** degree if enough < math.inf else math.inf
        certifier = Certifier(task, centers, descend, wanted)
        bound = certifier.lower_bound()
        if not certifier.needs_rescaling:
            return certifier.centers, total * (bound / kept * (1 - _SCALING_ERROR * degree)) ** (1 / degree)
        centers, work = certifier.centers, task.budget


class Certifier:
    """Totals are in the task's units.

    Parameters
    ----------
    centers
        The solution to certify. It is replaced by any better one that is met.
    descend
        The best local optimum that a stack of starts leads to.
    enough
        A bound that would do. A solution as good as that ends the work too.
    """

    def __init__(
        self, task: Task, centers: Floats, descend: Callable[[Floats], Floats], enough: float
    ) -> None:
        self._task, self.centers, self._descend, self._enough = task, centers, descend, enough
        self._whole = np.array([task.columns.min(axis=1), task.columns.max(axis=1)])
        self._total, self._numbers = self._total_of(centers), itertools.count()

    @property
    def needs_rescaling(self) -> bool:
        return self._total < _RESCALE * self._task.kept

    def lower_bound(self) -> float:
        task = self._task
        root = [Region(self._whole, task.k, self.centers)]
        widest = min(_FIRST_WIDTH * task.kept / task.k, _WIDEST)
        nodes = [self._solve(root, self._first_prices(), widest, 0.0)]
        while self._is_open(nodes[0].bound) and (children := list(_branches(nodes[0]))):
            parent = heapq.heappop(nodes)
            width = min(_REOPENING * parent.width, widest)
            for regions in children:
                heapq.heappush(nodes, self._solve(regions, parent.prices, width, parent.bound))
        return nodes[0].bound

    def _goal(self) -> float:
        return min(self._total * (1 - _CLOSED), self._enough)

    def _is_open(self, bound: float) -> bool:
        is_refuted = self._total <= self._enough < math.inf
        return bound < self._goal() and self._task.budget > 0 and not (is_refuted or self.needs_rescaling)

    def _solve(self, regions: list[Region], prices: Floats, width: float, bound: float) -> _Node:
        """`bound` is the parent's, which holds here too."""
        task = self._task
        if not self._is_open(bound):
            return _Node(bound, next(self._numbers), regions, [], prices, width)
        relaxation = Relaxation(task, regions, prices, width)
        while self._is_open(bound):
            # The ascent aims above the goal, to leave the proof some slack.
            relaxation.ascend((2 * self._goal() + self._total) / 3, _PRECISION, task.budget / 2)
            self._round_off(relaxation)
            estimate = relaxation.estimate()
            shortfall = self._goal() - estimate
            slack = _PRECISION * shortfall if shortfall > 0 else -0.9 * shortfall
            slack = max(slack, _CLOSED * self._total / 10)
            while (proved := relaxation.prove(slack, task.budget / 2)) == -math.inf and slack < estimate / 4:
                slack = max(4 * slack, _ROUGH * self._total)
            bound = max(bound, proved)
            if proved == -math.inf:
                task.budget = 0
            elif relaxation.estimate() >= estimate - 2 * slack * (shortfall > 0):
                break  # the proof met no centre that calls for other prices
        pools = relaxation.pools
        regions = [Region(pool.box, pool.size, pool.centers) for pool in pools]
        shares = [pool.shares for pool in pools]
        return _Node(bound, next(self._numbers), regions, shares, relaxation.prices, relaxation.width)

    def _round_off(self, relaxation: Relaxation) -> None:
        """Draw solutions from the relaxed one, each centre for the rows that others leave, and descend."""
        task = self._task
        centers = np.vstack([pool.centers for pool in relaxation.pools])
        costs = np.vstack([pool.costs for pool in relaxation.pools])
        shares = np.concatenate([pool.shares for pool in relaxation.pools]) + _TRACE**2
        drawn = np.unique(task.rng.choice(len(shares), _DRAWS * task.k, p=shares / shares.sum()))
        starts, gains = [], np.maximum(relaxation.prices[:-1] - costs[drawn], 0)
        for first in task.rng.permutation(len(drawn))[:_ROUNDINGS]:
            chosen = [first]
            while len(chosen) < task.k:
                chosen.append(np.maximum(gains, gains[chosen].max(axis=0)).sum(axis=1).argmax())
            starts.append(centers[drawn[chosen]])
        task.budget -= len(starts) * task.k * (2 * gains.size + 20 * task.columns.size * task.toll)
        found = self._descend(np.array(starts))
        if (total := self._total_of(found)) < self._total * (1 - 1e-12):
            self._total, self.centers = total, found

    def _costs(self, centers: Floats) -> Floats:
        return self._task.climb(np.zeros(self._task.columns.shape[1]), self._whole, centers.copy(), 0)

    def _total_of(self, centers: Floats) -> float:
        return float(np.sort(self._costs(centers).min(axis=0))[: self._task.kept].sum())

    def _first_prices(self) -> Floats:
        """Each row's cost and a markup, with which every centre of the solution gains alike."""
        task, costs = self._task, self._costs(self.centers)
        labels, own = costs.argmin(axis=0), costs.min(axis=0)
        kept, trimmed = np.split(np.argsort(own), [task.kept])
        sizes = np.bincount(labels[kept], minlength=task.k).clip(min=1)
        prices = own + self._total / task.k / sizes[labels]
        ceiling = own[trimmed].min(initial=prices[kept].max())
        return np.append(prices.clip(max=ceiling), ceiling)


def _branches(node: _Node) -> Iterator[list[Region]]:
    """Every way to share out one region's centres across a cut, where the relaxed count is least whole."""
    best, choice = 0.0, None
    for index, (region, shares) in enumerate(zip(node.regions, node.shares, strict=True)):
        for axis, places in enumerate(region.centers.T):
            order = np.argsort(places)
            below, places = shares[order].cumsum()[:-1], places[order]
            fractions = np.abs(below - below.round())
            blend = np.cumsum(np.where(fractions > _TRACE, fractions**2, 0) * np.diff(places))
            if len(blend) and blend[-1] > best:
                middle = int(np.searchsorted(blend, blend[-1] / 2))
                best, choice = blend[-1], (index, axis, places[middle : middle + 2].mean())
    if choice is None:
        return
    index, axis, cut = choice
    region, others = node.regions[index], node.regions[:index] + node.regions[index + 1 :]
    boxes, is_above = [region.box.copy(), region.box.copy()], region.centers[:, axis] > cut
    boxes[0][1, axis] = boxes[1][0, axis] = cut
    for size in range(region.size + 1):
        sides = map(
            Region, boxes, (size, region.size - size), (region.centers[~is_above], region.centers[is_above])
        )
        yield others + [side for side in sides if side.size]


@functools.cache
def compile_certifier() -> None:
    columns = np.eye(2)
    task = Task(columns, Costing(0, 0, 1.0, 2.0, 0.0), 1, 2, np.random.default_rng(0), _WORK)
    with compiling("the certificate of k-means", limit_gain):
        Certifier(task, np.full((1, 2), 0.5), lambda starts: starts[0], math.inf).lower_bound()
