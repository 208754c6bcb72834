"""robfw's fits against R's: the same data, default settings, one core each, in one run."""

import statistics
import time
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Table

import robfw
from peers import HERE, Timing, time_in_r

SEEDS = 20


class Case(NamedTuple):
    data: str
    x: robfw.Floats
    k: int
    estimator: robfw.Estimator
    peer: str
    maximises: bool = False


def cases() -> list[Case]:
    geyser = np.loadtxt(HERE.parent / "experiments/data/faithful_lagged.csv", delimiter=",", skiprows=1)
    rng = np.random.default_rng(0)
    clusters = robfw.data_source("normal", n=1900, means=[[0, 0], [6, 0], [3, 5]]).draw(rng)
    noisy = robfw.contamination("uniform_noise", count=100).apply(clusters, rng).x
    m5 = robfw.data_source("m5").draw(rng).x
    standard = robfw.data_source("normal_quantiles", means=[0, 5], sizes=25).draw(rng).add([10.0]).x
    return [
        Case("geyser", geyser, 3, robfw.estimator("trimmed_kmeans", k=3, alpha=0.082), "tkmeans"),
        Case("clusters, noise", noisy, 3, robfw.estimator("trimmed_kmeans", k=3, alpha=0.1), "tkmeans"),
        Case("geyser", geyser, 3, robfw.estimator("tclust", k=3, alpha=0.082), "tclust", True),
        Case("M5", m5, 3, robfw.estimator("tclust", k=3, alpha=0.1, eigenvalue_ratio=50), "tclust", True),
        Case("two clusters, outlier", standard, 2, robfw.estimator("mixture", k=2), "Mclust", True),
        Case("M5", m5, 3, robfw.estimator("mixture", k=3), "Mclust", True),
    ]


def time_ours(case: Case) -> list[Timing]:
    case.estimator.fit(case.x)
    timings = []
    for seed in range(SEEDS):
        started = time.perf_counter()
        fit = case.estimator.fit(case.x, seed)
        seconds = time.perf_counter() - started
        assert fit.objective is not None
        timings.append(Timing(seconds, fit.objective, int(np.count_nonzero(fit.labels >= 0))))
    return timings


def main() -> None:
    table = Table(
        "ours", "peer", "data", "shape", "our ms", "peer's ms", "ratio", "our worst", "peer's best", "as good"
    )
    for case in cases():
        ours = time_ours(case)
        theirs = time_in_r(
            case.peer, case.x, case.k, ours[0].kept, SEEDS, getattr(case.estimator, "eigenvalue_ratio", 0)
        )
        if {each.kept for each in ours + theirs} != {ours[0].kept}:
            raise RuntimeError(f"{case.peer} kept another number of rows on {case.data}")
        sign = -1 if case.maximises else 1
        worst, best = (
            max(sign * each.objective for each in ours),
            min(sign * each.objective for each in theirs),
        )
        our_time, their_time = (statistics.median(each.seconds for each in side) for side in (ours, theirs))
        table.add_row(
            case.estimator.name,
            case.peer,
            case.data,
            "{} x {}".format(*case.x.shape),
            f"{our_time * 1e3:.2f}",
            f"{their_time * 1e3:.2f}",
            f"{their_time / our_time:.1f}",
            f"{sign * worst:.9g}",
            f"{sign * best:.9g}",
            "yes" if worst <= best + 1e-10 * abs(best) else "NO",
        )
    Console(width=160).print(table)


if __name__ == "__main__":
    main()
