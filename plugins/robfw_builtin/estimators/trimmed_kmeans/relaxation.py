"""The Lagrangian bound on trimmed k-means with so many centres in each of some boxes.

For any prices, the total is at least the sum of the h least prices, less each centre's greatest gain in its
box (Theorem 5 of docs/proofs.md). The prices are tuned against a pool of centres, which is a heuristic. Only
`prove` counts towards the bound, and it holds whatever the prices are.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.boxes import limit_gain, rounding_error
from robfw_builtin.estimators.trimmed_kmeans.gains import CLIMBING_STEPS, Costing, climb, soft_greatest_gain

_POOL, _POOL_ENTRIES = 400, 4_000_000  # centres, unless their costs would be more numbers than this
_FRESH = 0.05  # of the pool's size: the starts of each kind in a round
_ITERATIONS = 25  # in a round: few, since the prices soon outrun the pool
_AGEING = 0.3  # widths by which a centre's claim to its place in the pool weakens in a round
_NARROWING = 3.0
_HIGHEST_PRICE = 1e20  # mean costs
# Work is counted in units of about a nanosecond: for a call from Python, and for each number that it touches.
_CALL, _PER_COST, _PER_PRICE, _PER_COORDINATE = 20_000, 0.2, 100, 0.5


@dataclass
class Task:
    """The problem, in units of the mean cost of a kept row, and the work that may still be spent on it."""

    columns: Floats
    costing: Costing
    k: int
    kept: int
    rng: np.random.Generator
    budget: float

    def climb(self, prices: Floats, box: Floats, centers: Floats, steps: int) -> Floats:
        costs, passes = climb(self.columns, self.costing, prices, box, centers, steps)
        self.budget -= _CALL + passes * (self.columns.size + 4 * len(prices)) * _PER_COORDINATE * self.toll
        return costs

    @property
    def toll(self) -> float:
        """A compiled penalty takes so many times as long as the square."""
        return 4.0 if self.costing.value else 1.0


class Region(NamedTuple):
    box: Floats  # (2, p) its least and greatest corners
    size: int  # how many of the k centres are in it
    centers: Floats  # candidates for them


class Pool:
    """A region's candidate centres, with every row's cost about each.

    `shares` is the relaxed solution: how much of a centre each got when the prices were last tuned. Newer
    candidates have none, since the prices have yet to answer them.
    """

    def __init__(self, task: Task, region: Region, prices: Floats) -> None:
        self._task, self.box, self.size = task, region.box, region.size
        self._room = max(8, min(_POOL, _POOL_ENTRIES // len(prices)) * self.size // task.k)
        x = task.columns.T
        inside = ((x >= self.box[0]) & (x <= self.box[1])).all(axis=1)
        self._rows = x[inside] if inside.any() else x
        self.centers = region.centers.copy() if len(region.centers) else self._rows[:1].copy()
        self.costs = task.climb(prices, self.box, self.centers, 0)
        self._ages = np.zeros(len(self.centers))
        self.shares = np.full(len(self.centers), self.size / len(self.centers))

    def gains(self, prices: Floats) -> Floats:
        self._task.budget -= _CALL + 2 * self.costs.size
        return np.asarray(np.maximum(prices - self.costs, 0).sum(axis=1))

    def renew(self, prices: Floats, width: float) -> float:
        """Climb from the best centres, from rows and from between. Returns the greatest gain known."""
        rng, count, gains = self._task.rng, max(3, int(_FRESH * self._room)), self.gains(prices)
        rows = self._rows[rng.integers(len(self._rows), size=(2, count))]
        between = (2 * self.centers[rng.integers(len(gains), size=count)] + rows[1]) / 3
        self._ages = np.minimum(self._ages + _AGEING * width, gains.max() - gains)
        self.add(prices, np.vstack([self.centers[np.argsort(-gains)[:count]], rows[0], between]))
        gains = self.gains(prices)
        _, distinct, twins = np.unique(gains, return_index=True, return_inverse=True)
        self.shares[distinct] = np.bincount(twins, self.shares)
        stay = distinct[np.argsort(self._ages[distinct], kind="stable")[: self._room]]
        self.centers, self.costs, self._ages = self.centers[stay], self.costs[stay], self._ages[stay]
        self.shares = self.shares[stay]
        return float(gains.max())

    def add(self, prices: Floats, starts: Floats) -> None:
        costs = self._task.climb(prices, self.box, starts, CLIMBING_STEPS)
        self.centers, self.costs = np.vstack([self.centers, starts]), np.vstack([self.costs, costs])
        none = np.zeros(len(starts))
        self._ages, self.shares = np.append(self._ages, none), np.append(self.shares, none)


class Relaxation:
    """`prices` ends with one more number, the ceiling above which a price belongs to a trimmed row."""

    def __init__(self, task: Task, regions: list[Region], prices: Floats, width: float) -> None:
        self._task, self.prices, self.width = task, prices, width
        self.pools = [Pool(task, region, prices[:-1]) for region in regions]

    def ascend(self, goal: float, precision: float, reserve: float) -> None:
        """Tune the prices until the bound seems to reach the goal, or has settled to `precision` of its lack.

        The bound is smoothed over `width`, which narrows whenever a round gains less than a width a centre.
        """
        task, prices, best, settled = self._task, self.prices, -math.inf, False
        while True:
            gains = sum(pool.size * pool.renew(prices[:-1], self.width) for pool in self.pools)
            if (bound := self._least_prices(prices[:-1]) - gains) > best:
                best, self.prices = bound, prices
            if best >= goal or settled or task.budget < reserve:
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
                pool.shares = pool.size * soft_greatest_gain(pool.costs, result.x[:-1], self.width)[2]
            if not before - result.fun > task.k * self.width:
                blur = (task.k + task.kept * self.width / 8) * self.width  # among centres, and at corners
                settled = blur < precision * (goal - best) or blur < 1e-10 * task.kept
                self.width /= 1 if settled else _NARROWING

    def estimate(self) -> float:
        """The bound, if the pools hold the best centres."""
        prices = self.prices[:-1]
        return self._least_prices(prices) - sum(pool.size * pool.gains(prices).max() for pool in self.pools)

    def prove(self, slack: float, allowance: float) -> float:
        """The bound, within `slack` of the best that these prices give, or -inf if that is too much work."""
        task, prices, slack = self._task, self.prices[:-1], slack / self._task.k
        error = rounding_error(len(prices), len(task.columns), task.costing)
        bound = self._least_prices(prices) - (task.k + 1) * error * prices.sum()
        for pool in self.pools:
            known = pool.gains(prices).max()
            limit, met, work = limit_gain(
                task.columns, task.costing, prices, pool.box, known + slack, slack, allowance / task.toll
            )
            task.budget, allowance = task.budget - work * task.toll, allowance - work * task.toll
            bound -= pool.size * limit
            pool.add(prices, met)
        return float(bound)

    def _least_prices(self, prices: Floats) -> float:
        return float(np.sort(prices)[: self._task.kept].sum())

    def _smoothed_loss(self, both: Floats) -> tuple[float, Floats]:
        """Minus the smoothed bound, and its gradient."""
        prices, ceiling, width = both[:-1], both[-1], self.width
        trimmed, excess = len(prices) - self._task.kept, prices - ceiling + width / 2
        above = excess.clip(0, width) / width
        loss = above @ (excess - above * width / 2) + trimmed * ceiling - prices.sum()
        gradient = np.append(above - 1, trimmed - above.sum())
        self._task.budget -= 2 * _CALL + _PER_PRICE * len(prices)
        for pool in self.pools:
            gain, slopes, _ = soft_greatest_gain(pool.costs, prices, width)
            loss, gradient[:-1] = loss + pool.size * gain, gradient[:-1] + pool.size * slopes
            self._task.budget -= _CALL / 4 + _PER_COST * pool.costs.size
        return float(loss), gradient
