"""Skewed data with k = 8, where local optima abound: how many of ten default runs reach the best known.

The best known is the least of all runs, ours and tkmeans', and of two of ours with 30 times the effort.
"""

import numpy as np

import robfw
from peers import time_in_r

SEEDS, PROBLEMS, SETTINGS = 10, 3, {"k": 8, "alpha": 0.1}
SHAPES = [("lognormal", 1000, 2), ("exponential", 2000, 2), ("lognormal", 1000, 3), ("exponential", 1000, 5)]


def main() -> None:
    estimator = robfw.estimator("trimmed_kmeans", **SETTINGS)
    for law, n, p in SHAPES:
        ours, theirs = [], []
        for problem in range(PROBLEMS):
            x = getattr(np.random.default_rng([2027, n, p, problem]), law)(size=(n, p))
            found = np.array([estimator.fit(x, seed).objective for seed in range(SEEDS)])
            thorough = [estimator.replace(effort=30).fit(x, SEEDS + seed).objective for seed in range(2)]
            peer = np.array(time_in_r("tkmeans", x, SEEDS, SETTINGS, n * 9 // 10).objectives)
            bar = np.min([*found, *thorough, *peer]) * (1 + 1e-9)
            ours.append(int(np.sum(found <= bar)))
            theirs.append(int(np.sum(peer <= bar)))
        print(f"{law}, {n} x {p}: ours {ours}, tkmeans {theirs}", flush=True)


if __name__ == "__main__":
    main()
