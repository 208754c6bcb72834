"""Installing the packages that robfw is compared with, and timing a fit in a process of its own."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import robfw

HERE = Path(__file__).parent
IN_R = ("tkmeans", "tclust", "Mclust")

ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


class Timing(NamedTuple):
    seconds: float  # the median over seeds
    megabytes: float  # the process's peak, its interpreter included
    objectives: list[float]
    kept: set[int]


def rscript(environment: str, *packages: str) -> str:
    """The Rscript that $RSCRIPT names, or else one installed from conda-forge on first use."""
    if given := os.environ.get("RSCRIPT"):
        return given
    prefix = HERE / f".{environment}"
    if not (prefix / "bin/Rscript").exists():
        installer = shutil.which("micromamba") or shutil.which("conda")
        if not installer:
            sys.exit("Install micromamba or conda, or set RSCRIPT to an Rscript that has the packages.")
        command = [installer, "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, *packages], check=True, stdout=sys.stderr)
    return str(prefix / "bin/Rscript")


def bridge_rscript() -> str:
    """One with every package that the estimator `r` knows."""
    return rscript("bridge", "r-tclust", "r-mclust", "r-robustbase", "r-rrcov", "r-quantreg")


def time_in_python(method: str, x: robfw.Floats, seeds: int, settings: dict[str, Any]) -> Timing:
    program = [sys.executable, str(HERE / "time_fit.py"), method]
    return _time(program, x, [seeds, json.dumps(settings)], seeds)[0]


def time_in_r(method: str, x: robfw.Floats, seeds: int, settings: dict[str, Any], kept: int) -> Timing:
    k = settings["k"]
    return time_each_k_in_r(method, x, [k], seeds, kept, settings.get("eigenvalue_ratio", 12))[k]


def time_each_k_in_r(
    method: str, x: robfw.Floats, ks: Sequence[int], seeds: int, kept: int, ratio: float = 12
) -> dict[int, Timing]:
    program = [rscript("peers", "r-tclust", "r-mclust"), str(HERE / "peers.R"), method]
    return dict(zip(ks, _time(program, x, [",".join(map(str, ks)), kept, seeds, ratio], seeds), strict=True))


def _time(program: list[str], x: robfw.Floats, arguments: list[Any], seeds: int) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "x.csv"
        np.savetxt(data, x, delimiter=",", fmt="%.17g")
        command = [*program, str(data), *map(str, arguments)]
        with subprocess.Popen(
            command, env=os.environ | ONE_CORE, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout is not None
            rows = [line.split() for line in process.stdout]
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{program[-1]} failed")
    return [
        Timing(
            statistics.median(float(row[0]) for row in each),
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            [float(row[1]) for row in each],
            {int(row[2]) for row in each},
        )
        for each in (rows[first : first + seeds] for first in range(0, len(rows), seeds))
    ]


if __name__ == "__main__":
    print(bridge_rscript())  # for `make test-r`
