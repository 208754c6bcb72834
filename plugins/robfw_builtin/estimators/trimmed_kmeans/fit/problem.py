"""From a user's rows to the solvers, and from their solution back to a Fit."""

import functools
import math

import numpy as np

import robfw
from robfw_builtin.estimators.model_based.components import amended
from robfw_builtin.estimators.penalties import TINY, Penalty, power_penalty
from robfw_builtin.estimators.trimmed_kmeans.fit import multistart, one_column
from robfw_builtin.estimators.trimmed_kmeans.fit.local_search import local_searches
from robfw_builtin.estimators.trimmed_kmeans.fit.multistart import Sample, Solution
from robfw_builtin.estimators.trimmed_kmeans.totals import nearest_distances, total_of
from robfw_builtin.numerics.compiled import compiling, kernel
from robfw_builtin.numerics.threads import is_large
from robfw_builtin.search import Best, StandardForm

_TARGET_EXPONENT = 480  # of the largest entry: sums of squares stay finite, and underflow as late as can be
_MAX_EXPONENT = 1000  # of the scaling; beyond it, its inverse is too small for a penalty's argument
_ROOTS_ERROR = 1e-13  # of taking a total's root, whose logarithm may be 700
_EXACT_STEPS = 1e8  # of dynamic programming: about a third of a second, and at most 100 MB


class Problem:
    """Trimmed k-means for these rows. `sample` has them in standard form, and times 2**exponent."""

    def __init__(self, x: robfw.Floats, k: int, kept: int, penalty: Penalty) -> None:
        if kept < k:
            raise robfw.InputError(f"k = {k} is more than the {kept} rows that are kept")
        self._x, self._k, self._kept, self.penalty, self._form = x, k, kept, penalty, StandardForm(x)
        # A power of two changes no digit, and keeps the squares of very small data from underflowing.
        self.exponent = _TARGET_EXPONENT - math.frexp(max(x.max(), -x.min()))[1]
        columns = np.ldexp(self._form.columns, self.exponent, out=self._form.columns)
        self.sample = Sample(columns, k, kept, penalty, self.exponent)
        is_line = penalty.is_squared and x.shape[1] == 1
        self.is_exact = is_line and one_column.steps_needed(len(x), k, kept) <= _EXACT_STEPS

    def search(self, effort: float, rng: np.random.Generator) -> robfw.Fit:
        if self.is_exact:
            return self.exact[0]
        solve = multistart.search_large if is_large(self.sample.columns) else multistart.search
        return self.fit_of(solve(self.sample, effort, rng))

    def anneal(self, effort: float, rng: np.random.Generator) -> robfw.Fit:
        return self.fit_of(multistart.search_by_annealing(self.sample, effort, rng))

    def descend(self, centers: robfw.Floats) -> robfw.Fit:
        if self.is_exact:
            return self.exact[0]
        return self._descended(self.standard_centers(centers.clip(self._x.min(axis=0), self._x.max(axis=0))))

    @functools.cached_property
    def exact(self) -> tuple[robfw.Fit, float]:
        """The optimum in one column, and a lower bound on it, as `total_of` has totals."""
        centers, total = one_column.best_runs(self.sample.columns[0], self._k, self._kept)
        least = math.sqrt(total * (1 - one_column.relative_error(len(self._x), self._k)))
        least = math.ldexp(least, -self.exponent)
        # The descent gains nothing, but settles ties as it does for every other fit.
        return self.with_gap(self._descended(centers[:, None]), least), least

    def with_gap(self, fit: robfw.Fit, least: float) -> robfw.Fit:
        """With the extras that follow from `least`, a lower bound on the total."""
        assert fit.objective is not None and fit.centers is not None
        degree = self.penalty.degree or 1.0
        if TINY < fit.objective < math.inf:
            total = fit.objective ** (1 / degree) * self._kept ** (1 / degree)
        else:
            total = total_of(self.penalty, nearest_distances(self._x[fit.labels >= 0], fit.centers))
        share = (least / total * (1 - _ROOTS_ERROR)) ** degree if total else 1.0
        return amended(fit, {"lower_bound": share and share * fit.objective, "gap": 1 - share})

    def standard_centers(self, centers: robfw.Floats) -> robfw.Floats:
        return np.asarray(np.ldexp(self._form.standard_columns(centers), self.exponent))

    def _descended(self, centers: robfw.Floats) -> robfw.Fit:
        solution = self.sample.descend(centers[None])
        return self.fit_of(Best(solution, solution.total))

    def fit_of(self, best: Best[Solution]) -> robfw.Fit:
        rows, exponent, k, labels = self._form.x, self.exponent, self._k, best.solution.labels
        sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
        if not sizes.all():
            sizes = _fill_empty_clusters(rows, labels, sizes)
        if self.penalty.is_squared:
            centers, costs = _means_and_costs(rows.T, labels, sizes)
            objective = math.ldexp(costs.sum() / self._kept, -2 * exponent)
        else:
            centers = self._tidied(rows, labels, best.solution.centers)
            costs = np.square(rows[labels >= 0] - centers[labels[labels >= 0]]).sum(axis=1)
            objective = self._mean_penalty(np.ldexp(np.sqrt(costs), -exponent))
        centers = self._form.original_columns(centers)
        order = np.lexsort(centers.T[::-1])  # the same partition gives the same fit, whichever start found it
        numbers = np.full(k + 1, -1)
        numbers[order] = np.arange(k)
        return robfw.Fit(
            labels=self._form.original_rows(numbers[labels]),
            centers=np.ldexp(centers[order], -exponent),
            weights=sizes[order] / len(rows),
            objective=objective,
            radius=math.ldexp(math.sqrt(costs.max()), -exponent),
            converged=best.solution.converged,
            extras=best.extras(),
        )

    def _tidied(self, rows: robfw.Floats, labels: robfw.Ints, centers: robfw.Floats) -> robfw.Floats:
        """Copies of one row have it as their centre. Of several medians, the middle one is taken."""
        for j in range(self._k):
            members = rows[labels == j]
            if (members == members[0]).all():
                centers[j] = members[0]
            elif self.penalty.degree == 1 and (len(members) == 2 or members.shape[1] == 1):
                centers[j] = np.median(members, axis=0)
        return centers

    def _mean_penalty(self, distances: robfw.Floats) -> float:
        with np.errstate(over="ignore"):
            mean = float(self.penalty.values(distances).mean())
        lost = not TINY < mean < math.inf or self.exponent > _MAX_EXPONENT
        if lost and self.penalty.degree is None and distances.any():
            raise robfw.InputError(
                f"the penalty leaves the range of float64 at distances up to {distances.max():.3g}. "
                "Rescale the data, or give the penalty a scale in their units."
            )
        return mean


@functools.cache
def compile_kernels(squared: bool, annealing: bool) -> None:
    problem, rng = Problem(np.eye(2), 1, 2, power_penalty(2.0 if squared else 1.0)), np.random.default_rng(0)
    with compiling("k-means" if squared else "k-means with other penalties", local_searches):
        (problem.anneal if annealing else problem.search)(1.0, rng)
        if squared:
            one_column.best_runs(np.zeros(1), 1, 1)


@kernel
def _means_and_costs(
    columns: robfw.Floats, labels: robfw.Ints, sizes: robfw.Ints
) -> tuple[robfw.Floats, robfw.Floats]:
    """From the labels alone, so that one partition always gives one fit. A trimmed row costs 0."""
    (p, n), k = columns.shape, len(sizes)
    firsts, centers, shifts, costs = np.empty(k, np.int64), np.empty((k, p)), np.empty(k), np.empty(n)
    for i in range(n - 1, -1, -1):
        costs[i] = 0.0
        if labels[i] >= 0:
            firsts[labels[i]] = i
    for d in range(p):  # offsets from a cluster's first row are exactly 0 for copies of an outlier
        for j in range(k):
            centers[j, d], shifts[j] = columns[d, firsts[j]], 0.0
        for i in range(n):
            if labels[i] >= 0:
                shifts[labels[i]] += columns[d, i] - centers[labels[i], d]
        for j in range(k):
            shifts[j] /= sizes[j]
        for i in range(n):
            if labels[i] >= 0:
                costs[i] += (columns[d, i] - centers[labels[i], d] - shifts[labels[i]]) ** 2
        for j in range(k):
            centers[j, d] += shifts[j]
    return centers, costs


def _fill_empty_clusters(x: robfw.Floats, labels: robfw.Ints, sizes: robfw.Ints) -> robfw.Ints:
    """A cluster is left empty only when the kept rows cost nothing. It takes a row. Returns the new sizes."""
    _, kinds = np.unique(x, axis=0, return_inverse=True)
    if kinds.max() + 1 < len(sizes):
        raise robfw.InputError(f"k = {len(sizes)} is more than the {kinds.max() + 1} distinct rows")
    for empty in np.flatnonzero(sizes == 0):
        unused = np.flatnonzero(~np.isin(kinds, kinds[labels >= 0]))[0]
        labels[np.flatnonzero(labels == np.bincount(labels[labels >= 0]).argmax())[-1]] = -1
        labels[unused] = empty
    return np.bincount(labels[labels >= 0])
