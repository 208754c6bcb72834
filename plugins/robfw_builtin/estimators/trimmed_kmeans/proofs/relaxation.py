"""The Lagrangian bound on trimmed k-means with so many centres in each of some boxes.

For any prices, the total is at least the sum of the h least prices, less each centre's greatest gain in its
box (the manual's Theorem 5). The prices are tuned against a pool of centres, which is a heuristic. Only
`prove` counts towards the bound, and it holds whatever the prices are.

This is Lagrangian relaxation of "each row is served once", with the prices as its multipliers, solved by
column generation. In the place of a linear programme over the pool, we smooth the dual and use L-BFGS.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.proofs import gains as pricing
from robfw_builtin.estimators.trimmed_kmeans.proofs.boxes import limit_gain, rounding_error
from robfw_builtin.estimators.trimmed_kmeans.proofs.gains import CLIMBING_STEPS, CostFunction

_POOL = 400  # centres; each adds a pass over the rows to every step of L-BFGS
_POOL_ENTRIES = 4_000_000  # but no more than have so many costs, which is 32 MB
_MIN_POOL = 8  # for one region, so that it can still hold a fractional solution
_FRESH = 0.05  # of the pool's size: the starts of each kind in a round, few enough for the prices to follow
_MIN_FRESH = 3  # of those, for a small pool
_ITERATIONS = 25  # of L-BFGS in a round: few, since the prices soon outrun the pool
_NARROWING = 3.0  # of the smoothing at a time, which leaves the last prices a good start
_LEAST_ERROR = 1e-10  # of the total: smoothing that costs less is lost in rounding
_HIGHEST_PRICE = 1e20  # mean costs; far below the cap on costs, which therefore changes no gain

# Work is counted, so that a busy machine gets the same result. The unit is about a nanosecond.
_CALL = 20_000  # a call from Python, with its NumPy
_KERNEL_CALL = 5_000  # and with none
_PER_COST = 0.2  # an entry of the pool, in the smoothed maximum
_PER_PRICE = 100  # in a step of L-BFGS
_PER_COORDINATE = 0.5  # in a step of mean shift
_PER_ROW = 2  # the rest of that step
_SLOWDOWN = 4.0  # a compiled penalty takes so many times as long as the square


@dataclass
class ScaledProblem:
    """The problem, in units of the mean cost of a kept row, and the work that may still be spent on it."""

    columns: Floats
    cost: CostFunction
    k: int
    kept: int
    rng: np.random.Generator
    budget: float

    def climb(self, prices: Floats, box: Floats, centers: Floats, steps: int) -> Floats:
        costs, passes = pricing.climb(self.columns, self.cost, prices, box, centers, steps)
        self.budget -= (
            _CALL + passes * (_PER_COORDINATE * self.columns.size + _PER_ROW * len(prices)) * self.slowdown
        )
        return costs

    @property
    def slowdown(self) -> float:
        return _SLOWDOWN if self.cost.value else 1.0


class Region(NamedTuple):
    box: Floats  # (2, p) its least and greatest corners
    size: int  # how many of the k centres are in it
    centers: Floats  # candidates for them


class Pool:
    """A region's candidate centres, with every row's cost about each.

    `shares` is the relaxed solution: how much of a centre each got when the prices were last tuned. Newer
    candidates have none, since the prices have yet to answer them.
    """

    def __init__(self, problem: ScaledProblem, region: Region, prices: Floats) -> None:
        self._problem, self.box, self.size = problem, region.box, region.size
        self._capacity = max(_MIN_POOL, min(_POOL, _POOL_ENTRIES // len(prices)) * self.size // problem.k)
        x = problem.columns.T
        inside = ((x >= self.box[0]) & (x <= self.box[1])).all(axis=1)
        self._rows = x[inside] if inside.any() else x
        self.centers = region.centers.copy() if len(region.centers) else self._rows[:1].copy()
        self.costs = problem.climb(prices, self.box, self.centers, 0)
        self.shares = np.full(len(self.centers), self.size / len(self.centers))

    def gains(self, prices: Floats) -> Floats:
        self._problem.budget -= _CALL + 2 * self.costs.size
        return np.asarray(np.maximum(prices - self.costs, 0).sum(axis=1))

    def renew(self, prices: Floats, width: float) -> float:
        """Climb from the best centres, from rows and from between, and keep the best. Returns its gain."""
        rng, count, gains = (
            self._problem.rng,
            max(_MIN_FRESH, int(_FRESH * self._capacity)),
            self.gains(prices),
        )
        rows = self._rows[rng.integers(len(self._rows), size=(2, count))]
        between = (2 * self.centers[rng.integers(len(gains), size=count)] + rows[1]) / 3
        self.add(prices, np.vstack([self.centers[np.argsort(-gains)[:count]], rows[0], between]))
        gains = self.gains(prices)
        _, distinct, twins = np.unique(gains, return_index=True, return_inverse=True)
        self.shares[distinct] = np.bincount(twins, self.shares)
        stay = distinct[::-1][: self._capacity]
        self.centers, self.costs, self.shares = self.centers[stay], self.costs[stay], self.shares[stay]
        return float(gains.max())

    def add(self, prices: Floats, starts: Floats) -> None:
        costs = self._problem.climb(prices, self.box, starts, CLIMBING_STEPS)
        self.centers, self.costs = np.vstack([self.centers, starts]), np.vstack([self.costs, costs])
        self.shares = np.append(self.shares, np.zeros(len(starts)))


class Relaxation:
    """`prices` ends with one more number, the ceiling above which a price belongs to a trimmed row."""

    def __init__(self, problem: ScaledProblem, regions: list[Region], prices: Floats, width: float) -> None:
        self._problem, self.prices, self.width = problem, prices, width
        self.pools = [Pool(problem, region, prices[:-1]) for region in regions]

    def ascend(self, goal: float, precision: float, reserve: float) -> None:
        """Tune the prices until the bound seems to reach the goal, or has settled to `precision` of its gap.

        The bound is smoothed over `width`, which narrows whenever a round gains less than a width a centre.
        """
        problem, prices, best, settled = self._problem, self.prices, -math.inf, False
        while True:
            gains = sum(pool.size * pool.renew(prices[:-1], self.width) for pool in self.pools)
            if (bound := self._least_prices(prices[:-1]) - gains) > best:
                best, self.prices = bound, prices
            if best >= goal or settled or problem.budget < reserve:
                return
            before = self._smoothed_loss(prices)[0]
            result = minimize(
                self._smoothed_loss,
                prices,
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": _ITERATIONS, "ftol": 0, "gtol": 0},
            )
            prices = result.x.clip(0, _HIGHEST_PRICE)
            for pool in self.pools:
                pool.shares = pool.size * pricing.soft_greatest_gain(pool.costs, result.x[:-1], self.width)[2]
            if not before - result.fun > problem.k * self.width:
                # The smoothing errs by about a width for each centre, and by width**2 / 8 for each row.
                error = (problem.k + problem.kept * self.width / 8) * self.width
                settled = error < max(precision * (goal - best), _LEAST_ERROR * problem.kept)
                self.width /= 1 if settled else _NARROWING

    def estimate(self) -> float:
        """The bound, if the pools hold the best centres."""
        prices = self.prices[:-1]
        return self._least_prices(prices) - sum(pool.size * pool.gains(prices).max() for pool in self.pools)

    def prove(self, slack: float, allowance: float) -> float:
        """The bound, within `slack` of the best that these prices give, or -inf if that is too much work."""
        problem, prices, slack = self._problem, self.prices[:-1], slack / self._problem.k
        error = rounding_error(len(prices), len(problem.columns), problem.cost)
        bound = self._least_prices(prices) - (problem.k + 1) * error * prices.sum()
        for pool in self.pools:
            known = pool.gains(prices).max()
            limit, met, work = limit_gain(
                problem.columns,
                problem.cost,
                prices,
                pool.box,
                known + slack,
                slack,
                allowance / problem.slowdown,
            )
            problem.budget, allowance = (
                problem.budget - work * problem.slowdown,
                allowance - work * problem.slowdown,
            )
            bound -= pool.size * limit
            pool.add(prices, met)
        return float(bound)

    def _least_prices(self, prices: Floats) -> float:
        return float(np.sort(prices)[: self._problem.kept].sum())

    def _smoothed_loss(self, both: Floats) -> tuple[float, Floats]:
        """Minus the smoothed bound, and its gradient."""
        prices, ceiling, width = both[:-1], both[-1], self.width
        trimmed, excess = len(prices) - self._problem.kept, prices - ceiling + width / 2
        above = excess.clip(0, width) / width
        loss = above @ (excess - above * width / 2) + trimmed * ceiling - prices.sum()
        gradient = np.append(above - 1, trimmed - above.sum())
        self._problem.budget -= 2 * _CALL + _PER_PRICE * len(prices)
        for pool in self.pools:
            gain, slopes, _ = pricing.soft_greatest_gain(pool.costs, prices, width)
            loss, gradient[:-1] = loss + pool.size * gain, gradient[:-1] + pool.size * slopes
            self._problem.budget -= _KERNEL_CALL + _PER_COST * pool.costs.size
        return float(loss), gradient
