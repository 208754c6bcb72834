"""A sample or a subsample, on which candidates are improved and ranked."""

import functools
import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.classical.subsets.elimination import Table
from robfw_builtin.estimators.classical.subsets.rows import ROUGH_SHARE, blank_weights, table_of, whitening
from robfw_builtin.estimators.classical.subsets.starts import every_row
from robfw_builtin.estimators.classical.subsets.steps import concentrate

EXACT = 1e-15
"""A gain that is only rounding."""

SAME = 1e-11
"""Candidates whose objectives are this close are taken for one."""

BEHIND = 10.0
"""In noises: how far chance may put the best candidate behind another."""

_STEPS = 2000
_PROBES = 2000  # costs from which a band's edges are read
_WIDEST_BAND = 10.0  # the ratio of its costs, which keeps gross outliers out of it
_APART = 2.0  # in noises: the share of the rows on which two candidates differ, if they are not in one basin


class Goal(NamedTuple):
    """The number of rows to keep, or if the weights are `smooth`, the biweight's sum of 1 - rho."""

    quota: float
    smooth: bool = False


class Pool(NamedTuple):
    """Candidates, the best first."""

    weights: Floats
    objectives: Floats


class Level:
    def __init__(self, table: Table, goal: Goal, places: Ints | None = None) -> None:
        self.table, self.goal, self.places = table, goal, places
        self.noise = math.sqrt(len(table.columns) / table.rows)  # the order of a fit's sampling error

    def in_order_of_cost(self) -> "Level":
        """The same rows, in an order that depends neither on the one they came in nor on the coordinates."""
        level = self.only(self._by_cost)
        level._by_cost = np.arange(level.table.rows)
        return level

    def only(self, places: Ints) -> "Level":
        """These rows, with the same goal. Any others count as rejected."""
        table = table_of(self.table.columns.take(places, axis=1), like=self.table)
        return Level(table._replace(least_share=self.table.least_share), self.goal, places)

    def subsample(self, size: int, rng: np.random.Generator) -> "Level":
        """One row from each stratum, so that a point mass has its exact share."""
        edges = np.arange(size + 1) * self.table.rows // size
        places = np.sort(self._by_cost[rng.integers(edges[:-1], edges[1:])])
        quota = self.goal.quota * size / self.table.rows
        goal = self.goal._replace(quota=quota if self.goal.smooth else math.ceil(quota))
        return Level(table_of(self.table.columns.take(places, axis=1), like=self.table), goal, places)

    @functools.cached_property
    def _by_cost(self) -> Ints:
        """The rows in the order of their costs under the fit to all of them."""
        whitening(self.table._replace(least_share=ROUGH_SHARE), every_row(self.table)[0])
        return np.argsort(self.table.costs[: self.table.rows])

    def within(self, parent: "Level", candidates: Floats) -> Floats:
        """A subsample's candidates, as weights for the rows that it was drawn from."""
        wider = blank_weights(parent.table, len(candidates))
        wider[:, self.places] = candidates[:, : self.table.rows]
        return wider

    def improve(
        self, weights: Floats, steps: int = _STEPS, gain: float = SAME, exchanging: bool = False
    ) -> Floats:
        """Improve these candidates in place, and give their objectives."""
        goal = self.goal
        return concentrate(self.table, weights, float(goal.quota), goal.smooth, steps, gain, exchanging)

    def best(
        self,
        starts: list[Floats],
        count: int,
        *,
        steps: int = _STEPS,
        gain: float = SAME,
        exchanging: bool = False,
    ) -> Pool:
        """The `count` best and distinct candidates that these lead to. They may be overwritten."""
        weights = starts[0] if len(starts) == 1 else np.concatenate(starts)
        objectives = self.improve(weights, steps, gain, exchanging)
        # Rounding must not choose among equals, or the search would not be equivariant.
        chosen = np.unique(np.round(objectives / SAME), return_index=True)[1][:count]
        return Pool(weights if len(weights) == 1 else weights[chosen], objectives[chosen])

    def settle(self, weights: Floats, reach: float) -> None:
        """Improve a subset in place, by steps that move only the share `reach` on either side of the cutoff.

        The other rows that are kept enter through a few fixed rows with the same Gram matrix.
        """
        n, width = self.table.rows, len(self.table.columns)
        matrix, columns = whitening(self.table, weights)
        if not self.table.squares.all():
            return
        costs, inside = self.table.costs[:n], weights[:n] > 0
        probes, share = np.sort(costs[:: n // _PROBES + 1]), self.goal.quota / n
        low, high = (probes[int((len(probes) - 1) * min(share + side * reach, 1))] for side in (-1, 1))
        near = np.flatnonzero(np.where(inside, costs >= low, costs <= min(high, _WIDEST_BAND * low)))
        rows, kept = matrix @ columns.take(near, axis=1), np.count_nonzero(inside[near])
        total = np.count_nonzero(inside)
        if not 0 < kept < total:
            return
        values, axes = np.linalg.eigh(total * np.eye(width) - rows * weights[near] @ rows.T)
        fixed = axes * np.sqrt(values.clip(min=0) * width / (total - kept))
        table = table_of(np.hstack([rows, fixed]), like=self.table)
        start = blank_weights(table, 1)
        start[0, : table.rows] = np.append(weights[near], [(total - kept) / width] * width)
        band = Level(table._replace(rows=len(near)), Goal(int(kept)))
        weights[near] = band.best([start], 1).weights[0, : len(near)]

    def rivals(self, pool: Pool) -> Floats:
        """The best candidate of each basin that more rows might yet show to be the best."""
        chosen: list[Floats] = []
        for weights in pool.weights[pool.objectives <= pool.objectives[0] + BEHIND * self.noise]:
            if all(np.abs(weights - each).mean() > _APART * self.noise for each in chosen):
                chosen.append(weights)
        return np.array(chosen)
