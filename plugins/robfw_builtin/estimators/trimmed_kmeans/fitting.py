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
from robfw_builtin.estimators.trimmed_kmeans.search import Plan, Solution, search
from robfw_builtin.estimators.trimmed_kmeans.summary import means_and_costs
from robfw_builtin.estimators.trimmed_kmeans.totals import is_certifiable, nearest_distances, total_of
from robfw_builtin.numerics.compiled import compiling
from robfw_builtin.numerics.ordering import arranged
from robfw_builtin.numerics.threads import is_large

_TARGET_EXPONENT = 480  # squares and their sums stay finite, with the most room left below
_SWEEPS = 100
_ROOTS_ERROR = 1e-13  # of taking a total's root, whose logarithm may be 700
_EXACT_STEPS = 1e8  # of dynamic programming: about a third of a second, and at most 100 MB
_NO_DRAWS = np.random.default_rng(0)  # for a mere descent, which takes a generator and draws nothing


class Problem:
    """Trimmed k-means for these rows."""

    def __init__(self, x: robfw.Floats, k: int, kept: int, penalty: Penalty) -> None:
        if kept < k:
            raise robfw.InputError(f"k = {k} is more than the {kept} rows that are kept")
        self._x, self._k, self._kept, self._penalty = x, k, kept, penalty
        self._columns, self._row_order, self._column_order = arranged(x)
        # A power of two changes no digit, and keeps the squares of very small data from underflowing.
        self._exponent = _TARGET_EXPONENT - math.frexp(max(x.max(), -x.min()))[1]
        np.ldexp(self._columns, self._exponent, out=self._columns)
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
        k, kept = self._k, self._kept
        if is_large(self._columns):
            return self._fit_of(search_large(self._columns, self._compiled, k, kept, effort, rng))
        given, plan = np.empty((0, k, len(self._columns))), Plan.of(len(self._x), k, kept, effort)
        return self._fit_of(
            Solution(*search(self._columns, self._compiled, kept, given, math.inf, *plan, rng))
        )

    def anneal(self, effort: float, rng: np.random.Generator) -> robfw.Fit:
        """The best of several runs. The last descent is their quench, and makes the trimmed count exact."""
        n = len(self._x)
        # Small samples are cheap to search, and heavy trimming multiplies the local optima.
        runs = (10 + 10 * self._k) * max(1.0, math.sqrt(200 / n)) * max(1.0, 8 * (1 - self._kept / n))
        ends = np.empty((math.ceil(effort * runs), self._k, len(self._columns)))
        anneal(self._columns, self._compiled, ends, self._kept, _SWEEPS, rng)
        return self._fit_of(self._descended(ends))

    def descend(self, centers: robfw.Floats) -> robfw.Fit:
        if self.is_exact:
            return self._exact[0]
        inside = centers.clip(self._x.min(axis=0), self._x.max(axis=0))
        return self._fit_of(self._descended(self._inward(inside)[None]))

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
            return self._descended(starts).centers

        assert fit.centers is not None
        centers = self._inward(fit.centers)
        best, least = certify(
            self._columns, self._exponent, self._penalty, self._kept, centers, descend, budget, enough, rng
        )
        if best is not centers:  # none of the searches got there
            searches = int(fit.extras.get("searches", 0))
            fit = self._fit_of(self._descended(best[None])._replace(searches=searches, times_reached=0))
        return self._with_gap(fit, least), least

    @functools.cached_property
    def _exact(self) -> tuple[robfw.Fit, float]:
        centers, total = line.best_runs(self._columns[0], self._k, self._kept)
        # The descent gains nothing, but settles ties as it does for every other fit.
        fit = self._fit_of(self._descended(centers[None, :, None]))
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

    def _inward(self, centers: robfw.Floats) -> robfw.Floats:
        """The user's centres as the kernels take them."""
        return np.asarray(np.ldexp(centers.take(self._column_order, axis=1), self._exponent))

    def _descended(self, starts: robfw.Floats) -> Solution:
        """The best of the local optima that these starts lead to."""
        columns, kept = self._columns, self._kept
        return Solution(*search(columns, self._compiled, kept, starts, math.inf, *Plan(), _NO_DRAWS))

    def _fit_of(self, solution: Solution) -> robfw.Fit:
        rows, exponent, k, labels = self._columns.T, self._exponent, self._k, solution.labels
        sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
        if not sizes.all():
            sizes = _fill_empty_clusters(rows, labels, sizes)
        if self._compiled is None:
            centers, costs = means_and_costs(self._columns, labels, k)
            objective = math.ldexp(costs.sum() / self._kept, -2 * exponent)
        else:
            centers = self._tidied(rows, labels, solution.centers)
            costs = np.square(rows[labels >= 0] - centers[labels[labels >= 0]]).sum(axis=1)
            objective = self._mean_penalty(np.ldexp(np.sqrt(costs), -exponent))
        centers = centers.take(self._column_order.argsort(), axis=1)
        order = np.lexsort(centers.T[::-1])  # the same partition gives the same fit, whichever start found it
        numbers, by_row = np.full(k + 1, -1), np.empty_like(labels)
        numbers[order] = np.arange(k)
        by_row[self._row_order] = numbers[labels]
        return robfw.Fit(
            labels=by_row,
            centers=np.ldexp(centers[order], -exponent),
            weights=sizes[order] / len(rows),
            objective=objective,
            radius=math.ldexp(math.sqrt(costs.max()), -exponent),
            converged=solution.converged,
            extras={"searches": solution.searches, "times_reached": solution.times_reached},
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
