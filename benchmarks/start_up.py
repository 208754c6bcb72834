"""How long the commands take, each against a bare `python -c "import numpy"` in the same run."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICKSTART = str(Path(__file__).parent.parent.absolute() / "experiments/quickstart.toml")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments: str) -> float:
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder) / "compiled")}
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True
            )
            return time.perf_counter() - started

        baseline = statistics.median(seconds("-c", "import numpy") for _ in range(5))
        for name, repeats, arguments in [
            ("quickstart, compiling", 1, ["run", QUICKSTART, "--jobs", "2", "--store", "first.sqlite"]),
            ("quickstart, compiled", 1, ["run", QUICKSTART, "--jobs", "2"]),
            ("quickstart, all stored", 5, ["run", QUICKSTART]),
            ("query", 5, ["query", "select * from summary"]),
            ("named query", 5, ["query", "breakdown"]),
        ]:
            taken = statistics.median(seconds("-m", "robfw", *arguments) for _ in range(repeats))
            print(f"{name:24}{taken:6.2f} s{taken / baseline:8.1f} x")


if __name__ == "__main__":
    main()
