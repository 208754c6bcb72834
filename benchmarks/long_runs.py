"""The runner and the store at scale: against a bare joblib loop, and at a million trials.

It takes about five minutes. Name parts to run only those: joblib, million, merge, wide.
A run that got much less than two cores shared them with something else, and its time says little.
"""

import contextlib
import json
import os
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

from trivial import spin

HERE = Path(__file__).parent.absolute()
COMBINATIONS = 10

MEASURED_COMMAND = """
import atexit, json, resource, robfw.cli
def report():
    own, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps([own.ru_utime + own.ru_stime, workers.ru_utime + workers.ru_stime, own.ru_maxrss]))
atexit.register(report)
robfw.cli.main()
"""
BARE_LOOP = """
import sys, joblib, numpy as np
def trial(seed, steps):
    x = np.random.default_rng(seed).standard_normal(10)
    sum(step * step for step in range(steps))
    return x.mean()
trials, steps = map(int, sys.argv[1:])
joblib.Parallel(n_jobs=2)(joblib.delayed(trial)(seed, steps) for seed in range(trials))
"""


class Cost(NamedTuple):
    """Of a whole command, start-up included."""

    seconds: float
    parent_seconds: float
    worker_seconds: float
    megabytes: float

    @property
    def cpu_seconds(self) -> float:
        return self.parent_seconds + self.worker_seconds


def command(folder: Path, *arguments: str) -> Cost:
    started = time.perf_counter()
    ended = subprocess.run(
        [sys.executable, "-c", MEASURED_COMMAND, *arguments], cwd=folder, capture_output=True, text=True
    )
    seconds = time.perf_counter() - started
    if ended.returncode:
        sys.exit(ended.stderr)
    parent, workers, peak = json.loads(ended.stdout.splitlines()[-1])
    return Cost(seconds, parent, workers, peak / (2**20 if sys.platform == "darwin" else 2**10))


def write_study(folder: Path, replicates: int, combinations: int, steps: int = 0) -> None:
    (folder / "study.toml").write_text(f"""
        replicates = {replicates}
        plugins = [{json.dumps(str(HERE / "trivial.py"))}]
        data = [{{use = "draws"}}]
        estimator = [{{use = "mean", steps = {steps}, vary.shift = {list(range(combinations))}}}]
        measure = [{{use = "objective"}}]
    """)


def fresh_run(folder: Path, trials: int, *, combinations: int = COMBINATIONS, steps: int = 0) -> Cost:
    (folder / "results.sqlite").unlink(missing_ok=True)
    write_study(folder, trials // combinations, combinations, steps)
    cost = command(folder, "run", "study.toml", "--jobs", "2")
    print(
        f"  robfw, {trials:,} trials in {combinations:,} combinations: "
        f"{cost.seconds:.1f} s, {trials / cost.seconds:,.0f} a second on "
        f"{cost.cpu_seconds / cost.seconds:.2f} cores; CPU for each "
        f"{cost.parent_seconds / trials * 1e6:.0f} us in the parent and "
        f"{cost.worker_seconds / trials * 1e6:.0f} us in a worker; parent's peak {cost.megabytes:.0f} MB"
    )
    return cost


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def against_joblib(folder: Path) -> None:
    trials = 20_000
    steps = int(0.002 / min(timeit.repeat(lambda: spin(50_000), number=1, repeat=50)) * 50_000)
    ratios = []
    for _ in range(3):  # in turn, since a machine's speed drifts by more than the difference
        started, used = time.perf_counter(), children_seconds()
        subprocess.run([sys.executable, "-c", BARE_LOOP, str(trials), str(steps)], check=True)
        bare, bare_cpu = time.perf_counter() - started, children_seconds() - used
        print(f"  a bare joblib loop of {trials:,} fits of 2 ms: {bare:.1f} s, {bare_cpu:.1f} s of CPU")
        cost = fresh_run(folder, trials, steps=steps)
        ratios.append((cost.seconds / bare, cost.cpu_seconds / bare_cpu))
    wall, cpu = map(statistics.median, zip(*ratios, strict=True))
    print(f"  median ratio of times: {wall:.3f} (of CPU times: {cpu:.3f})")


def at_a_million(folder: Path) -> None:
    small, large = (fresh_run(folder, trials, combinations=100) for trials in (100_000, 1_000_000))
    print(f"  ratio of rates: {10 * small.seconds / large.seconds:.2f}")
    print(f"  the store: {(folder / 'results.sqlite').stat().st_size / 2**20:.0f} MB")
    with contextlib.closing(sqlite3.connect(folder / "results.sqlite")) as connection:
        seconds = timeit.timeit(lambda: connection.execute("select * from summary").fetchall(), number=1)
    print(f"  summary, in an open connection: {seconds:.3f} s")
    for arguments in ("query", "select * from summary"), ("run", "study.toml"), ("experiments",):
        print(f"  robfw {' '.join(arguments)}: {command(folder, *arguments).seconds:.2f} s")


def enlarge(store: Path, replicates: int, times: int) -> None:
    """Repeat a part's rows under later replicates, as if it had run this many times as long."""
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        for table in "robfw_outcomes", "robfw_values":
            columns = [name for _, name, *_ in connection.execute(f"pragma table_info({table})")]
            connection.execute(
                f"with recursive t(i) as (select 1 union all select i + 1 from t where i < {times - 1}) "
                f"insert into {table} select cell_id, replicate + i * {replicates}, {', '.join(columns[2:])} "
                f"from {table}, t order by 1, 2"
            )
        for table in "robfw_slots", "robfw_tallies":
            connection.execute(f"update {table} set span = span * {times}")


def merging(folder: Path) -> None:
    """Five small parts are run, and then enlarged by SQL."""
    replicates, combinations, numbers = 10, 100, range(1, 6)
    write_study(folder, replicates, combinations)
    for number in numbers:
        command(folder, "run", "study.toml", "--jobs", "1", "--shard", f"{number}/5")
    seconds = []
    for trials in 100_000, 1_000_000:
        parts = [shutil.copy(folder / f"results-{n}-of-5.sqlite", folder / f"{trials}-{n}") for n in numbers]
        for part in parts:
            enlarge(Path(part), replicates, trials // (replicates * combinations))
        first, again = (command(folder, "merge", *map(str, parts), "--store", str(trials)) for _ in range(2))
        with contextlib.closing(sqlite3.connect(folder / str(trials))) as connection:
            assert connection.execute("select sum(replicates) from summary").fetchall() == [(trials,)]
        print(
            f"  {trials:,} trials: {first.seconds:.1f} s, {first.cpu_seconds:.1f} s of CPU, "
            f"{first.megabytes:.0f} MB; again, {again.cpu_seconds:.1f} s of CPU"
        )
        seconds.append(first.cpu_seconds)
    print(f"  ratio of CPU times: {seconds[1] / seconds[0]:.1f}")


def with_many_combinations(folder: Path) -> None:
    fresh_run(folder, 100_000, combinations=10_000)
    for arguments in ("query", "select * from summary"), ("run", "study.toml"):
        print(f"  robfw {' '.join(arguments)}: {command(folder, *arguments).seconds:.2f} s")
    study = folder / "study.toml"
    write_study(folder, 1, 1000)
    study.write_text(study.read_text().replace('"draws"', f'"draws", vary.n = {list(range(1, 1001))}'))
    cost = command(folder, "run", "study.toml", "--dry-run", "--store", "none.sqlite")
    print(f"  a dry run of a million combinations: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")


PARTS = {
    "joblib": against_joblib,
    "million": at_a_million,
    "merge": merging,
    "wide": with_many_combinations,
}


def main() -> None:
    for name in sys.argv[1:] or PARTS:
        print(f"{name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
