"""How long the `csv` source takes to read 100 MB, against `pandas.read_csv`, and its peak memory."""

import io
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import robfw
from robfw_builtin.data.csv_source import _data

MEGABYTES = 100
# For each file: its columns of numbers, how pandas writes and reads it, and robfw's settings.
FILES: dict[str, tuple[int, dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "10 columns, 6 decimals": (10, {"float_format": "%.6f"}, {}, {}),
    "10 columns, every digit": (10, {}, {}, {}),
    "2 columns, 6 decimals": (2, {"float_format": "%.6f"}, {}, {}),
    "1,000 columns": (1000, {"float_format": "%.6f"}, {}, {}),
    "spaces": (10, {"float_format": "%.6f", "sep": " "}, {"sep": r"\s+"}, {}),
    "semicolons and decimal commas": (10, {"sep": ";", "decimal": ","}, {"sep": ";", "decimal": ","}, {}),
    "quoted names and classes, with gaps": (
        10,
        {"index": True, "quoting": 2, "lineterminator": "\r\n"},
        {},
        {"labels": "class", "missing": "drop"},
    ),
}


def write(name: str, path: Path) -> None:
    columns, options, _, settings = FILES[name]
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((100_000 // columns, columns))).add_prefix("x")
    if settings:
        frame = frame.round(6).mask(rng.random(frame.shape) < 0.001).rename("plant {}".format)
        frame["class"] = rng.choice(["setosa", "versicolor", "virginica"], len(frame))
    options = {"index": False} | options
    text = io.BytesIO()
    frame.to_csv(text, **options)
    header, rows = text.getvalue().split(b"\n", 1)
    path.write_bytes(header + b"\n" + rows * round(MEGABYTES * 1e6 / len(rows)))


def measure(name: str, path: str) -> None:
    _, _, options, settings = FILES[name]

    def ours() -> None:
        robfw.data_source("csv", path=path, **settings)
        _data.cache_clear()

    ours()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds, baseline = (
        min(timeit.repeat(read, timer=time.process_time, number=1, repeat=3))
        for read in (ours, lambda: pd.read_csv(path, **options))
    )
    print(f"{name}: {seconds:.2f} s of CPU, {seconds / baseline:.1f} times pandas, {peak / 1e6:.0f} MB")


def main() -> None:
    """Each step has a process of its own, since a process's peak never falls and its children inherit it."""
    with tempfile.TemporaryDirectory() as folder:
        for name in FILES:
            for step in "write", "measure":
                subprocess.run([sys.executable, __file__, step, name, f"{folder}/data.csv"], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", name, path]:
            write(name, Path(path))
        case ["measure", name, path]:
            measure(name, path)
        case _:
            main()
