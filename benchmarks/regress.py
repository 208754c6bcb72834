"""`regress` with its summary against `summary(lmrob(...))`, in CPU time on one core, and its peak memory.

python benchmarks/regress.py [speed] [memory]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from peers import ONE_CORE, bridge_rscript
from robfw_builtin.formula import regress

_LMROB = """suppressMessages(library(robustbase)); given <- commandArgs(TRUE); rows <- read.csv(given[1])
seconds <- function() system.time(capture.output(summary(lmrob(y ~ ., rows))), gcFirst = FALSE)[[1]]
cat(median(suppressWarnings(replicate(as.integer(given[2]), seconds()))))"""
_SHAPES = [
    (1000, 1, 0),
    (1000, 5, 0),
    (1000, 3, 6),
    (1000, 20, 0),
    (10_000, 2, 0),
    (10_000, 10, 8),
    (100_000, 5, 4),
]


def table(rows: int, numbers: int, levels: int) -> pd.DataFrame:
    """With a twentieth of the responses moved far off, and a factor if it has levels."""
    rng = np.random.default_rng([rows, numbers])
    frame = pd.DataFrame({f"x{d}": rng.standard_normal(rows) for d in range(numbers)})
    frame["y"] = frame.sum(axis=1) + rng.standard_normal(rows) + 20 * (rng.random(rows) < 0.05)
    return frame.assign(g=rng.choice([f"level {j}" for j in range(levels)], rows)) if levels else frame


def seconds(frame: pd.DataFrame) -> float:
    start = time.process_time()
    regress("y ~ .", frame).summary()
    return time.process_time() - start


def speed() -> None:
    print("rows, numeric columns, levels: robfw, lmrob, ratio")
    seconds(table(*_SHAPES[2]))  # to load the kernels
    for shape in _SHAPES:
        frame, repeats = table(*shape), 7 if shape[0] < 10_000 else 3 if shape[0] < 100_000 else 1
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(file := Path(folder, "rows.csv"), index=False)
            command = [bridge_rscript(), "-e", _LMROB.replace("\n", "; "), str(file), str(repeats)]
            theirs = float(subprocess.check_output(command, env=os.environ | ONE_CORE))
        ours = np.median([seconds(frame) for _ in range(repeats)])
        print(f"{shape}: {ours:.4f} s, {theirs:.4f} s, {theirs / ours:.1f}", flush=True)


def memory() -> None:
    """Of the whole process, with the table. One row has a gap, so that the rest are copied."""
    (frame := table(1_000_000, 15, 5)).loc[0, "x0"] = np.nan
    taken, peak = seconds(frame), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"a million rows by 20 terms: {taken:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["speed", "memory"]:
            {"speed": speed, "memory": memory}[part]()
