"""Installing and running the R packages that robfw is compared with."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import robfw

HERE = Path(__file__).parent


class Timing(NamedTuple):
    seconds: float
    objective: float
    kept: int


def rscript() -> str:
    """The Rscript that $RSCRIPT names, or else one installed from conda-forge on first use."""
    if given := os.environ.get("RSCRIPT"):
        return given
    prefix = HERE / ".peers"
    if not (prefix / "bin/Rscript").exists():
        installer = shutil.which("micromamba") or shutil.which("conda")
        if not installer:
            sys.exit("Install micromamba or conda, or set RSCRIPT to an Rscript that has the peers.")
        command = [installer, "create", "-y", "-q", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, "r-tclust", "r-mclust"], check=True, stdout=sys.stderr)
    return str(prefix / "bin/Rscript")


def time_in_r(method: str, x: robfw.Floats, k: int, kept: int, seeds: int, ratio: float) -> list[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "x.csv"
        np.savetxt(data, x, delimiter=",", fmt="%.17g")
        printed = subprocess.run(
            [rscript(), str(HERE / "peers.R"), method, str(data), *map(str, (k, kept, seeds, ratio))],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
    rows = (line.split() for line in printed.splitlines())
    return [
        Timing(float(seconds), float(objective), int(rows_kept)) for seconds, objective, rows_kept in rows
    ]
