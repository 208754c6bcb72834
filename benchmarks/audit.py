"""How long an audit of 1,000 rows takes, once compiled, against a bare `python -c "import numpy"`."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import robfw
from cases import clusters_with_noise


def main() -> None:
    for name in "kmeans", "mixture", "tclust":
        robfw.estimator(name, k=2).prepare()
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments: str) -> float:
            run = partial(
                subprocess.run, [sys.executable, *arguments], cwd=folder, capture_output=True, check=True
            )
            return timeit.timeit(run, number=1)

        baseline = min(seconds("-c", "import numpy") for _ in range(5))
        for columns, k in (2, 3), (5, 3), (10, 5):
            file, header = Path(folder) / f"p{columns}.csv", ",".join(f"v{each}" for each in range(columns))
            np.savetxt(
                file, clusters_with_noise(1000, columns, k, 0.02), delimiter=",", header=header, comments=""
            )
            taken = seconds("-m", "robfw", "audit", file.name, "-k", str(k))
            print(f"1,000 x {columns}, k = {k}: {taken:.0f} s, {taken / baseline:.0f} times that", flush=True)


if __name__ == "__main__":
    main()
