"""The data and settings that fits are timed on."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import robfw


class Case(NamedTuple):
    estimator: str
    settings: dict[str, Any]
    data: str
    peer: str
    target: float  # times as fast as the peer
    seeds: int = 10  # fewer where the peer takes half a minute


def clusters_with_noise(n: int, columns: int = 10, k: int = 5, noise: float = 0.05) -> robfw.Floats:
    """Unit Normal clusters at random places, in uniform noise."""
    means = np.random.default_rng(0).normal(0, 3, (k, columns)) if columns > 2 else [[0, 0], [6, 0], [3, 5]]
    rng, noisy = np.random.default_rng(1), round(noise * n)
    clean = robfw.data_source("normal", n=n - noisy, means=means).draw(rng)
    return robfw.contamination("uniform_noise", count=noisy).apply(clean, rng).x


def rows(name: str) -> robfw.Floats:
    if name == "geyser":
        path = Path(__file__).parent.parent / "experiments/data/faithful_lagged.csv"
        return np.loadtxt(path, delimiter=",", skiprows=1)
    rng = np.random.default_rng(0)
    if name == "M5":
        return robfw.data_source("m5").draw(rng).x
    if name == "quantiles":
        return robfw.data_source("normal_quantiles", means=[0, 5], sizes=25).draw(rng).add([10.0]).x
    kind, n, columns = name.split()
    if kind == "wide":
        return rng.normal(size=(int(n), int(columns))) + 3 * (np.arange(int(n)) % 2)[:, None]
    return clusters_with_noise(int(n), int(columns), noise=0.05 if kind == "noisy" else 0.0)


_TRIMMED = {"k": 5, "alpha": 0.1}
_MIXTURES = [("quantiles", 2), ("M5", 3), ("noisy 10000 10", 5), ("clean 10000 10", 5)]

CASES = [
    Case("trimmed_kmeans", {"k": 3, "alpha": 0.082}, "geyser", "tkmeans", 20),
    Case("trimmed_kmeans", {"k": 3, "alpha": 0.1}, "noisy 2000 2", "tkmeans", 20),
    Case("trimmed_kmeans", _TRIMMED, "noisy 10000 10", "tkmeans", 20),
    Case("trimmed_kmeans", _TRIMMED, "noisy 100000 10", "tkmeans", 50, seeds=3),
    Case("tclust", {"k": 3, "alpha": 0.082}, "geyser", "tclust", 10),
    Case("tclust", {"k": 3, "alpha": 0.1, "eigenvalue_ratio": 50}, "M5", "tclust", 10),
    Case("tclust", _TRIMMED, "noisy 10000 10", "tclust", 10),
    Case("tclust", {"k": 3}, "wide 100 50", "tclust", 3),
    Case("tclust", {"k": 3}, "wide 51 200", "tclust", 3, seeds=3),
    *(Case("mixture", {"k": k}, data, "Mclust", 1 if k == 2 else 5) for data, k in _MIXTURES),
    *(Case("mixture", {"k": k}, data, "GaussianMixture", 10 if k == 2 else 3) for data, k in _MIXTURES),
]
