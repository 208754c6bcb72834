"""How long the commands take, each against a bare `python -c "import numpy"` in the same run.

It also times what probes add to a run with nothing to do: against the same store without its probes, or
against the robfw in another checkout, if that is given as the argument.
"""

import contextlib
import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICKSTART = str(Path(__file__).parent.parent.absolute() / "experiments/quickstart.toml")
TWENTY_LEVELS = f"""
replicates = 5
plugins = ["trivial.py"]
data = [{{use = "draws", vary.n = [10, 20, 30]}}]
estimator = [{{use = "mean", vary.shift = {list(range(16))}}}]
measure = [{{use = "objective"}}]
"""


def cost_of_probes(other_checkout: str | None) -> None:
    other = {"PYTHONPATH": f"{other_checkout}{os.pathsep}{other_checkout}/plugins"} if other_checkout else {}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("trivial.py"), folder)
        Path(folder, "study.toml").write_text(TWENTY_LEVELS)

        def run(store: str, variables: dict[str, str]) -> tuple[float, float]:
            """Seconds on the clock, and on the processor."""
            started, before = time.perf_counter(), sum(os.times()[2:4])
            command = [sys.executable, "-m", "robfw", "run", "study.toml", "--store", store]
            subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
            return time.perf_counter() - started, sum(os.times()[2:4]) - before

        sides = ("with.sqlite", dict[str, str]()), ("without.sqlite", other)
        for side in sides:
            run(*side)
        if not other_checkout:
            with contextlib.closing(sqlite3.connect(Path(folder, "without.sqlite"))) as store, store:
                store.execute("DELETE FROM robfw_probes")
        rounds = [[run(*side) for side in sides] for _ in range(7)]
    for clock, name in enumerate(("20 levels, all stored", "  on the processor")):
        probed, bare = (statistics.median(each[side][clock] for each in rounds) for side in (0, 1))
        print(f"{name:24}{probed:6.2f} s, and {bare:.2f} s without probes")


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
    cost_of_probes(sys.argv[1] if len(sys.argv) > 1 else None)
    main()
