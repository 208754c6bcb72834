"""Starts for EM: from partitions of the rows, and from a fitted model that is perturbed, grown or shrunk."""

import math
from functools import cached_property, partial

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.estimators.model_based.em.model import CENTER, EIGENVALUES, SCATTER, WEIGHT, Problem
from robfw_builtin.estimators.model_based.em.squarem import NO_ITERATIONS, Maximum, evaluate, run_em
from robfw_builtin.estimators.model_based.search import groups, moves
from robfw_builtin.numerics.threads import in_parallel, is_large, parts_of

# A seed is a row whose neighbourhoods may become a new component. Every row is one, if that costs little.
_SEED_PRODUCTS = 2_000_000  # for all seeds: about a millisecond
_PRODUCTS_PER_CUBE = 50  # times p³, for the volumes of one seed's neighbourhoods
_LEAST_SEEDS = 64  # so that a cluster of a twentieth of the rows nearly always has one
_SEEDS_IN_ONE_COLUMN = 2000  # where the rows are sorted, so that neighbours cost nothing
_WORST_SEEDS = 8  # of the worst-fitted rows are always seeds, since a random choice would miss lone outliers
_MOST_SPLITS = 4  # times the starts asked for: up to there, every component is split at least once
_MERGE_PARTNERS = 3  # nearest components, since no far pair merges well
_MANY_COMPONENTS = 10  # from which only the nearest is tried, to save time
_LEAST_NOISE = 0.01  # EM cannot leave a noise weight of 0
_AT_FLOOR = 1e-12  # a priority that is only the rounding of 0
_NO_SPLITS, _NO_DRAWS = np.empty((0, 2), np.int64), np.empty((0, 0))


def from_partition(columns: Floats, labels: Ints) -> Floats:
    """A start with a component for each label. Rows labelled -1 are left out."""
    (rows,) = (labels >= 0).nonzero()
    start = groups.group_moments(columns, rows, labels[rows], int(labels.max()) + 2)
    start[:, WEIGHT, 0] *= len(labels) / len(rows)
    return start


class Starts:
    """Each method gives a stack of models. `breadth` multiplies their `count`."""

    def __init__(self, problem: Problem, breadth: float, rng: np.random.Generator) -> None:
        self._problem, self._breadth, self._rng = problem, breadth, rng
        self._has_noise = problem.log_noise > -np.inf
        p, n = problem.columns.shape
        seeds = _SEEDS_IN_ONE_COLUMN if p == 1 else _SEED_PRODUCTS // (n * p + _PRODUCTS_PER_CUBE * p**3)
        seeds = max(seeds, _LEAST_SEEDS)
        self._seeds = np.arange(n) if seeds >= n else rng.choice(n, seeds, replace=False)

    def partition(self, labels: Ints) -> Floats:
        return self._with_noise(from_partition(self._problem.columns, labels)[None])

    def random(self, k: int, count: int) -> Floats:
        starts = groups.random_partitions(self._problem.columns, k, self._scaled(count), self._rng)
        return self._with_noise(starts)

    def perturb(self, model: Floats, count: int) -> Floats:
        model = evaluate(self._problem, model).model
        draws = self._rng.random((self._scaled(count), len(model), model.shape[2] + 1))
        return self._with_noise(moves.perturbed(model, draws))

    def grow(self, model: Floats, count: int) -> Floats:
        """Starts that add a component where rows are fitted badly, and about as many that split one."""
        current = evaluate(self._problem, model)
        model, count = current.model, self._scaled(count)
        # Splitting a spike gains nothing, so wide and heavy components go first.
        widths = np.log(model[:-1, EIGENVALUES].max(axis=1)) - math.log(self._problem.floor)
        priorities = (model[:-1, WEIGHT, 0] * widths).tolist()
        ranked = sorted(range(current.k), key=priorities.__getitem__, reverse=True)
        wide = [j for j in ranked if priorities[j] > _AT_FLOOR] or ranked[:1]
        turns = range(max(count, min(len(wide), _MOST_SPLITS * count)))
        splits = np.array([(wide[turn % len(wide)], turn // len(wide)) for turn in turns])
        draws = self._rng.random((len(splits), model.shape[2] + 1))
        return self._with_noise(moves.grown(model, self._additions(current, count), splits, draws))

    def with_each_of(self, model: Floats, blocks: Floats) -> Floats:
        """Starts that each add one of these components."""
        return moves.grown(model, blocks, _NO_SPLITS, _NO_DRAWS)

    def from_noise(self, count: int) -> Floats:
        """Starts with one component, on a tight group, and all other rows as noise."""
        p = len(self._problem.columns)
        noise = np.zeros((1, SCATTER + 2 * p, p))
        noise[0, WEIGHT, 0] = 1.0
        additions = self._additions(evaluate(self._problem, noise), self._scaled(count))
        return self._with_noise(self.with_each_of(noise, additions))

    def shrink(self, model: Floats, count: int) -> Floats:
        """The likeliest starts that delete a component, or merge it with a neighbour or the noise."""
        k = len(model) - 1
        centers = model[:k, CENTER]
        apart = np.square(centers[:, None] - centers).sum(axis=2)
        apart.flat[:: k + 1] = np.inf
        partners = min(k - 1, _MERGE_PARTNERS if k < _MANY_COMPONENTS else 1)
        neighbours = apart.argsort(axis=1)[:, :partners].tolist()
        pairs = {(max(j, other), min(j, other)) for j in range(k) for other in neighbours[j]}
        deletions = [(j, k if self._has_noise else -1) for j in range(k)]
        starts = self._with_noise(moves.shrunk(model, np.array([*sorted(pairs), *deletions])))
        if len(starts) <= (count := self._scaled(count)):
            return starts
        return starts.take((-run_em(self._problem, starts, NO_ITERATIONS)).argsort()[:count], axis=0)

    def _additions(self, current: Maximum, count: int) -> Floats:
        """Blocks for new components."""
        problem, densities, n = self._problem, current.densities, self._problem.rows
        wanted = min(n, max(_WORST_SEEDS, math.isqrt(n)))
        (worst,) = (densities <= np.partition(densities, wanted - 1)[wanted - 1]).nonzero()
        worst = worst[densities[worst].argsort(kind="stable")]
        if problem.kept:  # a trimmed row costs no more than the worst that is kept
            densities = np.maximum(densities, densities[current.memberships[-1] == 0].min())

        rows, volumes = self._of_seeds
        if len(self._seeds) < n:
            more_rows, more_volumes = self._neighbourhoods(worst[:_WORST_SEEDS])
            rows, volumes = np.concatenate([rows, more_rows]), np.concatenate([volumes, more_volumes])
        chosen = groups.promising_groups(rows, volumes, densities - problem.log_peak, count)
        members = [rows[seed, :size] for seed, size in chosen.tolist()]
        # The worst-fitted rows: alone, and together as a wide component for scattered outliers.
        members += [worst[:size] for size in dict.fromkeys([1, min(2, n), math.isqrt(n)])]
        labels = np.arange(len(members)).repeat([len(each) for each in members])
        return groups.group_moments(problem.columns, np.concatenate(members), labels, len(members))

    @cached_property
    def _of_seeds(self) -> tuple[Ints, Floats]:
        return self._neighbourhoods(self._seeds)

    def _neighbourhoods(self, seeds: Ints) -> tuple[Ints, Floats]:
        """Each seed's nearest rows, and the volumes of the first so many."""
        columns = self._problem.columns
        if is_large(columns):
            parts = (partial(groups.neighbours, columns, seeds[part]) for part in parts_of(len(seeds)))
            rows = np.concatenate(in_parallel(parts))
        else:
            rows = groups.neighbours(columns, seeds)
        return rows, groups.log_volumes(columns, rows, self._problem.floor)

    def _with_noise(self, starts: Floats) -> Floats:
        if self._has_noise:
            weights = starts[:, :, WEIGHT, 0]
            weights[:, -1] = np.maximum(weights[:, -1], _LEAST_NOISE)
            weights /= weights.sum(axis=1, keepdims=True)
        return starts

    def _scaled(self, count: int) -> int:
        return max(2, math.ceil(count * self._breadth))
