"""Trimmed k-means in one column: its misses against a plain programme, and its time against the search."""

import itertools
import time
from collections.abc import Callable
from fractions import Fraction
from unittest import mock

import numpy as np

import robfw
from robfw import Floats
from robfw_builtin.estimators.trimmed_kmeans.fit import problem as kmeans_problem
from robfw_builtin.settings import kept_count

PROBLEMS, MISS = 1000, 1e-10


def _clusters(rng: np.random.Generator, n: int) -> Floats:
    return rng.normal(rng.choice(rng.normal(0, 6, 6), n), size=n)


def _with(outliers: Callable[[np.random.Generator, int], Floats]) -> Callable[..., Floats]:
    return lambda rng, n: np.append(_clusters(rng, n), outliers(rng, rng.integers(1, 3 + n // 6)))


KINDS: list[Callable[[np.random.Generator, int], Floats]] = [
    _clusters,
    lambda rng, n: _clusters(rng, n).round(),
    lambda rng, n: rng.standard_cauchy(n),
    lambda rng, n: rng.lognormal(0, 2, n).round(1),
    lambda rng, n: 1e9 + _clusters(rng, n),
    lambda rng, n: rng.permutation(np.linspace(0, 1e-9, n)),
    _with(lambda rng, count: np.full(count, rng.choice([-1e100, 1e100]))),
    _with(lambda rng, count: rng.normal(0, 1e100, count)),
    _with(lambda rng, count: rng.choice([-1, 1], count) * 10 ** rng.uniform(1, 100, count)),
]


def problem(seed: int, most_rows: int = 250) -> tuple[Floats, int, float]:
    rng = np.random.default_rng([15, seed])
    x = KINDS[seed % len(KINDS)](rng, int(rng.integers(4, most_rows)))
    alpha = float(rng.choice([0, 0.05, 0.1, 0.25, 0.5]))
    return x, min(int(rng.integers(1, 13)), kept_count(len(x), alpha), len(np.unique(x))), alpha


def _as_integers(x: Floats) -> tuple[list[int], int]:
    fractions = [Fraction(each) for each in x.tolist()]
    denominator = max(each.denominator for each in fractions)
    return [int(each * denominator) for each in fractions], denominator


def plain_optimum(x: Floats, k: int, kept: int) -> float:
    """The least total, trying every start of every run, with the runs' costs from sums of whole numbers."""
    (rows, denominator), n = _as_integers(np.sort(x)), len(x)
    sums, squares = ([0, *itertools.accumulate(row**power for row in rows)] for power in (1, 2))
    best = np.full((n + 1, k + 1, n - kept + 1), np.inf)  # by rows passed, clusters and rows trimmed
    best[0, 0, 0] = 0
    for end in range(1, n + 1):
        costs = [
            ((end - i) * (squares[end] - squares[i]) - (sums[end] - sums[i]) ** 2)
            / ((end - i) * denominator**2)
            for i in range(end)
        ]
        best[end, 1:] = (best[:end, :-1] + np.array(costs)[:, None, None]).min(axis=0)
        best[end, :, 1:] = np.minimum(best[end, :, 1:], best[end - 1, :, :-1])
    return float(best[n, :, -1].min())


def total_of_labels(x: Floats, fit: robfw.Fit) -> float:
    total = Fraction(0)
    for j in range(fit.k):
        rows, denominator = _as_integers(x[fit.labels == j])
        total += (sum(row**2 for row in rows) - Fraction(sum(rows) ** 2, len(rows))) / denominator**2
    return float(total)


def _seconds(estimator: robfw.Estimator, x: Floats) -> float:
    times = []
    for seed in range(3):
        start = time.process_time()
        estimator.fit(x, seed)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    searching = mock.patch.object(kmeans_problem, "_EXACT_STEPS", 0)
    misses = searched_misses = above = 0
    for seed in range(PROBLEMS):
        x, k, alpha = problem(seed)
        estimator, kept = robfw.estimator("trimmed_kmeans", k=k, alpha=alpha), kept_count(len(x), alpha)
        optimum, fit = plain_optimum(x, k, kept), estimator.fit(x)
        misses += abs(total_of_labels(x, fit) - optimum) > MISS * optimum
        above += fit.extras["lower_bound"] * kept > optimum
        with searching:
            searched_misses += total_of_labels(x, estimator.fit(x)) > optimum * (1 + MISS)
    print(f"{PROBLEMS} problems: {misses} misses, {above} bounds above the optimum")
    print(f"the search misses {searched_misses}")
    for n in 30, 100, 300, 1000:
        x, ratios = _clusters(np.random.default_rng(n), n), []
        for k, alpha in itertools.product([1, 2, 3, 5, 10], [0, 0.05, 0.1, 0.25, 0.5]):
            seconds = _seconds(estimator := robfw.estimator("trimmed_kmeans", k=k, alpha=alpha), x)
            with searching:
                ratios.append(seconds / _seconds(estimator, x))
        print(f"{n} rows, time over the search's: median {np.median(ratios):.2f}, most {max(ratios):.2f}")


if __name__ == "__main__":
    main()
