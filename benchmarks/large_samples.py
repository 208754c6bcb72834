"""Large fits: what subsamples cost in quality, how time and memory grow, and what threads gain."""

import math
import os
import sys
import time
import tracemalloc
from collections import Counter
from typing import Any
from unittest import mock

import numba
import numpy as np

import robfw
from robfw_builtin.estimators.model_based.search import optimum
from robfw_builtin.estimators.trimmed_kmeans.fit import problem as kmeans_problem

SETTINGS: dict[str, dict[str, Any]] = {
    "trimmed_kmeans": {"alpha": 0.1},
    "tclust": {"alpha": 0.1},
    "mixture": {},
}
PROBLEMS = 40


def clusters_with_noise(n: int) -> robfw.Floats:
    """Five unit Normal clusters in ten columns, with a twentieth of the rows in uniform noise."""
    means, rng = np.random.default_rng(0).normal(0, 3, (5, 10)), np.random.default_rng(1)
    clean = robfw.data_source("normal", n=n - n // 20, means=means).draw(rng)
    return robfw.contamination("uniform_noise", count=n // 20).apply(clean, rng).x


def awkward_problem(seed: int, n: int) -> tuple[robfw.Floats, int]:
    """Clusters of unequal sizes, often with the wrong k, and with a few far rows or more than are trimmed."""
    rng = np.random.default_rng([2026, seed])
    k, p = int(rng.integers(2, 6)), int(rng.choice([1, 2, 3, 5]))
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))
    x = rng.normal(size=(n, p)) * rng.uniform(0.6, 1.5, (k, p))[labels] + rng.normal(0, 5, (k, p))[labels]
    far = int(rng.choice([0, 1, 3, 20, n // 10, n // 10 + 1]))
    x[:far] = rng.choice([40, 1e4, 1e100]) * (1 + rng.choice([0, 1]) * rng.normal(size=(far, p)))
    return x, max(2, k + int(rng.integers(-1, 2)))


def quality() -> None:
    """Against the search on all rows. A miss is 1e-4: of the objective, or of the log-likelihood per row."""
    for name, settings in SETTINGS.items():
        outcomes: Counter[str] = Counter()
        for seed in range(PROBLEMS):
            x, k = awkward_problem(seed, 20_000 if name == "trimmed_kmeans" else 6_000)
            estimator = robfw.estimator(name, k=k, **settings)
            ours = estimator.fit(x, seed).objective or 0.0
            with (
                mock.patch.object(kmeans_problem, "is_large", return_value=False),
                mock.patch.object(optimum, "solve_by_subsample", return_value=None),
            ):
                plain = estimator.fit(x, seed).objective or 0.0
            gain = math.log(plain / ours) if name == "trimmed_kmeans" else (ours - plain) / len(x)
            outcomes["better" if gain > 1e-4 else "worse" if gain < -1e-4 else "same"] += 1
        print(f"{name}: {dict(outcomes)}", flush=True)


def seconds(estimator: robfw.Estimator, x: robfw.Floats, threads: int) -> float:
    """The median of five seeds."""
    times = []
    for seed in range(5):
        with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", threads):
            started = time.perf_counter()
            estimator.fit(x, seed)
            times.append(time.perf_counter() - started)
    return float(np.median(times))


def megabytes(estimator: robfw.Estimator, x: robfw.Floats) -> float:
    """The peak of what one fit allocates, in NumPy and in the kernels."""
    tracemalloc.start()
    with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1):
        estimator.fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def growth() -> None:
    cores, samples = os.cpu_count() or 1, [clusters_with_noise(n) for n in (100_000, 1_000_000)]
    for name, settings in SETTINGS.items():
        estimator = robfw.estimator(name, k=5, **settings)
        estimator.prepare()
        times, peaks = [seconds(estimator, x, 1) for x in samples], [megabytes(estimator, x) for x in samples]
        print(
            f"{name}: {times[0]:.2f} s to {times[1]:.2f} s ({times[1] / times[0]:.1f} times), "
            f"{peaks[0]:.0f} MB to {peaks[1]:.0f} MB ({peaks[1] / peaks[0]:.1f} times); "
            f"{times[1] / seconds(estimator, samples[1], cores):.2f} times as fast on {cores} cores",
            flush=True,
        )


def choice() -> None:
    """The default BIC on skewed rows, on one thread. At 6,000 it is set against a search on all rows."""
    estimator = robfw.estimator("mixture")
    estimator.prepare()
    for shape, columns in ("lognormal", 2), ("exponential", 3), ("lognormal", 5):
        x, results = getattr(np.random.default_rng(columns), shape)(size=(200_000, columns)), []
        for n, in_stages in (20_000, True), (200_000, True), (6_000, True), (6_000, False):
            with (
                mock.patch.object(numba.config, "NUMBA_NUM_THREADS", 1),
                mock.patch.object(optimum, "needs_stages", return_value=in_stages),
            ):
                started = time.perf_counter()
                fit = estimator.fit(x[:n])
            results.append(f"{time.perf_counter() - started:.1f} s, k = {fit.k}, BIC {fit.extras['bic']:.0f}")
        print(
            "{} in {} columns: 20,000 rows {}; 200,000 {}; 6,000 {}, or {}".format(shape, columns, *results)
        )


if __name__ == "__main__":
    for part in quality, growth, choice:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
