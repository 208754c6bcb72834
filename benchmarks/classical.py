"""MCD, LTS and MM against robustbase's covMcd, ltsReg and lmrob: the raw objective, and CPU time on one core.

    python benchmarks/classical.py [speed] [real] [clustered] [captured]

An objective is compared by its logarithm, so a gap of -0.01 means that ours is lower by a hundredth.
"""

import io
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

import robfw
from labelled_sets import R_PACKAGES
from peers import HERE, ONE_CORE, rscript

METHODS = ("mcd", "lts", "mm_regression")
_TIE = 1e-8

Case: TypeAlias = tuple[str, robfw.Floats, int]  # a name, the rows and the number of seeds

# Those of robustbase whose numeric columns have no exact fit. The last one is the response.
_REAL = (
    "hbk starsCYG wood aircraft airmay alcohol ambientNOxCH Animals2 bushfire cloud coleman condroz delivery "
    "education heart kootenay lactic milk NOxEmissions pension phosphor pilot pulpfiber radarImage salinity "
    "telef toxicity wagnerGrowth"
)


def linear_rows(n: int, p: int, rng: np.random.Generator) -> robfw.Floats:
    x = rng.standard_normal((n, p))
    x[:, -1] += x[:, :-1].sum(axis=1)
    return x


def with_cluster(
    x: robfw.Floats, share: float, leverage: float, spread: float, rng: np.random.Generator
) -> robfw.Floats:
    """Some rows become a cluster far out in the first carrier, and below the hyperplane."""
    bad = rng.choice(len(x), round(share * len(x)), replace=False)
    x[bad] = spread * rng.standard_normal((len(bad), x.shape[1]))
    x[bad, 0] += leverage
    x[bad, -1] -= 3 * leverage
    return x


def speed_cases(seed: int = 104) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    for n, p, seeds in (1000, 5, 21), (100_000, 10, 3):
        yield f"{n} x {p}, clean", linear_rows(n, p, rng), seeds
        yield f"{n} x {p}, 20% in a cluster", with_cluster(linear_rows(n, p, rng), 0.2, 10, 1, rng), seeds
        yield f"{n} x {p}, 30% at 1e4", with_cluster(linear_rows(n, p, rng), 0.3, 1e4, 1, rng), seeds


def clustered_cases(seed: int = 202) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    for n, p in (100, 4), (400, 8), (2000, 12), (20_000, 6):
        for share, leverage, spread in (0.35, 8, 0.1), (0.4, 20, 1), (0.47, 100, 0.5):
            x = with_cluster(linear_rows(n, p, rng), share, leverage, spread, rng)
            yield f"{n} x {p}, {share:.0%} at {leverage}", x, 3


def real_cases() -> Iterator[Case]:
    for name in _REAL.split():
        code = f"write.table(na.omit(Filter(is.numeric, robustbase::{name})), row.names = F, col.names = F)"
        text = subprocess.check_output([_rscript(), "-e", code], text=True)
        yield name, np.loadtxt(io.StringIO(text)), 5


def in_r(method: str, x: robfw.Floats, seeds: int) -> robfw.Floats:
    """For each seed that gives a fit: seconds, rows kept, the objective's log, and any coefficients."""
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(data := f"{folder}/x")
        command = [_rscript(), str(HERE / "robustbase.R"), method, data, str(x.shape[1]), str(seeds)]
        text = subprocess.check_output(command, env=os.environ | ONE_CORE, text=True)
    found = np.array([line.split() for line in text.splitlines()], dtype=np.float64)
    if len(found) and method != "mcd":
        with np.errstate(divide="ignore"):
            found[:, 2] = np.log(found[:, 2])
    return found


def in_robfw(method: str, x: robfw.Floats, seeds: int) -> robfw.Floats:
    estimator, found = robfw.estimator(method), []
    estimator.fit(x)
    for seed in range(seeds):
        started = time.process_time()
        fit = estimator.fit(x, seed)
        seconds = time.process_time() - started
        assert fit.objective is not None
        row = [seconds, fit.extras.get("kept", 0), fit.objective]
        if method != "mcd":
            row[2] = math.log(fit.objective) if fit.objective else -math.inf
        if method == "mm_regression":
            row += [float(fit.parameters["intercept"]), *fit.parameters["slope"]]
        found.append(row)
    return np.array(found)


def compare(cases: Iterator[Case]) -> None:
    print("| data | method | robfw, ms | R, ms | ratio | median gap | better, tied, worse | MM's gap |")
    print("|---|---|---|---|---|---|---|---|")
    for name, x, seeds in cases:
        for method in METHODS:
            ours, theirs = in_robfw(method, x, seeds), in_r(method, x, seeds)
            if len(theirs) < seeds or not np.isfinite(theirs[:, 2]).all():
                print(f"| {name} | {method} | R gives no objective | | | | | |")
                continue
            assert (ours[:, 1] == theirs[:, 1]).all(), "the two keep different numbers of rows"
            own, other = np.median(ours[:, 0]), np.median(theirs[:, 0])
            gaps = ours[:, 2] - theirs[:, 2]
            counts = f"{np.sum(gaps < -_TIE)}, {np.sum(np.abs(gaps) <= _TIE)}, {np.sum(gaps > _TIE)}"
            print(
                f"| {name} | {method} | {1000 * own:.1f} | {1000 * other:.0f} | {other / own:.1f} "
                f"| {np.median(gaps):.1e} | {counts} | {_disagreement(x, ours, theirs)} |",
                flush=True,
            )


def captured(samples: int = 5, seeds: int = 5) -> None:
    """How often LTS reaches the best objective known, which includes a fit with 8 times the effort."""
    lts = robfw.estimator("lts")
    lts.prepare()
    for n, p in (100, 4), (400, 8), (1000, 5), (2000, 12):
        gaps, seconds = [], []
        for sample in range(samples):
            rng = np.random.default_rng([303, n, sample])
            x = with_cluster(linear_rows(n, p, rng), 0.35, 8, 0.1, rng)
            found, thorough = in_robfw("lts", x, seeds), lts.replace(effort=8).fit(x, seeds).objective
            assert thorough is not None
            gaps += list(found[:, 2] - min(found[:, 2].min(), math.log(thorough)))
            seconds += list(found[:, 0])
        print(
            f"{n} x {p}, 35% in a tight cluster: {sum(each <= _TIE for each in gaps)} of {len(gaps)} fits, "
            f"worst gap {max(gaps):.1e}, {1000 * np.median(seconds):.0f} ms"
        )


def _disagreement(x: robfw.Floats, ours: robfw.Floats, theirs: robfw.Floats) -> str:
    """Between MM's fitted values, in scales: the greatest over the rows, and the median over the seeds."""
    if ours.shape[1] == 3:
        return ""
    differences = np.column_stack([np.ones(len(x)), x[:, :-1]]) @ (ours - theirs)[:, 3:].T
    return f"{np.median(np.abs(differences).max(axis=0) / np.exp(ours[:, 2])):.0e}"


def _rscript() -> str:
    return rscript("sets", *R_PACKAGES)


if __name__ == "__main__":
    parts = {"speed": speed_cases, "real": real_cases, "clustered": clustered_cases}
    with threadpool_limits(1):
        for part in sys.argv[1:] or [*parts, "captured"]:
            if part == "captured":
                captured()
            else:
                compare(parts[part]())
