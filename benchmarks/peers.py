"""Installing the R packages that robfw is compared with."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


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


if __name__ == "__main__":
    print(bridge_rscript())  # for `make test-r`
