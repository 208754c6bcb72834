"""Times fits in Python, with whichever robfw is on the path. Each line of input asks for one.

A line has, between tabs: the method, a file of doubles, its rows and columns, k, the rows to keep, the most
seeds, and the least and the most seconds to spend. The answer is the mean CPU seconds of a call, and then
each seed's objective on a scale where less is better.
"""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import robfw


def caller(method: str, x: robfw.Floats, k: int) -> Callable[[int], Any]:
    """The method is an estimator's settings as JSON, or the name of another call."""
    if method == "regress":
        import pandas as pd

        from robfw_builtin.formula import regress

        frame = pd.DataFrame(x, columns=[*(f"x{d}" for d in range(x.shape[1] - 1)), "y"])
        return lambda _: str(regress("y ~ .", frame).summary())
    if method == "GaussianMixture":
        from sklearn.mixture import GaussianMixture

        return lambda seed: GaussianMixture(k, n_init=10, random_state=seed).fit(x)
    if method == "HuberRegressor":
        from sklearn.linear_model import HuberRegressor

        return lambda _: HuberRegressor().fit(x[:, :-1], x[:, -1])
    if method == "RLM":
        from statsmodels.api import RLM, add_constant

        return lambda _: RLM(x[:, -1], add_constant(x[:, :-1])).fit().bse
    if method == "numpy.median":
        return lambda _: np.median(x, axis=0)
    settings = json.loads(method)
    estimator = robfw.estimator(settings.pop("use"), **({"k": k} if k else {}) | settings)
    estimator.prepare()
    return lambda seed: estimator.fit(x, seed)


def objective(method: str, fit: Any) -> float:
    match json.loads(method)["use"] if isinstance(fit, robfw.Fit) else None:
        case "mixture":  # it chooses among covariances, whose likelihoods are not comparable
            return float(-fit.extras["bic"] / 2)
        case "tclust":
            return float(-fit.objective)
        case "mcd":
            return float(fit.objective)
        case "kmeans" | "trimmed_kmeans" | "lts" | "s_regression" | "mm_regression":
            return math.log(fit.objective) if fit.objective else -math.inf
    return math.nan


def answer(method: str, file: str, *numbers: str) -> list[float]:
    rows, columns, k, _, seeds, least, most = map(json.loads, numbers)
    call = caller(method, np.fromfile(file).reshape(rows, columns), k)
    if least:
        call(seeds)  # to load any kernels that only such a table needs
    clock = time.perf_counter if '"use": "r"' in method else time.process_time  # R works in another process
    fits: list[Any] = []
    started = clock()
    while len(fits) < seeds and clock() - started < most:
        fits.append(call(len(fits)))
    calls = len(fits)
    while clock() - started < least:
        for seed in range(calls, calls := calls + 20):
            call(seed)
    return [(clock() - started) / calls, *(objective(method, fit) for fit in fits)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of exact fits, and of too few rows for a large k
    for line in sys.stdin:
        try:
            print(*answer(*line.rstrip("\n").split("\t")), flush=True)
        except Exception as error:  # a baseline may lack the method
            print(f"no fit: {error}".splitlines()[0], file=sys.stderr)
            print(math.nan, flush=True)
