"""What the estimator `r` adds to a fit of 200 rows, against the same call in a loop within R.

The times are CPU times of Python and R together. The last column is by the clock, for a quiet machine.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import robfw
from peers import ONE_CORE, bridge_rscript

ROWS, FITS, ROUNDS = 200, 300, 3
TARGET_MS = 3.0

_SCRIPT = "fit <- function(x) list(labels = 1 + (x[, 1] > 3))"
_CASES: dict[str, tuple[dict[str, Any], str]] = {
    "a script that does nothing": ({}, "fit(x)"),
    "kmeans": ({"function": "stats::kmeans", "k": 2}, "kmeans(x, 2)"),
    "tclust, 5 starts": (
        {"function": "tclust::tclust", "k": 2, "params": {"nstart": 5}},
        "tclust::tclust(x, 2, nstart = 5)",
    ),
    "Mclust, VVV": (
        {"function": "mclust::Mclust", "k": 2, "params": {"modelNames": "VVV"}},
        "Mclust(x, 2, 'VVV')",
    ),
    "covMcd, 10 starts": (
        {"function": "robustbase::covMcd", "params": {"nsamp": 10}},
        "covMcd(x, nsamp = 10)",
    ),
}
_LOOP = """
{script}
suppressMessages(library({package}))
x <- matrix(readBin(commandArgs(TRUE), "double", {size}), {rows})
run <- function() for (seed in seq_len({fits})) {{ set.seed(seed); {call} }}
run()
took <- system.time(run())
cat(took[[1]] + took[[2]], took[[3]])
"""


def within_r(settings: dict[str, Any], call: str, x: robfw.Floats, folder: Path) -> robfw.Floats:
    package = settings.get("function", "stats").partition(":")[0]
    loop = _LOOP.format(script=_SCRIPT, package=package, size=x.size, rows=ROWS, fits=FITS, call=call)
    (folder / "loop.R").write_text(loop)
    (folder / "x").write_bytes(x.tobytes("F"))
    printed = subprocess.check_output([os.environ["RSCRIPT"], folder / "loop.R", folder / "x"], text=True)
    return np.array(printed.split(), dtype=float)


def through_bridge(estimator: robfw.Estimator, x: robfw.Floats) -> robfw.Floats:
    def clocks() -> robfw.Floats:
        in_r = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
        return np.array([time.process_time() + in_r, time.perf_counter()])

    estimator.fit(x)
    started = clocks()
    for seed in range(FITS):
        estimator.fit(x, seed)
    return clocks() - started


def main() -> None:
    os.environ.update(ONE_CORE, RSCRIPT=bridge_rscript())
    x = np.random.default_rng(0).standard_normal((ROWS, 2)) + np.repeat([[0], [6]], ROWS // 2, axis=0)
    print(f"Milliseconds for a fit, the least of {ROUNDS} rounds. The target is to add under {TARGET_MS:g}.")
    print(f"{'':28}{'in R':>8}{'bridged':>9}{'added':>8}{'by clock':>10}")
    with tempfile.TemporaryDirectory() as name:
        (script := Path(name, "nothing.R")).write_text(_SCRIPT)
        for case, (settings, call) in _CASES.items():
            estimator = robfw.estimator("r", **(settings or {"script": script}))
            rounds = [
                (within_r(settings, call, x, Path(name)), through_bridge(estimator, x)) for _ in range(ROUNDS)
            ]
            direct, bridged = 1000 * np.min(rounds, axis=0) / FITS
            added = bridged - direct
            print(f"{case:28}{direct[0]:8.2f}{bridged[0]:9.2f}{added[0]:8.2f}{added[1]:10.2f}", flush=True)


if __name__ == "__main__":
    main()
