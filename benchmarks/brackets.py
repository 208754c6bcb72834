"""Seeded breakdown problems, each answered by theorem, by the standard schemes and by the adversary."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

import robfw

SCHEMES = ("outliers", "inliers", "uniform_noise", "heavy_tails", "cellwise")
ESTIMATORS: list[tuple[str, dict[str, Any]]] = [
    ("trimmed_kmeans", {"alpha": 0.15}),
    ("mixture", {"noise": "improper"}),
    ("mixture", {"k": "bic"}),
    ("tclust", {"alpha": 0.15}),
    ("mixture", {"family": "t", "df": 3}),
]


class Bracket(NamedTuple):
    """A count that is censored or unproved is infinite, except that no lower bound is 0."""

    lower: float
    adversary: float
    standard: float
    upper: float


def random_bracket(seed: int, budget: int, max_count: int | None = None) -> Bracket:
    """Seeds cycle through the estimators, one or two columns, and both criteria."""
    rng = np.random.default_rng([4, seed])
    k, columns = int(rng.integers(2, 4)), 1 + seed % 2
    means = np.cumsum(rng.uniform(5, 12, (k, columns)), axis=0)
    data = robfw.data_source("normal", n=int(rng.integers(12, 20)) * k, means=means)
    name, settings = ESTIMATORS[seed // 2 % len(ESTIMATORS)]
    estimator = robfw.estimator(name, **{"k": k} | settings)
    criterion = "classification" if seed // (2 * len(ESTIMATORS)) % 3 == 2 else "parameter"

    def measured(measure: str, scheme: str = "none", **settings: Any) -> dict[str, float]:
        contamination = robfw.contamination(scheme)
        trial = robfw.Combination(
            data=data, contamination=contamination, estimator=estimator, seed=seed
        ).trial()
        plugin = robfw.measure(measure, criterion=criterion, **settings)
        assert isinstance(plugin, robfw.Measure)
        with contextlib.suppress(robfw.NotApplicable):
            result = plugin.evaluate(trial)
            assert isinstance(result, robfw.Result)
            return {name: value for name, value in result.values.items() if value is not None}
        return {}

    bounds = measured("breakdown_bound")
    return Bracket(
        bounds.get("lower_count", 0),
        measured("worst_case_breakdown", budget=budget, max_count=max_count).get("count", math.inf),
        min(
            measured("breakdown_point", each, max_count=max_count).get("count", math.inf) for each in SCHEMES
        ),
        bounds.get("upper_count", math.inf),
    )
