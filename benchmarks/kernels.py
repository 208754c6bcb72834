"""The compiled code: its vector instructions, its speed against the core's limits, and its compile time."""

import os
import re
import subprocess
import sys
import tempfile
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

import robfw
from robfw_builtin.estimators.model_based.em import expectation, maximisation
from robfw_builtin.estimators.model_based.em.constraints import constrain
from robfw_builtin.estimators.model_based.families import Family
from robfw_builtin.estimators.model_based.frame import Frame
from robfw_builtin.estimators.model_based.search import groups
from robfw_builtin.estimators.trimmed_kmeans.fit import assignment, means
from robfw_builtin.numerics.lanes import WIDTH, filled, load, summed

COLUMNS, K = 10, 5
COMPILE_ALL = """
import time, robfw
for name, settings in [("kmeans", {}), ("mixture", {}), ("tclust", {}), ("trimmed_kmeans", {"power": 1}),
        ("trimmed_kmeans", {"solver": "annealing"}), ("trimmed_kmeans", {"solver": "annealing", "power": 1})]:
    started = time.perf_counter()
    robfw.estimator(name, k=2, **settings).prepare()
    print(f"  {name} {settings or ''}: {time.perf_counter() - started:.1f} s")
"""

compiled: Callable[[Any], Any] = numba.njit(fastmath={"contract"})


@compiled
def arithmetic(steps: int, factor: float) -> Any:
    """Three independent chains, each of a subtraction and a fused product, that never leave the registers."""
    one, two, three = filled(1.0), filled(2.0), filled(3.0)
    first, second, third = filled(4.0), filled(5.0), filled(6.0)
    for _ in range(steps):
        one, two, three = one * factor + 0.5, two * factor + 0.5, three * factor + 0.5
        first, second, third = first - factor, second - factor, third - factor
    return summed(one + two + three + first + second + third)


@compiled
def read(columns: robfw.Floats, passes: int) -> Any:
    total = filled(0.0)
    for _ in range(passes):
        for first in range(0, columns.size, WIDTH):
            total += load(columns, first, columns.size - first)
    return summed(total)


@compiled
def find_nearest(columns: robfw.Floats, centers: robfw.Floats, passes: int) -> None:
    work = assignment.make_workspace(columns, len(centers), 1)
    for _ in range(passes):
        assignment.nearest(work, centers)
    means.move_to_means(work, centers.copy())


@compiled
def em_step(problem: Any, model: robfw.Floats) -> None:
    work = expectation.make_workspace(problem, K)
    constrain(problem, model, np.empty((COLUMNS + 2, COLUMNS + 2)), np.empty((0, 0, 0)), True)
    expectation.expect(problem, model, work)
    maximisation.maximise(problem, model, work)


def best_seconds(function: Any, *arguments: Any) -> float:
    function(*arguments)
    return min(timeit.repeat(partial(function, *arguments), number=1, repeat=7))


def limits() -> None:
    peak = 3 * WIDTH * 10**6 / best_seconds(arithmetic, 10**6, 0.5)
    print(f"the core's arithmetic: {peak / 1e9:.0f} billion subtractions with fused products a second")
    rng = np.random.default_rng(0)
    for n in 2_000, 10_000, 100_000, 1_000_000:
        columns, passes = rng.normal(size=(COLUMNS, n)), max(50, 10**7 // n)
        seconds = best_seconds(find_nearest, columns, rng.normal(size=(K, COLUMNS)), passes) / passes
        reading = best_seconds(read, columns, passes) / passes
        print(
            f"  nearest of {K} centres, {n:,} x {COLUMNS}: {1e6 * seconds:,.0f} us, "
            f"{n * K * COLUMNS / seconds / peak:.0%} of that, "
            f"and {reading / seconds:.0%} of the speed of only reading"
        )


def instructions() -> None:
    rng = np.random.default_rng(0)
    problem = Frame(rng.normal(size=(99, COLUMNS)), Family("normal", 0.0, COLUMNS), np.ones(COLUMNS)).problem
    em_step(problem, groups.random_partitions(problem.columns, K, 1, rng)[0])
    loops: list[Any] = [
        assignment.nearest,
        means.move_to_means,
        expectation.distances,
        expectation.normalise,
        maximisation.moments,
    ]
    for loop in loops:
        code = loop.inspect_asm(loop.signatures[0])
        counts = Counter(re.findall(r"\bvfn?madd\d+pd\b.*%([xyz]mm)", code))
        print(f"  {loop.__name__}: fused vector products by register, on x86: {dict(counts)}")


def compiling() -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        seconds = timeit.timeit(
            partial(subprocess.run, [sys.executable, "-c", COMPILE_ALL], env=environment), number=1
        )
    print(f"compiling everything from a cold cache: {seconds:.0f} s")


if __name__ == "__main__":
    limits()
    instructions()
    compiling()
