"""Trimmed k-means (Cuesta-Albertos, Gordaliza and Matrán 1997), and k-means as its case alpha = 0."""

import functools
import math
from typing import Self

import numpy as np
from pydantic import Field

import robfw
from robfw_builtin.estimators.trimming_bound import trimming_bounds
from robfw_builtin.settings import Effort, kept_count, thorough_effort

_TARGET_EXPONENT = 480  # squares and their sums stay finite, with the most room left below


class _SquaredPenalty(robfw.Estimator):
    k: int = Field(ge=1, description="the number of clusters")
    effort: Effort = 1.0

    def prepare(self) -> None:
        _compile()

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        return self._fit(x, None, rng)

    def more_thorough(self) -> Self:
        return self.replace(effort=thorough_effort(self.effort))

    def refit(self, x: robfw.Floats, start: robfw.Fit) -> robfw.Fit | None:
        return self._fit(x, start.centers, np.random.default_rng(0)) if start.k == self.k else None

    def merit(self, fit: robfw.Fit) -> float | None:
        """The log-likelihood of equal spherical Normal clusters, up to a constant."""
        assert fit.centers is not None
        values = int(np.sum(fit.labels >= 0)) * len(fit.centers[0])
        return -values / 2 * math.log(fit.objective or math.ulp(0.0))

    def breakdown_bounds(self, question: robfw.BreakdownQuestion, rng: np.random.Generator) -> robfw.Bounds:
        return trimming_bounds(question, self.k, self._alpha(), dragged=True)

    def _alpha(self) -> float:
        return 0.0

    def _fit(self, x: robfw.Floats, start: robfw.Floats | None, rng: np.random.Generator) -> robfw.Fit:
        """The global search, or given centres to start from, only the descent from them."""
        from robfw_builtin.estimators.kmeans.search import search

        n, k, kept = len(x), self.k, kept_count(len(x), self._alpha())
        if kept < k:
            raise robfw.InputError(f"k = {k} is more than the {kept} rows that are kept")
        # A power of two changes no digit, and keeps the squares of very small data from underflowing.
        exponent = _TARGET_EXPONENT - math.frexp(np.abs(x).max())[1]
        columns = np.ascontiguousarray(np.ldexp(x.T, exponent))
        # Small samples are cheap to search, and heavy trimming multiplies the local optima.
        budget = self.effort * max(1.0, math.sqrt(200 / n)) * max(1.0, 8 * (1 - kept / n))
        if start is None:
            given = np.empty((0, k, len(columns)))
            starts, moves = math.ceil(budget * (30 + 10 * k)), math.ceil(budget * max(60, 15 + 15 * k))
        else:
            given, starts, moves = np.ldexp(start.clip(x.min(axis=0), x.max(axis=0)), exponent)[None], 0, 0
        labels, converged = search(columns, given, kept, starts, moves, rng)

        labels = _without_empty_clusters(x, labels, k)
        centers, costs = _means_and_costs(columns.T, labels, k)
        order = np.lexsort(centers.T[::-1])  # the same partition gives the same fit, whichever start found it
        centers, labels = centers[order], np.append(np.argsort(order), -1)[labels]
        return robfw.Fit(
            labels=labels,
            centers=np.ldexp(centers, -exponent),
            weights=np.bincount(labels[labels >= 0]) / n,
            objective=math.ldexp(costs.mean(), -2 * exponent),
            radius=math.ldexp(math.sqrt(costs.max()), -exponent),
            converged=converged,
        )


class KMeans(_SquaredPenalty):
    """k-means: the centres with the least mean squared distance from the rows."""

    name = "kmeans"


class TrimmedKMeans(_SquaredPenalty):
    """Trimmed k-means: the centres and the ceil(n (1 - alpha)) rows with the least mean squared distance.

    This is Definition 2 of García-Escudero, Gordaliza and Matrán (1999).
    """

    name = "trimmed_kmeans"

    alpha: float = Field(default=0.05, ge=0, lt=1, description="the share of rows to trim")

    def _alpha(self) -> float:
        return self.alpha


@functools.cache
def _compile() -> None:
    from robfw_builtin.estimators.compiled import announcing

    with announcing("k-means"):
        KMeans(k=1).fit(np.eye(2), np.random.default_rng(0))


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
