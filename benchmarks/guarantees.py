"""How often tolerance zones keep their guarantee, and how often 95% intervals and regions cover.

The target of an interval is the population solution. Run with `zones` or `intervals` for one part.
"""

import math
import sys
import warnings
from typing import Any

import numpy as np

import robfw
from robfw_builtin.inference import uncertainty
from robfw_builtin.problems.matching import match_centers
from robfw_builtin.theory.limit import limit_law
from robfw_builtin.theory.population import population_of

GEYSER = {"n": 271, "means": [[2.0, 4.5], [4.35, 2.0], [4.25, 4.15]], "covariances": 0.1}
PAPER = {"n": 271, "means": [[-1.5, 0], [1.5, 0]]}
ZONE_SAMPLES = 2000
RESAMPLES = 40  # fewer than the default, for time; the intervals allow for it

# The source, its settings, the estimator's settings, and the number of samples.
CASES: dict[str, tuple[str, dict[str, Any], dict[str, Any], int]] = {
    "like the geyser, alpha 0.08": ("normal", GEYSER, {"k": 3, "alpha": 0.08}, 2000),
    "like the geyser, power 1": ("normal", GEYSER, {"k": 3, "alpha": 0.08, "power": 1}, 400),
    "two t(3), alpha 0.1": (
        "student_t",
        {"n": 271, "means": [[0, 0], [6, 0]], "df": 3},
        {"k": 2, "alpha": 0.1},
        1000,
    ),
    "5 columns, alpha 0.1": ("normal", {"n": 271, "means": [[0] * 5, [2] * 5]}, {"k": 2, "alpha": 0.1}, 1000),
    "the paper's, alpha 0.2": ("normal", PAPER, {"k": 2, "alpha": 0.2}, 400),
    "one column, alpha 0.5": ("normal", {"n": 271, "means": [0]}, {"k": 1, "alpha": 0.5}, 500),
}


def zones() -> None:
    combination = robfw.Combination(
        data=robfw.data_source("normal", **GEYSER),
        contamination=robfw.contamination("none"),
        estimator=robfw.estimator("trimmed_kmeans", k=3, alpha=0.08),
    )
    for rule in ("split", "paper", "fitted"):
        measure: Any = robfw.measure("tolerance_coverage", rule=rule)
        found = [measure.evaluate(combination.trial(each)).values for each in range(ZONE_SAMPLES)]
        coverage, attained, radius = (
            np.mean([each[name] for each in found]) for name in ("coverage", "attained", "radius")
        )
        error = math.sqrt(attained * (1 - attained) / ZONE_SAMPLES)
        print(
            f"{rule:7} guarantee {attained:.3f} ({error:.3f}), coverage {coverage:.3f}, radius {radius:.3f}"
        )


def coverage_rates(
    data: robfw.DataSource, estimator: robfw.Estimator, samples: int, **options: Any
) -> robfw.Floats:
    """For each sample: the share covered by intervals for centres and by their regions; whether the joint
    region and the radius's interval cover; and whether the sandwich was used."""
    population = population_of(data, robfw.contamination("none"))
    target, rng, rates = limit_law(estimator, population).estimand, np.random.default_rng(2026), []
    centers = target[:-1].reshape(-1, population.columns)
    for _ in range(samples):
        found = uncertainty(estimator, data.draw(rng).x, rng=rng, **options)
        assert found.fit.centers is not None
        own = centers[match_centers(found.fit.centers, centers)]
        (low, high), wanted = found.intervals().T, np.append(own, target[-1])
        covered = (low <= wanted) & (wanted <= high)
        each = np.mean([found.region(j).contains([center])[0] for j, center in enumerate(own)])
        jointly = found.region().contains([own.ravel()])[0]
        rates.append([covered[:-1].mean(), each, jointly, covered[-1], found.method == "sandwich"])
    return np.array(rates)


def intervals() -> None:
    print(f"{'':30} samples  intervals      regions        joint          radius         by sandwich")
    for name, (source, settings, fitted, samples) in CASES.items():
        data, estimator = robfw.data_source(source, **settings), robfw.estimator("trimmed_kmeans", **fitted)
        with warnings.catch_warnings(action="ignore"):
            rates = coverage_rates(data, estimator, samples, resamples=RESAMPLES)
        figures = zip(rates.mean(axis=0), rates.std(axis=0, ddof=1) / math.sqrt(samples), strict=True)
        print(
            f"{name:30} {samples:7}", *(f" {mean:.3f} ({error:.3f})" for mean, error in figures), flush=True
        )


if __name__ == "__main__":
    for part in zones, intervals:
        if sys.argv[1:] in ([], [part.__name__]):
            part()
