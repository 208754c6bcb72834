"""Exact trimmed k-means in one column, with the squared penalty, by dynamic programming.

The clusters of an optimum are runs of the sorted rows. With F(j, t, m) the least cost of keeping m of the
first t + m rows in j clusters, either the last of them is trimmed or a run ends at it:

    F(j, t, m) = min(F(j, t - 1, m), min over s < m of F(j - 1, t, s) + cost(rows t + s to t + m - 1)).

The runs' costs meet the quadrangle inequality, so the best s does not fall as m rises. Bisecting on m then
finds every s in m log m steps. Without trimming, that is the divide-and-conquer form of Bellman's (1973)
programme. We add t, and take the runs' costs from a table that needs no cumulative sums.
"""

import math
from typing import NamedTuple

import numpy as np

from robfw import Floats, Ints
from robfw_builtin.numerics.compiled import allocating, helper, inlined, kernel

_TIE = 1 + 2.0**-44  # above the rounding of a run's cost
_ULPS_PER_ROW = 8  # more than the roundings in one of Welford's updates
_STEPS_PER_ENTRY = 20  # charged for an entry of the table of runs, which keeps that table below 100 MB


class _Runs(NamedTuple):
    """A disjoint sparse table: every run is the union of two entries of one level that meet inside it.

    Differences of cumulative sums would lose the clean rows beside 1e100. Here nothing is ever subtracted
    but two rows of the run itself.
    """

    means: Floats  # (levels, n) as distances from the row where the two entries meet
    squares: Floats  # (levels, n) about those means
    levels: Ints  # by the exclusive or of a run's first and last rows
    reciprocals: Floats


def steps_needed(n: int, k: int, kept: int) -> float:
    """The work of `best_runs`. Only the clusters between the first and the last need the full recursion."""
    for_each_trimming = 1 if k == 1 else kept * (2 + (k - 2) * math.log2(kept))
    return (n - kept + 1) * for_each_trimming + _STEPS_PER_ENTRY * n * math.log2(n)


def relative_error(n: int, k: int) -> float:
    """A limit on how far the total of `best_runs` can exceed the optimum, by rounding and by near ties."""
    return k * (math.log2(n) + 1) * (_TIE - 1) + _ULPS_PER_ROW * n * math.ulp(1.0)


@allocating
def _tabulate(x: Floats) -> _Runs:
    """By Welford's updates, outwards from each place where two entries meet."""
    n, depth = len(x), 1
    while 1 << (depth - 1) < n:
        depth += 1
    runs = _Runs(np.empty((depth, n)), np.empty((depth, n)), np.empty(1 << depth, np.int64), np.empty(n + 1))
    runs.levels[0] = 0
    for i in range(n):  # level 0 is for runs of one row
        runs.means[0, i] = runs.squares[0, i] = 0.0
        runs.reciprocals[i + 1] = 1 / (i + 1)
    for level in range(1, depth):
        half = 1 << (level - 1)
        runs.levels[half : 2 * half] = level
        for middle in range(half, n, 2 * half):
            for side in range(2):
                mean = squares = 0.0
                for count in range(min(half, n - middle) if side else half):
                    i = middle + count if side else middle - 1 - count
                    step = abs(x[i] - x[middle]) - mean
                    mean += step * runs.reciprocals[count + 1]
                    squares += step * step * (count * runs.reciprocals[count + 1])
                    runs.means[level, i], runs.squares[level, i] = mean, squares
    return runs


@inlined
def _cost(runs: _Runs, first: int, last: int) -> float:
    """The sum of squares of the rows from `first` to `last` about their mean."""
    a, b = np.uint64(first), np.uint64(last)  # an unsigned index needs no test for wrapping round
    height, size = runs.levels[a ^ b], last - first + 1
    level, right = np.uint64(height), (last & ((1 << height) - 1) >> 1) + 1
    apart = runs.means[level, a] + runs.means[level, b]
    weight = right * (size - right) * runs.reciprocals[np.uint64(size)]
    return float(runs.squares[level, a] + runs.squares[level, b] + apart * apart * weight)


@inlined
def _best_start(runs: _Runs, before: Floats, t: int, m: int, low: int, high: int) -> tuple[float, int]:
    """The least total with a run that ends at kept row m, and the last start that ties with it.

    Beside an outlier's cost all starts tie. The last one then rules out none for the smaller m, whose totals
    may be free of that cost.
    """
    least, start = np.inf, low
    for s in range(low, high + 1):
        total = before[np.uint64(s)] + _cost(runs, t + s, t + m - 1)
        least = min(least, total)
        start = s if total <= least * _TIE else start
    return least, start


@helper
def _add_cluster(runs: _Runs, before: Floats, after: Floats, t: int, starts: Ints, taken: Ints) -> None:
    """From F(j - 1, t) and F(j, t - 1) to F(j, t). `taken` gets the start, or -1 where the row is trimmed."""
    kept, stride = len(before) - 1, 1
    while 2 * stride <= kept:
        stride *= 2
    while stride:
        for m in range(stride, kept + 1, 2 * stride):
            high = min(starts[m + stride], m - 1) if m + stride <= kept else m - 1
            total, starts[m] = _best_start(runs, before, t, m, starts[m - stride], high)
            taken[m] = starts[m] if total < after[m] else -1
            after[m] = min(after[m], total)
        stride //= 2


@helper
def _best_window(runs: _Runs, trimmed: int, size: int) -> tuple[float, int]:
    least, best = np.inf, 0
    for t in range(trimmed + 1):
        total = _cost(runs, t, t + size - 1)
        if total < least:
            least, best = total, t
    return least, best


@helper
def _mean(x: Floats, first: int, end: int) -> float:
    offsets = 0.0
    for i in range(first, end):
        offsets += x[i] - x[first]
    return float(x[first] + offsets / (end - first))


@kernel
def best_runs(x: Floats, k: int, kept: int) -> tuple[Floats, float]:
    """The optimal centres of the sorted rows, and their total. Any centre that is not needed is a repeat."""
    runs, trimmed = _tabulate(x), len(x) - kept
    centers, starts = np.empty(k), np.empty(kept + 1, np.int64)
    totals, taken = np.empty((k, kept + 1)), np.empty((max(k - 2, 0), trimmed + 1, kept + 1), np.int32)
    totals[:] = np.inf
    starts[0] = totals[:, 0] = 0

    least, t, m = np.inf, trimmed, kept
    for passed in range(trimmed + 1 if k > 1 else 0):
        for size in range(1, kept + 1):
            totals[0, size] = min(totals[0, size], _cost(runs, passed, passed + size - 1))
        for j in range(1, k - 1):
            _add_cluster(runs, totals[j - 1], totals[j], passed, starts, taken[j - 1, passed])
        total, start = _best_start(runs, totals[k - 2], passed, kept, starts[0], kept - 1)
        if total < least:
            least, t, m = total, passed, start

    if k > 1:
        centers[k - 1] = _mean(x, t + m, t + kept)
    for j in range(k - 2 if k > 1 else 0, -1, -1):
        if m == 0:
            centers[j] = centers[j + 1]
        elif j == 0:
            total, t = _best_window(runs, t, m)
            centers[0], least = _mean(x, t, t + m), least if k > 1 else total
        else:
            while taken[j - 1, t, m] < 0:
                t -= 1
            end, m = m, taken[j - 1, t, m]
            centers[j] = _mean(x, t + m, t + end)
    return centers, least
