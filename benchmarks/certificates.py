"""The gaps that `certify` leaves, and whether its bound ever exceeds the enumerated optimum.

The certifier's constants were chosen on other problems than these.
"""

import itertools
import time
from typing import Any
from unittest import mock

import numpy as np
from sklearn.datasets import load_iris, load_wine

import robfw
from labelled_sets import Design
from peers import HERE
from robfw import Floats
from robfw_builtin.estimators.penalties import power_penalty
from robfw_builtin.estimators.trimmed_kmeans.fit.multistart import Sample
from robfw_builtin.estimators.trimmed_kmeans.fit.problem import Problem
from robfw_builtin.estimators.trimmed_kmeans.proofs.certificate import certify
from robfw_builtin.estimators.trimmed_kmeans.proofs.optima import prove

VARIED, OTHER_PENALTIES, TINY = 100, 10, 500
SHAPES: list[dict[str, Any]] = [
    {},
    {"df": 2.5},
    {"skew": 0.8},
    {"elongation": 5},
    {"correlation": 0.8},
    {"step": 1.0},
    {"noise": (0.15, lambda rng, x, count: rng.uniform(x.min(0) - 3, x.max(0) + 3, (count, x.shape[1])))},
]


def varied_problem(seed: int) -> tuple[Floats, int, float]:
    """Up to 500 x 4, from no clusters to far apart. In a third of them k is not the number of groups."""
    rng = np.random.default_rng([1516, seed])
    n, columns, groups = int(rng.integers(30, 501)), int(rng.integers(2, 5)), int(rng.integers(1, 7))
    centers = rng.normal(0, rng.uniform(1, 6), (groups, columns)).tolist()
    shares = rng.dirichlet(np.full(groups, 3)).tolist()
    x, _ = Design(n, columns, centers, shares=shares, **SHAPES[seed % len(SHAPES)])(rng)
    return x, groups if seed % 3 else int(rng.integers(2, 9)), float(rng.choice([0, 0.05, 0.1, 0.2, 0.3]))


def tiny_problem(seed: int) -> tuple[Floats, int, int]:
    """Rows, k and the rows to keep: plain, tied, shifted, tiny, or with gross outliers."""
    rng = np.random.default_rng([151, seed])
    x = rng.normal(size=(rng.integers(5, 9), rng.integers(2, 5)))
    outliers = np.where(np.arange(len(x))[:, None] < 2, 1e100, 1.0)
    x = [x, (1.5 * x).round(), x + 1e9, x * 1e-9, x * outliers, np.where(outliers > 1, 1e100, x)][seed % 6]
    k = min(int(rng.integers(1, 4)), len(np.unique(x, axis=0)))
    return x, k, int(rng.integers(k + 1, len(x) + 1))


def enumerated_total(x: Floats, k: int, kept: int) -> float:
    """Over every labelling, with k for a trimmed row."""
    labels = np.array(list(itertools.product(range(k + 1), repeat=len(x))))
    members = (labels[np.sum(labels < k, axis=1) == kept, None] == np.arange(k)[:, None]).astype(float)
    pairs = (members @ np.square(x[:, None] - x).sum(axis=2) * members).sum(axis=2)
    return float((pairs / (2 * members.sum(axis=2).clip(min=1))).sum(axis=1).min())


def from_a_bad_fit(x: Floats, k: int, kept: int) -> tuple[robfw.Fit, float]:
    """The certified fit from centres on the first row, and the bound on the total if they may not move."""
    rng, square, centers = np.random.default_rng(0), power_penalty(2.0), np.repeat(x[:1], k, axis=0)
    objective = np.sort(np.square(x - x[0]).sum(axis=1))[:kept].mean()
    bad = robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=centers, objective=objective)
    with mock.patch.object(Sample, "descend", return_value=mock.Mock(centers=centers)):
        _, root = certify(Sample(x.T.copy(), k, kept, square, 0), centers, 0.01, np.inf, rng)
    return prove(Problem(x, k, kept, square), bad, 1.0, rng)[0], root**2


def _certified(x: Floats, k: int, alpha: float, **settings: Any) -> tuple[float, float, bool]:
    """The gap, the seconds, and whether the search was beaten."""
    estimator = robfw.estimator("trimmed_kmeans", k=k, alpha=alpha, certify=True, **settings)
    estimator.prepare()
    start, fit = time.process_time(), estimator.fit(x)
    seconds, searched = time.process_time() - start, estimator.replace(certify=False).fit(x)
    return fit.extras["gap"], seconds, fit.objective != searched.objective


def _summarise(name: str, problems: int, **settings: Any) -> None:
    gaps, seconds, beaten = np.array([_certified(*varied_problem(s), **settings) for s in range(problems)]).T
    print(
        f"{problems} varied problems, {name}: {np.sum(gaps < 1e-6)} below 1e-6, {np.sum(gaps < 1e-3)} below "
        f"1e-3, worst {gaps.max():.1e}; median {np.median(seconds):.2f} s, most {seconds.max():.1f} s; "
        f"{beaten.sum():.0f} better than the search",
        flush=True,
    )


def main() -> None:
    notes = np.loadtxt("experiments/data/banknotes.csv", delimiter=",", skiprows=1, usecols=range(6))
    wine = load_wine().data
    for name, x, k, alpha in [
        (
            "lagged geyser",
            np.loadtxt(HERE.parent / "experiments/data/faithful_lagged.csv", delimiter=",", skiprows=1),
            3,
            0.082,
        ),
        ("iris", load_iris().data, 3, 0.1),
        ("banknotes", notes, 2, 0.1),
        ("M5", robfw.data_source("m5").draw(np.random.default_rng(0)).x, 3, 0.1),
        ("wine, standardised", wine / wine.std(axis=0), 3, 0.1),
    ]:
        gap, seconds, _ = _certified(x, k, alpha)
        print(f"{name}, {x.shape}, k = {k}, alpha = {alpha}: gap {gap:.1e} in {seconds:.2f} s", flush=True)

    above = missed = 0
    for seed in range(TINY):
        x, k, kept = tiny_problem(seed)
        optimum, (fit, stubborn) = enumerated_total(x, k, kept), from_a_bad_fit(x, k, kept)
        above += max(fit.extras["lower_bound"] * kept, stubborn) > optimum
        missed += (fit.objective or 0) * kept > optimum * (1 + 1e-6)
    print(
        f"{TINY} tiny samples from a bad fit: {above} bounds above the optimum, {missed} optima not reached"
    )

    _summarise("the square", VARIED)
    _summarise("power 1", OTHER_PENALTIES, power=1)
    _summarise("Huber", OTHER_PENALTIES, penalty="huber")
    _summarise("t", OTHER_PENALTIES, penalty="student_t")


if __name__ == "__main__":
    main()
