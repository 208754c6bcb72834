"""How often the audit's verdict is right on made-up samples. An argument sets the seed."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from numpy.random import Generator

from robfw import Floats
from robfw_builtin.audit.clustering import Clustering
from robfw_builtin.audit.experiment import second_fit
from robfw_builtin.audit.findings import examine
from robfw_builtin.audit.measurements import from_frame
from robfw_builtin.audit.settings import Settings

KINDS = ("round", "correlated", "unequal")
_APART, _PLANTED = 7.0, 8.0  # in standard deviations


def normal_clusters(rng: Generator, kind: str, k: int) -> tuple[Floats, Floats, Floats]:
    """From 100 to 1,000 rows in 2 to 10 columns, with each cluster's centre and the root of its scatter."""
    n, p = round(100 * 10 ** rng.random()), int(rng.integers(2, 11))
    shares, roots = np.full(k, 1 / k), np.tile(np.eye(p), (k, 1, 1))
    if kind == "correlated":  # alike in all clusters, or each in directions of its own
        correlation = rng.uniform(0.5, 0.95)
        roots = roots @ np.linalg.cholesky(correlation + (1 - correlation) * np.eye(p)).T
        if rng.random() < 0.5:
            roots = roots * rng.choice([-1, 1], (k, 1, p))
    if kind == "unequal":
        shares, roots = 0.1 + (1 - 0.1 * k) * rng.dirichlet(np.ones(k)), roots * 5 ** rng.random((k, 1, 1))
    widths = np.linalg.norm(roots, 2, axis=(1, 2))
    centers = np.zeros((k, p))
    for j in range(1, k):
        step = rng.normal(size=p)
        while (
            np.linalg.norm(centers[:j] - centers[j], axis=1) < _APART * (widths[:j] + widths[j]) / 2
        ).any():
            centers[j] += step / 4
    labels = rng.choice(k, n, p=shares)
    return centers[labels] + np.einsum("np,npq->nq", rng.normal(size=(n, p)), roots[labels]), centers, roots


def planted(rng: Generator, centers: Floats, roots: Floats) -> Floats:
    """A row at a Mahalanobis distance of 8 from one cluster, and no nearer to another."""
    while True:
        j, direction = rng.integers(len(centers)), rng.normal(size=centers.shape[1])
        row: Floats = centers[j] + _PLANTED * direction / np.linalg.norm(direction) @ roots[j]
        offsets = np.linalg.solve(roots.mT, (row - centers)[:, :, None])
        if np.linalg.norm(offsets, axis=(1, 2)).min() > _PLANTED - 1e-9:
            return row


def recommend(x: Floats) -> Clustering:
    """As an audit with no options does, but without its other methods and its report."""
    settings = Settings(
        k=None, log=None, scale="within", alpha=None, searches=False, budget=None, seed=0, jobs=1
    )
    return examine(from_frame(pd.DataFrame(x), None, drop_missing=False), settings, second_fit).found


def main() -> None:
    rng = np.random.default_rng(int(sys.argv[1]) if len(sys.argv) > 1 else 2027)
    for kind in KINDS:
        counts = Counter[str]()
        for _ in range(100):
            x, centers, roots = normal_clusters(rng, kind, int(rng.integers(2, 5)))
            clean = recommend(x)
            extra = [planted(rng, centers, roots) for _ in range(rng.integers(1, 4))]
            cloud = recommend(normal_clusters(rng, kind, 1)[0])
            counts.update(
                {
                    "clean samples with an outlier": int(clean.is_outlier.any()),
                    "with the right k": int(clean.k == len(centers)),
                    "with another method": int(clean.method != "mixture"),
                    "planted rows": len(extra),
                    "found": int(recommend(np.vstack([x, *extra])).is_outlier[len(x) :].sum()),
                    "clouds called one": int(cloud.k == 1),
                    "clouds with an outlier": int(cloud.is_outlier.any()),
                }
            )
        print(f"{kind}, of 100:", ", ".join(f"{name} {count}" for name, count in counts.items()), flush=True)


if __name__ == "__main__":
    main()
