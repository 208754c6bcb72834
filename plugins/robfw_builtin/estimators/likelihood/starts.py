"""Choosing the starts to try from a fitted model."""

import math
from functools import cached_property, partial

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.likelihood import groups, moves
from robfw_builtin.estimators.likelihood.climb import STAY, Maximum, climb, examine
from robfw_builtin.estimators.likelihood.model import CENTER, EIGENVALUES, SCATTER, WEIGHT, Problem
from robfw_builtin.estimators.partitions.search import PartitionSearch
from robfw_builtin.numerics.threads import in_parallel, is_large, parts_of

_SEED_WORK = 2_000_000  # about the distances computed to find neighbourhoods
_LEAST_NOISE = 0.01  # EM cannot revive a noise weight of 0


def from_partition(columns: Floats, labels: Ints) -> Floats:
    """A start with a component for each label. Rows labelled -1 are left out."""
    rows = np.flatnonzero(labels >= 0)
    start = groups.group_moments(columns, rows, labels[rows], int(labels.max()) + 2)
    start[:, WEIGHT, 0] *= len(labels) / len(rows)
    return start


def partition_search(problem: Problem, k: int, kept: int, rng: np.random.Generator) -> PartitionSearch:
    limits = problem.floor, problem.ratio, problem.ceiling
    return PartitionSearch(
        problem.columns,
        k,
        kept,
        *limits,
        rng,
        by_determinant=problem.by_determinant,
        for_mixture=not problem.kept,
    )


class Starts:
    """`breadth` scales how many each method gives."""

    def __init__(self, problem: Problem, breadth: float, rng: np.random.Generator) -> None:
        self._problem, self._breadth, self._rng = problem, breadth, rng
        self._has_noise = problem.log_noise > -np.inf
        p, n = problem.columns.shape
        seeds = min(n, max(64, 2000 if p == 1 else _SEED_WORK // (n * p + 50 * p**3)))
        seeds = min(seeds, 128) if problem.ratio < np.inf else seeds
        self._seeds = np.arange(n) if seeds == n else rng.choice(n, seeds, replace=False)

    def partition(self, labels: Ints) -> Floats:
        return self._with_noise(from_partition(self._problem.columns, labels)[None])

    def random(self, k: int, count: int) -> Floats:
        return self._with_noise(
            groups.random_partitions(self._problem.columns, k, self._scaled(count), self._rng)
        )

    def shake(self, model: Floats, count: int) -> Floats:
        model = examine(self._problem, model).model
        return self._with_noise(moves.shaken(model, self._scaled(count), self._rng))

    def grow(self, model: Floats, count: int) -> Floats:
        """Starts that add a component where rows are served badly, and about as many that split one."""
        current = examine(self._problem, model)
        model, count, k = current.model, self._scaled(count), len(model) - 1
        # Splitting a spike gains nothing, so wide and heavy components go first.
        extent = model[:k, WEIGHT, 0] * (
            np.log(model[:k, EIGENVALUES].max(axis=1)) - np.log(self._problem.floor)
        )
        wide = np.argsort(-extent, kind="stable")[: max(1, np.count_nonzero(extent > 0))]
        turns = np.arange(max(count, min(len(wide), 4 * count)))
        splits = np.column_stack([wide[turns % len(wide)], turns // len(wide)])
        return self._with_noise(moves.grown(model, self._additions(current, count), splits, self._rng))

    def from_noise(self, count: int) -> Floats:
        """Starts with one component, on a tight group, and all other rows as noise."""
        p = len(self._problem.columns)
        noise = np.zeros((1, SCATTER + 2 * p, p))
        noise[0, WEIGHT, 0] = 1.0
        additions = self._additions(examine(self._problem, noise), self._scaled(count))
        return self._with_noise(moves.grown(noise, additions, np.empty((0, 2), np.int64), self._rng))

    def shrink(self, model: Floats, count: int) -> Floats:
        """Starts that drop a component, or merge it into a neighbour or the noise. The likeliest go on."""
        k = len(model) - 1
        centers = model[:k, CENTER]
        apart = np.square(centers[:, None] - centers).sum(axis=2)
        np.fill_diagonal(apart, np.inf)
        neighbours = np.argsort(apart, axis=1)[:, : min(k - 1, 3 if k < 10 else 1)].tolist()
        pairs = {(max(j, heir), min(j, heir)) for j in range(k) for heir in neighbours[j]}
        dropped = [(j, k if self._has_noise else -1) for j in range(k)]
        starts = self._with_noise(moves.shrunk(model, np.array([*sorted(pairs), *dropped])))
        if len(starts) <= (count := self._scaled(count)):
            return starts
        return np.asarray(starts[np.argsort(-climb(self._problem, starts, STAY))[:count]])

    def _additions(self, current: Maximum, count: int) -> Floats:
        problem = self._problem
        n = problem.columns.shape[1]
        _, model, shares, densities, _ = current
        wanted = min(n, max(8, math.isqrt(n)))
        by_fit = np.flatnonzero(densities <= np.partition(densities, wanted - 1)[wanted - 1])
        by_fit = by_fit[np.argsort(densities[by_fit], kind="stable")]
        if problem.kept:  # a trimmed row costs no more than the worst that is kept
            densities = np.maximum(densities, densities[shares[-1] == 0].min())

        rows, volumes = self._neighbourhoods_for(model, by_fit[:8])
        chosen = groups.promising_groups(rows, volumes, densities - problem.log_peak, count)
        members = [rows[seed, :size] for seed, size in chosen.tolist()]
        # The worst-fitted rows: alone, and together as a wide component for scattered outliers.
        members += [by_fit[:size] for size in dict.fromkeys([1, min(2, n), math.isqrt(n)])]
        labels = np.repeat(np.arange(len(members)), [len(each) for each in members])
        return groups.group_moments(problem.columns, np.concatenate(members), labels, len(members))

    def _nearest(self, seeds: Ints) -> Ints:
        columns = self._problem.columns
        if not is_large(columns):
            return groups.neighbours(columns, seeds)
        parts = (partial(groups.neighbours, columns, seeds[rows]) for rows in parts_of(len(seeds)))
        return np.concatenate(in_parallel(parts))

    @cached_property
    def _neighbours(self) -> Ints:
        return self._nearest(self._seeds)

    @cached_property
    def _volumes(self) -> Floats:
        return groups.log_volumes(self._problem.columns, self._neighbours, self._problem.floor)

    def _neighbourhoods_for(self, model: Floats, worst: Ints) -> tuple[Ints, Floats]:
        problem, columns = self._problem, self._problem.columns
        if problem.ratio < np.inf:  # the floor that a new component would meet
            floor = max(problem.floor, model[:-1, EIGENVALUES].max(initial=0) / problem.ratio)
            chosen = self._rng.permutation(len(self._seeds))[:64]
            rows = np.concatenate([self._neighbours[chosen], self._nearest(worst)])
            return rows, groups.log_volumes(columns, rows, floor)
        if len(self._seeds) == columns.shape[1]:
            return self._neighbours, self._volumes
        rows = self._nearest(worst)
        volumes = groups.log_volumes(columns, rows, problem.floor)
        return np.concatenate([self._neighbours, rows]), np.concatenate([self._volumes, volumes])

    def _with_noise(self, starts: Floats) -> Floats:
        if self._has_noise:
            weights = starts[:, :, WEIGHT, 0]
            weights[:, -1] = np.maximum(weights[:, -1], _LEAST_NOISE)
            weights[1::3, -1] = np.maximum(weights[1::3, -1], 0.3)
            weights /= weights.sum(axis=1, keepdims=True)
        return starts

    def _scaled(self, count: int) -> int:
        return max(2, math.ceil(count * self._breadth))
