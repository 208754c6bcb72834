"""How long each estimator's first use compiles, and what an interrupted compile keeps."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_USES = [
    '"mixture"',
    '"tclust", k=2',
    '"trimmed_kmeans", k=2',
    '"trimmed_kmeans", k=2, power=1',
    '"trimmed_kmeans", k=2, certify=True',
    '"mcd"',
    '"mm_regression"',
]
_SCRIPT = """
import numpy as np, robfw
estimator = robfw.estimator({})
estimator.prepare()
estimator.fit(np.random.default_rng(0).normal(size=(40, 2)))
"""


def first_use(arguments: str, cache: str, interrupt_after: float | None = None) -> float:
    """The seconds that a new process takes to its first fit."""
    command, started = [sys.executable, "-c", _SCRIPT.format(arguments)], time.perf_counter()
    errors = subprocess.DEVNULL if interrupt_after else None
    with subprocess.Popen(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, stderr=errors) as process:
        try:
            process.wait(interrupt_after)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
    return time.perf_counter() - started


if __name__ == "__main__":
    for arguments in FIRST_USES:
        with tempfile.TemporaryDirectory() as cache:
            cold = first_use(arguments, cache)
            print(f"{arguments}: {cold:.1f} s, and then {first_use(arguments, cache):.1f}", flush=True)
        if arguments == FIRST_USES[0]:
            with tempfile.TemporaryDirectory() as cache:
                first_use(arguments, cache, 0.7 * cold)
                kept, rest = len(list(Path(cache).rglob("*.nbc"))), first_use(arguments, cache)
                print(f"  interrupted after {0.7 * cold:.1f} s, {kept} kernels and {rest:.1f} s more")
