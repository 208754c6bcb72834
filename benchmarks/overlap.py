"""Whether `clusters` has the overlap that is asked for, by counting the Bayes rule's errors on its draws.

The designs are drawn at random. Give a seed for other ones, and a number for more or fewer.
"""

import runpy
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from robfw_builtin.data.clusters import Clusters

_STANDARD_ERROR = 0.0025  # of each count, relative to the overlap
_ROWS = 20_000  # at a time, which stay in the cache
_FACTORS: dict[str, list[Any]] = {
    "k": [2, 3, 4, 6, 9],
    "columns": [1, 2, 3, 5, 10, 25],
    "overlap": [0.02, 0.05, 0.1, 0.2],
    "overlap_of": ["mean", "mean", "max"],
    "balance": [1, 0.5, 0.1],
    "eccentricity": [0, 0.7, 0.9, 0.99],
    "scale_ratio": [1, 1, 0.5],
    "parallel": [False, False, True],
    "noise_columns": [0, 0, 2],
    "orientation": list(range(100)),
}
_SHAPES: list[dict[str, Any]] = [{}, {"df": 3}, {}, {"skew": 0.6}, {}, {"skew": 0.9, "df": 5}]

counted_overlaps = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/bayes.py"))[
    "counted_overlaps"
]


def count(source: Clusters, rng: np.random.Generator) -> tuple[float, float]:
    """The counted overlap over the one asked for, less 1, and its standard error."""
    overlaps = counted_overlaps(source, 30, rng)
    while True:
        worst = overlaps.mean(axis=0).argmax()
        values = (
            overlaps.mean(axis=1) if source.overlap_of == "mean" else overlaps[:, worst]
        ) / source.overlap
        if (error := values.std(ddof=1) / np.sqrt(len(values))) <= _STANDARD_ERROR:
            return values.mean() - 1, error
        overlaps = np.concatenate([overlaps, counted_overlaps(source, 30, rng)])


def main(seed: int = 0, designs: int = 36) -> None:
    rng, found = np.random.default_rng(seed), []
    for index in range(designs):
        settings = {name: levels[rng.integers(len(levels))] for name, levels in _FACTORS.items()}
        settings |= _SHAPES[index % len(_SHAPES)]
        if settings["overlap_of"] == "max":  # one pair has only a share of the rows to count
            settings["overlap"] = max(settings["overlap"], 0.1)
        started, shown = time.process_time(), " ".join(f"{key}={value}" for key, value in settings.items())
        try:
            source = Clusters(n=_ROWS, **settings)
        except ValidationError as error:
            print(f"refused: {shown}: {error.errors()[0]['msg']}", flush=True)
            continue
        seconds = time.process_time() - started
        miss, standard_error = count(source, np.random.default_rng([seed, index]))
        found.append((abs(miss), (miss / standard_error) ** 2, seconds))
        print(f"{miss:+.2%} ({standard_error:.2%}) {seconds:5.2f} s  {shown}", flush=True)
    misses, squares, times = np.transpose(found)
    print(f"{len(found)} designs. The greatest miss is {misses.max():.2%}.")
    print(f"Misses are {np.sqrt(squares.mean()):.2f} of the counts' standard errors, in root mean square.")
    print(
        f"Finding a separation took {np.median(times):.2f} s at the median, and at most {times.max():.1f} s."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
