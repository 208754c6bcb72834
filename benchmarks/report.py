"""The time that the report of 1,000 combinations takes: `python benchmarks/report.py [FOLDER]`.

A folder keeps the store and the report, so that the study is run only once.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import robfw


class Nearest(robfw.Estimator):
    """Quick to fit, since only the report is timed."""

    name = "nearest"
    alpha: float

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        centers = x[rng.choice(len(x), 3, replace=False)]
        distances = np.square(x[:, None] - centers).sum(axis=2)
        least = distances.min(axis=1)
        kept = least <= np.quantile(least, 1 - self.alpha)
        return robfw.Fit(labels=np.where(kept, distances.argmin(axis=1), -1), centers=centers)


STUDY: dict[str, Any] = {
    "name": "large",
    "replicates": 20,
    "data": [{"use": "clusters", "n": 60, "vary": {"columns": [2, 4], "separation": [3, 4, 6, 8, 12]}}],
    "contamination": [
        {"use": "outliers", "vary": {"fraction": [0.02, 0.05, 0.1, 0.15, 0.2], "distance": [5, 10, 20, 40]}}
    ],
    "estimator": [{"use": Nearest, "vary": {"alpha": [0, 0.05, 0.1, 0.15, 0.25]}}],
    "measure": [{"use": "accuracy"}, {"use": "displacement"}, {"use": "estimates"}],
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not (folder / "results.sqlite").exists():
            robfw.run(STUDY, folder / "results.sqlite", jobs=1, quiet=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-m", "robfw", "report"], cwd=folder, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        page = (folder / "report.html").read_text("utf-8")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{seconds:.1f} CPU seconds for {page.count('<figure')} figures and {page.count('<table')} tables")


if __name__ == "__main__":
    main()
