"""A proved lower bound on trimmed k-means, by branch and price.

The Lagrangian bound falls short where a fractional solution, such as half a centre in each of two groups,
beats every real one. So we branch on how many centres lie on each side of a cut between those groups, and
always at the node with the least bound. Each node's fractional solution is rounded too, to seek a better fit.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit.lloyd import BETTER
from robfw_builtin.estimators.trimmed_kmeans.fit.multistart import Sample
from robfw_builtin.estimators.trimmed_kmeans.proofs.boxes import limit_gain
from robfw_builtin.estimators.trimmed_kmeans.proofs.gains import CostFunction
from robfw_builtin.estimators.trimmed_kmeans.proofs.relaxation import Region, Relaxation, ScaledProblem
from robfw_builtin.estimators.trimmed_kmeans.totals import nearest_distances, total_of
from robfw_builtin.numerics.compiled import compiling

_WORK = 3e9  # the usual budget, which is about three seconds
_CLOSED = 2e-7  # the gap at which the work stops: far above the allowance for rounding
_FIRST_WIDTH = 0.01  # of the smoothing, over a cluster's cost: about the gap that the first prices leave
_WIDEST = 0.5  # of a row's mean cost; any wider, and the smoothing would blur which rows a centre serves
_REOPENING = 10.0  # a child's first width over its parent's last, since its prices are nearly right
_PRECISION = 0.05  # of a node's gap: what is left to the ascent, and again to the proof
_OVERSHOOT = 1 / 3  # of the way from the goal to the total: the ascent's aim, which leaves the proof slack
_SPENT_SURPLUS = 0.9  # of an estimate's excess over the goal, as slack; the rest covers rounding
_LEAST_SLACK = _CLOSED / 10  # of the total; less would lengthen a proof and change no result
_ROUGH = 0.02  # of the total: a slack that makes a proof much shorter
_SLACK_GROWTH = 4  # after a proof that ran out of work, so that few are tried
_DRAWS = 16  # candidates for each centre in a rounding, which are enough to cover a fractional solution
_ROUNDINGS = 6  # solutions that are made of them, each at the cost of a descent
_DESCENT_PASSES = 20  # over the rows, which a descent is charged
_TRACE = 1e-4  # of a centre; times the distance to an outlier, it would outweigh a real fraction
_SCALING_ERROR = 1e-12  # above the rounding of the passage to the problem's units and back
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
    sample: Sample, centers: Floats, budget: float, enough: float, rng: np.random.Generator
) -> tuple[Floats, float]:
    """These centres or better ones, in the sample's units, and a lower bound on the optimum.

    The bound and `enough` are as `total_of` has totals of the data, and `budget` multiplies the usual work.
    """
    if not budget:
        return centers, 0.0
    compile_certifier()
    columns, _, kept, penalty, exponent = sample
    degree, work = penalty.degree or 1.0, budget * _WORK
    value, slope = (0, 0) if penalty.is_squared else (each.address for each in penalty.compiled)
    while True:
        distances = np.sort(nearest_distances(columns.T, centers))[:kept]
        total = total_of(penalty, np.ldexp(distances, -exponent))
        if not total or distances[-1] < _LEAST_RADIUS:
            return centers, 0.0
        unit = 1 / distances[-1] if penalty.degree else math.ldexp(1.0, -exponent)
        weight = 1 / penalty.values(distances * unit).mean()
        cost = CostFunction(value, slope, unit, weight, degree if degree > 2 else 0.0)
        problem = ScaledProblem(columns, cost, len(centers), kept, rng, work)
        wanted = kept * min(enough / total, 2.0) ** degree if enough < math.inf else math.inf
        certifier = Certifier(problem, centers, lambda starts: sample.descend(starts).centers, wanted)
        bound = certifier.lower_bound()
        if not certifier.needs_rescaling:
            return certifier.centers, total * (bound / kept * (1 - _SCALING_ERROR * degree)) ** (1 / degree)
        centers, work = certifier.centers, problem.budget


class Certifier:
    """Totals are in the problem's units.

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
        self, problem: ScaledProblem, centers: Floats, descend: Callable[[Floats], Floats], enough: float
    ) -> None:
        self._problem, self.centers, self._descend, self._enough = problem, centers, descend, enough
        self._whole = np.array([problem.columns.min(axis=1), problem.columns.max(axis=1)])
        self._total, self._numbers = self._total_of(centers), itertools.count()

    @property
    def needs_rescaling(self) -> bool:
        return self._total < _RESCALE * self._problem.kept

    def lower_bound(self) -> float:
        problem = self._problem
        root = [Region(self._whole, problem.k, self.centers)]
        widest = min(_FIRST_WIDTH * problem.kept / problem.k, _WIDEST)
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
        return bound < self._goal() and self._problem.budget > 0 and not (is_refuted or self.needs_rescaling)

    def _solve(self, regions: list[Region], prices: Floats, width: float, bound: float) -> _Node:
        """`bound` is the parent's, which holds here too."""
        problem = self._problem
        if not self._is_open(bound):
            return _Node(bound, next(self._numbers), regions, [], prices, width)
        relaxation = Relaxation(problem, regions, prices, width)
        while self._is_open(bound):
            aim = self._goal() + _OVERSHOOT * (self._total - self._goal())
            relaxation.ascend(aim, _PRECISION, problem.budget / 2)
            self._round(relaxation)
            estimate = relaxation.estimate()
            gap = self._goal() - estimate
            slack = max(_PRECISION * gap, -_SPENT_SURPLUS * gap, _LEAST_SLACK * self._total)
            proved = relaxation.prove(slack, problem.budget / 2)
            while proved == -math.inf and _SLACK_GROWTH * slack < estimate:
                slack = max(_SLACK_GROWTH * slack, _ROUGH * self._total)
                proved = relaxation.prove(slack, problem.budget / 2)
            bound = max(bound, proved)
            if proved == -math.inf:
                problem.budget = 0
            elif relaxation.estimate() >= estimate - 2 * slack * (gap > 0):
                break  # the proof met no centre that calls for other prices
        pools = relaxation.pools
        regions = [Region(pool.box, pool.size, pool.centers) for pool in pools]
        shares = [pool.shares for pool in pools]
        return _Node(bound, next(self._numbers), regions, shares, relaxation.prices, relaxation.width)

    def _round(self, relaxation: Relaxation) -> None:
        """Draw centres by their shares, choose k of them greedily by their joint gain, and descend."""
        problem = self._problem
        centers = np.vstack([pool.centers for pool in relaxation.pools])
        costs = np.vstack([pool.costs for pool in relaxation.pools])
        shares = np.concatenate([pool.shares for pool in relaxation.pools]) + _TRACE**2
        drawn = np.unique(problem.rng.choice(len(shares), _DRAWS * problem.k, p=shares / shares.sum()))
        starts, gains = [], np.maximum(relaxation.prices[:-1] - costs[drawn], 0)
        for first in problem.rng.permutation(len(drawn))[:_ROUNDINGS]:
            chosen = [first]
            while len(chosen) < problem.k:
                chosen.append(np.maximum(gains, gains[chosen].max(axis=0)).sum(axis=1).argmax())
            starts.append(centers[drawn[chosen]])
        problem.budget -= (
            len(starts)
            * problem.k
            * (2 * gains.size + _DESCENT_PASSES * problem.columns.size * problem.slowdown)
        )
        found = self._descend(np.array(starts))
        if (total := self._total_of(found)) < self._total * BETTER:
            self._total, self.centers = total, found

    def _costs(self, centers: Floats) -> Floats:
        return self._problem.climb(np.zeros(self._problem.columns.shape[1]), self._whole, centers.copy(), 0)

    def _total_of(self, centers: Floats) -> float:
        return float(np.sort(self._costs(centers).min(axis=0))[: self._problem.kept].sum())

    def _first_prices(self) -> Floats:
        """Each row's cost and a markup, with which every centre of the solution gains alike."""
        problem, costs = self._problem, self._costs(self.centers)
        labels, own = costs.argmin(axis=0), costs.min(axis=0)
        kept, trimmed = np.split(np.argsort(own), [problem.kept])
        sizes = np.bincount(labels[kept], minlength=problem.k).clip(min=1)
        prices = own + self._total / problem.k / sizes[labels]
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
            spread = np.cumsum(np.where(fractions > _TRACE, fractions**2, 0) * np.diff(places))
            if len(spread) and spread[-1] > best:
                middle = int(np.searchsorted(spread, spread[-1] / 2))
                best, choice = spread[-1], (index, axis, places[middle : middle + 2].mean())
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
    problem = ScaledProblem(columns, CostFunction(0, 0, 1.0, 2.0, 0.0), 1, 2, np.random.default_rng(0), _WORK)
    with compiling("the certificate of k-means", limit_gain):
        Certifier(problem, np.full((1, 2), 0.5), lambda starts: starts[0], math.inf).lower_bound()
