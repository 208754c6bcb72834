"""From a user's rows to the kernels, and from their solution back to a Fit."""

import functools
import math

import numpy as np

import robfw
from robfw_builtin.estimators.components import amended
from robfw_builtin.estimators.penalties import Penalty, power_penalty
from robfw_builtin.estimators.trimmed_kmeans import line
from robfw_builtin.estimators.trimmed_kmeans.annealing import anneal
from robfw_builtin.estimators.trimmed_kmeans.large import search_large
from robfw_builtin.estimators.trimmed_kmeans.location import with_room
from robfw_builtin.estimators.trimmed_kmeans.search import search
from robfw_builtin.estimators.trimmed_kmeans.totals import is_certifiable, nearest_distances, total_of
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.numerics.threads import is_large

_TARGET_EXPONENT = 480  # squares and their sums stay finite, with the most room left below
_SWEEPS = 100
_ROOTS_ERROR = 1e-13  # of taking a total's root, whose logarithm may be 700
_EXACT_STEPS = 1e8  # of dynamic programming: about a third of a second, and at most 100 MB


class Problem:
    """Trimmed k-means for these rows."""

    def __init__(self, x: robfw.Floats, k: int, kept: int, penalty: Penalty) -> None:
        if kept < k:
            raise robfw.InputError(f"k = {k} is more than the {kept} rows that are kept")
        self._x, self._k, self._kept, self._penalty = x, k, kept, penalty
        # A power of two changes no digit, and keeps the squares of very small data from underflowing.
        self._exponent = _TARGET_EXPONENT - math.frexp(np.abs(x).max())[1]
        self._columns = np.ascontiguousarray(np.ldexp(x.T, self._exponent))
        self._compiled = None
        if not penalty.is_squared:
            (value, slope), unit = penalty.compiled, math.ldexp(1.0, -self._exponent)
            self._compiled = with_room(
                value.address, slope.address, float(penalty.degree or 0), unit, self._columns
            )
        self.is_exact = (
            penalty.is_squared and x.shape[1] == 1 and line.steps_needed(len(x), k, kept) <= _EXACT_STEPS
        )

    def search(self, effort: float, rng: np.random.Generator) -> robfw.Fit:
        if self.is_exact:
            return self._exact[0]
        budget, k = self._budget(effort), self._k
        starts, moves = math.ceil(budget * (30 + 10 * k)), math.ceil(budget * max(60, 15 + 15 * k))
        if is_large(self._columns):
            best = search_large(self._columns, self._compiled, k, self._kept, starts, moves, rng)
            return self._solve(best[None], 0, 0, rng)
        return self._solve(np.empty((0, k, len(self._columns))), starts, moves, rng)

    def anneal(self, effort: float, rng: np.random.Generator) -> robfw.Fit:
        """The best of several runs. The last descent is their quench, and makes the trimmed count exact."""
        ends = np.empty((math.ceil(self._budget(effort) * (10 + 10 * self._k)), self._k, len(self._columns)))
        anneal(self._columns, self._compiled, ends, self._kept, _SWEEPS, rng)
        return self._solve(ends, 0, 0, rng)

    def descend(self, centers: robfw.Floats) -> robfw.Fit:
        if self.is_exact:
            return self._exact[0]
        inside = centers.clip(self._x.min(axis=0), self._x.max(axis=0))
        return self._solve(np.ldexp(inside, self._exponent)[None], 0, 0, np.random.default_rng(0))

    def prove(
        self, fit: robfw.Fit, budget: float, rng: np.random.Generator, enough: float = math.inf
    ) -> tuple[robfw.Fit, float]:
        """This fit or a better one, with its gap; and a lower bound on the optimum, as `total_of` has totals.

        The work stops early once it is settled whether the optimum is above `enough`.
        """
        if self.is_exact:
            return self._exact
        if not is_certifiable(self._penalty):
            return fit, 0.0
        from robfw_builtin.estimators.trimmed_kmeans.certificate import certify

        def descend(starts: robfw.Floats) -> robfw.Floats:
            return search(self._columns, self._compiled, starts, math.inf, self._kept, 0, 0, rng)[1]

        assert fit.centers is not None
        centers = np.ldexp(fit.centers, self._exponent)
        best, least = certify(
            self._columns, self._exponent, self._penalty, self._kept, centers, descend, budget, enough, rng
        )
        return self._with_gap(fit if best is centers else self._solve(best[None], 0, 0, rng), least), least

    @functools.cached_property
    def _exact(self) -> tuple[robfw.Fit, float]:
        centers, total = line.best_runs(np.sort(self._columns[0]), self._k, self._kept)
        # The descent gains nothing, but settles ties as it does for every other fit.
        fit = self._solve(centers[None, :, None], 0, 0, np.random.default_rng(0))
        least = math.sqrt(total * (1 - line.relative_error(len(self._x), self._k)))
        least = math.ldexp(least, -self._exponent)
        return self._with_gap(fit, least), least

    def _with_gap(self, fit: robfw.Fit, least: float) -> robfw.Fit:
        assert fit.objective is not None and fit.centers is not None
        degree = self._penalty.degree or 1.0
        if 1e-290 < fit.objective < math.inf:
            total = fit.objective ** (1 / degree) * self._kept ** (1 / degree)
        else:
            total = total_of(self._penalty, nearest_distances(self._x[fit.labels >= 0], fit.centers))
        share = (least / total * (1 - _ROOTS_ERROR)) ** degree if total else 1.0
        return amended(fit, {"lower_bound": share and share * fit.objective, "gap": 1 - share})

    def _budget(self, effort: float) -> float:
        """Small samples are cheap to search, and heavy trimming multiplies the local optima."""
        n = len(self._x)
        return effort * max(1.0, math.sqrt(200 / n)) * max(1.0, 8 * (1 - self._kept / n))

    def _solve(self, given: robfw.Floats, starts: int, moves: int, rng: np.random.Generator) -> robfw.Fit:
        rows, exponent = self._columns.T, self._exponent
        labels, centers, _, converged = search(
            self._columns, self._compiled, given, math.inf, self._kept, starts, moves, rng
        )
        labels = _without_empty_clusters(self._x, labels, self._k)
        if self._compiled is None:
            centers, costs = _means_and_costs(rows, labels, self._k)
            objective = math.ldexp(costs.mean(), -2 * exponent)
        else:
            centers = self._tidied(rows, labels, centers)
            costs = np.square(rows[labels >= 0] - centers[labels[labels >= 0]]).sum(axis=1)
            objective = self._mean_penalty(np.ldexp(np.sqrt(costs), -exponent))
        order = np.lexsort(centers.T[::-1])  # the same partition gives the same fit, whichever start found it
        centers, labels = centers[order], np.append(np.argsort(order), -1)[labels]
        return robfw.Fit(
            labels=labels,
            centers=np.ldexp(centers, -exponent),
            weights=np.bincount(labels[labels >= 0]) / len(rows),
            objective=objective,
            radius=math.ldexp(math.sqrt(costs.max()), -exponent),
            converged=converged,
        )

    def _tidied(self, rows: robfw.Floats, labels: robfw.Ints, centers: robfw.Floats) -> robfw.Floats:
        """Copies of one row have it as their centre. Of several medians, the middle one is taken."""
        for j in range(self._k):
            members = rows[labels == j]
            if (members == members[0]).all():
                centers[j] = members[0]
            elif self._penalty.degree == 1 and (len(members) == 2 or members.shape[1] == 1):
                centers[j] = np.median(members, axis=0)
        return centers

    def _mean_penalty(self, distances: robfw.Floats) -> float:
        with np.errstate(over="ignore"):
            mean = float(self._penalty.values(distances).mean())
        lost = not 1e-290 < mean < math.inf or self._exponent > 1000
        if lost and self._penalty.degree is None and distances.any():
            raise robfw.InputError(
                f"the penalty leaves the range of float64 at distances up to {distances.max():.3g}. "
                "Rescale the data, or give the penalty a scale in their units."
            )
        return mean


@functools.cache
def compile_kernels(squared: bool, annealing: bool) -> None:
    problem, rng = Problem(np.eye(2), 1, 2, power_penalty(2.0 if squared else 1.0)), np.random.default_rng(0)
    with compiling("k-means" if squared else "k-means with other penalties", search):
        (problem.anneal if annealing else problem.search)(1.0, rng)
        if squared:
            line.best_runs(np.zeros(1), 1, 1)


def _without_empty_clusters(x: robfw.Floats, labels: robfw.Ints, k: int) -> robfw.Ints:
    """A cluster is left empty only when the kept rows cost nothing. It then takes a row of its own."""
    sizes = np.bincount(labels[labels >= 0], minlength=k)
    if sizes.all():
        return labels
    _, kinds = np.unique(x, axis=0, return_inverse=True)
    if kinds.max() + 1 < k:
        raise robfw.InputError(f"k = {k} is more than the {kinds.max() + 1} distinct rows")
    for empty in np.flatnonzero(sizes == 0):
        unused = np.flatnonzero(~np.isin(kinds, kinds[labels >= 0]))[0]
        labels[np.flatnonzero(labels == np.bincount(labels[labels >= 0]).argmax())[-1]] = -1
        labels[unused] = empty
    return labels


def _means_and_costs(x: robfw.Floats, labels: robfw.Ints, k: int) -> tuple[robfw.Floats, robfw.Floats]:
    """The clusters' means, and the kept rows' squared distances from them, from the labels alone."""
    centers, costs = np.empty((k, x.shape[1])), np.empty(len(x))
    for j in range(k):
        members = x[labels == j]
        offsets = members - members[0]  # exactly 0 for copies of an outlier
        mean = offsets.mean(axis=0)
        centers[j] = members[0] + mean
        costs[labels == j] = np.square(offsets - mean).sum(axis=1)
    return centers, costs[labels >= 0]
