"""The default fits on labelled sets, beside R's Mclust and tclust with their defaults.

Errors are shares misclassified, with noise as a class, and means over three samples of a made-up set.
Arguments, if any, choose "tuning" or "held-out".
"""

import subprocess
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import robfw
from labelled_sets import HELD_OUT, TUNING, Labelled, is_made_up
from peers import HERE, bridge_rscript
from robfw import Floats, Ints
from robfw_builtin.problems.partitions import best_agreement

SAMPLES, MARGIN = 3, 0.05
_LINE = "{:42} {:>6} {:>6} {:>6} {:>5} {:>7} {:>8} {:>7} {:>7}  {}"


class Outcome(NamedTuple):
    ours: float
    mclust: float
    tclust: float
    finds_k: float
    noise: float  # the true share
    trimmed: float  # by tclust with k and alpha chosen
    tuning_cost: float  # the default's time over that with its density given
    otrimle_cost: float


def error(truth: Ints, labels: Ints) -> float:
    return float(1 - (best_agreement(truth, labels) + np.sum((truth < 0) & (labels < 0))) / len(truth))


def peers_labels(x: Floats, k: int) -> list[Ints]:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(data := Path(folder) / "x.csv", x, delimiter=",", fmt="%.17g")
        command = [bridge_rscript(), str(HERE / "classify.R"), str(data), str(k)]
        lines = subprocess.check_output(command, text=True).splitlines()
    return [np.array(line.split(), np.int64) for line in lines]


def fit_and_cost(x: Floats, **settings: Any) -> tuple[robfw.Fit, float]:
    """A tuned fit, and its time over that of a fit that is given the density."""
    tuned, times = robfw.estimator("mixture", noise="improper", **settings), [time.process_time()]
    fit = tuned.fit(x)
    times.append(time.process_time())
    tuned.replace(noise_density=fit.extras["noise_density"]).fit(x)
    return fit, (times[1] - times[0]) / (time.process_time() - times[1])


def judge(x: Floats, truth: Ints) -> Outcome:
    k = int(truth.max()) + 1
    fit, cost = fit_and_cost(x, k=k)
    mclust, tclust = peers_labels(x, k)
    return Outcome(
        error(truth, fit.labels),
        error(truth, mclust),
        error(truth, tclust),
        robfw.estimator("mixture", noise="improper").fit(x).k == k,
        float(np.mean(truth < 0)),
        robfw.estimator("tclust", k="bic", alpha="auto").fit(x).extras["alpha"],
        cost,
        fit_and_cost(x, k=k, noise_density="otrimle", min_scale_ratio=20**-0.5)[1],
    )


def report(title: str, sets: dict[str, Callable[[np.random.Generator], Labelled]]) -> None:
    print(_LINE.format(title, "ours", "Mclust", "tclust", "k", "noise", "trimmed", "tuning", "otrimle", ""))
    means = {}
    for name, source in sets.items():
        seeds = range(SAMPLES if is_made_up(source) else 1)
        samples = (source(np.random.default_rng([zlib.crc32(name.encode()), seed])) for seed in seeds)
        means[name] = mean = Outcome(*np.mean([judge(*sample) for sample in samples], axis=0))
        cells = [f"{value:.{digits}f}" for value, digits in zip(mean, (3, 3, 3, 2, 2, 2, 1, 1), strict=True)]
        print(_LINE.format(name, *cells, "" if is_close(mean) else "WORSE"), flush=True)

    all_sets = Outcome(*np.mean(list(means.values()), axis=0))
    made_up = [means[name].finds_k for name, source in sets.items() if is_made_up(source)]
    print(f"mean error: ours {all_sets.ours:.3f}, Mclust {all_sets.mclust:.3f}, tclust {all_sets.tclust:.3f}")
    print(f"within {MARGIN} of the better peer: {sum(map(is_close, means.values()))} of {len(means)}")
    print(f"true k: {np.mean(made_up):.0%} of the samples of {len(made_up)} made-up sets")
    for field in "tuning_cost", "otrimle_cost":
        costs = [getattr(each, field) for each in means.values()]
        print(f"{field}: median {np.median(costs):.1f}, greatest {max(costs):.1f}")


def is_close(outcome: Outcome) -> bool:
    return outcome.ours <= min(outcome.mclust, outcome.tclust) + MARGIN


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    robfw.estimator("tclust", k="bic", alpha="auto").fit(np.arange(20.0))  # compiles, and imports SciPy
    for half, sets in ("tuning", TUNING), ("held-out", HELD_OUT):
        if half in (sys.argv[1:] or [half]):
            report(half, sets)
