"""Univariate mixtures by brute force: thousands of plain EM runs, sharing no code with the product."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from robfw import Floats

Settings = dict[str, Any]

CORNER = 1.345
HUBER_MASS = np.sqrt(2 * np.pi) * (2 * stats.norm.cdf(CORNER) - 1) + 2 * np.exp(-(CORNER**2) / 2) / CORNER


class Case(NamedTuple):
    x: Floats
    settings: Settings


def random_case(seed: int) -> Case:
    """Up to four components, on data with gaps, ties, inliers or outliers. Seeds cycle through the models."""
    rng = np.random.default_rng([2004, seed])
    clusters, n = rng.integers(1, 5), rng.integers(20, 90)
    members = rng.choice(clusters, n, p=rng.dirichlet(np.full(clusters, 3)))
    means = np.cumsum(rng.choice([2.5, 5, 5, 40], clusters))
    x = means[members] + rng.normal(size=n) * rng.uniform(0.4, 1.6, clusters)[members]
    for flaw in rng.choice(["none", "rounding", "mass", "inliers", "near", "gross", "spread"], 2):
        count, far = rng.integers(1, 6), 10.0 ** rng.choice([2, 3, 7, 20, 100])
        extra = {
            "mass": np.full(count + 1, rng.choice(x)),
            "inliers": np.linspace(means[0] + 1, means[0] + 4, 2 * count),
            "near": rng.normal(means.mean(), 15, count),
            "gross": np.full(count, far),
            "spread": far * rng.uniform(-1, 1, count),
        }
        x = x.round(rng.integers(2)) if flaw == "rounding" else np.append(x, extra.get(flaw, []))
    families: list[Settings] = [
        {"family": "normal"},
        {"family": "t", "df": 1},
        {"family": "t", "df": 3},
        {"family": "huber"},
    ]
    noises: list[Settings] = [
        {"noise": "none"},
        {"noise": "range"},
        {"noise": "improper", "noise_density": 0.0117},
    ]
    k = min(int(rng.integers(1, 5)), len(set(x)))
    return Case(
        x,
        {"k": k, "min_scale": float(rng.choice([0.025, 0.025, 0.2]))} | families[seed % 4] | noises[seed % 3],
    )


def standard(z: Floats, settings: Settings) -> tuple[Floats, Floats | float]:
    """The standard log density, and the weight that iterative reweighting gives each residual."""
    if settings.get("family") == "t":
        df = settings["df"]
        return stats.t.logpdf(0, df) - (df + 1) / 2 * np.log1p(z * z / df), (df + 1) / (df + z * z)
    if settings.get("family") == "huber":
        size = np.abs(z)
        rho = np.where(size <= CORNER, z * z / 2, CORNER * size - CORNER**2 / 2)
        return -rho - np.log(HUBER_MASS), CORNER / np.maximum(size, CORNER)
    return -z * z / 2 - np.log(2 * np.pi) / 2, 1.0


def noise_density(x: Floats, settings: Settings) -> float:
    densities = {"none": 0.0, "range": 1 / np.ptp(x), "improper": settings.get("noise_density")}
    return float(densities[settings.get("noise", "none")] or 0)


def log_likelihood(
    x: Floats, settings: Settings, weights: Floats, means: Floats, scales: Floats, noise_weight: float
) -> float:
    terms = standard((x[:, None] - means) / scales, settings)[0] - np.log(scales)
    terms = np.column_stack([terms, np.zeros(len(x))])
    return float(logsumexp(terms, b=[*weights, noise_weight * noise_density(x, settings)], axis=1).sum())


def brute_force(x: Floats, settings: Settings, starts: int = 3000) -> float:
    """The greatest log-likelihood found."""
    rng, x = np.random.default_rng(0), np.sort(x)
    n, k, floor, density = len(x), settings["k"], settings["min_scale"], noise_density(x, settings)
    # Each component starts on a run of the sorted data. Half the starts cut the data into k runs.
    size = np.exp(rng.uniform(0, np.log(n + 1), (starts, k))).astype(int)
    first = np.clip(rng.integers(-size // 2 - 1, n), 0, n - size)
    cuts = np.sort(rng.integers(n, size=(starts // 2, k)), axis=1)
    cuts[:, 0] = 0
    first[::2], size[::2] = cuts, np.maximum(np.diff(cuts, append=n), 1)
    means, scales = x[first + size // 2], np.maximum((x[first + size - 1] - x[first]) / 3, floor)
    weights = np.column_stack([size, n * rng.uniform(0.01, 0.6, starts) * (density > 0)])
    weights /= weights.sum(axis=1, keepdims=True)

    with np.errstate(all="ignore"):
        for steps, survivors in (25, starts // 10), (150, 20), (2500, 1):
            for _ in range(steps):
                logs, damping = standard((x - means[..., None]) / scales[..., None], settings)
                logs = logs + np.log(weights[:, :k] / scales)[..., None]
                noise = np.broadcast_to(np.log(weights[:, k:] * density)[..., None], (len(logs), 1, n))
                logs = np.concatenate([logs, noise], axis=1)
                top = logs.max(axis=1, keepdims=True)
                shares = np.exp(logs - top)
                totals = shares.sum(axis=1, keepdims=True)
                values = np.nan_to_num((top + np.log(totals)).sum(axis=(1, 2)), nan=-np.inf)
                shares /= totals
                pull = shares[:, :k] * damping
                anchors = x[pull.argmax(axis=2)]
                means = anchors + (pull * (x - anchors[..., None])).sum(axis=2) / pull.sum(axis=2)
                variances = (pull * (x - means[..., None]) ** 2).sum(axis=2) / shares[:, :k].sum(axis=2)
                scales, weights = np.maximum(np.sqrt(variances), floor), shares.mean(axis=2)
            order = np.argsort(-values)
            _, distinct = np.unique(-values[order].round(3), return_index=True)
            best = order[distinct[:survivors]]
            means, scales, weights = means[best], scales[best], weights[best]
    return float(values.max())
