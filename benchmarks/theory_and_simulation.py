"""Whether the asymptotic covariances agree with simulation at n = 2,000, clean and under diffuse noise.

An entry agrees if it is within four standard errors plus 8% of the root of its two variances' product. The
worst entry is given as a share of that allowance. An argument picks the cases whose names contain it.
"""

import sys
import time
from typing import Any, NamedTuple

import numpy as np

import robfw

REPLICATES = 1500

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


class Agreement(NamedTuple):
    """Over the entries. Gaps and errors are relative to the root of the two variances' product."""

    entries: int
    worst_share: float
    worst_gap: float
    worst_error: float
    worst_mean: float  # a mean's distance from the estimand, in standard deviations of one estimate


def compare(combination: robfw.Combination, replicates: int) -> Agreement:
    asymptotic: Any = robfw.measure("asymptotic_variance")
    monte_carlo: Any = robfw.measure("monte_carlo_variance")
    theory = asymptotic.evaluate(combination)
    found = monte_carlo.combine([monte_carlo.collect(combination.trial(each)) for each in range(replicates)])
    rows, means = [], []
    for pair in (name.removeprefix("asymptotic") for name in theory if name.startswith("asymptotic[")):
        one, other = pair[1:-1].split("; ")
        scale = np.sqrt(theory[f"asymptotic[{one}; {one}]"] * theory[f"asymptotic[{other}; {other}]"])
        gap = abs(found[f"monte_carlo{pair}"] - theory[f"asymptotic{pair}"]) / scale
        error = found[f"monte_carlo_se{pair}"] / scale
        rows.append([gap / (4 * error + 0.08), gap, error])
        if one == other:
            shift = found[f"monte_carlo_mean[{one}]"] - theory[f"estimand[{one}]"]
            means.append(abs(shift) * np.sqrt(found["fitted_rows"] / scale))
    share, gap, error = np.max(rows, axis=0)
    return Agreement(len(rows), share, gap, error, max(means))


def main() -> None:
    print(f"{'':26} entries  of allowance  worst gap  worst s.e.  worst mean  seconds")
    for label, (data, noise, estimator) in ESTIMATORS.items():
        for name, scheme in (f"{label}, clean", CLEAN), (f"{label}, noise", noise):
            if "".join(sys.argv[1:]) not in name:
                continue
            started = time.process_time()
            try:
                found = compare(
                    robfw.Combination(data=data, contamination=scheme, estimator=estimator), REPLICATES
                )
            except robfw.NotApplicable as reason:
                print(f"{name:26} {reason}")
                continue
            print(
                f"{name:26} {found.entries:7} {found.worst_share:13.2f} {found.worst_gap:10.1%} "
                f"{found.worst_error:11.1%} {found.worst_mean:11.2f} {time.process_time() - started:8.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
