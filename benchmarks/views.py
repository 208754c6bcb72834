"""How the views' time grows with the combinations: `python benchmarks/views.py`.

The last column is the time for each combination, which is level if the growth is proportional.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import robfw

SIZES = (100, 1_000, 10_000)
QUERIES = ("paired", "breakdown", "variances", "efficiency")


class Shifted(robfw.Estimator):
    name = "shifted"
    shift: float

    def fit(self, x: robfw.Floats, rng: np.random.Generator) -> robfw.Fit:
        return robfw.Fit(labels=np.zeros(len(x), dtype=int), centers=x[:1] + self.shift * x[1:2])


class Count(robfw.Measure):
    name = "count"
    criterion: str = "parameter"

    def evaluate(self, trial: robfw.Trial) -> dict[str, float]:
        return {"count": 1 + trial.replicate, "point": trial.rng.random(), "censored": 0}


def study(combinations: int) -> dict[str, Any]:
    return {
        "replicates": 4,
        "data": [{"use": "normal", "n": 5, "vary": {"means": [[each] for each in range(combinations // 4)]}}],
        "estimator": [{"use": Shifted, "vary": {"shift": [0, 1, 2, 3]}}],
        "measure": [Count, {"use": "monte_carlo_variance"}],
    }


def main() -> None:
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            results = robfw.run(study(size), Path(folder, "results.sqlite"), jobs=1, quiet=True)
            for query in QUERIES:
                started = time.process_time()
                rows = len(results.query(query))
                seconds = time.process_time() - started
                print(
                    f"{size:>6,} {query:<10} {rows:>6,} rows {seconds:6.2f} s {1e6 * seconds / size:6.0f} µs"
                )


if __name__ == "__main__":
    main()
