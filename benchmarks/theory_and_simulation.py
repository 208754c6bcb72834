"""Whether the asymptotic covariances agree with simulation.

An entry agrees if it is within four standard errors plus 8% of the root of its two variances' product. The
worst entry is given as a share of that allowance, and the gaps also in standard errors alone: the worst,
and their root mean square, which is near 1 if chance explains them. `fixed` counts the parameters whose
variance is 0 in theory, and `most` is their greatest in simulation. Arguments pick the cases whose names
contain them.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np

import robfw

REPLICATES, FEWER_REPLICATES, SLOW_REPLICATES = 1500, 1000, 400

PAPER = robfw.data_source("normal", n=2000, means=[[-1.5, 0], [1.5, 0]])
COLUMN = robfw.data_source("normal", n=2000, means=[0, 4], weights=[0.4, 0.6])
CLEAN = robfw.contamination("none")
BOX = robfw.contamination("uniform_noise", low=-6, high=6, fraction=0.1, mode="replace")
SEGMENT = robfw.contamination("uniform_noise", low=-4, high=8, probability=0.1, mode="replace")

ESTIMATORS: dict[str, tuple[robfw.DataSource, robfw.Contamination, robfw.Estimator]] = {
    "trimmed, power 2": (PAPER, BOX, robfw.estimator("trimmed_kmeans", k=2, alpha=0.2)),
    "trimmed, power 1": (PAPER, BOX, robfw.estimator("trimmed_kmeans", k=2, alpha=0.2, power=1)),
    "k-means": (PAPER, BOX, robfw.estimator("kmeans", k=2)),
    "Normal mixture": (COLUMN, SEGMENT, robfw.estimator("mixture", k=2)),
    "t(3) mixture": (PAPER, BOX, robfw.estimator("mixture", k=2, family="t", df=3)),
    "Huber mixture": (COLUMN, SEGMENT, robfw.estimator("mixture", k=2, family="huber")),
    "improper noise": (
        COLUMN,
        SEGMENT,
        robfw.estimator("mixture", k=2, noise="improper", noise_density=0.06),
    ),
}

# A hard classification nears its limit slowly, so these have more rows.
_SHAPES = [[[1, 0], [0, 1]], [[3, 1], [1, 1]], [[0.5, 0], [0, 2]]]
TWO = robfw.data_source(
    "normal", n=10_000, means=[[0, 0], [5, 1]], covariances=_SHAPES[:2], weights=[0.4, 0.6]
)
THREE = TWO.replace(means=[[0, 0], [6, 0], [2, 6]], covariances=_SHAPES, weights=[0.3, 0.4, 0.3])
ROUND = TWO.replace(means=[[0, 0], [6, 0]], covariances=[[[0.25, 0], [0, 0.25]], [[2, 0], [0, 2]]])
HEAVY = robfw.data_source("student_t", n=10_000, means=[[0, 0], [6, 0]], df=3)
WIDE = robfw.contamination("uniform_noise", low=-8, high=10, fraction=0.05, mode="replace")
FEWER = TWO.replace(n=4000)


def tclust(k: int, **settings: Any) -> robfw.Estimator:
    return robfw.estimator("tclust", **{"k": k, "alpha": 0.1, "effort": 0.1} | settings)


def mixture(**settings: Any) -> robfw.Estimator:
    return robfw.estimator("mixture", k=2, effort=0.1, **settings)


CONSTRAINED: dict[str, tuple[robfw.DataSource, robfw.Contamination, robfw.Estimator]] = {
    "tclust 2, free": (TWO, CLEAN, tclust(2)),
    "tclust 2, binding": (TWO, WIDE, tclust(2, eigenvalue_ratio=3)),
    "tclust 2, tied eigenvalues": (ROUND, CLEAN, tclust(2, eigenvalue_ratio=3)),
    "tclust 3, free": (THREE, WIDE, tclust(3)),
    "tclust 3, binding": (THREE, WIDE, tclust(3, eigenvalue_ratio=2)),
    "tclust 3, determinant": (THREE, CLEAN, tclust(3, eigenvalue_ratio=1.1, restriction="determinant")),
    "family: binding ratio": (FEWER, CLEAN, mixture(min_scale_ratio=0.6)),
    "family: floor and ceiling": (FEWER, CLEAN, mixture(min_scale=0.85, max_scale_factor=1.8)),
    **{
        f"family: {each}": (FEWER, CLEAN, mixture(covariance=each))
        for each in ("tied", "diagonal", "tied_diagonal", "spherical")
    },
    "family: estimated df": (HEAVY.replace(n=6000), CLEAN, mixture(family="t", df="auto")),
    "family: one contaminated": (
        robfw.data_source("normal", n=4000, means=[[0, 0]]),
        robfw.contamination("heavy_tails", at=0, scale=3, df=100, probability=0.15, mode="replace"),
        mixture(family="contaminated").replace(k=1),
    ),
}
SLOW: dict[str, tuple[robfw.DataSource, robfw.Contamination, robfw.Estimator]] = {
    "family: contaminated": (
        HEAVY.replace(means=[[0, 0], [9, 0]], df=6),
        CLEAN,
        mixture(family="contaminated"),
    ),
    "family: binding noise cap": (
        FEWER,
        WIDE,
        mixture(noise="improper", noise_density=0.003, max_noise=0.042),
    ),
}


class Agreement(NamedTuple):
    """Over the entries. Gaps and errors are relative to the root of the two variances' product."""

    entries: int
    worst_share: float
    worst_gap: float
    worst_error: float
    worst_mean: float  # a mean's distance from the estimand, in standard deviations of one estimate
    worst_z: float
    typical_z: float
    fixed: list[float]


def compare(combination: robfw.Combination, replicates: int) -> Agreement:
    asymptotic: Any = robfw.measure("asymptotic_variance")
    monte_carlo: Any = robfw.measure("monte_carlo_variance")
    theory = asymptotic.evaluate(combination)
    found = monte_carlo.combine([monte_carlo.collect(combination.trial(each)) for each in range(replicates)])
    rows, means, fixed = [], [], []
    for pair in (name.removeprefix("asymptotic") for name in theory if name.startswith("asymptotic[")):
        one, other = pair[1:-1].split("; ")
        scale = np.sqrt(theory[f"asymptotic[{one}; {one}]"] * theory[f"asymptotic[{other}; {other}]"])
        if not scale:
            fixed += [found[f"monte_carlo{pair}"]] * (one == other)
            continue
        gap = abs(found[f"monte_carlo{pair}"] - theory[f"asymptotic{pair}"]) / scale
        error = found[f"monte_carlo_se{pair}"] / scale
        rows.append([gap / (4 * error + 0.08), gap, error, gap / error])
        if one == other:
            shift = found[f"monte_carlo_mean[{one}]"] - theory[f"estimand[{one}]"]
            means.append(abs(shift) * np.sqrt(found["fitted_rows"] / scale))
    share, gap, error, z = np.max(rows, axis=0)
    typical = np.sqrt(np.square(rows).mean(axis=0)[-1])
    return Agreement(len(rows), share, gap, error, max(means), z, typical, fixed)


def main() -> None:
    cases = [
        (f"{label}, {kind}", (data, scheme, estimator), REPLICATES)
        for label, (data, noise, estimator) in ESTIMATORS.items()
        for kind, scheme in (("clean", CLEAN), ("noise", noise))
    ] + [(name, factors, FEWER_REPLICATES) for name, factors in CONSTRAINED.items()]
    cases += [(name, factors, SLOW_REPLICATES) for name, factors in SLOW.items()]
    print(f"{'':26} entries allowance worst gap worst s.e. worst mean worst z  rms z fixed   most seconds")
    for name, (data, scheme, estimator), replicates in cases:
        if not any(word in name for word in sys.argv[1:] or [""]):
            continue
        started = time.process_time()
        try:
            found = compare(
                robfw.Combination(data=data, contamination=scheme, estimator=estimator), replicates
            )
        except robfw.NotApplicable as reason:
            print(f"{name:26} {reason}")
            continue
        print(
            f"{name:26} {found.entries:7} {found.worst_share:9.2f} {found.worst_gap:9.1%} "
            f"{found.worst_error:10.1%} {found.worst_mean:10.2f} {found.worst_z:7.1f} {found.typical_z:6.2f} "
            f"{len(found.fixed):5} {max(found.fixed, default=0):6.0e} {time.process_time() - started:7.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
