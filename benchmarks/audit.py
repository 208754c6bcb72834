"""How long an audit with no options takes, once compiled, against a bare `python -c "import numpy"`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import robfw
from labelled_sets import Design, around

_FIVE = [[0, 0], [7, 0], [0, 7], [7, 7], [14, 0]]
CASES = [(1000, 2, 3), (1000, 10, 5), (10_000, 10, 5), (100_000, 10, 5)]  # rows, columns and clusters


def seconds(folder: str, *arguments: str) -> tuple[float, float]:
    """Until the first output, and until the end."""
    started, command = time.perf_counter(), [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        process.stdout.readline()
        first = time.perf_counter() - started
        process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return first, time.perf_counter() - started


def main() -> None:
    for name in "kmeans", "mixture", "tclust":
        robfw.estimator(name, k=2).prepare()
    with tempfile.TemporaryDirectory() as folder:
        baseline = min(seconds(folder, "-c", "import numpy")[1] for _ in range(5))
        for n, p, k in CASES:
            # Each cluster is elongated in directions of its own, which needs the dearest scatters.
            x, _ = Design(n, p, _FIVE[:k], elongation=4, noise=(0.02, around(0.5)))(np.random.default_rng(1))
            file, header = Path(folder) / f"{n}x{p}.csv", ",".join(f"v{each}" for each in range(p))
            np.savetxt(file, x, delimiter=",", header=header, comments="")
            verdict, whole = seconds(folder, "-m", "robfw", "audit", file.name)
            times = f"verdict in {verdict:.0f} s, all in {whole:.0f} s, {whole / baseline:.0f} times that"
            print(f"{n:,} x {p} with {k} clusters: {times}", flush=True)


if __name__ == "__main__":
    main()
