"""The default mixture search against brute force, and its choice of k with the default floor."""

import time

import numpy as np

import robfw
from mixture_oracle import brute_force, random_case

CASES, SAMPLES, TOLERANCE = 240, 200, 1e-5


def against_brute_force() -> None:
    differences = []
    for seed in range(10_000, 10_000 + CASES):
        x, settings = random_case(seed)
        objective = robfw.estimator("mixture", **settings).fit(x, seed).objective
        assert objective is not None
        differences.append(objective - brute_force(x, settings))
    matched, beaten = (
        sum(each > -TOLERANCE for each in differences),
        sum(each > TOLERANCE for each in differences),
    )
    print(f"as good as brute force in {matched} of {CASES}, better in {beaten}; worst {min(differences):.3f}")


def on_one_normal() -> None:
    bic = robfw.estimator("mixture")
    for n in 50, 500:
        for p in 1, 2, 5:
            samples = (
                np.random.default_rng([2026, n, p, seed]).normal(size=(n, p)) for seed in range(SAMPLES)
            )
            print(f"{n} x {p}: k = 1 in {sum(bic.fit(x).k == 1 for x in samples) / SAMPLES:.1%}")


def hard_case() -> None:
    clusters = robfw.data_source("normal", n=900, means=[0, 20, 40]).draw(np.random.default_rng(0))
    started = time.perf_counter()
    fit = robfw.estimator("mixture", min_scale=0.025).fit(clusters.add(1e7 * np.arange(1, 101)).x)
    print(f"3 clusters and 100 outliers: k = {fit.k} in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    on_one_normal()
    hard_case()
    against_brute_force()
