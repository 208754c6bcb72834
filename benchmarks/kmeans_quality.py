"""How often the default trimmed k-means search reaches the best objective known, on hard problems.

The best known is the least of ten default runs and one run with 40 times the effort. The last lines
show how well a low `times_reached` foretells a miss.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

import robfw

Problem = tuple[robfw.Floats, int, float]  # x, k, alpha
PROBLEMS, SEEDS, MISS = 20, 10, 1e-9


def clusters(rng: np.random.Generator, n: int, k: int, columns: int, spread: float) -> robfw.Floats:
    return rng.normal(size=(n, columns)) + rng.normal(0, spread, (k, columns))[rng.integers(k, size=n)]


KINDS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "t(2), 10 to 60 rows, k = 4": lambda rng: (rng.standard_t(2, (rng.integers(10, 60), 2)), 4, 0.25),
    "one Normal, 200 x 2, k = 4": lambda rng: (rng.normal(size=(200, 2)), 4, 0.1),
    "one Normal, 200 x 20, k = 8": lambda rng: (rng.normal(size=(200, 20)), 8, 0.1),
    "overlapping, 2,000 x 2, k = 2": lambda rng: (clusters(rng, 2000, 2, 2, 1.5), 2, 0.2),
    "lognormal, 1,000 x 2, k = 8": lambda rng: (rng.lognormal(size=(1000, 2)), 8, 0.1),
    "4 values a column, 200 x 3, k = 6": lambda rng: (rng.integers(4, size=(200, 3)) / 10, 6, 0.1),
    "12 clusters, 600 x 2": lambda rng: (clusters(rng, 600, 12, 2, 12), 12, 0.05),
    "5 clusters, 300 x 10": lambda rng: (clusters(rng, 300, 5, 10, 1.2), 5, 0.1),
    "35 outliers near 1e100, k = 6": lambda rng: (
        np.vstack([clusters(rng, 300, 4, 3, 5), rng.normal(0, 1e100, (35, 3))]),
        6,
        0.1,
    ),
}


def main() -> None:
    missed: dict[float, list[bool]] = defaultdict(list)  # by the times reached
    for kind, make in KINDS.items():
        excess: list[float] = []
        for number in range(PROBLEMS):
            x, k, alpha = make(np.random.default_rng([2026, number]))
            estimator = robfw.estimator("trimmed_kmeans", k=k, alpha=alpha)
            fits = [estimator.fit(x, seed) for seed in range(SEEDS)]
            found = np.array([each.objective for each in fits])
            best = np.min([*found, estimator.replace(effort=40).fit(x, SEEDS).objective])
            excess.extend(found / best - 1)
            for fit, objective in zip(fits, found, strict=True):
                missed[fit.extras["times_reached"]].append(objective / best - 1 >= MISS)
        reached = sum(each < MISS for each in excess)
        print(f"{kind:34} {reached} of {len(excess)} runs, worst excess {max(excess):.2%}")
    for times, misses in sorted(missed.items()):
        print(f"reached {times:.0f} times: {sum(misses)} misses in {len(misses)} runs")


if __name__ == "__main__":
    main()
